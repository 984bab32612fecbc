"""SSIMULACRA2, a score of how alike two pictures look, for the whole and for each tile.

Jon Sneyers, "SSIMULACRA 2", version 2.1, 2023. Both pictures are taken to the XYB colour space at
six scales. Each channel at each scale gives three maps: structure that differs (as in SSIM), edges
added, and edges lost. The score is a curve of a weighted sum of the maps' 1-norms and 4-norms.
Most of the published weights are nearly zero, and those maps are never made.

A tile is scored by the same sum. But that hardly minds a small thing that changes its colour, such
as a green tick that turns grey, so a tile also scores no better than its shift in colour allows.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import XYB, ColorSpace, convert_light, linear_light
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

SCALES = 6
TILE = 1 << SCALES - 1  # pixels: one pixel of the coarsest scale
X, Y, B = range(3)
STABILIZER = 0.0009  # SSIM's second constant: the variance below which an area counts as smooth
_LEAST_SIDE = 8  # of a scale that is scored
_RADIUS = 5
_GAUSSIAN = np.exp(-0.5 * (np.arange(-_RADIUS, _RADIUS + 1) / 1.5) ** 2)
_TAPS = tuple(float(tap) for tap in _GAUSSIAN / _GAUSSIAN.sum())
_BLOCK = 1 << 16  # pixels

# By channel and scale: the 1-norms of structure, added edges and lost edges, then their 4-norms.
_WEIGHTS = np.zeros((3, SCALES, 6))
_WEIGHTS[X, 1:5] = [
    [0, 0, 0, 1.10417, 0, 0],
    [0, 0, 0, 1.84225, 11.4412, 0],
    [0, 0, 0, 1.87876, 10.9491, 0],
    [0, 0.967794, 0, 0, 0.998177, 0],
]
_WEIGHTS[Y, :5] = [
    [0, 0, 0, 7.46689, 0, 17.4458],
    [0, 0, 0, 6.68368, 0, 1.02789],
    [225.205, 0, 0, 19.2132, 0, 0],
    [176.393, 0, 0, 24.433, 0.285208, 0],
    [0, 0, 0, 34.7791, 44.8356, 0],
]
_WEIGHTS[B, 3:5] = [
    [0, 0, 0, 8.82698, 23.1924, 0],
    [95.108, 0.986398, 0.983438, 0, 171.267, 0.980786],
]

# A fourth-power mean of the blurred difference, at this scale, counts this much in a tile.
_SHIFT_SCALE, _SHIFT_WEIGHT = 1, 200.0
_SUMS = 7  # the six norms above, and the shift

Pyramid = dict[tuple[int, int], np.ndarray]
"""Planes by channel and scale. Their rows are padded with zeros to whole lanes."""


class Score(NamedTuple):
    """SSIMULACRA2 of a whole picture, and of each square of `TILE` pixels on its own."""

    whole: float
    tiles: np.ndarray
    frames: tuple[float, ...] = ()

    @classmethod
    def of_frames(cls, scores: Iterable["Score"]) -> "Score":
        """The frames' mean score, with their tiles stacked and their own scores."""
        wholes, tiles, _ = zip(*scores, strict=True)
        return cls(float(np.mean(wholes)), np.stack(tiles), wholes)


