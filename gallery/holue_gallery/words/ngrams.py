"""Hashed word and character n-grams of stretches of text.

Stored weights are indexed by these hashes, so another way to read text is another kind of evidence.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import regex
from scipy.sparse import csr_array

from holue_gallery.hashing import distinct, distinct_in_rows
from holue_gallery.native import native
from holue_gallery.ragged import Ragged, places_in, starts_of
from holue_gallery.words.characters import MIX, PerCharacter, as_text, code_points
from holue_gallery.words.grams import Stencil, checksums, gram_hashes
from holue_gallery.words.sparse import Sparse
from holue_gallery.words.splitting import SplitTexts
from holue_gallery.words.stretches import Stretches

BITS = 20
CHARACTERS = range(2, 6)  # in an n-gram of a word
SHAPES = range(1, 4)  # and in one of its shape, such as Aa0! for Win500!
WORD, PAIR, SHAPE = 2.0, 1.5, 1.0  # against an n-gram of characters
PIVOT = 250  # n-grams that every stretch is presumed to have, so that two words are no proof

_DIGIT, _WORDLY = regex.compile(r"\d"), regex.compile(r"\w")
_ZEROED = PerCharacter(lambda char: ord("0" if _DIGIT.match(char) else char))
_IS_BARE = PerCharacter(lambda char: bool(_WORDLY.match(char)))
_SHAPE = Stencil({r"[\p{L}--\p{Lu}]": "a", r"\p{Lu}": "A"})


@dataclass(frozen=True)
class Ngrams:
    """The product of two matrices, since the same words come again in every text and span.

    A term is a word, or two in a row.
    """

    stretches: Sparse  # × terms: which each has, divided by the root of its length
    terms: Sparse  # × buckets
    covered: Stretches
    # The terms' weights under each model that has read them. A fit tries one on many sets of rows.
    weighed: dict[object, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: SplitTexts, first: np.ndarray, end: np.ndarray) -> Ngrams:
        """A row for each range of `texts.words`. None may be empty."""
        doubled = as_text(texts.spellings.values).replace(" ", "  ")
        line = f" {doubled}"[:-1]
        typed, folded = _padded_words(line), _padded_words(line.lower())
        characters = distinct_in_rows(gram_hashes(folded, CHARACTERS, 0, BITS)).rows
        shapes = distinct_in_rows(gram_hashes(_SHAPE.of(typed), SHAPES, 1, BITS)).rows
        whole = checksums(folded.where(_IS_BARE.of(folded.values) > 0))
        in_order = whole[texts.words]
        pairs = distinct(in_order[:-1] * MIX + in_order[1:])
        terms = _terms(characters, shapes, np.concatenate([whole, pairs.rows.values]))

        held = _terms_in_ranges(texts.words, len(whole) + pairs.numbers, first, end)
        lengths = np.zeros(len(terms.columns), np.int64)  # a pair adds nothing to a stretch's
        lengths[: len(whole)] = characters.sizes
        size = np.add.reduceat(lengths[held.values], held.starts[:-1])
        shares = (1 / np.sqrt((PIVOT + size) / 2)).astype(np.float32).repeat(held.sizes)
        columns = Ragged(held.values.astype(np.int32), held.starts)
        return cls(Sparse(shares, columns, len(lengths)), terms, Stretches(texts, first, end))

    def take(self, rows: np.ndarray) -> Ngrams:
        stretches = Sparse.of(self.stretches.matrix[rows])
        return replace(self, stretches=stretches, covered=self.covered.take(rows))

    def averaged(self, group: np.ndarray, weight: np.ndarray, count: int) -> Ngrams:
        """A row for each group of rows."""
        shares = (weight / np.bincount(group, weight)[group]).astype(np.float32)
        mixing = csr_array((shares, (group, np.arange(len(group)))), (count, len(group)))
        stretches = Sparse.of(mixing @ self.stretches.matrix)
        return replace(self, stretches=stretches, covered=self.covered.joined(group, count))

    def within(self, places: np.ndarray, count: int) -> Ngrams:
        """With `count` columns in place of the buckets. `places` has each bucket's."""
        return Ngrams(self.stretches, self.terms.renumbered(places, count), self.covered)

    def unweighted(self) -> Ngrams:
        return Ngrams(self.stretches.signs(), self.terms.signs(), self.covered)

    def by_row(self, weights: np.ndarray) -> np.ndarray:
        """For each stretch, the sum of its n-grams' weights."""
        return self.stretches.matrix @ (self.terms.matrix @ weights)

    def by_bucket(self, weights: np.ndarray) -> np.ndarray:
        """For each n-gram, the sum of its stretches' weights."""
        return self.terms.matrix.T @ (self.stretches.matrix.T @ weights)


def _padded_words(line: str) -> Ragged:
    """Each word has a space of its own on either side. Every digit becomes a 0."""
    codes = _ZEROED.of(code_points(line))
    (spaces,) = (codes == ord(" ")).nonzero()
    return Ragged(codes, np.concatenate([spaces[::2], [len(codes)]]))


def _terms_in_ranges(
    words: np.ndarray, pairs: np.ndarray, first: np.ndarray, end: np.ndarray
) -> Ragged:
    """For each range, its distinct terms. `pairs` has the one that each word begins."""
    places = places_in(first, end - first)
    starts = starts_of(end - first)
    both = np.empty((len(places), 2), np.int64)
    both[:, 0] = words[places]
    both[:, 1] = np.concatenate([pairs, [0]])[places]
    last = starts[1:] - 1
    both[last, 1] = both[last, 0]  # its pair lies outside, and a repeat counts for nothing
    return distinct_in_rows(Ragged(both.ravel(), 2 * starts)).rows


def _terms(characters: Ragged, shapes: Ragged, whole: np.ndarray) -> Sparse:
    """A row for each word, then for each pair. `whole` has the hash of each."""
    cells = len(characters.values) + len(shapes.values) + len(whole)
    weights = np.empty(cells, np.float32)
    buckets = Ragged(np.empty(cells, np.int32), np.zeros(len(whole) + 1, np.int64))
    own = whole * MIX >> np.uint64(64 - BITS)
    grams = characters.values, characters.starts, shapes.values, shapes.starts
    _fill_terms(*grams, own, weights, buckets.values, buckets.starts)
    return Sparse(weights, buckets, 1 << BITS)


@native
def _fill_terms(
    characters: np.ndarray,
    character_starts: np.ndarray,
    shapes: np.ndarray,
    shape_starts: np.ndarray,
    own: np.ndarray,
    weights: np.ndarray,
    buckets: np.ndarray,
    starts: np.ndarray,
) -> None:
    cell = 0
    for term in range(len(own)):
        is_word = term < len(character_starts) - 1
        if is_word:
            for place in range(character_starts[term], character_starts[term + 1]):
                buckets[cell], weights[cell] = characters[place], 1.0
                cell += 1
            for place in range(shape_starts[term], shape_starts[term + 1]):
                buckets[cell], weights[cell] = shapes[place], SHAPE
                cell += 1
        buckets[cell], weights[cell] = own[term], WORD if is_word else PAIR
        cell += 1
        starts[term + 1] = cell
