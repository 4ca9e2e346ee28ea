"""What abuse usually looks like: classifiers that were trained with the packaged backbone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from holue_gallery.evidence.kind import Evidence, Fitted, Material
from holue_gallery.ngram_regression import NgramRegression
from holue_gallery.policy import PROFANITY, STARTER_CLASSES
from holue_gallery.probes import Probes
from holue_gallery.space.whitening import length_of
from holue_gallery.tensors import Tensors, prefixed, tensors_of, under
from holue_kernels import linear

HARMFUL = slice(STARTER_CLASSES.index(PROFANITY))  # the classes before that one
NETWORK_SHARE = 0.6  # it was chosen in training, with the weights


@dataclass(frozen=True)
class Network:
    """From a vector of the backbone that it was trained on, to each class's log-odds."""

    hidden: Tensor
    out: Tensor

    def __call__(self, vectors: Tensor) -> Tensor:
        hidden, hidden_bias, out, out_bias = self._layers
        sums = linear(vectors, hidden)
        sums /= length_of(vectors)[:, None]  # in place of the vectors, which would need a copy
        sums += hidden_bias
        return linear(torch.ops.aten.gelu_(sums), out, out_bias)

    @cached_property
    def _layers(self) -> list[Tensor]:
        """Each layer's weights, then its bias, which is stored as their last column."""
        parts = self.hidden[:, :-1], self.hidden[:, -1], self.out[:, :-1], self.out[:, -1]
        return [part.contiguous() for part in parts]


@dataclass(frozen=True, eq=False)
class Starter(Evidence):
    """The log-odds of any harmful class, then of each of the starter's, which may overlap."""

    words: NgramRegression
    network: Network | None  # None with a backbone of another family
    names = ("any", *STARTER_CLASSES)

    def columns(self, probes: Probes) -> Tensor:
        """Every gallery and every shadow has this evidence, and it is worked out once for all."""
        if self not in probes.columns_of:
            probes.columns_of[self] = self._log_odds(probes)
        return probes.columns_of[self]

    def _log_odds(self, probes: Probes) -> Tensor:
        odds = self.words.score(probes)
        if self.network:
            odds = odds.lerp(self.network(probes.vectors), NETWORK_SHARE)
        # The best class speaks for all, so a text that is split among several is not missed.
        harmful = odds[:, HARMFUL]
        best = harmful.amax(1, keepdim=True)
        gain = (harmful - best).exp().sum(1, keepdim=True).log()
        return torch.cat([best + gain, harmful + gain, odds[:, HARMFUL.stop :]], 1)

    @classmethod
    def fit(cls, material: Material) -> Fitted | None:
        """It was trained beforehand, so every fold has the same one."""
        return Fitted([material.starter] * (material.data.folds + 1)) if material.starter else None

    def tensors(self) -> Tensors:
        layers = tensors_of(self.network) if self.network else {}
        halved = {name: each.half() for name, each in layers.items()}
        return self.words.tensors() | prefixed("network", halved)

    @classmethod
    def restore(cls, names: Sequence[str], tensors: Tensors, device: str) -> Self:
        layers = {name: each.float().to(device) for name, each in under("network", tensors).items()}
        return cls(NgramRegression.from_tensors(tensors), Network(**layers) if layers else None)
