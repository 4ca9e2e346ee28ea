"""Finds the background texts that belong to the classes after all."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.evidence.data import Data


class ContaminationConfig(Constants):
    presumed: float = 0.04  # of a background, left out of the models that look for it
    most: float = 0.08
    looks: int = 2
    # While it takes less than this share of the target FPIR, nothing is set aside: that wastes
    # little, whereas setting hard ordinary texts aside would break the target.
    tolerated: float = 0.4


def find_contamination(
    data: Data,
    background: Tensor,
    score_texts: Callable[[Tensor], Tensor],
    fpir: float,
    config: ContaminationConfig,
) -> Tensor:
    """A mask of the background texts to set aside. Those that a person confirmed never are.

    `score_texts` gives each text's best score out of fold, from a weight for each.
    """
    doubtful = background & ~data.corrected
    examples = data.is_example & data.typical & (data.distinct > 1)[data.label]
    count = int(background.sum())
    if examples.sum() < 3 or count < 100:
        return torch.zeros_like(background)

    # Corrected examples lie at their class's edge, and would make its ordinary neighbours suspects.
    lacking = data.per_class(data.weight * data.typical).round() < 2
    members = data.is_example & (data.typical | lacking[data.label])

    def score(without: Tensor) -> Tensor:
        return score_texts(data.weight * (members | (background & ~without)))

    def highest(scores: Tensor, share: float) -> Tensor:
        rows = scores.masked_fill(~doubtful, -math.inf).topk(round(share * count)).indices
        return torch.zeros_like(doubtful).index_fill_(0, rows, True) & doubtful

    # Contamination blurs the models that would expose it, so each look leaves out the likeliest.
    scores = score(torch.zeros_like(background))
    for _ in range(config.looks):
        scores = score(highest(scores, config.presumed))
        share = _to_set_aside(
            scores[background], scores[doubtful], scores[examples], fpir, config.most
        )
        if not share:
            break
    return highest(scores, share if share > config.tolerated * fpir else 0)


def _to_set_aside(
    background: Tensor, doubtful: Tensor, examples: Tensor, fpir: float, most: float
) -> float:
    share, tail = _share(background, doubtful, float(examples.quantile(0.5)), most)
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


def _share(background: Tensor, doubtful: Tensor, median: float, most: float) -> tuple[float, _Tail]:
    """The share of background scores that are drawn like the examples', which have this median.

    The tail is fitted below where contamination could be. What exceeds the median beyond it is half
    of the contamination.
    """
    ranked, count = background.sort(descending=True).values, len(background)
    found, share = int((doubtful > median).sum()) / count, 0.0
    for _ in range(5):
        high, low = (float(ranked[round((p * (1 - share) + share) * count)]) for p in (0.05, 0.25))
        tail = _Tail(high, max(high - low, 1e-3) / math.log(5))
        if median < high:
            return 0.0, tail  # the classes score like ordinary texts, so nothing can be concluded
        share = min(max(2 * (found - tail.above(median)), 0.0), most)
    return share, tail
