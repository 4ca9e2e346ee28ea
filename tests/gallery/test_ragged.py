"""Rows of any lengths, their distinct keys, and the ring that remembers them."""

import numpy as np
from hypothesis import given, settings
from hypothesis.strategies import integers, lists, tuples

from holue_gallery.hashing import distinct_in_rows
from holue_gallery.ragged import Ragged
from holue_gallery.ring import WAYS, Ring

ROWS = lists(lists(integers(-3, 6)), max_size=6)
repeatable = settings(max_examples=100, derandomize=True, database=None, deadline=None)


def as_lists(rows):
    return [row.tolist() for row in rows]


@given(ROWS)
@repeatable
def test_rows_are_taken_and_filtered_as_lists_would_be(rows):
    ragged, order = Ragged.of(rows, np.int64), np.arange(len(rows))[::-1].repeat(2)
    assert as_lists(ragged.take(order)) == [rows[number] for number in order]
    assert as_lists(ragged.where(ragged.values > 0)) == [[x for x in row if x > 0] for row in rows]


@given(ROWS)
@repeatable
def test_each_row_keeps_its_distinct_keys_as_they_come(rows):
    ragged = Ragged.of([*rows, [*range(1500)] * 2, *rows], np.int64)
    found = distinct_in_rows(ragged)
    assert as_lists(found.rows) == [[*dict.fromkeys(row)] for row in as_lists(ragged)]
    assert np.array_equal(found.rows.values[found.numbers], ragged.values)
    assert np.array_equal(ragged.values[found.examples], found.rows.values)


@given(lists(tuples(integers(0, 3 * WAYS), integers(1, 30))))
@repeatable
def test_a_ring_never_points_at_another_keys_rows(added):
    ring, rows = Ring(30), np.full(30, -1)
    hashes = np.arange(3 * WAYS + 1, dtype=np.uint64) << np.uint64(40)  # all have the same slots
    for key, size in added:
        rows[ring.add(hashes[[key]], np.array([size]))] = key
        positions = ring.find(hashes)
        (known,) = (positions >= 0).nonzero()
        assert key in known
        assert np.array_equal(rows[positions[known] % 30], known)
