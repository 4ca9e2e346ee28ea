"""What `run --since` must know of the earlier decisions, to change only what it decides anew."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Event

from pydantic import ValidationError

from holue.messages import EXPIRY, Decision
from holue.transport.contract import Transport


class Replay:
    """It takes the place of the review budget, which is for live traffic."""

    def __init__(self, decisions: Transport, stop: Event) -> None:
        """Of the decisions since the replay's start, it keeps only those that wanted review."""
        self._pending, self._expired = set[str](), set[str]()
        self._over_budget: dict[str, str] = {}
        while not (decisions.finished or stop.is_set()):
            for record in decisions.poll(1000, 0.25):
                with suppress(ValidationError):
                    self._note(Decision.model_validate_json(record.value or b""))

    def apply(self, decisions: Sequence[Decision]) -> set[str]:
        """Gives the ids of those that may be waiting for a review that they no longer need."""
        for each in decisions:
            if each.status == "final" and each.decision_id in self._expired:
                each.revision = EXPIRY  # being later, it outranks the expiry, which no person made
            elif each.status == "pending" and self._over_budget.get(each.decision_id) == _gist(
                each
            ):
                each.status, each.reasons = "final", [*each.reasons, "over_budget"]
        return {each.decision_id for each in decisions if each.status == "final"} & self._pending

    def _note(self, earlier: Decision) -> None:
        if earlier.status == "pending":
            self._pending.add(earlier.decision_id)
            self._over_budget.pop(earlier.decision_id, None)
        elif earlier.status == "expired":
            self._expired.add(earlier.decision_id)
        elif "over_budget" in earlier.reasons:
            self._over_budget[earlier.decision_id] = _gist(earlier)


def _gist(decision: Decision) -> str:
    reasons = sorted({*decision.reasons} - {"over_budget"})
    return repr([decision.action, reasons, [(m.gallery, m.label) for m in decision.matches]])
