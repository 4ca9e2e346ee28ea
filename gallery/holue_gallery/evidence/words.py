"""How a text is worded: for each class, what its n-grams add to the prior's log-odds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from holue_gallery.evidence.kind import Evidence, Fitted, Material
from holue_gallery.ngram_regression import NgramRegression, Problems, places_of, solve
from holue_gallery.probes import Probes
from holue_gallery.tensors import Tensors, evenly

STRENGTH = 2.0  # of the data against the penalty, as scikit-learn's C
STEPS = 10
MAX_TEXTS = 20_000  # of the examples, and of the background
# Of a class's own column, in the stacker. The penalty leaves its log-odds too timid.
WEIGHT, SPREAD = 1.5, 0.3


@dataclass(frozen=True)
class Words(Evidence):
    names: Sequence[str]
    regression: NgramRegression

    def columns(self, probes: Probes) -> Tensor:
        return self.regression.score(probes)

    @classmethod
    def fit(cls, material: Material) -> Fitted | None:
        """The folds' mean serves, as a model of all the texts would be bolder than theirs."""
        data, count = material.data, len(material.classes)
        if not count:
            return None
        used = material.weight.any(1)
        sides = used & data.is_example, used & ~data.is_example
        rows = torch.cat([evenly(side.nonzero()[:, 0], MAX_TEXTS) for side in sides])
        assert data.whole.ngrams
        ngrams = data.whole.ngrams.take(rows.numpy())
        buckets = np.flatnonzero(ngrams.by_bucket(np.ones(len(rows))))
        ngrams = ngrams.within(places_of(buckets), len(buckets) + 1)

        seen = (data.fold[rows, None] != torch.arange(data.folds)).repeat_interleave(count, 1)

        def for_each_fold(table: Tensor) -> Tensor:
            return table[rows].tile(data.folds)

        tables = (
            for_each_fold(material.target),
            for_each_fold(material.weight) * seen * STRENGTH,
            for_each_fold(material.prior),
            for_each_fold(material.examples) * seen,
            material.harmless[rows, None] * seen,
        )
        weights, bias = solve(ngrams, Problems(*(each.numpy() for each in tables)), STEPS)
        weights = weights.reshape(len(weights), data.folds, count).swapaxes(0, 1)
        bias = bias.reshape(data.folds, count)
        solutions = [*zip(weights, bias, strict=True), (weights.mean(0), bias.mean(0))]
        names = [data.labels[number] for number in material.classes.tolist()]
        models = [cls(names, NgramRegression(buckets, *each)) for each in solutions]
        own = torch.eye(count)
        return Fitted(models, WEIGHT * own, SPREAD * own)

    def tensors(self) -> Tensors:
        return self.regression.tensors()

    @classmethod
    def restore(cls, names: Sequence[str], tensors: Tensors, device: str) -> Self:
        return cls(names, NgramRegression.from_tensors(tensors))
