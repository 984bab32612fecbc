"""Giving pixels their class of least cost, with Potts smoothing.

The Potts model rewards neighbours that agree, less so across edges. Iterated conditional modes
(Besag, 1986) lowers its energy on a coarse grid of blocks; each pixel is then coupled to the blocks
around it. Rounds are fixed in number and reach, so overlapping tiles agree with the whole image.
"""

from collections.abc import Callable
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.features.encoding import RUN, EncodableImage, between_blocks, encode_run, run_scratch
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

# Couplings count in the classes' own scatter, so a clean graphic is left alone and noise is not.
DILATIONS = 6, 4, 2, 1  # blocks between neighbours, round by round: farther clears larger blotches
COUPLING = 5.0  # the reward for agreeing with a neighbour: more gives simpler areas, and fewer
EDGE = 4.0  # the squared difference that halves a coupling: less protects weaker edges
PLANE_COUPLING = 3  # the block in a near plane counts like one side of the square
_NEIGHBORS = 11  # a square of nine, and the planes before and after
_EVERY_LANE = (1 << WIDTH) - 1
_BLOCK_TASK_WORK = 1 << 18

PIXEL_COUPLING = 20.0  # of the blocks to a pixel: more erases stronger thin lines
SATURATION = 0.3  # the share of agreeing blocks that earns it all: less lets borders follow colour
_PIXEL_TASK_WORK = 1 << 24  # pixels times coordinates times classes
_LEAST_ROWS = 32


class ClassCosts(NamedTuple):
    """A rule as kernels take it: ``cost(columns, start, dimensions, parameters, number)``."""

    cost: Any
    parameters: Any
    size: int


class Neighborhood(NamedTuple):
    """For each neighbour of sixteen points, its labels and how strongly it is coupled to them."""

    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    most: np.float32  # the cap on the reward for one label

    @classmethod
    def blank(cls, most: float = np.inf) -> "Neighborhood":
        """Scratch space for one thread."""
        shape = _NEIGHBORS, WIDTH
        return cls(
            lanes.aligned(shape, np.int32), lanes.aligned(shape, np.float32), np.float32(most)
        )


