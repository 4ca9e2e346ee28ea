"""What a kind of evidence is: named columns, with a value for each probe."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from torch import Tensor

from holue_gallery.probes import Probes
from holue_gallery.tensors import Tensors


class Dealt(Protocol):
    """What a kind of evidence may know of a fit's texts, which are dealt into folds."""

    @property
    def whole(self) -> Probes: ...  # one for each text
    @property
    def is_example(self) -> Tensor: ...  # of a class, and not of the background
    @property
    def fold(self) -> Tensor: ...
    @property
    def folds(self) -> int: ...
    @property
    def labels(self) -> list[str]: ...  # of the gallery's classes


class Material(NamedTuple):
    """What a gallery's texts teach. The tables have a row for each text, a column for each class.

    A text that says nothing new of a class has the prior's own answer as its target, so that it
    holds the class where it was.
    """

    data: Dealt
    classes: Tensor  # the numbers of those that have something to learn
    prior: Tensor  # the log-odds before any residual
    target: Tensor  # the chance that the text is in the class
    weight: Tensor
    corrected: Tensor  # whether it came as a mistake, and so is no sample of anything
    examples: Tensor  # the weight that it has as one of the platform's examples of the class
    harmless: Tensor  # for each text, its weight as one that is in no class
    starter: Evidence | None  # the model that came with the backbone


class Fitted(NamedTuple):
    """A kind of evidence, ready to be weighed."""

    models: Sequence[Evidence]  # one that has not seen each fold, then the one that serves
    # For each of the material's classes and each column, the weight that it has until texts show
    # another, and how far from that they may be expected to move it. By default the first is 0,
    # and the second is the same for every column, once it is standardised.
    presumed: Tensor | None = None
    spread: Tensor | None = None


class Evidence(ABC):
    """A kind that learns nothing of its own needs only `names` and `columns`."""

    names: Sequence[str]  # of its columns

    @abstractmethod
    def columns(self, probes: Probes) -> Tensor:
        """A row for each probe, on the device of `probes.vectors`."""

    @classmethod
    def fit(cls, material: Material) -> Fitted | None:
        """None if it has nothing to say of this gallery."""
        return Fitted([cls()] * (material.data.folds + 1))

    def tensors(self) -> Tensors:
        """What a snapshot must hold of it."""
        return {}

    @classmethod
    def restore(cls, names: Sequence[str], tensors: Tensors, device: str) -> Self:
        """From its `names` and `tensors`, which are on the CPU."""
        return cls()
