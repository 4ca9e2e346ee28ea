"""What one edit changed in a gallery's contents. It names texts by their ids, and holds none."""

from __future__ import annotations

from typing import Any, NamedTuple

from pydantic import BaseModel

from holue_gallery.contents import Contents, Entry
from holue_gallery.policy import ClassPolicy


class ChangedText(NamedTuple):
    id: str
    before: Entry | None
    after: Entry | None
    position: int | None  # among the entries, if the edit removed it


class Difference(BaseModel):
    """Each pair is a value before the edit and after it."""

    settings: dict[str, tuple[Any, Any]] = {}
    classes: dict[str, tuple[ClassPolicy | None, ClassPolicy | None]] = {}
    texts: list[ChangedText] = []

    @classmethod
    def between(cls, old: Contents, new: Contents) -> Difference:
        settings = {
            name: (value, getattr(new.policy, name))
            for name, value in old.policy
            if name != "classes" and value != getattr(new.policy, name)
        }
        was, now = old.policy.classes, new.policy.classes
        classes = {
            name: (was.get(name), now.get(name))
            for name in was | now
            if was.get(name) != now.get(name)
        }
        texts = []
        for position, (key, before) in enumerate(old.entries.items()):
            after = new.entries.get(key)
            if after != before:
                texts.append(ChangedText(key, before, after, None if after else position))
        added = (key for key in new.entries if key not in old.entries)
        texts += [ChangedText(key, None, new.entries[key], None) for key in added]
        return cls.model_construct(settings=settings, classes=classes, texts=texts)

    def without(self, earlier: Difference) -> Difference:
        """This edit, had an earlier one not been made: what that overwrote is what it found."""
        texts = {each.id: each for each in earlier.texts}
        return Difference.model_construct(
            settings={
                name: (_beneath(before, earlier.settings.get(name)), after)
                for name, (before, after) in self.settings.items()
            },
            classes={
                name: (_class_beneath(before, after, earlier.classes.get(name)), after)
                for name, (before, after) in self.classes.items()
            },
            texts=[_text_beneath(each, texts.get(each.id)) for each in self.texts],
        )

    def __bool__(self) -> bool:
        return bool(self.settings or self.classes or self.texts)

    @property
    def removed(self) -> list[str]:
        """The ids of the texts that left the gallery."""
        return [each.id for each in self.texts if not each.after]


def _beneath(found: Any, earlier: tuple[Any, Any] | None) -> Any:
    return earlier[0] if earlier and earlier[1] == found else found


def _class_beneath(
    before: ClassPolicy | None,
    after: ClassPolicy | None,
    earlier: tuple[ClassPolicy | None, ClassPolicy | None] | None,
) -> ClassPolicy | None:
    """Only the settings that the later edit changed count, or all if it removed the class."""
    first, second = earlier or (None, None)
    if not first:  # a class that the earlier edit made goes with its examples
        return before
    if not (before and second):
        return _beneath(before, earlier)
    changed = (name for name, value in before if not after or value != getattr(after, name))
    pairs = {name: (getattr(first, name), getattr(second, name)) for name in changed}
    return before.model_copy(
        update={name: _beneath(getattr(before, name), pair) for name, pair in pairs.items()}
    )


def _text_beneath(text: ChangedText, earlier: ChangedText | None) -> ChangedText:
    if earlier and earlier.after == text.before:
        return text._replace(before=earlier.before)
    return text
