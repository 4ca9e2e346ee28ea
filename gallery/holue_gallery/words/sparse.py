"""A sparse matrix that is scipy's only on demand, since making one of those slows a small batch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn.functional import embedding_bag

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
        """The product with a matrix of float32. torch fetches its scattered rows ahead of time."""
        arrays = self.columns.values, self.columns.starts[:-1].astype(np.int32), self.cells, dense
        columns, starts, cells, rows = map(torch.from_numpy, arrays)
        return embedding_bag(columns, rows, starts, mode="sum", per_sample_weights=cells).numpy()
