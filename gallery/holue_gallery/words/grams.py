"""The hashes that stored weights, vectors and vocabularies are indexed by. They must not change."""

import zlib
from collections.abc import Mapping

import numpy as np
import regex

from holue_gallery.native import native
from holue_gallery.ragged import Ragged
from holue_gallery.words.characters import MIX, PerCharacter

_FOLD = np.uint64(29)
_ONES = 0xFFFFFFFF
_CRC = np.array([zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.int64)


class Stencil:
    """Puts a mark in place of each run of its class of characters. A mark is of its own class."""

    def __init__(self, marks: Mapping[str, str]) -> None:
        self._classes = {mark: regex.compile(pattern, regex.V1) for pattern, mark in marks.items()}
        self._marked = PerCharacter(self._mark)

    def of(self, rows: Ragged) -> Ragged:
        """No row may begin with a character that has a mark."""
        shape = self._marked.of(rows.values)
        is_mark = np.logical_or.reduce([shape == ord(mark) for mark in self._classes])
        kept = ~is_mark
        kept[1:] |= shape[1:] != shape[:-1]
        return Ragged(shape, rows.starts).where(kept)

    def _mark(self, char: str) -> int:
        marks = (mark for mark, pattern in self._classes.items() if pattern.match(char))
        return ord(next(marks, char))


def gram_hashes(rows: Ragged, lengths: range, salt: int, bits: int) -> Ragged:
    """For each row of code points, a hash of so many bits for each n-gram of these lengths."""
    hashes = np.empty(len(rows.values) * len(lengths), np.uint64)
    starts = np.zeros(len(rows) + 1, np.int64)
    _hash_grams(rows.values, rows.starts, lengths[0], lengths[-1], salt, 64 - bits, hashes, starts)
    return Ragged(hashes[: starts[-1]], starts)


def checksums(rows: Ragged) -> np.ndarray:
    """For each row of code points, the CRC-32 of its UTF-8."""
    sums = np.empty(len(rows), np.uint64)
    _checksums(rows.values, rows.starts, sums)
    return sums


@native
def _hash_grams(
    codes: np.ndarray,
    starts: np.ndarray,
    shortest: int,
    longest: int,
    salt: int,
    shift: int,
    hashes: np.ndarray,
    hash_starts: np.ndarray,
) -> None:
    count = 0
    for row in range(len(starts) - 1):
        end = starts[row + 1]
        for first in range(starts[row], end):
            hashed = np.uint64(salt)
            for last in range(first, min(first + longest, end)):
                hashed = (hashed + codes[last]) * MIX
                hashed ^= hashed >> _FOLD
                if last - first + 1 >= shortest:
                    hashes[count] = hashed * MIX >> np.uint64(shift)
                    count += 1
        hash_starts[row + 1] = count


@native
def _checksums(codes: np.ndarray, starts: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        crc = _ONES
        for place in range(starts[row], starts[row + 1]):
            code = np.int64(codes[place])
            # In UTF-8, the first byte says how many more follow, and each of those has six bits.
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            byte = (0xFF80 >> more) | (code >> 6 * more) if more else code
            crc = _CRC[(crc ^ byte) & 0xFF] ^ (crc >> 8)
            for left in range(more - 1, -1, -1):
                byte = 0x80 | ((code >> 6 * left) & 0x3F)
                crc = _CRC[(crc ^ byte) & 0xFF] ^ (crc >> 8)
        sums[row] = crc ^ _ONES
