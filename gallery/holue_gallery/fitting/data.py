"""What a fit learns from, with near-copies weighted as one text and dealt into folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from holue_gallery.contents import Entry
from holue_gallery.probes import Probes

FOLDS = 5
MIN_AUTHORS = 20


class Labelled(NamedTuple):
    vectors: Tensor
    labels: Tensor


class Rest(NamedTuple):
    """The classes of a large gallery that have no rows."""

    classes: Tensor
    means: Tensor  # of their examples' vectors
    examples: Tensor


@dataclass(frozen=True)
class Data:
    """A row for each text."""

    probes: Probes  # as a worker would score them
    vectors: Tensor  # one for each text
    tokens: Tensor
    label: Tensor  # the class; −1 in the background
    source: Tensor  # what varies within it is noise: the class, or a background author
    author: Tensor  # of a background text, from 1; 0 if it has none
    group: Tensor  # near-copies with one label share it
    weight: Tensor  # 1 over the group; a background group is its first text alone
    fold: Tensor
    typical: Tensor
    corrected: Tensor
    enrolled: Tensor  # in the background, but a near-copy of an example
    classes: int
    training: Labelled | None = None
    rest: Rest | None = None

    @property
    def is_example(self) -> Tensor:
        return self.label >= 0

    def per_class(self, values: Tensor) -> Tensor:
        """The sum of `values` over each class's examples."""
        rows = self.is_example
        total = values.new_zeros((self.classes, *values.shape[1:]))
        return total.index_add_(0, self.label[rows], values[rows])

    @cached_property
    def examples(self) -> Tensor:
        return self._count(torch.ones_like(self.weight))

    @cached_property
    def distinct(self) -> Tensor:
        return self._count(self.weight)

    def _count(self, weight: Tensor) -> Tensor:
        counts = self.per_class(weight).round().long()
        return counts.index_put_((self.rest.classes,), self.rest.examples) if self.rest else counts


def arrange(
    probes: Probes, entries: Sequence[Entry], labels: Sequence[str], copies: np.ndarray
) -> Data:
    """`copies` is from `nearcopy.groups`."""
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
    by_author = len(set(authors.tolist())) >= MIN_AUTHORS
    fold = _deal(np.where((authors > 0) & by_author, -authors, copies), label)

    whole = probes.pooled()
    return Data(
        probes=probes,
        vectors=whole.vectors,
        tokens=whole.tokens,
        label=torch.from_numpy(label),
        source=torch.from_numpy(np.where(is_example, label, len(labels) + authors * by_author)),
        author=torch.from_numpy(authors),
        group=torch.from_numpy(group),
        weight=torch.from_numpy(weight).float(),
        fold=torch.tensor(fold),
        typical=torch.tensor([entry.typical for entry in entries]),
        corrected=torch.tensor([entry.corrected for entry in entries]),
        enrolled=torch.from_numpy(~is_example & np.isin(copies, copies[is_example])),
        classes=len(labels),
    )


def _deal(units: np.ndarray, labels: np.ndarray) -> list[int]:
    """Each class's units go to the folds in turn. New texts leave the old where they were."""
    turn: dict[int, int] = {}
    folds: dict[int, int] = {}
    for unit, label in zip(units.tolist(), labels.tolist(), strict=True):
        if unit not in folds:
            turn[label] = turn.get(label, len(turn)) + 1
            folds[unit] = turn[label] % FOLDS
    return [folds[unit] for unit in units.tolist()]
