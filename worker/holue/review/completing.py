"""Makes the whole fits that follow quick ones."""

import logging

from holue.review.storage.queue import Queue
from holue_gallery.editing.build import Embedder
from holue_gallery.editing.editor import Editor
from holue_gallery.errors import HolueError
from holue_gallery.storage.gallery import Gallery
from holue_gallery.storage.store import Store

log = logging.getLogger(__name__)

TURN_SECONDS = 120  # before a version is tried again, as by another copy of the service


class Completing:
    def __init__(self, queue: Queue, store: Store, embedder: Embedder) -> None:
        self._queue, self._store, self._embedder = queue, store, embedder
        self._refused: dict[str, int] = {}  # by UUID: a version whose whole fit would do harm

    def those_due(self) -> None:
        for name in self._store.names():
            try:
                gallery = self._store.open(name)
                latest = gallery.manifest()
            except HolueError:  # it is gone, or cannot be read, which whoever serves it reports
                continue
            if not latest.provisional or latest.provisional.timestamp() > self._queue.clock():
                continue
            if self._refused.get(gallery.uuid) == latest.version:
                continue
            turn = self._queue.turn(f"completing:{gallery.uuid}:{latest.version}", TURN_SECONDS)
            if turn.take():
                self._complete(gallery)

    def _complete(self, gallery: Gallery) -> None:
        edit = Editor(gallery, self._embedder).complete()
        if edit is None:
            return
        if edit.published:
            log.info("%s is fitted whole: version %d", gallery.name, edit.published.version)
        else:
            self._refused[gallery.uuid] = edit.based_on
        outcome = "whole fit" if edit.published else "whole fit held back"
        for cost in *edit.harms, *edit.costs:
            log.warning("%s, %s: %s", gallery.name, outcome, cost)
            self._queue.log.write(f"{outcome}: {cost}", None, id=gallery.name)
