"""Thresholds and sharpness, from out-of-fold scores."""

import math

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.data import Data
from holue_gallery.model.length import LengthConfig, LengthCorrection, Tails
from holue_gallery.probes import Probes
from holue_gallery.report import MIN_BACKGROUND

SHARPNESSES = torch.logspace(math.log10(3), math.log10(300), 21)


class ThresholdConfig(Constants):
    tail: float = 0.1  # the share of scores that an exponential tail is fitted to
    normal_tail: float = 0.3
    min_spans: int = 200
    min_usual_tokens: float = 48.0
    # The starter's weights have seen long texts, so a long window is doubted far less there.
    starter_window_hold: float = 0.15
    highest: float = 0.97  # an example always matches itself


def _tail(scores: Tensor, share: float) -> tuple[float, float]:
    """Where the top scores begin, and their mean excess over that."""
    top = scores.topk(min(len(scores), max(2, round(share * len(scores))) + 1)).values
    excess = float((top[:-1] - top[-1]).sum())
    return float(top[-1]), (excess + 3 * 0.04) / (len(top) + 2)  # 0.04 is usual


def _normal_tail(scores: Tensor, share: float) -> tuple[float, float]:
    """The centre and spread of the normal distribution whose top best fits these scores' top."""
    top = scores.topk(max(round(share * len(scores)), 3)).values
    z = -torch.special.ndtri((torch.arange(len(top)) + 0.5) / len(scores))
    spread = max(float((z - z.mean()) @ top / (z - z.mean()).square().sum()), 0.01)
    return float((top - spread * z).mean()), spread


def exceeded_by(scores: Tensor, share: float, config: ThresholdConfig) -> float:
    """The value that this share of new scores would exceed; too few scores are extrapolated."""
    rank = share * (len(scores) + 1)
    if rank < 3 and share < config.tail:
        start, scale = _tail(scores, config.tail)
        return start + scale * math.log(config.tail / share)
    ranked = scores.sort(descending=True).values
    above = min(max(int(rank), 1), len(ranked))
    return float(ranked[above - 1].lerp(ranked[min(above, len(ranked) - 1)], rank % 1))


def fit_thresholds(
    data: Data,
    classes: Tensor,
    scores: Tensor,
    ordinary: Tensor,
    floors: Tensor,
    fpir: float,
    reads_words: bool,
    window_hold: float,
    config: ThresholdConfig,
    length: LengthConfig,
) -> tuple[float, LengthCorrection]:
    """The shared threshold and length correction that together accept `fpir` of ordinary texts.

    `classes` and `scores` are each probe's best few.
    """
    probes, top = data.probes, scores[:, 0]
    # A background may lack what is harmless but hard, such as jargon or long posts. If there are
    # packaged texts, the target holds on them too, and they show how length raises scores.
    packaged = data.packaged & ~data.is_example & (data.weight > 0)
    samples = [ordinary, packaged] if packaged.sum() >= MIN_BACKGROUND else [ordinary]
    ordinary = samples[-1]
    windows = top[ordinary[probes.owner] & ~probes.is_span]
    spans = top[ordinary[probes.owner] & probes.is_span]
    if not (enough := len(spans) >= config.min_spans):
        spans = torch.cat([spans, 0.8 * windows])  # spans vary about that much less
    centre, spread = _normal_tail(spans, config.normal_tail)
    usual = max(float(data.tokens[ordinary].float().quantile(0.98)), config.min_usual_tokens)
    if enough:
        alone = LengthCorrection(Tails(0, centre, spread, fpir, usual), length)
        centre += _overspending(probes, top, ordinary, alone, config)
    threshold, usable = exceeded_by(windows, fpir, config), top
    if (floors < threshold).any():
        # A score under its class's floor is rejected anyway, and leaves the budget to the others.
        usable = scores.masked_fill(scores < floors[classes], 0).amax(1)
    scale = _tail(windows, config.tail)[1]
    # A span's words are read without their context, so one odd sentence scores as it would alone.
    span_scale = scale if reads_words else 0.0
    for _ in range(3):  # the spans' offset is from the threshold, which in turn depends on it
        tails = Tails(scale, centre - threshold, spread, fpir, usual, span_scale, window_hold)
        correction = LengthCorrection(tails, length)
        corrected = usable - correction.shift(probes)
        best = corrected[probes.best(corrected)]
        threshold = max(exceeded_by(best[each], fpir, config) for each in samples)
    return min(threshold, config.highest), correction


def _overspending(
    probes: Probes, top: Tensor, ordinary: Tensor, length: LengthCorrection, config: ThresholdConfig
) -> float:
    """How much higher spans must score to keep to their share. Words give them a heavy tail."""
    excess = (top - length.shift(probes)).masked_fill(~probes.is_span, -math.inf)
    excess = excess[probes.best(excess)][ordinary]
    allowed = length.tails.fpir * length.config.span_share * len(excess)
    excess = excess[excess.isfinite()]
    return max(exceeded_by(excess, min(allowed / len(excess), 0.5), config), 0)


def fit_sharpness(margins: Tensor, truth: Tensor, weight: Tensor) -> float:
    """The one that makes the truth likeliest. `truth` is 0 for unknown, else the rank from 1."""
    logits = SHARPNESSES[:, None, None] * torch.nn.functional.pad(margins, (1, 0))
    likelihood = logits.log_softmax(2)[:, torch.arange(len(truth)), truth]
    return float(SHARPNESSES[(likelihood @ weight).argmax()])
