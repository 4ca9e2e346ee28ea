"""Which posts belong to a wave."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from holue.waves.observations import Observation

Kind = Literal["wave", "surge", "drift"]  # the last two are of posts that match a class


class Shape(NamedTuple):
    """Its posts are those with its mark, or those within the radius of its centre."""

    id: str
    kind: Kind
    label: str | None
    mark: str | None = None
    centre: Sequence[float] = ()
    radius: float = 2.0
    loose: bool = False  # it is of rewordings, and copies among them may be a wave of their own
    basis: int = 0  # how many posts its centre is the mean of
    closed: bool = False  # an admin has dealt with it, so it takes its posts whatever they match


class Joined(NamedTuple):
    shape: Shape
    posts: list[Observation]
    is_new: bool = False
    has_moved: bool = False  # its centre
