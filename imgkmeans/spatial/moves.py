"""The two k-means steps of superpixels: find the cells' centres, and move their borders."""

import math
from typing import NamedTuple

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH, Lanes
from imgkmeans.spatial.pyramid import Triple

AXES = 3  # a row of centres holds z, y and x in pixels, then a mean for each plane

_BAND_PIXELS = 1 << 17
_NONE = np.iinfo(np.int32).max


class Weights(NamedTuple):
    """What a label costs a block, as float32 arrays."""

    color: np.ndarray  # by plane, per squared difference from the cell's mean
    position: np.ndarray  # by axis, per squared pixel from the cell's centre
    border: np.ndarray  # by axis, per neighbour with another label


class Grid:
    """Labels on one level of the pyramid, whose blocks measure `block` pixels."""

    def __init__(self, planes: Planes, block: Triple) -> None:
        self.planes, self.block = planes, block
        self._padded = np.empty(1 + planes.size + 2 * WIDTH, np.int32)
        self.labels = self._padded[1 : 1 + planes.size].reshape(planes.shape)

    def update_centers(self, centers: np.ndarray, strides: Triple) -> float:
        """Move centres to the means of a regular sample; return the variance within cells."""
        planes, sums = self.planes, np.zeros((len(centers), 1 + centers.shape[1]), np.int64)
        colors = planes.values, planes.channels, planes.scales
        return _update(*colors, self.labels, self.block, strides, sums, centers)

    def move_borders(self, centers: np.ndarray, weights: Weights, sweeps: range) -> None:
        """Give each block the cheapest of its neighbours' labels: downward on even sweeps.

        Bands of rows go side by side, then the seams between them, so none sees another change.
        """
        planes, (depth, height, width) = self.planes, self.planes.shape
        rows, seam = depth * height, (height if depth > 1 else 1) + 2 * WIDTH // width
        period = max(-(-rows // (1 + planes.size // _BAND_PIXELS)), 2 * seam)
        seams = [(at, min(at + seam, rows)) for at in range(period, rows, period)]
        bands = [(at + seam * (at > 0), min(at + period, rows)) for at in range(0, rows, period)]
        grid = planes.values, planes.channels, self._padded, planes.shape, self.block
        sides, turns = Fixed(6 if depth > 1 else 4), (sweeps.start, sweeps.stop)
        for spans in bands, seams:
            map_tasks(lambda span: _sweep(*grid, sides, centers, weights, *span, *turns), spans)


@kernel
def _update(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    labels: np.ndarray,
    block: Triple,
    strides: Triple,
    sums: np.ndarray,
    centers: np.ndarray,
) -> float:
    squares = _add_up(values, channels, scales, labels, strides, sums)
    return _divide(sums, squares, scales, block, centers)


@inline
def _add_up(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    labels: np.ndarray,
    strides: Triple,
    sums: np.ndarray,
) -> float:
    """Sum each cell's positions, values and blocks; return the sum of all squared colours."""
    depth, height, width = labels.shape
    squares = 0.0
    for z in range(strides[0] // 2, depth, strides[0]):
        for y in range(strides[1] // 2, height, strides[1]):
            line, start = labels[z, y], (z * height + y) * width
            for x in range(strides[2] // 2, width, strides[2]):
                if line[x] == 0:
                    continue
                cell, square = sums[line[x]], 0.0
                cell[0] += z
                cell[1] += y
                cell[2] += x
                cell[AXES + channels] += 1
                for plane in range(channels):
                    cell[AXES + plane] += values[plane, start + x]
                    square += (values[plane, start + x] * np.float64(scales[plane])) ** 2
                squares += square
    return squares


@inline
def _divide(
    sums: np.ndarray, squares: float, scales: np.ndarray, block: Triple, centers: np.ndarray
) -> float:
    total = 0
    for cell in range(1, len(sums)):
        count = sums[cell, -1]
        if count == 0:
            continue
        total += count
        share = 1 / count
        for axis in range(AXES):
            centers[cell, axis] = (sums[cell, axis] * share + 0.5) * block[axis]
        for plane in range(len(scales)):
            mean = sums[cell, AXES + plane] * share
            centers[cell, AXES + plane] = mean
            squares -= count * (mean * scales[plane]) ** 2
    return max(squares, 0.0) / total if total else math.inf


@kernel
def _sweep(
    values: np.ndarray,
    channels: int,
    padded: np.ndarray,
    shape: Triple,
    block: Triple,
    sides: int,
    centers: np.ndarray,
    weights: Weights,
    first_row: int,
    stop_row: int,
    first_sweep: int,
    stop_sweep: int,
) -> None:
    """Move sixteen blocks at a time, trying each label that occurs around them on all of them."""
    depth, height, width = shape
    rows = stop_row - first_row
    for turn in range(first_sweep * rows, stop_sweep * rows):
        row = stop_row - 1 - turn % rows if turn // rows % 2 else first_row + turn % rows
        z, y = row // height, row % height
        up, down = width * (y > 0), width * (y < height - 1)
        front, back = height * width * (z > 0), height * width * (z < depth - 1)
        middle_z, middle_y = np.float32((z + 0.5) * block[0]), np.float32((y + 0.5) * block[1])
        next_left = lanes.load(padded, row * width)
        for x in range(0, width, WIDTH):
            pixel, columns = row * width + x, lanes.numbers() + x
            at = 1 + pixel
            # Read ahead of this step's store: a load that overlaps a recent store has to wait.
            left, next_left = next_left, lanes.load(padded, at + WIDTH - 1)
            own = lanes.load(padded, at)
            around = (  # at the image's edge, a block is its own neighbour
                lanes.where(columns > 0, left, own),
                lanes.where(columns < width - 1, lanes.load(padded, at + 1), own),
                lanes.load(padded, at - up),
                lanes.load(padded, at + down),
                lanes.load(padded, at - front),
                lanes.load(padded, at + back),
            )
            on_border = around[0] != own
            for side in range(1, sides):
                on_border |= around[side] != own
            on_border &= (own != 0) & (columns < width)
            if not lanes.bits(on_border):
                continue

            middle_x = (lanes.convert(columns, np.float32) + 0.5) * block[2]
            least = lanes.splat(np.float32(np.inf))
            untried = _labels_above(around, sides, 0)
            while lanes.bits(on_border & (untried != _NONE)):
                label = lanes.smallest(lanes.where(on_border, untried, _NONE))
                untried = _labels_above(around, sides, label)
                center = centers[np.uint32(label)]
                across = middle_x - center[2]
                cost = across * across * weights.position[2] + (
                    (middle_y - center[1]) ** 2 * weights.position[1]
                    + (middle_z - center[0]) ** 2 * weights.position[0]
                )
                for plane in range(channels):
                    color = lanes.load(values, plane * values.shape[1] + pixel)
                    difference = lanes.convert(color, np.float32) - center[AXES + plane]
                    cost += difference * difference * weights.color[plane]
                touches = around[0] == label
                for side in range(sides):
                    same = around[side] == label
                    cost = lanes.where(same, cost - weights.border[2 - side // 2], cost)
                    touches |= same
                wins = on_border & touches & (cost < least)
                least, own = lanes.where(wins, cost, least), lanes.where(wins, label, own)
            lanes.store(padded, at, own)


@inline
def _labels_above(around: tuple[Lanes, ...], sides: int, label: int) -> Lanes:
    """Each block's lowest neighbouring label that is above the given one."""
    lowest = lanes.splat(np.int32(_NONE))
    for side in range(sides):
        lowest = lanes.where(around[side] > label, lanes.minimum(lowest, around[side]), lowest)
    return lowest
