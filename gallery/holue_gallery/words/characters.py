"""Many texts as one array of code points, which numpy reads far sooner than a pattern would."""

import sys
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
import regex

MIX = np.uint64(0x9E3779B97F4A7C15)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def as_text(codes: np.ndarray) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def places_in(starts: np.ndarray | int, sizes: np.ndarray) -> np.ndarray:
    """Every place in each of these ranges, end to end."""
    return np.arange(sizes.sum()) + (starts + sizes - sizes.cumsum()).repeat(sizes)


@cache
def of_class(pattern: str) -> np.ndarray:
    """For every code point, whether it is in this class of characters."""
    table = np.zeros(sys.maxunicode + 1, bool)
    for run in regex.finditer(f"{pattern}+", as_text(np.arange(len(table))), regex.V1):
        table[slice(*run.span())] = True
    return table


def shape_of(codes: np.ndarray, marks: Mapping[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """With a mark in place of each run of its class; and which of the places are left."""
    shape, left = codes.copy(), np.ones(len(codes), bool)
    for pattern, mark in marks.items():
        inside = of_class(pattern).take(codes)
        np.putmask(shape, inside, ord(mark))
        left[1:] &= ~(inside[1:] & inside[:-1])
    return shape[left], left


def rolling_hashes(codes: np.ndarray, longest: int, salt: int = 0) -> Iterator[np.ndarray]:
    """For each length from 1: the hash of the n-gram at each place where one fits."""
    hashes = np.full(len(codes), salt, np.uint64)
    for start in range(longest):
        hashes = (hashes[: len(codes[start:])] + codes[start:]) * MIX
        hashes ^= hashes >> np.uint64(29)
        yield hashes
