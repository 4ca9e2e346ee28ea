"""The one notion of a near-copy: most five-character shingles are shared.

Case, punctuation, numbers and addresses are what a campaign varies for free, so they count for
nothing. Texts must be normalised first.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from more_itertools import chunked

from holue_gallery.native import native
from holue_gallery.ragged import Ragged, lengths_of, places_in, ranges_of
from holue_gallery.words.characters import MIX
from holue_gallery.words.skeletons import SHINGLE, skeletons

SIMILARITY = 0.6  # Jaccard
MAX_NEW = 80  # shingles: a long text with a new sentence in it is another text
# Candidates come from MinHash bands. A pair just at the limit shares one 99.6% of the time.
BANDS, ROWS = 40, 4
BUCKET = 8  # candidates kept for a band's value, so that a campaign costs linear time
AT_ONCE = 1024  # texts of a corpus

_SEEDS = np.frombuffer(hashlib.shake_128(b"holue").digest(4 * BANDS * ROWS), "<u4") | np.uint32(1)
_HALF = np.uint64(32)


class Shingles:
    """The 32-bit hashes of each text's shingles. Every text has at least one."""

    def __init__(self, hashes: Ragged) -> None:
        self._hashes = hashes  # in any order, with repeats

    @classmethod
    def of(cls, plain: Sequence[str]) -> "Shingles":
        texts = skeletons(plain)
        hashes = np.empty_like(texts.values)
        _hash_shingles(texts.values, hashes)
        return cls(ranges_of(hashes, texts.starts[:-1], texts.sizes - (SHINGLE - 1)))

    def __getitem__(self, number: int) -> np.ndarray:
        """Those of one text, sorted and distinct, as they are compared and stored."""
        found = np.sort(self._hashes[number])  # `unique` takes twice as long
        return np.append(found[:1], found[1:][found[1:] != found[:-1]])

    def bands(self) -> np.ndarray:
        """For each text, a key for each band."""
        keys = np.empty((len(self._hashes), BANDS), np.uint64)
        _band_keys(self._hashes.values, self._hashes.starts, _SEEDS, np.empty_like(_SEEDS), keys)
        return keys


def shingles_of_each(plain: Iterable[str]) -> list[np.ndarray]:
    """For each normalised text, its sorted and distinct shingles."""
    found = []
    for some in chunked(plain, AT_ONCE):
        batch = Shingles.of(some)
        found += [batch[number] for number in range(len(some))]
    return found


def shingles(plain: str) -> np.ndarray:
    """Those of one text."""
    return Shingles.of([plain])[0]


def bands_of_each(texts: Sequence[np.ndarray]) -> np.ndarray:
    """For each text's shingles, a key for each band."""
    hashes = np.concatenate([np.empty(0, np.uint32), *texts])
    return Shingles(Ragged.of_sizes(hashes, lengths_of(texts))).bands()


def shared(one: np.ndarray, other: np.ndarray) -> int:
    """How many shingles two texts have in common."""
    return int(np.count_nonzero(other.take(other.searchsorted(one), mode="clip") == one))


def similarity(one: np.ndarray, other: np.ndarray) -> float:
    """The Jaccard similarity of near-copies; 0 for any other pair."""
    both = shared(one, other)
    jaccard = both / (len(one) + len(other) - both)
    close = jaccard >= SIMILARITY and max(len(one), len(other)) - both <= MAX_NEW
    return jaccard if close else 0.0


class BandIndex:
    """Finds the texts, numbered from 0, that share a band with another."""

    def __init__(self, bands: np.ndarray) -> None:
        keys = bands.ravel()
        order = keys.argsort(kind="stable")
        self._keys = keys[order]
        self._texts = order // BANDS
        # A table of the keys' first bits turns most others away sooner than a search would.
        bits = min(len(keys).bit_length() + 5, 24)
        self._shift = np.uint64(64 - bits)
        self._sieve = np.zeros(1 << bits, bool)
        self._sieve[keys >> self._shift] = True

    def candidates(self, bands: np.ndarray) -> dict[int, set[int]]:
        """By the place of each text that has any."""
        keys = bands.ravel()
        (passed,) = self._sieve.take((keys >> self._shift).view(np.int64)).nonzero()
        first = self._keys.searchsorted(keys[passed])
        sizes = np.minimum(self._keys.searchsorted(keys[passed], "right") - first, BUCKET)
        asking = (passed // BANDS).repeat(sizes)
        known = self._texts[places_in(first, sizes)]
        found: dict[int, set[int]] = {}
        for text, candidate in zip(asking.tolist(), known.tolist(), strict=True):
            found.setdefault(text, set()).add(candidate)
        return found


def groups(texts: Sequence[np.ndarray]) -> np.ndarray:
    """For each text's shingles, the first text that a chain of near-copies links it to."""
    parent = np.arange(len(texts))

    @cache
    def are_alike(one: int, other: int) -> bool:
        return similarity(texts[one], texts[other]) > 0

    def root(number: int) -> int:
        while parent[number] != number:
            parent[number] = parent[parent[number]]
            number = parent[number]
        return number

    for keys in bands_of_each(texts).T:
        later, earlier = _sharing(keys)
        apart = parent[later] != parent[earlier]
        for one, other in zip(later[apart].tolist(), earlier[apart].tolist(), strict=True):
            roots = root(one), root(other)
            if roots[0] != roots[1] and are_alike(one, other):
                parent[max(roots)] = min(roots)
        while (parent != parent[parent]).any():
            parent[:] = parent[parent]
    return parent


def _sharing(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a text and an earlier one in its key's bucket."""
    order = keys.argsort(kind="stable")
    first = keys[order].searchsorted(keys[order])
    places, ranks = np.nonzero((np.arange(len(keys)) - first)[:, None] > np.arange(BUCKET))
    return order[places], order[first[places] + ranks]


@native
def _hash_shingles(codes: np.ndarray, hashes: np.ndarray) -> None:
    """Of the one that begins at each place, even where it runs into the next text."""
    for start in range(len(codes) - SHINGLE + 1):
        hashed = np.uint64(0)
        for offset in range(SHINGLE):
            hashed = (hashed + codes[start + offset]) * MIX
        hashes[start] = hashed >> _HALF


@native
def _band_keys(
    hashes: np.ndarray, starts: np.ndarray, seeds: np.ndarray, least: np.ndarray, keys: np.ndarray
) -> None:
    for text in range(len(keys)):
        for number in range(len(seeds)):
            least[number] = 0xFFFFFFFF
        for place in range(starts[text], starts[text + 1]):
            shingle = hashes[place]
            for number in range(len(seeds)):  # in 32 bits, so that many are done at once
                least[number] = min(least[number], np.uint32(shingle * seeds[number]))
        for band in range(BANDS):
            key = np.uint64(band)
            for row in range(ROWS):
                key = key * MIX + least[row * BANDS + band]
            keys[text, band] = key
