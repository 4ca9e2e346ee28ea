"""Which words and marks a text uses, as hashes.

Stored galleries and accounts hold these hashes, so another way to read text is another format.
"""

import re
import zlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

BUCKETS = 1 << 16
_WORD = re.compile(r"[#@]?\w+|[^\w\s]+")  # letter case is a habit too


def words_of(plain: str) -> bytes:
    """Two bytes for each distinct one."""
    hashes = {zlib.crc32(word.encode()) % BUCKETS for word in _WORD.findall(plain)}
    return np.fromiter(hashes, "<u2", len(hashes)).tobytes()


def count_words(rows: Sequence[bytes]) -> csr_array:
    """Each row is `words_of` one text, or of several joined: then it counts the texts."""
    kind = np.uint32 if len(rows) < BUCKETS else np.int64  # the narrower is sorted sooner
    firsts = np.arange(len(rows) + 1, dtype=kind) * BUCKETS
    cells = firsts[:-1].repeat([len(row) // 2 for row in rows]) + np.frombuffer(
        b"".join(rows), "<u2"
    )
    cells, counts = np.unique(cells, return_counts=True)  # sooner than scipy would add them up
    found = counts.astype(np.float32), cells % BUCKETS, cells.searchsorted(firsts)
    return csr_array(found, (len(rows), BUCKETS))


def totals(counts: csr_array, group: np.ndarray, weight: np.ndarray, groups: int) -> csr_array:
    """The weighted sum of each group's rows."""
    cells = weight.astype(np.float32), (group, np.arange(len(group)))
    return csr_array(cells, (groups, len(group))) @ counts
