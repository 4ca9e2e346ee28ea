"""The torch twin of the fused kernel, and the default on a CPU."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from holue_kernels import vmf
from holue_kernels.types import TOP, Prior, Scores

CELLS = 1 << 20  # of the batch × K matrix at a time, so that they stay in the processor's cache
ROWS = 512  # at least, if the batch has them: each piece of it reads all the prototypes
RUN = 32  # classes


class _Summary(NamedTuple):
    """Of some classes. A logit is the sharpness times a margin less the `peak`."""

    best: Tensor
    cosines: Tensor
    peak: Tensor  # the best margin
    mass: Tensor  # the sum of the logits' exponentials
    moment: Tensor  # and of those times the logits


def score(
    mu: Tensor,
    kappa: Tensor,
    shift: Tensor,
    prototypes: Tensor,
    thresholds: Tensor,
    prior: Prior,
    bias: Tensor | None = None,
) -> Scores:
    (count, d), beta, sharpness = prototypes.shape, prior.unknown_share, prior.sharpness
    rows = max(ROWS, CELLS // count)
    pieces = mu.to(thresholds.dtype).split(rows)
    biases = [None] * len(pieces) if bias is None else bias.split(rows)
    summaries = [
        _over_blocks(piece, its_bias, prototypes, thresholds, sharpness)
        for piece, its_bias in zip(pieces, biases, strict=True)
    ]
    best, top, peak, mass, moment = map(torch.cat, zip(*summaries, strict=True))

    shares = ((top - thresholds[best] - peak[:, None]) * sharpness).exp()
    odds = sharpness * (peak - shift) + mass.log()  # of any class, against unknown
    log_unknown, log_best = logsigmoid(-odds), logsigmoid(odds) - mass.log()
    density = (vmf.log_peak(kappa.double(), d) + vmf.log_area(d)).to(top.dtype)
    return Scores(
        classes=best,
        cosines=top,
        log_likelihoods=vmf.log_peak_at(prior.gallery_kappa, d) + prior.gallery_kappa * (top - 1),
        posteriors=log_best.exp()[:, None] * shares,
        unknown=log_unknown.exp(),
        kl1=log_best.exp() * (moment + mass * (log_best - math.log((1 - beta) / count))),
        kl2=log_unknown.exp() * (log_unknown - math.log(beta) + density),
    )


def _over_blocks(
    mu: Tensor, bias: Tensor | None, prototypes: Tensor, thresholds: Tensor, sharpness: float
) -> _Summary:
    size, blocks = CELLS // max(len(mu), 1), []
    for first in range(0, len(prototypes), size):
        cosines = mu @ prototypes[first : first + size].to(mu.dtype).T
        if bias is not None:
            cosines += bias[:, first : first + size]
        blocks.append(_summarise(cosines, thresholds[first : first + size], sharpness))
        blocks[-1].best.add_(first)
    if len(blocks) == 1:
        return blocks[0]
    best, cosines, peaks, masses, moments = map(torch.column_stack, zip(*blocks, strict=True))
    places, peak = _largest(cosines - thresholds[best]), peaks.amax(1)
    drop = (peaks - peak[:, None]) * sharpness
    mass, moment = ((x * drop.exp()).sum(1) for x in (masses, moments + masses * drop))
    return _Summary(best.gather(1, places), cosines.gather(1, places), peak, mass, moment)


def _summarise(cosines: Tensor, thresholds: Tensor, sharpness: float) -> _Summary:
    """It overwrites `cosines`."""
    margins = cosines - thresholds
    best = _largest(margins)
    top, peak = cosines.gather(1, best), margins.gather(1, best[:, :1])
    logits = margins.sub_(peak).mul_(sharpness)  # in this order, which loses less
    weights = torch.exp(logits, out=cosines)
    return _Summary(best, top, peak[:, 0], weights.sum(1), weights.mul_(logits).sum(1))


def _largest(values: Tensor) -> Tensor:
    """The columns of each row's TOP largest; of equals, the first. `topk` settles no ties.

    They lie in the runs with the largest maxima, and a maximum is far quicker than its place.
    """
    count = values.shape[1]
    if count <= (TOP + 1) * RUN:
        left, best = values.clone(), []
        for _ in range(min(TOP, count)):
            best.append(left.argmax(1, keepdim=True))
            left.scatter_(1, best[-1], -math.inf)
        return torch.cat(best, 1)
    runs = _largest(values.unfold(1, RUN, RUN).amax(2)).sort(1).values
    steps = torch.arange(RUN, device=values.device)
    tail = (count // RUN * RUN + steps[: count % RUN]).expand(len(values), -1)
    columns = torch.cat([(runs[:, :, None] * RUN + steps).flatten(1), tail], 1)
    return columns.gather(1, _largest(values.gather(1, columns)))
