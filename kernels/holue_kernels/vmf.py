"""The von Mises-Fisher density C_d(κ)·exp(κ μ·z), stable for any κ.

Bessel functions of order d/2 underflow, so these use the uniform (Debye) expansion (DLMF 10.41)
with two correction terms. Its error falls as 1/d³: under 1e-6 at d = 64, 1e-8 at d = 384.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

MIN_DIMENSION = 16


def log_area(d: int) -> float:
    """log S: the area of the unit sphere in d dimensions."""
    return math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)


def log_peak(kappa: Tensor, d: int) -> Tensor:
    """log C_d(κ) + κ, the log density at μ, with no subtraction of large terms."""
    if d < MIN_DIMENSION:
        raise ValueError(f"the vMF expansion needs at least {MIN_DIMENSION} dimensions, not {d}")
    order = d / 2 - 1
    root = torch.sqrt(order**2 + kappa**2)
    t2 = (order / root) ** 2
    series = (3 - 5 * t2) / (24 * root) + (81 - 462 * t2 + 385 * t2**2) / (1152 * root**2)
    return (
        order * torch.log(order + root)
        + 0.5 * torch.log(root)
        - order**2 / (root + kappa)  # κ − root
        - torch.log1p(series)
        - (d - 1) / 2 * math.log(2 * math.pi)
    )


@lru_cache(maxsize=64)
def log_peak_at(kappa: float, d: int) -> float:
    return float(log_peak(torch.tensor(kappa, dtype=torch.float64), d))


def mean_cosine(kappa: Tensor, d: int) -> Tensor:
    """E[μ·z] = −d log C_d/dκ, from the expansion's leading terms."""
    order = d / 2 - 1
    root = torch.sqrt(order**2 + kappa**2)
    return kappa / (order + root) - kappa / (2 * root**2)


def gallery_kappa(threshold: float, classes: int, unknown_share: float, d: int) -> float:
    """κ_g: the larger κ at which a class and unknown are equally likely at the threshold.

    Where there is no such κ, d.
    """
    odds = math.log((1 - unknown_share) / classes / unknown_share) + log_area(d)
    low, high = 0.0, math.log(1e9)
    for _ in range(4):  # each pass narrows the last crossing a thousandfold
        grid = torch.linspace(low, high, 1000, dtype=torch.float64)
        kappa = grid.exp()
        above = (odds + log_peak(kappa, d) + kappa * (threshold - 1) >= 0).nonzero()
        if not len(above) or above[-1] == len(grid) - 1:
            return float(d)
        last = int(above[-1])
        low, high = float(grid[last]), float(grid[last + 1])
    return math.exp((low + high) / 2)
