"""Keeps all workers' escalations within what moderators can take, by a cut-off on p_error."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from redis import RedisError

from holue.messages import UNAVOIDABLE, Decision
from holue.pipeline.worker.buckets import Buckets

BINS = 100  # of p_error; one more holds the reviews that no cut-off avoids
WINDOW_MINUTES = 15  # of traffic that the cut-off is set from
BURST = 1.5  # times its share of the hour's budget, that one window may spend


class Allowance(NamedTuple):
    cutoff: float = 0.0
    room: float = math.inf  # for further escalations, whatever their doubt


class ReviewBudget(Buckets):
    """Its buckets count the items that wanted review, by their doubt, and those that got it."""

    allowed = Allowance()

    @property
    def per_hour(self) -> int | None:
        stored = self._redis.hget(f"{self._prefix}:budget", "per_hour")
        return None if stored is None else int(stored)

    def set(self, per_hour: int | None) -> None:
        if per_hour is None:
            self._redis.delete(f"{self._prefix}:budget")
        else:
            self._redis.hset(f"{self._prefix}:budget", mapping={"format": 1, "per_hour": per_hour})

    def apply(self, decisions: Sequence[Decision]) -> None:
        """Makes final those that moderators have no time for. Their action stays capped."""
        pending = [(_doubt(each), each) for each in decisions if each.status == "pending"]
        with self._lock:
            for level, decision in sorted(pending, key=lambda pair: -pair[0]):
                self._unshared[str(int(level * BINS))] += 1
                cutoff, room = self.allowed
                if level > 1 or (level >= cutoff and room > 0):
                    self.allowed = Allowance(cutoff, room - 1)
                    self._unshared["spent"] += 1
                else:
                    leave_out(decision)

    def share(self) -> None:
        """Follow the allowance of all workers. Without Redis only the last cut-off applies."""
        try:
            self._share("doubts")
            cutoff, room = self.allowance()
        except RedisError:
            cutoff, room = Allowance(self.allowed.cutoff)
        with self._lock:
            self.allowed = Allowance(cutoff, room - self._unshared["spent"])

    def spent_in_last_hour(self) -> int:
        return sum(bucket.get("spent", 0) for bucket in self.read("doubts", 60))

    def allowance(self) -> Allowance:
        if (per_hour := self.per_hour) is None:
            return Allowance()
        hour, now, doubts = self.read("doubts", 60), self._clock(), Counter[int]()
        for bucket in hour[-WINDOW_MINUTES:]:
            doubts.update({int(name): count for name, count in bucket.items() if name.isdigit()})
        began = min((bucket["since"] for bucket in hour if bucket), default=now)
        seconds = min(max(now - began, 60), (WINDOW_MINUTES - 1) * 60 + now % 60)
        spent = [bucket.get("spent", 0) for bucket in hour]
        burst = math.ceil(BURST * per_hour * WINDOW_MINUTES / 60)
        room = min(burst - sum(spent[-WINDOW_MINUTES:]), per_hour - sum(spent))
        return Allowance(_cutoff(doubts, per_hour * seconds / 3600), room)


def leave_out(decision: Decision) -> None:
    decision.status, decision.reasons = "final", [*decision.reasons, "over_budget"]


def _doubt(decision: Decision) -> float:
    """Of a pending decision: its p_error, with ties broken by its id; over 1 if it must be seen."""
    if not UNAVOIDABLE.isdisjoint(decision.reasons):
        return 1 + 0.5 / BINS
    p_error = max(match.p_error for match in decision.matches if "uncertain" in match.reasons)
    return (min(int(p_error * BINS), BINS - 1) + int(decision.decision_id[8:12], 16) / 16**4) / BINS


def _cutoff(doubts: Counter[int], affordable: float) -> float:
    """The doubt from which so many of these items would have been escalated."""
    for number in sorted(doubts, reverse=True):
        if doubts[number] > affordable:
            return min((number + 1 - affordable / doubts[number]) / BINS, 1)
        affordable -= doubts[number]
    return 0
