"""Adds up all workers' evidence by the hour, and estimates each gallery's unknown share from it."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
from redis import Redis

from holue.pipeline.shares import ENOUGH, LEVELS, PERIODS, Likelihoods, Tally, estimate_share
from holue.pipeline.worker.buckets import Buckets
from holue_gallery.policy import PRESUMED_SHARE
from holue_gallery.storage.shares import ObservedShare

ESTIMATE_SECONDS = 10  # between estimates, unless ENOUGH posts come sooner


class LiveShares(Buckets):
    """Its buckets count posts as UUID/LEVEL, also for a gallery whose share an admin has set."""

    def __init__(self, redis: Redis, prefix: str, clock: Callable[[], float] = time.time) -> None:
        super().__init__(redis, prefix, clock)
        self._topic_prefix = prefix
        self._tallies = defaultdict[str, Tally](Tally)
        self._news = Counter[str]()  # by gallery: this worker's posts since its last estimate
        self._estimated = clock()

    def count(self, evidence: Likelihoods) -> None:
        with self._lock:
            for uuid, found in evidence.items():
                self._tallies[uuid].add(found)

    def share(self) -> None:
        """Add this worker's counts to the others', and renew the estimates if that is due."""
        with self._lock:
            for uuid, tally in self._tallies.items():
                histogram = tally.take()
                for level in np.flatnonzero(histogram):
                    self._unshared[f"{uuid}/{level}"] += int(histogram[level])
                    self._news[uuid] += int(histogram[level])
        self._share("evidence")
        is_late = self._clock() - self._estimated >= ESTIMATE_SECONDS
        if self._news and (is_late or max(self._news.values()) >= ENOUGH):
            self._estimate()

    def _estimate(self) -> None:
        hours = self.read("evidence", PERIODS)
        for uuid in self._news:
            names = [f"{uuid}/{level}" for level in range(len(LEVELS))]
            periods = [np.array([hour.get(name, 0.0) for name in names]) for hour in hours if hour]
            share = estimate_share(periods, PRESUMED_SHARE)
            if share is not None:
                ObservedShare(self._redis, self._topic_prefix, uuid).note_traffic(share)
        self._news, self._estimated = Counter(), self._clock()
