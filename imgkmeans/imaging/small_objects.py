"""Merging the smallest pieces of a label map into their neighbours."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.components import Pieces, find_root, number_sets, run_at
from imgkmeans.runtime import inline, kernel

_BLOCK_TURNS = 1 << 18


class _Groups(NamedTuple):
    """Pieces as they merge: a union-find forest, and each root's size and chain of runs."""

    parents: np.ndarray
    sizes: np.ndarray
    first_runs: np.ndarray
    last_runs: np.ndarray
    next_runs: np.ndarray


class Absorbed(NamedTuple):
    """What became of each piece, the background included."""

    hosts: np.ndarray  # the piece that it is now part of
    numbers: np.ndarray  # the same, numbered without gaps
    left: int  # how many pieces remain


def absorb_crumbs(
    pieces: Pieces, colors: np.ndarray, *, min_size: int | None = None, keep: int = 0
) -> Absorbed:
    """Merge pieces, the smallest first, each into the neighbour that is closest in colour.

    It ends when no piece that has a neighbour is under `min_size`, or only `keep` are left.
    `colors` has a float32 row for each value of the map.
    """
    count, pixels = len(pieces.sizes), int(pieces.starts[-1])
    parents, first_runs, last_runs = np.empty((3, count), np.int32)
    next_runs = np.empty(len(pieces.owners), np.int32)
    groups = _Groups(parents, pieces.sizes.copy(), first_runs, last_runs, next_runs)
    volume = pieces._replace(shape=(1, *pieces.shape)[-3:])
    largest = pixels if min_size is None else min(min_size - 1, pixels)
    surplus, turns = count - 1 - keep, count * max(1, largest.bit_length())
    for first in range(0, turns, _BLOCK_TURNS):
        span = first, min(first + _BLOCK_TURNS, turns)
        surplus = _absorb(volume, colors, groups, *span, largest, surplus)
    numbers = np.empty(count, np.int32)
    return Absorbed(parents, numbers, number_sets(parents, numbers) - 1)


@kernel
def _absorb(
    pieces: Pieces,
    colors: np.ndarray,
    groups: _Groups,
    first_turn: int,
    last_turn: int,
    largest: int,
    surplus: int,
) -> int:
    """Merge while there is a surplus, and return what is left of it.

    Every piece has a turn in each round, and the size that counts as a crumb doubles between them.
    """
    if first_turn == 0:
        _chain_runs(pieces.owners, groups)
    count = len(groups.parents)
    doublings, piece = first_turn // count, first_turn % count
    for _ in range(first_turn, last_turn):
        if surplus <= 0:
            break
        crumb, limit = piece, min((2 << doublings) - 1, largest)
        while surplus and crumb and groups.parents[crumb] == crumb and groups.sizes[crumb] <= limit:
            host = _closest_neighbor(pieces, colors, groups, crumb)
            if host == 0:
                break
            groups.parents[crumb] = host
            groups.sizes[host] += groups.sizes[crumb]
            groups.next_runs[groups.last_runs[host]] = groups.first_runs[crumb]
            groups.last_runs[host] = groups.last_runs[crumb]
            crumb, surplus = host, surplus - 1
        doublings, piece = (doublings, piece + 1) if piece + 1 < count else (doublings + 1, 0)
    return surplus


@inline
def _chain_runs(owners: np.ndarray, groups: _Groups) -> None:
    for piece in range(len(groups.parents)):
        groups.parents[piece], groups.first_runs[piece] = piece, -1
    for run in range(len(owners)):
        owner = np.uint32(owners[run])
        if groups.first_runs[owner] < 0:
            groups.last_runs[owner] = run
        groups.next_runs[run] = groups.first_runs[owner]
        groups.first_runs[owner] = run


@inline
def _closest_neighbor(pieces: Pieces, colors: np.ndarray, groups: _Groups, crumb: int) -> int:
    depth, height, width = pieces.shape
    closest, least = 0, np.inf
    run = groups.first_runs[crumb]
    while run >= 0:
        start, end = pieces.starts[run], pieces.starts[run + 1]
        row = start // width
        x, y, z = start - row * width, row % height, row // height
        stretches = (  # of neighbouring pixels, each empty beyond the edge
            (start - 1, start - (x == 0)),
            (end, end + (end < (row + 1) * width)),
            (start - width, (end - width) * (y > 0)),
            (start + width, (end + width) * (y < height - 1)),
            (start - height * width, (end - height * width) * (z > 0)),
            (start + height * width, (end + height * width) * (z < depth - 1)),
        )
        for begin, stop in stretches:
            if not 0 <= begin < stop:
                continue
            for touching in range(run_at(pieces.marks, begin), run_at(pieces.marks, stop - 1) + 1):
                other = find_root(groups.parents, pieces.owners[touching])
                if other != 0 and other != crumb and other != closest:
                    distance = _distance(colors, pieces.values[crumb], pieces.values[other])
                    if distance < least:
                        closest, least = other, distance
        run = groups.next_runs[run]
    return closest


@inline
def _distance(colors: np.ndarray, first: int, second: int) -> float:
    total = 0.0
    for channel in range(colors.shape[1]):
        total += (colors[first, channel] - colors[second, channel]) ** 2
    return total
