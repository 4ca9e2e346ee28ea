"""What users wrote, in the records: stored unless it has been erased, and erased when asked."""

import json
from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from more_itertools import chunked
from pydantic import BaseModel
from redis import Redis
from sqlalchemy import Connection, select

from holue.messages import Decision
from holue.records import tables
from holue.records.database import Database
from holue.records.history import AT_ONCE, read_histories, rows_of
from holue.records.writing import CONTENTS, delete_all, insert_all
from holue.review.items import AT_ONCE as IN_MEMORY
from holue.settings import Settings
from holue.text.erasure import (
    Erased,
    Erasure,
    held_hashes,
    quoted_in,
    terms_of,
    text_hashes,
    without_quotes,
)
from holue.text.refusals import Sent, refused
from holue_gallery.errors import HolueError
from holue_gallery.storage.full import even_if_full

PREFIXES = "holue:records"  # the topic prefixes that have records
WAITING = (
    "The records of the topic prefix {} could not be reached from here, and are erased as soon as "
    "a review service reaches them. Then erase again, in case only they could name a text that a "
    "gallery has."
)


class Content(BaseModel):
    id: str
    texts: list[str]
    context: Any
    truncated: bool = False


class Arrived(NamedTuple):
    decision: Decision
    at: datetime  # its record's
    content: Content


def read_contents(connection: Connection, ids: Collection[str]) -> dict[str, Content]:
    rows = rows_of(connection, tables.contents, ids)
    return {row.decision_id: Content.model_validate_json(row.content) for row in rows}


class RecordTexts:
    """A `TextStore`. An erasure that cannot reach the database waits in Redis."""

    place = "records"

    def __init__(self, database: Database, redis: Redis, settings: Settings) -> None:
        self._database, self._prefix = database, settings.topic_prefix
        self._redis: Any = redis

    def register(self) -> None:
        even_if_full(self._redis, "SADD", PREFIXES, self._prefix)

    def store(self, arrived: Sequence[Arrived]) -> None:
        """Under the writers' lock, so an erasure is either seen here or comes afterwards."""
        with self._database.writing() as connection:
            sent = [_sent(x.decision, x.content.texts) for x in arrived]
            kept = (
                x for x, gone in zip(arrived, refused(self._redis, sent), strict=True) if not gone
            )
            _put(connection, {x.decision.decision_id: (x.at, self._unquoted(x)) for x in kept})

    def ids_by(self, authors: Set[str]) -> set[str]:
        with suppress(HolueError), self._database.reading() as connection:
            return _ids_by(connection, authors)
        return set()

    def hashes_of(self, ids: Set[str]) -> set[str]:
        with suppress(HolueError), self._database.reading() as connection:
            near = (content for _, _, content in _near(connection, Erasure(ids, set())))
            return held_hashes(text for each in near if each.id in ids for text in each.texts)
        return set()

    def refuse(self, erasure: Erasure) -> None:
        """`store` goes by the refusals that the queue keeps."""

    def erase(self, erasure: Erasure) -> Erased:
        copies, left = 0, {each.decode() for each in self._redis.smembers(PREFIXES)}
        if self._database.url:
            left.add(self._prefix)
            with suppress(HolueError):
                copies = self._erase(erasure)
                left.remove(self._prefix)
        stored = json.dumps({"format": 1, **{k: sorted(v) for k, v in erasure._asdict().items()}})
        for prefix in left:
            even_if_full(self._redis, "SADD", _waiting(prefix), stored)
        return Erased(copies, WAITING.format(", ".join(sorted(left))) if left else None)

    def erase_waiting(self) -> None:
        for stored in self._redis.smembers(_waiting(self._prefix)):
            asked = json.loads(stored)
            self._erase(Erasure(*({*asked[name]} for name in Erasure._fields)))
            self._redis.srem(_waiting(self._prefix), stored)

    def _erase(self, erasure: Erasure) -> int:
        with self._database.writing() as connection:
            copies = _erase(connection, erasure)
        self._database.drop_old_pages()
        return copies

    def _unquoted(self, arrived: Arrived) -> Content:
        quoted = quoted_in(context := arrived.content.context)
        gone = refused(self._redis, [_sent(arrived.decision, [text]) for text in quoted])
        erased = {text for text, each in zip(quoted, gone, strict=True) if each}
        return arrived.content.model_copy(update={"context": without_quotes(context, erased)})


def _waiting(prefix: str) -> str:
    return f"{PREFIXES}:{prefix}:erasures"


def _sent(decision: Decision, texts: list[str]) -> Sent:
    return Sent(decision.item_at.timestamp(), decision.id, decision.author, text_hashes(texts))


def _put(connection: Connection, contents: dict[str, tuple[datetime, Content]]) -> None:
    rows, terms = [], []
    for id_, (at, each) in contents.items():
        rows.append({"decision_id": id_, "at": at, "content": each.model_dump_json()})
        found = terms_of(each.id, each.texts) | terms_of(None, quoted_in(each.context))
        terms += [{"decision_id": id_, "term": term} for term in found]
    delete_all(connection, CONTENTS, contents)
    insert_all(connection, {tables.contents: rows, tables.content_terms: terms})


def _ids_by(connection: Connection, authors: Set[str]) -> set[str]:
    """Of their items that still have a text."""
    query = select(tables.decisions.c.decision_id).where(tables.decisions.c.author.in_(authors))
    query = query.where(tables.contents.c.decision_id == tables.decisions.c.decision_id)
    histories = read_histories(connection, connection.scalars(query).all())
    return {each.latest.id for each in histories.values()}


def _near(connection: Connection, erasure: Erasure) -> Iterator[tuple[str, datetime, Content]]:
    """Every content that it could cover, with its decision id and its time."""
    columns, ids = tables.content_terms.c, set[str]()
    for some in chunked(erasure.terms, AT_ONCE):
        ids.update(connection.scalars(select(columns.decision_id).where(columns.term.in_(some))))
    for some in chunked(ids, IN_MEMORY):
        for row in rows_of(connection, tables.contents, some):
            yield row.decision_id, row.at, Content.model_validate_json(row.content)


def _erase(connection: Connection, erasure: Erasure) -> int:
    erasure = erasure._replace(ids=erasure.ids | _ids_by(connection, erasure.authors))
    gone, cleared = [], 0
    for id_, at, each in _near(connection, erasure):
        if erasure.covers(each.id, each.texts):
            gone.append(id_)
        elif (context := erasure.cleared(each.context)) != each.context:
            _put(connection, {id_: (at, each.model_copy(update={"context": context}))})
            cleared += 1
    delete_all(connection, CONTENTS, gone)
    return len(gone) + cleared
