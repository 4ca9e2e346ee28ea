"""Finds records, newest first."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, model_validator
from sqlalchemy import ColumnElement, Connection, Select, literal, select, tuple_

from holue.messages import MAX_ID, Decision, ReviewRecord
from holue.records import tables
from holue.records.contents import RecordContent, read_contents
from holue.records.database import Database
from holue.records.history import RecordHistory, read_histories
from holue.review.items import Delivery
from holue.transport.decoding import EPOCH
from holue_gallery.errors import Missing
from holue_gallery.policy import Action

MICROSECOND = timedelta(microseconds=1)


def _in_utc(at: datetime) -> datetime:
    if not 1970 <= at.year <= 9000:
        raise ValueError("the year must be from 1970 to 9000")
    return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)


When = Annotated[datetime, AfterValidator(_in_utc)]
Wanted = Annotated[str | None, Field(max_length=MAX_ID)]


class Parameters(BaseModel):
    """Of a query string, where an empty one counts as missing."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


class Search(Parameters):
    id: Wanted = Field(None, description="An item's id, or a decision's.")
    author: Wanted = None
    label: Wanted = Field(None, description="CLASS or GALLERY/CLASS; shadow classes too.")
    action: Action | None = None
    moderator: Wanted = Field(None, description="Who gave a verdict on it.")
    since: When | None = None
    until: When | None = Field(None, description="The first moment that is left out.")
    before: str | None = Field(None, pattern=r"^[0-9]{1,17}-[ -~]{1,64}$")
    limit: int = Field(50, ge=1, le=200)


class KeptRecord(NamedTuple):
    history: RecordHistory
    content: RecordContent | None  # None once it has expired or been erased

    @property
    def decision(self) -> Decision:
        """The latest revision."""
        context = self.content.context if self.content else None
        return self.history.latest.model_copy(update={"context": context})

    @property
    def texts(self) -> list[str]:
        return self.content.texts if self.content else []

    @property
    def delivery(self) -> Delivery:
        """What the review queue needs to take it up."""
        decision, truncated = self.decision, bool(self.content and self.content.truncated)
        if not self.content:
            decision.reasons = [*dict.fromkeys([*decision.reasons, "context_dropped"])]
        record = ReviewRecord(**dict(decision), texts=self.texts, truncated=truncated)
        return Delivery(record, self.history.key, decided_by=self.history.decided_by)


class SearchPage(NamedTuple):
    records: list[KeptRecord]
    next: str | None  # as `before`, for the records after these


def search(database: Database, wanted: Search) -> SearchPage:
    with database.reading() as connection:
        rows = connection.execute(_query(wanted).limit(wanted.limit + 1)).all()
        records = _records(connection, [id_ for _, id_ in rows[: wanted.limit]])
    if wanted.action:  # a superseded decision no longer has one of its own
        records = [each for each in records if not each.decision.superseded_by]
    if len(rows) <= wanted.limit:
        return SearchPage(records, None)
    at, id_ = rows[-2]
    return SearchPage(records, f"{(at - EPOCH) // MICROSECOND}-{id_}")


def authors_like(database: Database, typed: str) -> list[str]:
    """The recorded authors whose names are this one, but for letter case and spaces around it."""
    of = tables.decisions.c
    query = select(of.author).where(of.folded_author == tables.folded(typed)).distinct()
    exact = select(of.author).where(of.author == typed).limit(1)
    with database.reading() as connection:
        others = connection.scalars(query.where(of.author != typed).order_by(of.author).limit(10))
        return [*others] if connection.scalar(exact) is None else [typed, *others]


def read_record(database: Database, decision_id: str) -> KeptRecord:
    with database.reading() as connection:
        if found := _records(connection, [decision_id]):
            return found[0]
    raise Missing(
        "there is no record of this decision. One that allowed an item without review is not kept, "
        "and a new one takes a few seconds to arrive"
    )


def _records(connection: Connection, ids: Sequence[str]) -> list[KeptRecord]:
    histories, contents = read_histories(connection, ids), read_contents(connection, ids)
    known = (id_ for id_ in ids if id_ in histories and histories[id_].revisions)
    return [KeptRecord(histories[id_], contents.get(id_)) for id_ in known]


def _query(wanted: Search) -> Select[datetime, str]:
    decisions, facets, conditions = tables.decisions.c, tables.facets.c, list[ColumnElement[bool]]()
    if wanted.id:
        ids = [wanted.id, wanted.id.strip()]
        conditions.append(decisions.id.in_(ids) | decisions.decision_id.in_(ids))
    main = decisions
    if wanted.label or wanted.moderator:
        if conditions:
            conditions.append(facets.decision_id == decisions.decision_id)
        else:
            main = facets
        moderator = (wanted.moderator or "").strip().lower()
        conditions += [facets.label == (wanted.label or ""), facets.moderator == moderator]
    if wanted.author:
        conditions.append(main.author == wanted.author)
    if wanted.action:
        conditions.append(main.action == wanted.action)
    if wanted.since:
        conditions.append(main.at >= wanted.since)
    if wanted.until:
        conditions.append(main.at < wanted.until)
    if wanted.before:
        at, _, id_ = wanted.before.partition("-")
        last = tuple_(literal(EPOCH + int(at) * MICROSECOND, tables.Moment), literal(id_))
        conditions.append(tuple_(main.at, main.decision_id) < last)
    query = select(main.at, main.decision_id).where(*conditions)
    return query.order_by(main.at.desc(), main.decision_id.desc())
