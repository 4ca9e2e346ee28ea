"""Keeps the records up with the decisions topic and the log. Both wait through an outage."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import UTC, datetime, timedelta
from threading import Event

from more_itertools import chunked
from redis import Redis
from sqlalchemy import select, update

from holue.messages import Item
from holue.pipeline.worker.routing import short_key
from holue.records import history, tables, writing
from holue.records.contents import Arrived, RecordContent, RecordTexts
from holue.records.database import Database
from holue.review.items import AT_ONCE as IN_MEMORY
from holue.review.storage.queue import Queue
from holue.settings import Settings
from holue.transport.contract import Interrupted, Place, Record, Transport
from holue.transport.decoding import decisions_in, decode
from holue.transport.following import Follower
from holue.transport.jobs import repeating
from holue.transport.lookup import Lookup
from holue.transport.opening import open_transport
from holue_gallery.errors import HolueError

log = logging.getLogger(__name__)

ON_KAFKA, ON_REDIS = 4000, 256  # decisions at once. Kafka also limits a poll's bytes
PAUSE = 0.25  # seconds, after a small batch, so that the next is worth a transaction
TIDY_SECONDS = 5
TEXTS_AT_ONCE = 200
BATCHES = 10  # of an earlier release's records, between two looks at the log
ORIGIN = re.compile(r"([0-9]{1,9}):([0-9]{1,18}(?:-[0-9]{1,18})?)")


class Recorder:
    def __init__(
        self, settings: Settings, redis: Redis, database: Database, clock: Callable[[], float]
    ) -> None:
        self._settings, self._redis, self._database, self._clock = settings, redis, database, clock
        self._queue, self._texts = (
            Queue(redis, settings, clock),
            RecordTexts(database, redis, settings),
        )
        self._stop, self._tidied = Event(), -float("inf")
        self._follower = Follower(self._open, self._stop, "decisions before they were kept")

    @property
    def waiting(self) -> int | None:
        """The decisions that it has yet to read, or None while it cannot read."""
        return self._follower.lag

    def running(self) -> AbstractContextManager[None]:
        if not self._database.url:
            return nullcontext()
        self._texts.register()
        return repeating([self._follow_decisions, self._keep_up], self._stop)

    def record(self, records: Sequence[Record], lookup: Lookup) -> None:
        found = [(decision, short_key(key)) for decision, key in decisions_in(records)]
        with self._database.writing() as connection:
            histories = writing.add_decisions(connection, found)
            held = set[str]()
            for some in chunked(histories, history.AT_ONCE):
                column = tables.contents.c.decision_id
                held.update(connection.scalars(select(column).where(column.in_(some))))
        oldest, wanted = self._texts_since(), dict[str, Arrived]()
        for decision, _ in sorted(found, key=lambda pair: bool(pair[0].origin)):
            if (id_ := decision.decision_id) in histories and id_ not in held:
                content = RecordContent(id=decision.id, texts=[], context=decision.context)
                if (at := histories[id_].at) >= oldest:
                    wanted[id_] = Arrived(decision, at, content)
        for arrived in chunked(self._with_texts(wanted, lookup), TEXTS_AT_ONCE):
            self._texts.store(arrived)

    def follow_log(self) -> None:
        """The topic does not say who gave a verdict, nor that there was an appeal."""
        while not self._stop.is_set():
            with self._database.reading() as connection:
                position = connection.scalar(select(tables.progress.c.log_position))
            if not (entries := self._queue.log.read_after(position, history.AT_ONCE)):
                return
            events = {at: history.LogEntry(**x) for at, x in entries.items() if "decision_id" in x}
            with self._database.writing() as connection:
                writing.add_events(connection, events)
                connection.execute(update(tables.progress).values(log_position=[*entries][-1]))

    def tidy(self) -> None:
        oldest = self._ago(timedelta(self._settings.record_days))
        while not self._stop.is_set():
            with self._database.writing() as connection:
                if not writing.drop_before(connection, oldest, self._texts_since()):
                    return

    def update_outdated(self) -> None:
        """After an upgrade. It does a few batches at a time, so that the log is followed too."""
        for _ in range(BATCHES):
            with self._database.writing() as connection:
                if not writing.update_outdated(connection):
                    return

    def _keep_up(self) -> None:
        self.follow_log()
        self.update_outdated()
        if self._clock() - self._tidied > TIDY_SECONDS:
            self._texts.register()
            self.tidy()
            self._tidied = self._clock()

    def _open(self) -> Transport:
        self._database.claim()  # so that it joins its group only once it can write
        return open_transport(self._settings, self._redis, source="decisions")

    def _follow_decisions(self) -> None:
        self._follower.run(self._consume)

    def _consume(self, transport: Transport) -> None:
        most = ON_KAFKA if self._settings.brokers else ON_REDIS
        with closing(Lookup(self._settings, self._redis)) as lookup:
            while self._follower.goes_on():
                if records := transport.poll(most, 2 * PAUSE):
                    self.record(records, lookup)
                    transport.publish([], records)
                    self._stop.wait(PAUSE * (len(records) < ON_REDIS))

    def _with_texts(self, wanted: Mapping[str, Arrived], lookup: Lookup) -> Iterator[Arrived]:
        """From the items topic, or else from the queue.

        Without its text not even a context is kept, since the text may have been erased.
        """
        left, places = dict(wanted), (_place(each.decision.origin) for each in wanted.values())
        try:
            for record in lookup.read(filter(None, places)):
                item = decode(record, self._settings)
                if isinstance(item, Item) and (each := left.pop(item.decision_id, None)):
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


def _place(origin: str | None) -> Place | None:
    """An appeal's `record` can have any string there."""
    if not (found := ORIGIN.fullmatch(origin or "")):
        return None
    return Place(int(found[1]), found[2] if "-" in found[2] else int(found[2]))
