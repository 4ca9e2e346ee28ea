"""The enrolled texts nearest to a probe: evidence that a class's mean does not carry."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from holue_gallery.tensors import Parts, ReadPart, Tensors, read_tensors, write_tensors
from holue_kernels import linear

OF_EXAMPLES = "nearest_example", "nearest_rival"
OF_BACKGROUND = "nearest_background", "background_crowd"
FEATURES = *OF_EXAMPLES, *OF_BACKGROUND
CROWD = 10  # background texts: part of what `background_crowd` means
AT_ONCE = 512  # probes


@dataclass(frozen=True)
class Neighbours:
    examples: Tensor  # μ of each
    labels: Tensor
    background: Tensor

    def features(
        self, mu: Tensor, best: Tensor, directions: Tensor, wanted: Collection[str] = FEATURES
    ) -> Tensors:
        """Cosines to the nearest example of the best class, of any other, and to the background.

        The examples and the background are each searched only if a wanted feature needs them.
        """
        if len(mu) > AT_ONCE:
            pieces = zip(mu.split(AT_ONCE), best.split(AT_ONCE), strict=True)
            parts = [self.features(*piece, directions, wanted) for piece in pieces]
            return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        found: Tensors = {}
        if any(name in wanted for name in OF_EXAMPLES):
            found.update(zip(OF_EXAMPLES, self._to_examples(mu, best, directions), strict=True))
        if any(name in wanted for name in OF_BACKGROUND):
            found.update(zip(OF_BACKGROUND, self._to_background(mu), strict=True))
        return found

    def pack(self) -> Parts:
        halved = {"examples": self.examples.half(), "background": self.background.half()}
        return {"neighbours": write_tensors(halved | {"labels": self.labels})}

    @classmethod
    def unpack(cls, read: ReadPart, device: str) -> Neighbours:
        found = read_tensors(read("neighbours"), device)
        return cls(found["examples"].float(), found["labels"], found["background"].float())

    def _to_examples(self, mu: Tensor, best: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        # In a very large gallery a class may have no example here; its prototype stands in.
        to_prototype = (mu * directions[best]).sum(1)
        if not len(self.examples):
            return to_prototype, torch.zeros_like(to_prototype)
        cosines = linear(mu, self.examples)
        own = self.labels == best[:, None]
        nearest = cosines.masked_fill(~own, -1).amax(1)
        return torch.where(own.any(1), nearest, to_prototype), cosines.masked_fill_(own, 0).amax(1)

    def _to_background(self, mu: Tensor) -> tuple[Tensor, Tensor]:
        crowd = largest(linear(mu, self.background), min(CROWD, len(self.background)))
        return crowd.amax(1), crowd.mean(1)


def largest(values: Tensor, count: int) -> Tensor:
    """Each row's largest few, in no order. On a CPU numpy is quicker, and reorders `values`."""
    if not values.is_cpu:
        return values.topk(count, sorted=False).values
    rows = values.numpy()
    rows.partition(-count, axis=1)
    return values[:, -count:]
