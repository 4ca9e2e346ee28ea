"""Remembers the backbone's results for recent passes, so that a spam wave is encoded once."""

from collections.abc import Callable
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from holue.encoder.rows import Rows
from holue_gallery.hashing import distinct, row_hashes
from holue_gallery.ragged import Ragged, places_in, starts_of
from holue_gallery.ring import Ring
from holue_gallery.tensors import upload


class Recent:
    """The means live in one ring on the backbone's device. The oldest are overwritten."""

    def __init__(self, size: int, dimension: int, device: str, kept_as: torch.dtype) -> None:
        self._lock, self._ring, self._device = Lock(), Ring(size), device
        # Made here, and not by the first batch: one made in inference mode is read-only outside it.
        self._means = torch.empty(size, dimension, dtype=kept_as, device=device)

    def through(self, rows: Rows, compute: Callable[[Rows], Tensor]) -> Tensor:
        """What `compute` would give for these rows. It is given only the new ones, each once."""
        found = distinct(row_hashes(Ragged.of_sizes(rows.ids, rows.lengths)))
        hashes, examples = found.rows.values, found.examples
        sizes = np.bincount(rows.ranges[:, 0])[examples]
        with self._lock:
            positions = self._ring.find(hashes)
            (known,) = (positions >= 0).nonzero()
            parts = [self._read(positions[known], sizes[known])] if len(known) else []
        (new,) = (positions < 0).nonzero()
        if len(new) == len(rows.lengths):
            return self._kept(hashes, sizes, compute(rows))
        if len(new):
            parts.append(self._kept(hashes[new], sizes[new], compute(rows.take(examples[new]))))
        order = np.concatenate([known, new])
        first = np.empty_like(order)  # of each distinct row's means, in `parts`
        first[order] = starts_of(sizes[order])[:-1]
        wanted = places_in(first[found.numbers], sizes[found.numbers])
        return torch.cat(parts).index_select(0, upload(wanted, self._device))

    def _read(self, positions: np.ndarray, sizes: np.ndarray) -> Tensor:
        places = places_in(positions, sizes) % self._ring.size
        return self._means.index_select(0, upload(places, self._device)).float()

    def _kept(self, hashes: np.ndarray, sizes: np.ndarray, means: Tensor) -> Tensor:
        means = means.to(self._means.dtype)  # now too, so that a repeat gets just the same
        if len(means) <= self._ring.size:
            with self._lock:
                places = self._ring.add(hashes, sizes)
                self._means.index_copy_(0, upload(places, self._device), means)
        return means.float()
