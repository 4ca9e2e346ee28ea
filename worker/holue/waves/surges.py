"""Whether posts of one kind have become far more common than they were."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from holue.waves.window import Occurrences, Window

ACCOUNTS = 8  # that a wave must come from
PER_ACCOUNT = 2  # posts that count, so that one account's own subject is no wave


class RiseTest(NamedTuple):
    rise: float  # how many times more common they must be
    # So many posts without any of them are presumed to have gone before the first. With no
    # history, a kind is then a wave if it is about 12 in that many.
    presumed: int
    fewest: int = ACCOUNTS  # posts
    chance: float = 1e-5  # that posts which came at a steady rate would be so crowded at the end


def counted(window: Window, numbers: np.ndarray) -> np.ndarray:
    """Of posts in order, those that count, the latest first. None if few accounts wrote them."""
    latest = numbers[::-1]
    posts_by, kept = dict[int, int](), []
    for number, account in zip(latest.tolist(), window.accounts(latest).tolist(), strict=True):
        posts_by[account] = posts_by.get(account, 0) + 1
        if posts_by[account] <= PER_ACCOUNT:
            kept.append(number)
    return np.array(kept if len(posts_by) >= ACCOUNTS else [], int)


def began(latest: np.ndarray, every: Occurrences, test: RiseTest) -> int | None:
    """The post from which they are crowded, if they are. `latest` are those that count."""
    # For each of those as the beginning: the kind's posts and all posts, since it and before it.
    since = np.arange(1, len(latest) + 1)
    all_since = every.seen.stop - latest
    before = every.earlier + every.numbers.searchsorted(latest)
    all_before = latest + (test.presumed - every.seen.start)
    has_risen = since * all_before >= test.rise * before * all_since
    has_risen[: test.fewest - 1] = False
    risen = has_risen.nonzero()[0]
    if not len(risen):
        return None
    share = all_since[risen] / (len(every.seen) + test.presumed)
    crowded = risen[bdtrc(since[risen] - 1, since[risen] + before[risen], share) < test.chance]
    return int(latest[crowded[-1]]) if len(crowded) else None
