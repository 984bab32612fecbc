import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra, laplacian

from imgkmeans.imaging.paths import escape_times, shortest_paths


@pytest.fixture
def graph():
    random = np.random.default_rng(0)
    weights = np.tril(np.triu(random.random((60, 60)) * (random.random((60, 60)) < 0.4), 1), 9)
    return np.argwhere(weights).astype(np.int32).copy(), weights[weights > 0], weights + weights.T


def test_shortest_paths_match_dijkstra(graph):
    pairs, lengths, matrix = graph
    expected = dijkstra(matrix, indices=[3, 50], min_only=True)
    found = shortest_paths(pairs, lengths, np.isin(np.arange(60), [3, 50]))
    np.testing.assert_allclose(found, expected)


def test_escape_times_solve_the_laplacian(graph):
    pairs, rates, matrix = graph
    exits = (np.arange(60) % 10 == 0) * 2.0
    expected = np.linalg.solve(laplacian(matrix) + np.diag(exits), np.ones(60))
    np.testing.assert_allclose(escape_times(pairs, rates, exits), expected)
