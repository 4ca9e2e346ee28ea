"""What a fit learns from, with near-copies weighted as one text and dealt into folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from holue_gallery.constants import Constants
from holue_gallery.contents import Entry
from holue_gallery.probes import Probes


class DataConfig(Constants):
    folds: int = 5
    min_authors: int = 20  # of a background, for each to be a source of its own
    sampled_classes: int = 2000  # of a larger gallery: the rest get a prototype, and no trials


class Labelled(NamedTuple):
    vectors: Tensor
    labels: Tensor


class UnsampledClasses(NamedTuple):
    """The classes of a large gallery that have no rows."""

    classes: Tensor
    means: Tensor  # of their examples' vectors
    examples: Tensor


@dataclass(frozen=True)
class Data:
    """A row for each text."""

    probes: Probes  # as a worker would score them: of the background, the main parts
    whole: Probes  # one for each text
    label: Tensor  # the class; −1 in the background
    source: Tensor  # what varies within it is noise: the class, or a background author
    author: Tensor  # of a background text, from 1; 0 if it has none
    group: Tensor  # near-copies with one label share it
    weight: Tensor  # 1 over the group; a background group is its first text alone
    fold: Tensor
    typical: Tensor
    tuned: Tensor  # the backbone has learned it or a near-copy, so its scores flatter
    corrected: Tensor
    enrolled: Tensor  # in the background, but a near-copy of an example, or by an enrolled author
    packaged: Tensor  # it came with holue, and is not the platform's own
    labels: list[str]
    folds: int
    training: Labelled | None = None
    unsampled: UnsampledClasses | None = None

    @property
    def classes(self) -> int:
        return len(self.labels)

    @property
    def vectors(self) -> Tensor:
        return self.whole.vectors

    @property
    def tokens(self) -> Tensor:
        return self.whole.tokens

    @property
    def is_example(self) -> Tensor:
        return self.label >= 0

    def per_class(self, values: Tensor) -> Tensor:
        """The sum of `values` over each class's examples."""
        rows = self.is_example
        total = values.new_zeros((self.classes, *values.shape[1:]))
        return total.index_add_(0, self.label[rows], values[rows])

    @cached_property
    def own(self) -> Tensor:
        """For each class, its distinct examples that are the platform's."""
        return self.per_class(self.weight * ~self.packaged)

    @cached_property
    def starter_classes(self) -> Tensor:
        return self.per_class(self.packaged.long()) > 0

    @cached_property
    def examples(self) -> Tensor:
        return self._count(torch.ones_like(self.weight))

    @cached_property
    def distinct(self) -> Tensor:
        return self._count(self.weight)

    def _count(self, weight: Tensor) -> Tensor:
        counts = self.per_class(weight).round().long()
        if self.unsampled:
            counts[self.unsampled.classes] = self.unsampled.examples
        return counts


def arrange(
    probes: Probes,
    entries: Sequence[Entry],
    labels: Sequence[str],
    copies: np.ndarray,
    config: DataConfig,
    tuned: Sequence[bool] = (),
    of_authors: bool = False,
) -> Data:
    """`copies` is from `nearcopy.groups`. `tuned` marks the texts that the backbone has learned."""
    learned = torch.from_numpy(np.isin(copies, copies[np.flatnonzero(tuned)]))
    classes = {name: number for number, name in enumerate(labels)}
    label = np.array([classes[entry.label] if entry.label else -1 for entry in entries])
    is_example = label >= 0
    sources = ["", *(entry.source or "" for entry in entries)]
    authors = np.unique(sources, return_inverse=True)[1][1:]
    if (authors > 0).sum() < 3 * len(set(authors.tolist()) - {0}):
        authors[:] = 0  # too few texts each to show how an author varies
    _, first, group, size = np.unique(
        copies * (len(labels) + 1) + label + 1,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    weight = np.where(is_example, 1 / size[group], first[group] == np.arange(len(label)))

    # A background author stays in one fold, or the projection would have seen every stranger.
    by_author = len(set(authors.tolist())) >= config.min_authors
    fold = _deal(np.where((authors > 0) & by_author, -authors, copies), label, config.folds)

    by_a_class = np.array([of_authors and name in classes for name in sources[1:]])
    return Data(
        probes=probes,
        whole=probes.pooled(),
        label=torch.from_numpy(label),
        source=torch.from_numpy(np.where(is_example, label, len(labels) + authors * by_author)),
        author=torch.from_numpy(authors),
        group=torch.from_numpy(group),
        weight=torch.from_numpy(weight).float(),
        fold=torch.tensor(fold),
        typical=torch.tensor([entry.typical for entry in entries]) & ~learned,
        tuned=learned,
        corrected=torch.tensor([entry.corrected for entry in entries]),
        enrolled=torch.from_numpy(~is_example & (np.isin(copies, copies[is_example]) | by_a_class)),
        packaged=torch.tensor([entry.packaged for entry in entries]),
        labels=list(labels),
        folds=config.folds,
    )


def _deal(units: np.ndarray, labels: np.ndarray, count: int) -> list[int]:
    """Each class's units go to the folds in turn. New texts leave the old where they were."""
    turn: dict[int, int] = {}
    folds: dict[int, int] = {}
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        if unit not in folds:
            turn[label] = turn.get(label, len(turn)) + 1
            folds[unit] = turn[label] % count
    return [folds[unit] for unit in units.tolist()]
