"""English words by how common they are, with the indexes that disguises are looked up in."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product

import numpy as np
from more_itertools import chunked

from holue_gallery.words.characters import MIX, code_points, places_in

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
SIEVE_BITS, MOST_MARKS = 21, 3

_REPEATED_OR_MARK = re.compile(r"(.)(?=[^a-z\n]*\1)|[^a-z\n]")
_LETTER_OR_MARK = re.compile(f"([{''.join(mark for mark in LEET if not mark.isdigit())}])")


class Dictionary:
    def __init__(self, costs: Mapping[str, float]) -> None:
        self.costs, self._sorted = costs, sorted(costs)

    def cost(self, word: str) -> float:
        if len(word) == 1 and word not in "aiu":  # the counts of the others are of 's and the like
            return LETTER
        return self.costs.get(word) or (LETTER if word.isdigit() else RAREST + 0.3 * len(word))

    def begins_a_word(self, letters: str) -> bool:
        place = bisect_left(self._sorted, letters)
        return place < len(self._sorted) and self._sorted[place].startswith(letters)

    def may_spell_a_word(self, lower: str) -> bool:
        """With look-alikes, repeats and marks. It is far quicker than a search for the word."""
        pieces = _LETTER_OR_MARK.split(lower)
        if len(pieces) // 2 > MOST_MARKS:
            return True
        ways = product(*([piece, ""] if n % 2 else [piece] for n, piece in enumerate(pieces)))
        return any(self._skeletons[_skeleton_slot(_skeleton("".join(way)))] for way in ways)

    def costs_by_hash(self, hashes: np.ndarray) -> np.ndarray:
        """Infinite where no word has that hash."""
        (known, costs, sieve), found = self._by_hash, np.full(len(hashes), np.inf)
        rows = np.flatnonzero(sieve[_hash_slots(hashes)])
        places = known.searchsorted(hashes[rows]).clip(max=len(known) - 1)
        found[rows] = np.where(known[places] == hashes[rows], costs[places], np.inf)
        return found

    @cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hashes = np.concatenate([hashes_of(some)[0] for some in chunked(self.costs, 1 << 14)])
        order, costs = hashes.argsort(), np.fromiter(self.costs.values(), float)
        return hashes[order], costs[order], _sieve(_hash_slots(hashes))

    @cached_property
    def _skeletons(self) -> np.ndarray:
        return _sieve([*map(_skeleton_slot, _skeleton("\n".join(self.costs)).split("\n"))])


def hashes_of(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """With their lengths. Two words joined have `first + MIX ** length * second`."""
    lengths = np.fromiter(map(len, words), int)
    powers = MIX ** np.arange(lengths.max(), dtype=np.uint64)
    terms = code_points("".join(words)) * powers[places_in(0, lengths)]
    return np.add.reduceat(terms, lengths.cumsum() - lengths), lengths


def _skeleton(lower: str) -> str:
    """The same for a word and for each of its disguises."""
    return _REPEATED_OR_MARK.sub("", lower.translate(ALIKE))


def _skeleton_slot(skeleton: str) -> int:
    return hash(skeleton) % (1 << SIEVE_BITS)


def _hash_slots(hashes: np.ndarray) -> np.ndarray:
    return (hashes * MIX >> np.uint64(64 - SIEVE_BITS)).astype(int)


def _sieve(slots: Iterable[int]) -> np.ndarray:
    """It lets through what has one of these slots, and a twentieth of the rest."""
    sieve = np.zeros(1 << SIEVE_BITS, bool)
    sieve[np.asarray(slots)] = True
    return sieve
