"""Whether posts of one kind have become far more common than they were."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from holue.waves.window import Window

RECENT = 10_000  # posts, among which a wave must have begun
ACCOUNTS = 8  # that it must come from
PER_ACCOUNT = 2  # posts that count, so that one account's own subject is no wave
CHANCE = 1e-5  # that posts which came at a steady rate would be so crowded at the end


class Test(NamedTuple):
    rise: float  # how many times more common they must be
    # So many posts without any of them are presumed to have gone before the first. With no
    # history, a kind is then a wave if it is about 12 in that many.
    presumed: int


def counted(window: Window, numbers: np.ndarray) -> np.ndarray:
    """Of posts in order, those that count, the latest first. None if few accounts wrote them."""
    seen, kept = dict[str, int](), []
    for number in numbers[::-1].tolist():
        account = window[number].account
        seen[account] = count = seen.get(account, 0) + 1
        if count <= PER_ACCOUNT:
            kept.append(number)
    return np.array(kept if len(seen) >= ACCOUNTS else [], int)


def began(latest: np.ndarray, every: np.ndarray, seen: range, test: Test) -> int | None:
    """The post from which they are crowded, if they are.

    `latest` are the recent ones that count. `every` has all such posts that were `seen`, in order.
    """
    count, span = np.arange(1, len(latest) + 1), seen.stop - latest
    before, rest = every.searchsorted(latest), len(seen) - span + test.presumed
    risen = np.flatnonzero((count >= ACCOUNTS) & (count * rest >= test.rise * before * span))
    count, before, share = count[risen], before[risen], (span / (span + rest))[risen]
    crowded = risen[bdtrc(count - 1, count + before, share) < CHANCE]
    return int(latest[crowded[-1]]) if len(crowded) else None
