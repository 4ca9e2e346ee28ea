"""Estimates the share of traffic that is in no class, from the fuser's evidence on many posts.

A post's evidence is the logarithm of its likelihood ratio: the fuser's log-odds that it is in any
class, less those of the share that the fit presumed. It does not depend on the share in use, so
an estimate cannot feed on itself.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from holue_gallery.storage.shares import HIGHEST
from holue_gallery.storage.snapshot import Snapshot

Likelihoods = Mapping[str, NDArray[np.float32]]  # by a gallery's UUID: for each post that counts
Histogram = NDArray[np.float64]  # how many posts have the evidence of each of the LEVELS

STEP = 0.5
LEVELS = np.arange(-6, 10 + STEP, STEP)
RATIOS = np.exp(LEVELS)
PERIODS = 72  # after so many, traffic is forgotten
ENOUGH = 500  # posts, to say anything of a share
MOST_POSTS = 2000  # that traffic counts as, so that the prior holds where the evidence is weak
PRIOR_POSTS = 20  # that the starting share counts as
LOWEST = 0.5  # scores that do not suit a platform must not make every post suspect
REMEMBERED = 4093  # posts, to tell copies by; a prime, so that they spread over the slots


class Tally:
    """Counts one gallery's evidence in a histogram. A copy of a recent post is not counted."""

    def __init__(self) -> None:
        self.histogram: Histogram = np.zeros(len(LEVELS))
        self._recent = np.full(REMEMBERED, np.nan, np.float32)

    def add(self, evidence: NDArray[np.float32]) -> None:
        # Copies have the same evidence to the last bit, which other posts all but never have.
        distinct = np.unique(evidence)
        slots = distinct.view(np.uint32) % REMEMBERED
        new = distinct[self._recent[slots] != distinct]
        self._recent[slots] = distinct
        levels = np.rint((new - LEVELS[0]) / STEP).clip(0, len(LEVELS) - 1)
        self.histogram += np.bincount(levels.astype(int), minlength=len(LEVELS))

    def take(self) -> Histogram:
        """Gives the histogram, and starts a new one."""
        taken, self.histogram = self.histogram, np.zeros(len(LEVELS))
        return taken


def estimate_share(periods: Sequence[Histogram], start: float) -> float | None:
    """The likeliest unknown share, shrunk toward `start`. It is None if there are too few posts."""
    table = np.array(periods)
    posts = table.sum()
    if posts < ENOUGH:
        return None
    usual = _usual(table[table.any(1)])
    counts = usual / usual.sum() * min(posts, MOST_POSTS)

    # Saerens' EM finds the same share, but takes thousands of steps where abuse is rare.
    low, high = LOWEST, HIGHEST
    while high - low > 1e-5:
        share = (low + high) / 2
        unknown = counts @ _chance_of_unknown(share) + PRIOR_POSTS * start
        if unknown > share * (counts.sum() + PRIOR_POSTS):
            low = share
        else:
            high = share
    return round(high, 4)


def _chance_of_unknown(share: float) -> Histogram:
    """For a post at each of the LEVELS, if that share of traffic is unknown."""
    return share / (share + (1 - share) * RATIOS)


def _usual(periods: Histogram) -> Histogram:
    """One histogram of the periods, in which a flood or a wave counts for little or nothing.

    No period weighs more than the median one. The quarter of the weight with the most abuse is
    then left out, and so is the quarter with the least.
    """
    sizes = periods.sum(1)
    capped = periods * np.minimum(np.median(sizes) / sizes, 1)[:, None]

    # Quiet periods are joined first, or all of a rare abuse would be in the quarter that goes.
    filled = sizes.clip(max=ENOUGH)
    _, firsts = np.unique((filled.cumsum() - filled) // ENOUGH, return_index=True)
    joined = np.add.reduceat(capped, firsts)
    weights = joined.sum(1)
    shapes = joined / weights[:, None]

    order = np.argsort(shapes @ _chance_of_unknown(0.9))
    reached = weights[order].cumsum() / weights.sum()
    kept = np.diff(reached.clip(0.25, 0.75), prepend=0.25)
    return kept @ shapes[order]


class InputShares:
    """The shares of one file or call, as far as it has been read. They are stored nowhere."""

    def __init__(self) -> None:
        self._tallies = defaultdict[str, Tally](Tally)
        self._periods = defaultdict[str, deque[Histogram]](lambda: deque(maxlen=PERIODS))
        self._adapted: dict[str, tuple[Snapshot, Snapshot]] = {}  # the served one, and ours

    def count(self, evidence: Likelihoods) -> None:
        for uuid, found in evidence.items():
            tally = self._tallies[uuid]
            tally.add(found)
            if tally.histogram.sum() >= ENOUGH:
                self._periods[uuid].append(tally.take())
                self._adapted.pop(uuid, None)

    def adapt(self, served: Snapshot) -> Snapshot:
        """The snapshot at this input's share, unless an admin has set one or it is too early."""
        if served.policy.share_setting != "auto" or not served.policy.can_estimate_share:
            return served
        known = self._adapted.get(served.uuid)
        if known is None or known[0] is not served:
            share = estimate_share(self._periods[served.uuid], served.unknown_share)
            known = served, served.at_share(share or served.unknown_share)
            self._adapted[served.uuid] = known
        return known[1]
