"""The queue's background jobs, which run in every copy of the service."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from redis import Redis

from holue.consumers.runner import Job, running
from holue.pipeline.worker.traffic import Traffic
from holue.review.error_rates import note_spot_checks
from holue.review.expiry import Expiry
from holue.review.intake import ReviewIntake, SampleIntake
from holue.review.policies import Policies
from holue.review.storage.queue import Queue
from holue.review.stranded import Stranded
from holue.review.superseding import Superseding
from holue.settings import Settings
from holue_gallery.storage.store import Store

log = logging.getLogger(__name__)

TIDY_SECONDS = 5
COUNT_SECONDS = 60  # between counts of the spot checks
INDEX_SECONDS = 1801  # so that the third turn comes just after the index's first hour


class ReviewJobs:
    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        learn: Callable[[str], object],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._learn = settings, learn
        self._queue = queue = Queue(redis, settings, clock)
        self._store = Store(redis)
        self._policies = Policies(self._store)
        self._traffic = Traffic(redis, settings.topic_prefix, clock)
        self._stranded = Stranded(queue, settings, redis)
        self._intake = ReviewIntake(queue, settings, redis)
        self._consumers = [
            self._intake,
            SampleIntake(queue, settings, redis),
            Superseding(queue, settings, redis),
        ]

    @property
    def connected(self) -> bool:
        return all(consumer.up for consumer in self._consumers)

    @property
    def requeued(self) -> int:
        return self._stranded.requeued

    def running(self) -> AbstractContextManager[None]:
        """A broker that is not there at the start is taken for a wrong setting."""
        self._queue.check_format()
        self._intake.connect()
        jobs = [
            Job("the search for lost items", self._stranded.requeue_when_due),
            Job("expiry", self._expire),
            Job("indexing", self._tidy_index),
            Job("counting spot checks", self._count_spot_checks),
            Job("learning", self._learn_when_due),
        ]
        return running([*self._consumers, *jobs])

    def _expire(self) -> bool:
        if Expiry(self._queue, self._settings).close_overdue():
            return True
        if self._queue.turn("tidied", TIDY_SECONDS).take():
            self._traffic.note_queue(*self._queue.depth())
            self._queue.log.trim()
        return False

    def _tidy_index(self) -> None:
        if self._queue.turn("indexed", INDEX_SECONDS).take():
            self._queue.texts.tidy_index()

    def _count_spot_checks(self) -> None:
        if self._queue.turn("counted", COUNT_SECONDS).take():
            note_spot_checks(self._queue, self._policies, self._store, self._settings.topic_prefix)

    def _learn_when_due(self) -> None:
        seconds = self._settings.learn_minutes * 60
        if not (seconds and self._queue.turn("learning", seconds).take()):
            return
        for name in self._queue.lessons.by_gallery():
            if version := self._learn(name):
                log.info("%s learned from verdicts: version %d", name, version)
