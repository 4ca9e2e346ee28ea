"""Looks through a whole batch for the letters of a list's entries, so that few texts need a search.

Undoing a disguise only drops marks and repeats, and puts letters for their look-alikes. So a text
can hold an entry only if that much spells it, from an edge of a word to an edge of a word.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import numpy as np

from holue.text.dictionary import ALIKE
from holue_gallery.native import native
from holue_gallery.words.characters import MIX, end_to_end

TABLED = 1 << 16  # characters. Each later one is taken for a mark
MOST_READINGS = 32  # that are followed at once. A text with more is let through
BYTES_PER_LETTER = 2  # of the entries. A sixteenth of wrong beginnings then pass for right
_HALF = np.uint64(32)

_CODES = np.arange(TABLED, dtype=np.uint32)
_IS_LETTER = np.strings.isalpha(_CODES.view("U1"))
_IS_LETTER[ord("0") : ord("9") + 1] = True
_IS_IN_WORD = _IS_LETTER[:128]  # beside any other character a word may begin or end
_AS_ALIKE = _CODES.copy()
_AS_ALIKE[[*ALIKE]] = [ord(chr(code).translate(ALIKE)) for code in ALIKE]


class Sieve:
    """An entry is given as its letters alone. A text may have any of `fillers` between them."""

    def __init__(self, entries: Collection[str], fillers: str = "") -> None:
        codes, starts = _without_case(entries)
        self._beginnings = np.zeros(BYTES_PER_LETTER * (len(codes) + 1), np.uint8)
        self._wholes = np.sort(_hash_entries(codes, starts, _AS_ALIKE, self._beginnings))
        self._is_needed = _IS_LETTER.copy()
        self._is_needed[[*map(ord, fillers)]] = False

    def passed(self, texts: Sequence[str]) -> set[str]:
        """Those that may hold an entry."""
        tables = _AS_ALIKE, _IS_IN_WORD, self._is_needed
        passes = _sift(*_without_case(texts), *tables, self._beginnings, self._wholes)
        return {*compress(texts, passes.tolist())}


def _without_case(texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Their code points; and where each text begins, then the end."""
    folded = end_to_end([text.casefold() for text in texts])
    return folded.values, folded.starts


@native
def _extended(hashed: np.uint64, letter: np.uint32) -> np.uint64:
    return (hashed ^ hashed >> _HALF ^ np.uint64(letter)) * MIX


@native
def _bit_for(hashed: np.uint64, size: int) -> tuple[int, int]:
    """Among so many bytes: the place of one, and a mask."""
    bit = np.int64((hashed >> _HALF) * np.uint64(8 * size) >> _HALF)
    return bit >> 3, 1 << (bit & 7)  # type: ignore[return-value]


@native
def _hash_entries(
    codes: np.ndarray, starts: np.ndarray, as_alike: np.ndarray, beginnings: np.ndarray
) -> np.ndarray:
    """A hash for each. It also sets a bit in `beginnings` for each way in which one begins."""
    hashes = np.empty(len(starts) - 1, np.uint64)
    for entry in range(len(hashes)):
        hashed = MIX
        for place in range(starts[entry], starts[entry + 1]):
            code = codes[place]
            hashed = _extended(hashed, as_alike[code] if code < TABLED else code)
            byte, mask = _bit_for(hashed, len(beginnings))
            beginnings[byte] |= mask
        hashes[entry] = hashed
    return hashes


@native
def _sift(
    codes: np.ndarray,
    starts: np.ndarray,
    as_alike: np.ndarray,
    is_in_word: np.ndarray,
    is_needed: np.ndarray,
    beginnings: np.ndarray,
    wholes: np.ndarray,
) -> np.ndarray:
    """Whether each text spells an entry.

    A reading is the beginning of an entry that the text has just spelled: its hash, and its last
    letter. At each character a reading may take it, or pass over it if it is a mark or a repeat.
    """
    passes = np.empty(len(starts) - 1, np.bool_)
    room = 2 * (MOST_READINGS + 1)
    hashes, lasts = np.empty(room, np.uint64), np.empty(room, np.uint32)
    next_hashes, next_lasts = np.empty(room, np.uint64), np.empty(room, np.uint32)
    for text in range(len(passes)):
        passes[text] = False
        count, was_in_word = 0, False
        for place in range(starts[text], starts[text + 1] + 1):
            code = codes[place] if place < starts[text + 1] else np.uint32(0)
            in_word = bool(code < len(is_in_word) and is_in_word[code])
            is_edge = not (in_word and was_in_word)
            was_in_word = in_word
            if is_edge:
                for reading in range(count):
                    passes[text] |= _is_among(hashes[reading], wholes)
            passes[text] |= count > MOST_READINGS
            if passes[text]:
                break

            letter = as_alike[code] if code < TABLED else code
            is_mark = code >= TABLED or not is_needed[code]
            kept = 0
            for reading in range(count):
                if is_mark or lasts[reading] == letter:
                    next_hashes[kept], next_lasts[kept] = hashes[reading], lasts[reading]
                    kept += 1
            hashes[count] = MIX  # of the empty reading, which begins at an edge
            for reading in range(count + is_edge):
                longer = _extended(hashes[reading], letter)
                byte, mask = _bit_for(longer, len(beginnings))
                is_new = beginnings[byte] & mask != 0
                for other in range(kept):
                    is_new &= next_hashes[other] != longer
                if is_new:
                    next_hashes[kept], next_lasts[kept] = longer, letter
                    kept += 1
            for reading in range(kept):
                hashes[reading], lasts[reading] = next_hashes[reading], next_lasts[reading]
            count = kept
    return passes


@native
def _is_among(hashed: np.uint64, ordered: np.ndarray) -> bool:
    place = np.searchsorted(ordered, hashed)
    return bool(place < len(ordered) and ordered[place] == hashed)
