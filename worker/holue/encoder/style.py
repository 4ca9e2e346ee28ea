"""How a text is typed, apart from what it says: hashed counts of its characters and its shape.

They are taken before normalisation, since odd letters and spacing are part of a style. A change
here needs a new number in `View.key`.
"""

from collections.abc import Sequence

import numpy as np
import regex

CHARACTERS, SHAPES = 256, 384  # buckets
DIMENSION = CHARACTERS + SHAPES
CHARACTER_WEIGHT = 1.5  # against the backbone's unit vector
SHAPE_WEIGHT = 1.5

_RUNS = [
    (regex.compile(run), mark)
    for run, mark in [(r"\p{Ll}+", "a"), (r"\p{Lu}+", "A"), (r"\d+", "0")]
]
_MIX = np.uint64(0x9E3779B97F4A7C15)


def features(texts: Sequence[str]) -> np.ndarray:
    """A row for each text: its 1- and 2-grams, then the 1- to 5-grams of its shape."""
    rows = np.empty((len(texts), DIMENSION), np.float32)
    for row, text in zip(rows, texts, strict=True):
        text = text.replace("\r\n", "\n").strip()  # as files are read
        row[:CHARACTERS] = CHARACTER_WEIGHT * _counts(text, 2, CHARACTERS)
        for run, mark in _RUNS:
            text = run.sub(mark, text)
        row[CHARACTERS:] = SHAPE_WEIGHT * _counts(text, 5, SHAPES)
    return rows


def _counts(text: str, longest: int, buckets: int) -> np.ndarray:
    codes = np.frombuffer(f"\n{text}\n".encode("utf-32-le", "surrogatepass"), "<u4")
    hashes, grams = np.zeros(len(codes), np.uint64), []
    for start in range(min(longest, len(codes))):
        hashes = (hashes[: len(codes) - start] + codes[start:]) * _MIX
        hashes ^= hashes >> np.uint64(29)
        grams.append(hashes)
    found, counts = np.unique(np.concatenate(grams) * _MIX >> np.uint64(32), return_counts=True)
    row = np.bincount((found % np.uint64(buckets)).astype(int), 1 + np.log(counts), buckets)
    return row / np.linalg.norm(row)
