"""Fits the default projection, which evens out what varies within a class or an author."""

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.fit.data import Data
from holue_gallery.space.whitening import Whitening


class WhiteningConfig(Constants):
    # Of the covariance toward the identity. Among few classes it is the background's alone, and
    # says less of theirs.
    shrink_few: float = 0.7
    shrink_many: float = 0.45
    few_classes: int = 10
    # The default background is not this gallery's traffic.
    shrink_default_background: float = 0.75
    weight_default_background: float = 0.3


def fit_whitening(
    data: Data, weight: Tensor, config: WhiteningConfig, default_background: bool = False
) -> Whitening:
    """Its κ head is left at zero, since that is trained on out-of-fold cosines."""
    d, rows, ordinary = data.vectors.shape[1], weight > 0, weight * ~data.is_example
    few = config.few_classes / (config.few_classes + data.classes)
    least = config.shrink_many + (config.shrink_few - config.shrink_many) * few
    if default_background:
        least, ordinary = config.shrink_default_background, weight
        weight = torch.where(data.is_example, weight, weight * config.weight_default_background)
    scatter, freedom = _within(data.vectors[rows], data.source[rows], weight[rows])
    if data.training:
        more, extra = _within(*data.training, torch.ones(len(data.training.labels)))
        scatter, freedom = scatter + more, freedom + extra
    shrink = least + (1 - least) * d / (d + 10 * freedom)
    covariance = (1 - shrink) * d * scatter / scatter.trace().clamp(min=1e-6)
    covariance.diagonal().add_(shrink)
    root = torch.linalg.cholesky(covariance, upper=True)
    whitener = torch.linalg.solve_triangular(root, torch.eye(d), upper=True)
    mean = ordinary @ data.vectors / ordinary.sum()
    return Whitening(mean, whitener.contiguous(), torch.zeros(d + 3))


def _within(vectors: Tensor, source: Tensor, weight: Tensor) -> tuple[Tensor, float]:
    """The scatter around each source's mean, and its degrees of freedom."""
    sources, source = source.unique(return_inverse=True)
    mass = weight[:, None]
    totals = torch.zeros(len(sources), 1).index_add_(0, source, mass)
    centres = torch.zeros(len(sources), vectors.shape[1]).index_add_(0, source, vectors * mass)
    residuals = (vectors - (centres / totals)[source]) * mass.sqrt()
    return residuals.T @ residuals, max(float(mass.sum()) - len(sources), 0.0)
