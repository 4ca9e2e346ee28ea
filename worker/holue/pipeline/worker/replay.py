"""What a replay must know of the earlier decisions, to change only what it decides anew."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from threading import Event
from typing import NamedTuple

import numpy as np

from holue.messages import Decision, Item
from holue.pipeline.deciding import Decisions
from holue.pipeline.writing import as_objects
from holue.transport.contract import Interrupted, Transport
from holue.transport.decisions import Outline, decisions_in
from holue.transport.decoding import Decoded
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)


def earlier_decisions(open_decisions: Callable[[], Transport], stop: Event) -> Iterator[Decision]:
    try:
        with closing(open_decisions()) as decisions:
            while not (decisions.finished or stop.is_set()):
                found = decisions_in(decisions.poll(1000, 0.25), _matters)
                yield from (decision for decision, _ in found)
    except Interrupted:
        raise
    except HolueError as error:  # a worker needs no permission to read them
        log.warning("%s; an item that waits for review can still expire as it was", error)


def _matters(earlier: Outline) -> bool:
    """Whether `Replay` remembers anything of it."""
    return earlier.is_kept or "over_budget" in earlier.reasons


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

    def apply(self, decisions: Decisions) -> tuple[Decisions, set[str]]:
        """With the ids of those that the review queue knows, and must be told of."""
        items, revisions = list(decisions.items), decisions.revision.copy()
        left_out, recalled = np.zeros(len(items), bool), set()
        for row, item in enumerate(items):
            id_ = item.decision_id
            revision, by_a_person, item_at = self._revised.get(id_, (0, False, item.at))
            if decisions.pending[row]:
                if id_ in self._over_budget:
                    (again,) = as_objects(decisions.take(np.array([row])))
                    left_out[row] = self._over_budget[id_] == _gist(again)
            elif not by_a_person and (revision or id_ in self._pending):
                revisions[row] = revision  # being later, it outranks an expiry or an undo
                items[row] = replace(item, at=item_at)
                recalled.add(id_)
        return replace(decisions, items=items, revision=revisions).over_budget(left_out), recalled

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
