"""Weighted graphs of pixels or superpixels: minimum cuts, shortest paths and random walks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, Plane
from imgkmeans.runtime import inline, kernel

# The two pixels of each pair of neighbours: side by side, then one above the other.
NEIGHBORS = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1, :], np.s_[1:, :])

_ROOT, _NONE = -1, -2  # in place of the arc to a parent
_IDLE = -2  # in place of the next active node
_STEPS_PER_CALL = 1 << 18  # so that Ctrl-C is answered


class Constraints(NamedTuple):
    """Pixels whose side of a cut is given (Boykov and Jolly, "Interactive graph cuts", 2001)."""

    allowed: Mask  # the others are left out, unless a hint says otherwise
    hints: NDArray[np.int8]  # 1 to be chosen, -1 to be left out, 0 unknown

    def enforce(self, gains: Plane) -> None:
        """Make the gains of the given pixels infinite."""
        gains[~self.allowed | (self.hints < 0)] = -np.inf
        gains[self.hints > 0] = np.inf


class _Network(NamedTuple):
    starts: np.ndarray  # a node's arcs are starts[node]:starts[node + 1]
    heads: np.ndarray  # by arc: the node it leads to
    twins: np.ndarray  # by arc: the arc back
    residual: np.ndarray  # by arc: the capacity left
    excess: np.ndarray  # by node: the capacity left from the source, or to the sink if negative
    trees: np.ndarray  # 1 in the source's tree, -1 in the sink's, 0 in neither
    parents: np.ndarray
    stamps: np.ndarray  # when the node was last known to reach its root
    depths: np.ndarray
    following: np.ndarray  # the queue of active nodes, as a linked list
    orphans: np.ndarray
    state: np.ndarray  # the queue's first and last node, and the clock


def minimum_cut(gains: NDArray, pairs: NDArray, costs: NDArray) -> NDArray[np.bool_]:
    """Choose the nodes whose total gain, less the costs of the pairs they break up, is greatest.

    `pairs` has shape ``(n, 2)``. A gain may be infinite. Indifferent nodes are left out.

    Boykov and Kolmogorov, "An experimental comparison of min-cut/max-flow algorithms for energy
    minimization in vision", 2004. Two search trees grow from the nodes that prefer either side.
    Where they touch, flow is pushed along the path, and nodes that this cuts off seek a new parent.
    """
    nodes, arcs = len(gains), 2 * len(pairs)
    network = _Network(
        np.zeros(nodes + 1, np.int32),
        np.empty(arcs, np.int32),
        np.empty(arcs, np.int32),
        np.empty(arcs, np.float32),
        gains.astype(np.float32),
        np.sign(gains).astype(np.int8),
        np.full(nodes, _NONE, np.int32),
        np.zeros(nodes, np.int32),
        np.zeros(nodes, np.int32),
        np.full(nodes, _IDLE, np.int32),
        np.empty(nodes, np.int32),
        np.array([-1, -1, 0]),
    )
    _build(network, np.ascontiguousarray(pairs, np.int32), np.ascontiguousarray(costs, np.float32))
    while network.state[0] >= 0:
        _flow(network)
    return network.trees > 0


def cut_pixels(gains: Plane, costs: list[NDArray], groups: NDArray[np.int32]) -> Mask:
    """Choose pixels by their gains and the costs of parting each kind of `NEIGHBORS`.

    Pixels of infinite gain stay out of the graph, and those that share a number above 0 in `groups`
    make one node, so the work follows the part of the image that is in question.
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
        parted = nodes[here] != nodes[there]
        one, other, price = nodes[here][parted], nodes[there][parted], cost[parted]
        # A fixed neighbour, node 0, pulls a node to its own side by the price of parting them.
        for node, neighbor, side in (one, other, there), (other, one, here):
            fixed = neighbor == 0
            pull = np.copysign(price[fixed], gains[side][parted][fixed])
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
    _solve(system, int(np.ptp(pairs, axis=1).max(initial=0)), times)
    return times


@kernel
def _build(network: _Network, pairs: np.ndarray, costs: np.ndarray) -> None:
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
    for node in range(len(network.trees)):
        if network.trees[node]:
            network.parents[node] = _ROOT
            _activate(network.following, network.state, node)


@kernel
def _flow(network: _Network) -> None:
    state = network.state
    for _ in range(_STEPS_PER_CALL):
        node = state[0]
        if node < 0:
            return
        bridge = _grow(network, node) if network.trees[node] else -1
        if bridge < 0:
            state[0] = network.following[node]
            network.following[node] = _IDLE
            continue
        state[2] += 1
        orphan_count = _push(network, bridge)
        while orphan_count:
            orphan_count = _adopt(network, network.orphans[orphan_count - 1], orphan_count - 1)


@inline
def _activate(following: np.ndarray, state: np.ndarray, node: int) -> None:
    if following[node] == _IDLE:
        following[node] = -1
        if state[0] < 0:
            state[0] = node
        else:
            following[state[1]] = node
        state[1] = node


