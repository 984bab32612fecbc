"""Superpixels: k-means in colour and position that moves only boundaries, from coarse to fine.

The scheme is ETPS (Yao, Boben, Fidler and Urtasun, 2015). That tests each move for whether it cuts
a superpixel in two. Here moves are not tested, so that many can be made at once. The fragments that
they cut off are merged away at the end, which also makes the count exact.

In this module a *block* is a pixel of one level of the image pyramid, and a *side* is the width of
a typical superpixel.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.planes import Planes
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.resizing import Halving, double_labels
from imgkmeans.imaging.small_components import merge_small_components
from imgkmeans.imaging.window import Shape
from imgkmeans.runtime import Fixed, Progress, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH

# Costs are in units of the colour variance within superpixels, so they suit any contrast.
POSITION_WEIGHT = 0.25  # the cost of lying one side from the centre: more gives even sizes
BORDER_WEIGHT = 0.2  # the cost of one pixel's length of border: more gives smooth outlines
COARSEST_BLOCKS = 2  # the fewest blocks along a side: fewer let borders travel further
FIRST_ROUNDS = 4  # of k-means on the coarsest level, where rounds are cheap; the others get one
SAMPLES_PER_SIDE = 5  # blocks along a side from which a centre is estimated
AXES = 3

_MOST_ANISOTROPY = 1e6  # planes that far apart no longer affect each other
_LEVELS_SHARE = 0.7  # of the time, for progress
_STRIP_PIXELS = 1 << 18
_FOUR_TIMES = 0x0001_0001_0001_0001  # multiplying by this repeats sixteen bits four times


class _Level(NamedTuple):
    planes: Planes
    extents: list[float]  # a block's size along each axis, in the units of `_relative_steps`
    step: Halving  # from the next finer level


class Centers(NamedTuple):
    """The superpixels' centres, with a row for each label and one for 0."""

    places: NDArray  # in sides along each axis
    colors: NDArray  # means, times the planes' scales
    sums: NDArray  # scratch space: positions, values and their number
    variance: NDArray  # of colour within superpixels, as its only element

    @classmethod
    def blank(cls, count: int, planes: int) -> "Centers":
        """Room for the centres. Label 0 is infinitely far from everything."""
        places, colors = (np.zeros((count + 1, n), np.float32) for n in (AXES, planes))
        places[0, 0] = np.inf
        sums = np.empty((count + 1, AXES + planes + 1), np.int64)
        return cls(places, colors, sums, np.zeros(1, np.float32))


class ShapeCosts(NamedTuple):
    """What position and border cost a block on one level, in units of the colour variance."""

    steps: NDArray  # by axis: a block's length, in sides
    position: np.float32  # per squared side from the centre
    border: NDArray  # by axis, per neighbour with another label


