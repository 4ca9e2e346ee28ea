"""The table of contents of one version of a gallery."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel, model_validator

from holue_gallery.contents import Entry
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.policy import ClassPolicy

FORMAT = 6  # of an earlier format, only the policy and the entries are read
COMPLETING = "fit: completing the last edit"  # the note of the whole fit after quick ones
MIGRATING = f"migrate: to format {FORMAT}"  # the note of a migration's version
LEARNING = "learn:"  # begins the note of a batch of verdicts
ERASING = "erase"  # the note of the fit that leaves out erased texts


class Manifest(BaseModel):
    """One snapshot: each part is the concatenation of chunks, named by their SHA-256."""

    format: int = FORMAT
    version: int
    at: datetime
    note: str
    fingerprint: str | None  # of the encoder; None until there is something to encode
    backbone: str | None
    parts: dict[str, list[str]]
    provisional: datetime | None = None  # after a quick fit: when the whole fit is due

    @property
    def has_model(self) -> bool:
        return "space" in self.parts or "shadow/space" in self.parts

    @property
    def is_of_earlier_format(self) -> bool:
        return self.format < FORMAT

    @property
    def is_outdated(self) -> bool:
        """Whether it has a model that only an earlier release can load."""
        return self.is_of_earlier_format and self.has_model


class Outdated(Conflict):
    """What was asked for needs a model, and the gallery has yet to be migrated."""

    def __init__(self, gallery: str, manifest: Manifest) -> None:
        super().__init__(
            f"an earlier release fitted the gallery {gallery} with {manifest.backbone}. Run "
            f"`holue migrate` with that backbone set, or `holue gallery reencode {gallery}` with "
            "the one that it should move to"
        )


def is_an_admins(note: str) -> bool:
    """Whether a version is somebody's edit, and not one that holue made by itself."""
    return not note.startswith((LEARNING, COMPLETING, MIGRATING, ERASING))


def digests(manifests: Iterable[Manifest]) -> set[str]:
    """Of all the chunks that they refer to."""
    return {digest for each in manifests for part in each.parts.values() for digest in part}


class Added(BaseModel):
    """What a quick fit's increment changes in the policy and the entries."""

    classes: dict[str, ClassPolicy]
    entries: dict[str, Entry | None]  # by text id; None for one that leaves
    placed: list[str] = []  # the classes that it has prototypes for, in their order
    languages: dict[str, list[str]] = {}  # by class: the foreign ones that it has examples in
    forced: bool = False  # then no harm holds the whole fit back either

    @model_validator(mode="before")
    @classmethod
    def _of_earlier_formats(cls, given: Any) -> Any:
        """Formats 1 to 5 stored the class of each text id, under `examples`."""
        if isinstance(given, dict) and "examples" in given:
            entries = {key: Entry(label) for key, label in given["examples"].items()}
            return given | {"entries": entries}
        return given


def increment_names(parts: Collection[str]) -> list[str]:
    """Oldest first. Each has the part NAME/classes and, if it places any, NAME/model."""
    count = sum(name.startswith("added/") and name.endswith("/classes") for name in parts)
    return [f"added/{number}" for number in range(count)]


def parse_manifest(stored: bytes, gallery: str) -> Manifest:
    try:
        fields = json.loads(stored)
        if fields["format"] <= FORMAT:
            return Manifest(**fields)
    except (ValueError, TypeError, KeyError) as error:
        raise HolueError(f"a manifest of {gallery} is damaged") from error
    raise HolueError(
        f"{gallery} is stored in format {fields['format']}, and this holue reads up to {FORMAT}; "
        "upgrade it"
    )
