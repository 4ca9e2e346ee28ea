"""The enrolled texts nearest to a probe: evidence that a class's mean does not carry."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.data import Data, evenly
from holue_gallery.space.prototypes import Geometry
from holue_gallery.tensors import Parts, ReadPart, Tensors, read_tensors, write_tensors

FEATURES = ("nearest_example", "nearest_rival", "nearest_background", "background_crowd")
CROWD = 10  # background texts: part of what `background_crowd` means
AT_ONCE = 512  # probes


class NeighboursConfig(Constants):
    max_examples: int = 16_384
    max_background: int = 2048


@dataclass(frozen=True)
class Neighbours:
    examples: Tensor  # μ of each
    labels: Tensor
    background: Tensor

    @classmethod
    def fit(cls, data: Data, geometry: Geometry, config: NeighboursConfig) -> Neighbours:
        """One text of each group, and an even sample where there are too many."""
        used = (geometry.weight > 0).nonzero()[:, 0]
        first = used.new_full((len(data.group),), len(data.group))
        first.scatter_reduce_(0, data.group[used], used, "amin")
        used = used[first[data.group[used]] == used]
        examples, background = used[data.is_example[used]], used[~data.is_example[used]]
        examples = evenly(examples[data.label[examples].argsort(stable=True)], config.max_examples)
        if data.unsampled:  # the fuser must not rely on evidence that only some classes have
            examples = examples[:0]
        background = evenly(background, config.max_background)
        return cls(geometry.mu[examples], data.label[examples], geometry.mu[background])

    def features(self, mu: Tensor, best: Tensor, cosine: Tensor) -> Tensors:
        """Cosines to the nearest example of the best class, of any other, and to the background."""
        pieces = zip(mu.split(AT_ONCE), best.split(AT_ONCE), cosine.split(AT_ONCE), strict=True)
        columns = torch.cat([self._features(*piece) for piece in pieces], 1)
        return dict(zip(FEATURES, columns, strict=True))

    def pack(self) -> Parts:
        halved = {"examples": self.examples.half(), "background": self.background.half()}
        return {"neighbours": write_tensors(halved | {"labels": self.labels})}

    @classmethod
    def unpack(cls, read: ReadPart, device: str) -> Neighbours:
        found = read_tensors(read("neighbours"), device)
        return cls(found["examples"].float(), found["labels"], found["background"].float())

    def _features(self, mu: Tensor, best: Tensor, cosine: Tensor) -> Tensor:
        # In a very large gallery a class may have no example here; its prototype stands in.
        nearest, rival = cosine, torch.zeros_like(cosine)
        if len(self.examples):
            cosines = mu @ self.examples.T
            own = self.labels == best[:, None]
            nearest = torch.where(own.any(1), cosines.masked_fill(~own, -1).amax(1), cosine)
            rival = cosines.masked_fill_(own, 0).amax(1)
        ordinary = (mu @ self.background.T).topk(min(CROWD, len(self.background))).values
        return torch.stack([nearest, rival, ordinary[:, 0], ordinary.mean(1)])
