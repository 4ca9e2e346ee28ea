"""The paper's heads: a small trained network that gives μ and κ."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import gelu

from holue_gallery.space.whitening import LOG_KAPPA_RANGE, length_of
from holue_kernels import linear


@dataclass(frozen=True)
class Trained:
    """A bottleneck that both heads read."""

    mean: Tensor
    spread: Tensor
    bottleneck: Tensor
    direction: Tensor
    kappa_hidden: Tensor
    kappa_out: Tensor

    def features(self, vectors: Tensor) -> Tensor:
        return gelu(layer((vectors - self.mean) / self.spread, self.bottleneck))

    def project(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        projected = layer(self.features(vectors), self.direction)
        length = length_of(projected)
        return projected / length[:, None], length

    def kappa(self, vectors: Tensor, length: Tensor, tokens: Tensor) -> Tensor:
        return self.kappa_of(self.features(vectors))

    def kappa_of(self, features: Tensor) -> Tensor:
        log_kappa = layer(gelu(layer(features, self.kappa_hidden)), self.kappa_out)[:, 0]
        return log_kappa.clamp(*LOG_KAPPA_RANGE).exp()


def layer(inputs: Tensor, weights: Tensor) -> Tensor:
    """The last column of the weights is the bias."""
    return linear(inputs, weights[:, :-1], weights[:, -1])
