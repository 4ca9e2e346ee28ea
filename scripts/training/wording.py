"""The starter's word evidence: a regression on hashed n-grams for each class."""

from collections.abc import Sequence

import numpy as np
import torch

from holue_gallery.evidence.starter import HARMFUL
from holue_gallery.ngram_regression import NgramRegression, Problems, places_of, solve
from holue_gallery.words.ngrams import Ngrams
from holue_gallery.words.splitting import SplitTexts
from training.tuning import Targets

KEPT_NGRAMS = 180_000
CALIBRATING = 12  # one text in so many sets the regressions' scale, and does not train them
STRENGTH, STEPS = 0.5, 30


def ngrams_of(texts: Sequence[str]) -> Ngrams:
    split = SplitTexts(texts)
    return Ngrams.of(split, split.starts[:-1], split.starts[1:])


def train_words(texts: Sequence[str], targets: Targets) -> NgramRegression:
    """Each class's log-odds mix its own regression with one of any harmful class against none."""
    ngrams, aside = ngrams_of(texts), np.arange(len(texts)) % CALIBRATING == 0
    seen = ngrams.unweighted().by_bucket(targets.weight.numpy())
    buckets = np.flatnonzero(seen > 1)
    ngrams = ngrams.within(places_of(buckets), len(buckets) + 1)

    in_class = (targets.chances >= 0.5) | targets.some_of
    certainty = targets.known + targets.some_of / targets.some_of.sum(1, keepdim=True).clamp(min=1)
    is_harmful = in_class[:, HARMFUL].any(1)
    questions = [(is_harmful, is_harmful | targets.known[:, HARMFUL].all(1))]
    questions += zip(in_class.T, certainty.T, strict=True)
    columns = []
    for positive, counted in questions:
        counts = (targets.weight * counted).numpy() * ~aside
        columns.append(solve(ngrams, _balanced(positive.numpy(), counts), STEPS)[0])
    found = np.hstack(columns)

    use = np.square(found[:-1]).sum(1) * seen[buckets]
    dropped, kept = np.split(use.argsort(), [max(len(use) - KEPT_NGRAMS, 0)])
    found[dropped], kept = 0, np.sort(kept)
    rows = np.flatnonzero(aside)
    shared, own, bias = _calibrated(ngrams.take(rows).by_row(found), targets, rows.tolist())
    weights = shared * found[:, :1] + own * found[:, 1:]
    return NgramRegression(buckets[kept], weights[[*kept, -1]], bias)


def _balanced(positive: np.ndarray, counts: np.ndarray) -> Problems:
    """One regression, in which both sides weigh the same."""
    target, counts = positive[:, None].astype(np.float32), counts[:, None]
    sides = counts * target, counts * (1 - target)
    cost = STRENGTH * counts.sum() / 2 * sum(side / (side.sum() + 1e-6) for side in sides)
    return Problems(target, cost, np.zeros_like(cost), *sides)


def _calibrated(scores: np.ndarray, targets: Targets, rows: list[int]) -> np.ndarray:
    """For each class: the weights of the shared regression and of its own, and a bias."""
    inputs = torch.from_numpy(scores).float()
    mix = torch.zeros(3, inputs.shape[1] - 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([mix], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = targets.loss(mix[0] * inputs[:, :1] + mix[1] * inputs[:, 1:] + mix[2], rows)
        total.backward()
        return total

    optimiser.step(loss)
    return mix.detach().numpy()
