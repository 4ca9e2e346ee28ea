"""The enrolled texts nearest to a probe: evidence that a class's mean does not carry."""

from dataclasses import dataclass

import torch
from torch import Tensor

MAX_EXAMPLES = 16_384
MAX_BACKGROUND = 2048
CROWD = 10
AT_ONCE = 512  # probes


@dataclass(frozen=True)
class Neighbours:
    examples: Tensor  # μ of each
    labels: Tensor
    background: Tensor

    def features(self, mu: Tensor, best: Tensor, score: Tensor) -> Tensor:
        """Cosines to the nearest example of the best class, of any other, and to the background."""
        pieces = zip(mu.split(AT_ONCE), best.split(AT_ONCE), score.split(AT_ONCE), strict=True)
        return torch.cat([self._features(*piece) for piece in pieces])

    def _features(self, mu: Tensor, best: Tensor, score: Tensor) -> Tensor:
        # In a very large gallery a class may have no example here; its prototype stands in.
        nearest, rival = score, torch.zeros_like(score)
        if len(self.examples):
            cosines = mu @ self.examples.T
            own = self.labels == best[:, None]
            nearest = torch.where(own.any(1), cosines.masked_fill(~own, -1).amax(1), score)
            rival = cosines.masked_fill_(own, 0).amax(1)
        ordinary = (mu @ self.background.T).topk(min(CROWD, len(self.background))).values
        return torch.stack([nearest, rival, ordinary[:, 0], ordinary.mean(1)], 1)
