"""How a text is worded: logistic regression on its n-grams, against the background."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.evidence.data import Data, evenly
from holue_gallery.ngrams import BITS, Ngrams
from holue_gallery.probes import Probes
from holue_gallery.tensors import Parts, ReadPart, Tensors, read_tensors, write_tensors


class WordsConfig(Constants):
    strength: float = 1.0  # of the data against the penalty, as scikit-learn's C
    steps: int = 10
    # An n-gram may weigh more the rarer it is, and the more it leans to one side.
    rarity: float = 1.5
    least_leaning: float = 0.25
    smoothing: float = 2.0  # occurrences presumed on each side
    balance: float = 0.5  # at 1, every class weighs the same; at 0, every example
    own_models: int = 12  # among up to so many classes, each also gets a model of its own
    own_share: float = 0.4  # of its words' score; the rest is the model that all classes share
    # With so few examples in the average class, or ordinary texts, words get half of their share.
    few_examples: int = 15
    few_ordinary: int = 250
    max_texts: int = 20_000  # of the examples, and of the background


@dataclass(frozen=True, eq=False)
class Words:
    buckets: np.ndarray  # those that it has seen
    weights: np.ndarray  # a row for each, and one of zeros for the rest; a column for each output
    bias: np.ndarray

    @property
    def columns(self) -> int:
        return len(self.bias)

    @cached_property
    def _places(self) -> np.ndarray:
        return places_of(self.buckets)

    @classmethod
    def fit(
        cls, data: Data, weights: Tensor, classes: Tensor, config: WordsConfig
    ) -> tuple[list[Words], Tensor]:
        """A model for each row of text weights, then their mean; and the columns that classes read.

        The first column tells any of the `classes` from the background. The mean serves, since a
        model of all the texts would score ordinary ones higher than those that were calibrated.
        """
        used = weights.amax(0) > 0
        sides = (
            used & ~data.is_example,
            used & data.is_example & ~data.packaged & classes[data.label],
        )
        rows = torch.cat([evenly(side.nonzero()[:, 0], config.max_texts) for side in sides])
        label, weights = data.label[rows], weights[:, rows]
        own = classes.nonzero()[:, 0]
        own = own if 1 < len(own) <= config.own_models else own[:0]
        even = torch.where(label < 0, 1, data.own[label] ** -config.balance)
        tasks = torch.column_stack([even, (label[:, None] == own) | (label[:, None] < 0)])

        assert data.whole.ngrams
        ngrams = data.whole.ngrams.take(rows.numpy())
        buckets = np.flatnonzero(ngrams.by_bucket(np.ones(len(rows))))
        ngrams = ngrams.within(places_of(buckets), len(buckets) + 1)
        counts = (weights.T[:, :, None] * tasks[:, None]).flatten(1)
        found, _ = fit_ngrams(ngrams, (label >= 0).numpy(), counts.numpy(), config)
        # Every model is brought to one scale, on the background texts that it did not see.
        unseen = ((weights == 0) & (label < 0)).T.repeat_interleave(tasks.shape[1], 1).numpy()
        odds = np.ma.array(ngrams.by_row(found), mask=~unseen)
        centre, spread = (each.filled(0).astype(np.float32) for each in (odds.mean(0), odds.std(0)))
        spread = np.tile(spread.reshape(len(weights), -1).mean(0), len(weights)).clip(1e-3)
        found, bias = found / spread, -centre / spread
        found = found.reshape(len(found), len(weights), -1).swapaxes(0, 1)
        bias = bias.reshape(len(weights), -1)
        models = [cls(buckets, *each) for each in zip(found, bias, strict=True)]
        reads = torch.zeros(data.classes, len(own) + 1)
        reads[own, 1:] = config.own_share * torch.eye(len(own))
        reads[:, 0] = 1 - reads.sum(1)
        ordinary, examples = sides[0].sum(), data.own[classes].mean()
        trust = classes / (1 + config.few_examples / examples + config.few_ordinary / ordinary)
        return [*models, cls(buckets, found.mean(0), bias.mean(0))], reads * trust[:, None]

    def score(self, probes: Probes) -> Tensor:
        """Log-odds for each probe and column. They are summed on the host, where the text is."""
        ngrams = probes.ngrams
        assert ngrams
        if self not in ngrams.weighed:
            ngrams.weighed[self] = (
                ngrams.within(self._places, len(self.weights)).terms @ self.weights
            )
        sums = ngrams.stretches @ ngrams.weighed[self]
        return torch.from_numpy(sums + self.bias).to(probes.vectors.device, non_blocking=True)

    def tensors(self) -> Tensors:
        buckets, weights, bias = map(torch.from_numpy, (self.buckets, self.weights, self.bias))
        return {"buckets": buckets.int(), "weights": weights.half(), "bias": bias}

    @classmethod
    def from_tensors(cls, found: Tensors) -> Words:
        return cls(
            found["buckets"].numpy(), found["weights"].float().numpy(), found["bias"].numpy()
        )

    def pack(self) -> Parts:
        return {"words": write_tensors(self.tensors())}

    @classmethod
    def unpack(cls, read: ReadPart, device: str) -> Words:
        return cls.from_tensors(read_tensors(read("words")))


def places_of(buckets: np.ndarray) -> np.ndarray:
    """For every bucket, its place among these, or the place after them."""
    places = np.full(1 << BITS, len(buckets), np.int32)
    places[buckets] = np.arange(len(buckets))
    return places


def fit_ngrams(
    ngrams: Ngrams, positive: np.ndarray, counts: np.ndarray, config: WordsConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and biases of many balanced regressions: one for each column of `counts`."""
    solve = partial(_solve, ngrams, ngrams.unweighted(), positive, config=config)
    halves = map(np.ascontiguousarray, np.array_split(counts, 2, 1))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # scipy uses only one core
        weights, biases = zip(*threads.map(solve, halves), strict=True)
    return np.hstack(weights), np.hstack(biases)


