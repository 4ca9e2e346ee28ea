"""Finds the background texts that belong to the classes after all.

Such texts score as the examples do. So at any level, the background's share above it, over the
examples' share above it, is the contamination plus whatever hard ordinary texts add.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.fit.data import Data
from holue_gallery.tensors import evenly


class ContaminationConfig(Constants):
    most: float = 0.08  # of a background. So much is left out of the models that look for it.
    # While it takes less than this share of the target FPIR, nothing is set aside: that wastes
    # little, whereas setting hard ordinary texts aside would break the target.
    tolerated: float = 0.4
    rise: float = 3.0  # the power of the examples' share, with which hard ordinary texts add
    # The classes overlap ordinary traffic too much to tell if the ratio at the examples' median is
    # higher than the first, or the estimate is a smaller part of it than the second.
    overlap: float = 0.14
    least_part: float = 0.35
    # They stand clear of it if this share of the examples is so many deviations above its median.
    # The ratio is then read there, where more texts make it surer.
    further: float = 0.7
    clear: float = 4.0
    # Standard errors taken off the estimate, times the share of examples that are missed. Where
    # classes overlap ordinary traffic, setting too much aside buys little and breaks the target.
    caution: float = 2.0
    neighbours: int = 10
    max_compared: int = 1000  # of the examples, and of the suspects
    # A text is rough if it outscores this share of the packaged harmless texts. If more than
    # `most` of a background is, either its ordinary texts are rough or it holds much abuse.
    rough: float = 0.95
    # The abuse that there seems to be, over the rough texts: under the first where ordinary texts
    # are rough, and over the second where abuse is what makes the background so.
    explained: tuple[float, float] = (0.6, 0.7)


class Look(NamedTuple):
    scores: Tensor  # of each text, out of fold
    mu: Tensor


def find_known_abuse(
    data: Data, background: Tensor, odds: Tensor, fpir: float, config: ContaminationConfig
) -> Tensor:
    """A mask of the background texts that the packaged model's log-odds give away.

    The packaged examples show how abuse scores, and the packaged harmless texts where a match
    begins. Neither changes with teaching, so nor does this.
    """
    doubtful = background & ~data.corrected
    examples, harmless = (
        odds[data.packaged & side] for side in (data.is_example, ~data.is_example)
    )
    if not (doubtful.any() and len(examples) and len(harmless)):
        return torch.zeros_like(background)
    hidden = _count_hidden(odds[doubtful], examples, harmless, config)
    lowest = threshold = harmless.quantile(1 - fpir)
    for _ in range(4):  # only the part of it that passes the threshold is set aside
        count = int(hidden * (examples > threshold).float().mean())
        share = count / int(background.sum())
        threshold = odds[background].quantile(max((1 - share) * (1 - fpir), 0)).maximum(lowest)
    return _highest(odds, doubtful, count) & (odds > lowest)


def _count_hidden(
    doubtful: Tensor, examples: Tensor, harmless: Tensor, config: ContaminationConfig
) -> Tensor:
    """Half of the hidden abuse outscores the median example, and few harmless texts do.

    That fails where ordinary traffic is itself rough, so each rough text past `most` takes one
    off the count, unless the abuse that was counted explains most of them.
    """
    apparent = 2 * (doubtful > examples.median()).sum()
    rough = (doubtful > harmless.quantile(config.rough)).sum()
    excess = (rough - config.most * len(doubtful)).clamp(min=0)
    low, high = config.explained
    trust = ((apparent / rough.clamp(min=1) - low) / (high - low)).clamp(0, 1)
    return torch.maximum(apparent - excess, trust * apparent)


def _highest(scores: Tensor, among: Tensor, count: int) -> Tensor:
    rows = scores.masked_fill(~among, -math.inf).topk(min(count, len(scores))).indices
    return torch.zeros_like(among).index_fill(0, rows, True) & among


def find_contamination(
    data: Data,
    background: Tensor,
    look: Callable[[Tensor, bool], Look],
    fpir: float,
    config: ContaminationConfig,
) -> Tensor:
    """A mask of the background texts to set aside. Those that a person confirmed never are.

    `look` takes a weight for each text, and whether to use all the evidence or the quickest.
    """
    doubtful, nothing = background & ~data.corrected, torch.zeros_like(background)
    # Near-copies of examples are set aside already, so what is left is like the examples with none.
    examples = data.is_example & data.typical & (data.weight == 1) & (data.distinct > 1)[data.label]
    examples &= ~data.starter_classes[data.label]
    count = int(background.sum())
    if examples.sum() < 3 or count < 100:
        return nothing

    def highest(scores: Tensor, share: float) -> Tensor:
        return _highest(scores, doubtful, round(share * count))

    # Corrected examples lie at their class's edge, and would make its ordinary neighbours suspects.
    lacking = data.per_class(data.weight * data.typical).round() < 2
    weight = data.weight * (background | (data.is_example & (data.typical | lacking[data.label])))
    # Contamination blurs the models that would expose it, so they are fitted without the likeliest.
    scores, mu = look(weight * ~highest(look(weight, False).scores, config.most), True)

    # Only the part of it that passes the threshold can be told from ordinary texts.
    whole = min(_estimate(scores[doubtful], scores[examples], count, config), config.most)
    recall = 1.0  # from below, it would stall at a threshold that lies among the hidden texts
    for _ in range(8):
        threshold = scores[background].quantile(max(1 - whole * recall - fpir * (1 - whole), 0))
        recall = float((scores[examples] > threshold).float().mean())
    share = whole * recall
    error = math.sqrt(share / count + share**2 / max(recall * int(examples.sum()), 1))
    share -= config.caution * (1 - recall) * error
    if share <= config.tolerated * fpir:
        return nothing
    high = scores > scores[examples].median()
    mingled = _mingled(data, mu, weight > 0, high & doubtful, high & examples, config)
    certain = 2 * mingled / count * recall
    return highest(scores, share) if certain > config.tolerated * fpir else nothing


def _estimate(doubtful: Tensor, examples: Tensor, count: int, config: ContaminationConfig) -> float:
    """The ratio where only the very best examples score, and hard ordinary texts add nothing."""
    from scipy.optimize import nnls  # a worker never needs its 25 MB

    def ratios_at(shares: Tensor) -> Tensor:
        return (doubtful[:, None] > examples.quantile(1 - shares)).sum(0) / count / shares

    median, deviant = doubtful.quantile(torch.tensor([0.5, 0.84]))
    clear = examples.quantile(1 - config.further) > median + config.clear * (deviant - median)
    further = float(ratios_at(torch.tensor([config.further])))
    if clear and further <= config.most:
        return further
    shares = torch.linspace(0.1, 0.5, 9)
    ratios = ratios_at(shares)
    terms, trust = torch.stack([shares**0, shares**config.rise], 1), shares.sqrt()
    flat = float(nnls(terms * trust[:, None], ratios * trust)[0][0])
    told = ratios[-1] <= min(flat / config.least_part, config.overlap)
    return min(flat, further) if told else 0.0


def _mingled(
    data: Data,
    mu: Tensor,
    used: Tensor,
    suspects: Tensor,
    examples: Tensor,
    config: ContaminationConfig,
) -> float:
    """A low estimate of how many suspects have examples around them, as an example has.

    A related topic scores high too, but its texts lie among each other.
    """
    ranks = torch.arange(1, config.neighbours + 1).rsqrt()

    def company(texts: Tensor) -> Tensor:
        rows = evenly(texts.nonzero()[:, 0], config.max_compared)
        others = used & (data.group[rows, None] != data.group)
        nearest = (mu[rows] @ mu.T).masked_fill_(~others, -1).topk(config.neighbours).indices
        return data.is_example[nearest].float() @ ranks

    if not (suspects.any() and examples.any()):
        return 0.0
    usual = company(examples)
    passing = [
        float((each >= usual.quantile(0.35)).float().mean()) for each in (company(suspects), usual)
    ]
    found = passing[0] * int(suspects.sum())
    return (found - math.sqrt(found)) / passing[1] if found > 1 else 0.0
