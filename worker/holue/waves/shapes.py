"""Which posts belong to a wave."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from holue.waves.observations import DRIFT, SITE, SURGE, Observation

Kind = Literal["wave", "surge", "drift"]  # the last two are of posts that match a class

# How far a wave keeps its posts from beginning another. Copies may, if it holds them loosely.
NOT_HELD, LOOSELY, FIRMLY = range(3)


class Shape(NamedTuple):
    """Its posts are those with its mark, or those within the radius of its centre."""

    id: str
    kind: Kind
    label: str | None
    mark: str | None = None
    centre: Sequence[float] = ()
    radius: float = 2.0
    loose: bool = False  # it is of rewordings
    basis: int = 0  # how many posts its centre is the mean of
    closed: bool = False  # an admin has dealt with it, so it takes its posts whatever they match

    @property
    def is_of_a_class(self) -> bool:
        return (self.mark or "").startswith((SURGE, DRIFT))

    @property
    def hold(self) -> int:
        """Unrelated campaigns use one site, or match one class."""
        if (self.mark or "").startswith(SITE) or (self.closed and self.is_of_a_class):
            return NOT_HELD
        return LOOSELY if self.loose else FIRMLY

    def accepts(self, post: Observation) -> bool:
        """For a post that lies within it."""
        return self.closed or self.label == post.label


class Joined(NamedTuple):
    shape: Shape
    posts: list[Observation]
    is_new: bool = False
    has_moved: bool = False  # its centre


def rounded(centre: np.ndarray) -> list[float]:
    """As it is stored."""
    return [round(each, 4) for each in centre.tolist()]
