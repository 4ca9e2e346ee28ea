"""Which words of which texts each probe covers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from holue_gallery.hashing import distinct_in_rows
from holue_gallery.ragged import ranges_of
from holue_gallery.words.splitting import SplitTexts

REPEATS_FROM = 64  # words: a shorter text has little room to repeat itself


@dataclass(frozen=True)
class Stretches:
    """Ranges of `texts.words`. None of them crosses from one text into the next."""

    texts: SplitTexts
    first: np.ndarray
    end: np.ndarray

    def take(self, rows: np.ndarray) -> Stretches:
        return replace(self, first=self.first[rows], end=self.end[rows])

    def joined(self, group: np.ndarray, count: int) -> Stretches:
        """For each group of them, one from its first word to its last."""
        first, end = np.full(count, len(self.texts.words)), np.zeros(count, int)
        np.minimum.at(first, group, self.first)
        np.maximum.at(end, group, self.end)
        return replace(self, first=first, end=end)

    def strings(self) -> list[str]:
        words = self.texts.distinct(self.texts.words)
        return [" ".join(words[a:b]) for a, b in zip(self.first, self.end, strict=True)]

    def variety(self) -> np.ndarray:
        """For each, the share of its whole text's pairs of words that are no repeats."""
        words, starts = self.texts.words, self.texts.starts
        counts = starts[1:] - starts[:-1]
        (long,) = (counts >= REPEATS_FROM).nonzero()
        if not len(long):
            return np.ones(len(self.first), np.float32)
        pairs = ranges_of(words[:-1] * len(words) + words[1:], starts[long], counts[long] - 1)
        shares = np.ones(len(counts), np.float32)
        shares[long] = distinct_in_rows(pairs).rows.sizes / pairs.sizes
        return shares[starts.searchsorted(self.first, "right") - 1]
