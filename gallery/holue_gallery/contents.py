"""What a gallery holds, and the edits that admins make to it. Every edit is a pure function."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from holue_gallery.errors import HolueError, Missing
from holue_gallery.policy import ClassPolicy, Policy

MAX_TEXTS = 500_000
MAX_CLASSES = 200_000
MAX_LEARNED = 5000  # corrections from verdicts: the oldest make room
Role = Literal["example", "background", "correction", "learned", "starter", "training"]


class Row(NamedTuple):
    text: str
    label: str | None = None


class Entry(NamedTuple):
    """A text's place in a gallery. It has only one."""

    label: str | None  # None in the background
    source: str | None = None  # a background text's author, or a training text's label
    corrected: bool = False
    # False for a text that came as a mistake: it can teach, but says nothing of error rates.
    typical: bool = True
    training: bool = False  # it teaches the head, and is neither example nor background
    learned: bool = False  # a correction that came from a verdict
    packaged: bool = False  # it came with holue: a starter's text, or the default background

    @property
    def under_verdict(self) -> Entry | None:
        """What an admin placed, and gets back if a learned entry goes: it keeps their `source`."""
        covers = self.learned and (self.source is not None or self.typical)
        return Entry(None, self.source or None) if covers else None

    @property
    def role(self) -> Role:
        if self.training:
            return "training"
        if self.corrected:
            return "learned" if self.learned else "correction"
        return "starter" if self.packaged else "example" if self.label else "background"

    @property
    def is_plain_background(self) -> bool:
        return not (self.label or self.corrected or self.training or self.packaged)


