"""Finds the recent posts that say much the same as a new one."""

from typing import NamedTuple

import numpy as np

from holue.waves.shapes import Shape
from holue.waves.surges import ACCOUNTS, RiseTest, began, counted
from holue.waves.vectors import unit
from holue.waves.window import Crowd, NearPosts, Occurrences, Window

# A post is a seed if so many accounts have recent posts this near, by their cosine. Its group is
# looked for among those around it.
SEEDS, NEAR, AROUND = 4, 0.5, 0.33
CORE, STEPS = 10, 3  # the posts that a centre is made from, and how often it moves to them
# A group's level is the cosine of its fourth post to its centre. These are measured down from it.
GAP = 0.13  # a post further off is of another kind, and does not move the centre or join copies
REACH = 0.2  # to the radius of rewordings, if the core reaches so far
SLACK = 0.02  # beyond the core's last post
COPIES = 0.88  # from this level, the posts are variants of one message
APART = 0.62  # the cosine of two centres, under which copies are no part of a wave around them
WIDEST = 0.53  # radius
# Posts this far outside the radius count in the test, since the centre was not fitted to them.
FRINGE, FURTHEST = 0.15, 0.47
REWORDINGS = 13  # posts that count: fewer may be a few of several kinds
COMMON = 45  # and more would have shown already, unless they are crowded among the recent posts
OF_COPIES, OF_REWORDINGS = RiseTest(5, 4000), RiseTest(5, 150)
# A seed's own neighbours must show this much of a rise, or no centre is fitted to rewordings.
FIRST_LOOK = RiseTest(2, 150, SEEDS, 0.05)


class Cluster(NamedTuple):
    centre: np.ndarray
    radius: float
    fringe: float
    members: np.ndarray
    latest: np.ndarray  # the posts that count in its test
    loose: bool
    matched: bool  # a class

    @property
    def test(self) -> RiseTest:
        return OF_REWORDINGS if self.loose or self.matched else OF_COPIES


class _Fit(NamedTuple):
    centre: np.ndarray
    nearness: np.ndarray  # the cosine to it of each post that it was fitted among
    level: float
    radius: float


def group_around(window: Window, seed: int, crowd: Crowd, within: Shape | None) -> Cluster | None:
    """The `crowd` is NEAR the seed. None if it cannot be a wave.

    A seed `within` a wave of rewordings can only begin one of copies that say something else. So
    no campaign hides in a wave on a neighbouring subject.
    """
    copies = np.count_nonzero(crowd.recent.cosines >= COPIES - GAP)
    if within and copies < ACCOUNTS:
        return None
    if copies < SEEDS and began(crowd.recent.numbers[::-1], crowd.every, FIRST_LOOK) is None:
        return None
    label, loosely = window[seed].label, bool(within)
    core = _first_core(window, crowd.recent, label, loosely)
    if len(core.numbers) < SEEDS:
        return None

    around = window.around(seed, AROUND).numbers  # with all that are near
    is_free = window.is_free(around, label, loosely)
    fit = _fit(window.vectors(around), is_free, around.searchsorted(core.numbers), core.cosines)
    if fit is None:
        return None
    loose = fit.level < COPIES
    if within and (loose or not _stand_apart(window, seed, fit, within)):
        return None

    fringe = max(fit.radius - FRINGE, FURTHEST)
    members = around[is_free & (fit.nearness >= fit.radius)]
    is_inside = fit.nearness >= fringe
    if len(members) < ACCOUNTS or seed not in around[is_inside]:
        return None
    latest = counted(window, around[is_free & is_inside])
    if len(latest) < (REWORDINGS if loose else ACCOUNTS):
        return None
    group = Cluster(fit.centre, fit.radius, fringe, members, latest, loose, bool(label))
    recent = Occurrences(around[is_inside], window.recent(seed))
    is_steady = len(latest) > COMMON and began(latest, recent, group.test) is None
    return None if is_steady else group


def _first_core(window: Window, near: NearPosts, label: str | None, loosely: bool) -> NearPosts:
    """The nearest free post of each account, the nearest first."""
    order = np.argsort(-near.cosines)[: 2 * COMMON]
    order = order[window.is_free(near.numbers[order], label, loosely)]
    nearest_of: dict[int, int] = {}
    accounts = window.accounts(near.numbers[order])
    for account, place in zip(accounts.tolist(), order.tolist(), strict=True):
        nearest_of.setdefault(account, place)
    core = [*nearest_of.values()][:CORE]
    return NearPosts(near.numbers[core], near.cosines[core])


def _fit(
    vectors: np.ndarray, is_free: np.ndarray, core: np.ndarray, ranked: np.ndarray
) -> _Fit | None:
    """Moves a centre to its nearest free posts. It begins with the rows `core`, so `ranked`."""
    for _ in range(STEPS):
        centre = unit(vectors[core[ranked >= ranked[SEEDS - 1] - GAP]].sum(0))
        nearness = vectors @ centre
        nearest = np.argsort(-nearness)[: 2 * COMMON]
        core = nearest[is_free[nearest]][:CORE]
        if len(core) < ACCOUNTS:
            return None
        ranked = nearness[core]
    level = float(ranked[SEEDS - 1])
    if level >= COPIES:
        return _Fit(centre, nearness, level, level - GAP)
    return _Fit(centre, nearness, level, max(level - REACH, float(ranked[-1]) - SLACK, WIDEST))


def _stand_apart(window: Window, seed: int, copies: _Fit, wave: Shape) -> bool:
    """Whether these copies are unlike the wave's other posts."""
    posts = window.vectors(window.near(seed, np.array(wave.centre, "f"), wave.radius).numbers)
    others = posts[posts @ copies.centre < copies.radius]
    return len(others) >= SEEDS and copies.centre @ unit(others.sum(0)) < APART
