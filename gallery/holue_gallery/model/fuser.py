"""The HolUE fuser: from KL1, KL2 and the other evidence to what a text really is.

It estimates two things, whether the text belongs to any class and, if so, whether the best class
is the one. The chance of a wrong label or action follows from those. Learning errors directly
needs far more of them than a gallery of twenty examples has.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.space.arcface import layer
from holue_gallery.tensors import Tensors, prefixed, tensors_of, under

REACH = 4.0  # standard deviations: beyond them, a feature other than the margin adds nothing
BEND = 0.1  # the margin has one slope below 0, one up to here, and one beyond


def log_odds_of_known(unknown_share: float) -> float:
    """That a text is in any class, before anything is known of it."""
    return math.log((1 - unknown_share) / unknown_share)


class Features(dict[str, Tensor]):
    """The fuser's inputs by name, each with a value for every item."""

    def take(self, rows: Tensor) -> Features:
        return Features({name: column[rows] for name, column in self.items()})

    def stack(self, names: Sequence[str]) -> Tensor:
        return torch.stack([self[name] for name in names], 1)

    @classmethod
    def join(cls, parts: Sequence[Features]) -> Features:
        return cls({name: torch.cat([part[name] for part in parts]) for name in parts[0]})


class _Inputs(NamedTuple):
    """Each input of a logistic is some feature, less a centre, over a spread, within limits."""

    feature: Tensor
    centre: Tensor
    spread: Tensor
    low: Tensor
    high: Tensor


@dataclass(frozen=True)
class Logistic:
    """Of stacked features, the first of which is the margin."""

    centre: Tensor
    spread: Tensor
    weights: Tensor  # one for each input, the last of which is 1

    @classmethod
    def side_by_side(cls, several: Sequence[Logistic]) -> Logistic:
        """One that gives all their results at once, along a new first axis."""
        tables = zip(*(tensors_of(each).values() for each in several), strict=True)
        return cls(*(torch.stack(table)[:, None] for table in tables))

    def inputs(self, columns: Tensor) -> Tensor:
        feature, centre, spread, low, high = self._inputs
        return ((columns.index_select(1, feature) - centre) / spread).clamp(low, high)

    @cached_property
    def _inputs(self) -> _Inputs:
        """The features, then the margin below 0 and beyond the bend, then a constant."""
        count = self.centre.shape[-1]
        feature = torch.tensor([*range(count), 0, 0, 0], device=self.centre.device)
        centre = self.centre[..., feature]
        centre[..., count:] = centre.new_tensor([0, BEND, 0])
        limits = [(-math.inf, math.inf), *[(-REACH, REACH)] * (count - 1)]
        limits += [(-math.inf, 0), (0, math.inf), (1, 1)]
        low, high = centre.new_tensor(limits).T.contiguous()
        return _Inputs(feature, centre, self.spread[..., feature], low, high)

    def log_odds(self, columns: Tensor) -> Tensor:
        return torch.linalg.vecdot(self.inputs(columns), self.weights)

    def __call__(self, columns: Tensor) -> Tensor:
        return self.log_odds(columns).sigmoid()


@dataclass(frozen=True)
class KlNetwork:
    """The paper's fuser: the chance of an error, from KL1 and KL2 alone."""

    centre: Tensor
    spread: Tensor
    hidden: Tensor
    out: Tensor

    def logits(self, features: Features) -> Tensor:
        kl = (features.stack(["kl1", "kl2"]) - self.centre) / self.spread
        return layer(layer(kl, self.hidden).tanh(), self.out)[:, 0]


@dataclass(frozen=True)
class Fuser:
    inputs: Sequence[str]  # the features that it was trained on
    known: Logistic
    named: Logistic
    kl: KlNetwork | None = None
    # Of the log-odds of `known`, for another unknown share than the fit presumed. It is not stored.
    shift: float = 0.0

    def log_odds(self, features: Features) -> Tensor:
        """That each item is in any class, at the unknown share that the fit presumed."""
        return self.known.log_odds(features.stack(self.inputs))

    def judge(self, features: Features, posteriors: Tensor, wrong: Tensor) -> tuple[Tensor, Tensor]:
        """p_error and the beliefs. `wrong` marks which of those truths make the decision wrong."""
        beliefs = self.beliefs(features, posteriors)
        if self.kl:
            return self.kl.logits(features).sigmoid(), beliefs
        return (beliefs * wrong).sum(-1).clamp(0, 1), beliefs

    def beliefs(self, features: Features, posteriors: Tensor) -> Tensor:
        """The probability of unknown, then of each candidate. The runners-up stand for the rest."""
        columns = features.stack(self.inputs)
        known = (self.known.log_odds(columns) + self.shift).sigmoid().unsqueeze(-1)
        if posteriors.shape[1] == 1:
            return torch.cat([1 - known, known], -1)
        first = known * self.named(columns).unsqueeze(-1)
        others = posteriors[:, 1:] + 1e-30
        others = (known - first) * (others / others.sum(1, keepdim=True))
        return torch.cat([1 - known, first, others], -1)

    def pack(self) -> Tensors:
        packed = prefixed("known", tensors_of(self.known))
        packed |= prefixed("named", tensors_of(self.named))
        return packed | (prefixed("kl", tensors_of(self.kl)) if self.kl else {})

    @classmethod
    def unpack(cls, inputs: Sequence[str], tensors: Tensors) -> Fuser:
        known, named, kl = (under(name, tensors) for name in ("known", "named", "kl"))
        return cls(inputs, Logistic(**known), Logistic(**named), KlNetwork(**kl) if kl else None)
