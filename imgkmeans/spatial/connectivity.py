"""Connected pieces of label maps and masks, flat or in volumes.

The work is done on runs, the stretches of one value within a row, of which a map has far fewer
than it has pixels.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.runtime import inline, kernel, lanes, map_blocks, map_tasks
from imgkmeans.runtime.lanes import WIDTH

_BLOCK_PIXELS = 1 << 20
_BLOCK_RUNS = 1 << 16


class Pieces(NamedTuple):
    """The connected pieces of a map, numbered from 1 in reading order; 0 is the background."""

    shape: tuple[int, ...]
    starts: np.ndarray  # run r covers the flat positions starts[r]:starts[r + 1]
    owners: np.ndarray  # the piece of each run
    sizes: np.ndarray  # pixels by piece
    values: np.ndarray  # the map's value by piece

    def paint(self, table: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """A map of each pixel's piece, or of ``table[piece]``. `out` may be the original map."""
        if table is None:
            table = np.arange(len(self.sizes), dtype=np.int32)
        if out is None:
            out = np.empty(self.shape, table.dtype)
        colors, flat = _as_numbers(table), _as_numbers(out).reshape(-1)
        map_blocks(
            lambda runs: _paint(self.starts, self.owners, colors, runs.start, runs.stop, flat),
            len(self.owners),
            _BLOCK_RUNS,
        )
        return out


def find_pieces(labels: np.ndarray, *, diagonal: bool = False) -> Pieces:
    """Find the connected pieces of equal, non-zero value in a 2-D or 3-D map or mask.

    Pixels connect through their sides; with `diagonal`, also through corners within a plane.
    """
    flat = _as_numbers(np.ascontiguousarray(labels)).reshape(-1)
    height, width = labels.shape[-2:]
    starts = _find_runs(flat, width)
    parents = np.arange(len(starts) - 1, dtype=np.int32)
    rows, planes = (width, height * width, int(diagonal)), (height * width, flat.size, 0)
    for offsets in (rows, planes) if flat.size > height * width else (rows,):
        earlier = 0
        for first in range(0, len(parents), _BLOCK_RUNS):
            last = min(first + _BLOCK_RUNS, len(parents))
            earlier = _link(flat, starts, first, last, earlier, width, *offsets, parents)
    count = _number(flat, starts, parents)
    sizes, values = np.zeros(count + 1, np.int64), np.zeros(count + 1, flat.dtype)
    _measure(flat, starts, parents, sizes, values)
    return Pieces(labels.shape, starts, parents, sizes, values.view(labels.dtype))


@inline
def find_root(parents: np.ndarray, member: int) -> int:
    """The representative of a member's set in a union-find forest, halving the path to it."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


def number_sets(parents: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the sets of a union-find forest from 0; return each member's, and how many."""
    flatten(parents)
    numbers = np.cumsum(parents == np.arange(len(parents)), dtype=np.int32) - 1
    return numbers[parents], int(numbers[-1]) + 1


@kernel
def flatten(parents: np.ndarray) -> None:
    """Point every member of a union-find forest straight at its representative."""
    for member in range(len(parents)):
        parents[member] = find_root(parents, member)


def _as_numbers(array: np.ndarray) -> np.ndarray:
    return array.view(np.uint8) if array.dtype == bool else array


def _find_runs(flat: np.ndarray, width: int) -> np.ndarray:
    step = max(1, _BLOCK_PIXELS // width) * width
    blocks = [(at, min(at + step, flat.size)) for at in range(0, flat.size, step)]
    counts = map_tasks(lambda block: _count_runs(flat, *block, width), blocks)
    firsts = np.cumsum([0, *counts])
    starts = np.empty(firsts[-1] + 1, np.int64)
    starts[-1] = flat.size
    map_tasks(
        lambda i: _list_runs(flat, *blocks[i], width, starts[firsts[i] :]), range(len(blocks))
    )
    return starts


@kernel
def _count_runs(flat: np.ndarray, begin: int, end: int, width: int) -> int:
    count = 0
    for row_start in range(begin, end, width):
        row = flat[row_start : row_start + width]
        count += 1
        for column in range(width - 1):
            count += row[column] != row[column + 1]
    return count


@kernel
def _list_runs(flat: np.ndarray, begin: int, end: int, width: int, starts: np.ndarray) -> None:
    count = 0
    for row_start in range(begin, end, width):
        starts[count] = row_start
        count += 1
        at, row_end = row_start + 1, row_start + width
        while at < row_end:
            # Changes are gathered 64 at a time, since each loop over them ends in a missed branch.
            changes, seen = 0, 0
            while seen < 64 and at + seen + WIDTH <= row_end:
                differs = lanes.load(flat, at + seen) != lanes.load(flat, at + seen - 1)
                changes |= lanes.bits(differs) << seen
                seen += WIDTH
            while seen < 64 and at + seen < row_end:
                changes |= np.int64(flat[at + seen] != flat[at + seen - 1]) << seen
                seen += 1
            while changes:
                starts[count] = at + lanes.lowest_bit(changes)
                count += 1
                changes &= changes - 1
            at += seen


@kernel
def _link(
    flat: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    earlier: int,
    width: int,
    stride: int,
    period: int,
    reach: int,
    parents: np.ndarray,
) -> int:
    """Join runs to the equal runs `stride` before them, except in each period's first stride.

    Those are sought from run `earlier` on; returns where to go on from.
    """
    row_start = row_end = 0
    has_earlier = False
    for run in range(first, last):
        if starts[run] >= row_end:
            row_start = starts[run] // width * width
            row_end = row_start + width
            has_earlier = row_start % period >= stride
        value = flat[starts[run]]
        if value == 0 or not has_earlier:
            continue
        begin = max(starts[run] - reach, row_start) - stride
        end = min(starts[run + 1] + reach, row_end) - stride
        while starts[earlier + 1] <= begin:
            earlier += 1
        other = earlier
        while starts[other] < end:
            if flat[starts[other]] == value:
                ours, theirs = find_root(parents, run), find_root(parents, other)
                parents[max(ours, theirs)] = min(ours, theirs)
            other += 1
    return earlier


@kernel
def _number(flat: np.ndarray, starts: np.ndarray, parents: np.ndarray) -> int:
    """Replace each run's parent, which never comes after it, by its piece's number."""
    count = 0
    for run in range(len(parents)):
        if parents[run] != run:
            parents[run] = parents[parents[run]]
        elif flat[starts[run]] == 0:
            parents[run] = 0
        else:
            count += 1
            parents[run] = count
    return count


@kernel
def _measure(
    flat: np.ndarray, starts: np.ndarray, owners: np.ndarray, sizes: np.ndarray, values: np.ndarray
) -> None:
    for run in range(len(owners)):
        sizes[owners[run]] += starts[run + 1] - starts[run]
        values[owners[run]] = flat[starts[run]]


@kernel
def _paint(
    starts: np.ndarray,
    owners: np.ndarray,
    table: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    for run in range(first, last):
        value, begin, end = table[owners[run]], starts[run], starts[run + 1]
        if end + 2 * WIDTH <= starts[last]:  # what spills over is overwritten by the next runs
            for at in range(begin, end, 2 * WIDTH):
                lanes.store(out, at, lanes.splat(value))
                lanes.store(out, at + WIDTH, lanes.splat(value))
        else:
            out[begin:end] = value
