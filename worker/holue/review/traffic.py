"""Counts of decisions that all workers share in Redis: for the budget, and the console's charts."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Event, Lock, Thread
from typing import Any

from redis import Redis, RedisError

from holue.messages import Decision
from holue.review.budget import BINS, WINDOW_MINUTES, Allowance, allowance, doubt
from holue_gallery.report import margin_bin

SHARE_SECONDS = 1.0
# The seconds in a bucket, and how many buckets are kept.
SCALES = {"minute": (60, 120), "hour": (3600, 24 * 8), "doubts": (60, 61)}
Bucket = dict[str, int]


class Traffic:
    def __init__(
        self,
        redis: Redis,
        prefix: str,
        report_cutoff: Callable[[float], None] = lambda _: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._redis: Any = redis
        self._prefix, self._clock, self._report = f"holue:traffic:{prefix}", clock, report_cutoff
        self._counts, self._doubts, self._lock = Counter[str](), Counter[str](), Lock()
        self._allowed = Allowance()

    @property
    def budget(self) -> int | None:
        """Items an hour."""
        stored = self._redis.hget(f"{self._prefix}:budget", "per_hour")
        return None if stored is None else int(stored)

    def set_budget(self, per_hour: int | None) -> None:
        if per_hour is None:
            self._redis.delete(f"{self._prefix}:budget")
        else:
            self._redis.hset(f"{self._prefix}:budget", mapping={"format": 1, "per_hour": per_hour})

    def keep_to_budget(self, decisions: Sequence[Decision]) -> None:
        """Makes final those that moderators have no time for. Their action stays capped."""
        pending = [(doubt(each), each) for each in decisions if each.status == "pending"]
        with self._lock:
            for level, decision in sorted(pending, key=lambda pair: -pair[0]):
                self._doubts[str(int(level * BINS))] += 1
                cutoff, room = self._allowed
                if level > 1 or (level >= cutoff and room > 0):
                    self._allowed = Allowance(cutoff, room - 1)
                    self._doubts["spent"] += 1
                else:
                    decision.status, decision.reasons = "final", [*decision.reasons, "over_budget"]

    def count(self, decisions: Sequence[Decision]) -> None:
        matches = [match for each in decisions for match in each.matches]
        names = [f"action:{each.action}" for each in decisions]
        names += ["pending" for each in decisions if each.status == "pending"]
        names += [f"class:{match.gallery}/{match.label}" for match in matches if match.label]
        names += [f"margin:{m.gallery}/{margin_bin(m.score - m.threshold)}" for m in matches]
        with self._lock:
            self._counts.update(names)

    def share(self) -> None:
        """Add this worker's counts to the others', and follow the allowance that results."""
        with self._lock:
            counts, doubts = self._counts, self._doubts
            self._counts, self._doubts = Counter(), Counter()
        pipeline = self._redis.pipeline()
        for scale, found in ("minute", counts), ("hour", counts), ("doubts", doubts):
            for name, count in found.items():
                pipeline.hincrby(self._key(scale), name, count)
            if found:
                pipeline.hsetnx(self._key(scale), "since", int(self._clock()))
                pipeline.expire(self._key(scale), SCALES[scale][0] * SCALES[scale][1])
        pipeline.execute()
        cutoff, room = self.allowance()
        with self._lock:
            self._allowed = Allowance(cutoff, room - self._doubts["spent"])
        self._report(cutoff)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Shares in the background. Without Redis the cut-off stays as it was, and nothing else."""
        stop = Event()

        def once() -> None:
            try:
                self.share()
            except RedisError:
                self._allowed = Allowance(self._allowed.cutoff)

        def repeat() -> None:
            while not stop.wait(SHARE_SECONDS):
                once()
            once()

        once()
        (thread := Thread(target=repeat, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join(2)

    def allowance(self) -> Allowance:
        if (per_hour := self.budget) is None:
            return Allowance()
        hour = self.read("doubts", 60)
        recent, now = hour[-WINDOW_MINUTES:], self._clock()
        doubts = Counter[int]()
        for bucket in recent:
            doubts.update({int(name): count for name, count in bucket.items() if name.isdigit()})
        began = min((bucket["since"] for bucket in hour if bucket), default=now)
        seconds = min(max(now - began, 60), (WINDOW_MINUTES - 1) * 60 + now % 60)
        spent = [bucket.get("spent", 0) for bucket in hour]
        return allowance(per_hour, doubts, seconds, sum(spent[-WINDOW_MINUTES:]), sum(spent))

    def note(self, gauges: Mapping[str, int]) -> None:
        """The latest value stands for its bucket."""
        pipeline = self._redis.pipeline()
        for scale in "minute", "hour":
            pipeline.hset(self._key(scale), mapping=gauges)
            pipeline.expire(self._key(scale), SCALES[scale][0] * SCALES[scale][1])
        pipeline.execute()

    def read(self, scale: str, count: int) -> list[Bucket]:
        """The last buckets, oldest first."""
        pipeline = self._redis.pipeline(transaction=False)
        for ago in reversed(range(count)):
            pipeline.hgetall(self._key(scale, ago))
        return [{k.decode(): int(v) for k, v in each.items()} for each in pipeline.execute()]

    def _key(self, scale: str, ago: int = 0) -> str:
        return f"{self._prefix}:{scale}:{int(self._clock() // SCALES[scale][0]) - ago}"
