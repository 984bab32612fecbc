"""A graph cut over the pixels of a small image."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, Plane
from imgkmeans.imaging.graphs import minimum_cut

# The two pixels of each pair of neighbours: side by side, then one above the other.
NEIGHBORS = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1, :], np.s_[1:, :])


def cut_pixels(gains: Plane, costs: list[NDArray], groups: NDArray[np.int32] | None = None) -> Mask:
    """Choose pixels by their gains and the costs of parting each kind of `NEIGHBORS`.

    Pixels of infinite gain stay out of the graph, and those that share a number above 0 in `groups`
    make one node, so the work follows the part of the image that is in question.
    """
    free = np.isfinite(gains)
    single = free if groups is None else free & (groups == 0)
    nodes = np.zeros(gains.shape, np.int32) if groups is None else groups * free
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
