"""Weighted graphs of pixels or superpixels: minimum cuts, shortest paths and random walks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, Plane
from imgkmeans.linear import solve_banded
from imgkmeans.runtime import kernel

# The two pixels of each pair of neighbours: side by side, then one above the other.
NEIGHBORS = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1, :], np.s_[1:, :])

_RELABELS = 0.25  # per node between two searches; more saves searches, but misleads more flow


class _FlowNetwork(NamedTuple):
    """Each pair of nodes is two arcs, one in either direction."""

    starts: NDArray[np.uint32]  # a node's arcs are starts[node]:starts[node + 1]
    heads: NDArray[np.uint32]  # by arc: the node that it leads to
    twins: NDArray[np.uint32]  # by arc: the arc back
    residual: NDArray[np.float64]  # by arc: the capacity that is left
    excess: NDArray[np.float64]  # by node: the flow that waits there or, if negative, is wanted
    heights: NDArray[np.uint32]  # by node: at most its distance from one that wants flow
    queue: NDArray[np.uint32]


def minimum_cut(gains: NDArray, pairs: NDArray, costs: NDArray) -> NDArray[np.bool_]:
    """Choose the nodes whose total gain, less the costs of the pairs they break up, is greatest.

    `pairs` has shape ``(n, 2)``. A gain may be infinite. Indifferent nodes are left out.

    This is the push-relabel method (Goldberg and Tarjan, "A new approach to the maximum-flow
    problem", 1988). Flow runs from the nodes of negative gain to those of positive gain. When no
    more gets through, the nodes that can still reach one that wants flow are chosen.
    """
    nodes, arcs = len(gains), 2 * len(pairs)
    starts, heights, queue = np.zeros((3, nodes + 1), np.uint32)
    heads, twins = np.empty((2, arcs), np.uint32)
    excess = np.negative(gains, dtype=float)
    network = _FlowNetwork(starts, heads, twins, np.empty(arcs), excess, heights, queue)
    _build(network, np.ascontiguousarray(pairs, np.int32), np.ascontiguousarray(costs, np.float32))
    while active := _measure_heights(network):
        _push_flow(network, active)
    return heights[:nodes] < nodes


def cut_pixels(gains: Plane, costs: list[NDArray], groups: NDArray[np.int32]) -> Mask:
    """Choose pixels by their gains and the costs of separating each kind of `NEIGHBORS`.

    Pixels of infinite gain stay out of the graph, and those that share a number above 0 in `groups`
    make one node. So the work grows only with the part of the image that is in doubt.
    """
    free = np.isfinite(gains)
    single = free & (groups == 0)
    nodes = groups * free
    first = int(nodes.max()) + 1
    count = first + np.count_nonzero(single)
    nodes[single] = np.arange(first, count, dtype=np.int32)
    totals = np.bincount(nodes[free], gains[free], count).astype(float)
    pairs, prices = [], []
    for (here, there), cost in zip(NEIGHBORS, costs, strict=True):
        split = nodes[here] != nodes[there]
        one, other, price = nodes[here][split], nodes[there][split], cost[split]
        # A fixed neighbour, node 0, pulls a node to its own side by the price of separating them.
        for node, neighbor, side in (one, other, there), (other, one, here):
            fixed = neighbor == 0
            pull = np.copysign(price[fixed], gains[side][split][fixed])
            totals += np.bincount(node[fixed], pull, count)
        linked = (one > 0) & (other > 0)
        pairs.append(np.column_stack([one[linked], other[linked]]))
        prices.append(price[linked])
    chosen = minimum_cut(totals, np.concatenate(pairs), np.concatenate(prices))
    return chosen.take(nodes) | (gains == np.inf)


def shortest_paths(
    pairs: NDArray[np.int32], lengths: NDArray, starts: NDArray[np.bool_]
) -> NDArray:
    """Each node's distance from the nearest start, infinite if there is no way."""
    distances = np.where(starts, 0, np.inf)
    _relax(pairs, lengths, distances)
    return distances


def escape_times(pairs: NDArray[np.int32], rates: NDArray, exits: NDArray) -> NDArray:
    """How long, on average, a walker who starts at each node stays in the graph.

    The walker crosses each pair, either way, and leaves from each node, at the given rates.
    """
    system = np.diag(exits + np.bincount(pairs.ravel(), rates.repeat(2), len(exits)))
    system[pairs.min(1), pairs.max(1)] = -rates
    times = np.ones(len(exits))
    solve_banded(system, int(np.ptp(pairs, axis=1).max(initial=0)), times[:, None])
    return times


@kernel
def _build(network: _FlowNetwork, pairs: np.ndarray, costs: np.ndarray) -> None:
    starts = network.starts
    for pair in range(len(pairs)):
        starts[pairs[pair, 0]] += 1
        starts[pairs[pair, 1]] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        starts[one] -= 1
        starts[other] -= 1
        there, back = starts[one], starts[other]
        network.heads[there], network.heads[back] = other, one
        network.twins[there], network.twins[back] = back, there
        network.residual[there] = network.residual[back] = costs[pair]


@kernel
def _measure_heights(network: _FlowNetwork) -> int:
    """Make the heights exact by a breadth-first search; a node that is cut off gets the maximum.

    The queue is left with the other nodes that have flow waiting. Their count is returned.
    """
    starts, heads, twins, residual, excess, heights, queue = network
    nodes, end, active, at = len(excess), 0, 0, 0
    for node in range(nodes):
        heights[node], queue[end] = 0 if excess[node] < 0 else nodes, node
        end += excess[node] < 0
    while at < end:
        node, at = queue[at], at + 1
        for arc in range(starts[node], starts[node + 1]):
            if heights[heads[arc]] == nodes and residual[twins[arc]] > 0:
                heights[heads[arc]], queue[end] = heights[node] + 1, heads[arc]
                end += 1
        queue[active] = node
        active += excess[node] > 0
    return active


@kernel
def _push_flow(network: _FlowNetwork, active: int) -> None:
    """Let the queued nodes push their flow downhill, until it is time to measure heights again."""
    starts, heads, twins, residual, excess, heights, queue = network
    nodes, first, relabels = len(excess), 0, 0
    while active and relabels < _RELABELS * nodes:
        node, first, active = queue[first], (first + 1) % len(queue), active - 1
        while excess[node] > 0 and heights[node] < nodes:
            lowest = nodes
            for arc in range(starts[node], starts[node + 1]):
                other, amount = heads[arc], min(excess[node], residual[arc])
                if amount > 0 and heights[other] >= heights[node]:
                    lowest = min(lowest, heights[other] + 1)
                elif amount > 0:
                    if excess[other] <= 0 < excess[other] + amount:
                        queue[(first + active) % len(queue)], active = other, active + 1
                    residual[arc] -= amount
                    residual[twins[arc]] += amount
                    excess[node] -= amount
                    excess[other] += amount
                    if excess[node] == 0:
                        break
            if excess[node] > 0:
                heights[node], relabels = lowest, relabels + 1


@kernel
def _relax(pairs: np.ndarray, lengths: np.ndarray, distances: np.ndarray) -> None:
    """The Bellman-Ford algorithm."""
    changed = True
    while changed:
        changed = False
        for pair in range(len(pairs)):
            for side in range(2):
                through = distances[pairs[pair, side]] + lengths[pair]
                if through < distances[pairs[pair, 1 - side]]:
                    distances[pairs[pair, 1 - side]], changed = through, True
