"""Rows of different lengths in one array, so that a batch needs no Python for each row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import DTypeLike

from holue_gallery.native import native


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray  # the rows, end to end
    starts: np.ndarray  # int64: where each row begins, then the end

    @classmethod
    def of(cls, rows: Sequence[Sequence[object]], kind: DTypeLike) -> Ragged:
        return cls.of_sizes(np.array([*chain.from_iterable(rows)], kind), lengths_of(rows))

    @classmethod
    def of_sizes(cls, values: np.ndarray, sizes: np.ndarray) -> Ragged:
        return cls(values, starts_of(sizes))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.starts[row] : self.starts[row + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:end] for start, end in pairwise(self.starts.tolist()))

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def take(self, rows: np.ndarray) -> Ragged:
        """These rows, in this order."""
        first = self.starts[rows]
        return ranges_of(self.values, first, self.starts[1:][rows] - first)

    def replaced(self, rows: np.ndarray, others: Ragged) -> Ragged:
        """With the others in the places of these rows."""
        first, sizes = self.starts[:-1].copy(), self.sizes
        first[rows] = len(self.values) + others.starts[:-1]
        sizes[rows] = others.sizes
        return ranges_of(np.concatenate([self.values, others.values]), first, sizes)

    def where(self, kept: np.ndarray) -> Ragged:
        """The same rows, with only the values in a mask."""
        (places,) = kept.nonzero()
        return Ragged(self.values[places], places.searchsorted(self.starts))


def lengths_of(rows: Sequence[Sized]) -> np.ndarray:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where rows of these sizes begin if they lie end to end, then the end."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def ranges_of(values: np.ndarray, first: np.ndarray, sizes: np.ndarray) -> Ragged:
    """A row for each of these ranges of the values."""
    return Ragged.of_sizes(values.take(places_in(first, sizes), 0), sizes)


def places_in(first: np.ndarray | int, sizes: np.ndarray) -> np.ndarray:
    """Every place in each of these ranges, end to end."""
    starts = starts_of(np.maximum(sizes, 0))
    places = np.empty(starts[-1], np.int64)
    _count_up(np.subtract(first, starts[:-1], dtype=np.int64), starts, places)
    return places


@native
def _count_up(offsets: np.ndarray, starts: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        offset = offsets[row]
        for place in range(starts[row], starts[row + 1]):
            places[place] = place + offset