class Labeling(NamedTuple):
    """The blocks of one level and their labels, as kernels take them."""

    values: NDArray  # these four are as in `Planes`
    scales: NDArray
    channels: int
    shape: Shape
    neighbors: int  # of a block: 4, or in a volume 6
    padded: NDArray  # the flat labels from place 1 on, with room around them for vector loads

    @classmethod
    def blank(cls, planes: Planes) -> "Labeling":
        """Every label is 0."""
        neighbors = Fixed(6 if planes.shape[0] > 1 else 4)
        padded = np.zeros(1 + planes.size + 2 * WIDTH, np.int32)
        return cls(planes.values, planes.scales, planes.channels, planes.shape, neighbors, padded)

    @property
    def labels(self) -> NDArray[np.int32]:
        """A view of the labels in the level's shape."""
        return self.padded[1 : -2 * WIDTH].reshape(self.shape)

    def refine(self, centers: Centers, costs: ShapeCosts, rounds: int) -> None:
        """Update the centres and move the borders, for some rounds.

        Threads take strips of rows, and then the seams between those, so that no thread reads
        labels that another is changing.
        """
        depth, height, width = self.shape
        rows, seam = depth * height, (height if depth > 1 else 1) + 2 * WIDTH // width
        period = max(-(-rows // (1 + rows * width // _STRIP_PIXELS)), 2 * seam)
        if period >= rows:
            _refine(self, centers, costs, (0, rounds), True, (0, rows))
            return
        seams = [(at, min(at + seam, rows)) for at in range(period, rows, period)]
        strips = [(at + seam * (at > 0), min(at + period, rows)) for at in range(0, rows, period)]
        for turn in range(rounds):
            step = partial(_refine, self, centers, costs, (turn, turn + 1))
            step(True, (0, 0))
            map_tasks(partial(step, False), strips)
            map_tasks(partial(step, False), seams)


def grow_superpixels(
    planes: Planes,
    count: int,
    compactness: float = 1.0,
    spacing: Sequence[float] = (1.0, 1.0, 1.0),
    progress: Progress | None = None,
) -> tuple[NDArray, int]:
    """Cut the valid pixels into superpixels; return int32 labels from 1, and how many.

    There are exactly `count`, unless there are fewer valid pixels, or more islands of them, or the
    image is constant, which gives one for each island.
    """
    pixels = planes.valid_size
    if not pixels or not any(planes.scales):
        valid = np.ones(planes.shape, bool) if planes.valid is None else planes.valid
        islands = find_components(valid)
        return islands.paint(), len(islands.sizes) - 1
    count = min(count, pixels)
    steps = _relative_steps(planes.shape, spacing)
    length, sides = _typical_size(planes.shape, pixels / count, steps)
    pyramid = _build_pyramid(planes, sides, steps)

    level = pyramid.pop()
    current = Labeling.blank(level.planes)
    wanted = round(count * planes.size / pixels)  # some will fall on pixels that are left out
    seeds = _seed(current.labels, level.planes.valid, wanted, np.divide(planes.shape, sides))
    centers = Centers.blank(seeds, len(planes.values))
    current.refine(centers, _costs(level.extents, length, compactness), FIRST_ROUNDS)
    while pyramid:
        coarse, step, level = current.labels, level.step, pyramid.pop()
        current = Labeling.blank(level.planes)
        double_labels(coarse, step, level.planes.valid, current.labels)
        del coarse  # to keep the peak of memory low
        current.refine(centers, _costs(level.extents, length, compactness), 1)
        if progress:
            progress(_LEVELS_SHARE * level.planes.size / planes.size)
    return current.labels, _make_connected(current.labels, centers.colors, count)


def _costs(extents: list[float], length: float, compactness: float) -> ShapeCosts:
    steps = [extent / length for extent in extents]
    border = [extent and compactness * BORDER_WEIGHT / extent for extent in extents]
    position = np.float32(compactness * POSITION_WEIGHT)
    return ShapeCosts(np.array(steps, np.float32), position, np.array(border, np.float32))


def _relative_steps(shape: Shape, spacing: Sequence[float]) -> list[float]:
    """A pixel's size along each axis, in units of the shortest; 0 along an axis of length 1."""
    axes = list(zip(shape, spacing, strict=True))
    shortest = min(step for n, step in axes if n > 1)
    return [min(step / shortest, _MOST_ANISOTROPY) * (n > 1) for n, step in axes]


def _typical_size(shape: Shape, volume: float, steps: list[float]) -> tuple[float, list[float]]:
    """The length of a cube that holds `volume` pixels of the image, and its sides in pixels.

    A side cannot be under one pixel or longer than the image, so the length is found by bisection.
    """
    axes = list(zip(shape, steps, strict=True))
    low, high = 1.0, max(n * step for n, step in axes)
    while True:
        length = math.sqrt(low * high)
        sides = [min(max(length / step, 1), n) if step else 1 for n, step in axes]
        if high < low * 1.01:
            return length, sides
        low, high = (length, high) if math.prod(sides) < volume else (low, length)


def _build_pyramid(planes: Planes, sides: list[float], steps: list[float]) -> list[_Level]:
    """Halve each axis for as long as a superpixel keeps enough blocks along it."""
    z, y, x = [int(math.log2(max(1, side / COARSEST_BLOCKS))) for side in sides]
    levels = [_Level(planes, steps, Halving.down(planes.shape, (0, 0, 0)))]
    for done in range(max(z, y, x)):
        finer = levels[-1]
        step = Halving.down(finer.planes.shape, (int(z > done), int(y > done), int(x > done)))
        extents = [size * 2**half for size, half in zip(finer.extents, step.halved, strict=True)]
        levels.append(_Level(finer.planes.halved(step), extents, step))
    return levels


def _seed(labels: NDArray, valid: NDArray | None, count: int, along: NDArray) -> int:
    """Seed equal superpixels in rows, like bricks, cut to the valid blocks; return how many.

    `along` is how many of them would fit along each axis.
    """
    layers = min(count, round(along[0]))
    _number_seeds(labels, count, layers, min(count // layers, round(along[1])))
    if valid is None:
        return count
    components = find_components(labels * valid)
    components.paint(out=labels)
    return len(components.sizes) - 1


def _make_connected(labels: NDArray, colors: NDArray, count: int) -> int:
    """Renumber the labels' connected components in place, merging or halving to reach a count."""
    components = find_components(labels)
    while (missing := count + 1 - len(components.sizes)) > 0:
        largest = 1 + np.argsort(-components.sizes[1:], kind="stable")[:missing]
        to_move = np.zeros_like(components.sizes)
        to_move[largest] = components.sizes[largest] // 2
        _split(components.paint(out=labels).reshape(-1), to_move)
        colors = np.tile(colors[components.values], (2, 1))
        components = find_components(labels)
    absorbed = merge_small_components(components, colors, keep=count)
    if absorbed.left > count:
        # The mask has more islands than that. Aim at the size that the count implies instead.
        half = math.ceil(components.sizes[1:].sum() / count / 2)
        absorbed = merge_small_components(components, colors, min_size=half)
    components.paint(absorbed.numbers, out=labels)
    return absorbed.left


@kernel
def _number_seeds(labels: NDArray, count: int, layers: int, rows: int) -> None:
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            row = int((z + 0.5) * layers / depth) * rows + int((y + 0.5) * rows / height)
            first = row * count // (layers * rows)
            last = (row + 1) * count // (layers * rows)
            for x in range(width):
                labels[z, y, x] = 1 + first + int((x + 0.5) * ((last - first) / width))


@kernel
def _split(labels: NDArray, to_move: NDArray) -> None:
    """Give the first `to_move` pixels of each label a new one."""
    for at in range(len(labels)):
        if to_move[labels[at]] > 0:
            to_move[labels[at]] -= 1
            labels[at] += len(to_move)


@kernel
def _refine(
    level: Labeling,
    centers: Centers,
    costs: ShapeCosts,
    turns: tuple[int, int],
    update: bool,
    rows: tuple[int, int],
) -> None:
    """On each turn, update all centres if asked, and refine some rows: downward, then upward."""
    for turn in range(turns[0], turns[1]):
        if update:
            squares = _sum_clusters(level, costs.steps, centers.sums)
            _update_centers(squares, level.scales, costs.steps, centers)
        for done in range(rows[1] - rows[0]):
            _refine_row(level, centers, costs, rows[1] - 1 - done if turn % 2 else rows[0] + done)


@inline
def _sum_clusters(level: Labeling, steps: NDArray, sums: NDArray) -> float:
    """Sum a regular sample of blocks by label; return the sum of all their squared colours."""
    values, scales, channels, (depth, height, width), _, padded = level
    skip_z, skip_y, skip_x = _skip(steps[0], depth), _skip(steps[1], height), _skip(steps[2], width)
    sums[:] = 0
    squares = 0.0
    for z in range(skip_z // 2, depth, skip_z):
        for y in range(skip_y // 2, height, skip_y):
            for x in range(skip_x // 2, width, skip_x):
                pixel = (z * height + y) * width + x
                cluster = np.uint32(padded[np.uint64(1 + pixel)])
                if cluster == 0:
                    continue
                sums[cluster, 0] += z
                sums[cluster, 1] += y
                sums[cluster, 2] += x
                sums[cluster, AXES + channels] += 1
                square = 0.0
                for plane in range(channels):
                    value = values[plane, np.uint64(pixel)]
                    sums[cluster, AXES + plane] += value
                    square += (value * np.float64(scales[plane])) ** 2
                squares += square
    return squares


@inline
def _skip(step: float, length: int) -> int:
    return max(1, int(min(1 / max(step, 1e-9), length) / SAMPLES_PER_SIDE + 0.5))


@inline
def _update_centers(squares: float, scales: NDArray, steps: NDArray, centers: Centers) -> None:
    """Turn sums into centres. A superpixel that the sample missed keeps its old one."""
    total = 0
    for cluster in range(1, len(centers.sums)):
        count = centers.sums[cluster, -1]
        if count == 0:
            continue
        total, share = total + count, 1 / count
        for axis in range(AXES):
            middle = centers.sums[cluster, axis] * share + 0.5
            centers.places[cluster, axis] = middle * steps[axis]
        for plane in range(len(scales)):
            mean = centers.sums[cluster, AXES + plane] * share * scales[plane]
            centers.colors[cluster, plane] = mean
            squares -= count * mean * mean
    variance = max(squares, 0.0) / max(total, 1)
    for scale in scales:
        variance += scale * scale  # one grey level, so that position counts in a noiseless image
    centers.variance[0] = variance


@inline
def _refine_row(level: Labeling, centers: Centers, costs: ShapeCosts, row: int) -> None:
    """Give each block the cheapest of its neighbours' labels.

    Sixteen go at once: each label that occurs around them is tried on all of them.
    """
    values, scales, channels, (depth, height, width), neighbors, padded = level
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
        for which in range(1, neighbors):
            on_border |= around[which] != own
        on_border &= (own != 0) & (columns < width)
        if not lanes.bits(on_border):
            continue

        place_x = (lanes.convert(columns, np.float32) + 0.5) * costs.steps[2]
        least = lanes.splat(np.float32(np.inf))
        # A bit for each neighbour whose label is untried: within the plane, and across it.
        untried = lanes.bits(on_border) * _FOUR_TIMES
        untried_across = untried & 0xFFFFFFFF if neighbors > 4 else 0
        while untried or untried_across:
            bit = lanes.lowest_bit(untried) if untried else 64 + lanes.lowest_bit(untried_across)
            label = padded[np.uint64(at + _pick(offsets, bit >> 4) + (bit & 15))]
            cluster = np.uint32(label)
            dz, dy = place_z - centers.places[cluster, 0], place_y - centers.places[cluster, 1]
            dx = place_x - centers.places[cluster, 2]
            shape_cost = (dx * dx + (dy * dy + dz * dz)) * costs.position
            touches = around[0] == label
            untried &= untried - 1  # needed at the image's edge, where nothing matches
            for which in range(neighbors):
                same = around[which] == label
                shape_cost = lanes.where(
                    same, shape_cost - costs.border[2 - which // 2], shape_cost
                )
                touches |= same
                if which < 4:
                    untried &= ~(lanes.bits(same) << WIDTH * which)
                else:
                    untried_across &= ~(lanes.bits(same) << WIDTH * (which - 4))
            cost = shape_cost * centers.variance[0]
            for plane in range(channels):
                stored = lanes.load(values, plane * values.shape[1] + pixel)
                color = lanes.convert(stored, np.float32) * scales[plane]
                difference = color - centers.colors[cluster, plane]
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
