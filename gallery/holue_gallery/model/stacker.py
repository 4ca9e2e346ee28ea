"""Makes each class's score: a weighted sum of its cosine and of the evidence's columns.

The kernel takes the cosine's weight in the prototype, and the rest as a bias. So the posterior,
KL1 and KL2 follow from the same score that decides.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from holue_gallery.evidence.kind import Evidence
from holue_gallery.probes import Probes
from holue_gallery.tensors import Tensors

PER_CLASS = "cosine", "weights", "level", "pretrained", "stopgap", "excuses"  # their last axis is K


@dataclass(frozen=True)
class Stacker:
    """A class that is not stacked has a `cosine` of 1, and zeros for the rest."""

    evidence: Mapping[str, Evidence]
    cosine: Tensor  # K
    weights: Tensor  # columns × K
    level: Tensor  # K
    pretrained: Tensor  # K: whether the class's prior is the packaged model's log-odds
    stopgap: Tensor  # K: whether it is a thin class, or a quick fit's addition to a stacked one
    excuses: Tensor  # pretrained classes × K: whether the first accepts examples of the second

    @cached_property
    def names(self) -> list[str]:
        """Of the columns, as KIND.NAME."""
        return [f"{kind}.{name}" for kind, each in self.evidence.items() for name in each.names]

    @cached_property
    def is_stacked(self) -> Tensor:
        return self.weights.any(0)

    def columns(self, probes: Probes) -> Tensor:
        return torch.cat([each.columns(probes) for each in self.evidence.values()], 1)

    def bias(self, columns: Tensor) -> Tensor:
        return torch.addmm(self.level, columns, self.weights)

    def prototypes(self, directions: Tensor) -> Tensor:
        return directions * self.cosine[:, None].to(directions.dtype)

    def is_excused(self, classes: Tensor, by: Tensor) -> Tensor:
        """For pretrained classes: whether the other class is known to hold texts that they take."""
        if not len(self.excuses):
            return torch.zeros_like(classes, dtype=torch.bool)
        return self.excuses[self._row_of_excuses.take(classes), by]

    @cached_property
    def _row_of_excuses(self) -> Tensor:
        return self.pretrained.cumsum(0) - 1

    def kinds(self, number: int) -> list[str]:
        """The kinds of evidence that this class reads."""
        weights = self.weights[:, number].split([len(e.names) for e in self.evidence.values()])
        read = [kind for kind, own in zip(self.evidence, weights, strict=True) if own.any()]
        return ["prototypes", *read] if self.cosine[number] else read

    def tensors(self) -> Tensors:
        return {name: getattr(self, name) for name in PER_CLASS}

    def only(self, keep: Tensor) -> Stacker:
        """With some of its classes."""
        return Stacker(self.evidence, *(each[..., keep] for each in self.tensors().values()))

    def grown(self, stopgap: Tensor) -> Stacker:
        """With as many classes as `stopgap` has. The new ones are scored by their cosine alone."""
        added = 0, len(stopgap) - len(self.cosine)
        tables = {name: pad(each, added) for name, each in self.tensors().items()}
        tables |= {"cosine": pad(self.cosine, added, value=1), "stopgap": stopgap}
        return Stacker(self.evidence, **tables)
