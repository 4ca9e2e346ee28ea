"""Adds to the records, and takes out what is too old. Adding anything twice changes nothing."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import product
from typing import Any

from more_itertools import chunked
from sqlalchemy import Connection, Table, delete, insert, select, update

from holue.records import tables
from holue.records.history import AT_ONCE, LogEntry, RecordHistory, read_histories
from holue.records.measures import measures
from holue.transport.decisions import Keyed

DERIVED = tables.decisions, tables.facets, tables.appeals, tables.measures
CONTENTS = tables.contents, tables.content_terms
Rows = dict[Table, list[dict[str, Any]]]


def add_decisions(connection: Connection, found: Sequence[Keyed]) -> dict[str, RecordHistory]:
    """Gives the records that these belong to, which are begun if they are new."""
    histories = read_histories(connection, {decision.decision_id for decision, _ in found})
    rows = []
    for decision, key in found:
        history = histories.setdefault(decision.decision_id, RecordHistory())
        if decision.rank in history.revisions:
            continue
        if history.revisions and decision.decided_at < history.at:  # so its text expires sooner
            own = tables.contents.c.decision_id == decision.decision_id
            connection.execute(update(tables.contents).where(own).values(at=decision.decided_at))
        bare = decision.model_copy(update={"context": None})
        history.revisions[decision.rank] = bare
        rows.append(
            {
                "decision_id": bare.decision_id,
                "revision": bare.revision,
                "decided_at": bare.decided_at,
                "decision": bare.model_dump_json(),
                "key": key,
            }
        )
    insert_all(connection, {tables.revisions: rows})
    _derive(connection, histories)
    return histories


def add_events(connection: Connection, events: Mapping[str, LogEntry]) -> None:
    """By their positions in the log."""
    histories = read_histories(connection, {event.decision_id for event in events.values()})
    rows = []
    for position, event in events.items():
        history = histories.setdefault(event.decision_id, RecordHistory())
        if position not in history.events:
            history.events[position] = event
            place = {"decision_id": event.decision_id, "position": position, "at": event.at}
            rows.append(place | {"entry": event.model_dump_json()})
    insert_all(connection, {tables.events: rows})
    _derive(connection, histories)


def drop_before(connection: Connection, records: datetime, texts: datetime) -> int:
    """Some of what is older than these times, and gives how much."""

    def older(table: Table, than: datetime) -> list[str]:
        query = select(table.c.decision_id).where(table.c.at < than)
        return [*connection.scalars(query.order_by(table.c.at).limit(AT_ONCE))]

    expired, old = older(tables.contents, texts), older(tables.decisions, records)
    old += older(tables.events, records)
    delete_all(connection, CONTENTS, expired)
    delete_all(connection, [*CONTENTS, *DERIVED, tables.revisions, tables.events], old)
    return len(expired) + len(old)


def update_outdated(connection: Connection) -> int:
    """Works some of an earlier release's records out again, newest first, and gives how many."""
    of = tables.decisions.c
    query = select(of.decision_id).where(of.format.is_(None)).order_by(of.at.desc())
    ids = connection.scalars(query.limit(AT_ONCE)).all()
    _derive(connection, read_histories(connection, ids))
    return len(ids)


def insert_all(connection: Connection, rows: Rows) -> None:
    for table, some in rows.items():
        if some:
            connection.execute(insert(table), some)


def delete_all(connection: Connection, among: Sequence[Table], ids: Collection[str]) -> None:
    for table, some in product(among, chunked(ids, AT_ONCE)):
        connection.execute(delete(table).where(table.c.decision_id.in_(some)))


def _derive(connection: Connection, histories: Mapping[str, RecordHistory]) -> None:
    rows: Rows = {table: [] for table in DERIVED}
    for id_, history in histories.items():
        for table, row in _derived(history):
            rows[table].append(row | {"decision_id": id_})
    delete_all(connection, DERIVED, histories)
    insert_all(connection, rows)


def _derived(history: RecordHistory) -> Iterator[tuple[Table, dict[str, Any]]]:
    for number, appeal in enumerate(history.appeals):
        facts = {name: getattr(appeal, name) for name in ("at", "outcome", "verdict_seconds")}
        yield tables.appeals, facts | {"number": number}
    if not history.revisions:
        return
    for number, measure in enumerate(measures(history)):
        yield tables.measures, measure._asdict() | {"number": number}

    outcome = history.outcome
    classes = sorted(f"{match.gallery}/{match.label}" for match in outcome.matches if match.label)
    has_stopped_waiting = outcome.status == "pending" and history.latest.superseded_by
    facts = {"action": outcome.action, "at": history.at, "author": outcome.author}
    summary = {
        "id": outcome.id,
        "folded_author": outcome.author and tables.folded(outcome.author),
        "status": "superseded" if has_stopped_waiting else outcome.status,
        "classes": json.dumps(classes, ensure_ascii=False),
        "escalated": history.escalated_at is not None,
        "verdict_seconds": history.verdict_seconds,
        "format": tables.FORMAT,
    }
    yield tables.decisions, facts | summary

    labels = {""}
    for match in outcome.matches:
        for label in [*match.labels, *match.classes]:
            labels |= {label, f"{match.gallery}/{label}"}
    for label, moderator in product(labels, {"", *history.moderators.values()}):
        if label or moderator:
            yield tables.facets, facts | {"label": label, "moderator": moderator}
