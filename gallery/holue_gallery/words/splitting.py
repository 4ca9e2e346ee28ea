"""Many texts as one array of word numbers, so that a word is worked on once for a whole batch.

Words are told apart by their hashes, since a Python string for each costs several times as much.
"""

import secrets
from collections.abc import Callable, Sequence
from threading import Lock

import numpy as np
from numpy.typing import DTypeLike

from holue_gallery.words.characters import code_points, places_in

SLOT_BITS = 17
LONGEST_KEPT = 40  # characters
_SEED = secrets.randbits(128)  # so that nobody can write two words with one hash


class SplitTexts:
    """The words of some normalised texts, end to end. An empty text has one empty word."""

    words: np.ndarray  # each one's number among the distinct words
    starts: np.ndarray  # where each text begins in `words`, then the end
    hashes: np.ndarray  # of the distinct words
    lengths: np.ndarray  # likewise

    def __init__(self, plain: Sequence[str]) -> None:
        self._joined = " ".join([*plain, ""])
        codes = code_points(self._joined)
        edges = np.concatenate([[0], np.flatnonzero(codes == ord(" ")) + 1])
        starts, sizes = edges[:-1], np.diff(edges)  # each with the space after it
        factors = np.random.PCG64(_SEED).random_raw(sizes.max(initial=0))
        hashes = np.add.reduceat(factors[places_in(0, sizes)] * codes, starts)
        _, first, words = np.unique(hashes, return_index=True, return_inverse=True)
        # They are numbered as they come, or sums over them would depend on the seed.
        is_first = np.bincount(first, minlength=len(hashes))
        distinct, self.words = np.flatnonzero(is_first), (is_first.cumsum() - 1)[first][words]
        self.hashes, self.lengths = hashes[distinct], sizes[distinct] - 1
        self._places = starts[distinct]
        self.starts = edges.searchsorted(np.cumsum([0, *(len(text) + 1 for text in plain)]))

    def distinct(self, some: np.ndarray | slice = np.s_[:]) -> list[str]:
        """The words that have these numbers."""
        places = zip(self._places[some].tolist(), self.lengths[some].tolist(), strict=True)
        return [self._joined[start : start + length] for start, length in places]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each text, the sum over its words. There is a value for each distinct one."""
        return np.add.reduceat(values[self.words], self.starts[:-1])


class WordCache:
    """Remembers a value for each word. A word takes the slot of an earlier one."""

    def __init__(self, kind: DTypeLike) -> None:
        self._lock = Lock()
        self._hashes = np.zeros(1 << SLOT_BITS, np.uint64)
        self._values = np.zeros(1 << SLOT_BITS, kind)

    def of(self, texts: SplitTexts, work: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """A value for each distinct word. `work` gives those that it lacks."""
        slots = (texts.hashes >> np.uint64(64 - SLOT_BITS)).astype(int)
        with self._lock:
            values, new = self._values[slots], np.flatnonzero(self._hashes[slots] != texts.hashes)
        if len(new):
            values[new] = work(texts.distinct(new))
            new = new[texts.lengths[new] <= LONGEST_KEPT]
            slots, first = np.unique(slots[new], return_index=True)
            with self._lock:
                self._hashes[slots] = texts.hashes[new[first]]
                self._values[slots] = values[new[first]]
        return values
