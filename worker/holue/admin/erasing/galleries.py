"""The galleries as a `TextStore`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from holue.admin.edits import GalleryEdits, LoadEmbedder
from holue.admin.erasing.consequences import GalleryLoss
from holue.erasure.contract import Erased, Erasure, TextStore, held_hashes
from holue.erasure.origins import Origins
from holue_gallery.contents import Role
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.manifest import ERASING
from holue_gallery.storage.store import Store


class GalleryTexts(TextStore):
    place = "galleries"

    def __init__(self, store: Store, embedder: LoadEmbedder) -> None:
        self._store, self._embedder = store, embedder

    def hashes_of(self, erasure: Erasure) -> set[str]:
        """Of what came from its items, and of background texts that were given their authors."""
        hashes = Origins(self._store.redis).hashes_of(erasure)
        for gallery in self._galleries() if erasure.authors else ():
            entries = gallery.contents(gallery.manifest()).entries.items()
            theirs = [key for key, x in entries if x.source in erasure.authors and not x.training]
            hashes |= held_hashes(gallery.texts(theirs).values())
        return hashes

    def losses(self, erasure: Erasure) -> list[GalleryLoss]:
        """What it would take out of the galleries' latest versions."""
        counts = Counter[tuple[str, Role, str | None]]()
        for gallery in self._galleries():
            entries = gallery.contents(gallery.manifest()).entries
            covered = (entries[key] for key in _covered(gallery, erasure) if key in entries)
            counts.update((gallery.name, entry.role, entry.label) for entry in covered)
        return [
            GalleryLoss(gallery=name, role=role, label=label, texts=count)
            for (name, role, label), count in counts.items()
        ]

    def erase(self, erasure: Erasure) -> Erased:
        """A gallery that cannot be fitted holds up no other."""
        copies, problems = 0, []
        for gallery in self._galleries():
            try:
                copies += self._erase_from(gallery, erasure)
            except HolueError as error:
                problems.append(f"{gallery.name}: {error}")
        return Erased(copies, "; ".join(problems) or None)

    def _erase_from(self, gallery: Gallery, erasure: Erasure) -> int:
        if gone := _covered(gallery, erasure):
            self._store.refuse(gone)
            # Every edit leaves refused texts out, so one that overtakes this one does as well.
            with suppress(Conflict):
                if gallery.holds_any(gallery.manifest(), gone):
                    GalleryEdits(self._store, self._embedder, gallery.name).fit(ERASING)
            gallery.forget(gone)
        return len(gone)

    def _galleries(self) -> Iterator[Gallery]:
        return map(self._store.open, self._store.names())


def _covered(gallery: Gallery, erasure: Erasure) -> list[str]:
    if not (erasure.hashes or erasure.found):
        return []
    return [key for key, text in gallery.all_texts() if erasure.covers(None, [text])]
