"""SSIMULACRA2, a score of how alike two pictures look.

Jon Sneyers, "SSIMULACRA 2", version 2.1, 2023. Both pictures are taken to the XYB colour space at
six scales. Each channel at each scale gives three maps: structure that differs (as in SSIM), edges
added, and edges lost. The score is a curve of a weighted sum of the maps' 1-norms and 4-norms.
Most of the published weights are nearly zero, and those maps are never made.

The number is that of Sneyers's own program, which also settles what happens at the borders, with
transparency, and in a picture that is too small for six scales.

Both pictures can be updated in some rows, so that a frame of an animation costs only what changed.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from imgkmeans.imaging.color import XYB, ColorSpace, convert_light, linear_light
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH, Lanes

SCALES = 6
MACROBLOCK = 1 << SCALES - 1  # pixels: the side of a square that is one at the coarsest scale
X, Y, B = range(3)
STABILIZER = 0.0009  # SSIM's second constant: the variance below which an area counts as smooth
_LEAST_SIDE = 8  # of a picture that is scored, and of a scale that is halved
_DARK, _LIGHT = 0.1, 0.9  # the greys on which a picture with transparency is laid
# The impulse response of the program's recursive Gaussian (Charalampidis, 2016), for sigma 1.5.
_RADIUS = 4
_SIDE_TAPS = 0.00941437, 0.03601111, 0.10933537, 0.21292859
_TAPS = (*_SIDE_TAPS, 1 - 2 * math.fsum(_SIDE_TAPS), *_SIDE_TAPS[::-1])
_TASK = 1 << 16  # pixels for a thread at a time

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

Pyramid = tuple[np.ndarray, ...]
"""XYB planes ``(3, height, width)`` by scale. Their rows are padded with zeros to whole lanes.