class Reference:
    """An original, prepared for scoring any number of pictures against it.

    Pixels are sRGB of shape (height, width, 1 to 4 channels). With transparency, a score is the
    lower of those over black and over white.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        pixels = _large_enough(pixels)
        self._width = pixels.shape[1]
        scales = scales_of(pixels.shape[:2])
        # The published program deals its weights out in order, so that a small picture, which has
        # fewer scales, gets other weights.
        self._weights = np.zeros_like(_WEIGHTS)
        self._weights[:, :scales] = _WEIGHTS.ravel()[: 3 * scales * 6].reshape(3, scales, 6)
        needed = (self._weights + _WEIGHTS).sum(axis=2) > 0
        needed[:, _SHIFT_SCALE] = True
        self._planes = np.argwhere(needed).tolist()
        self._pyramids = {ground: self._pyramid(pixels, ground) for ground in _grounds(pixels)}
        self.has_transparency = len(self._pyramids) > 1

    def score(self, pixels: np.ndarray, counted: np.ndarray | None = None) -> Score:
        """Compare a picture of the same size. Pixels that are not `counted` pass as unchanged."""
        if counted is not None and not counted.all():
            original = to_rgba(self._pixels)
            pixels = np.where(
                counted[..., None], to_depth(to_rgba(pixels), original.dtype), original
            )
        pixels = _large_enough(pixels)
        grounds = {*self._pyramids, *_grounds(pixels)}
        wholes, tiles, _ = zip(
            *(self._score_over(pixels, ground) for ground in grounds), strict=True
        )
        return Score(min(wholes), np.min(tiles, axis=0))

    def variance(self, channel: int, scale: int) -> np.ndarray:
        """The variance around each pixel of a plane: the lower, if there are two grounds.

        Its rows are padded to whole lanes.
        """
        width = -(-self._width >> scale)
        planes = [pyramid[channel, scale] for pyramid in self._pyramids.values()]
        variance = np.full(planes[0].shape, np.inf, np.float32)

        def measure(rows: slice) -> None:
            for plane in planes:
                _least_variance(plane, rows.start, rows.stop, _lines(plane), variance)

        map_blocks(measure, len(variance), _strip_height(width))
        return variance

    def _pyramid(self, pixels: np.ndarray, ground: float) -> Pyramid:
        height, width, channels = pixels.shape
        pyramid = {
            (channel, scale): np.empty(
                (-(-height >> scale), lanes.padded(-(-width >> scale))), np.float32
            )
            for channel, scale in self._planes
        }
        full = np.float32(full_scale(pixels.dtype))

        def convert_strip(rows: slice) -> None:
            light = np.zeros((3, TILE, lanes.padded(width, 2 * WIDTH)), np.float32)
            for top in range(rows.start, rows.stop, TILE):
                strip = np.ascontiguousarray(pixels[top : top + TILE])
                _over_ground(strip, Fixed(channels), full, np.float32(ground), light)
                for scale in range(SCALES - 1):
                    size = -(-len(strip) >> scale), -(-width >> scale)
                    planes = [pyramid.get((channel, scale), _NO_PLANE) for channel in (X, Y, B)]
                    _store_xyb(light, *size, XYB, tuple(planes), top >> scale)
                    _halve(light, *size)

        map_blocks(convert_strip, height, _strip_height(width))
        return pyramid

    def _score_over(self, pixels: np.ndarray, ground: float) -> Score:
        height, width = pixels.shape[:2]
        before = self._pyramids.get(ground) or self._pyramids[1.0]
        after = self._pyramid(pixels, ground)
        tiles = -(-height // TILE), -(-width // TILE)
        sums = np.zeros((len(before), _SUMS, *tiles))
        areas = np.empty((len(before), 1, *tiles))

        def compare_strip(rows: slice) -> None:
            for number, (channel, scale) in enumerate(before):
                pair = before[channel, scale], after[channel, scale]
                span = rows.start >> scale, -(-rows.stop >> scale), -(-width >> scale)
                columns = np.zeros((_SUMS, pair[0].shape[1]), np.float32)
                totals = sums[number], areas[number, 0]
                _compare(*pair, *span, TILE >> scale, _lines(pair[0]), columns, *totals)

        map_blocks(compare_strip, height, _strip_height(width))
        planes = tuple(np.transpose(list(before)))
        means = sums.sum(axis=(2, 3)) / areas.sum(axis=(2, 3))
        whole = _score_of(_weighted_norms(means, self._weights[planes]))
        sums /= areas
        shifts = _SHIFT_WEIGHT * sums[planes[1] == _SHIFT_SCALE, -1].sum(axis=0) ** 0.25
        errors = np.maximum(_weighted_norms(sums, _WEIGHTS[planes]), shifts)
        return Score(float(whole), _score_of(errors))


_NO_PLANE = np.empty((0, 0), np.float32)


def scales_of(shape: tuple[int, ...]) -> int:
    """At how many scales a picture of some height and width is scored."""
    return sum(-(-min(shape) >> scale) >= _LEAST_SIDE for scale in range(SCALES))


def _large_enough(pixels: np.ndarray) -> np.ndarray:
    for axis in 0, 1:
        if pixels.shape[axis] < _LEAST_SIDE:
            pixels = pixels.repeat(-(-_LEAST_SIDE // pixels.shape[axis]), axis)
    return pixels


def _grounds(pixels: np.ndarray) -> tuple[float, ...]:
    opaque = pixels.shape[-1] % 2 or pixels[..., -1].min() == full_scale(pixels.dtype)
    return (1.0,) if opaque else (0.0, 1.0)


def _strip_height(width: int) -> int:
    return lanes.padded(_BLOCK // width + 1, TILE)


def _lines(plane: np.ndarray) -> np.ndarray:
    """Scratch rows for `_blur_down`, with a margin of zeros on both sides."""
    return np.zeros((4, plane.shape[1] + 2 * _RADIUS), np.float32)


def _weighted_norms(means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The error, from (planes, `_SUMS`, ...) means of the maps and of their fourth powers."""
    norms = np.concatenate([means[:, :3], means[:, 3:6] ** 0.25], axis=1)
    return np.einsum("pn,pn...->...", weights, norms)


