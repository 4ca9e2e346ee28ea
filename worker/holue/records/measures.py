"""The measures in a record: each time that its post was restricted, or a restriction was eased."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from holue.messages import Decision
from holue.records.history import RecordHistory
from holue.standing import grounds
from holue_gallery.policy import SEVERITY, Action

MeasureChange = Literal["taken", "reversed", "partly_reversed"]
Actor = Literal["model", "rule", "expiry", "person"]


class Measure(NamedTuple):
    at: datetime
    change: MeasureChange
    action: Action  # that was taken, or that was reversed
    actor: Actor
    moderator: str | None
    on_appeal: bool


def measures(history: RecordHistory) -> Iterator[Measure]:
    moderators = history.moderators
    appeal_verdicts = {appeal.verdict_revision for appeal in history.appeals}
    before: Action = "allow"
    for decision in history.course:
        after, is_verdict = decision.action, decision.status == "reviewed"
        if after == before:
            continue
        change = _change(before, after)
        yield Measure(
            at=decision.decided_at,
            change=change,
            action=after if change == "taken" else before,
            actor=_actor(decision),
            moderator=moderators.get(decision.revision) if is_verdict else None,
            on_appeal=is_verdict and decision.revision in appeal_verdicts,
        )
        before = after


def _change(before: Action, after: Action) -> MeasureChange:
    if SEVERITY[after] > SEVERITY[before]:
        return "taken"
    return "reversed" if after == "allow" else "partly_reversed"


def _actor(decision: Decision) -> Actor:
    found = grounds(decision)
    if found.taken_by != "holue":
        return "person"
    if decision.status == "expired":
        return "expiry"
    return "rule" if found.rules else "model"
