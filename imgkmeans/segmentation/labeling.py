"""Giving every pixel its class, from 1, and 0 to the pixels left out."""

from collections.abc import Callable
from threading import get_ident
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.encoding import RUN, PreparedImage, between_blocks, encode_run, run_scratch
from imgkmeans.imaging.components import find_components, merge_small_components
from imgkmeans.imaging.window import mask_rows
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes
from imgkmeans.segmentation.smoothing import Ballots, Classes, elect

PULL = 20.0  # of the cells on a pixel, in the classes' scatter: more erases stronger thin lines
QUORUM = 0.3  # the share of votes with full pull: less lets borders follow colour farther
FEW_THRESHOLDS = 48  # up to this many, trying each is quicker than a binary search
_BLOCK_WORK = 1 << 24  # pixels times coordinates times classes
_LEAST_ROWS = 32


class _Smoothing(NamedTuple):
    """The cells' labels with a border of one (no planes for no smoothing), and their pull."""

    cells: NDArray[np.int32]
    pull: np.float32


class _Scratch(NamedTuple):
    columns: NDArray  # one run's points
    ballots: Ballots
    widened: NDArray  # the two rows of cells around a row, each label repeated to its cell's width
    lines: NDArray  # the three latest rows of labels and a row of zeros, one vector in


