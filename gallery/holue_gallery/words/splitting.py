"""Many texts as one array of word numbers, so that a word is worked on once for a whole batch.

Words are told apart by their hashes, since a Python string for each costs several times as much.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock

import numpy as np
from numpy.typing import DTypeLike

from holue_gallery.hashing import distinct, row_hashes
from holue_gallery.ragged import Ragged, ranges_of
from holue_gallery.ring import Ring
from holue_gallery.words.characters import as_text, ended_with_spaces

REMEMBERED = 1 << 17  # words
LONGEST_KEPT = 40  # characters


class SplitTexts:
    """The words of some normalised texts, end to end. An empty text has one empty word."""

    words: np.ndarray  # each one's number among the distinct words, which are numbered as they come
    starts: np.ndarray  # where each text begins in `words`, then the end
    hashes: np.ndarray  # of the distinct words
    lengths: np.ndarray  # likewise

    def __init__(self, plain: Sequence[str]) -> None:
        texts = ended_with_spaces(plain)
        (spaces,) = (texts.values == ord(" ")).nonzero()
        every = Ragged(texts.values, np.concatenate([[0], spaces + 1]))
        found = distinct(row_hashes(every))
        self.words = found.numbers
        self.starts = every.starts.searchsorted(texts.starts)
        self.hashes = found.rows.values
        examples = found.examples
        self._codes = texts.values
        self._places = every.starts[examples]
        self.lengths = spaces[examples] - self._places

    @cached_property
    def spellings(self) -> Ragged:
        """The code points of each distinct word, and of a space after it."""
        return ranges_of(self._codes, self._places, self.lengths + 1)

    def distinct(self, some: np.ndarray | slice = np.s_[:]) -> list[str]:
        """The words that have these numbers."""
        spelled = ranges_of(self._codes, self._places[some], self.lengths[some] + 1)
        return as_text(spelled.values).split(" ")[:-1]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each text, the sum over its words. There is a value for each distinct one."""
        return np.add.reduceat(values[self.words], self.starts[:-1])


class WordCache:
    """Remembers a value for each of the latest words."""

    def __init__(self, kind: DTypeLike) -> None:
        self._lock = Lock()
        self._ring = Ring(REMEMBERED)
        self._values = np.zeros(REMEMBERED, kind)

    def of(self, texts: SplitTexts, work: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """A value for each distinct word. `work` gives those that it lacks."""
        with self._lock:
            positions = self._ring.find(texts.hashes)
            values = self._values.take(positions % self._ring.size)
        (new,) = (positions < 0).nonzero()
        if len(new):
            values[new] = work(texts.distinct(new))
            kept = new[texts.lengths[new] <= LONGEST_KEPT][: self._ring.size]
            with self._lock:
                places = self._ring.add(texts.hashes[kept], np.ones_like(kept))
                self._values[places] = values.take(kept)
        return values
