"""SSIMULACRA2, a score of how alike two pictures look.

Jon Sneyers, "SSIMULACRA 2", version 2.1, 2023. Both pictures are taken to the XYB colour space at
six scales. Each channel at each scale gives three maps: structure that differs (as in SSIM), edges
added, and edges lost. The score is a curve of a weighted sum of the maps' 1-norms and 4-norms.
Most of the published weights are nearly zero, and those maps are never made.

The number is that of Sneyers's own program, which also settles what happens at the borders, with
transparency, and in a picture that is too small for six scales.
"""

import math
from collections.abc import Iterable, Iterator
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
_LEAST_SIDE = 8  # of a picture that is scored, and of a scale that is halved
_DARK, _LIGHT = 0.1, 0.9  # the greys on which a picture with transparency is laid
# The impulse response of the program's recursive Gaussian (Charalampidis, 2016), for sigma 1.5.
_RADIUS = 4
_SIDE_TAPS = 0.00941437, 0.03601111, 0.10933537, 0.21292859
_TAPS = (*_SIDE_TAPS, 1 - 2 * math.fsum(_SIDE_TAPS), *_SIDE_TAPS[::-1])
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

Pyramid = dict[tuple[int, int], np.ndarray]
"""XYB planes by channel and scale. Their rows are padded with zeros to whole lanes."""


class Comparison(NamedTuple):
    """An original and another picture, on one ground."""

    before: Pyramid
    after: Pyramid
    means: np.ndarray  # (planes, 6): of the three maps, and of their fourth powers
    weights: np.ndarray  # (planes, 6)

    def score(self, share: float = 1.0) -> float:
        """SSIMULACRA2, or that of a `share` of the picture in which all the differences lie."""
        means = self.means / share
        error = np.vdot(self.weights, np.hstack([means[:, :3], means[:, 3:] ** 0.25])) * 0.95623826
        curved = error * (2.3267656 + error * (-0.020884521 + error * 6.2484966e-5))
        return float(100 - 10 * curved**0.62763365)


