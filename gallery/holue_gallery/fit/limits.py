"""What each class's own scores make of the shared threshold, in a whole fit and an increment."""

from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.fit.data import Data
from holue_gallery.policy import Head


class LimitsConfig(Constants):
    min_distinct: int = 3  # examples: with fewer, a class is thin
    min_tight: float = 0.8  # a class's mean cosine to its own examples, from which it gets a floor
    floor_spreads: float = 5.0  # under that mean
    min_spread: float = 0.05
    min_variants: int = 5  # for a tight class to count as a campaign
    quote_length: float = 1.15  # of a campaign's longest variant
    block_share: float = 0.2  # of the target FPIR, that may be blocked
    min_block_margin: float = 0.02


class Floors(NamedTuple):
    """For each class, from its examples' cosines to it."""

    lowest: Tensor  # far below any of them; −1 unless the class is tight, such as one campaign
    usual: Tensor  # just below most of them


class Limits(NamedTuple):
    """A value for each class."""

    thresholds: Tensor
    block_thresholds: Tensor
    block_tokens: Tensor
    campaigns: Tensor
    thin: Tensor


def class_floors(data: Data, own: Tensor, config: LimitsConfig, head: Head) -> Floors:
    """The arcface head makes every class tight, so with it none has a floor."""
    known = own.isfinite().float()
    count = data.per_class(known)
    own = own.nan_to_num()
    mean = data.per_class(own) / count.clamp(min=1)
    squares = data.per_class(known * (own - mean[data.label]) ** 2)
    spread = (squares / (count - 1).clamp(min=1)).sqrt()
    cautious = (spread**2 + 0.1**2 / count.clamp(min=1)).sqrt().clamp(min=config.min_spread)
    tight = (count > 2) & (mean > config.min_tight) & (head != "arcface") & ~data.starter_classes
    lowest = torch.where(tight, mean - config.floor_spreads * cautious, -1)
    return Floors(lowest, mean - 2 * spread.clamp(min=0.01))


def class_limits(
    data: Data,
    floors: Floors,
    threshold: Tensor | float,
    block_margin: Tensor | float,
    config: LimitsConfig,
) -> Limits:
    """A tight class blocks from its usual score, and any other from `block_margin` over."""
    tight, rows = floors.lowest > threshold, data.is_example
    thresholds = floors.lowest.clamp(min=threshold)
    blocking = torch.where(tight, floors.usual, thresholds + block_margin)
    campaigns = tight & (data.examples >= config.min_variants)
    longest = data.distinct.scatter_reduce(
        0, data.label[rows], data.tokens[rows], "amax", include_self=False
    )
    return Limits(
        thresholds=thresholds,
        block_thresholds=blocking.maximum(thresholds + config.min_block_margin),
        block_tokens=torch.where(tight, config.quote_length * longest, torch.inf),
        campaigns=campaigns,
        thin=(data.distinct < config.min_distinct) & ~campaigns,
    )
