"""The null model, the shared threshold and the sharpness, from out-of-fold scores."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.fit.data import Data
from holue_gallery.model.null import SPAN_SHARE, NullModel
from holue_gallery.probes import Probes
from holue_gallery.report import MIN_BACKGROUND

SHARPNESSES = torch.logspace(math.log10(3), math.log10(300), 21)
TAIL = 0.1  # the share of scores that an exponential tail is fitted to
LEAST_USUAL_TOKENS = 48.0
HIGHEST = 0.97  # of thresholds, so that an example matches itself
OWN_SHARE = 0.5  # of the target: the starter's harmless texts that an admin's classes may match
PRETRAINED_HOLD = 0.15  # the starter's weights have seen long windows


def _tail(scores: Tensor) -> tuple[float, float]:
    """Where the top scores begin, and their mean excess over that."""
    top = scores.topk(min(len(scores), max(2, round(TAIL * len(scores))) + 1)).values
    excess = float((top[:-1] - top[-1]).sum())
    return float(top[-1]), (excess + 3 * 0.04) / (len(top) + 2)  # 0.04 is usual


def exceeded_by(scores: Tensor, share: float) -> float:
    """The value that this share of new scores would exceed; too few scores are extrapolated."""
    rank = share * (len(scores) + 1)
    ranked = scores.sort(descending=True).values
    if rank < 3 and share < TAIL:
        start, scale = _tail(scores)
        seen = ranked[min(math.ceil(rank), len(ranked) - 1)]  # a few hard texts are not in the tail
        return max(start + scale * math.log(TAIL / share), float(seen))
    # Its neighbours share in it, or one text that crossed the threshold would move it by a jump.
    places = torch.arange(1, len(scores) + 1)
    weights = (1 - (places - rank).abs() / math.sqrt(max(rank, 1))).clamp(min=1e-12)
    return float(weights @ ranked / weights.sum())


def null_samples(data: Data, ordinary: Tensor) -> list[Tensor]:
    """The texts that a rate of false alarms must hold on: the ordinary ones, then any packaged.

    A background may lack what is harmless but hard, such as jargon, which the packaged texts have.
    """
    packaged = data.packaged & ~data.is_example & (data.weight > 0)
    return [ordinary, packaged] if packaged.sum() >= MIN_BACKGROUND else [ordinary]


class Thresholds(NamedTuple):
    shared: float
    of_classes: Tensor  # K: that, or in a starter more
    null: NullModel


class _Candidates(NamedTuple):
    """Each probe's best few classes, and their scores less the null model's shift."""

    probes: Probes
    classes: Tensor
    scores: Tensor

    def reached(self, values: Tensor, sample: Tensor, share: float) -> float:
        """Given a value for each candidate: what a text's highest exceeds, in this share."""
        best = values.amax(1)
        return exceeded_by(best[self.probes.best(best)][sample], share)


def fit_thresholds(
    data: Data, classes: Tensor, scores: Tensor, samples: list[Tensor], floors: Tensor, fpir: float
) -> Thresholds:
    """Those that accept `fpir` of each sample, at most. `classes` are each probe's best few."""
    if (data.packaged & samples[-1]).any() and data.starter_classes.any():
        return _of_a_starter(data, classes, scores, samples, floors, fpir)
    null = _fit_null(data, scores[:, 0], samples[-1], fpir)
    found = _Candidates(data.probes, classes, scores - null.shift(data.probes)[:, None])
    shared = max(found.reached(found.scores, each, fpir) for each in samples)
    if (floors < shared).any():
        # A score under its class's floor is rejected anyway, and leaves the allowance to others.
        usable = found.scores.masked_fill(scores < floors[classes], -1)
        shared = max(found.reached(usable, each, fpir) for each in samples)
    shared = min(shared, HIGHEST)
    return Thresholds(shared, torch.full_like(floors, shared), null)


def _of_a_starter(
    data: Data, classes: Tensor, scores: Tensor, samples: list[Tensor], floors: Tensor, fpir: float
) -> Thresholds:
    """The starter's classes and texts set the null model, and the lowest thresholds.

    So neither the draw of a background nor an admin's class moves those. Packaged texts are no
    traffic, so on them the two sorts of class need not share an allowance.
    """
    packaged, pretrained = data.packaged & samples[-1], data.starter_classes
    null = _fit_null(data, _among(scores, pretrained[classes]).amax(1), packaged, fpir)
    found = _Candidates(data.probes, classes, scores - null.shift(data.probes)[:, None])
    shared = found.reached(_among(found.scores, pretrained[classes]), packaged, fpir)
    own = found.reached(_among(found.scores, ~pretrained[classes]), packaged, OWN_SHARE * fpir)
    thresholds = torch.where(pretrained, shared, max(own, shared))
    if (samples[0] & ~packaged).any():
        thresholds += _rises(found, thresholds.maximum(floors), samples[0], fpir)
    return Thresholds(min(shared, HIGHEST), thresholds.clamp(max=HIGHEST), null)


def _among(scores: Tensor, counted: Tensor) -> Tensor:
    """In place of the others, the last candidate's, which no unlisted class exceeds."""
    return scores.where(counted, scores.amin(1, keepdim=True))


def _rises(found: _Candidates, thresholds: Tensor, ordinary: Tensor, fpir: float) -> Tensor:
    """Of thresholds that let too much through. A class with no false alarms keeps its own."""
    margins = found.scores - thresholds[found.classes]
    is_alarm = (margins > 0) & ordinary[found.probes.owner, None]
    alarms = found.classes[is_alarm].bincount(minlength=len(thresholds))
    blame = (alarms / alarms.max().clamp(min=1)).sqrt()
    needed = torch.where(is_alarm, margins / blame[found.classes], margins)
    return blame * max(found.reached(needed, ordinary, fpir), 0)


def _fit_null(data: Data, scores: Tensor, ordinary: Tensor, fpir: float) -> NullModel:
    probes = data.probes
    windows = scores[ordinary[probes.owner] & ~probes.is_span]
    usual = max(float(data.tokens[ordinary].float().quantile(0.98)), LEAST_USUAL_TOKENS)
    hold = PRETRAINED_HOLD if data.starter_classes.any() else 1.0
    null = NullModel(_tail(windows)[1], 0.0, usual, hold)
    spans = (scores - null.shift(probes)).masked_fill(~probes.is_span, -math.inf)
    best = spans[probes.best(spans)][ordinary]
    best = best[best.isfinite()]
    if len(best) < MIN_BACKGROUND:  # then they are presumed to score as windows do
        best = windows
    offset = exceeded_by(best, SPAN_SHARE * fpir) - exceeded_by(windows, fpir)
    return null._replace(span_offset=offset)


def fit_sharpness(margins: Tensor, truth: Tensor, weight: Tensor) -> float:
    """The one that makes the truth likeliest. `truth` is 0 for unknown, else the rank from 1."""
    logits = SHARPNESSES[:, None, None] * torch.nn.functional.pad(margins, (1, 0))
    likelihood = logits.log_softmax(2)[:, torch.arange(len(truth)), truth]
    return float(SHARPNESSES[(likelihood @ weight).argmax()])