class Reference:
    """An original, prepared for scoring any number of pictures against it.

    Pixels are sRGB of shape (height, width, 1 to 4 channels). With transparency, a score is the
    lower of those over a dark and a light grey. The pyramids have the planes that the score needs,
    and `further_planes`.
    """

    def __init__(self, pixels: np.ndarray, further_planes: Iterable[tuple[int, int]] = ()) -> None:
        self._pixels = pixels
        pixels = _large_enough(pixels)
        self.height, self.width = pixels.shape[:2]
        # The program deals its weights out in order, so that a small picture, which has fewer
        # scales, gets other weights.
        scales = scales_of(pixels.shape[:2])
        self._weights = _WEIGHTS.ravel()[: 3 * scales * 6].reshape(3, scales, 6)
        self._scored = [(at[0], at[1]) for at in np.argwhere(self._weights.any(axis=2)).tolist()]
        self._planes = {*self._scored, *further_planes}
        self.pyramids = {ground: self._pyramid(pixels, ground) for ground in _grounds(pixels)}
        self.has_transparency = len(self.pyramids) > 1

    def weight(self, channel: int, scale: int) -> float:
        """How much a plane's structure counts in the score."""
        return float(self._weights[channel, scale, [0, 3]].sum())

    def score(self, pixels: np.ndarray, counted: np.ndarray | None = None) -> float:
        """Score a picture of the same size. Pixels that are not `counted` pass as unchanged."""
        return min(comparison.score() for comparison in self.compare(pixels, counted))

    def compare(self, pixels: np.ndarray, counted: np.ndarray | None) -> Iterator[Comparison]:
        """Compare a picture as `score` does, on one ground after the other."""
        if counted is not None and not counted.all():
            original = to_rgba(self._pixels)
            pixels = np.where(
                counted[..., None], to_depth(to_rgba(pixels), original.dtype), original
            )
        pixels = _large_enough(pixels)
        weights = self._weights[self._weights.any(axis=2)]
        for ground in self.pyramids if self.has_transparency else _grounds(pixels):
            before = self.pyramids.get(ground) or self.pyramids[_LIGHT]
            after = self._pyramid(pixels, ground)
            yield Comparison(before, after, self._means(before, after), weights)

    def variance(self, channel: int, scale: int, has_border: bool = False) -> np.ndarray:
        """The variance around each pixel of a plane: the lower, if there are two grounds.

        The picture's border counts as an edge if it `has_border`, as it does in the score. Rows
        are padded to whole lanes.
        """
        width = -(-self.width >> scale)
        planes = [pyramid[channel, scale] for pyramid in self.pyramids.values()]
        height, stride = planes[0].shape
        variance = np.full((height, stride), np.inf, np.float32)
        down, across = _inside(height, height), _inside(width, stride)
        if has_border:
            down[:] = across[:] = 1

        def measure(rows: slice) -> None:
            for plane in planes:
                _least_variance(plane, rows.start, rows.stop, down, across, _lines(plane), variance)

        map_blocks(measure, height, strip_height(width))
        return variance

    def _pyramid(self, pixels: np.ndarray, ground: float) -> Pyramid:
        height, width, channels = pixels.shape
        pyramid: Pyramid = {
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

        map_blocks(convert_strip, height, strip_height(width))
        return pyramid

    def _means(self, before: Pyramid, after: Pyramid) -> np.ndarray:
        def compare_strip(rows: slice) -> np.ndarray:
            sums = np.zeros((len(self._scored), 6))
            for (channel, scale), totals in zip(self._scored, sums, strict=True):
                pair = before[channel, scale], after[channel, scale]
                span = rows.start >> scale, -(-rows.stop >> scale), -(-self.width >> scale)
                _compare(*pair, *span, _lines(pair[0]), totals)
            return sums

        sums = sum(map_blocks(compare_strip, self.height, strip_height(self.width)))
        areas = [-(-self.height >> scale) * -(-self.width >> scale) for _, scale in self._scored]
        return sums / np.array(areas)[:, None]


_NO_PLANE = np.empty((0, 0), np.float32)


def scales_of(shape: tuple[int, ...]) -> int:
    """At how many scales a picture of some height and width is scored."""
    side = max(min(shape), _LEAST_SIDE)
    return 1 + sum(-(-side >> scale) >= _LEAST_SIDE for scale in range(SCALES - 1))


def strip_height(width: int) -> int:
    """The rows of a thread's task, in whole tiles."""
    return lanes.padded(_BLOCK // width + 1, TILE)


def _large_enough(pixels: np.ndarray) -> np.ndarray:
    for axis in 0, 1:
        if pixels.shape[axis] < _LEAST_SIDE:
            pixels = pixels.repeat(-(-_LEAST_SIDE // pixels.shape[axis]), axis)
    return pixels


def _grounds(pixels: np.ndarray) -> tuple[float, ...]:
    opaque = pixels.shape[-1] % 2 or pixels[..., -1].min() == full_scale(pixels.dtype)
    return (_LIGHT,) if opaque else (_DARK, _LIGHT)


def _lines(plane: np.ndarray) -> np.ndarray:
    """Scratch rows for `_blur_down`, with a margin of zeros on both sides."""
    return np.zeros((4, plane.shape[1] + 2 * _RADIUS), np.float32)


def _inside(length: int, padded: int) -> np.ndarray:
    """The part of the blur that falls within a side of some length, at each place along it."""
    parts = np.ones(padded, np.float32)
    parts[:length] = np.convolve(np.ones(length), _TAPS)[_RADIUS:-_RADIUS]
    return parts


@kernel
def _over_ground(
    pixels: np.ndarray, channels: int, full: np.float32, ground: np.float32, light: np.ndarray
) -> None:
    """Lay pixels on a grey ground, and undo sRGB's gamma."""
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

    SSIM in these terms loses no digits where the planes are nearly equal. All is 0 outside them.
    """
    height, stride = before.shape
    for x in range(0, stride, WIDTH):
        sums = sum_squares = gaps = gap_squares = lanes.splat(np.float32(0))
        for tap in range(2 * _RADIUS + 1):
            row = max(0, min(y + tap - _RADIUS, height - 1))
            weight = _TAPS[tap] if row == y + tap - _RADIUS else 0.0
            old, new = lanes.load(before, row * stride + x), lanes.load(after, row * stride + x)
            both, gap = (new + old) * weight, (new - old) * weight
            sums, sum_squares = sums + both, sum_squares + both * (new + old)
            gaps, gap_squares = gaps + gap, gap_squares + gap * (new - old)
        for line, values in enumerate((sums, sum_squares, gaps, gap_squares)):
            lanes.store(lines, line * lines.shape[1] + _RADIUS + x, values)


@inline
def _blur_across(lines: np.ndarray, line: int, x: int) -> Lanes:
    blurred = lanes.splat(np.float32(0))
    for tap in range(2 * _RADIUS + 1):
        blurred += lanes.load(lines, line * lines.shape[1] + x + tap) * _TAPS[tap]
    return blurred


@kernel
def _least_variance(
    plane: np.ndarray,
    start: int,
    stop: int,
    inside_down: np.ndarray,
    inside_across: np.ndarray,
    lines: np.ndarray,
    least: np.ndarray,
) -> None:
    for y in range(start, stop):
        _blur_down(plane, plane, y, lines)
        for x in range(0, plane.shape[1], WIDTH):
            scale = 0.5 / (lanes.load(inside_across, x) * inside_down[y])  # of the plane's double
            mean, square = _blur_across(lines, 0, x) * scale, _blur_across(lines, 1, x) * scale
            at, variance = y * plane.shape[1] + x, lanes.maximum(square * 0.5 - mean * mean, 0)
            lanes.store(least, at, lanes.minimum(variance, lanes.load(least, at)))


@kernel
def _compare(
    before: np.ndarray,
    after: np.ndarray,
    start: int,
    stop: int,
    width: int,
    lines: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum the three maps and their fourth powers over some rows."""
    stride = before.shape[1]
    for y in range(start, stop):
        _blur_down(before, after, y, lines)
        structures = additions = losses = lanes.splat(np.float32(0))
        structures4 = additions4 = losses4 = structures
        for x in range(0, stride, WIDTH):
            both, gap = _blur_across(lines, 0, x), _blur_across(lines, 2, x)
            both_variance = lanes.maximum(_blur_across(lines, 1, x) - both * both, 0)
            gap_variance = lanes.maximum(_blur_across(lines, 3, x) - gap * gap, 0)
            unlike = gap_variance / ((both_variance + gap_variance) * 0.5 + STABILIZER)
            old = lanes.absolute(lanes.load(before, y * stride + x) - (both - gap) * 0.5)
            new = lanes.absolute(lanes.load(after, y * stride + x) - (both + gap) * 0.5)
            inside = lanes.numbers() < width - x
            structure = lanes.where(inside, unlike + gap * gap * (1 - unlike), 0)
            edges = lanes.where(inside, (new - old) / (1 + old), 0)
            added, lost = lanes.maximum(edges, 0), lanes.maximum(0 - edges, 0)
            structures, structures4 = structures + structure, structures4 + _fourth(structure)
            additions, additions4 = additions + added, additions4 + _fourth(added)
            losses, losses4 = losses + lost, losses4 + _fourth(lost)
        totals = structures, additions, losses, structures4, additions4, losses4
        for kind, values in enumerate(totals):
            sums[kind] += lanes.total(values)


@inline
def _fourth(values: Lanes) -> Lanes:
    return (values * values) * (values * values)
