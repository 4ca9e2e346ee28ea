import numpy as np
import pytest

from holue.waves.vectors import Vectors, unit


def table_of(vectors, size):
    table = Vectors(size, vectors.shape[1])
    rounded = 127 * vectors / abs(vectors).max(1, keepdims=True)
    table.put(np.arange(len(vectors)), rounded.astype(np.int8))
    return table


@pytest.mark.parametrize("dimension", [37, 384, 1024])
@pytest.mark.parametrize("outlier", [0, 6])  # one axis that all share, as in some backbones
def test_the_sketches_lose_next_to_no_neighbour(dimension, outlier):
    rng, rows = np.random.default_rng(0), np.arange(700)
    pulls = rng.uniform(0, 2, (700, 1)) * rng.normal(size=(7, dimension))[rows % 7]
    vectors = pulls + rng.normal(size=(700, dimension))
    vectors[:, 0] += outlier
    table = table_of(vectors, 1001)
    exact, near = table[rows] @ table[rows].T, table.near_rows(table, rows, 0.5)
    is_found = np.zeros(exact.shape, bool)
    queries = rows.repeat(np.diff(near.starts))
    is_found[queries, near.rows] = True
    np.testing.assert_allclose(near.cosines, exact[queries, near.rows], atol=1e-3)
    assert near.cosines.min() >= 0.5
    assert is_found[exact >= 0.5].mean() > 0.99 and is_found[exact >= 0.6].all()
    assert table.near(table[rows[:1]][0], 0.5).rows.tolist() == near.of(0).rows.tolist()


def test_nothing_is_near_an_empty_row_or_an_empty_query():
    table = table_of(np.ones((1, 8)), 3)
    assert table.near(unit(np.ones(8, "f")), 0.1).rows.tolist() == [0]
    assert not len(table.near(unit(np.zeros(8, "f")), 0.1).rows)
    assert table.near_rows(table, np.arange(3), 0.1).starts.tolist() == [0, 1, 1, 1]
    assert table.near_rows(table, np.arange(0), 0.1).starts.tolist() == [0]
