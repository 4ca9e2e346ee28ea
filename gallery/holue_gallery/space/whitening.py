"""The default heads: a backbone vector becomes a direction μ and a concentration κ.

The projection is closed-form: one trained on a gallery's few classes would be blind to the next.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from holue_kernels import linear

LOG_KAPPA_RANGE = (0.0, 11.0)
SHORTEST = 1e-6  # of a vector that is normalised


@dataclass(frozen=True)
class Whitening:
    mean: Tensor  # d: of the background
    whitener: Tensor  # d × d, upper triangular
    kappa_head: Tensor  # d + 3: log κ is linear in `head_inputs`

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
