"""Locally sorted search (Heckbert, 1982): each cell of a grid lists the entries that can win in it.

Dithering scatters neighbouring colours too widely for the box around them to rule much out. A cell
seldom has over sixteen candidates, which one vector compares. It is listed when first visited.
"""

from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.search.nearest import CenterSearch, set_box_side, shortlist
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

_LISTED_ENTRIES = range(80, 1025)  # fewer are quicker to try, and more take long to list
# A cell's width, in usual gaps between entries. Wider cells have longer lists, and narrower ones
# need more lists.
_GAPS_PER_CELL, _NARROWEST = 1.15, 1 / 64
_AXIS_BITS = 10  # of a cell's key
_LAST = (1 << _AXIS_BITS) - 1
_MARGIN, _FAR = 1e-3, 1e5  # in cells: a margin for rounding, and the outermost cells' reach
# The lists are kept in a hash table. With these strides, only cells of distant hues collide.
_SLOTS, _STRIDES = 1 << 15, (1041, 32, 1)
_GROUP = 4 * WIDTH  # floats: the three coordinates of sixteen candidates, then their labels
_GROUPS = 1 << 13  # when all are taken, listing starts afresh


class Candidates(NamedTuple):
    """One thread's lists. They have no slots if the palette is better searched without them."""

    scale: np.float32  # cells per unit
    slots: np.ndarray  # a cell's key, and where its groups start and stop
    groups: np.ndarray
    used: np.ndarray  # how many floats of the groups are taken

    @classmethod
    def empty(cls, search: CenterSearch) -> "Candidates":
        """Room for the lists of a search in three dimensions."""
        if search.size not in _LISTED_ENTRIES:
            return UNLISTED
        centers = search.centers[:, : search.size]
        gaps = np.square(centers[:, :: search.size // 16, None] - centers[:, None]).sum(0)
        gap = np.sqrt(np.where(gaps > 0, gaps, 1).min(1)).mean()
        return cls._sized(1 / max(_GAPS_PER_CELL * gap, _NARROWEST), _SLOTS, _GROUPS)

    @classmethod
    def _sized(cls, scale: float, slots: int, groups: int) -> "Candidates":
        room = np.zeros((slots, 3), np.uint32), lanes.aligned((groups * _GROUP,), np.float32)
        return cls(np.float32(scale), *room, np.zeros(1, np.int64))


UNLISTED = Candidates._sized(1, 0, 0)


@kernel
def search_cells(
    colors: np.ndarray, count: int, search: CenterSearch, lists: Candidates, labels: np.ndarray
) -> None:
    """Label the first `count` columns of padded coordinates, as `nearest` would."""
    for first in range(0, count, WIDTH):
        keys = lanes.splat(np.int32(1))  # so that no key is a blank slot's
        for axis in range(3):
            place = lanes.load(colors[axis], first) * lists.scale + _LAST // 2
            place = lanes.minimum(lanes.maximum(place, 0), _LAST)
            keys = keys << _AXIS_BITS | lanes.convert(place, np.int32)
        lanes.store(labels, first, keys)
    for point in range(np.uint64(count)):
        key, slot = labels[point], _slot_of(labels[point])
        if lists.slots[slot, 0] != key:
            _list_cell(np.int64(key), search, lists)  # type: ignore[arg-type]
        color = colors[0, point], colors[1, point], colors[2, point]
        at: Any = np.int64(lists.slots[slot, 1])
        least, label = _nearest_in_group(color, lists.groups, at)
        while (at := at + _GROUP) < lists.slots[slot, 2]:
            distance, other = _nearest_in_group(color, lists.groups, at)
            if distance < least:
                least, label = distance, other
        labels[point] = np.int32(label)


@inline
def _slot_of(key: int) -> np.uint64:
    slot = 0
    for axis in range(3):
        slot += _place(key, axis) * _STRIDES[axis]
    return np.uint64(slot & _SLOTS - 1)


@inline
def _place(key: int, axis: int) -> int:
    return key >> (2 - axis) * _AXIS_BITS & _LAST


@inline
def _nearest_in_group(color: tuple[float, ...], groups: np.ndarray, at: int) -> tuple[int, float]:
    """The least squared distance, as bits that sort the same way, and the first label with it."""
    offset = color[0] - lanes.load(groups, at)
    total = offset * offset
    for axis in range(1, 3):
        offset = color[axis] - lanes.load(groups, at + axis * WIDTH)
        total += offset * offset
    distances = lanes.reinterpret(total, np.uint32)
    least = lanes.smallest(distances)
    lane = lanes.lowest_bit(lanes.bits(distances == least))
    return least, groups[np.uint64(at + 3 * WIDTH + lane)]


@kernel
def _list_cell(key: int, search: CenterSearch, lists: Candidates) -> None:
    for axis in range(3):
        place = _place(key, axis)
        low = place - _LAST // 2 - (_MARGIN if place else _FAR)
        high = place - _LAST // 2 + 1 + (_MARGIN if place < _LAST else _FAR)
        side: Any = np.float32(low / lists.scale), np.float32(high / lists.scale)
        set_box_side(search, axis, side[0], side[1])
    count = shortlist(3, search)
    size = (count + WIDTH - 1) // WIDTH * _GROUP
    if lists.used[0] + size > len(lists.groups):
        lists.slots[:] = lists.used[0] = 0
    start, slot = lists.used[0], _slot_of(key)
    lists.used[0] += size
    for first in range(0, count, WIDTH):
        at = start + first // WIDTH * _GROUP
        labels = lanes.gather(search.shortlist, lanes.minimum(lanes.numbers() + first, count - 1))
        for axis in range(3):
            lanes.store(lists.groups, at + axis * WIDTH, lanes.gather(search.centers[axis], labels))
        lanes.store(lists.groups, at + 3 * WIDTH, labels)
    lists.slots[slot, 1], lists.slots[slot, 2], lists.slots[slot, 0] = start, start + size, key
