"""The index of a cache whose rows lie in a ring, where the newest overwrite the oldest."""

import numpy as np

from holue_gallery.native import native
from holue_gallery.ragged import starts_of

WAYS = 8  # slots in which a hash may be


class Ring:
    """Its owner keeps the rows, and holds one lock around each call and its use of the result.

    A position counts all the rows ever written. Its row is at the position modulo `size`.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._written = size + 1  # so that an empty slot's position, 0, has been overwritten
        slots = 1 << max(size.bit_length(), 10)
        self._hashes = np.zeros(slots, np.uint64)
        self._positions = np.zeros(slots, np.int64)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """For each hash, the position of its first row, or -1."""
        found = np.empty(len(hashes), np.int64)
        _find(self._hashes, self._positions, self._written - self.size, hashes, found)
        return found

    def add(self, hashes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Where the owner must write all their rows, which may not outnumber the ring's."""
        starts = starts_of(sizes) + self._written
        assert len(hashes) == len(sizes) and starts[-1] - starts[0] <= self.size
        _add(self._hashes, self._positions, hashes, starts)
        self._written = int(starts[-1])
        return np.arange(starts[0], starts[-1]) % self.size


@native
def _find(
    kept: np.ndarray, positions: np.ndarray, oldest: int, hashes: np.ndarray, found: np.ndarray
) -> None:
    for number in range(len(hashes)):
        found[number] = -1
        for way in range(WAYS):
            slot = (np.int64(hashes[number]) + way) & (len(kept) - 1)
            if kept[slot] == hashes[number] and positions[slot] >= oldest:
                found[number] = positions[slot]
                break


@native
def _add(kept: np.ndarray, positions: np.ndarray, hashes: np.ndarray, starts: np.ndarray) -> None:
    """Each takes the oldest of its slots."""
    for number in range(len(hashes)):
        chosen = np.int64(hashes[number]) & (len(kept) - 1)
        for way in range(1, WAYS):
            slot = (np.int64(hashes[number]) + way) & (len(kept) - 1)
            if positions[slot] < positions[chosen]:
                chosen = slot
        kept[chosen] = hashes[number]
        positions[chosen] = starts[number]
