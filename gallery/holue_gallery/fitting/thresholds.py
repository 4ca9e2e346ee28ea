"""Thresholds and sharpness, from out-of-fold scores."""

import math

import torch
from torch import Tensor

from holue_gallery.fitting.data import Data
from holue_gallery.fitting.folds import Folds
from holue_gallery.model.handicap import Handicap

TAIL = 0.1  # the share of scores that an exponential tail is fitted to
NORMAL_TAIL = 0.3
BLOCK_SHARE = 0.2  # of the target FPIR, that may be blocked
MIN_BLOCK_MARGIN = 0.02
MIN_SPANS = 200
MIN_USUAL_TOKENS = 48.0
MAX_THRESHOLD = 0.97  # an example always matches itself
MIN_TIGHT = 0.8  # a class's mean score on its own examples, from which it gets a floor
FLOOR_SPREADS = 5
MIN_SPREAD = 0.05
SHARPNESSES = torch.logspace(math.log10(3), math.log10(300), 21)


def tail(scores: Tensor) -> tuple[float, float]:
    """Where the top scores begin, and their mean excess over that."""
    top = scores.topk(min(len(scores), max(2, round(TAIL * len(scores))) + 1)).values
    excess = float((top[:-1] - top[-1]).sum())
    return float(top[-1]), (excess + 3 * 0.04) / (len(top) + 2)  # 0.04 is usual


def _normal_tail(scores: Tensor) -> tuple[float, float]:
    """The centre and spread of the normal distribution whose top best fits these scores' top."""
    top = scores.topk(max(round(NORMAL_TAIL * len(scores)), 3)).values
    z = -torch.special.ndtri((torch.arange(len(top)) + 0.5) / len(scores))
    spread = max(float((z - z.mean()) @ top / (z - z.mean()).square().sum()), 0.01)
    return float((top - spread * z).mean()), spread


def exceeded_by(scores: Tensor, share: float) -> float:
    """The value that this share of new scores would exceed; too few scores are extrapolated."""
    rank = share * (len(scores) + 1)
    if rank < 3 and share < TAIL:
        start, scale = tail(scores)
        return start + scale * math.log(TAIL / share)
    ranked = scores.sort(descending=True).values
    above = min(max(int(rank), 1), len(ranked))
    return float(ranked[above - 1].lerp(ranked[min(above, len(ranked) - 1)], rank % 1))


def class_floors(data: Data, own: Tensor) -> tuple[Tensor, Tensor]:
    """For each class, a score far below any of its own, and one just below most of them.

    The first is above the shared threshold only for a tight class, such as one campaign.
    """
    known = own.isfinite().float()
    count = data.per_class(known)
    own = own.nan_to_num()
    mean = data.per_class(own) / count.clamp(min=1)
    squares = data.per_class(known * (own - mean[data.label]) ** 2)
    spread = (squares / (count - 1).clamp(min=1)).sqrt()
    cautious = (spread**2 + 0.1**2 / count.clamp(min=1)).sqrt().clamp(min=MIN_SPREAD)
    far = torch.where((count > 2) & (mean > MIN_TIGHT), mean - FLOOR_SPREADS * cautious, -1)
    return far, mean - 2 * spread.clamp(min=0.01)


def fit_thresholds(
    data: Data, folds: Folds, ordinary: Tensor, floors: Tensor, fpir: float
) -> tuple[float, Handicap]:
    """The shared threshold and the handicap that together accept `fpir` of the ordinary texts."""
    probes, top = data.probes, folds.cosines[:, 0]
    windows = top[ordinary[probes.owner] & ~probes.is_span]
    spans = top[ordinary[probes.owner] & probes.is_span]
    if len(spans) < MIN_SPANS:
        spans = torch.cat([spans, 0.8 * windows])  # spans vary about that much less
    centre, spread = _normal_tail(spans)
    usual = max(float(data.tokens[ordinary].float().quantile(0.98)), MIN_USUAL_TOKENS)
    threshold, usable = exceeded_by(windows, fpir), top
    if (floors < threshold).any():
        # A score under its class's floor is rejected anyway, and leaves the budget to the others.
        usable = folds.cosines.masked_fill(folds.cosines < floors[folds.classes], 0).amax(1)
    for _ in range(3):  # the spans' offset is from the threshold, which in turn depends on it
        handicap = Handicap(tail(windows)[1], centre - threshold, spread, fpir, usual)
        scores = usable - handicap.shift(probes)
        threshold = exceeded_by(scores[probes.best(scores)][ordinary], fpir)
    return min(threshold, MAX_THRESHOLD), handicap


def fit_sharpness(margins: Tensor, truth: Tensor, weight: Tensor) -> float:
    """The one that makes the truth likeliest. `truth` is 0 for unknown, else the rank from 1."""
    logits = SHARPNESSES[:, None, None] * torch.nn.functional.pad(margins, (1, 0))
    likelihood = logits.log_softmax(2)[:, torch.arange(len(truth)), truth]
    return float(SHARPNESSES[(likelihood @ weight).argmax()])