def text_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def spelling(name: str) -> str:
    """The same for a class name in another letter case or width, or with a full stop after it."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def loose_spelling(name: str) -> str:
    """The same for Self-harm and self_harm too."""
    return re.sub(r"[ _-]+", " ", spelling(name))


@dataclass(frozen=True)
class Contents:
    policy: Policy
    entries: Mapping[str, Entry] = field(default_factory=dict)  # by text id, oldest first
    new_texts: Mapping[str, str] = field(default_factory=dict)  # by id: not yet in Redis

    def add(self, rows: Iterable[Row], **of_classes: Any) -> Contents:
        """Enroll examples. A text that is elsewhere in the gallery moves."""
        placed = _unambiguous(rows)
        labels = {label for label in placed.values() if label}
        entries = {text: Entry(label) for text, label in placed.items()}
        return self._with_classes(labels, of_classes)._place(entries)

    def start_from(self, rows: Iterable[Row]) -> Contents:
        """Enroll the starter's texts. Those with no label are its harmless ones."""
        entries = {text: Entry(label, packaged=True) for text, label in rows}
        labels = {entry.label for entry in entries.values() if entry.label}
        return self._with_classes(labels, {})._place(entries)

    def correct(self, rows: Iterable[Row]) -> Contents:
        """Pin each text to its class or, with no label, to none."""
        placed = _unambiguous(rows)
        self._require({label for label in placed.values() if label})
        entries = {}
        for text, label in placed.items():
            old = self.entries.get(text_id(text))
            confirmed = old is not None and old.label == label and not old.training
            entry = old if old and confirmed else Entry(label, typical=False)
            entries[text] = entry._replace(corrected=True, learned=False)
        return self._place(entries)

    def learn(self, rows: Iterable[Row]) -> Contents:
        """Correct by verdicts, of which the last counts. What an admin placed stays as it is."""
        entries = {}
        for text, label in rows:
            old = self.entries.get(text_id(text))
            free = old is None or old.learned or old.is_plain_background
            if free and (label is None or label in self.policy.classes):
                below = old and (old.under_verdict if old.learned else old)
                entries[text] = verdict_entry(label, below)
        contents = self._place(entries)
        learned = [key for key, entry in contents.entries.items() if entry.learned]
        return contents._unlearned(learned[:-MAX_LEARNED])

    def unlearn(self, texts: Iterable[str]) -> Contents:
        keys = map(text_id, texts)
        return self._unlearned([k for k in keys if k in self.entries and self.entries[k].learned])

    def without(self, keys: Collection[str]) -> Contents:
        return self._keep(self.entries.keys() - keys)

    def background(self, rows: Iterable[Row], *, replace_all: bool = False) -> Contents:
        """Add ordinary traffic. A dump may hold enrolled texts: they stay what they are."""
        placed = {key for key, entry in self.entries.items() if not entry.is_plain_background}
        kept, fresh = self._keep(placed) if replace_all else self, {}
        for text, source in rows:
            if (old := self.entries.get(text_id(text))) and old.learned:
                fresh[text] = old._replace(source=source or "")
            elif text_id(text) not in placed:
                fresh[text] = Entry(None, source)
        return kept._place(fresh)

    def train(self, rows: Iterable[Row], *, replace_all: bool = False) -> Contents:
        """Add labelled texts for the head. Those that are in the gallery stay what they are."""
        others = {key for key, entry in self.entries.items() if not entry.training}
        kept = self._keep(others) if replace_all else self
        labels = _unambiguous(row for row in rows if text_id(row.text) not in others)
        return kept._place({t: Entry(None, label, training=True) for t, label in labels.items()})

    def remove_classes(self, labels: Collection[str]) -> Contents:
        self._require(labels)
        kept = self._unlearned(
            [k for k, e in self.entries.items() if e.learned and e.label in labels]
        )
        return kept._keep({key for key, entry in kept.entries.items() if entry.label not in labels})

    def move(self, keys: Collection[str], label: str | None) -> Contents:
        """To a class, new or old, or to the background. A correction stays one."""
        self.require_texts(keys)
        entries = dict(self.entries)
        for key in keys:
            if (old := entries[key]).label != label or old.training:
                entries[key] = Entry(label, corrected=old.corrected, typical=not old.corrected)
        moved = replace(self, entries=entries)._with_classes([label] if label else [], {})
        return moved._keep(entries.keys())

    def require_texts(self, keys: Collection[str]) -> Contents:
        if missing := sum(key not in self.entries for key in keys):
            raise Missing(f"{missing:,} of these texts are no longer in the gallery")
        return self

    def become(self, target: Contents) -> Contents:
        """The target, with what this has learned from verdicts wherever the target leaves room."""
        entries = dict(target.entries)
        for key, entry in self.entries.items():
            below = entries.get(key)
            fits = entry.label is None or entry.label in target.policy.classes
            if entry.learned and fits and (below is None or below.is_plain_background):
                entries[key] = verdict_entry(entry.label, below)
        # What verdicts taught a class must not hide that all its examples would go.
        placed = {entry.label for entry in self.entries.values() if not entry.learned}
        filled = {e.label for e in entries.values() if not (e.learned and e.label in placed)}
        if empty := target.policy.classes.keys() - filled:
            raise HolueError(f"the class {min(empty)!r} has no example; add some, or take it out")
        new_texts = {key: text for key, text in target.new_texts.items() if key not in self.entries}
        order = [*(key for key in self.entries if key in entries), *entries]
        return Contents(target.policy, {key: entries[key] for key in order}, new_texts)

    def remove_texts(self, texts: Iterable[str]) -> Contents:
        gone = set(map(text_id, texts))
        if gone.isdisjoint(self.entries):
            raise HolueError("none of these texts is in the gallery")
        return self.without(gone)

    def set(self, **settings: Any) -> Contents:
        return replace(self, policy=Policy(**{**dict(self.policy), **settings}))

    def set_classes(self, labels: Collection[str], **of_classes: Any) -> Contents:
        self._require(labels)
        return self._with_classes(labels, of_classes)

    def _unlearned(self, keys: Collection[str]) -> Contents:
        below = {key: self.entries[key].under_verdict for key in keys}
        entries = {**self.entries, **{key: entry for key, entry in below.items() if entry}}
        return replace(self, entries=entries).without([key for key in keys if not below[key]])

    def _require(self, labels: Collection[str]) -> None:
        if missing := sorted(frozenset(labels) - self.policy.classes.keys()):
            known = ", ".join(sorted(self.policy.classes)[:20]) or "none"
            raise HolueError(f"the gallery has no class {missing[0]!r} (it has: {known})")

    def _with_classes(self, labels: Collection[str], of_classes: Mapping[str, Any]) -> Contents:
        classes = dict(self.policy.classes)
        for label in sorted(labels):
            old = classes.get(label) or self.policy.new_class(label)
            classes[label] = ClassPolicy(**{**dict(old), **of_classes})
        if len(classes) > MAX_CLASSES:
            raise HolueError(f"a gallery holds at most {MAX_CLASSES:,} classes")
        spellings: dict[str, str] = {}
        # Other galleries may already hold classes that only a hyphen tells apart.
        spelled = loose_spelling if self.policy.starter else spelling
        for name in classes:
            if (other := spellings.setdefault(spelled(name), name)) != name:
                raise HolueError(
                    f"the classes {other!r} and {name!r} look like one, typed in two ways"
                )
        return self.set(classes=classes)

    def _place(self, by_text: Mapping[str, Entry]) -> Contents:
        entries, new_texts = dict(self.entries), dict(self.new_texts)
        for text, entry in by_text.items():
            key = text_id(text)
            if key not in entries:
                new_texts[key] = text
            elif entries[key].label == entry.label and not (entry.corrected or entry.source):
                # A correction stays one, but is now the admin's, which no undo takes away.
                entry = entries[key]._replace(learned=False)
            entries[key] = entry
        if len(entries) > MAX_TEXTS:
            raise HolueError(f"a gallery holds at most {MAX_TEXTS:,} texts")
        return Contents(self.policy, entries, new_texts)._keep(entries.keys())

    def _keep(self, keys: Collection[str]) -> Contents:
        """Only these texts. A class goes with its last example."""
        entries = {key: entry for key, entry in self.entries.items() if key in keys}
        labels = {entry.label for entry in entries.values()}
        classes = {name: each for name, each in self.policy.classes.items() if name in labels}
        new_texts = {key: text for key, text in self.new_texts.items() if key in entries}
        return Contents(self.policy.model_copy(update={"classes": classes}), entries, new_texts)


def verdict_entry(label: str | None, below: Entry | None) -> Entry:
    """A verdict's entry, over what an admin has placed there."""
    typical, source = bool(below) and label is None, below and (below.source or "")
    return Entry(label, source, corrected=True, typical=typical, learned=True)


def _unambiguous(rows: Iterable[Row]) -> dict[str, str | None]:
    labels: dict[str, str | None] = {}
    for text, label in rows:
        if labels.setdefault(text, label) != label:
            raise HolueError(
                f"the text {text[:60]!r} is labelled both {labels[text]!r} and {label!r}; "
                "a text can be in one class only"
            )
    return labels
