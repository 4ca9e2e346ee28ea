"""What each class's own scores make of the shared threshold, in a whole fit and in a block."""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.fitting.data import Data
from holue_gallery.fitting.thresholds import MIN_BLOCK_MARGIN

MIN_DISTINCT = 3
QUOTE_LENGTH = 1.15  # of a campaign's longest variant
MIN_VARIANTS = 5  # for a tight class to count as a campaign


class Limits(NamedTuple):
    """A value for each class."""

    thresholds: Tensor
    tight: Tensor  # its floor is above the shared threshold
    campaigns: Tensor
    thin: Tensor
    block_tokens: Tensor

    def block_thresholds(self, usual: Tensor, margin: float) -> Tensor:
        """A tight class blocks from its `usual` score, and any other from `margin` over."""
        wanted = torch.where(self.tight, usual, self.thresholds + margin)
        return wanted.maximum(self.thresholds + MIN_BLOCK_MARGIN)


def class_limits(data: Data, floors: Tensor, threshold: float) -> Limits:
    tight, rows = floors > threshold, data.is_example
    campaigns = tight & (data.examples >= MIN_VARIANTS)
    longest = data.distinct.scatter_reduce(
        0, data.label[rows], data.tokens[rows], "amax", include_self=False
    )
    return Limits(
        thresholds=floors.clamp(min=threshold),
        tight=tight,
        campaigns=campaigns,
        thin=(data.distinct < MIN_DISTINCT) & ~campaigns,
        block_tokens=torch.where(tight, QUOTE_LENGTH * longest, torch.inf),
    )
