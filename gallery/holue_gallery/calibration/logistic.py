"""Fits one half of the fuser, shrunk toward a curve in a single feature."""

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.model.fuser import Logistic


class LogisticConfig(Constants):
    slope: float = 20.0  # of the log-odds in the leading feature, until the trials say otherwise
    slope_ridge: float = 2.0
    level_ridge: float = 0.3
    ridge: float = 8.0  # on every other weight
    steps: int = 12


def fit_logistic(
    features: Tensor, target: Tensor, weight: Tensor, lead: int, config: LogisticConfig
) -> Logistic:
    """With no evidence against it, the result is sigmoid(slope × features[lead])."""
    total = weight.sum().clamp(min=1e-6)
    centre = weight @ features / total
    spread = (weight @ (features - centre) ** 2 / total).sqrt().clamp(min=0.05)
    inputs = Logistic(centre, spread, torch.empty(0)).inputs(features).double()
    prior = torch.zeros(inputs.shape[1], dtype=torch.float64)
    prior[lead], prior[-1] = config.slope * spread[lead], config.slope * centre[lead]
    penalty = torch.full_like(prior, config.ridge)
    penalty[lead], penalty[-1] = config.slope_ridge, config.level_ridge
    target, weight = target.double(), weight.double()

    def loss(weights: Tensor) -> Tensor:
        logits = inputs @ weights
        misfit = weight @ (torch.nn.functional.softplus(logits) - target * logits)
        return misfit + penalty @ (weights - prior) ** 2 / 2

    weights = prior
    for _ in range(config.steps):
        p = (inputs @ weights).sigmoid()
        gradient = inputs.T @ (weight * (p - target)) + penalty * (weights - prior)
        hessian = (inputs.T * weight * p * (1 - p)) @ inputs + penalty.diag()
        step = torch.linalg.solve(hessian, gradient)
        weights = min((weights - size * step for size in (1, 0.3, 0.05)), key=loss)
    return Logistic(centre, spread, weights.float())
