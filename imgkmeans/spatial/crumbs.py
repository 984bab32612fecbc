"""Merging the smallest pieces of a label map into their neighbours."""

from typing import NamedTuple

import numpy as np

from imgkmeans.runtime import inline, kernel
from imgkmeans.spatial.connectivity import Pieces, find_root, flatten

_BLOCK_PIECES = 1 << 18


class _Groups(NamedTuple):
    """Pieces as they merge: a union-find forest, and each root's size and chain of runs."""

    parents: np.ndarray
    sizes: np.ndarray
    first_runs: np.ndarray
    last_runs: np.ndarray
    next_runs: np.ndarray


def absorb_crumbs(
    pieces: Pieces,
    colors: np.ndarray,
    scratch: np.ndarray,
    *,
    min_size: float = np.inf,
    keep: int = 0,
) -> np.ndarray:
    """Merge pieces, the smallest first, each into the neighbour that is closest in colour.

    It ends when no piece that has a neighbour is under `min_size`, or only `keep` are left.
    `colors` has a float32 row for each value of the map. `scratch` is an int32 array of the map's
    shape, and may be the map. Returns, for each piece, the piece that it became part of.
    """
    count = len(pieces.sizes)
    parents = np.arange(count, dtype=np.int32)
    ends = np.full((2, count), -1, np.int32)
    groups = _Groups(parents, pieces.sizes.copy(), *ends, np.empty_like(pieces.owners))
    _chain_runs(pieces.owners, groups)
    depth, height, width = (1, *pieces.shape)[-3:]
    layout = pieces.paint(out=scratch).reshape(-1), (depth, height, width), pieces.starts
    surplus, largest, limit = count - 1 - keep, min(min_size - 1, scratch.size), 0
    while surplus > 0 and limit < largest:
        limit = int(min(2 * limit + 1, largest))
        for first in range(1, count, _BLOCK_PIECES):
            span = first, min(first + _BLOCK_PIECES, count)
            surplus = _absorb(*layout, pieces.values, colors, groups, *span, limit, surplus)
    flatten(parents)
    return parents


@kernel
def _chain_runs(owners: np.ndarray, groups: _Groups) -> None:
    for run in range(len(owners)):
        piece = owners[run]
        if groups.first_runs[piece] < 0:
            groups.last_runs[piece] = run
        groups.next_runs[run] = groups.first_runs[piece]
        groups.first_runs[piece] = run


@kernel
def _absorb(
    piece_map: np.ndarray,
    shape: tuple[int, int, int],
    starts: np.ndarray,
    values: np.ndarray,
    colors: np.ndarray,
    groups: _Groups,
    first: int,
    last: int,
    limit: int,
    surplus: int,
) -> int:
    """Merge pieces of at most `limit` pixels while there is a surplus; return what is left of it."""
    for piece in range(first, last):
        crumb = piece
        while surplus > 0 and groups.parents[crumb] == crumb and groups.sizes[crumb] <= limit:
            host = _closest_neighbor(piece_map, shape, starts, values, colors, groups, crumb)
            if host == 0:
                break
            groups.parents[crumb] = host
            groups.sizes[host] += groups.sizes[crumb]
            groups.next_runs[groups.last_runs[host]] = groups.first_runs[crumb]
            groups.last_runs[host] = groups.last_runs[crumb]
            crumb, surplus = host, surplus - 1
    return surplus


@inline
def _closest_neighbor(
    piece_map: np.ndarray,
    shape: tuple[int, int, int],
    starts: np.ndarray,
    values: np.ndarray,
    colors: np.ndarray,
    groups: _Groups,
    crumb: int,
) -> int:
    depth, height, width = shape
    closest, least, seen = 0, np.inf, 0
    run = groups.first_runs[crumb]
    while run >= 0:
        start, length = starts[run], starts[run + 1] - starts[run]
        row, x = divmod(start, width)
        z, y = divmod(row, height)
        stretches = (  # of neighbouring pixels, each empty beyond the edge
            (start - 1, int(x > 0)),
            (start + length, int(x + length < width)),
            (start - width, length * (y > 0)),
            (start + width, length * (y < height - 1)),
            (start - height * width, length * (z > 0)),
            (start + height * width, length * (z < depth - 1)),
        )
        for begin, pixels in stretches:
            for at in range(begin, begin + pixels):
                if piece_map[at] == seen:
                    continue
                seen = piece_map[at]
                other = find_root(groups.parents, seen)
                if other != 0 and other != crumb and other != closest:
                    distance = _distance(colors[values[crumb]], colors[values[other]])
                    if distance < least:
                        closest, least = other, distance
        run = groups.next_runs[run]
    return closest


@inline
def _distance(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for channel in range(len(first)):
        total += (first[channel] - second[channel]) ** 2
    return total
