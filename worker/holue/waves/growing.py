"""A wave is found from its first few posts, and later ones show where it really lies."""

import numpy as np

from holue.waves.groups import SLACK, WIDEST, Cluster
from holue.waves.shapes import Joined, Shape, rounded
from holue.waves.vectors import unit
from holue.waves.window import Window

ENOUGH = 60  # posts, whose mean is a centre that need not move again
OUTSKIRTS = 0.05  # beyond the radius: these posts move it too
SAME = 0.72  # the cosine of two centres, from which a new group is part of a wave


def moved(window: Window, seed: int, wave: Shape) -> Joined | None:
    """With its centre at the mean of the posts near it, if they have doubled."""
    if wave.basis >= ENOUGH:
        return None
    near = window.near(seed, np.array(wave.centre, "f"), wave.radius - OUTSKIRTS).numbers
    own = window.free(near, wave.label, loosely=True)
    if len(own) < 2 * wave.basis:
        return None
    centre, free = unit(window.vectors(own).sum(0)), window.free(near, wave.label)
    numbers = [*free[window.vectors(free) @ centre >= wave.radius].tolist(), seed]
    posts = [window[each] for each in numbers if window[each].label == wave.label]
    return Joined(wave._replace(centre=rounded(centre), basis=len(own)), posts, has_moved=True)


def widened(window: Window, seed: int, wave: Shape, group: Cluster) -> Joined | None:
    """So as to take in the group, if that says much the same.

    Rewordings widen only a large wave of rewordings, since they may be on a neighbouring subject.
    """
    if group.centre @ wave.centre < SAME or (group.loose and not wave.loose):
        return None
    own = window.near(seed, np.array(wave.centre, "f"), wave.radius).numbers
    if group.loose and len(own) < ENOUGH // 2:
        return None
    vectors = window.vectors(np.union1d(own, group.members))
    centre = unit(vectors.sum(0))
    radius = max(min(wave.radius, float((vectors @ centre).min()) - SLACK), WIDEST)
    free = window.free(window.near(seed, centre, radius).numbers, wave.label)
    shape = wave._replace(centre=rounded(centre), radius=radius, loose=True, basis=len(vectors))
    return Joined(shape, [window[each] for each in free.tolist()], has_moved=True)
