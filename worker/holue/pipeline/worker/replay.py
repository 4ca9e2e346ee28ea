"""What a replay must know of the earlier decisions, to change only what it decides anew."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from threading import Event
from typing import NamedTuple

from holue.messages import Decision, Item
from holue.pipeline.worker.budget import leave_out
from holue.transport.contract import Interrupted, Transport
from holue.transport.decoding import Decoded, decisions_in
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)


def earlier_decisions(open_decisions: Callable[[], Transport], stop: Event) -> Iterator[Decision]:
    try:
        with closing(open_decisions()) as decisions:
            while not (decisions.finished or stop.is_set()):
                yield from (each for each, _ in decisions_in(decisions.poll(1000, 0.25)))
    except Interrupted:
        raise
    except HolueError as error:  # a worker needs no permission to read them
        log.warning("%s; an item that waits for review can still expire as it was", error)


class _Revised(NamedTuple):
    revision: int
    by_a_person: bool
    item_at: datetime  # which is later than the item's, if its post was sent again unchanged


class Replay:
    """It takes the place of the review budget, which is for live traffic."""

    def __init__(self, earlier: Iterable[Decision]) -> None:
        """Of the items' earlier decisions, it remembers only those that are kept on record."""
        self.kept, self._superseded = set[str](), set[str]()
        self._pending, self._revised = set[str](), dict[str, _Revised]()
        self._over_budget: dict[str, str] = {}
        for each in earlier:
            self._note(each)

    def passes_over(self, read: Decoded) -> bool:
        """Whether it is a version of a post that no longer stands."""
        _, item = read
        return isinstance(item, Item) and item.decision_id in self._superseded

    def apply(self, decisions: Sequence[Decision]) -> set[str]:
        """Gives the ids of those that the review queue knows, and must be told of."""
        recalled = set()
        for each in decisions:
            id_ = each.decision_id
            revision, by_a_person, item_at = self._revised.get(id_, (0, False, each.item_at))
            if each.status == "pending":
                if self._over_budget.get(id_) == _gist(each):
                    leave_out(each)
            elif not by_a_person and (revision or id_ in self._pending):
                each.revision = revision  # being later, it outranks an expiry or an undo
                each.item_at = item_at
                recalled.add(id_)
        return recalled

    def _note(self, earlier: Decision) -> None:
        id_ = earlier.decision_id
        if earlier.is_kept:
            self.kept.add(id_)
        if earlier.superseded_by:
            self._superseded.add(id_)
        if earlier.revision:
            revised = _Revised(earlier.revision, earlier.status == "reviewed", earlier.item_at)
            self._revised[id_] = max(self._revised.get(id_, revised), revised)
        elif earlier.status == "pending":
            self._pending.add(id_)
            self._over_budget.pop(id_, None)
        elif "over_budget" in earlier.reasons:
            self._over_budget[id_] = _gist(earlier)


def _gist(decision: Decision) -> str:
    reasons = sorted({*decision.reasons} - {"over_budget"})
    return repr([decision.action, reasons, [(m.gallery, m.label) for m in decision.matches]])