def label_pixels(
    scene: PreparedImage,
    classes: Classes,
    cells: NDArray | None = None,
    strength: float = 0.0,
    progress: Progress | None = None,
) -> NDArray[np.int32]:
    """Give each pixel the class of least cost, less the votes of the four `cells` around it.

    Where colour speaks clearly it outweighs the votes, which keeps edges and lines to the pixel.
    Under smoothing, a pixel unlike all eight of its neighbours then joins them.
    """
    depth, height, width, _ = scene.pixels.shape
    labels = np.empty((depth * height, width), np.int32)
    smoothing = _Smoothing(_bordered(cells), np.float32(PULL * strength / QUORUM))

    def label_rows(rows: slice) -> None:
        lines = np.zeros((6, lanes.padded(width) + 3 * WIDTH), np.int32)
        scratch = _Scratch(run_scratch(scene), Ballots.blank(PULL * strength), lines[:2], lines[2:])
        _label_rows(scene, classes, smoothing, rows.start, rows.stop, scratch, labels)

    work = width * scene.dimensions * (classes.size + 8)
    # A block also labels the rows above and below it, so it spans many unless they are very wide.
    block = min(max(_BLOCK_WORK // work, _LEAST_ROWS), 1 + 64 * _BLOCK_WORK // work)
    map_blocks(_reporting(label_rows, len(labels), progress), len(labels), block)
    return labels.reshape(depth, height, width)


def label_by_thresholds(
    band: NDArray, visible: NDArray | None, thresholds: NDArray[np.float64]
) -> NDArray[np.int32]:
    """Give each value one more than the number of thresholds below it."""
    values, shown = np.ascontiguousarray(band).reshape(-1), mask_rows(visible).reshape(-1)
    labels = np.empty(len(values), np.int32)

    def label_block(block: slice) -> None:
        if len(thresholds) <= FEW_THRESHOLDS:
            _count_below(values[block], thresholds, np.zeros(RUN), labels[block])
        else:
            labels[block] = 1 + thresholds.searchsorted(values[block])
        if len(shown):
            labels[block] *= shown[block]

    map_blocks(label_block, len(values), 1 << 18)
    return labels.reshape(band.shape)


def absorb_small(labels: NDArray[np.int32], centers: NDArray, min_size: int) -> None:
    """Give, in place, each piece under `min_size` pixels to the most similar class it touches."""
    pieces = find_components(labels)
    colors = np.pad(centers.astype(np.float32, order="C"), [(1, 0), (0, 0)])
    hosts = merge_small_components(pieces, colors, min_size=min_size).hosts
    pieces.paint(pieces.values[hosts], out=labels)


def _bordered(cells: NDArray | None) -> NDArray[np.int32]:
    if cells is None:
        return np.empty((0, 0, 0), np.int32)
    return np.pad(cells, [(0, 0), (1, 1), (1, 1)], "edge")


def _reporting(
    function: Callable[[slice], None], size: int, progress: Progress | None
) -> Callable[[slice], None]:
    """The function, which now also tells `progress`, on the caller's own thread only."""
    caller = get_ident()

    def report(block: slice) -> None:
        function(block)
        if progress and get_ident() == caller:
            progress(block.stop / size)

    return report


@kernel
def _count_below(values: NDArray, thresholds: NDArray, wide: NDArray, labels: NDArray) -> None:
    for start in range(0, len(values), RUN):
        run, found = values[start : start + RUN], labels[start : start + RUN]
        for at in range(len(run)):
            wide[at], found[at] = run[at], 1
        for threshold in thresholds:
            for at in range(len(run)):
                found[at] += wide[at] > threshold


@kernel
def _label_rows(
    scene: PreparedImage,
    classes: Classes,
    smoothing: _Smoothing,
    first: int,
    stop: int,
    scratch: _Scratch,
    labels: NDArray,
) -> None:
    _, height, width, _ = scene.pixels.shape
    columns, ballots, widened, lines = scratch
    lag = int(len(smoothing.cells) > 0)  # a row is finished once the row below it is known
    for row in range(max(first - lag, 0), stop + lag):
        if row < len(labels):
            if lag:
                plane, y = divmod(row, height)
                _prepare_votes(smoothing, scene.block, plane, y, row < first, scratch)
            line = lines[row % 3, WIDTH:]
            for start in range(0, width, RUN):
                encode_run(scene, row, start, min(start + RUN, width), columns)
                for x in range(start, min(start + RUN, width), WIDTH):
                    if lag:
                        _fill_ballots(widened, scene.block, x, ballots)
                        winners = elect(columns, x - start, scene.dimensions, classes, ballots, 4)
                    else:
                        winners = elect(columns, x - start, scene.dimensions, classes, ballots, 0)
                    lanes.store(line, x, lanes.where(lanes.numbers() < width - x, winners, 0))
            if len(scene.visible):
                _leave_out(scene.visible[row], line)
        if row - lag >= first:
            _finish_row(lines, row - lag, height, lag, ballots.labels, labels[row - lag])


@kernel
def _prepare_votes(
    smoothing: _Smoothing, cell: int, plane: int, y: int, afresh: bool, scratch: _Scratch
) -> None:
    """Weigh the four corners' votes for a row, and widen their labels if they are new."""
    above, down = between_blocks(y, cell)
    across = (lanes.convert(lanes.numbers() + cell // 2 & cell - 1, np.float32) + 0.5) / cell
    for corner in range(4):
        share = (across if corner & 1 else 1 - across) * (down if corner & 2 else 1 - down)
        lanes.store(scratch.ballots.weights, corner * WIDTH, share * smoothing.pull)
    if afresh or y == 0 or y % cell == cell // 2:
        for side in range(2):
            cells, widened = smoothing.cells[plane, above + side], scratch.widened[side]
            for column in range(len(cells)):  # each store spills over, and the next covers that
                lanes.store(widened, column * cell, lanes.splat(cells[column]))


@inline
def _fill_ballots(widened: NDArray, cell: int, x: int, ballots: Ballots) -> None:
    for corner in range(4):
        at = (corner >> 1) * widened.shape[1] + (corner & 1) * cell + cell // 2 + x
        lanes.store(ballots.labels, corner * WIDTH, lanes.load(widened, at))


@kernel
def _leave_out(visible: NDArray, line: NDArray) -> None:
    for x in range(len(visible)):
        line[x] *= visible[x]


@kernel
def _finish_row(
    lines: NDArray, row: int, height: int, tidy: int, spare: NDArray, labels: NDArray
) -> None:
    upper = lines[(row - 1) % 3 if row % height > 0 else 3]
    lower = lines[(row + 1) % 3 if row % height < height - 1 else 3]
    line = lines[row % 3]
    for x in range(0, len(labels), WIDTH):
        at = WIDTH + x
        found = _unless_lone(upper, line, lower, at) if tidy else lanes.load(line, at)
        if x + WIDTH <= len(labels):
            lanes.store(labels, x, found)
        else:
            lanes.store(spare, 0, found)
            for lane in range(len(labels) - x):
                labels[x + lane] = spare[0, lane]


@inline
def _unless_lone(upper: NDArray, line: NDArray, lower: NDArray, at: int) -> Lanes:
    """Sixteen labels, each lone one replaced by a label that two of its neighbours share."""
    own, left, right = lanes.load(line, at), lanes.load(line, at - 1), lanes.load(line, at + 1)
    lone = (own != left) & (own != right) & (own > 0)
    if not lanes.bits(lone):
        return own
    for step in range(-1, 2):
        lone &= (own != lanes.load(upper, at + step)) & (own != lanes.load(lower, at + step))
    up, down, shared = lanes.load(upper, at), lanes.load(lower, at), own
    for one, other in (
        (up, left),
        (up, right),
        (down, left),
        (down, right),
        (up, down),
        (left, right),
    ):
        shared = lanes.where((one == other) & (one > 0), one, shared)
    return lanes.where(lone, shared, own)
