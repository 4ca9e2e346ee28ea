"""One record: a decision's revisions and what people did to it, in whatever order they came."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from more_itertools import chunked
from pydantic import BaseModel
from sqlalchemy import Connection, Row, Table, bindparam, select, union

from holue.messages import BY_RULE, IN_DOUBT, UNTRUSTED, Decision, Time
from holue.records import tables
from holue.review.superseding import SENT_AGAIN
from holue_gallery.policy import SEVERITY, Action

AT_ONCE = 500  # values in one statement
AppealOutcome = Literal[
    "waiting", "upheld", "reversed", "partly_reversed", "superseded", "erased", "expired"
]
# By the log's event: how it ends an appeal that has had no verdict.
CLOSINGS: dict[str, AppealOutcome] = {"superseded": "superseded", "closed by an erasure": "erased"}


class LogEntry(BaseModel):
    """An entry of the log that is about one decision."""

    decision_id: str
    at: Time
    event: str
    by: str | None
    revision: int
    action: Action


class RecordedAppeal(BaseModel):
    at: Time
    by: str | None
    action: Action  # that was appealed against
    outcome: AppealOutcome = "waiting"
    verdict_seconds: float | None = None
    verdict_revision: int | None = None


@dataclass
class RecordHistory:
    revisions: dict[tuple[int, datetime], Decision] = field(default_factory=dict)  # by rank
    events: dict[str, LogEntry] = field(default_factory=dict)  # by position in the log
    key: bytes | None = None  # the item's, on the topics

    @property
    def latest(self) -> Decision:
        return self.revisions[max(self.revisions)]

    @property
    def own_revisions(self) -> list[Decision]:
        """By rank, the revisions that are about this version of the post.

        One that a replay made after the post was edited has never stood.
        """
        ranked = [self.revisions[rank] for rank in sorted(self.revisions)]
        own = [each for each in ranked if not each.superseded_by]
        ending = next((each for each in ranked if each.superseded_by), None)
        if ending is None:
            return own
        return own[:1] + [x for x in own[1:] if x.revision or x.decided_at < ending.decided_at]

    @property
    def outcome(self) -> Decision:
        """The revision that stands, or that stood when a newer version of the post came."""
        if own := self.own_revisions:
            return own[-1]
        # It was a plain allow, which is not kept. The action here is the newer version's.
        return self.latest.model_copy(update={"action": "allow"})

    @property
    def automatic(self) -> Decision:
        """The last that holue made by itself, or else the first that is known."""
        return self._by_holue[-1] if self._by_holue else (self.own_revisions or [self.outcome])[0]

    @property
    def course(self) -> list[Decision]:
        """The revisions that have stood in turn, less the verdicts that were taken back."""
        course, undos, ranked = list[Decision](), self.undos, self.own_revisions
        ranked = [each for each in ranked if not self.is_renewal(each)]
        for number, each in enumerate(ranked):
            was_outranked = any(x.decided_at < each.decided_at for x in ranked[number + 1 :])
            if course and was_outranked:  # a replay that came after a verdict
                continue
            is_undo = each.revision in undos and self.is_first(each)
            if is_undo and course and course[-1].status == "reviewed":
                course.pop()
            course.append(each)
        return course

    @property
    def was_restricted_by_holue(self) -> bool:
        """Of a decision that was never published, only its appeal can tell."""
        own = [each.action for each in self.course if each.status != "reviewed"]
        appealed = [
            x.action for x in self.events.values() if x.event == "appeal" and not x.revision
        ]
        return any(action != "allow" for action in own + appealed)

    @property
    def was_detected(self) -> bool:
        """Whether holue itself picked the post out: to restrict it, for review, or by a shadow."""
        first = self.revisions[min(self.revisions)]
        doubted = not (IN_DOUBT | BY_RULE | UNTRUSTED).isdisjoint(first.reasons)
        escalated = self.escalated_at or (doubted and "over_budget" not in first.reasons)
        shadowed = any(match.shadow for match in first.matches)
        return bool(self.was_restricted_by_holue or escalated or shadowed)

    @property
    def _by_holue(self) -> list[Decision]:
        return [each for each in self.own_revisions if each.status != "reviewed"]

    def is_first(self, decision: Decision) -> bool:
        """Of those with its revision. A replay reuses the last number that was no verdict's."""
        return decision.rank == min(x for x in self.revisions if x[0] == decision.revision)

    @property
    def at(self) -> datetime:
        return min(at for _, at in self.revisions)

    @property
    def moderators(self) -> dict[int, str]:
        """By revision, who gave that verdict or took one back."""
        acts = (each for each in self.events.values() if each.event in ("verdict", "undo"))
        return {each.revision: each.by for each in acts if each.by}

    @property
    def undos(self) -> set[int]:
        """The revisions that took a verdict back."""
        return {each.revision for each in self.events.values() if each.event == "undo"}

    def is_renewal(self, decision: Decision) -> bool:
        """Whether it repeats the revision before, for a post that was sent again unchanged."""
        renewals = (each.revision for each in self.events.values() if each.event == SENT_AGAIN)
        return decision.revision in renewals and self.is_first(decision)

    @property
    def decided_by(self) -> str | None:
        """Whose verdict stands."""
        standing, undos = list[str](), self.undos
        for revision, name in sorted(self.moderators.items()):
            standing = standing[:-1] if revision in undos else [*standing, name]
        return standing[-1] if standing and self.outcome.status == "reviewed" else None

    @property
    def escalated_at(self) -> datetime | None:
        pending = (each for each in self.revisions.values() if each.status == "pending")
        return min((each.decided_at for each in pending), default=None)

    @property
    def verdict_seconds(self) -> float | None:
        """From its escalation to its first verdict that was not taken back."""
        ranked = (self.revisions[rank] for rank in sorted(self.revisions, reverse=True))
        later = takewhile(lambda each: each.status != "pending", ranked)
        verdicts = [each.decided_at for each in later if each.status == "reviewed"]
        since = self.escalated_at
        if not (verdicts and since) or min(verdicts) < since:
            return None
        return (min(verdicts) - since).total_seconds()

    @property
    def appeals(self) -> list[RecordedAppeal]:
        """An appeal of an item whose appeal is waiting is the same appeal."""
        found, just_decided = list[RecordedAppeal](), False
        for position in sorted(self.events, key=lambda at: [*map(int, at.split("-"))]):
            each, waiting = self.events[position], bool(found) and found[-1].outcome == "waiting"
            if each.event == "appeal" and not waiting:
                found.append(RecordedAppeal(at=each.at, by=each.by, action=each.action))
            elif each.event == "verdict" and waiting:
                found[-1].outcome = _outcome(found[-1].action, each.action)
                found[-1].verdict_seconds = (each.at - found[-1].at).total_seconds()
                found[-1].verdict_revision = each.revision
            elif each.event == "undo" and just_decided:
                found[-1] = RecordedAppeal(
                    at=found[-1].at, by=found[-1].by, action=found[-1].action
                )
            elif each.event in CLOSINGS and waiting:
                found[-1].outcome = CLOSINGS[each.event]
            elif "expired" in each.event and waiting:  # under an earlier release
                found[-1].outcome = "expired"
            just_decided = waiting and each.event == "verdict"
        return found


