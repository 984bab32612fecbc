import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra, laplacian, maximum_flow

from imgkmeans.imaging.graphs import escape_times, minimum_cut, shortest_paths


def cheapest_by_scipy(gains, pairs, costs):
    nodes = np.arange(len(gains))
    source, sink = len(gains), len(gains) + 1
    tails = np.r_[pairs[:, 0], pairs[:, 1], np.where(gains > 0, source, nodes)]
    heads = np.r_[pairs[:, 1], pairs[:, 0], np.where(gains > 0, nodes, sink)]
    room = np.r_[costs, costs, abs(gains)].astype(np.int32)
    graph = coo_array((room, np.int32([tails, heads])), shape=(sink + 1, sink + 1)).tocsr()
    return maximum_flow(graph, source, sink).flow_value


@pytest.mark.parametrize("seed", range(40))
def test_cut_costs_as_much_as_the_maximum_flow(seed):
    random = np.random.default_rng(seed)
    nodes = random.integers(2, 600)
    pairs = random.integers(0, nodes, (3 * nodes, 1)) + random.integers(0, 20, (3 * nodes, 2))
    pairs = pairs[pairs[:, 0] % nodes != pairs[:, 1] % nodes] % nodes
    costs = random.integers(0, 2 + seed, len(pairs))
    gains = random.integers(-30, 31, nodes) * (random.random(nodes) < 0.6)
    chosen = minimum_cut(gains, pairs, costs)
    broken = chosen[pairs[:, 0]] != chosen[pairs[:, 1]]
    cost = abs(gains)[chosen != (gains > 0)].sum() + costs[broken].sum()
    assert cost == cheapest_by_scipy(gains, pairs, costs)


def test_infinite_gains_are_obeyed_and_the_weakest_link_breaks():
    chain = np.array([[0, 1], [1, 2], [2, 3]])
    chosen = minimum_cut(np.array([np.inf, 0, 0, -np.inf]), chain, np.array([9, 1, 9]))
    assert chosen.tolist() == [True, True, False, False]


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
