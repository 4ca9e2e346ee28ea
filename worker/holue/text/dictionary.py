"""English words by how common they are, with the indexes that disguises are looked up in."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from holue_gallery.native import native
from holue_gallery.words.characters import MIX, code_points, end_to_end

# A cost is minus the decimal logarithm of a word's frequency: `the` has 1.3, and `voucher` 5.6.
EVERYDAY, COMMON, RAREST = 3.5, 6.0, 7.0
LETTER = 4.5  # of a letter that is no word
LEET = {
    "0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "6": "gb", "7": "t", "8": "b", "9": "g",
    "@": "a", "$": "s", "!": "i", "|": "il", "+": "t", "(": "c", "€": "e",
}  # fmt: skip
AS_LETTERS = str.maketrans({mark: letters[0] for mark, letters in LEET.items()})
# One letter for all that can pass for each other.
ALIKE = AS_LETTERS | str.maketrans("lb8", "igg")
SIEVE_BITS, BUCKET_BITS = 21, 16

_ONE_LETTER_WORDS = tuple(b"aiu")  # the counts of the other letters are of 's and the like
_ENTRY = np.dtype([("hash", np.uint64), ("cost", float)])
# Each entry sets one of its bucket's bits. The buckets fit a processor's cache, and most searches
# for what is no word end there.
_BUCKET = np.dtype([("start", np.uint32), ("bits", np.uint32)])
_LAST_HASH = np.uint64(2**64 - 1)  # it ends every search
_ALIKE = code_points("".join(map(chr, range(128))).translate(ALIKE))


class Dictionary:
    def __init__(self, costs: Mapping[str, float]) -> None:
        self.costs, self._sorted = costs, sorted(costs)

    def cost(self, word: str) -> float:
        first = ord(word[0]) if word else 0
        return _in_python(cost_of)(self.costs.get(word, np.inf), len(word), first, word.isdigit())

    def begins_a_word(self, letters: str) -> bool:
        place = bisect_left(self._sorted, letters)
        return place < len(self._sorted) and self._sorted[place].startswith(letters)

    @cached_property
    def index(self) -> tuple[np.ndarray, np.ndarray]:
        """For `look_up`: the buckets, and each beginning of a word in the order of their hashes."""
        codes, ends = self._spellings()
        hashes = np.empty(len(codes), np.uint64)
        _hash_beginnings(codes, ends, hashes)
        distinct = np.sort(np.append(hashes, _LAST_HASH))
        distinct = distinct[np.append(distinct[:-1] != distinct[1:], True)]
        entries = np.empty(len(distinct), _ENTRY)
        entries["hash"], entries["cost"] = distinct, np.inf
        entries["cost"][distinct.searchsorted(hashes[ends - 1])] = [*self.costs.values()]

        homes, bits = _in_python(_bucket_and_bit)(distinct)
        buckets = np.zeros(1 << BUCKET_BITS, _BUCKET)
        buckets["start"] = homes.searchsorted(np.arange(len(buckets), dtype=np.uint64))
        np.bitwise_or.at(buckets["bits"], homes, bits.astype(np.uint32))
        return buckets, entries

    @cached_property
    def skeletons(self) -> np.ndarray:
        """A sieve: true at the `skeleton_slot` of every word, and at a twentieth of the others."""
        sieve = np.zeros(1 << SIEVE_BITS, bool)
        _mark_skeletons(*self._spellings(), sieve)
        return sieve

    def _spellings(self) -> tuple[np.ndarray, np.ndarray]:
        """The code points of its words, and where each word ends."""
        words = end_to_end([*self.costs])
        return words.values, words.starts[1:]


def _in_python(function: Any) -> Any:
    """A native function as it is written, which needs no compiling and is quicker to call."""
    return function.__wrapped__


def folded(lower: str) -> str:
    """With the one form of apostrophe that the dictionary has."""
    return lower.replace("’", "'").replace("‘", "'").replace("`", "'")


@native
def cost_of(listed: float, length: int, first: int, is_number: bool) -> float:
    """The cost of a word, from its `listed` one, which is infinite if the dictionary lacks it."""
    if length == 1 and first not in _ONE_LETTER_WORDS:
        return LETTER
    if listed < np.inf:
        return listed
    return LETTER if is_number else RAREST + 0.3 * length


@native
def extended(hashed: np.uint64, code: np.uint32) -> np.uint64:
    """The hash of some letters and one more. That of no letters is 0."""
    return (hashed + code) * MIX


@native
def _bucket_and_bit(hashed: Any) -> tuple[Any, Any]:
    """Of a hash, or of an array of them."""
    top = hashed >> np.uint64(64 - BUCKET_BITS - 5)
    return top >> np.uint64(5), np.uint64(1) << (top & np.uint64(31))


@native
def look_up(buckets: np.ndarray, entries: np.ndarray, hashed: np.uint64) -> tuple[bool, float]:
    """Whether the letters with this hash begin a word, and their cost, which may be infinite."""
    home, bit = _bucket_and_bit(hashed)
    if not buckets[home]["bits"] & bit:
        return False, np.inf
    place = np.int64(buckets[home]["start"])
    while entries[place]["hash"] < hashed:
        place += 1
    found = entries[place]["hash"] == hashed
    return found, entries[place]["cost"] if found else np.inf


@native
def _hash_beginnings(codes: np.ndarray, ends: np.ndarray, hashes: np.ndarray) -> None:
    """For each character of some words, the hash of its word up to there."""
    start = 0
    for end in ends:
        hashed = np.uint64(0)
        for place in range(start, end):
            hashed = extended(hashed, codes[place])
            hashes[place] = hashed
        start = end


@native
def skeleton_slot(lowered: np.ndarray, start: int, end: int) -> int:
    """The same for a word, and for its disguises with look-alikes, repeats and marks."""
    hashed, last = np.uint64(0), np.uint32(0)
    for place in range(start, end):
        letter = _ALIKE[min(lowered[place], len(_ALIKE) - 1)]
        if letter != last and ord("a") <= letter <= ord("z"):
            hashed, last = extended(hashed, letter), letter
    return np.int64(hashed >> np.uint64(64 - SIEVE_BITS))  # type: ignore[return-value]


@native
def _mark_skeletons(codes: np.ndarray, ends: np.ndarray, sieve: np.ndarray) -> None:
    for word in range(len(ends)):
        sieve[skeleton_slot(codes, ends[word - 1] if word else 0, ends[word])] = True
