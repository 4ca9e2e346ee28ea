"""Erases an item's text everywhere in Redis, by asking each store that holds texts."""

from collections.abc import Sequence, Set
from contextlib import suppress

from redis import Redis, ResponseError

from holue.admin.edits import GalleryEdits, LoadEmbedder
from holue.review.expiry import QueueTexts
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.stream.texts import StreamTexts
from holue.text.erasure import Erasure, TextStore, text_hashes
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.storage.store import Store


class GalleryTexts:
    place = "galleries"

    def __init__(self, store: Store, embedder: LoadEmbedder) -> None:
        self._store, self._embedder = store, embedder

    def hashes_of(self, ids: Set[str]) -> set[str]:
        return set()  # a gallery does not know which item a text came from

    def refuse(self, erasure: Erasure) -> None:
        self._store.refuse(erasure.hashes)

    def erase(self, erasure: Erasure) -> int:
        count = 0
        for gallery in map(self._store.open, self._store.names()):
            if gone := [key for key, text in gallery.all_texts() if erasure.covers(None, [text])]:
                self._store.refuse(gone)
                # Every edit leaves refused texts out, so one that overtakes this one does as well.
                with suppress(Conflict):
                    if gallery.holds_any(gallery.manifest(), gone):
                        GalleryEdits(self._store, self._embedder, gallery.name).fit("erase")
                gallery.forget(gone)
                count += len(gone)
        return count


class Eraser:
    def __init__(self, settings: Settings, redis: Redis, embedder: LoadEmbedder) -> None:
        self._redis, self._queue = redis, Queue(redis, settings)
        # Whatever keeps users' texts belongs in this list.
        self._stores: list[TextStore] = [
            QueueTexts(self._queue, settings),
            StreamTexts(redis, settings),
            GalleryTexts(Store(redis), embedder),
        ]

    def erase(self, ids: Sequence[str], texts: Sequence[str], by: str) -> dict[str, int]:
        """By the items' ids, or their texts. Gives the number of copies in each place."""
        known = (store.hashes_of({*ids}) for store in self._stores if ids)
        erasure = Erasure({*ids}, text_hashes(texts).union(*known) - text_hashes([""]))
        if not any(erasure):
            raise HolueError("give an item's id or its text")
        for store in self._stores:  # first, so that nothing that arrives from here on is stored
            store.refuse(erasure)
        counts = {store.place: count for store in self._stores if (count := store.erase(erasure))}
        self._queue.log.write("erase", by, id=", ".join(ids)[:1024])
        with suppress(ResponseError):  # one is under way, or the server's operator forbids it
            self._redis.bgrewriteaof()
        return counts
