"""The service's background work. Every copy of it does all of this; Redis keeps them in step."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread

from pydantic import ValidationError
from redis import RedisError

from holue.messages import Decision, ReviewRecord
from holue.observing.logs import where
from holue.review import learning
from holue.review.arrivals import Delivery, arrivals
from holue.review.desk import Desk
from holue.review.samples import keep_samples
from holue.review.traffic import Traffic
from holue.stream.opening import open_transport, persist
from holue.stream.routing import Router, trace_headers
from holue.stream.transport import Interrupted, Record, Source, Transport
from holue_gallery.editing.build import Embedder
from holue_gallery.errors import HolueError
from holue_gallery.storage.store import Store

log = logging.getLogger(__name__)

TICK = 0.1  # seconds
BATCH = 500
RELAY_SECONDS = 5  # for which one copy has the outbox to itself; a repeat does no harm
CHECK_SECONDS = 10


class Chores:
    def __init__(self, desk: Desk, store: Store, embedder: Embedder, traffic: Traffic) -> None:
        self._desk, self._queue, self._settings = desk, desk.queue, desk.queue.settings
        self._store, self._embedder, self._traffic = store, embedder, traffic
        self._redis, self._stop = desk.queue.redis, Event()
        self.connected = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """A broker that is not there at the start is taken for a wrong setting."""
        self._queue.check_format()
        jobs = [
            partial(self._consume, "review", self._take_reviews, [self._open("review")]),
            partial(self._consume, "samples", self._take_samples, []),
            self._tidy,
            self._learn,
        ]
        threads = [Thread(target=self._repeat, args=[job], daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(10)

    def _repeat(self, job: Callable[[], None]) -> None:
        while not self._stop.is_set():
            try:
                job()
            except (HolueError, RedisError) as error:
                log.warning("%s; trying again", error)
                self._stop.wait(2)
            except Exception as error:
                log.error("background work failed: %s", where(error))
                self._stop.wait(10)
            self._stop.wait(1)

    def _open(self, source: Source) -> Transport:
        return open_transport(self._settings, self._redis, source=source)

    def _consume(
        self, source: Source, take: Callable[[Transport], None], opened: list[Transport]
    ) -> None:
        def work(transport: Transport) -> None:
            checked, self.connected = time.monotonic(), True
            try:
                while not self._stop.is_set():
                    take(transport)
                    if time.monotonic() - checked > CHECK_SECONDS:
                        checked, lost = time.monotonic(), transport.backlog().lost
                        if lost and source == "review":
                            log.error("retention deleted %d review records unread", lost)
            except RedisError as error:
                raise Interrupted(f"cannot use Redis: {error}") from error

        first = opened.pop() if opened else None
        persist(first, partial(self._open, source), work, self._stop, self._away)

    def _away(self) -> None:
        self.connected = False

    def _take_reviews(self, transport: Transport) -> None:
        self._relay(transport)
        room = self._settings.queue_cap - self._queue.depth().items
        if room <= 0:  # the rest wait in the topic
            transport.keep_alive()
            self._stop.wait(TICK)
        elif records := transport.poll(min(room, BATCH), TICK):
            self._queue.enqueue(arrivals(self._queue, "review", _deliveries(records)))
            transport.publish([], records)

    def _take_samples(self, transport: Transport) -> None:
        if records := transport.poll(BATCH, 5 * TICK):
            keep_samples(self._queue, _deliveries(records))
            transport.publish([], records)

    def _relay(self, transport: Transport) -> None:
        """From the outbox to the decisions topic."""
        outbox, turn = self._queue.key("outbox"), self._queue.key("relaying")
        if not self._redis.xlen(outbox) or not self._redis.set(turn, 1, nx=True, ex=RELAY_SECONDS):
            return
        if entries := self._redis.xrange(outbox, count=2 * BATCH):
            router, outputs = Router(self._settings.topics, transport.limit, 0), []
            for _, fields in entries:
                trace = [(k, v.encode("latin-1")) for k, v in json.loads(fields[b"trace"])]
                decision = Decision.model_validate_json(fields[b"value"])
                outputs.append(router.decision(fields.get(b"key"), decision, trace))
            transport.publish([outputs], [])
            self._redis.xdel(outbox, *(id_ for id_, _ in entries))
        self._redis.delete(turn)

    def _tidy(self) -> None:
        while self._desk.expire() and not self._stop.is_set():
            pass
        if self._redis.set(self._queue.key("tidied"), 1, nx=True, ex=5):
            depth = self._queue.depth()
            self._traffic.note({"depth": depth.items, "age": depth.oldest_seconds})
            oldest = self._queue.clock() - self._settings.log_days * 86400
            self._redis.xtrim(self._queue.key("log"), minid=max(round(oldest * 1000), 0))

    def _learn(self) -> None:
        pause = round(self._settings.learn_minutes * 60_000)
        if pause and self._redis.set(self._queue.key("learning"), 1, nx=True, px=pause):
            for name in learning.waiting(self._queue):
                if version := learning.learn(self._queue, self._store, self._embedder, name):
                    log.info("%s learned from verdicts: version %d", name, version)


def _deliveries(records: Sequence[Record]) -> list[Delivery]:
    found = []
    for record in records:
        try:
            parsed = ReviewRecord.model_validate_json(record.value or b"")
        except ValidationError:
            log.warning("%s:%s:%s is not a review record; skipped", *record[:3])
        else:
            found.append(Delivery(parsed, record.key, trace_headers(record.headers)))
    return found