def _outcome(appealed: Action, verdict: Action) -> AppealOutcome:
    if SEVERITY[verdict] >= SEVERITY[appealed]:
        return "upheld"
    return "reversed" if verdict == "allow" else "partly_reversed"


def rows_of(connection: Connection, table: Table, ids: Collection[str]) -> list[Row[Any]]:
    queries = (select(table).where(table.c.decision_id.in_(x)) for x in chunked(ids, AT_ONCE))
    return [row for query in queries for row in connection.execute(query)]


def known_among(connection: Connection, ids: Collection[str]) -> set[str]:
    """Those that have a history."""
    wanted: Any = bindparam("ids", expanding=True)
    columns = tables.revisions.c.decision_id, tables.events.c.decision_id
    query = union(*(select(column).where(column.in_(wanted)) for column in columns))
    return {
        id_ for some in chunked(ids, AT_ONCE) for id_ in connection.scalars(query, {"ids": some})
    }


def read_histories(connection: Connection, ids: Collection[str]) -> dict[str, RecordHistory]:
    """Those of which anything is known. The log may be ahead, so one can have no revision yet."""
    found: dict[str, RecordHistory] = {}
    for row in rows_of(connection, tables.revisions, ids):
        decision = Decision.model_validate_json(row.decision)
        history = found.setdefault(decision.decision_id, RecordHistory())
        history.revisions[decision.rank], history.key = decision, history.key or row.key
    for row in rows_of(connection, tables.events, ids):
        event = LogEntry.model_validate_json(row.entry)
        found.setdefault(event.decision_id, RecordHistory()).events[row.position] = event
    return found
