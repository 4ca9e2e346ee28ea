"""How a text is typed, apart from what it says: hashed counts of its characters and its shape.

They are taken before normalisation, since odd letters and spacing are part of a style. A change
here needs a new number in `View.key`.
"""

from collections.abc import Sequence

import numpy as np

from holue.text.batching import batched
from holue_gallery.words.characters import MIX, code_points, rolling_hashes, shape_of

CHARACTERS, SHAPES = 256, 384  # buckets
DIMENSION = CHARACTERS + SHAPES
CHARACTER_WEIGHT = 1.5  # against the backbone's unit vector
SHAPE_WEIGHT = 1.5
AT_ONCE = 512  # short texts

_SHAPE = {r"\p{Ll}": "a", r"\p{Lu}": "A", r"\d": "0"}
_HALF = np.uint64(32)


def features(texts: Sequence[str]) -> np.ndarray:
    """A row for each text: its 1- and 2-grams, then the 1- to 5-grams of its shape."""
    pieces = map(_features, batched(texts, lambda text: [text], AT_ONCE, AT_ONCE * 128))
    return np.concatenate([np.empty((0, DIMENSION), np.float32), *pieces])


def _features(texts: Sequence[str]) -> np.ndarray:
    lines = ["\n" + text.replace("\r\n", "\n").strip() + "\n" for text in texts]  # as in files
    codes = code_points("".join(lines))
    owner = np.arange(len(lines), dtype=np.uint64).repeat([*map(len, lines)])
    shape, left = shape_of(codes, _SHAPE)
    characters = CHARACTER_WEIGHT * _counts(codes, owner, 2, (len(lines), CHARACTERS))
    shapes = SHAPE_WEIGHT * _counts(shape, owner[left], 5, (len(lines), SHAPES))
    return np.concatenate([characters, shapes], 1, dtype=np.float32)


def _counts(
    codes: np.ndarray, owner: np.ndarray, longest: int, size: tuple[int, int]
) -> np.ndarray:
    grams = []
    for start, hashes in enumerate(rolling_hashes(codes, longest)):
        first = owner[: len(hashes)]
        grams.append((first << _HALF | hashes * MIX >> _HALF)[first == owner[start:]])
    found, counts = np.unique(np.concatenate(grams), return_counts=True)
    cells = (found >> _HALF).astype(int) * size[1] + found.astype(np.uint32) % size[1]
    rows = np.bincount(cells, 1 + np.log(counts), size[0] * size[1]).reshape(size)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
