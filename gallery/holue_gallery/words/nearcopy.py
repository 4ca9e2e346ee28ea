"""The one notion of a near-copy: most five-character shingles are shared.

Case, punctuation, numbers and addresses are what a campaign varies for free, so they count for
nothing. Texts must be normalised first.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import regex

from holue_gallery.words.characters import MIX, code_points

SIMILARITY = 0.6  # Jaccard
MAX_NEW = 80  # shingles: a long text with a new sentence in it is another text
SHINGLE = 5
# Candidates come from MinHash bands. A pair just at the limit shares one 99.6% of the time.
BANDS, ROWS = 40, 4
BUCKET = 8  # candidates kept for a band's value, so that a campaign costs linear time

_ADDRESS = regex.compile(r"(?<!\S)\S{0,64}?(?:://|www\.|@\w|\w\.[a-z]{2,6}/)\S*")
_NUMBER = regex.compile(r"\d[\d\W]*")
_NOISE = regex.compile(r"[\p{P}\s]+")
_SEEDS = np.frombuffer(hashlib.shake_128(b"holue").digest(4 * BANDS * ROWS), "<u4") | np.uint32(1)
_BAND_NUMBERS = np.arange(BANDS, dtype=np.uint64)
_POWERS = MIX ** np.arange(ROWS + 1, dtype=np.uint64)[::-1]


def shingles(plain: str) -> np.ndarray:
    """The sorted 32-bit hashes of a normalised text's shingles. Never empty."""
    folded = plain.casefold()
    has_address = "/" in folded or "@" in folded or "www." in folded  # the pattern is slow
    skeleton = _ADDRESS.sub("§", folded) if has_address else folded
    skeleton = _NOISE.sub(" ", _NUMBER.sub("0 ", skeleton)).strip()
    if sum(map(str.isalpha, skeleton)) < SHINGLE:
        skeleton = folded  # a bare link or number is all that there is to go by
    codes = code_points(f" {skeleton} ".ljust(SHINGLE))
    count = len(codes) - SHINGLE + 1
    hashes = np.zeros(count, np.uint64)
    for offset in range(SHINGLE):
        hashes = (hashes + codes[offset : offset + count]) * MIX
    found = np.sort((hashes >> np.uint64(32)).astype(np.uint32))  # `unique` takes twice as long
    return np.append(found[:1], found[1:][found[1:] != found[:-1]])


def similarity(one: np.ndarray, other: np.ndarray) -> float:
    """The Jaccard similarity of near-copies; 0 for any other pair."""
    shared = len(np.intersect1d(one, other, assume_unique=True))
    jaccard = shared / (len(one) + len(other) - shared)
    close = jaccard >= SIMILARITY and max(len(one), len(other)) - shared <= MAX_NEW
    return jaccard if close else 0.0


class Index:
    """Finds the near-copies of a text among those added, numbered from 0."""

    def __init__(self) -> None:
        self._texts: list[np.ndarray] = []
        self._buckets: dict[int, list[int]] = {}

    def add(self, text: np.ndarray, keys: list[int] | None = None) -> None:
        for band in keys or bands(text):
            bucket = self._buckets.setdefault(band, [])
            if len(bucket) < BUCKET:
                bucket.append(len(self._texts))
        self._texts.append(text)

    def candidates(self, keys: list[int]) -> set[int]:
        return {number for band in keys for number in self._buckets.get(band, ())}

    def nearest(self, text: np.ndarray) -> tuple[int, float] | None:
        """The closest near-copy and its similarity; of equals, the last added."""
        found = ((similarity(text, self._texts[n]), n) for n in self.candidates(bands(text)))
        closeness, number = max(found, default=(0.0, 0))
        return (number, closeness) if closeness else None


def groups(texts: Sequence[np.ndarray]) -> np.ndarray:
    """For each text, the first one that a chain of near-copies links it to."""
    keys = np.array([_band_keys(text) for text in texts], np.uint64).reshape(-1, BANDS)
    parent, unlike = np.arange(len(texts)), set[tuple[int, int]]()

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = number = parent[parent[number]]
        return number

    for column in keys.T:
        later, earlier = _sharing(column)
        apart = parent[later] != parent[earlier]
        for pair in zip(later[apart].tolist(), earlier[apart].tolist(), strict=True):
            if pair not in unlike and (one := root(pair[0])) != (other := root(pair[1])):
                if similarity(texts[pair[0]], texts[pair[1]]):
                    parent[max(one, other)] = min(one, other)
                else:
                    unlike.add(pair)
        while (parent != (roots := parent[parent])).any():
            parent[:] = roots
    return parent


def _sharing(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a text and an earlier one in its key's bucket."""
    order = keys.argsort(kind="stable")
    first = keys[order].searchsorted(keys[order])
    places, ranks = np.nonzero((np.arange(len(keys)) - first)[:, None] > np.arange(BUCKET))
    return order[places], order[first[places] + ranks]


def bands(text: np.ndarray) -> list[int]:
    return _band_keys(text).tolist()


def _band_keys(text: np.ndarray) -> np.ndarray:
    least = (text[:, None] * _SEEDS).min(0).reshape(ROWS, BANDS)
    return _BAND_NUMBERS * _POWERS[0] + _POWERS[1:] @ least
