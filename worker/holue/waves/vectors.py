"""A table of vectors, which quickly finds those within a cosine of another.

Each vector has a sketch: a bit for each of some fixed planes, which says on what side it lies. The
share of bits in which two sketches differ estimates their angle, so few pairs are multiplied out.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from holue_gallery.native import native

WORD = 64  # bits, and the rows that are screened at once
WORDS = 6  # of a sketch
BITS = WORD * WORDS
# Standard deviations by which a sketch may overstate an angle. One pair in a hundred is then missed
# at the very cosine that is asked for, and next to none at 0.05 above it.
MARGIN = 2.0
SCALE = 1 << 14  # the length of a query, in whole numbers


class Near(NamedTuple):
    rows: np.ndarray
    cosines: np.ndarray


class NearEach(NamedTuple):
    """For several queries, one after another."""

    starts: np.ndarray  # of each query's rows, and then their end
    rows: np.ndarray
    cosines: np.ndarray

    def of(self, query: int) -> Near:
        own = slice(self.starts[query], self.starts[query + 1])
        return Near(self.rows[own], self.cosines[own])


class Vectors:
    """A row holds a byte for each dimension. One that was never written is near nothing."""

    def __init__(self, size: int, dimension: int) -> None:
        blocks = math.ceil(size / WORD)
        self._planes = _planes(dimension)
        self._rounded = np.zeros((blocks * WORD, dimension), np.int8)
        self._lengths = np.ones(blocks * WORD, np.float32)
        self._sketches = np.zeros((blocks, WORDS, WORD), np.uint64)

    def put(self, rows: np.ndarray, rounded: np.ndarray) -> None:
        vectors = rounded.astype(np.float32)
        self._rounded[rows] = rounded
        self._lengths[rows] = _length(vectors)
        self._sketches[rows // WORD, :, rows % WORD] = self._sketch(vectors)

    def copy(self, rows: np.ndarray, source: "Vectors", theirs: np.ndarray) -> None:
        self._rounded[rows] = source._rounded[theirs]
        self._lengths[rows] = source._lengths[theirs]
        self._sketches[rows // WORD, :, rows % WORD] = source._sketches_of(theirs)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """At unit length."""
        vectors = self._rounded[rows].astype(np.float32)
        vectors /= self._lengths[rows, None]
        return vectors

    def near(self, vector: np.ndarray, least: float) -> Near:
        """The rows whose cosine to this unit vector is at least so much."""
        return self._search(vector[None], self._sketch(vector[None]), least).of(0)

    def near_rows(self, source: "Vectors", rows: np.ndarray, least: float) -> NearEach:
        """Likewise for each of these rows of a table, which may be this one."""
        return self._search(source[rows], source._sketches_of(rows), least)

    def _sketch(self, vectors: np.ndarray) -> np.ndarray:
        return np.packbits(vectors @ self._planes > 0, axis=1).view(np.uint64)

    def _sketches_of(self, rows: np.ndarray) -> np.ndarray:
        return self._sketches[rows // WORD, :, rows % WORD]

    def _search(self, queries: np.ndarray, sketches: np.ndarray, least: float) -> NearEach:
        share = math.acos(min(least, 1)) / math.pi
        most_bits = round(BITS * share + MARGIN * math.sqrt(BITS * share * (1 - share)))
        whole = np.rint(queries * SCALE).astype(np.int16)
        table = self._rounded, self._lengths, self._sketches
        return NearEach(*_within(*table, whole, np.ascontiguousarray(sketches), most_bits, least))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / _length(vectors)[..., None]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-6)


@cache
def _planes(dimension: int) -> np.ndarray:
    """Dimension × BITS. They are random, so that no backbone's axes are favoured."""
    shape = max(dimension, BITS), min(dimension, BITS)
    planes = np.linalg.qr(np.random.default_rng(0).normal(size=shape)).Q
    return (planes if dimension >= BITS else planes.T).astype(np.float32)


@intrinsic  # type: ignore[untyped-decorator]
def _ones(_: Any, word: Any) -> Any:
    """How many of a word's bits are set, which is one instruction."""
    return word(word), lambda _context, builder, _signature, given: builder.ctpop(given[0])


@native
def _within(
    rounded: np.ndarray,
    lengths: np.ndarray,
    sketches: np.ndarray,
    queries: np.ndarray,
    query_sketches: np.ndarray,
    most_bits: int,
    least: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(len(queries) + 1, np.int64)
    rows = np.empty(len(queries) * len(rounded), np.int32)
    cosines = np.empty(len(rows), np.float32)
    found, one = 0, np.uint64(1)
    for query in range(len(queries)):
        for block in range(len(sketches)):
            passed = np.uint64(0)  # a bit for each of the block's rows
            for place in range(WORD):
                bits = np.uint64(0)
                for word in range(WORDS):
                    bits += _ones(sketches[block, word, place] ^ query_sketches[query, word])
                passed |= np.uint64(np.int64(bits) <= most_bits) << np.uint64(place)
            while passed:
                row = block * WORD + np.int64(_ones(~passed & (passed - one)))  # the lowest bit
                passed &= passed - one
                product = np.int32(0)
                for axis in range(rounded.shape[1]):
                    term = np.int32(rounded[row, axis]) * np.int32(queries[query, axis])
                    product = np.int32(product + term)
                rows[found] = row
                cosines[found] = product / (lengths[row] * SCALE)
                found += cosines[found] >= least
        starts[query + 1] = found
    return starts, rows[:found], cosines[:found]
