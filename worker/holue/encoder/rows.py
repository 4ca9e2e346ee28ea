"""What a backbone reads: rows of tokens of any lengths, and the ranges of them to average."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from holue_gallery.ragged import places_in, starts_of


class Rows(NamedTuple):
    ids: np.ndarray  # every row's tokens end to end, with its markers
    lengths: np.ndarray  # of each row
    ranges: np.ndarray  # each: row, first token, end. They are sorted by row.

    @property
    def starts(self) -> np.ndarray:
        """Where each row begins in `ids`."""
        return starts_of(self.lengths)[:-1]

    @property
    def sizes(self) -> np.ndarray:
        """How many tokens each range has."""
        return self.ranges[:, 2] - self.ranges[:, 1]

    @property
    def real(self) -> np.ndarray:
        """In a grid of rows × longest, which cells hold a token."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    @property
    def positions(self) -> np.ndarray:
        """Each token's place in its row."""
        return places_in(0, self.lengths)

    @property
    def range_tokens(self) -> np.ndarray:
        """The place in `ids` of each token of each range, end to end."""
        return places_in(self.starts[self.ranges[:, 0]] + self.ranges[:, 1], self.sizes)

    @property
    def bags(self) -> np.ndarray:
        """Where each range begins in `range_tokens`."""
        return starts_of(self.sizes)[:-1]

    def take(self, rows: np.ndarray) -> Rows:
        """These rows with their ranges, numbered anew."""
        lengths = self.lengths[rows]
        ids = self.ids[places_in(self.starts[rows], lengths)]
        first, counts = self._ranges_of(rows)
        ranges = self.ranges[places_in(first, counts)]
        ranges[:, 0] = np.arange(len(rows)).repeat(counts)
        return Rows(ids, lengths, ranges)

    def range_numbers(self, rows: np.ndarray) -> np.ndarray:
        """The places in `ranges` of those that `take` keeps."""
        return places_in(*self._ranges_of(rows))

    def cut(self, first: int, end: int) -> Rows:
        """The rows from one number up to another, numbered anew."""
        skipped, lengths = self.lengths[:first].sum(), self.lengths[first:end]
        low, high = self.ranges[:, 0].searchsorted([first, end])
        ids = self.ids[skipped : skipped + lengths.sum()]
        return Rows(ids, lengths, self.ranges[low:high] - [first, 0, 0])

    def _ranges_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = np.bincount(self.ranges[:, 0], minlength=len(self.lengths))
        return starts_of(counts)[rows], counts[rows]
