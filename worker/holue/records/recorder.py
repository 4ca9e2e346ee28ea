"""Keeps the records up with the decisions topic and the log. Both wait through an outage."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from datetime import UTC, datetime, timedelta

from more_itertools import chunked
from redis import Redis
from sqlalchemy import Connection, select, update

from holue.consumers.consumer import Consumer
from holue.consumers.runner import Job, running
from holue.messages import Item
from holue.pipeline.worker.routing import short_key
from holue.records import history, tables, writing
from holue.records.contents import Arrived, RecordContent, RecordTexts
from holue.records.database import Database
from holue.review.items import AT_ONCE as IN_MEMORY
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.contract import Interrupted, Place, Record, Transport
from holue.transport.decisions import Keyed, outlines_in, whole_decisions
from holue.transport.decoding import decode
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

ON_KAFKA, ON_REDIS = 4000, 256  # decisions at once. Kafka also limits a poll's bytes
TIDY_SECONDS = 5
TEXTS_AT_ONCE = 200
BATCHES = 10  # of an earlier release's records, in one step
ORIGIN = re.compile(r"([0-9]{1,9}):([0-9]{1,18}(?:-[0-9]{1,18})?)")


class Recorder(Consumer):
    """It reads the decisions itself, and has jobs for the rest."""

    def __init__(
        self, settings: Settings, redis: Redis, database: Database, clock: Callable[[], float]
    ) -> None:
        super().__init__("the recorder", self._open)
        self.at_once = ON_KAFKA if settings.brokers else ON_REDIS
        self._settings, self._redis, self._database, self._clock = settings, redis, database, clock
        self._queue = Queue(redis, settings, clock)
        self._texts = RecordTexts(database, redis, settings)
        self._items = Lookup(settings, redis)

    def running(self) -> AbstractContextManager[None]:
        if not self._database.url:
            return nullcontext()
        self._texts.register()
        jobs = [
            Job("recording the log", self.follow_log),
            Job("tidying the records", self.tidy, TIDY_SECONDS),
            Job("updating the records", self.update_outdated),
        ]
        return running([self, *jobs])

    def begin(self, transport: Transport, connection: ExitStack) -> None:
        connection.enter_context(closing(self._items))

    def take(self, records: Sequence[Record]) -> None:
        with self._database.writing() as connection:
            found = _for_the_records(connection, records)
            histories = writing.add_decisions(connection, found)
            held = _with_content(connection, histories)
        oldest, wanted = self._texts_since(), dict[str, Arrived]()
        for decision, _ in sorted(found, key=lambda pair: bool(pair[0].origin)):
            id_ = decision.decision_id
            if id_ not in held and histories[id_].at >= oldest:
                content = RecordContent(id=decision.id, texts=[], context=decision.context)
                wanted[id_] = Arrived(decision, histories[id_].at, content)
        for arrived in chunked(self._with_texts(wanted), TEXTS_AT_ONCE):
            self._texts.store(arrived)

    def follow_log(self) -> bool:
        """Takes a page of it, since the topic tells of no moderator or appeal. False at its end."""
        with self._database.reading() as connection:
            position = connection.scalar(select(tables.progress.c.log_position))
        entries = self._queue.log.read_after(position, history.AT_ONCE)
        if not entries:
            return False
        events = {at: history.LogEntry(**x) for at, x in entries.items() if "decision_id" in x}
        with self._database.writing() as connection:
            writing.add_events(connection, events)
            connection.execute(update(tables.progress).values(log_position=[*entries][-1]))
        return True

    def tidy(self) -> bool:
        """Drops some of what is too old. False if there was nothing."""
        self._texts.register()
        oldest = self._ago(timedelta(self._settings.record_days))
        with self._database.writing() as connection:
            return writing.drop_before(connection, oldest, self._texts_since()) > 0

    def update_outdated(self) -> None:
        """After an upgrade. It does a few batches at a time, so that others can write too."""
        for _ in range(BATCHES):
            with self._database.writing() as connection:
                if not writing.update_outdated(connection):
                    return

    def _open(self) -> Transport:
        self._database.claim()  # so that it joins its group only once it can write
        return open_transport(self._settings, self._redis, source="decisions")

    def _with_texts(self, wanted: Mapping[str, Arrived]) -> Iterator[Arrived]:
        """From the items topic, or else from the queue.

        Without its text not even a context is kept, since the text may have been erased.
        """
        left = dict(wanted)
        places = (_place(each.decision.origin) for each in wanted.values())
        try:
            for record in self._items.read(filter(None, places)):
                item = decode(record, self._settings)
                if isinstance(item, Item) and item.decision_id in left:
                    each = left.pop(item.decision_id)
                    each.content.texts = item.texts
                    yield each
        except Interrupted:
            raise
        except HolueError as error:
            log.warning("%s; decisions are kept without their texts", error)
        for ids in chunked(left, IN_MEMORY):
            for queued in self._queue.items(ids):
                if found := queued.content:
                    content = left[queued.id].content
                    content.texts, content.truncated = found.texts, found.truncated
                    yield left[queued.id]

    def _texts_since(self) -> datetime:
        settings = self._settings
        return self._ago(timedelta(settings.record_text_days or settings.text_retention_hours / 24))

    def _ago(self, age: timedelta) -> datetime:
        return datetime.fromtimestamp(max(self._clock() - age.total_seconds(), 0), UTC)


def _for_the_records(connection: Connection, records: Sequence[Record]) -> list[Keyed]:
    """Those that are kept, and the plain allows of items that have a record all the same."""
    outlined = outlines_in(records)
    ids = {each.decision_id for each, _ in outlined if each.is_kept}
    ids |= history.known_among(connection, {each.decision_id for each, _ in outlined} - ids)
    wanted = [record for each, record in outlined if each.decision_id in ids]
    return [(decision, short_key(key)) for decision, key in whole_decisions(wanted)]


def _with_content(connection: Connection, ids: Iterable[str]) -> set[str]:
    column, held = tables.contents.c.decision_id, set[str]()
    for some in chunked(ids, history.AT_ONCE):
        held.update(connection.scalars(select(column).where(column.in_(some))))
    return held


def _place(origin: str | None) -> Place | None:
    """An appeal's `record` can have any string there."""
    found = ORIGIN.fullmatch(origin or "")
    if not found:
        return None
    partition, offset = found.groups()
    return Place(int(partition), offset if "-" in offset else int(offset))
