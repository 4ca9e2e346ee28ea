"""Chooses the texts that a model keeps, to compare each probe with."""

from holue_gallery.constants import Constants
from holue_gallery.fit.data import Data
from holue_gallery.fit.geometry import Geometry
from holue_gallery.space.neighbours import Neighbours
from holue_gallery.tensors import evenly


class NeighboursConfig(Constants):
    max_examples: int = 16_384
    max_background: int = 2048


def fit_neighbours(data: Data, geometry: Geometry, config: NeighboursConfig) -> Neighbours:
    """One text of each group, and an even sample where there are too many."""
    used = (geometry.weight > 0).nonzero()[:, 0]
    first = used.new_full((len(data.group),), len(data.group))
    first.scatter_reduce_(0, data.group[used], used, "amin")
    used = used[first[data.group[used]] == used]
    examples, background = used[data.is_example[used]], used[~data.is_example[used]]
    examples = evenly(examples[data.label[examples].argsort(stable=True)], config.max_examples)
    if data.unsampled:  # the fuser must not rely on evidence that only some classes have
        examples = examples[:0]
    background = evenly(background, config.max_background)
    return Neighbours(geometry.mu[examples], data.label[examples], geometry.mu[background])
