"""The default heads: a backbone vector becomes a direction μ and a concentration κ.

The projection is closed-form: one trained on a gallery's few classes would be blind to the next.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.data import Data
from holue_gallery.space.kappa import LOG_KAPPA_RANGE
from holue_kernels import linear

SHORTEST = 1e-6  # of a vector that is normalised


class WhiteningConfig(Constants):
    # Of the covariance toward the identity. Among few classes it is the background's alone, and
    # says less of theirs.
    shrink_few: float = 0.7
    shrink_many: float = 0.45
    few_classes: int = 10
    # The default background is not this gallery's traffic.
    shrink_default_background: float = 0.75
    weight_default_background: float = 0.3


@dataclass(frozen=True)
class Whitening:
    mean: Tensor  # d: of the background
    whitener: Tensor  # d × d, upper triangular
    kappa_head: Tensor  # d + 3: log κ is linear in `head_inputs`

    @classmethod
    def fit(
        cls, data: Data, weight: Tensor, config: WhiteningConfig, default_background: bool = False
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
        return cls(mean, whitener.contiguous(), torch.zeros(d + 3))

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """μ, and the length that it had before it was normalised."""
        white = linear(vectors, *self._affine, lower=True)
        length = length_of(white)
        return white.div_(length[:, None]), length

    def head_inputs(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        return torch.cat([vectors - self.mean, _scalars(length, tokens)], 1)

    def kappa(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        of_vector, of_scalars, of_mean = self._kappa_terms
        log_kappa = torch.addmv(of_mean, vectors, of_vector)
        log_kappa.addmv_(_scalars(length, tokens), of_scalars)
        return log_kappa.clamp_(*LOG_KAPPA_RANGE).exp_()

    @cached_property
    def _affine(self) -> tuple[Tensor, Tensor]:
        """Weights, and a bias that takes the mean off, so that the vectors need no copy."""
        bias = -self.mean.double() @ self.whitener.double()
        return self.whitener.T.contiguous(), bias.to(self.mean.dtype)

    @cached_property
    def _kappa_terms(self) -> tuple[Tensor, Tensor, Tensor]:
        of_vector, of_scalars = self.kappa_head.split([len(self.mean), 3])
        return of_vector, of_scalars, -(self.mean @ of_vector)


def length_of(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=1).clamp(min=SHORTEST)


def _scalars(length: Tensor, tokens: Tensor) -> Tensor:
    return torch.stack([length.log(), tokens.log1p() - 3, torch.ones_like(length)], 1)


def _within(vectors: Tensor, source: Tensor, weight: Tensor) -> tuple[Tensor, float]:
    """The scatter around each source's mean, and its degrees of freedom."""
    sources, source = source.unique(return_inverse=True)
    mass = weight[:, None]
    totals = torch.zeros(len(sources), 1).index_add_(0, source, mass)
    centres = torch.zeros(len(sources), vectors.shape[1]).index_add_(0, source, vectors * mass)
    residuals = (vectors - (centres / totals)[source]) * mass.sqrt()
    return residuals.T @ residuals, max(float(mass.sum()) - len(sources), 0.0)
