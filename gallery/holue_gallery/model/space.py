"""The SCF head: a backbone vector becomes a direction μ and a concentration κ."""

from dataclasses import dataclass

import torch
from torch import Tensor

LOG_KAPPA_RANGE = (0.0, 11.0)


@dataclass(frozen=True)
class Space:
    mean: Tensor  # d: of the background
    whitener: Tensor  # d × d
    kappa_head: Tensor  # d + 3: log κ is linear in `head_inputs`

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """μ, and the length that it had before it was normalised."""
        whitened = (vectors - self.mean) @ self.whitener
        length = whitened.norm(dim=1).clamp(min=1e-6)
        return whitened / length[:, None], length

    def head_inputs(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        scalars = [length.log(), (tokens + 1.0).log() - 3, torch.ones_like(length)]
        return torch.cat([vectors - self.mean, torch.stack(scalars, 1)], 1)

    def kappa(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        log_kappa = self.head_inputs(vectors, length, tokens) @ self.kappa_head
        return log_kappa.clamp(*LOG_KAPPA_RANGE).exp()
