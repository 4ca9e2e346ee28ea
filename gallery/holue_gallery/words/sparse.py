"""A sparse matrix that is scipy's only on demand, since making one of those slows a small batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from holue_gallery.native import native
from holue_gallery.ragged import Ragged


@dataclass(frozen=True)
class Sparse:
    cells: np.ndarray  # float32, row after row
    columns: Ragged  # int32: those of each row's cells
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> Sparse:
        columns = Ragged(
            matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64)
        )
        return cls(matrix.data.astype(np.float32, copy=False), columns, matrix.shape[1])

    @cached_property
    def matrix(self) -> csr_array:
        """It shares these cells, so it must not be sorted or changed."""
        starts = self.columns.starts
        narrow = starts.astype(np.int32) if starts[-1] < 1 << 31 else starts
        return csr_array((self.cells, self.columns.values, narrow), (len(self.columns), self.width))

    def renumbered(self, places: np.ndarray, width: int) -> Sparse:
        """With each column moved to its place."""
        moved = Ragged(places.take(self.columns.values), self.columns.starts)
        return Sparse(self.cells, moved, width)

    def signs(self) -> Sparse:
        return Sparse.of(self.matrix.copy().sign())

    def times(self, dense: np.ndarray) -> np.ndarray:
        """The product with a matrix of float32."""
        assert len(dense) == self.width
        sums = np.zeros((len(self.columns), dense.shape[1]), np.float32)
        _multiply(self.cells, self.columns.values, self.columns.starts, dense, sums)
        return sums


@native
def _multiply(
    cells: np.ndarray, columns: np.ndarray, starts: np.ndarray, dense: np.ndarray, sums: np.ndarray
) -> None:
    """Unsigned places spare numba a test for negative ones."""
    for row in range(len(sums)):
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            cell, column = cells[place], np.uint64(columns[place])
            for output in range(np.uint64(sums.shape[1])):
                sums[row, output] += cell * dense[column, output]