def _score_of(error: np.ndarray) -> np.ndarray:
    """The published curve, from 100 for no error downward."""
    curved = np.polyval([6.2484966e-5, -0.020884521, 2.3267656, 0], 0.95623826 * error)
    return 100 - 10 * curved**0.62763365


@kernel
def _over_ground(
    pixels: np.ndarray, channels: int, full: np.float32, ground: np.float32, light: np.ndarray
) -> None:
    """Lay pixels on a grey ground, to a whole value as a screen does, and undo sRGB's gamma."""
    height, width = pixels.shape[:2]
    flat, step, scale = pixels.flat, 1 if channels >= 3 else 0, np.float32(1) / full
    for y in range(height):
        for x in range(width):
            at = (y * width + x) * channels
            for channel in range(3):
                value = np.float32(flat[at + channel * step])
                if channels % 2 == 0:
                    alpha = np.float32(flat[at + channels - 1]) * scale
                    value = (value - ground * full) * alpha + ground * full
                    value = np.rint(value) if full > 1 else value
                light[channel, y, x] = value * scale
        for channel in range(3):
            start = (channel * light.shape[1] + y) * light.shape[2]
            for at in range(start, start + width, WIDTH):
                lanes.store(light, at, linear_light(lanes.load(light, at)))


@kernel
def _store_xyb(
    light: np.ndarray,
    height: int,
    width: int,
    space: ColorSpace,
    planes: tuple[np.ndarray, ...],
    top: int,
) -> None:
    size = light[0].size
    for y in range(height):
        for x in range(0, width, WIDTH):
            at = y * light.shape[2] + x
            red, green = lanes.load(light, at), lanes.load(light, at + size)
            xyb = convert_light(red, green, lanes.load(light, at + 2 * size), space)
            inside = lanes.numbers() < width - x
            for channel in range(3):
                plane = planes[channel]
                if plane.size:
                    values = lanes.where(inside, xyb[channel], 0)
                    lanes.store(plane, (top + y) * plane.shape[1] + x, values)


