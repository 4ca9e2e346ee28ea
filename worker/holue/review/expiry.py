"""Closes the items that nobody can review: those past their deadline, and those erased."""

from collections.abc import Sequence

from holue.review import revising
from holue.review.items import QueueChange, QueuedItem
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.text.erasure import Erased, Erasure, TextStore

AT_A_TURN = 5000
BY_ERASURE = "closed by an erasure"  # its event in the log


class Expiry:
    def __init__(self, queue: Queue, settings: Settings) -> None:
        self._queue, self._action = queue, settings.expired_action

    def close_overdue(self) -> int:
        """Some of them, and gives how many. One that is being looked at can wait."""
        batches = self._queue.batches(self._queue.overdue(AT_A_TURN))
        return sum(self.close(items, even_if_held=False) for items in batches)

    def close(self, items: Sequence[QueuedItem], *, even_if_held: bool = True) -> int:
        return self._queue.expire([*map(self._expired, items)], even_if_held=even_if_held)

    def _expired(self, item: QueuedItem) -> QueueChange:
        """A spot check or an appeal that nobody got to leaves its decision as it is."""
        is_erased = item.deadline == 0
        if not (item.decision and item.decision.status == "pending"):
            event = BY_ERASURE if is_erased else "appeal expired, with its text gone"
            return QueueChange(item, event if item.kind == "appeal" else None)
        expired = revising.expired(item.decision, self._action, item.revision, self._queue.clock())
        if is_erased:
            with_cause = expired.model_copy(update={"reasons": [*expired.reasons, "erased"]})
            return QueueChange(item, BY_ERASURE, with_cause)
        event = "expired" if item.content else "expired, with its text gone"
        return QueueChange(item, event, expired)


class QueueTexts:
    """The queue as a `TextStore`. A pending item is closed when its text goes."""

    place = "queue and samples"

    def __init__(self, queue: Queue, settings: Settings) -> None:
        self._queue, self._expiry = queue, Expiry(queue, settings)
        self.ids_by, self.hashes_of = queue.texts.ids_by, queue.texts.hashes_of

    def erase(self, erasure: Erasure) -> Erased:
        texts = self._queue.texts
        quotes = texts.clear_quotes(erasure)  # first, since closing an item publishes its context
        copies = texts.delete(erasure)
        # Another topic prefix's service closes its own, which are now overdue.
        for items in self._queue.batches(texts.to_close(erasure)):
            self._expiry.close(items)
        texts.drop_contexts(erasure)
        return Erased(quotes + copies)


class OutboxTexts(TextStore):
    """The outbox as a `TextStore`. Its revisions must be published, so an erasure waits for it."""

    place = "outbox"

    def __init__(self, queue: Queue) -> None:
        self._texts = queue.texts

    def erase(self, erasure: Erasure) -> Erased:
        count = self._texts.unpublished_quotes(erasure)
        waiting = f"{count:,} revisions that quote the text stay until the service publishes them"
        return Erased(0, waiting if count else None)
