"""Logistic regressions on hashed n-grams: how they score, and how many are solved at once."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from holue_gallery.probes import Probes
from holue_gallery.tensors import Tensors, upload
from holue_gallery.words.ngrams import BITS, Ngrams

BIAS_VARIANCE = 0.3
LONGEST_STEP = 2.0  # in any text's log-odds: where the loss is flat, Newton's method overshoots


@dataclass(frozen=True, eq=False)
class NgramRegression:
    buckets: np.ndarray  # those that it has seen
    weights: np.ndarray  # a row for each, and one of zeros for the rest; a column for each output
    bias: np.ndarray

    @cached_property
    def _places(self) -> np.ndarray:
        return places_of(self.buckets)

    @cached_property
    def _packed_weights(self) -> np.ndarray:
        """A fold's are a slice of all the folds'."""
        return np.ascontiguousarray(self.weights, np.float32)

    def score(self, probes: Probes) -> Tensor:
        """Log-odds for each probe and output. They are summed on the host, where the text is."""
        ngrams = probes.ngrams
        assert ngrams
        if self not in ngrams.weighed:
            known = ngrams.terms.renumbered(self._places, len(self.buckets) + 1)
            ngrams.weighed[self] = known.times(self._packed_weights)
        sums = ngrams.stretches.times(ngrams.weighed[self])
        return upload(sums + self.bias, probes.vectors.device)

    def tensors(self) -> Tensors:
        buckets, weights, bias = map(torch.from_numpy, (self.buckets, self.weights, self.bias))
        return {"buckets": buckets.int(), "weights": weights.half(), "bias": bias}

    @classmethod
    def from_tensors(cls, found: Tensors) -> NgramRegression:
        return cls(
            found["buckets"].numpy(), found["weights"].float().numpy(), found["bias"].numpy()
        )


class Problems(NamedTuple):
    """A row for each text, and a column for each regression."""

    target: np.ndarray  # the chance that the text is positive
    cost: np.ndarray  # of its loss, against the penalty
    offset: np.ndarray  # its log-odds before any n-gram counts
    positives: np.ndarray  # how much it counts among the texts that are known to be positive,
    negatives: np.ndarray  # and to be negative


def places_of(buckets: np.ndarray) -> np.ndarray:
    """For every bucket, its place among these, or the place after them."""
    places = np.full(1 << BITS, len(buckets), np.int32)
    places[buckets] = np.arange(len(buckets))
    return places


def solve(ngrams: Ngrams, problems: Problems, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the bias of each regression. The last n-gram stands for those unseen."""
    splits = (map(np.ascontiguousarray, np.array_split(each, 2, 1)) for each in problems)
    halves = map(Problems, *splits)
    solve_half = partial(_solve, ngrams, ngrams.unweighted(), steps=steps)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # scipy uses only one core
        weights, biases = zip(*threads.map(solve_half, halves), strict=True)
    return np.hstack(weights), np.hstack(biases)


def prior_variance(present: Ngrams, problems: Problems) -> np.ndarray:
    """An n-gram may weigh more the rarer it is and, as in NBSVM, the more it leans to one side."""
    ours, theirs = present.by_bucket(problems.positives), present.by_bucket(problems.negatives)
    texts = problems.positives.sum(0) + problems.negatives.sum(0)
    rarity = np.log((1 + texts) / (1 + ours + theirs)).clip(0) + 1
    total = ours.sum(0) + theirs.sum(0)
    for side in ours, theirs:
        side *= total / (side.sum(0) + 1e-6)
        side += 2  # occurrences that are presumed
    # With hardly a text on one side, every n-gram would seem to lean far.
    trust = (np.minimum(problems.positives.sum(0), problems.negatives.sum(0)) / 10).clip(max=1)
    leaning = 0.25 + trust * np.abs(np.log(ours / theirs)) + 0.5 * (1 - trust)
    variance = np.square(leaning) * (rarity / 5) ** 3
    variance[-1] = 0
    return variance


def _solve(
    ngrams: Ngrams, present: Ngrams, problems: Problems, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """By conjugate gradients in the dual, where a step reads the n-grams twice for all columns."""
    target, cost, logits = problems.target, problems.cost, problems.offset
    variance = prior_variance(present, problems)

    def primal(dual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return variance * ngrams.by_bucket(dual), BIAS_VARIANCE * dual.sum(0)

    dual, direction, rise = (np.zeros_like(cost) for _ in range(3))
    last = np.full(cost.shape[1], np.inf, np.float32)
    for _ in range(steps):
        gradient = cost * (expit(logits) - target) + dual
        weights, bias = primal(gradient)
        effect = ngrams.by_row(weights) + bias
        size = (gradient * effect).sum(0) + 1e-12
        direction, rise = size / last * direction - gradient, size / last * rise - effect
        last, step = size, np.zeros_like(size)
        longest = LONGEST_STEP / (np.abs(rise).max(0) + 1e-12)
        for _ in range(4):  # Newton's method along the direction
            chance = expit(logits + step * rise)
            slope = ((cost * (chance - target) + dual + step * direction) * rise).sum(0)
            curvature = ((cost * chance * (1 - chance) * rise + direction) * rise).sum(0)
            step -= (slope / (curvature + 1e-12)).clip(-longest, longest)
        dual, logits = dual + step * direction, logits + step * rise
    return primal(dual)
