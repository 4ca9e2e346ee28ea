"""Finds the background texts that belong to the classes after all."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.fitting.data import Data
from holue_gallery.fitting.folds import score_folds
from holue_gallery.fitting.geometry import Geometry, place, whiten

PRESUMED = 0.04  # of a background, left out of the projection that looks for them
MOST = 0.08
LOOKS = 2
# While they take less than this share of the false-alarm budget, none is set aside: that wastes
# little of it, whereas taking hard ordinary texts for stowaways would break the target.
TOLERATED = 0.4


def find_stowaways(data: Data, background: Tensor, fpir: float) -> Tensor:
    """A mask of the background texts to set aside. Those that a person confirmed never are."""
    whole = data.probes.pooled()
    doubtful = background & ~data.corrected
    examples = data.is_example & data.typical & (data.distinct > 1)[data.label]
    count = int(background.sum())
    if examples.sum() < 3 or count < 100:
        return torch.zeros_like(background)

    # Corrected examples lie at their class's edge, and would make its ordinary neighbours suspects.
    lacking = data.per_class(data.weight * data.typical).round() < 2
    members = data.is_example & (data.typical | lacking[data.label])

    def plain(weight: Tensor) -> Geometry:
        return place(data, whiten(data, weight), weight)

    def score(without: Tensor) -> Tensor:
        weight = data.weight * (members | (background & ~without))
        return score_folds(data, weight, whole, plain).cosines[:, 0]

    def highest(scores: Tensor, share: float) -> Tensor:
        rows = scores.masked_fill(~doubtful, -math.inf).topk(round(share * count)).indices
        return torch.zeros_like(doubtful).index_fill_(0, rows, True) & doubtful

    # Stowaways blur the projection that would expose them, so each look leaves out the likeliest.
    scores = score(torch.zeros_like(background))
    for _ in range(LOOKS):
        scores = score(highest(scores, PRESUMED))
        share = _to_set_aside(scores[background], scores[doubtful], scores[examples], fpir)
        if not share:
            break
    return highest(scores, share if share > TOLERATED * fpir else 0)


def _to_set_aside(background: Tensor, doubtful: Tensor, examples: Tensor, fpir: float) -> float:
    share, tail = _share(background, doubtful, float(examples.quantile(0.5)))
    # Those that score under the threshold cannot be told from the rest, and do no harm.
    threshold = background.quantile(1 - min(fpir + share, 1.0))
    recall = float((examples > threshold).float().mean())
    # The median of a few examples is rough, so the tail must leave room for that many too.
    room = float((background > tail.level(fpir)).float().mean()) - fpir
    return max(min(share * recall, room), 0)


class _Tail(NamedTuple):
    """Ordinary scores thin out exponentially above `start`, which 5% of them exceed."""

    start: float
    scale: float

    def above(self, level: float) -> float:
        return 0.05 * math.exp((self.start - level) / self.scale)

    def level(self, share: float) -> float:
        return self.start + self.scale * math.log(0.05 / share)


def _share(background: Tensor, doubtful: Tensor, median: float) -> tuple[float, _Tail]:
    """The share of background scores that are drawn like the examples', which have this median.

    The tail is fitted below where stowaways could be. What exceeds the median beyond it is half
    of the stowaways.
    """
    ranked, count = background.sort(descending=True).values, len(background)
    found, share = int((doubtful > median).sum()) / count, 0.0
    for _ in range(5):
        high, low = (float(ranked[round((p * (1 - share) + share) * count)]) for p in (0.05, 0.25))
        tail = _Tail(high, max(high - low, 1e-3) / math.log(5))
        if median < high:
            return 0.0, tail  # the classes score like ordinary texts, so nothing can be concluded
        share = min(max(2 * (found - tail.above(median)), 0.0), MOST)
    return share, tail
