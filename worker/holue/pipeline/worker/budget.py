"""Keeps all workers' escalations within what moderators can take, by a cut-off on p_error."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from redis import RedisError

from holue.pipeline.reasons import UNAVOIDABLE, Reason, has
from holue.pipeline.worker.buckets import Buckets

if TYPE_CHECKING:  # it needs torch, and every command imports this module
    from holue.pipeline.deciding import Decisions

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

    def apply(self, decisions: Decisions) -> Decisions:
        """Makes final those that moderators have no time for."""
        doubts, left_out = _doubts(decisions), np.zeros(len(decisions), bool)
        with self._lock:
            cutoff, room = self.allowed
            for row in sorted(doubts, key=doubts.__getitem__, reverse=True):
                doubt = doubts[row]
                self._unshared[str(int(doubt * BINS))] += 1
                if doubt > 1 or (doubt >= cutoff and room > 0):
                    room -= 1
                    self._unshared["spent"] += 1
                else:
                    left_out[row] = True
            self.allowed = Allowance(cutoff, room)
        return decisions.over_budget(left_out)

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


def _doubts(decisions: Decisions) -> dict[int, float]:
    """By row, of the pending: p_error, with ties broken by the id; over 1 if it must be seen."""
    p_error = np.zeros(len(decisions))
    for matches, asked in zip(decisions.matches, decisions.asked, strict=True):
        uncertain = has(matches.reasons, Reason.UNCERTAIN) & asked
        p_error = np.maximum(p_error, matches.p_error * uncertain)
    rows = np.flatnonzero(decisions.pending).tolist()
    ties = [int(decisions.items[row].decision_id[8:12], 16) / 16**4 for row in rows]
    levels = np.floor(p_error[rows] * BINS).clip(max=BINS - 1) + ties
    levels[has(decisions.reasons[rows], UNAVOIDABLE)] = BINS + 0.5
    return dict(zip(rows, (levels / BINS).tolist(), strict=True))


def _cutoff(doubts: Counter[int], affordable: float) -> float:
    """The doubt from which so many of these items would have been escalated."""
    for number in sorted(doubts, reverse=True):
        if doubts[number] > affordable:
            return min((number + 1 - affordable / doubts[number]) / BINS, 1)
        affordable -= doubts[number]
    return 0
