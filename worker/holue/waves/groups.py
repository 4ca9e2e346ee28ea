"""Finds the recent posts that say much the same as a new one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from holue.waves.shapes import Shape
from holue.waves.surges import ACCOUNTS, RECENT, Test, began, counted
from holue.waves.window import Window, unit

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
OF_COPIES, OF_REWORDINGS = Test(5, 4000), Test(5, 150)


class Group(NamedTuple):
    centre: np.ndarray
    radius: float
    fringe: float
    members: np.ndarray
    latest: np.ndarray  # the posts that count in its test
    loose: bool
    matched: bool  # a class

    @property
    def test(self) -> Test:
        return OF_REWORDINGS if self.loose or self.matched else OF_COPIES


def group_around(
    window: Window, seed: int, cosines: np.ndarray, start: int, within: Shape | None
) -> Group | None:
    """`cosines` are the seed's, to the posts from `start` on. None if it cannot be a wave.

    A seed `within` a wave of rewordings can only begin one of copies that say something else. So
    no campaign hides in a wave on a neighbouring subject.
    """
    free = partial(window.free, label=window[seed].label, loosely=bool(within))
    seen = range(window.start(seed, RECENT), seed + 1)
    cosines = cosines[seen.start - start : seen.stop - start]
    if len(near := (cosines >= NEAR).nonzero()[0]) < SEEDS:
        return None
    if within and np.count_nonzero(cosines[near] >= COPIES - GAP) < ACCOUNTS:
        return None
    near = free(seen.start + near[np.argsort(-cosines[near])][: 2 * COMMON])
    nearest = {window[number].account: number for number in near[::-1].tolist()}  # of each
    if len(nearest) < SEEDS:
        return None
    core = np.array(sorted(nearest.values(), key=lambda number: -cosines[number - seen.start]))
    core, ranked = core[:CORE], cosines[core[:CORE] - seen.start]
    vectors = window.vectors(around := seen.start + (cosines >= AROUND).nonzero()[0])
    for _ in range(STEPS):
        centre = unit(window.vectors(core[ranked >= ranked[SEEDS - 1] - GAP]).sum(0))
        nearness = vectors @ centre
        core = free(around[np.argsort(-nearness)[: 2 * COMMON]])[:CORE]
        if len(core) < ACCOUNTS:
            return None
        ranked = window.vectors(core) @ centre
    level = float(ranked[SEEDS - 1])
    if within and (level < COPIES or not _stand_apart(window, centre, level - GAP, within, seen)):
        return None
    radius = (
        level - GAP if level >= COPIES else max(level - REACH, float(ranked[-1]) - SLACK, WIDEST)
    )
    fringe = max(radius - FRINGE, FURTHEST)
    members, every = free(around[nearness >= radius]), around[nearness >= fringe]
    if len(members) < ACCOUNTS or seed not in every:
        return None
    latest, matched = counted(window, free(every)), bool(window[seed].label)
    group = Group(centre, radius, fringe, members, latest, level < COPIES, matched)
    if len(group.latest) < (REWORDINGS if group.loose else ACCOUNTS):
        return None
    steady = len(group.latest) > COMMON and began(group.latest, every, seen, group.test) is None
    return None if steady else group


def _stand_apart(
    window: Window, centre: np.ndarray, radius: float, wave: Shape, seen: range
) -> bool:
    """Whether these copies are unlike the wave's other posts."""
    others = np.arange(seen.start, seen.stop)
    to_them, to_wave = window.cosines(np.array([centre, wave.centre], "f"), seen.start)[
        :, : len(seen)
    ]
    others = others[(to_wave >= wave.radius) & (to_them < radius)]
    return len(others) >= SEEDS and centre @ unit(window.vectors(others).sum(0)) < APART
