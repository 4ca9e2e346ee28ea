"""The torch twin of the fused kernel, and the default on a CPU."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from holue_kernels import vmf
from holue_kernels.types import TOP, Prior, Scores

MAX_CELLS = 1 << 23  # of the batch × K matrix at a time
RUN = 32  # classes


def score(
    mu: Tensor,
    kappa: Tensor,
    shift: Tensor,
    prototypes: Tensor,
    thresholds: Tensor,
    prior: Prior,
    d: int,
) -> Scores:
    rows = max(1, MAX_CELLS // len(prototypes))
    prototypes = prototypes.to(thresholds.dtype)
    pieces = [
        _score(m.to(thresholds.dtype) @ prototypes.T, k, s, thresholds, prior, d)
        for m, k, s in zip(mu.split(rows), kappa.split(rows), shift.split(rows), strict=True)
    ]
    return Scores(*map(torch.cat, zip(*pieces, strict=True)))


def _score(
    cosines: Tensor, kappa: Tensor, shift: Tensor, thresholds: Tensor, prior: Prior, d: int
) -> Scores:
    """It overwrites `cosines`."""
    count, beta = cosines.shape[1], prior.unknown_share
    margins = cosines - thresholds
    best = _largest(margins)
    top, peak = cosines.gather(1, best), margins.gather(1, best[:, :1])

    # Against the best class's, and subtracted before the sharpness scales them.
    logits = margins.sub_(peak).mul_(prior.sharpness)
    weights = torch.exp(logits, out=cosines)
    shares, mass = weights.gather(1, best), weights.sum(1)
    moment = weights.mul_(logits).sum(1)
    odds = prior.sharpness * (peak[:, 0] - shift) + mass.log()  # of any class, against unknown
    log_unknown, log_best = logsigmoid(-odds), logsigmoid(odds) - mass.log()

    density = (vmf.log_peak(kappa.double(), d) + vmf.log_area(d)).to(cosines.dtype)
    return Scores(
        classes=best,
        cosines=top,
        log_likelihoods=vmf.log_peak_at(prior.gallery_kappa, d) + prior.gallery_kappa * (top - 1),
        posteriors=log_best.exp()[:, None] * shares,
        unknown=log_unknown.exp(),
        kl1=log_best.exp() * (moment + mass * (log_best - math.log((1 - beta) / count))),
        kl2=log_unknown.exp() * (log_unknown - math.log(beta) + density),
    )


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
