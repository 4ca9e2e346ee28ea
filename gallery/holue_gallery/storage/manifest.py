"""The table of contents of one version of a gallery."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime

from pydantic import BaseModel

from holue_gallery.errors import Conflict, HolueError
from holue_gallery.policy import ClassPolicy

FORMAT = 6  # of an earlier format, only the policy and the entries are read
# Parts that say what the next whole fit will add: the number of background texts that this fit
# left out, and of corrections that came after it.
SAMPLED, UNFITTED = "sampled", "unfitted"
COMPLETING = "fit: completing the last edit"  # the note of that fit's version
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

    @property
    def is_provisional(self) -> bool:
        return SAMPLED in self.parts or UNFITTED in self.parts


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
    """What an increment adds to the policy and the entries."""

    classes: dict[str, ClassPolicy]
    examples: dict[str, str | None]  # the class of each text id
    languages: dict[str, list[str]] = {}  # by class: the foreign ones that it has examples in


def increment_names(parts: Collection[str]) -> list[str]:
    """Oldest first. Each has the parts NAME/classes and NAME/model."""
    count = sum(name.startswith("added/") and name.endswith("/model") for name in parts)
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
