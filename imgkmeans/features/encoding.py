"""From pixels to the points that are classified: colour, then position, then texture.

Pixels are encoded a short run at a time, so an image's points are never all in memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.features.blocks import TEXTURE_SHIFTS, block_means, block_size, block_texture
from imgkmeans.features.position import Spacing, coordinates
from imgkmeans.imaging.color import JPEG_LUMA, SPACES, ColorSpace, convert
from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

CURVES = "linear", "ycbcr", "hsv", "oklab", "lab"
RUN = 512  # pixels encoded at once: their points stay in the fastest cache
BRIGHTEST = 2.0  # times the fitted white; the gamma curve is accurate this far
_RED_LUMA, _BLUE_LUMA = JPEG_LUMA[0], JPEG_LUMA[2]
_RED_REACH, _BLUE_REACH = 2 * (1 - _RED_LUMA), 2 * (1 - _BLUE_LUMA)
_BLOCK = 1 << 15


class Conversion(NamedTuple):
    """A `Coloring` for one kind of pixel, as kernels take it."""

    offsets: NDArray
    scales: NDArray
    deinterleave: Callable[..., None]
    space: ColorSpace
    weights: NDArray  # none leaves the bands as they are
    convert: Callable[..., None]


@dataclass(frozen=True, eq=False)
class Coloring:
    """Each band becomes ``(value - offset) * scale``.

    Under a curve other than "linear", the three are then taken as sRGB, converted, and multiplied
    by the weights.
    """

    offsets: NDArray[np.float64]
    scales: NDArray[np.float64]
    curve: str = "linear"
    weights: tuple[float, ...] = (1.0, 1.0, 1.0)

    def encode(self, values: NDArray) -> NDArray[np.float32]:
        """The features, (bands, n), of pixels (n, bands)."""
        columns = np.zeros((len(self.offsets), lanes.padded(len(values))), np.float32)
        conversion = self.conversion(np.dtype(float), len(columns))

        def encode_block(block: slice) -> None:
            _encode(np.ascontiguousarray(values[block], float), conversion, columns, block.start)

        map_blocks(encode_block, len(values), _BLOCK)
        return columns[:, : len(values)]

    def decode(self, rows: NDArray) -> NDArray[np.float64] | None:
        """The pixels that have these features (n, bands), if the curve is a straight one."""
        if self.curve == "ycbcr":
            luma, blueness, redness = (rows / self.weights).T
            red, blue = luma + redness * _RED_REACH, luma + blueness * _BLUE_REACH
            green = (luma - red * _RED_LUMA - blue * _BLUE_LUMA) / (1 - _RED_LUMA - _BLUE_LUMA)
            rows = np.array([red, green, blue]).T
        elif self.curve != "linear":
            return None
        return rows / np.where(self.scales, self.scales, np.inf) + self.offsets

    def conversion(self, dtype: np.dtype, channels: int) -> Conversion:
        """Prepare for pixels of a dtype, whose first channels are the bands."""
        precision = np.promote_types(dtype, np.float32)
        return Conversion(
            self.offsets.astype(precision),
            self.scales.astype(precision),
            _deinterleaver(channels),
            SPACES.get(self.curve, SPACES["rgb"]),
            np.array(() if self.curve == "linear" else self.weights, np.float32),
            _converter(_ycbcr if self.curve in ("linear", "ycbcr") else _curved),
        )


class EncodableImage(NamedTuple):
    """An image, or a tile, with all that kernels need to encode any run of its pixels."""

    pixels: NDArray  # (depth, height, width, channels)
    visible: NDArray  # see `mask_rows`
    conversion: Conversion
    axes: int  # how many of the places, from the last, are features
    places: tuple[NDArray, ...]
    texture: NDArray  # (shifts or 0, depth, rows + 2, columns + 2)
    block: int
    dimensions: int


@dataclass(frozen=True, eq=False)
class Encoding:
    """The frozen scaling of every feature.

    There are `axes` positions, times their weight. Texture is left out if its weight is 0.
    """

    coloring: Coloring
    axes: int = 0
    position_weight: float = 0.0
    texture_weight: float = 0.0

    @property
    def bands(self) -> int:
        """How many of an image's channels are used."""
        return len(self.coloring.offsets)

    @property
    def dimensions(self) -> int:
        """How many coordinates a point has."""
        return self.bands + self.axes + (len(TEXTURE_SHIFTS) if self.texture_weight else 0)

    def rescaled(self, gain: float) -> "Encoding":
        """The encoding that gives the same points for pixels `gain` times as large."""
        offsets, scales = self.coloring.offsets * gain, self.coloring.scales / gain
        coloring = replace(self.coloring, offsets=offsets, scales=scales)
        return replace(self, coloring=coloring, texture_weight=self.texture_weight / gain)

    def prepare(
        self, pixels: NDArray, visible: NDArray | None, window: Window, spacing: Spacing
    ) -> EncodableImage:
        """Prepare to encode an image's pixels."""
        block, texture = block_size(window.whole), np.empty((0, 0, 0, 0), np.float32)
        if self.texture_weight:
            grain = block_texture(pixels, self.bands, visible, block) * self.texture_weight
            texture = np.pad(grain.astype(np.float32), [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
        conversion = self.coloring.conversion(pixels.dtype, pixels.shape[-1])
        places, dimensions = self._places(window, spacing, 1), unrolled(self.dimensions)
        return EncodableImage(
            pixels, mask_rows(visible), conversion, self.axes, places, texture, block, dimensions
        )

    def blocks(
        self, image: EncodableImage, window: Window, spacing: Spacing
    ) -> tuple[NDArray, NDArray]:
        """Each block's point, as (dimensions, depth, rows, columns), and whether it is visible."""
        visible = image.visible if len(image.visible) else None
        means, known = block_means(image.pixels, self.bands, visible, image.block)
        points = np.empty((self.dimensions, *known.shape), np.float32)
        colors = self.coloring.encode(means.reshape(known.size, -1))
        points[: self.bands] = colors.reshape(-1, *known.shape)
        if self.axes:
            places = self._places(window, spacing, image.block)
            grids = np.ix_(*[place[:-WIDTH] for place in places])
            for axis, grid in enumerate(grids[-self.axes :], self.bands):
                points[axis] = grid
        if self.texture_weight:
            points[self.bands + self.axes :] = image.texture[..., 1:-1, 1:-1]
        return points, known

    def _places(self, window: Window, spacing: Spacing, block: int) -> tuple[NDArray, ...]:
        if not self.axes:
            return (np.empty(0, np.float32),) * 3
        places = coordinates(window, spacing, block)
        return tuple((place * self.position_weight).astype(np.float32) for place in places)


def encode_rows(image: EncodableImage, rows: slice) -> NDArray[np.float32]:
    """The points, (dimensions, n), of some rows of an image, counted on through its planes."""
    width, dimensions = image.pixels.shape[2], image.dimensions
    points = np.zeros((rows.stop - rows.start, dimensions, width + 2 * WIDTH), np.float32)
    _encode_rows(image, rows.start, points)
    return points[..., :width].swapaxes(0, 1).reshape(dimensions, -1)


@kernel
def encode_run(image: EncodableImage, row: int, start: int, stop: int, columns: NDArray) -> None:
    """Encode one row's pixels from `start`, a multiple of 16, to `stop`."""
    plane, y = divmod(row, image.pixels.shape[1])
    conversion = image.conversion
    conversion.deinterleave(
        image.pixels[plane, y, start:stop], conversion.offsets, conversion.scales, columns, 0
    )
    conversion.convert(columns, 0, stop - start, conversion.space, conversion.weights)
    stride, after = columns.shape[1], len(conversion.offsets) + image.axes
    if image.axes:
        planes, rows, across = image.places
        for at in range(0, stop - start, WIDTH):
            if image.axes == 3:
                lanes.store(columns, (after - 3) * stride + at, lanes.splat(planes[plane]))
            lanes.store(columns, (after - 2) * stride + at, lanes.splat(rows[y]))
            lanes.store(columns, (after - 1) * stride + at, lanes.load(across, start + at))
    for shift in range(len(image.texture)):
        _interpolate(
            image.texture[shift, plane], image.block, y, start, stop, columns[after + shift]
        )


@kernel
def _interpolate(grid: NDArray, block: int, y: int, start: int, stop: int, line: NDArray) -> None:
    """Read a grid of blocks, which has a border of one, along a row that starts with a block."""
    row, past = divmod(y + block // 2, block)
    down, across = np.float32((past + 0.5) / block), np.float32(0.5 + 0.5 / block)
    column, steps = start // block, lanes.convert(lanes.numbers(), np.float32) * (1 / block)
    at = 0
    while at < stop - start:  # each store spills over, and the next one covers that
        left = grid[row, column] + down * (grid[row + 1, column] - grid[row, column])
        right = grid[row, column + 1] + down * (grid[row + 1, column + 1] - grid[row, column + 1])
        lanes.store(line, at, left + (steps + across) * (right - left))
        at += block if at else block // 2
        column, across = column + 1, np.float32(0.5 / block)


@kernel
def _encode_rows(image: EncodableImage, first: int, points: NDArray) -> None:
    for row in range(len(points)):
        encode_run(image, first + row, 0, image.pixels.shape[2], points[row])


@kernel
def _encode(pixels: NDArray, conversion: Conversion, columns: NDArray, first: int) -> None:
    for start in range(0, len(pixels), RUN):
        run = pixels[start : start + RUN]
        conversion.deinterleave(run, conversion.offsets, conversion.scales, columns, first + start)
        conversion.convert(columns, first + start, len(run), conversion.space, conversion.weights)


@cache
def _deinterleaver(channels: int) -> Callable[..., None]:
    """A kernel that scales pixels into a row per band. It vectorises only for a literal stride."""

    @kernel
    def deinterleave(
        pixels: NDArray, offsets: NDArray, scales: NDArray, rows: NDArray, at: int
    ) -> None:
        flat = pixels.flat
        for band in range(len(offsets)):
            line, offset, scale = rows[band, at:], offsets[band], scales[band]
            for pixel in range(len(pixels)):
                line[pixel] = (flat[pixel * channels + band] - offset) * scale

    return deinterleave


@cache
def _converter(curve: Callable[..., tuple[Lanes, Lanes, Lanes]]) -> Callable[..., None]:
    """A kernel that takes three padded rows through a curve, compiled only if it is used."""

    @kernel
    def apply(rows: NDArray, start: int, count: int, space: ColorSpace, weights: NDArray) -> None:
        stride = rows.shape[1]
        for at in range(start, start + count * (len(weights) > 0), WIDTH):
            red, green = lanes.load(rows, at), lanes.load(rows, at + stride)
            color = curve(red, green, lanes.load(rows, at + 2 * stride), space)
            for axis in range(3):
                lanes.store(rows, at + axis * stride, color[axis] * weights[axis])

    return apply


@inline
def _ycbcr(red: Lanes, green: Lanes, blue: Lanes, space: ColorSpace) -> tuple[Lanes, Lanes, Lanes]:
    luma = green + (red - green) * _RED_LUMA + (blue - green) * _BLUE_LUMA
    return luma, (blue - luma) * (1 / _BLUE_REACH), (red - luma) * (1 / _RED_REACH)


@inline
def _curved(red: Lanes, green: Lanes, blue: Lanes, space: ColorSpace) -> tuple[Lanes, Lanes, Lanes]:
    """The colour in the space, or HSV for the space that has no curve of its own."""
    red, green, blue = _in_range(red), _in_range(green), _in_range(blue)
    return convert(red, green, blue, space) if space.curve else _hsv(red, green, blue)


@inline
def _in_range(values: Lanes) -> Lanes:
    return lanes.minimum(lanes.maximum(values, 0), BRIGHTEST)


@inline
def _hsv(red: Lanes, green: Lanes, blue: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Value, then saturation as a radius in the hue's direction, so that red meets itself."""
    value = lanes.maximum(red, lanes.maximum(green, blue))
    chroma = value - lanes.minimum(red, lanes.minimum(green, blue))
    redward, greenward = red - (green + blue) * 0.5, (green - blue) * 0.75**0.5
    length = value * lanes.sqrt(redward * redward + greenward * greenward)
    stretch = lanes.where(length > 0, chroma / length, 0)
    return value, redward * stretch, greenward * stretch
