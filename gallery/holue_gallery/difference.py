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

    def overwritten_by(self, later: Difference) -> Difference:
        """The part of this edit that a later one changed again."""
        texts = {each.id for each in later.texts}
        return Difference.model_construct(
            settings={name: pair for name, pair in self.settings.items() if name in later.settings},
            classes={
                name: pair
                for name, pair in self.classes.items()
                if all(pair) and name in later.classes
            },
            texts=[each for each in self.texts if each.id in texts],
        )

    def __bool__(self) -> bool:
        return bool(self.settings or self.classes or self.texts)

    @property
    def removed(self) -> list[str]:
        """The ids of the texts that left the gallery."""
        return [each.id for each in self.texts if not each.after]
