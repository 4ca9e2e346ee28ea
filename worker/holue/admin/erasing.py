"""Erases an item's text everywhere, by asking each store that holds texts."""

from collections.abc import Sequence, Set
from contextlib import suppress

from redis import Redis, ResponseError

from holue.accounts.store import AccountStore
from holue.admin.edits import GalleryEdits, LoadEmbedder
from holue.records.database import Database
from holue.records.texts import RecordTexts
from holue.review.expiry import QueueTexts
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.stream.texts import StreamTexts
from holue.text.erasure import Erased, Erasure, TextStore, held_hashes, text_hashes
from holue.waves.texts import WaveTexts
from holue_gallery.contents import text_id
from holue_gallery.errors import Conflict, HolueError
from holue_gallery.storage.manifest import ERASING
from holue_gallery.storage.store import Store


class GalleryTexts:
    place = "galleries"

    def __init__(self, store: Store, embedder: LoadEmbedder) -> None:
        self._store, self._embedder = store, embedder

    def hashes_of(self, ids: Set[str]) -> set[str]:
        return set()  # a gallery does not know which item a text came from

    def refuse(self, erasure: Erasure) -> None:
        self._store.refuse(erasure.hashes | erasure.found)

    def erase(self, erasure: Erasure) -> Erased:
        count = 0
        for gallery in map(self._store.open, self._store.names()):
            if gone := [key for key, text in gallery.all_texts() if erasure.covers(None, [text])]:
                self._store.refuse(gone)
                # Every edit leaves refused texts out, so one that overtakes this one does as well.
                with suppress(Conflict):
                    if gallery.holds_any(gallery.manifest(), gone):
                        GalleryEdits(self._store, self._embedder, gallery.name).fit(ERASING)
                gallery.forget(gone)
                count += len(gone)
        return Erased(count)


class Eraser:
    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        embedder: LoadEmbedder,
        database: Database | None = None,
    ) -> None:
        records = RecordTexts(database or Database(settings), redis, settings)
        self._redis, self._queue = redis, Queue(redis, settings)
        self._by_author = AccountStore(redis, settings), WaveTexts(redis, settings), records
        # Whatever keeps users' texts belongs in this list.
        self._stores: list[TextStore] = [
            QueueTexts(self._queue, settings),
            *self._by_author,
            StreamTexts(redis, settings),
            GalleryTexts(Store(redis), embedder),
        ]

    def erase(
        self, ids: Sequence[str], texts: Sequence[str], by: str, authors: Sequence[str] = ()
    ) -> dict[str, Erased]:
        """By the items' ids, their texts or their authors. Gives what became of them in each place.

        An author stands for the items that their account, a wave or a record knows to be theirs.
        """
        theirs = (store.ids_by({*authors}) for store in self._by_author if authors)
        every, blank = {*ids}.union(*theirs), text_hashes([""])
        known = held_hashes(texts).union(
            *(store.hashes_of(every) for store in self._stores if every)
        )
        erasure = Erasure(every, text_hashes(texts) - blank, known - blank, {*authors} - {""})
        if not any(erasure):
            raise HolueError("give an item's id, its text or its author")
        for store in self._stores:  # first, so that nothing that arrives from here on is stored
            store.refuse(erasure)
        # Galleries first: that can fail, and only the others can tell again what an id's text was.
        done = [(store.place, store.erase(erasure)) for store in reversed(self._stores)]
        found = {place: each for place, each in reversed(done) if any(each)}
        copies = sum(each.copies for each in found.values())
        event = (
            "erase" if copies else "erase, not yet done" if found else "erase, which found no copy"
        )
        named = [*ids, *(f"the author with the hash {text_id(each)[:12]}" for each in authors)]
        self._queue.log.write(event, by, id=", ".join(named)[:1024], copies=copies)
        with suppress(ResponseError):  # one is under way, or the server's operator forbids it
            self._redis.bgrewriteaof()
        return found
