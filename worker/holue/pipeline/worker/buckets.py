"""Counts that all workers add up in Redis, in buckets of a minute or an hour that expire."""

import time
from collections import Counter
from collections.abc import Callable
from threading import Lock
from typing import Any

from redis import Redis

SHARE_SECONDS = 1.0
# The seconds in a bucket, and how many buckets are kept.
SCALES = {"minute": (60, 120), "hour": (3600, 24 * 8), "doubts": (60, 61), "evidence": (3600, 72)}
Bucket = dict[str, int]


class Buckets:
    def __init__(self, redis: Redis, prefix: str, clock: Callable[[], float] = time.time) -> None:
        self._redis: Any = redis
        self._prefix, self._clock = f"holue:traffic:{prefix}", clock
        self._unshared, self._lock = Counter[str](), Lock()

    def read(self, scale: str, count: int, now: float | None = None) -> list[Bucket]:
        """The last buckets, oldest first."""
        pipeline, now = self._redis.pipeline(transaction=False), now or self._clock()
        for ago in reversed(range(count)):
            pipeline.hgetall(self._key(scale, now, ago))
        return [{k.decode(): int(v) for k, v in each.items()} for each in pipeline.execute()]

    def _share(self, *scales: str, **gauges: int) -> None:
        """Add this process's counts to the others'. A gauge's last value stands for its bucket."""
        with self._lock:
            counts, self._unshared = self._unshared, Counter()
        pipeline = self._redis.pipeline()
        for scale in scales if counts or gauges else []:
            key = self._key(scale, self._clock())
            for name, count in counts.items():
                pipeline.hincrby(key, name, count)
            for name, value in gauges.items():
                pipeline.hset(key, name, value)
            pipeline.hsetnx(key, "since", int(self._clock()))
            pipeline.expire(key, SCALES[scale][0] * SCALES[scale][1])
        pipeline.execute()

    def _key(self, scale: str, now: float, ago: int = 0) -> str:
        return f"{self._prefix}:{scale}:{int(now // SCALES[scale][0]) - ago}"
