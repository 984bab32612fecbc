import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

from imgkmeans.imaging.graph_cut import minimum_cut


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
