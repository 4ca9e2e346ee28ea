"""Runs the background jobs, in every copy of the service."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from threading import Event

from redis import Redis

from holue.pipeline.worker.routing import Router
from holue.pipeline.worker.traffic import Traffic
from holue.review.error_rates import note_spot_checks
from holue.review.expiry import Expiry
from holue.review.intake import take_reviews, take_samples
from holue.review.policies import Policies
from holue.review.storage.queue import Queue
from holue.review.stranded import Stranded
from holue.review.superseding import take_decisions
from holue.settings import Settings, Source
from holue.transport.contract import Transport
from holue.transport.following import Follower
from holue.transport.jobs import repeating
from holue.transport.opening import open_transport
from holue_gallery.storage.store import Store

log = logging.getLogger(__name__)

COUNT_SECONDS = 60  # between counts of the spot checks
INDEX_SECONDS = 1801  # so that the third turn comes just after the index's first hour


class ReviewJobs:
    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        learn: Callable[[str], object],
        others: Sequence[Callable[[], None]],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._redis, self._learn = settings, redis, learn
        self._others = others
        self._queue = Queue(redis, settings, clock)
        self._store = Store(redis)
        self._policies = Policies(self._store)
        self._traffic = Traffic(redis, settings.topic_prefix, clock)
        self._stranded = Stranded(self._queue, settings, redis)
        self._stop = stop = Event()
        self._reviews = Follower(partial(self._open, "review"), stop, "review records unread")
        self._samples = Follower(partial(self._open, "samples"), stop, "samples unread")
        versions = partial(open_transport, settings.in_group("versions"), redis, source="decisions")
        self._versions = Follower(versions, stop, "decisions before their edits were looked for")

    @property
    def connected(self) -> bool:
        return self._reviews.up and self._samples.up and self._versions.up

    @property
    def requeued(self) -> int:
        return self._stranded.requeued

    def running(self) -> AbstractContextManager[None]:
        """A broker that is not there at the start is taken for a wrong setting."""
        self._queue.check_format()
        opened = [self._open("review")]
        jobs: list[Callable[[], None]] = [
            lambda: self._reviews.run(self._exchange, opened.pop() if opened else None),
            partial(self._samples.run, self._take_samples),
            partial(self._versions.run, self._take_decisions),
            self._stranded.requeue_when_due,
            self._expire,
            self._tidy_index,
            self._count_spot_checks,
            self._learn_when_due,
            *self._others,
        ]
        return repeating(jobs, self._stop)

    def _open(self, source: Source) -> Transport:
        return open_transport(self._settings, self._redis, source=source)

    def _exchange(self, transport: Transport) -> None:
        """Revised decisions go out, and review records come in, over one connection."""
        route = Router(self._settings.topics, transport.limit, 0).decision
        while self._reviews.goes_on():
            self._queue.outbox.relay(
                lambda some: transport.publish([[route(*each) for each in some]], [])
            )
            take_reviews(self._queue, transport)

    def _take_samples(self, transport: Transport) -> None:
        while self._samples.goes_on():
            take_samples(self._queue, self._settings.audits_per_hour, transport)

    def _take_decisions(self, transport: Transport) -> None:
        while self._versions.goes_on():
            take_decisions(self._queue, transport)

    def _expire(self) -> None:
        while Expiry(self._queue, self._settings).close_overdue() and not self._stop.is_set():
            pass
        if self._queue.take_turn("tidied", 5):
            self._traffic.note_queue(*self._queue.depth())
            self._queue.log.trim()

    def _tidy_index(self) -> None:
        if self._queue.take_turn("indexed", INDEX_SECONDS):
            self._queue.texts.tidy_index()

    def _count_spot_checks(self) -> None:
        if self._queue.take_turn("counted", COUNT_SECONDS):
            note_spot_checks(self._queue, self._policies, self._store, self._settings.topic_prefix)

    def _learn_when_due(self) -> None:
        if (pause := self._settings.learn_minutes) and self._queue.take_turn(
            "learning", pause * 60
        ):
            for name in self._queue.lessons.by_gallery():
                if version := self._learn(name):
                    log.info("%s learned from verdicts: version %d", name, version)
