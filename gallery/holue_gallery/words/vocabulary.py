"""Which words and marks a text uses, as hashes.

Stored galleries and accounts hold these hashes, so another way to read text is another format.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from holue_gallery.hashing import distinct_in_rows
from holue_gallery.ragged import Ragged, lengths_of
from holue_gallery.words.characters import PerCharacter, ended_with_spaces
from holue_gallery.words.grams import checksums

BUCKETS = 1 << 16
_SPACE, _LETTER, _MARK = range(3)


def _kind(char: str) -> int:
    if char.isalnum() or char == "_":
        return _LETTER
    return _SPACE if char.isspace() else _MARK


_KINDS = PerCharacter(_kind)


def words_of_each(plain: Sequence[str]) -> list[bytes]:
    """For each text, two bytes for each distinct word or run of marks. Letter case counts."""
    texts = ended_with_spaces(plain)
    kinds = _KINDS.of(texts.values)
    first = _where_runs_begin(texts.values, kinds)
    hashes = checksums(Ragged(texts.values, np.append(first, len(kinds)))) % BUCKETS
    runs = Ragged(hashes, first.searchsorted(texts.starts))
    words = distinct_in_rows(runs.where(kinds[first] != _SPACE)).rows
    packed = words.values.astype("<u2").tobytes()
    return [packed[start:end] for start, end in pairwise((2 * words.starts).tolist())]


def _where_runs_begin(codes: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """A run is of one kind of character, but a lone # or @ belongs to the word after it."""
    begins = np.ones(len(codes), bool)
    begins[1:] = kinds[1:] != kinds[:-1]
    (signs,) = (begins & ((codes == ord("#")) | (codes == ord("@")))).nonzero()
    begins[signs + 1] &= kinds[signs + 1] != _LETTER
    return begins.nonzero()[0]


def count_words(rows: Sequence[bytes]) -> csr_array:
    """Each row has the words of one text, or of several joined: then it counts the texts."""
    kind = np.uint32 if len(rows) < BUCKETS else np.int64  # the narrower is sorted sooner
    firsts = np.arange(len(rows) + 1, dtype=kind) * BUCKETS
    words = np.frombuffer(b"".join(rows), "<u2")
    cells = firsts[:-1].repeat(lengths_of(rows) // 2) + words
    cells, counts = np.unique(cells, return_counts=True)  # sooner than scipy would add them up
    found = counts.astype(np.float32), cells % BUCKETS, cells.searchsorted(firsts)
    return csr_array(found, (len(rows), BUCKETS))


def totals(counts: csr_array, group: np.ndarray, weight: np.ndarray, groups: int) -> csr_array:
    """The weighted sum of each group's rows."""
    cells = weight.astype(np.float32), (group, np.arange(len(group)))
    return csr_array(cells, (groups, len(group))) @ counts
