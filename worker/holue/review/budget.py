"""The cut-off that keeps escalations within what moderators can take. Pure functions."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from holue.messages import UNAVOIDABLE, Decision

BINS = 100  # of p_error; one more holds the reviews that no cut-off avoids
WINDOW_MINUTES = 15  # of traffic that the cut-off is set from
BURST = 1.5  # times its share of the hour's budget, that one window may spend


class Allowance(NamedTuple):
    cutoff: float = 0.0
    room: float = math.inf  # for further escalations, whatever their doubt


def doubt(decision: Decision) -> float:
    """Of a pending decision: its p_error, with ties broken by its id; over 1 if it must be seen."""
    if not UNAVOIDABLE.isdisjoint(decision.reasons):
        return 1 + 0.5 / BINS
    p_error = max(match.p_error for match in decision.matches if "uncertain" in match.reasons)
    return (min(int(p_error * BINS), BINS - 1) + int(decision.decision_id[8:12], 16) / 16**4) / BINS


def allowance(
    per_hour: int, doubts: Mapping[int, int], seconds: float, spent: int, spent_in_hour: int
) -> Allowance:
    """`doubts` counts, by bin, what wanted review in the last `seconds`; `spent` is what got it."""
    room = min(math.ceil(BURST * per_hour * WINDOW_MINUTES / 60) - spent, per_hour - spent_in_hour)
    left = per_hour * seconds / 3600
    for number in sorted(doubts, reverse=True):
        if doubts[number] > left:
            return Allowance(min((number + 1 - left / doubts[number]) / BINS, 1), room)
        left -= doubts[number]
    return Allowance(0, room)