@kernel
def _halve(light: np.ndarray, height: int, width: int) -> None:
    """Average squares of four, in place."""
    for channel in range(3):
        for y in range((height + 1) // 2):
            upper, lower = light[channel, 2 * y], light[channel, min(2 * y + 1, height - 1)]
            for x in range(0, width, WIDTH):
                lanes.store(upper, x, (lanes.load(upper, x) + lanes.load(lower, x)) * 0.25)
            if width % 2:
                upper[width] = upper[width - 1]
            halved = light[channel, y]
            for x in range((width + 1) // 2):
                halved[x] = upper[2 * x] + upper[2 * x + 1]


@inline
def _blur_down(before: np.ndarray, after: np.ndarray, y: int, lines: np.ndarray) -> None:
    """Blur the planes' sum, its square, their difference and its square down to one row.

    SSIM in these terms loses no digits where the planes are nearly equal.
    """
    height, stride = before.shape
    for x in range(0, stride, WIDTH):
        sums = sum_squares = gaps = gap_squares = lanes.splat(np.float32(0))
        for tap in range(2 * _RADIUS + 1):
            row = y + tap - _RADIUS
            row = max(0, min(max(row, -1 - row), 2 * height - 1 - row, height - 1))
            old, new = lanes.load(before, row * stride + x), lanes.load(after, row * stride + x)
            both, gap = (new + old) * _TAPS[tap], (new - old) * _TAPS[tap]
            sums, sum_squares = sums + both, sum_squares + both * (new + old)
            gaps, gap_squares = gaps + gap, gap_squares + gap * (new - old)
        for line, values in enumerate((sums, sum_squares, gaps, gap_squares)):
            lanes.store(lines, line * lines.shape[1] + _RADIUS + x, values)


@inline
def _mean_and_variance(lines: np.ndarray, line: int, x: int) -> tuple[Lanes, Lanes]:
    """Finish the blur of a line and of its square, which is the next line."""
    mean = square = lanes.splat(np.float32(0))
    for tap in range(2 * _RADIUS + 1):
        at = line * lines.shape[1] + x + tap
        mean += lanes.load(lines, at) * _TAPS[tap]
        square += lanes.load(lines, at + lines.shape[1]) * _TAPS[tap]
    return mean, lanes.maximum(square - mean * mean, 0)


@kernel
def _least_variance(
    plane: np.ndarray, start: int, stop: int, lines: np.ndarray, least: np.ndarray
) -> None:
    for y in range(start, stop):
        _blur_down(plane, plane, y, lines)
        for x in range(0, plane.shape[1], WIDTH):
            at = y * plane.shape[1] + x
            variance = _mean_and_variance(lines, 0, x)[1] * 0.25
            lanes.store(least, at, lanes.minimum(variance, lanes.load(least, at)))


@inline
def _distance(first: Lanes, second: Lanes) -> Lanes:
    return lanes.maximum(first - second, second - first)


@kernel
def _compare(
    before: np.ndarray,
    after: np.ndarray,
    start: int,
    stop: int,
    width: int,
    tile: int,
    lines: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Sum the three maps, their fourth powers and that of the shift over each tile in some rows."""
    stride = before.shape[1]
    for y in range(start, stop):
        _blur_down(before, after, y, lines)
        for x in range(0, stride, WIDTH):
            both, both_variance = _mean_and_variance(lines, 0, x)
            gap, gap_variance = _mean_and_variance(lines, 2, x)
            unlike = gap_variance / ((both_variance + gap_variance) * 0.5 + STABILIZER)
            structure = unlike + gap * gap * (1 - unlike)
            old = _distance(lanes.load(before, y * stride + x), (both - gap) * 0.5)
            new = _distance(lanes.load(after, y * stride + x), (both + gap) * 0.5)
            edges = (new - old) / (1 + old)
            maps = structure, lanes.maximum(edges, 0), lanes.maximum(0 - edges, 0)
            for kind, values in enumerate(maps):
                at, square = kind * stride + x, values * values
                lanes.store(columns, at, lanes.load(columns, at) + values)
                at += 3 * stride
                lanes.store(columns, at, lanes.load(columns, at) + square * square)
            at, square = (_SUMS - 1) * stride + x, gap * gap
            lanes.store(columns, at, lanes.load(columns, at) + square * square)
        if (y + 1) % tile == 0 or y + 1 == stop:
            for column in range(areas.shape[1]):
                left, right = column * tile, min(column * tile + tile, width)
                areas[y // tile, column] = (y % tile + 1) * (right - left)
                for kind in range(_SUMS):
                    total = 0.0
                    for x in range(left, right):
                        total += columns[kind, x]
                        columns[kind, x] = 0
                    sums[kind, y // tile, column] = total
