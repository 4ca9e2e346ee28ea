"""Logistic regression on a few columns, shrunk toward weights that are presumed."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

STEPS = 12


def fit_ridge(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor,
    presumed: Tensor,
    penalty: Tensor,
    offset: Tensor | float = 0.0,
) -> Tensor:
    """The weights, by Newton's method. `offset` is a part of the log-odds that stays as it is."""
    inputs, target, weight, presumed, penalty = (
        each.double() for each in (inputs, target, weight, presumed, penalty)
    )

    def loss(weights: Tensor) -> Tensor:
        logits = offset + inputs @ weights
        return (
            weight @ (softplus(logits) - target * logits) + penalty @ (weights - presumed) ** 2 / 2
        )

    weights = presumed
    for _ in range(STEPS):
        p = (offset + inputs @ weights).sigmoid()
        gradient = inputs.T @ (weight * (p - target)) + penalty * (weights - presumed)
        hessian = (inputs.T * (weight * p * (1 - p))) @ inputs + penalty.diag()
        step = torch.linalg.solve(hessian, gradient)
        if step.abs().max() < 1e-5:
            break
        weights = min((weights - size * step for size in (1, 0.3, 0.05)), key=loss)
    return weights.float()
