"""The table of contents of one version of a gallery."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime

from pydantic import BaseModel

from holue_gallery.errors import HolueError
from holue_gallery.policy import ClassPolicy

FORMAT = 5  # each earlier format is a subset of it, and is read as it is
# Parts that say what the next whole fit will add: the number of background texts that this fit
# left out, and of corrections that came after it.
SAMPLED, UNFITTED = "sampled", "unfitted"
COMPLETING = "fit: completing the last edit"  # the note of that fit's version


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
    def is_provisional(self) -> bool:
        return SAMPLED in self.parts or UNFITTED in self.parts


def digests(manifests: Iterable[Manifest]) -> set[str]:
    """Of all the chunks that they refer to."""
    return {digest for each in manifests for part in each.parts.values() for digest in part}


class Added(BaseModel):
    """What an increment adds to the policy and the entries."""

    classes: dict[str, ClassPolicy]
    examples: dict[str, str | None]  # the class of each text id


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
