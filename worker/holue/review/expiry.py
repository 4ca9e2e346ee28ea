"""Closes the items that nobody can review: those past their deadline, and those erased.

An appeal gets a new deadline instead.
"""

from collections.abc import Sequence

from more_itertools import partition

from holue.review import revising
from holue.review.items import QueueChange, QueuedItem
from holue.review.storage.queue import Queue
from holue.settings import Settings

AT_A_TURN = 5000
BY_ERASURE = "closed by an erasure"  # its event in the log


class Expiry:
    def __init__(self, queue: Queue, settings: Settings) -> None:
        self._queue, self._action = queue, settings.expired_action

    def close_overdue(self) -> int:
        """Some of them, and gives how many. One that is being looked at can wait."""
        closed = 0
        for items in self._queue.batches(self._queue.overdue(AT_A_TURN)):
            others, appeals = partition(_is_open_appeal, items)
            for appeal in appeals:
                self._queue.prolong(appeal)
            closed += self.close([*others], even_if_held=False)
        return closed

    def close(self, items: Sequence[QueuedItem], *, even_if_held: bool = True) -> int:
        return self._queue.expire([*map(self._expired, items)], even_if_held=even_if_held)

    def _expired(self, item: QueuedItem) -> QueueChange:
        """Closing a spot check or an appeal leaves its decision as it is."""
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


def _is_open_appeal(item: QueuedItem) -> bool:
    return item.kind == "appeal" and item.record is not None
