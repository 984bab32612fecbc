"""The two k-means steps of superpixels: find the cells' centres, and move their borders."""

from functools import partial
from typing import NamedTuple

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.imaging.resizing import Triple
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH

AXES = 3
SAMPLES_PER_SIDE = 5  # blocks along a cell's side from which its centre is estimated

_BAND_PIXELS = 1 << 18
_EACH_SIDE = 0x0001_0001_0001_0001  # repeats sixteen bits four times


class Cells(NamedTuple):
    """The state of the clustering, with a row for each label and one for 0."""

    places: np.ndarray  # centres, in cells' sides along each axis
    colors: np.ndarray  # means, times the planes' scales
    sums: np.ndarray  # scratch space: positions, values and their number
    variance: np.ndarray  # of colour within cells, as its only element

    @classmethod
    def blank(cls, count: int, planes: int) -> "Cells":
        """Cells that have no centres yet. Label 0 is infinitely far from everything."""
        places, colors = (np.zeros((count + 1, n), np.float32) for n in (AXES, planes))
        places[0, 0] = np.inf
        sums = np.empty((count + 1, AXES + planes + 1), np.int64)
        return cls(places, colors, sums, np.zeros(1, np.float32))


class Costs(NamedTuple):
    """What position and border cost a block on one level, in units of the colour variance."""

    steps: np.ndarray  # by axis: a block's length, in cells' sides
    position: np.float32  # per squared side from the centre
    border: np.ndarray  # by axis, per neighbour with another label


