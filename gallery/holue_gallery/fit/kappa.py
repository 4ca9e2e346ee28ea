"""Trains the SCF head: minimises −κ·cos − log C_d(κ) on out-of-fold cosines."""

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.space.whitening import LOG_KAPPA_RANGE
from holue_kernels import vmf


class KappaConfig(Constants):
    ridge: float = 3.0  # in examples' worth of curvature
    steps: int = 25


def fit_kappa_head(
    inputs: Tensor, cosines: Tensor, weight: Tensor, d: int, config: KappaConfig
) -> Tensor:
    """From a constant κ, by damped Newton steps. The last input is 1, and is not penalised."""
    usual = float((weight @ cosines + 0.3) / (weight.sum() + 1))
    usual = min(max(usual, 0.05), 0.98)
    kappa = usual * d / (1 - usual**2)
    start = torch.zeros(inputs.shape[1])
    start[-1] = torch.tensor(kappa).log()
    if not len(inputs):
        return start

    curvature = d * usual**2 / (1 + usual**2)  # κ²·A′(κ) there
    penalty = torch.full_like(start, config.ridge)
    penalty[-1] = 1e-3
    factor = torch.linalg.cholesky((inputs.T * weight) @ inputs + penalty.diag())
    head = start.clone()
    for _ in range(config.steps):
        kappas = (inputs @ head).clamp(*LOG_KAPPA_RANGE).exp()
        slope = (kappas * (vmf.mean_cosine(kappas, d) - cosines) / curvature).clamp(-3, 3)
        gradient = inputs.T @ (weight * slope) + penalty * (head - start)
        head -= 0.5 * torch.cholesky_solve(gradient[:, None], factor)[:, 0]
    return head
