"""What users wrote, in the records: stored unless it has been erased, and erased when asked."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from more_itertools import chunked
from pydantic import BaseModel
from redis import Redis
from sqlalchemy import Connection, select

from holue.erasure.contract import (
    Erased,
    Erasure,
    held_hashes,
    quoted_in,
    terms_of,
    text_hashes,
)
from holue.erasure.refusals import SentPost, refused, without_erased
from holue.messages import Decision
from holue.records import tables
from holue.records.database import Database
from holue.records.history import AT_ONCE, read_histories, rows_of
from holue.records.writing import CONTENTS, delete_all, insert_all
from holue.review.items import AT_ONCE as IN_MEMORY
from holue.settings import Settings
from holue_gallery.storage.full import even_if_full

PREFIXES = "holue:records"  # the topic prefixes that have records
READ_ELSEWHERE = "another program is reading the SQLite file, whose write-ahead log keeps the text"
UNTIL_VACUUMED = (
    "PostgreSQL keeps a deleted row's bytes until it has reused their space and recycled its "
    "write-ahead log."
)


class RecordContent(BaseModel):
    id: str
    texts: list[str]
    context: Any
    truncated: bool = False


class Arrived(NamedTuple):
    decision: Decision
    at: datetime  # its record's
    content: RecordContent


def read_contents(connection: Connection, ids: Collection[str]) -> dict[str, RecordContent]:
    rows = rows_of(connection, tables.contents, ids)
    return {row.decision_id: RecordContent.model_validate_json(row.content) for row in rows}


class RecordTexts:
    """One topic prefix's records, as a `TextStore`."""

    place = "records"

    def __init__(self, database: Database, redis: Redis, settings: Settings) -> None:
        self._database, self._prefix = database, settings.topic_prefix
        self._redis: Any = redis

    def register(self) -> None:
        """From now on, no erasure is done until these records have had it."""
        even_if_full(self._redis, "SADD", PREFIXES, self._prefix)

    def store(self, arrived: Sequence[Arrived]) -> None:
        """Under the writers' lock, so an erasure is either seen here or comes afterwards."""
        with self._database.writing() as connection:
            erased = refused(self._redis, [_sent(x.decision, x.content.texts) for x in arrived])
            contexts = without_erased(self._redis, [each.content.context for each in arrived])
            contents = {}
            for (decision, at, content), gone, context in zip(
                arrived, erased, contexts, strict=True
            ):
                if not gone:
                    unquoted = content.model_copy(update={"context": context})
                    contents[decision.decision_id] = at, unquoted
            _put(connection, contents)

    def ids_by(self, erasure: Erasure) -> set[str]:
        """Also of those whose text has expired here, since a gallery or a context may have it."""
        columns, ids = tables.decisions.c, set[str]()
        with self._database.reading() as connection:
            for authors in chunked(erasure.authors, AT_ONCE):
                query = select(columns.decision_id).where(columns.author.in_(authors))
                for some in chunked(connection.scalars(query).all(), AT_ONCE):
                    for each in read_histories(connection, some).values():
                        if min(each.at, each.latest.item_at).timestamp() <= erasure.at:
                            ids.add(each.latest.id)
        return ids

    def hashes_of(self, erasure: Erasure) -> set[str]:
        with self._database.reading() as connection:
            near = (content for _, _, content in _near(connection, Erasure(erasure.ids)))
            return held_hashes(text for x in near if x.id in erasure.ids for text in x.texts)

    def erase(self, erasure: Erasure) -> Erased:
        with self._database.writing() as connection:
            copies = _erase(connection, erasure)
            on_postgres = connection.dialect.name == "postgresql"
        waiting = None if self._database.drop_old_pages() else READ_ELSEWHERE
        return Erased(copies, waiting, UNTIL_VACUUMED if copies and on_postgres else None)


def recorded_prefixes(redis: Any) -> set[str]:
    return {each.decode() for each in redis.smembers(PREFIXES)}


def _sent(decision: Decision, texts: list[str]) -> SentPost:
    return SentPost(decision.item_at.timestamp(), decision.id, decision.author, text_hashes(texts))


def _put(connection: Connection, contents: dict[str, tuple[datetime, RecordContent]]) -> None:
    rows, terms = [], []
    for id_, (at, each) in contents.items():
        rows.append({"decision_id": id_, "at": at, "content": each.model_dump_json()})
        found = terms_of(each.id, each.texts) | terms_of(None, quoted_in(each.context))
        terms += [{"decision_id": id_, "term": term} for term in found]
    delete_all(connection, CONTENTS, contents)
    insert_all(connection, {tables.contents: rows, tables.content_terms: terms})


def _near(
    connection: Connection, erasure: Erasure
) -> Iterator[tuple[str, datetime, RecordContent]]:
    """Every content that it could cover, with its decision id and its time."""
    columns, ids = tables.content_terms.c, set[str]()
    for some in chunked(erasure.terms, AT_ONCE):
        ids.update(connection.scalars(select(columns.decision_id).where(columns.term.in_(some))))
    for some in chunked(ids, IN_MEMORY):
        for row in rows_of(connection, tables.contents, some):
            yield row.decision_id, row.at, RecordContent.model_validate_json(row.content)


def _erase(connection: Connection, erasure: Erasure) -> int:
    gone, cleared = [], 0
    for id_, at, each in _near(connection, erasure):
        if erasure.covers(each.id, each.texts):
            gone.append(id_)
        elif (context := erasure.cleared(each.context)) != each.context:
            _put(connection, {id_: (at, each.model_copy(update={"context": context}))})
            cleared += 1
    delete_all(connection, CONTENTS, gone)
    return len(gone) + cleared