class Grid:
    """Labels on one level of the pyramid, with room around them for vector loads."""

    def __init__(self, planes: Planes) -> None:
        self.planes, self._padded = planes, np.zeros(1 + planes.size + 2 * WIDTH, np.int32)
        self.labels = self._padded[1 : 1 + planes.size].reshape(planes.shape)

    def improve(self, cells: Cells, costs: Costs, rounds: int) -> None:
        """Update the centres and move the borders, some times over.

        Bands of rows go side by side, then the seams between them, so none sees another change.
        """
        planes, (depth, height, width) = self.planes, self.planes.shape
        image = planes.values, planes.channels, planes.scales, planes.shape
        state = *image, Fixed(6 if depth > 1 else 4), self._padded, cells, costs
        rows, seam = depth * height, (height if depth > 1 else 1) + 2 * WIDTH // width
        period = max(-(-rows // (1 + planes.size // _BAND_PIXELS)), 2 * seam)
        if period >= rows:
            _improve(*state, 0, rounds, True, (0, rows))
            return
        seams = [(at, min(at + seam, rows)) for at in range(period, rows, period)]
        bands = [(at + seam * (at > 0), min(at + period, rows)) for at in range(0, rows, period)]
        for turn in range(rounds):
            step = partial(_improve, *state, turn, turn + 1)
            step(True, (0, 0))
            map_tasks(partial(step, False), bands)
            map_tasks(partial(step, False), seams)


@kernel
def _improve(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    shape: Triple,
    sides: int,
    padded: np.ndarray,
    cells: Cells,
    costs: Costs,
    first_turn: int,
    stop_turn: int,
    update: bool,
    rows: tuple[int, int],
) -> None:
    """On each turn, update all centres if asked, and move some rows: downward, then upward."""
    for turn in range(first_turn, stop_turn):
        if update:
            squares = _add_up(values, channels, scales, shape, padded, costs.steps, cells.sums)
            _divide(squares, scales, costs.steps, cells)
        for done in range(rows[1] - rows[0]):
            row = rows[1] - 1 - done if turn % 2 else rows[0] + done
            _move_row(values, channels, scales, shape, sides, padded, cells, costs, row)


@inline
def _add_up(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    shape: Triple,
    padded: np.ndarray,
    steps: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Sum a regular sample of blocks by cell; return the sum of all their squared colours."""
    depth, height, width = shape
    skip_z, skip_y, skip_x = _skip(steps[0], depth), _skip(steps[1], height), _skip(steps[2], width)
    sums[:] = 0
    squares = 0.0
    for z in range(skip_z // 2, depth, skip_z):
        for y in range(skip_y // 2, height, skip_y):
            for x in range(skip_x // 2, width, skip_x):
                pixel = (z * height + y) * width + x
                cell = np.uint32(padded[np.uint64(1 + pixel)])
                if cell == 0:
                    continue
                sums[cell, 0] += z
                sums[cell, 1] += y
                sums[cell, 2] += x
                sums[cell, AXES + channels] += 1
                square = 0.0
                for plane in range(channels):
                    value = values[plane, np.uint64(pixel)]
                    sums[cell, AXES + plane] += value
                    square += (value * np.float64(scales[plane])) ** 2
                squares += square
    return squares


@inline
def _skip(step: float, length: int) -> int:
    return max(1, int(min(1 / max(step, 1e-9), length) / SAMPLES_PER_SIDE + 0.5))


@inline
def _divide(squares: float, scales: np.ndarray, steps: np.ndarray, cells: Cells) -> None:
    """Turn sums into centres. A cell that the sample missed keeps its old one."""
    total = 0
    for cell in range(1, len(cells.sums)):
        count = cells.sums[cell, -1]
        if count == 0:
            continue
        total, share = total + count, 1 / count
        for axis in range(AXES):
            cells.places[cell, axis] = (cells.sums[cell, axis] * share + 0.5) * steps[axis]
        for plane in range(len(scales)):
            mean = cells.sums[cell, AXES + plane] * share * scales[plane]
            cells.colors[cell, plane] = mean
            squares -= count * mean * mean
    variance = max(squares, 0.0) / max(total, 1)
    for scale in scales:
        variance += scale * scale  # one level: position must count in a flawless image too
    cells.variance[0] = variance


@inline
def _move_row(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    shape: Triple,
    sides: int,
    padded: np.ndarray,
    cells: Cells,
    costs: Costs,
    row: int,
) -> None:
    """Give each block the cheapest of its neighbours' labels.

    Sixteen go at once: each label that occurs around them is tried on all of them.
    """
    depth, height, width = shape
    z, y = row // height, row % height
    up, down = -width * (y > 0), width * (y < height - 1)  # at an edge, a block neighbours itself
    front, back = -height * width * (z > 0), height * width * (z < depth - 1)
    offsets = -1, 1, up, down, front, back
    place_z = np.float32((z + 0.5) * costs.steps[0])
    place_y = np.float32((y + 0.5) * costs.steps[1])
    next_left = lanes.load(padded, row * width)
    for x in range(0, width, WIDTH):
        pixel, columns = row * width + x, lanes.numbers() + x
        at = 1 + pixel
        # Read ahead of this step's store: a load that overlaps a recent store has to wait.
        left, next_left = next_left, lanes.load(padded, at + WIDTH - 1)
        own = lanes.load(padded, at)
        around = (
            lanes.where(columns > 0, left, own),
            lanes.where(columns < width - 1, lanes.load(padded, at + 1), own),
            lanes.load(padded, at + up),
            lanes.load(padded, at + down),
            lanes.load(padded, at + front),
            lanes.load(padded, at + back),
        )
        on_border = around[0] != own
        for side in range(1, sides):
            on_border |= around[side] != own
        on_border &= (own != 0) & (columns < width)
        if not lanes.bits(on_border):
            continue

        place_x = (lanes.convert(columns, np.float32) + 0.5) * costs.steps[2]
        least = lanes.splat(np.float32(np.inf))
        # A bit for each neighbour whose label is untried: within the plane, and across it.
        untried = lanes.bits(on_border) * _EACH_SIDE
        untried_across = untried & 0xFFFFFFFF if sides > 4 else 0
        while untried or untried_across:
            bit = lanes.lowest_bit(untried) if untried else 64 + lanes.lowest_bit(untried_across)
            label = padded[np.uint64(at + _pick(offsets, bit >> 4) + (bit & 15))]
            cell = np.uint32(label)
            dz, dy = place_z - cells.places[cell, 0], place_y - cells.places[cell, 1]
            dx = place_x - cells.places[cell, 2]
            shape_cost = (dx * dx + (dy * dy + dz * dz)) * costs.position
            touches = around[0] == label
            untried &= untried - 1  # at the image's edge, no block matches what was read
            for side in range(sides):
                same = around[side] == label
                shape_cost = lanes.where(same, shape_cost - costs.border[2 - side // 2], shape_cost)
                touches |= same
                if side < 4:
                    untried &= ~(lanes.bits(same) << WIDTH * side)
                else:
                    untried_across &= ~(lanes.bits(same) << WIDTH * (side - 4))
            cost = shape_cost * cells.variance[0]
            for plane in range(channels):
                stored = lanes.load(values, plane * values.shape[1] + pixel)
                color = lanes.convert(stored, np.float32) * scales[plane]
                difference = color - cells.colors[cell, plane]
                cost += difference * difference
            wins = on_border & touches & (cost < least)
            least, own = lanes.where(wins, cost, least), lanes.where(wins, label, own)
        lanes.store(padded, at, own)


@inline
def _pick(choices: tuple[int, ...], index: int) -> int:
    """``choices[index]`` without a jump, which would be mispredicted."""
    chosen = 0
    for position in range(len(choices)):
        chosen += choices[position] * (position == index)
    return chosen
