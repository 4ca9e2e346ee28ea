"""Tells rows and keys apart by hashes. They have a secret, so nobody can write two with one hash.

The secret is new in each process. Nothing that is stored or decided may depend on it.
"""

import secrets
from typing import NamedTuple

import numpy as np

from holue_gallery.native import native
from holue_gallery.ragged import Ragged

SECRET = np.uint64(secrets.randbits(64) | 1)  # an argument of native code, which is kept on disk
_HALF = np.uint64(32)


class Distinct(NamedTuple):
    rows: Ragged  # each row's distinct keys, as they come
    numbers: np.ndarray  # for each key, its place in `rows.values`

    @property
    def examples(self) -> np.ndarray:
        """For each distinct key, one of the places where it was."""
        places = np.empty(len(self.rows.values), np.int64)
        places[self.numbers] = np.arange(len(self.numbers))
        return places


def row_hashes(rows: Ragged) -> np.ndarray:
    """Of rows of 32-bit numbers, such as code points or tokens."""
    hashes = np.empty(len(rows), np.uint64)
    _hash_rows(rows.values.view(np.uint32), rows.starts, SECRET, hashes)
    return hashes


def distinct(keys: np.ndarray) -> Distinct:
    """Of one row of 64-bit keys."""
    return distinct_in_rows(Ragged(keys, np.array([0, len(keys)])))


def distinct_in_rows(rows: Ragged) -> Distinct:
    """Of 64-bit keys. It does the work of `np.unique` for each row, with no sorting."""
    keys = rows.values.view(np.uint64)
    bits = max(int(rows.sizes.max(initial=0)).bit_length() + 1, 11)
    table = np.full(1 << bits, -1)
    found = np.empty_like(keys)
    starts = np.zeros(len(rows) + 1, np.int64)
    numbers = np.empty(len(keys), np.int64)
    _number(keys, rows.starts, SECRET, np.uint64(64 - bits), table, found, starts, numbers)
    return Distinct(Ragged(found[: starts[-1]].view(rows.values.dtype), starts), numbers)


@native
def extended(hashed: np.uint64, value: np.uint32, secret: np.uint64) -> np.uint64:
    """The hash of a row with one more value. That of an empty row is the secret."""
    mixed = (hashed + value) * secret
    return mixed ^ (mixed >> _HALF)


@native
def _hash_rows(
    values: np.ndarray, starts: np.ndarray, secret: np.uint64, hashes: np.ndarray
) -> None:
    for row in range(len(hashes)):
        hashed = secret
        for place in range(starts[row], starts[row + 1]):
            hashed = extended(hashed, values[place], secret)
        hashes[row] = hashed


@native
def _number(
    keys: np.ndarray,
    starts: np.ndarray,
    secret: np.uint64,
    shift: np.uint64,
    table: np.ndarray,
    found: np.ndarray,
    found_starts: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """The table holds places in `found`. One from an earlier row counts as an empty slot."""
    count = 0
    for row in range(len(starts) - 1):
        first = count
        for place in range(starts[row], starts[row + 1]):
            key = keys[place]
            slot = np.int64(extended(key * secret, np.uint32(0), secret) >> shift)
            # Whether a key is new cannot be foreseen, so nothing here branches on it.
            while (table[slot] >= first) & (found[table[slot]] != key):
                slot = (slot + 1) & (len(table) - 1)
            is_new = table[slot] < first
            number = max(table[slot], count * is_new)
            table[slot] = numbers[place] = number
            found[number] = key
            count += is_new
        found_starts[row + 1] = count
