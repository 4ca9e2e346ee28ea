"""Which words of which texts each probe covers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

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
        shares = np.ones(len(starts) - 1, np.float32)
        for text in np.flatnonzero(np.diff(starts) >= REPEATS_FROM):
            own = words[starts[text] : starts[text + 1]]
            pairs = own[:-1] * len(words) + own[1:]
            shares[text] = len(np.unique(pairs)) / len(pairs)
        return shares[starts.searchsorted(self.first, "right") - 1]