def _solve(
    ngrams: Ngrams, present: Ngrams, positive: np.ndarray, counts: np.ndarray, config: WordsConfig
) -> tuple[np.ndarray, np.ndarray]:
    """By conjugate gradients in the dual, where a step reads the n-grams twice for all columns.

    Each weight's prior variance comes from the n-gram's naive Bayes ratio, as in NBSVM.
    """
    target = positive[:, None].astype(np.float32)
    sides = counts * target, counts * (1 - target)
    texts = [side.sum(0) + 1e-6 for side in sides]
    ours, theirs = map(present.by_bucket, sides)
    rarity = np.log((1 + sum(texts)) / (1 + ours + theirs)).clip(0) + 1
    total = ours.sum(0) + theirs.sum(0)
    for side in ours, theirs:
        side *= total / (side.sum(0) + 1e-6)
        side += config.smoothing
    leaning = config.least_leaning + np.abs(np.log(ours / theirs))
    variance = np.square(leaning) * (rarity / 5) ** (2 * config.rarity)
    variance[-1] = 0
    cost = config.strength * sum(texts) / 2 * (sides[0] / texts[0] + sides[1] / texts[1])

    def primal(dual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return variance * ngrams.by_bucket(dual), 0.3 * dual.sum(0)

    dual, logits, direction, rise = (np.zeros_like(cost) for _ in range(4))
    last = np.full(cost.shape[1], np.inf, np.float32)
    for _ in range(config.steps):
        gradient = cost * (expit(logits) - target) + dual
        weights, bias = primal(gradient)
        effect = ngrams.by_row(weights) + bias
        size = (gradient * effect).sum(0) + 1e-12
        direction, rise = size / last * direction - gradient, size / last * rise - effect
        last, step = size, np.zeros_like(size)
        for _ in range(3):  # Newton's method along the direction
            chance = expit(logits + step * rise)
            slope = ((cost * (chance - target) + dual + step * direction) * rise).sum(0)
            step -= slope / (
                ((cost * chance * (1 - chance) * rise + direction) * rise).sum(0) + 1e-12
            )
        dual, logits = dual + step * direction, logits + step * rise
    return primal(dual)
