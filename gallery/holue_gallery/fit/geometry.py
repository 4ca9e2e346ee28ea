"""Places each class's prototype among the gallery's texts."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from holue_gallery.constants import Constants
from holue_gallery.fit.data import Data
from holue_gallery.space.prototypes import Prototypes, Space

AT_ONCE = 8192


class SharpeningConfig(Constants):
    steps: int = 15
    scale: float = 16.0
    damping: float = 4.0
    few_examples: int = 5  # a class of this many takes half steps
    few_classes: int = 4  # among so many, prototypes move half of the way
    tight: float = 0.85  # the mean cosine within a class, from which it stays as it is
    max_cells: int = 1 << 22  # texts times classes


@dataclass(frozen=True)
class Geometry:
    """Prototypes, with the gallery's texts in their space."""

    prototypes: Prototypes
    mu: Tensor  # of every text, whether or not it was fitted on
    length: Tensor
    weight: Tensor  # that each text had in the fit
    sharpening: SharpeningConfig | None  # None if the prototypes are their classes' means

    @classmethod
    def fit(
        cls, data: Data, space: Space, weight: Tensor, sharpening: SharpeningConfig | None = None
    ) -> Geometry:
        mu, length = space.project(data.vectors)
        directions, rows = normalize(data.per_class(mu * weight[:, None])), weight > 0
        if data.unsampled:
            for classes, means in zip(*(x.split(AT_ONCE) for x in data.unsampled[:2]), strict=True):
                directions[classes] = space.project(means)[0]
        cells = int(rows.sum()) * data.classes
        if not sharpening or data.unsampled or cells > sharpening.max_cells:
            return cls(Prototypes(space, directions), mu, length, weight, None)
        directions = _sharpen(directions, mu[rows], data.label[rows], weight[rows], sharpening)
        return cls(Prototypes(space, directions), mu, length, weight, sharpening)

    def among(self, data: Data, keep: Tensor) -> Tensor:
        """The directions of some classes, as they would be had the others never been enrolled."""
        if not self.sharpening:
            return self.prototypes.directions[keep]
        rows = (self.weight > 0) & (~data.is_example | keep[data.label])
        label = torch.where(data.is_example, (keep.cumsum(0) - 1)[data.label], -1)
        means = normalize(data.per_class(self.mu * self.weight[:, None]))[keep]
        return _sharpen(means, self.mu[rows], label[rows], self.weight[rows], self.sharpening)


def _sharpen(
    means: Tensor, mu: Tensor, label: Tensor, weight: Tensor, config: SharpeningConfig
) -> Tensor:
    # Among few classes there is little to gain, and the steps would follow noise.
    share = (len(means) - 1) / (len(means) + config.few_classes - 2)
    if not share:
        return means
    ordinary = label < 0
    pull = min(float(weight[~ordinary].sum() / weight[ordinary].sum()), 1)
    level = float((mu[ordinary] @ means.T).amax(1).quantile(0.95))
    moved = sharpened(means, mu, label, torch.where(ordinary, weight * pull, weight), level, config)
    return normalize(means.lerp(moved, share))


def sharpened(
    means: Tensor,
    mu: Tensor,
    label: Tensor,
    weight: Tensor,
    level: float,
    config: SharpeningConfig,
    rival: Tensor | None = None,
) -> Tensor:
    """A few softmax steps away from whatever each class is confused with.

    Unknown scores `level`. `rival` is each text's best score among classes that stay as they are.
    """
    count = torch.zeros(len(means) + 1).index_add_(0, label + 1, weight)[1:]
    other = torch.zeros(len(mu)) if rival is None else softplus(config.scale * (rival - level))
    moved = means
    for _ in range(config.steps):
        logits = config.scale * (mu @ normalize(moved).T - level)
        error = torch.cat([other[:, None], logits], 1).softmax(1)
        error[torch.arange(len(label)), label + 1] -= 1
        pulls = error[:, 1:].T * weight
        # Beside a large class or background, a small one would be thrown to and fro.
        mass = (count + config.few_examples).maximum(config.damping * pulls.abs().sum(1))
        moved = moved - pulls @ mu / mass[:, None]
    # A campaign's thresholds are set from its variants' scores against their plain mean.
    own = torch.zeros(len(means) + 1).index_add_(0, label + 1, weight * (mu * means[label]).sum(1))
    return torch.where((own[1:] > config.tight * count)[:, None], means, normalize(moved))
