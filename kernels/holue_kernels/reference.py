"""The torch twin of the fused kernel, and the default on a CPU."""

import math

import torch
from torch import Tensor

from holue_kernels import vmf
from holue_kernels.types import TOP, Prior, Scores

MAX_CELLS = 1 << 22  # of the batch × K matrix at a time


def score(
    mu: Tensor, kappa: Tensor, shift: Tensor, prototypes: Tensor, thresholds: Tensor, prior: Prior
) -> Scores:
    rows = max(1, MAX_CELLS // len(prototypes))
    prototypes = prototypes.to(thresholds.dtype)
    pieces = [
        _score(m.to(thresholds.dtype) @ prototypes.T, k, s, thresholds, prior, mu.shape[1])
        for m, k, s in zip(mu.split(rows), kappa.split(rows), shift.split(rows), strict=True)
    ]
    return Scores(*map(torch.cat, zip(*pieces, strict=True)))


def _score(
    cosines: Tensor, kappa: Tensor, shift: Tensor, thresholds: Tensor, prior: Prior, d: int
) -> Scores:
    count = cosines.shape[1]
    margins = cosines - thresholds
    logits = prior.sharpness * (margins - shift[:, None])
    log_p = torch.nn.functional.pad(logits, (1, 0)).log_softmax(1)
    log_unknown, log_known = log_p[:, 0], log_p[:, 1:]

    best = margins.new_empty((len(margins), min(TOP, count)), dtype=torch.long)
    for rank in range(best.shape[1]):  # unlike topk, argmax settles ties by index
        best[:, rank] = margins.argmax(1)
        margins.scatter_(1, best[:, rank, None], -math.inf)
    top = cosines.gather(1, best)

    beta = prior.unknown_share
    peak = (vmf.log_peak(kappa.double(), d) + vmf.log_area(d)).to(cosines.dtype)
    gallery_peak = vmf.log_peak_at(prior.gallery_kappa, d)
    return Scores(
        classes=best,
        cosines=top,
        log_likelihoods=gallery_peak + prior.gallery_kappa * (top - 1),
        posteriors=log_known.gather(1, best).exp(),
        unknown=log_unknown.exp(),
        kl1=(log_known.exp() * (log_known - math.log((1 - beta) / count))).sum(1),
        kl2=log_unknown.exp() * (log_unknown - math.log(beta) + peak),
    )
