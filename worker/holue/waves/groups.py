"""Finds the recent posts that say much the same as a new one."""

from typing import NamedTuple

import numpy as np

from holue.waves.surges import ACCOUNTS, RECENT, Test, began, counted
from holue.waves.window import Window, unit

# A post is a seed if so many accounts have recent posts this near, by their cosine. Its group is
# looked for among those around it.
SEEDS, NEAR, AROUND = 4, 0.5, 0.3
CORE, STEPS = 10, 3  # the posts that a centre is made from, and how often it moves to them
# A group's level is the cosine of its fourth post to its centre. These are measured down from it.
GAP = 0.13  # a post further off is of another kind, and does not move the centre
REACH = 0.2  # to the radius, if the core reaches so far
COPIES = 0.88  # from this level, the posts are variants of one message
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
    test: Test


def group_around(window: Window, seed: int, cosines: np.ndarray, start: int) -> Group | None:
    """`cosines` are the seed's, to the posts from `start` on. None if it cannot be a wave."""
    seen = range(window.start(seed, RECENT), seed + 1)
    cosines = cosines[seen.start - start : seen.stop - start]
    around = np.flatnonzero(cosines >= AROUND)
    if len(near := around[cosines[around] >= NEAR]) < SEEDS:
        return None
    label = window[seed].label
    near = window.free(seen.start + near[np.argsort(-cosines[near])][: 2 * COMMON], label)
    nearest = {window[number].account: number for number in near[::-1].tolist()}
    if (
        len(core := np.array(sorted(nearest.values(), key=lambda n: -cosines[n - seen.start])))
        < SEEDS
    ):
        return None
    core, ranked = core[:CORE], cosines[core[:CORE] - seen.start]
    vectors = window.vectors(around := around + seen.start)
    for _ in range(STEPS):
        centre = unit(window.vectors(core[ranked >= ranked[SEEDS - 1] - GAP]).sum(0))
        nearness = vectors @ centre
        core = window.free(around[np.argsort(-nearness)[: 2 * COMMON]], label)[:CORE]
        if len(core) < ACCOUNTS:
            return None
        ranked = window.vectors(core) @ centre
    level = float(ranked[SEEDS - 1])
    radius = max(level - REACH, WIDEST, 0 if level >= COPIES else float(ranked[-1]) - 0.02)
    fringe = max(radius - FRINGE, FURTHEST)
    members, every = window.free(around[nearness >= radius], label), around[nearness >= fringe]
    if len(members) < ACCOUNTS or seed not in every:
        return None
    latest = counted(window, window.free(every, label))
    least, test = (ACCOUNTS, OF_COPIES) if level >= COPIES else (REWORDINGS, OF_REWORDINGS)
    if len(latest) < least or (len(latest) > COMMON and began(latest, every, seen, test) is None):
        return None
    return Group(centre, radius, fringe, members, latest, test)
