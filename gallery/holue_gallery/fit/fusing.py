"""Trains the fuser on trials whose truth is known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.fit.logistic import fit_ridge
from holue_gallery.model.fuser import Features, Fuser, Logistic
from holue_gallery.model.model import ClassActions
from holue_gallery.space import neighbours


class FuserConfig(Constants):
    inputs: tuple[str, ...] = (  # the margin comes first
        "margin", "gap", "kl1", "kl2", "log_kappa", *neighbours.FEATURES,
        "log_tokens", "is_span", "novelty",
    )  # fmt: skip
    margin_alone: bool = False  # says whether a text is in any class
    slope: float = 20.0  # of the log-odds in the leading feature, until the trials say otherwise
    slope_ridge: float = 2.0
    level_ridge: float = 0.3
    ridge: float = 8.0  # on every other weight
    stranger_share: float = 0.3  # of unknown traffic is presumed unlike the background
    separation: float = 0.6  # a class that is named right less often is a twin, and no stranger
    # The paper's fuser.
    temperatures: tuple[float, ...] = (10, 20, 50, 100, 300)
    kl_width: int = 16
    kl_decay: float = 0.02  # against the loss summed over the trials


class CalibrationSet(NamedTuple):
    features: Features
    best: Tensor
    label: Tensor  # −1 for unknown
    weight: Tensor  # how much of an independent trial each is

    def errors(self, actions: ClassActions) -> Tensor:
        outcome = (self.best + 1) * (self.features["margin"] >= 0)
        return actions.differ(outcome, self.label + 1)

    @classmethod
    def join(cls, parts: Sequence[CalibrationSet]) -> CalibrationSet:
        features, *columns = zip(*parts, strict=True)
        return cls(Features.join(features), *map(torch.cat, columns))


def as_traffic(weight: Tensor, known: Tensor, unknown_share: float) -> Tensor:
    """Weights in the proportions of real traffic, none above 1: evidence is never counted twice."""
    knowns, unknowns = max(float(weight[known].sum()), 5), float(weight[~known].sum())
    total = min(knowns / (1 - unknown_share), unknowns / unknown_share)
    shares = torch.where(known, (1 - unknown_share) / knowns, unknown_share / unknowns)
    return total * weight * shares


def fit_fuser(
    trials: CalibrationSet,
    strangers: CalibrationSet | None,
    classes: int,
    unknown_share: float,
    config: FuserConfig,
) -> Fuser:
    inputs = [name for name in config.inputs if name in trials.features]
    columns, known = trials.features.stack(inputs), trials.label >= 0
    weight = as_traffic(trials.weight, known, unknown_share)
    right, gap = trials.best[known] == trials.label[known], inputs.index("gap")
    named = fit_logistic(columns[known], right, trials.weight[known], gap, config)
    if strangers is not None:
        share = config.stranger_share * (classes - 1) / (classes + 10)
        added = strangers.weight * share * weight[~known].sum() / strangers.weight.sum()
        columns = torch.cat([columns, strangers.features.stack(inputs)])
        weight = torch.cat([torch.where(known, weight, weight * (1 - share)), added])
        known = torch.cat([known, strangers.label >= 0])
    if config.margin_alone:
        columns[:, 1:] = 0
    return Fuser(inputs, fit_logistic(columns, known, weight, 0, config), named)


def fit_logistic(
    features: Tensor, target: Tensor, weight: Tensor, lead: int, config: FuserConfig
) -> Logistic:
    """With no evidence against it, the result is sigmoid(slope × features[lead])."""
    total = weight.sum().clamp(min=1e-6)
    centre = weight @ features / total
    spread = (weight @ (features - centre) ** 2 / total).sqrt().clamp(min=0.05)
    inputs = Logistic(centre, spread, torch.empty(0)).inputs(features)
    presumed = torch.zeros(inputs.shape[1])
    presumed[lead], presumed[-1] = config.slope * spread[lead], config.slope * centre[lead]
    penalty = torch.full_like(presumed, config.ridge)
    penalty[lead], penalty[-1] = config.slope_ridge, config.level_ridge
    return Logistic(centre, spread, fit_ridge(inputs, target, weight, presumed, penalty))
