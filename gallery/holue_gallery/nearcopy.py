"""The one notion of a near-copy: most five-character shingles are shared.

Case, punctuation, numbers and addresses are what a campaign varies for free, so they count for
nothing. Texts must be normalised first.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import regex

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
_MIX = np.uint64(0x9E3779B97F4A7C15)


def shingles(plain: str) -> np.ndarray:
    """The sorted 32-bit hashes of a normalised text's shingles. Never empty."""
    folded = plain.casefold()
    skeleton = _NOISE.sub(" ", _NUMBER.sub("0 ", _ADDRESS.sub("§", folded))).strip()
    if sum(map(str.isalpha, skeleton)) < SHINGLE:
        skeleton = folded  # a bare link or number is all that there is to go by
    codes = np.frombuffer(f" {skeleton} ".ljust(SHINGLE).encode("utf-32-le"), "<u4")
    count = len(codes) - SHINGLE + 1
    hashes = np.zeros(count, np.uint64)
    for offset in range(SHINGLE):
        hashes = (hashes + codes[offset : offset + count]) * _MIX
    return np.unique((hashes >> np.uint64(32)).astype(np.uint32))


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
    index, parent = Index(), list(range(len(texts)))

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = parent[parent[number]]
            number = parent[number]
        return number

    for number, text in enumerate(texts):
        keys = bands(text)
        for other in index.candidates(keys):
            ends = root(number), root(other)
            if ends[0] != ends[1] and similarity(text, texts[other]):
                parent[max(ends)] = min(ends)
        index.add(text, keys)
    return np.array([root(number) for number in range(len(texts))], dtype=np.int64)


def bands(text: np.ndarray) -> list[int]:
    least = (_SEEDS[:, None] * text).min(1).reshape(ROWS, BANDS)
    keys = _BAND_NUMBERS
    for row in least:
        keys = keys * _MIX + row
    return keys.tolist()
