"""Connected components of label maps and masks, flat or in volumes.

The work is done on runs: stretches of one value within a row, of which a map has far fewer than it
has pixels. One bit per pixel marks where runs start, so counting bits finds a pixel's run.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_WORD = 64  # pixels
_BLOCK_WORDS = 1 << 14
_BLOCK_RUNS = 1 << 16


class Components(NamedTuple):
    """A map's connected components, numbered from 1 in reading order; 0 is the background."""

    shape: tuple[int, ...]
    run_bits: np.ndarray  # per 64 pixels: which start a run, as bits, and the count of earlier runs
    starts: np.ndarray  # run r covers the flat positions starts[r]:starts[r + 1]
    owners: np.ndarray  # the component of each run
    sizes: np.ndarray  # pixels by component
    values: np.ndarray  # the map's value by component

    def paint(self, table: np.ndarray | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """A map of each pixel's component, or its entry in `table`. `out` may be the original."""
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

    def at_least(self, size: float) -> np.ndarray:
        """A mask of the components that have `size` pixels or more."""
        return self.paint((self.values != 0) & (self.sizes >= size))

    def holding(self, seeds: np.ndarray) -> np.ndarray:
        """By component, whether it holds a true pixel of `seeds`. The background does not."""
        held = np.zeros(len(self.sizes), bool)
        held[self.owners[np.logical_or.reduceat(seeds.reshape(-1), self.starts[:-1])]] = True
        held[0] = False
        return held


def find_components(labels: np.ndarray, *, diagonal: bool = False) -> Components:
    """Find the connected components of equal, non-zero value in a 2-D or 3-D map or mask.

    Pixels connect through their sides; with `diagonal`, also through corners within a plane.
    """
    flat = _as_numbers(labels.ravel())
    height, width = labels.shape[-2:]
    words = -(-flat.size // _WORD)
    run_bits = np.zeros((words + 1, 2), np.int64)
    counts = map_blocks(
        lambda at: _mark_runs(flat, width, at.start, at.stop, run_bits), words, _BLOCK_WORDS
    )
    sets = sum(counts)
    starts, parents = np.empty(sets + 1, np.int64), np.empty(sets, np.int32)
    corners = [(0, 1, -1), (0, 1, 1)] * (diagonal and width > 1)
    neighbors = np.array([(0, 1, 0), *corners, *[(1, 0, 0)] * (flat.size > height * width)])
    for first in range(0, words, _BLOCK_WORDS):
        span = first, min(first + _BLOCK_WORDS, words)
        sets -= _link(flat, height, width, neighbors, *span, run_bits, starts, parents)
    sizes, values = np.zeros(sets + 1, np.int64), np.zeros(sets + 1, flat.dtype)
    end = 1 + _number(flat, starts, parents, sizes, values)
    return Components(
        labels.shape, run_bits, starts, parents, sizes[:end], values[:end].view(labels.dtype)
    )


@inline
def run_at(run_bits: np.ndarray, position: int) -> int:
    """The run that holds a flat position."""
    word = np.uint64(position >> 6)
    return run_bits[word, 1] + _count_bits(run_bits[word, 0] << (63 - (position & 63))) - 1


@inline
def find_root(parents: np.ndarray, member: int) -> int:
    """The representative of a member's set in a union-find forest, halving the path to it."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@kernel
def number_sets(parents: np.ndarray, numbers: np.ndarray) -> int:
    """Give each member of a union-find forest its set's number, from 0; return how many."""
    count = 0
    for member in range(len(parents)):
        numbers[member] = count
        count += parents[member] == member
    for member in range(len(parents)):
        parents[member] = find_root(parents, member)
        numbers[member] = numbers[parents[member]]
    return count


def _as_numbers(array: np.ndarray) -> np.ndarray:
    return array.view(np.uint8) if array.dtype == bool else array


@kernel
def _mark_runs(flat: np.ndarray, width: int, first: int, last: int, run_bits: np.ndarray) -> int:
    """Mark the starts of runs in some 64-pixel words, and return how many there are."""
    end = min(last * _WORD, len(flat))
    for row_start in range(-(-first * _WORD // width) * width, end, width):
        run_bits[row_start >> 6, 0] |= 1 << (row_start & 63)
    count = 0
    for word in range(first, last):
        present = -1 if (word + 1) * _WORD <= end else (1 << (end & 63)) - 1
        run_bits[word, 0] |= ~_equal_bits(flat, word * _WORD, 1) & present
        count += int(_count_bits(run_bits[word, 0]))
    return count


@kernel
def _link(
    flat: np.ndarray,
    height: int,
    width: int,
    neighbors: np.ndarray,
    first: int,
    last: int,
    run_bits: np.ndarray,
    starts: np.ndarray,
    parents: np.ndarray,
) -> int:
    """List some words' runs and join them to equal runs that they touch; return how many joins.

    Each row of `neighbors` gives one neighbour, as so many planes, rows and columns back.
    """
    run, joins = run_bits[first, 1], 0
    for word in range(first, last):
        remaining = run_bits[word, 0]
        while remaining:
            starts[run], parents[run] = word * _WORD + lanes.lowest_bit(remaining), run
            run, remaining = run + 1, remaining & (remaining - 1)
        run_bits[word + 1, 1] = run
    starts[-1] = len(flat)
    for side in range(len(neighbors)):
        up, left = neighbors[side, 1], neighbors[side, 2]
        back = (neighbors[side, 0] * height + up) * width + left
        crosses_planes = up != 0 and len(flat) > height * width
        for word in range(max(first, back >> 6), last):
            # Two runs begin to touch where one of them starts, so no other pixels need joining.
            at = word * _WORD
            contacts = _equal_bits(flat, at, back) & (
                run_bits[word, 0] | _bits_from(run_bits, at - back)
            )
            while contacts:
                here = at + lanes.lowest_bit(contacts)
                contacts &= contacts - 1
                if left and not 0 <= here % width - left < width:
                    continue
                if crosses_planes and here // width % height < up:
                    continue
                joins += _join(parents, run_at(run_bits, here), run_at(run_bits, here - back))
    return joins


@inline
def _join(parents: np.ndarray, later: int, earlier: int) -> bool:
    """Unite two runs' sets, keeping every parent before its children; False if they were one."""
    theirs = parents[np.uint64(earlier)]
    if parents[np.uint64(later)] == later:
        parents[np.uint64(later)] = theirs
        return True
    ours, theirs = find_root(parents, later), find_root(parents, theirs)
    parents[max(ours, theirs)] = min(ours, theirs)
    return ours != theirs


@inline
def _equal_bits(flat: np.ndarray, at: int, back: int) -> int:
    """Which of the 64 values from a position on equal the one `back` before them."""
    bits = 0
    if back <= at <= len(flat) - _WORD:
        for part in range(0, _WORD, WIDTH):
            equal = lanes.load(flat, at + part) == lanes.load(flat, at + part - back)
            bits |= lanes.bits(equal) << part
    else:
        for here in range(max(at, back), min(at + _WORD, len(flat))):
            bits |= int(flat[here] == flat[here - back]) << (here - at)
    return bits


@inline
def _bits_from(run_bits: np.ndarray, at: int) -> np.int64:
    """The run bits of 64 pixels from a position on. Word -1 wraps around to an empty one."""
    low, shift = np.uint64(run_bits[at >> 6, 0]), at & 63
    return np.int64(low >> np.uint64(shift)) | run_bits[(at >> 6) + 1, 0] << 1 << (63 - shift)


@inline
def _count_bits(word: int) -> np.int64:
    """The population count, written in the form that LLVM turns into one instruction."""
    bits = np.uint64(word)
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def _number(
    flat: np.ndarray, starts: np.ndarray, parents: np.ndarray, sizes: np.ndarray, values: np.ndarray
) -> int:
    """Replace each run's parent by its component, and measure those; return how many."""
    count = 0
    for run in range(len(parents)):
        if parents[run] != run:
            component = parents[np.uint32(parents[run])]
        elif flat[starts[run]] == 0:
            component = 0
        else:
            count += 1
            component, values[count] = count, flat[starts[run]]
        parents[run] = component
        sizes[np.uint32(component)] += starts[run + 1] - starts[run]
    return count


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
