"""Lists and searches the texts that a gallery holds."""

from collections.abc import Iterator

from more_itertools import chunked
from pydantic import BaseModel

from holue_gallery.contents import Role
from holue_gallery.storage.gallery import FIELDS, Gallery


class HeldText(BaseModel):
    id: str
    text: str
    label: str | None
    role: Role
    source: str | None  # a background text's author, or a training text's label


class HeldTexts(BaseModel):
    version: int
    total: int
    items: list[HeldText]


def browse(
    gallery: Gallery, label: str | None, find: str, id_: str | None, offset: int, limit: int
) -> HeldTexts:
    """Newest first. The label "" is no class, and None is any. A text must have every word."""
    manifest = gallery.manifest()
    entries = gallery.contents(manifest).entries
    keys = [
        key
        for key in reversed([*entries])
        if label in (None, entries[key].label or "") and id_ in (None, key)
    ]
    if words := find.casefold().split():
        keys = [*_having(gallery, keys, words)]
    items = [
        HeldText(id=key, text=text, label=each.label, role=each.role, source=each.source or None)
        for key, text in gallery.texts(keys[offset : offset + limit]).items()
        for each in [entries[key]]
    ]
    return HeldTexts(version=manifest.version, total=len(keys), items=items)


def _having(gallery: Gallery, keys: list[str], words: list[str]) -> Iterator[str]:
    for some in chunked(keys, FIELDS):
        for key, text in gallery.texts(some).items():
            if all(map(text.casefold().__contains__, words)):
                yield key
