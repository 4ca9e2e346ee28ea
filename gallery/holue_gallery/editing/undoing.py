"""Takes edits back: a pure function of the contents now, and of what each edit changed.

Whatever is still as an edit left it returns to what it was. Whatever has changed since stays.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from holue_gallery.contents import Contents, Entry, verdict_entry
from holue_gallery.difference import ChangedText, Difference
from holue_gallery.policy import ClassPolicy, Policy

NAMED = 10  # classes or settings, in one sentence


class Reverted(NamedTuple):
    contents: Contents
    remarks: list[str]  # on what could not be taken back, and on verdicts that go


def undo(now: Contents, differences: Iterable[Difference]) -> Reverted:
    """The contents without these edits, which are given newest first."""
    work = _Undoing(now)
    for difference in differences:
        work.restore_settings(difference)
        work.restore_texts(difference.texts)
    return work.finish()


def moves(old: Contents, new: Contents) -> list[str]:
    """What becomes of the texts, in plain words."""
    counts = Counter(
        (_place(each.before), _place(each.after)) for each in Difference.between(old, new).texts
    )
    lines = []
    for (source, target), count in counts.most_common(NAMED):
        if source == target:
            lines.append(f"Restored within {target}: {_texts(count)}")
        elif source and target:
            lines.append(f"Moved back from {source} to {target}: {_texts(count)}")
        elif target:
            lines.append(f"Returned to {target}: {_texts(count)}")
        else:
            lines.append(f"Removed from {source}: {_texts(count)}")
    rest = sum(count for _, count in counts.most_common()[NAMED:])
    return [*lines, f"Changed elsewhere: {_texts(rest)}"] if rest else lines


class _Undoing:
    """A working copy of the contents, so that taking back many edits copies them only once."""

    def __init__(self, now: Contents) -> None:
        self._now = now
        self._entries = dict(now.entries)
        self._classes = dict(now.policy.classes)
        self._settings = {name: value for name, value in now.policy if name != "classes"}
        self._created = set[str]()  # the classes that the edits made
        self._later_texts = set[str]()
        self._later_settings = set[str]()

    def restore_settings(self, difference: Difference) -> None:
        self._settings = self._restored(self._settings, difference.settings, "")
        for name, (before, after) in difference.classes.items():
            now = self._classes.get(name)
            if before is None:
                self._created.add(name)
                continue
            is_absent = now is None or name in self._created
            if now and after:
                pairs = {field: (value, getattr(after, field)) for field, value in before}
                self._classes[name] = ClassPolicy(**self._restored(dict(now), pairs, f" of {name}"))
            elif is_absent and after is None:
                self._created.discard(name)
                self._classes[name] = before
            elif now != before:  # it has been removed since, or made again
                self._later_settings.add(f"the class {name}")

    def restore_texts(self, texts: Iterable[ChangedText]) -> None:
        returning = []
        for text in texts:
            entry = self._entry_without(text)
            if entry and entry.label and entry.label not in self._classes:
                self._later_settings.add(f"the class {entry.label}")
                entry = entry.under_verdict  # it would have gone with its class
            if entry is None:
                self._entries.pop(text.id, None)
            elif text.position is not None and text.id not in self._entries:
                returning.append((text.position, text.id, entry))
            else:
                self._entries[text.id] = entry
        if returning:
            self._entries = _inserted(self._entries, returning)

    def finish(self) -> Reverted:
        """A class goes with its last example from an admin, whatever verdicts have added."""
        policy = Policy(**self._settings, classes=self._classes)
        contents = Contents(policy, self._entries, self._now.new_texts)
        filled = _filled(self._entries)
        emptied = ((self._created | _filled(self._now.entries)) - filled) & self._classes.keys()
        lost = [e.label for e in self._entries.values() if e.label and e.label in emptied]
        # The last step refuses a returning class that is spelled like one that has come since.
        contents = contents.remove_classes(emptied).set_classes([])

        remarks = []
        if self._later_texts:
            remarks.append(f"Changed since, and left so: {_texts(len(self._later_texts))}")
        if self._later_settings:
            remarks.append(f"Changed since, and left so: {_listed(self._later_settings)}")
        if staying := self._created & filled:
            remarks.append(f"Kept for the examples that other edits added: {_listed(staying)}")
        if lost:
            remarks.append(
                f"What verdicts taught {_listed(lost)} goes with the class: {_texts(len(lost))}"
            )
        return Reverted(contents, remarks)

    def _entry_without(self, text: ChangedText) -> Entry | None:
        """A text's entry, had the edit not been made. A later verdict on it stands."""
        now = self._entries.get(text.id)
        if now in (text.after, text.before):
            return text.before
        if _placed(now) == _placed(text.after):  # only a verdict has come or gone
            placed = _placed(text.before)
            if not (now and now.learned):
                return placed
            if placed is None or placed.is_plain_background:
                return verdict_entry(now.label, placed)
            if placed.label == now.label and not placed.training:
                return placed._replace(corrected=True)
        self._later_texts.add(text.id)
        return now

    def _restored(
        self, now: Mapping[str, Any], pairs: Mapping[str, tuple[Any, Any]], owner: str
    ) -> dict[str, Any]:
        restored = dict(now)
        for name, (before, after) in pairs.items():
            if now[name] == after:
                restored[name] = before
            elif before not in (after, now[name]):
                self._later_settings.add(f"the setting {name}{owner}")
        return restored


def _placed(entry: Entry | None) -> Entry | None:
    """What an admin has made of a text, whatever a verdict says."""
    return entry.under_verdict if entry and entry.learned else entry


def _filled(entries: Mapping[str, Entry]) -> set[str]:
    """The classes that have examples from an admin."""
    return {entry.label for entry in entries.values() if entry.label and not entry.learned}


def _inserted(
    entries: Mapping[str, Entry], returning: Iterable[tuple[int, str, Entry]]
) -> dict[str, Entry]:
    """With these at their old positions, which rise. A fit depends on the order of its texts."""
    merged, rest = dict[str, Entry](), iter(entries.items())
    for position, key, entry in returning:
        merged.update(islice(rest, max(position - len(merged), 0)))
        merged[key] = entry
    merged.update(rest)
    return merged


def _place(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    if entry.label:
        return entry.label
    if entry.training:
        return "the training texts"
    return "the corrections" if entry.corrected else "the background"


def _texts(count: int) -> str:
    return "1 text" if count == 1 else f"{count:,} texts"


def _listed(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    listed = ", ".join(distinct[:NAMED])
    return f"{listed} and {len(distinct) - NAMED:,} more" if len(distinct) > NAMED else listed