@kernel
def _grow(network: _Network, node: int) -> int:
    """Claim a node's free neighbours. Return an arc from the source's tree to the sink's, or -1."""
    tree, stamps, depths = network.trees[node], network.stamps, network.depths
    for arc in range(network.starts[node], network.starts[node + 1]):
        downstream = arc if tree > 0 else network.twins[arc]
        if network.residual[downstream] > 0:
            other = network.heads[arc]
            if network.trees[other] == -tree:
                return downstream
            if network.trees[other] == 0:
                network.trees[other] = tree
                _activate(network.following, network.state, other)
            elif stamps[other] > stamps[node] or depths[other] <= depths[node] + 1:
                continue
            network.parents[other] = network.twins[arc]
            stamps[other], depths[other] = stamps[node], depths[node] + 1
    return -1


@kernel
def _push(network: _Network, bridge: int) -> int:
    """Send all that fits along the path through an arc. Return how many nodes it orphans."""
    back = network.twins[bridge]
    upper, lower = network.heads[back], network.heads[bridge]
    amount = min(network.residual[bridge], _narrowest(network, upper), _narrowest(network, lower))
    network.residual[bridge] -= amount
    network.residual[back] += amount
    orphan_count = 0
    for end in upper, lower:  # the cast spares a second build, for the literal 0
        orphan_count = _send(network, end, amount, np.int64(orphan_count))
    return orphan_count


@kernel
def _narrowest(network: _Network, node: int) -> np.float32:
    """The least capacity between a node and its tree's terminal."""
    tree, least = network.trees[node], np.float32(np.inf)
    while network.parents[node] != _ROOT:
        arc = network.parents[node]
        least = min(least, network.residual[network.twins[arc] if tree > 0 else arc])
        node = network.heads[arc]
    return min(least, abs(network.excess[node]))


@kernel
def _send(network: _Network, node: int, amount: np.float32, orphan_count: Any) -> int:
    """Use up capacity between a node and its terminal, orphaning those whose link is full."""
    tree, residual = network.trees[node], network.residual
    while network.parents[node] != _ROOT:
        arc = network.parents[node]
        downstream = network.twins[arc] if tree > 0 else arc
        residual[downstream] -= amount
        residual[network.twins[downstream]] += amount
        if residual[downstream] == 0:
            orphan_count = _orphan(network.parents, network.orphans, node, orphan_count)
        node = network.heads[arc]
    network.excess[node] -= amount if tree > 0 else -amount
    if network.excess[node] == 0:
        orphan_count = _orphan(network.parents, network.orphans, node, orphan_count)
    return orphan_count


@inline
def _orphan(parents: np.ndarray, orphans: np.ndarray, node: int, orphan_count: int) -> int:
    parents[node], orphans[orphan_count] = _NONE, node
    return orphan_count + 1


@kernel
def _adopt(network: _Network, node: int, orphan_count: int) -> int:
    """Give an orphan a parent, or free it and orphan its children. Return the orphan count."""
    heads, twins, residual, parents = (
        network.heads,
        network.twins,
        network.residual,
        network.parents,
    )
    tree, best, least = network.trees[node], _NONE, len(parents)
    for arc in range(network.starts[node], network.starts[node + 1]):
        if network.trees[heads[arc]] == tree and residual[twins[arc] if tree > 0 else arc] > 0:
            depth = _depth(network, heads[arc])
            if 0 <= depth < least:
                best, least = arc, depth
    if best != _NONE:
        parents[node] = best
        network.stamps[node], network.depths[node] = network.state[2], least + 1
        return orphan_count
    network.trees[node] = 0
    for arc in range(network.starts[node], network.starts[node + 1]):
        other = heads[arc]
        if network.trees[other] == tree:
            if residual[twins[arc] if tree > 0 else arc] > 0:
                _activate(network.following, network.state, other)
            if parents[other] == twins[arc]:
                orphan_count = _orphan(parents, network.orphans, other, orphan_count)
    return orphan_count


@kernel
def _depth(network: _Network, start: int) -> int:
    """How far a node is from its root, or -1 if it is cut off. The path remembers the answer."""
    clock, node, depth = network.state[2], start, 0
    while network.parents[node] >= 0 and network.stamps[node] != clock:
        node = network.heads[network.parents[node]]
        depth += 1
    if network.parents[node] == _NONE:
        return -1
    if network.parents[node] == _ROOT:
        network.stamps[node], network.depths[node] = clock, 0
    depth += network.depths[node]
    node, left = start, depth
    while network.stamps[node] != clock:
        network.stamps[node], network.depths[node] = clock, left
        node = network.heads[network.parents[node]]
        left -= 1
    return depth


@kernel
def _relax(pairs: np.ndarray, lengths: np.ndarray, distances: np.ndarray) -> None:
    changed = True
    while changed:
        changed = False
        for pair in range(len(pairs)):
            for side in range(2):
                through = distances[pairs[pair, side]] + lengths[pair]
                if through < distances[pairs[pair, 1 - side]]:
                    distances[pairs[pair, 1 - side]], changed = through, True


@kernel
def _solve(upper: np.ndarray, bandwidth: int, values: np.ndarray) -> None:
    """Gaussian elimination, in place, on the upper half of a positive definite banded matrix."""
    size = len(values)
    for pivot in range(size):
        end = min(pivot + bandwidth + 1, size)
        for row in range(pivot + 1, end):
            if upper[pivot, row]:
                factor = upper[pivot, row] / upper[pivot, pivot]
                values[row] -= factor * values[pivot]
                source, target = upper[pivot, row:end], upper[row, row:end]
                for at in range(end - row):
                    target[at] -= factor * source[at]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, min(row + bandwidth + 1, size)):
            values[row] -= upper[row, column] * values[column]
        values[row] /= upper[row, row]