The finest scale has only Y, unless its colour is scored. So a channel is counted modulo the
number of planes.
"""


class Reference:
    """An original, prepared for scoring any number of pictures against it.

    Pixels are sRGB of shape (height, width, 1 to 4 channels). With transparency, a score is the
    lower of those on a dark and a light ground. Unset `is_opaque` if updates may bring any.
    """

    def __init__(self, pixels: np.ndarray, is_opaque: bool = True) -> None:
        self.height, self.width = _large_enough(pixels).shape[:2]
        # The program deals its weights out in order, so that a small picture, which has fewer
        # scales, gets other weights.
        side = min(self.height, self.width)
        scales = 1 + sum(-(-side >> scale) >= _LEAST_SIDE for scale in range(SCALES - 1))
        self.weights = np.zeros_like(_WEIGHTS)
        self.weights[:, :scales] = _WEIGHTS.ravel()[: 3 * scales * 6].reshape(3, scales, 6)
        self.scored: np.ndarray = np.asarray(self.weights.any(axis=2))
        self.pyramids = self.empty_pyramids(is_opaque and not has_transparency(pixels))
        self.update(pixels, slice(0, self.height))

    def update(self, pixels: np.ndarray, rows: slice) -> None:
        """Take other pixels, which differ only in some rows of whole macroblocks."""
        self.pixels = pixels
        self.convert(pixels, rows, self.pyramids)

    def score(self, pixels: np.ndarray, counted: np.ndarray | None = None) -> float:
        """Score a picture of the same size. Pixels that are not `counted` pass as unchanged."""
        comparison = Comparison(self, not has_transparency(pixels))
        comparison.update(pixels, counted, slice(0, self.height))
        return min(map(comparison.score, comparison.pyramids))

    def variance(
        self, channel: int, scale: int, rows: slice, has_border: bool = False
    ) -> np.ndarray:
        """The variance around each pixel in some rows of a plane: the lower, on two grounds.

        The picture's border counts as an edge if it `has_border`, as it does in the score.
        """
        planes = [each[scale][channel % len(each[scale])] for each in self.pyramids.values()]
        (height, stride), top = planes[0].shape, rows.start >> scale
        variance = np.full((-(-rows.stop >> scale) - top, stride), np.inf, np.float32)
        down = _coverage(0 if has_border else height, height)
        across = _coverage(0 if has_border else -(-self.width >> scale), stride)
        for plane in planes:
            _least_variance(plane, top, down, across, _lines(stride), variance)
        return variance

    def empty_pyramids(self, is_opaque: bool) -> dict[float, Pyramid]:
        """Room for a picture of this size, by the grey of each ground."""
        counts = [3 if self.scored[X, 0] or self.scored[B, 0] else 1] + [3] * (SCALES - 2)
        shapes = [
            (count, -(-self.height >> scale), lanes.padded(-(-self.width >> scale)))
            for scale, count in enumerate(counts)
        ]
        grounds = [_LIGHT] if is_opaque else [_DARK, _LIGHT]
        return {grey: tuple(np.empty(shape, np.float32) for shape in shapes) for grey in grounds}

    def convert(self, pixels: np.ndarray, rows: slice, pyramids: dict[float, Pyramid]) -> None:
        """Fill in some rows of a picture's pyramids."""
        pixels = _large_enough(pixels)
        layout = Fixed(pixels.shape[-1]), np.float32(full_scale(pixels.dtype))

        def convert_rows(part: slice) -> None:
            light = np.zeros((3, MACROBLOCK, lanes.padded(self.width, 2 * WIDTH)), np.float32)
            strip = np.ascontiguousarray(pixels[part])
            for grey, pyramid in pyramids.items():
                _convert(strip, *layout, grey, XYB, light, part.start, pyramid)

        self.map_rows(convert_rows, rows)

    def map_rows(self, function: Callable[[slice], object], rows: slice) -> None:
        """Share some rows among the threads, in whole macroblocks."""
        step, stop = lanes.padded(_TASK // self.width + 1, MACROBLOCK), min(rows.stop, self.height)
        map_tasks(function, [slice(y, min(y + step, stop)) for y in range(rows.start, stop, step)])


class Comparison:
    """A picture beside an original. The first update must cover all of it."""

    def __init__(self, reference: Reference, is_opaque: bool) -> None:
        self.reference = reference
        self.pyramids = reference.empty_pyramids(is_opaque and len(reference.pyramids) == 1)
        # For each row of each plane, the sums of the three maps and of their fourth powers.
        shape = reference.height, *_WEIGHTS.shape
        self._sums = {grey: np.zeros(shape) for grey in self.pyramids}

    def original(self, grey: float) -> Pyramid:
        """The original on a ground."""
        return self.reference.pyramids.get(grey) or self.reference.pyramids[_LIGHT]

    def update(self, pixels: np.ndarray, counted: np.ndarray | None, rows: slice) -> None:
        """Take the picture, given the rows in which it or the original has changed."""
        reference = self.reference
        if counted is not None and not counted.all():
            before = to_rgba(reference.pixels)
            pixels = np.where(counted[..., None], to_depth(to_rgba(pixels), before.dtype), before)
        reference.convert(pixels, rows, self.pyramids)

        def compare_rows(part: slice) -> None:
            # The blur carries a change a little beyond its rows.
            margins = _RADIUS * (part.start == rows.start), _RADIUS * (part.stop == rows.stop)
            span = part.start, part.stop, *margins, reference.width
            for grey, pyramid in self.pyramids.items():
                lines, sums = _lines(pyramid[0].shape[2]), self._sums[grey]
                _compare(self.original(grey), pyramid, reference.scored, span, lines, sums)

        reference.map_rows(compare_rows, rows)

    def score(self, grey: float, share: float = 1.0) -> float:
        """SSIMULACRA2 on a ground, or that of a `share` of the picture that has all differences."""
        reference, scales = self.reference, np.arange(SCALES)[:, None]
        areas = (-reference.height >> scales) * (-reference.width >> scales)
        norms = self._sums[grey].sum(axis=0) / (areas * share)
        norms[..., 3:] **= 0.25
        error = np.vdot(reference.weights, norms) * 0.95623826
        curved = error * (2.3267656 + error * (-0.020884521 + error * 6.2484966e-5))
        return float(100 - 10 * curved**0.62763365)


def has_transparency(pixels: np.ndarray) -> bool:
    """Whether any of the pixels ``(..., channels)`` is not opaque."""
    return pixels.shape[-1] % 2 == 0 and bool(pixels[..., -1].min() < full_scale(pixels.dtype))


def _large_enough(pixels: np.ndarray) -> np.ndarray:
    for axis in 0, 1:
        if pixels.shape[axis] < _LEAST_SIDE:
            pixels = pixels.repeat(-(-_LEAST_SIDE // pixels.shape[axis]), axis)
    return pixels


def _lines(stride: int) -> np.ndarray:
    """Scratch rows for `_blur_down`, with a margin of zeros on both sides."""
    return np.zeros((4, stride + 2 * _RADIUS), np.float32)


@functools.lru_cache(64)
def _coverage(length: int, padded: int) -> np.ndarray:
    """The share of the blur that falls within a side of some length, at each place along it."""
    shares = np.ones(padded, np.float32)
    if length:
        shares[:length] = np.convolve(np.ones(length), _TAPS)[_RADIUS:-_RADIUS]
    return shares


@kernel
def _convert(
    pixels: np.ndarray,
    channels: int,
    full: np.float32,
    grey: float,
    space: ColorSpace,
    light: np.ndarray,
    top: int,
    pyramid: Pyramid,
) -> None:
    """Convert rows to all scales."""
    for y in range(0, len(pixels), MACROBLOCK):
        strip = pixels[y : y + MACROBLOCK]
        _over_ground(strip, channels, full, np.float32(grey), light)
        for scale, planes in enumerate(pyramid):
            height, width = -(-len(strip) >> scale), -(-pixels.shape[1] >> scale)
            _store_xyb(light, height, width, space, planes, top + y >> scale)
            _halve(light, height, width)


@inline
def _over_ground(
    pixels: np.ndarray, channels: int, full: np.float32, ground: np.float32, light: np.ndarray
) -> None:
    """Lay pixels on a grey ground, and undo sRGB's gamma."""
    height, width = pixels.shape[:2]
    flat, step = pixels.flat, 1 if channels >= 3 else 0
    for y in range(height):
        for x in range(width):
            at = (y * width + x) * channels
            for channel in range(3):
                # Written so that an opaque colour gives the very same number in any layout.
                value = np.float32(flat[at + channel * step]) / full
                if channels % 2 == 0:
                    value += (ground - value) * (
                        (full - np.float32(flat[at + channels - 1])) / full
                    )
                light[channel, y, x] = value
        for channel in range(3):
            start = (channel * light.shape[1] + y) * light.shape[2]
            for at in range(start, start + width, WIDTH):
                lanes.store(light, at, linear_light(lanes.load(light, at)))


@inline
def _store_xyb(
    light: np.ndarray,
    height: int,
    width: int,
    space: ColorSpace,
    planes: np.ndarray,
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
                if len(planes) == 3 or channel == Y:
                    row = planes[channel % len(planes), top + y]
                    lanes.store(row, x, lanes.where(inside, xyb[channel], 0))


@inline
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
    top: int,
    inside_down: np.ndarray,
    inside_across: np.ndarray,
    lines: np.ndarray,
    least: np.ndarray,
) -> None:
    for y in range(top, top + len(least)):
        _blur_down(plane, plane, y, lines)
        for x in range(0, plane.shape[1], WIDTH):
            scale = 0.5 / (lanes.load(inside_across, x) * inside_down[y])  # the sum is twice it
            mean, square = _blur_across(lines, 0, x) * scale, _blur_across(lines, 1, x) * scale
            variance, row = lanes.maximum(square * 0.5 - mean * mean, 0), least[y - top]
            lanes.store(row, x, lanes.minimum(variance, lanes.load(row, x)))


@kernel
def _compare(
    before: Pyramid,
    after: Pyramid,
    scored: np.ndarray,
    span: tuple[int, ...],
    lines: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Compare some rows of each scored plane, and a margin of its own rows above and below."""
    start, stop, above, below, width = span
    for scale in range(len(before)):
        lines[:] = 0
        first = max((start >> scale) - above, 0)
        end = min(-(-stop >> scale) + below, before[scale].shape[1])
        for channel in range(3):
            plane = channel % len(before[scale])
            old, new = before[scale][plane], after[scale][plane]
            for y in range(first, end if scored[channel, scale] else first):
                _compare_row(old, new, y, -(-width >> scale), lines, sums[y, channel, scale])


@inline
def _compare_row(
    before: np.ndarray, after: np.ndarray, y: int, width: int, lines: np.ndarray, sums: np.ndarray
) -> None:
    """Sum the three maps and their fourth powers."""
    stride = before.shape[1]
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
        sums[kind] = lanes.total(values)


@inline
def _fourth(values: Lanes) -> Lanes:
    return (values * values) * (values * values)
