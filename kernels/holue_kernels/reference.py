"""The torch twin of the fused kernel, and the default on a CPU."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from holue_kernels import vmf
from holue_kernels.products import linear
from holue_kernels.types import TOP, Prior, Scores

CELLS = 1 << 20  # of the batch × K matrix at a time, so that they stay in the processor's cache
ROWS = 512  # at least, if the batch has them: each piece of it reads all the prototypes
RUN = 32  # classes
FEW = 16  # classes, which are sooner sorted than searched


class _Summary(NamedTuple):
    """Of some classes. A logit is the sharpness times a margin less the best margin."""

    best: Tensor
    margins: Tensor  # of the best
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
    summary = _summarise(mu.to(thresholds.dtype), bias, prototypes, thresholds, sharpness)
    best, margins, mass, moment = summary
    cosines, peak, log_mass = margins + thresholds.take(best), margins[:, 0], mass.log()

    odds = log_mass.add(peak - shift, alpha=sharpness)  # of any class, against unknown
    log_unknown, log_best = logsigmoid(-odds), logsigmoid(odds) - log_mass
    log_posteriors = log_best[:, None].add(margins - peak[:, None], alpha=sharpness)
    unknown = log_unknown.exp()
    density = vmf.log_peak(kappa.double(), d) + (vmf.log_area(d) - math.log(beta))
    return Scores(
        classes=best,
        cosines=cosines,
        log_likelihoods=vmf.log_peak_at(prior.gallery_kappa, d)
        + prior.gallery_kappa * (cosines - 1),
        posteriors=log_posteriors.exp(),
        unknown=unknown,
        kl1=log_best.exp() * moment.addcmul(mass, log_best - math.log((1 - beta) / count)),
        kl2=unknown * (log_unknown + density.to(unknown.dtype)),
    )


def _summarise(
    mu: Tensor, bias: Tensor | None, prototypes: Tensor, thresholds: Tensor, sharpness: float
) -> _Summary:
    """A matrix that is too large is cut into pieces of the batch, and those into blocks."""
    batch, count = len(mu), len(prototypes)
    if batch * count <= CELLS:
        return _of_block(mu, bias, prototypes, thresholds, sharpness)
    rows = max(ROWS, CELLS // count)
    if batch > rows:
        pieces = mu.split(rows)
        biases = [None] * len(pieces) if bias is None else bias.split(rows)
        summaries = [
            _summarise(piece, its_bias, prototypes, thresholds, sharpness)
            for piece, its_bias in zip(pieces, biases, strict=True)
        ]
        return _Summary(*map(torch.cat, zip(*summaries, strict=True)))
    size, blocks = CELLS // batch, []
    for first in range(0, count, size):
        some = slice(first, first + size)
        its_bias = None if bias is None else bias[:, some]
        block = _of_block(mu, its_bias, prototypes[some], thresholds[some], sharpness)
        blocks.append(block._replace(best=block.best + first))
    return _merged(blocks, sharpness)


def _of_block(
    mu: Tensor, bias: Tensor | None, prototypes: Tensor, thresholds: Tensor, sharpness: float
) -> _Summary:
    cosines = linear(mu, prototypes.to(mu.dtype))
    if bias is not None:
        cosines += bias
    margins = cosines.sub_(thresholds)
    best = _largest(margins)
    top = margins.gather(1, best)
    # The logits in bits, since torch's exp2 is several times as quick as its exp.
    bits = margins.sub_(top[:, :1]).mul_(sharpness / math.log(2))  # this order loses less
    weights = bits.exp2()
    return _Summary(best, top, weights.sum(1), weights.mul_(bits).sum(1) * math.log(2))


def _merged(blocks: list[_Summary], sharpness: float) -> _Summary:
    best, margins, masses, moments = map(torch.column_stack, zip(*blocks, strict=True))
    peaks = torch.column_stack([block.margins[:, 0] for block in blocks])
    drops = (peaks - peaks.amax(1, keepdim=True)) * sharpness
    mass = (masses * drops.exp()).sum(1)
    moment = ((moments + masses * drops) * drops.exp()).sum(1)
    places = _largest(margins)
    return _Summary(best.gather(1, places), margins.gather(1, places), mass, moment)


def _largest(values: Tensor) -> Tensor:
    """The columns of each row's TOP largest; of equals, the first. `topk` settles no ties.

    A maximum is far quicker to find than its place. So a row is cut into runs, and each turn
    searches only the run with the largest maximum.
    """
    batch, count = values.shape
    if count <= FEW:
        return values.argsort(dim=1, descending=True, stable=True)[:, :TOP]
    filler = values.new_full((batch, -count % RUN), -math.inf)
    runs = torch.cat([values, filler], 1).view(-1, RUN)  # of all the rows
    per_row = math.ceil(count / RUN)
    maxima = runs.amax(1)
    by_row = maxima.view(batch, per_row)
    firsts = torch.arange(0, len(runs), per_row, device=values.device)
    best = []
    for _ in range(TOP):
        within_row = by_row.argmax(1)
        run = firsts + within_row
        searched = runs.index_select(0, run)
        place = searched.argmax(1)
        best.append(place.add(within_row, alpha=RUN))
        searched.scatter_(1, place[:, None], -math.inf)
        runs.index_copy_(0, run, searched)
        maxima.index_copy_(0, run, searched.amax(1))
    return torch.stack(best, 1)
