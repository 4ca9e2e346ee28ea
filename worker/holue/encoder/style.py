"""How a text is typed, apart from what it says: hashed counts of its characters and its shape.

They are taken before normalisation, since odd letters and spacing are part of a style. A change
here needs a new number in `View.key`.
"""

from collections.abc import Sequence

import numpy as np

from holue.text.batching import batched
from holue_gallery.hashing import distinct_in_rows
from holue_gallery.native import native
from holue_gallery.ragged import Ragged
from holue_gallery.words.characters import end_to_end
from holue_gallery.words.grams import Stencil, gram_hashes

CHARACTERS, SHAPES = 256, 384  # buckets
DIMENSION = CHARACTERS + SHAPES
CHARACTER_WEIGHT = 1.5  # against the backbone's unit vector
SHAPE_WEIGHT = 1.5
AT_ONCE = 512  # short texts

_SHAPE = Stencil({r"\p{Ll}": "a", r"\p{Lu}": "A", r"\d": "0"})


def features(texts: Sequence[str]) -> np.ndarray:
    """A row for each text: its 1- and 2-grams, then the 1- to 5-grams of its shape."""
    pieces = map(_features, batched(texts, lambda text: [text], AT_ONCE, AT_ONCE * 128))
    return np.concatenate([np.empty((0, DIMENSION), np.float32), *pieces])


def _features(texts: Sequence[str]) -> np.ndarray:
    lines = ["\n" + text.replace("\r\n", "\n").strip() + "\n" for text in texts]  # as in files
    codes = end_to_end(lines)
    characters = _counts(codes, 2, CHARACTERS, CHARACTER_WEIGHT)
    shapes = _counts(_SHAPE.of(codes), 5, SHAPES, SHAPE_WEIGHT)
    return np.concatenate([characters, shapes], 1, dtype=np.float32)


def _counts(codes: Ragged, longest: int, buckets: int, norm: float) -> np.ndarray:
    grams = distinct_in_rows(gram_hashes(codes, range(1, longest + 1), 0, 32))
    counts = np.bincount(grams.numbers)
    by_count = 1 + np.log(np.arange(1, counts.max() + 1))
    rows = np.zeros((len(codes), buckets))
    _add_up(grams.rows.values, grams.rows.starts, counts, by_count, rows)
    rows *= norm / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


@native
def _add_up(
    grams: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    by_count: np.ndarray,
    rows: np.ndarray,
) -> None:
    buckets = np.uint32(rows.shape[1])
    for text in range(len(rows)):
        for place in range(starts[text], starts[text + 1]):
            rows[text, np.uint32(grams[place]) % buckets] += by_count[counts[place] - 1]
