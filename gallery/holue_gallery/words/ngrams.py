"""Hashed word and character n-grams of stretches of text.

Stored weights are indexed by these hashes, so another way to read text is another kind of evidence.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array, vstack

from holue_gallery.words.characters import (
    MIX,
    as_text,
    code_points,
    of_class,
    places_in,
    rolling_hashes,
    shape_of,
)
from holue_gallery.words.splitting import SplitTexts
from holue_gallery.words.stretches import Stretches

BITS = 20
CHARACTERS = range(2, 6)  # in an n-gram of a word
SHAPES = range(1, 4)  # and in one of its shape, such as Aa0! for Win500!
WORD, PAIR, SHAPE = 2.0, 1.5, 1.0  # against an n-gram of characters
PIVOT = 250  # n-grams that every stretch is presumed to have, so that two words are no proof

_DIGIT, _BARE = r"\d", r"[\w\n]"
_SHAPE = {r"[\p{L}--\p{Lu}]": "a", r"\p{Lu}": "A"}


@dataclass(frozen=True)
class Ngrams:
    """The product of two matrices, since the same words come again in every text and span.

    A term is a word, or two in a row.
    """

    stretches: csr_array  # × terms: which each has, divided by the root of its length
    terms: csr_array  # × buckets
    covered: Stretches
    # The terms' weights under each model that has read them. A fit tries one on many sets of rows.
    weighed: dict[object, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: SplitTexts, first: np.ndarray, end: np.ndarray) -> Ngrams:
        """A row for each range of `texts.words`."""
        count, words = len(texts.hashes), texts.words
        lines = " " + " \n ".join(texts.distinct()) + " "
        folded, (shapes, _) = _codes(lines.lower()), shape_of(_codes(lines), _SHAPE)
        bare = as_text(folded[of_class(_BARE).take(folded)]).encode().split(b"\n")
        whole = np.fromiter(map(zlib.crc32, bare), np.uint64)
        pairs, pair = np.unique(whole[words[:-1]] * MIX + whole[words[1:]], return_inverse=True)
        characters = _within_lines(folded, CHARACTERS, count, 0)
        of_words = characters + SHAPE * _within_lines(shapes, SHAPES, count, 1)
        terms = vstack([of_words + WORD * _one_each(whole), PAIR * _one_each(pairs)], "csr")

        shape = len(first), count + len(pairs)
        own = _marked(*_ranges(first, end, words), shape)
        size = own[:, :count] @ np.diff(characters.indptr)
        stretches = own + _marked(*_ranges(first, end - 1, count + pair), shape)
        stretches.data /= np.sqrt((PIVOT + size) / 2).repeat(np.diff(stretches.indptr))
        return cls(stretches, terms, Stretches(texts, first, end))

    def take(self, rows: np.ndarray) -> Ngrams:
        return replace(self, stretches=self.stretches[rows], covered=self.covered.take(rows))

    def averaged(self, group: np.ndarray, weight: np.ndarray, count: int) -> Ngrams:
        """A row for each group of rows."""
        shares = (weight / np.bincount(group, weight)[group]).astype(np.float32)
        mixing = csr_array((shares, (group, np.arange(len(group)))), (count, len(group)))
        covered = self.covered.joined(group, count)
        return replace(self, stretches=mixing @ self.stretches, covered=covered)

    def within(self, places: np.ndarray, count: int) -> Ngrams:
        """With `count` columns in place of the buckets. `places` has each bucket's."""
        terms = self.terms.data, places[self.terms.indices], self.terms.indptr
        renumbered = csr_array(terms, (self.terms.shape[0], count), copy=True)
        return Ngrams(self.stretches, renumbered, self.covered)

    def unweighted(self) -> Ngrams:
        return Ngrams(self.stretches.sign(), self.terms.sign(), self.covered)

    def by_row(self, weights: np.ndarray) -> np.ndarray:
        """For each stretch, the sum of its n-grams' weights."""
        return self.stretches @ (self.terms @ weights)

    def by_bucket(self, weights: np.ndarray) -> np.ndarray:
        """For each n-gram, the sum of its stretches' weights."""
        return self.terms.T @ (self.stretches.T @ weights)


def _codes(lines: str) -> np.ndarray:
    """Every digit is a 0."""
    codes = code_points(lines)
    return np.where(of_class(_DIGIT).take(codes), ord("0"), codes)


def _buckets(hashes: np.ndarray) -> np.ndarray:
    return (hashes * MIX >> np.uint64(64 - BITS)).astype(np.int32)


def _marked(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """1 at each of these cells, however often it is named."""
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape).astype(np.float32)


def _one_each(hashes: np.ndarray) -> csr_array:
    return _marked(np.arange(len(hashes)), _buckets(hashes), (len(hashes), 1 << BITS))


def _within_lines(codes: np.ndarray, lengths: range, count: int, salt: int) -> csr_array:
    breaks, rows, buckets = np.concatenate([[0], np.cumsum(codes == 10)]), [], []
    for length, hashes in enumerate(rolling_hashes(codes, lengths[-1], salt), 1):
        if length in lengths:
            line = breaks[: len(hashes)]
            whole = line == breaks[length:]
            rows.append(line[whole])
            buckets.append(_buckets(hashes[whole]))
    return _marked(np.concatenate(rows), np.concatenate(buckets), (count, 1 << BITS))


def _ranges(
    first: np.ndarray, end: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values in each range, and beside each the number of its range."""
    return np.arange(len(first)).repeat(end - first), values[places_in(first, end - first)]