def smooth_blocks(
    points: NDArray,
    known: NDArray,
    classes: ClassCosts,
    scatter: float,
    smooth: float,
    depth: float,
) -> NDArray[np.int32]:
    """Label blocks, given as points (dimensions, planes, rows, columns), from 1; 0 if not known.

    `depth` is how many planes span the width of a block, or 0 to keep the planes apart.
    """
    planes, rows, columns = known.shape
    margin = max(DILATIONS)
    shape = planes, rows + margin, columns + margin  # one margin serves the blocks on both sides
    plane_step = shape[1] * shape[2] if planes > 1 else 0
    first = lanes.padded(max(plane_step, margin * shape[2] + margin))
    size = lanes.padded(planes * shape[1] * shape[2])

    def grid(flat: NDArray) -> NDArray:
        blocks = flat[..., first : first + planes * shape[1] * shape[2]]
        return blocks.reshape(*flat.shape[:-1], *shape)[..., :rows, :columns]

    table = np.zeros((len(points), size + 2 * first), np.float32)
    before, after = np.zeros((2, table.shape[1]), np.int32)
    grid(table)[:], grid(before)[:] = points, known
    square = [down * shape[2] + across for down in (-1, 0, 1) for across in (-1, 0, 1)]
    common = table, unrolled(len(table)), classes, np.float32(1 / (EDGE * scatter))
    coupling = COUPLING * smooth * scatter

    def run_round(dilation: int) -> None:
        offsets = np.array([dilation * step for step in square] + [-plane_step, plane_step])
        plane_coupling = coupling * PLANE_COUPLING * min(1, depth * dilation) * (planes > 1)
        count = len(offsets) if plane_coupling else len(square) if dilation else 0
        couplings = np.array([coupling] * len(square) + [plane_coupling] * 2, np.float32)[:count]

        def relabel(part: slice) -> None:
            span = first + part.start, first + part.stop
            _relabel_blocks(*common, *span, offsets, couplings, Neighborhood.blank(), before, after)

        map_blocks(relabel, size, lanes.padded(1 + _BLOCK_TASK_WORK // classes.size))

    for dilation in 0, *DILATIONS:  # in the first round, cost alone decides
        run_round(dilation)
        before, after = after, before
    return grid(before)


@inline
def _best_labels(
    columns: NDArray,
    start: int,
    dimensions: int,
    classes: ClassCosts,
    neighbors: Neighborhood,
    count: int,
) -> Lanes:
    """For sixteen points, the label of least energy: its cost less the neighbours' rewards."""
    common_label = neighbors.labels[0, 0]
    if count and common_label:  # most points lie inside an area, where no other cost can be below 0
        interior = _energy(columns, start, dimensions, classes, neighbors, count, common_label) < 0
        for neighbor in range(count):
            interior &= lanes.load(neighbors.labels, neighbor * WIDTH) == common_label
        if lanes.bits(interior) == _EVERY_LANE:
            return lanes.splat(common_label)
    least, best = lanes.splat(np.float32(np.inf)), lanes.splat(np.int32(1))
    for label in range(1, classes.size + 1):
        cost = _energy(columns, start, dimensions, classes, neighbors, count, label)
        best = lanes.where(cost < least, label, best)
        least = lanes.minimum(cost, least)
    return best


@inline
def _energy(
    columns: NDArray,
    start: int,
    dimensions: int,
    classes: ClassCosts,
    neighbors: Neighborhood,
    count: int,
    label: int,
) -> Lanes:
    reward = lanes.splat(np.float32(0))
    cost = classes.cost(columns, start, dimensions, classes.parameters, np.uint32(label - 1))
    for neighbor in range(count):
        agrees = lanes.load(neighbors.labels, neighbor * WIDTH) == label
        reward = lanes.where(
            agrees, reward + lanes.load(neighbors.weights, neighbor * WIDTH), reward
        )
    return cost - lanes.minimum(reward, neighbors.most) if count else cost


@kernel
def _relabel_blocks(
    table: NDArray,
    dimensions: int,
    classes: ClassCosts,
    sensitivity: np.float32,
    start: int,
    stop: int,
    offsets: NDArray,
    couplings: NDArray,
    neighbors: Neighborhood,
    before: NDArray,
    after: NDArray,
) -> None:
    for at in range(start, stop, WIDTH):
        for neighbor in range(len(couplings)):
            there = at + offsets[neighbor]
            contrast = lanes.splat(np.float32(0))
            for axis in range(dimensions):
                row = axis * table.shape[1]
                step = lanes.load(table, row + there) - lanes.load(table, row + at)
                contrast += step * step
            lanes.store(neighbors.labels, neighbor * WIDTH, lanes.load(before, there))
            lanes.store(
                neighbors.weights,
                neighbor * WIDTH,
                couplings[neighbor] / (contrast * sensitivity + 1),
            )
        best = _best_labels(table, at, dimensions, classes, neighbors, len(couplings))
        lanes.store(after, at, lanes.where(lanes.load(before, at) > 0, best, 0))


class _Smoothing(NamedTuple):
    """The blocks' labels, padded by one (empty for no smoothing), and their coupling to pixels."""

    blocks: NDArray[np.int32]
    coupling: np.float32


class _Scratch(NamedTuple):
    columns: NDArray  # one run's points
    neighbors: Neighborhood
    widened: NDArray  # the two rows of blocks around a row, each label repeated to their width
    lines: NDArray  # the three latest rows of labels and a row of zeros, one vector in


def label_pixels(
    image: EncodableImage,
    classes: ClassCosts,
    blocks: NDArray | None = None,
    strength: float = 0.0,
    progress: Progress | None = None,
) -> NDArray[np.int32]:
    """Give each pixel the class of least cost, coupled to the four `blocks` around it.

    A clear colour outweighs the coupling, which keeps edges and lines exact to the pixel.
    Under smoothing, a pixel unlike all eight of its neighbours then joins them.
    """
    depth, height, width, _ = image.pixels.shape
    labels = np.empty((depth * height, width), np.int32)
    smoothing = _Smoothing(_padded(blocks), np.float32(PIXEL_COUPLING * strength / SATURATION))

    def label_rows(rows: slice) -> None:
        lines = np.zeros((6, lanes.padded(width) + 3 * WIDTH), np.int32)
        scratch = _Scratch(
            run_scratch(image), Neighborhood.blank(PIXEL_COUPLING * strength), lines[:2], lines[2:]
        )
        _label_rows(image, classes, smoothing, rows.start, rows.stop, scratch, labels)

    work = width * image.dimensions * (classes.size + 8)
    # A task also labels the rows above and below it, so it spans many unless they are very wide.
    rows_per_task = min(
        max(_PIXEL_TASK_WORK // work, _LEAST_ROWS), 1 + 64 * _PIXEL_TASK_WORK // work
    )
    map_blocks(_reporting(label_rows, len(labels), progress), len(labels), rows_per_task)
    return labels.reshape(depth, height, width)


def _padded(blocks: NDArray | None) -> NDArray[np.int32]:
    if blocks is None:
        return np.empty((0, 0, 0), np.int32)
    return np.pad(blocks, [(0, 0), (1, 1), (1, 1)], "edge")


def _reporting(
    function: Callable[[slice], None], size: int, progress: Progress | None
) -> Callable[[slice], None]:
    """Wrap the function to call `progress` too, on the caller's own thread only."""
    caller = get_ident()

    def report(rows: slice) -> None:
        function(rows)
        if progress and get_ident() == caller:
            progress(rows.stop / size)

    return report


@kernel
def _label_rows(
    image: EncodableImage,
    classes: ClassCosts,
    smoothing: _Smoothing,
    first: int,
    stop: int,
    scratch: _Scratch,
    labels: NDArray,
) -> None:
    _, height, width, _ = image.pixels.shape
    columns, neighbors, widened, lines = scratch
    lag = int(len(smoothing.blocks) > 0)  # a row is finished once the row below it is known
    for row in range(max(first - lag, 0), stop + lag):
        if row < len(labels):
            if lag:
                plane, y = divmod(row, height)
                _prepare_corners(smoothing, image.block, plane, y, row < first, scratch)
            line = lines[row % 3, WIDTH:]
            for start in range(0, width, RUN):
                encode_run(image, row, start, min(start + RUN, width), columns)
                for x in range(start, min(start + RUN, width), WIDTH):
                    if lag:
                        _load_corners(widened, image.block, x, neighbors)
                        best = _best_labels(
                            columns, x - start, image.dimensions, classes, neighbors, 4
                        )
                    else:
                        best = _best_labels(
                            columns, x - start, image.dimensions, classes, neighbors, 0
                        )
                    lanes.store(line, x, lanes.where(lanes.numbers() < width - x, best, 0))
            if len(image.visible):
                _leave_out(image.visible[row], line)
        if row - lag >= first:
            _finish_row(lines, row - lag, height, lag, neighbors.labels, labels[row - lag])


@kernel
def _prepare_corners(
    smoothing: _Smoothing, block: int, plane: int, y: int, afresh: bool, scratch: _Scratch
) -> None:
    """Weigh the four corner blocks for a row, and widen their labels if they are new."""
    above, down = between_blocks(y, block)
    across = (lanes.convert(lanes.numbers() + block // 2 & block - 1, np.float32) + 0.5) / block
    for corner in range(4):
        share = (across if corner & 1 else 1 - across) * (down if corner & 2 else 1 - down)
        lanes.store(scratch.neighbors.weights, corner * WIDTH, share * smoothing.coupling)
    if afresh or y == 0 or y % block == block // 2:
        for side in range(2):
            blocks, widened = smoothing.blocks[plane, above + side], scratch.widened[side]
            for column in range(len(blocks)):  # each store spills over, and the next covers that
                lanes.store(widened, column * block, lanes.splat(blocks[column]))


@inline
def _load_corners(widened: NDArray, block: int, x: int, neighbors: Neighborhood) -> None:
    for corner in range(4):
        at = (corner >> 1) * widened.shape[1] + (corner & 1) * block + block // 2 + x
        lanes.store(neighbors.labels, corner * WIDTH, lanes.load(widened, at))


@kernel
def _leave_out(visible: NDArray, line: NDArray) -> None:
    for x in range(len(visible)):
        line[x] *= visible[x]


@kernel
def _finish_row(
    lines: NDArray, row: int, height: int, despeckle: int, spare: NDArray, labels: NDArray
) -> None:
    upper = lines[(row - 1) % 3 if row % height > 0 else 3]
    lower = lines[(row + 1) % 3 if row % height < height - 1 else 3]
    line = lines[row % 3]
    for x in range(0, len(labels), WIDTH):
        at = WIDTH + x
        found = _without_isolated(upper, line, lower, at) if despeckle else lanes.load(line, at)
        if x + WIDTH <= len(labels):
            lanes.store(labels, x, found)
        else:
            lanes.store(spare, 0, found)
            for lane in range(len(labels) - x):
                labels[x + lane] = spare[0, lane]


@inline
def _without_isolated(upper: NDArray, line: NDArray, lower: NDArray, at: int) -> Lanes:
    """Sixteen labels, each isolated one replaced by a label that two of its neighbours share."""
    own, left, right = lanes.load(line, at), lanes.load(line, at - 1), lanes.load(line, at + 1)
    isolated = (own != left) & (own != right) & (own > 0)
    if not lanes.bits(isolated):
        return own
    for step in range(-1, 2):
        isolated &= (own != lanes.load(upper, at + step)) & (own != lanes.load(lower, at + step))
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
    return lanes.where(isolated, shared, own)
