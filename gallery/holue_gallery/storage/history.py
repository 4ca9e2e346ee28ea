"""A gallery's history as admins see it, and which of its edits an undo or a rollback takes back."""

from itertools import pairwise
from typing import Any

from holue_gallery.errors import Conflict, Missing
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.journal import Step
from holue_gallery.storage.manifest import LEARNING, Manifest

UNDOING = "undo"  # begins the note of an undo's version
STARTING = "starter"  # and of the one that fills a starter, which is undone only by its number


class History:
    def __init__(self, gallery: Gallery) -> None:
        self._name = gallery.name
        self._steps = gallery.steps()
        self._recent = gallery.recent()
        # A batch of learning can be undone while the snapshot before it is kept.
        self._undoable = {
            new.version: Step.of(new).model_copy(update={"fingerprint": old.fingerprint})
            for new, old in pairwise(self._recent)
            if new.note.startswith(LEARNING)
        }
        self._undoable |= {step.version: step for step in self._steps}
        self._undone_by: dict[int, int] = {}
        for step in self._steps:
            if step.version not in self._undone_by:
                self._undone_by |= dict.fromkeys(step.undoes, step.version)

    def rows(self) -> list[dict[str, Any]]:
        """What `history --json` prints."""
        return [
            {
                "version": each.version,
                "at": f"{each.at:%Y-%m-%dT%H:%M:%SZ}",
                "note": each.note,
                "undoable": each.version in self._undoable and each.version not in self._undone_by,
                "undone_by": self._undone_by.get(each.version),
            }
            for each in self._versions()
        ]

    def to_undo(self, version: int | None) -> Step:
        """By default the latest edit that stands and is no undo, so each goes further back."""
        if version is None:
            for step in self._steps:
                is_edit = not step.note.startswith((UNDOING, STARTING))
                if is_edit and step.version not in self._undone_by:
                    return step
            raise Conflict(f"{self._name} has no edit left to undo")
        if version in self._undone_by:
            raise Conflict(
                f"version {self._undone_by[version]} of {self._name} has already undone version "
                f"{version}"
            )
        if version in self._undoable:
            return self._undoable[version]
        if any(each.version == version for each in self._recent[:-1]):
            raise Conflict(
                f"version {version} of {self._name} changed no text or setting, so there is "
                "nothing to undo"
            )
        raise self._missing(f"version {version} that can be undone")

    def undone_beneath(self, step: Step) -> list[Step]:
        """The earlier edits that were undone while this one stood, newest first."""
        earlier = (each for each in self._steps if each.version < step.version)
        return [each for each in earlier if self._undone_by.get(each.version, 0) > step.version]

    def since(self, version: int) -> list[Step]:
        """The edits that a rollback to this version takes back, newest first."""
        earliest = min([self._recent[-1].version, *(step.version - 1 for step in self._steps)])
        if not earliest <= version <= self._recent[0].version:
            raise self._missing(f"version {version}")
        return [step for step in self._steps if step.version > version]

    def before_the_latest_edit(self) -> int:
        if self._steps and not self._steps[0].note.startswith(STARTING):
            return self._steps[0].version - 1
        raise Conflict(f"{self._name} has no edit left to undo")

    def _versions(self) -> list[Manifest | Step]:
        """Newest first."""
        both: list[Manifest | Step] = [*self._recent, *self._steps]
        found = {each.version: each for each in both}
        return [found[version] for version in sorted(found, reverse=True)]

    def _missing(self, what: str) -> Missing:
        return Missing(f"{self._name} has no {what}; see `holue gallery history {self._name}`")
