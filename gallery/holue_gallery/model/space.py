"""The heads: a backbone vector becomes a direction μ and a concentration κ."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear

LOG_KAPPA_RANGE = (0.0, 11.0)


@dataclass(frozen=True)
class Whitening:
    mean: Tensor  # d: of the background
    whitener: Tensor  # d × d
    kappa_head: Tensor  # d + 3: log κ is linear in `head_inputs`

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """μ, and the length that it had before it was normalised."""
        return _unit((vectors - self.mean) @ self.whitener)

    def head_inputs(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        return torch.cat([vectors - self.mean, _scalars(length, tokens)], 1)

    def kappa(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        of_vector, of_scalars = self.kappa_head.split([len(self.mean), 3])
        log_kappa = vectors @ of_vector - self.mean @ of_vector
        log_kappa += _scalars(length, tokens) @ of_scalars
        return log_kappa.clamp(*LOG_KAPPA_RANGE).exp()


@dataclass(frozen=True)
class Trained:
    """The paper's: a bottleneck that both heads read. Each layer's last column is its bias."""

    mean: Tensor
    spread: Tensor
    bottleneck: Tensor
    direction: Tensor
    kappa_hidden: Tensor
    kappa_out: Tensor

    def features(self, vectors: Tensor) -> Tensor:
        return gelu(layer((vectors - self.mean) / self.spread, self.bottleneck))

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return _unit(layer(self.features(vectors), self.direction))

    def kappa(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        return self.kappa_of(self.features(vectors))

    def kappa_of(self, features: Tensor) -> Tensor:
        log_kappa = layer(gelu(layer(features, self.kappa_hidden)), self.kappa_out)[:, 0]
        return log_kappa.clamp(*LOG_KAPPA_RANGE).exp()


Space = Whitening | Trained


def layer(inputs: Tensor, weights: Tensor) -> Tensor:
    return linear(inputs, weights[:, :-1], weights[:, -1])


def _scalars(length: Tensor, tokens: Tensor) -> Tensor:
    return torch.stack([length.log(), (tokens + 1.0).log() - 3, torch.ones_like(length)], 1)


def _unit(vectors: Tensor) -> tuple[Tensor, Tensor]:
    length = vectors.norm(dim=1).clamp(min=1e-6)
    return vectors / length[:, None], length
