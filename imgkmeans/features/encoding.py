"""From pixels to the points that are classified: colour, then position, then texture.

Pixels are encoded a short run at a time, so an image's points are never all in memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.features.blocks import TEXTURE_SHIFTS, block_size, block_texture
from imgkmeans.features.position import Spacing, coordinates
from imgkmeans.imaging.color import JPEG_LUMA, SPACES, ColorSpace, convert
from imgkmeans.imaging.interpolation import interpolate_row
from imgkmeans.imaging.resizing import block_means
from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

CURVES = "linear", "ycbcr", "hsv", "oklab", "lab"
RUN = 512  # pixels encoded at once, few enough for their points to stay in the fastest cache
BRIGHTEST = 2.0  # times the fitted white; brighter values are clipped, as the gamma curve would err
_RED_LUMA, _BLUE_LUMA = JPEG_LUMA[0], JPEG_LUMA[2]
_RED_REACH, _BLUE_REACH = 2 * (1 - _RED_LUMA), 2 * (1 - _BLUE_LUMA)
_GREEN_LUMA = 1 - _RED_LUMA - _BLUE_LUMA
_YCBCR_TO_RGB = np.array(
    [
        [1, 1, 1],
        [0, -_BLUE_REACH * _BLUE_LUMA / _GREEN_LUMA, _BLUE_REACH],
        [_RED_REACH, -_RED_REACH * _RED_LUMA / _GREEN_LUMA, 0],
    ]
)
_BLOCK = 1 << 15


class Conversion(NamedTuple):
    """A `Coloring` for one kind of pixel, as kernels take it."""

    channels: int  # compiled in, since reading interleaved pixels vectorises only then
    offsets: NDArray
    scales: NDArray
    curve: Callable[..., tuple[Lanes, Lanes, Lanes]]
    space: ColorSpace
    weights: NDArray  # empty for "linear", where the curve is not applied


@dataclass(frozen=True, eq=False)
class Coloring:
    """How pixels become colour features. Each band first becomes ``(value - offset) * scale``.

    Under a curve other than "linear", the three are then taken as sRGB, converted, and multiplied
    by the weights.
    """

    offsets: NDArray[np.float64]
    scales: NDArray[np.float64]
    curve: str = "linear"
    weights: tuple[float, ...] = (1.0, 1.0, 1.0)

    def encode(self, values: NDArray) -> NDArray[np.float32]:
        """The features, (bands, n), of pixels (n, channels) whose first channels are the bands."""
        columns = np.zeros((len(self.offsets), lanes.padded(len(values))), np.float32)
        conversion = self.conversion(np.dtype(float), values.shape[1])

        def encode_block(block: slice) -> None:
            _encode(np.ascontiguousarray(values[block], float), conversion, columns, block.start)

        map_blocks(encode_block, len(values), _BLOCK)
        return columns[:, : len(values)]

    def decode(self, rows: NDArray) -> NDArray[np.float64] | None:
        """The pixels that have these features (n, bands), or None if the curve is not linear."""
        if self.curve == "ycbcr":
            return (rows / self.weights).dot(_YCBCR_TO_RGB) / self.scales + self.offsets
        if self.curve == "linear":  # a constant band has a scale of 0
            return rows / np.where(self.scales, self.scales, np.inf) + self.offsets
        return None

    def conversion(self, dtype: np.dtype, channels: int) -> Conversion:
        """Prepare for pixels of a dtype, whose first channels are the bands."""
        precision = np.promote_types(dtype, np.float32)
        return Conversion(
            Fixed(channels),
            self.offsets.astype(precision),
            self.scales.astype(precision),
            _ycbcr if self.curve in ("linear", "ycbcr") else _curved,
            SPACES.get(self.curve, SPACES["rgb"]),
            np.array(() if self.curve == "linear" else self.weights, np.float32),
        )


class EncodableImage(NamedTuple):
    """An image, or a tile, with all that kernels need to encode any run of its pixels."""

    pixels: NDArray  # (depth, height, width, channels)
    visible: NDArray  # see `mask_rows`
    conversion: Conversion
    axes: int  # how many coordinates are features: 0, 2 for y and x, or 3
    places: tuple[NDArray, ...]  # the weighted coordinates of the planes, rows and columns
    texture: NDArray  # by block, as (shifts, depth, rows, columns); empty if it is not used
    block: int
    dimensions: int


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a pixel becomes a point. A model keeps this, so that every image is scaled alike.

    The colour is followed by `axes` coordinates, and by the texture unless its weight is 0.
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
            texture = grain.astype(np.float32)
        conversion = self.coloring.conversion(pixels.dtype, pixels.shape[-1])
        places, dimensions = self._places(window, spacing, 1), unrolled(self.dimensions)
        return EncodableImage(
            pixels, mask_rows(visible), conversion, self.axes, places, texture, block, dimensions
        )

    def blocks(self, image: EncodableImage, window: Window, spacing: Spacing) -> EncodableImage:
        """A smaller image, with a pixel for each block that has the block's mean."""
        (depth, height, width, channels), side = image.pixels.shape, image.block
        means = np.empty((depth, -(-height // side), -(-width // side), channels))
        visible = image.visible if len(image.visible) else None
        known = mask_rows(block_means(image.pixels, visible, (1, side, side), means))
        places = self._places(window, spacing, side)
        return image._replace(pixels=means, visible=known, places=places, block=1)

    def _places(self, window: Window, spacing: Spacing, block: int) -> tuple[NDArray, ...]:
        if not self.axes:
            return (np.empty(0, np.float32),) * 3
        places = coordinates(window, spacing, block)
        return tuple((place * self.position_weight).astype(np.float32) for place in places)


def encode_rows(image: EncodableImage, rows: slice) -> NDArray[np.float32]:
    """The points, (dimensions, n), of some rows. In a volume, rows count on through planes."""
    width, dimensions = image.pixels.shape[2], image.dimensions
    points = np.zeros((rows.stop - rows.start, dimensions, width + 2 * WIDTH), np.float32)
    _encode_rows(image, rows.start, points)
    return points[..., :width].swapaxes(0, 1).reshape(dimensions, -1)


@kernel
def encode_run(image: EncodableImage, row: int, start: int, stop: int, columns: NDArray) -> None:
    """Encode one row's pixels from `start`, a multiple of 16, to `stop`."""
    plane, y = divmod(row, image.pixels.shape[1])
    _encode(image.pixels[plane, y, start:stop], image.conversion, columns, 0)
    stride, after = columns.shape[1], len(image.conversion.offsets) + image.axes
    if image.axes:
        planes, rows, across = image.places
        for at in range(0, stop - start, WIDTH):
            if image.axes == 3:
                lanes.store(columns, (after - 3) * stride + at, lanes.splat(planes[plane]))
            lanes.store(columns, (after - 2) * stride + at, lanes.splat(rows[y]))
            lanes.store(columns, (after - 1) * stride + at, lanes.load(across, start + at))
    for shift in range(len(image.texture)):
        grid = image.texture[shift, plane]
        interpolate_row(grid, image.block, y, start, stop, columns[after + shift])


@kernel
def _encode_rows(image: EncodableImage, first: int, points: NDArray) -> None:
    for row in range(len(points)):
        encode_run(image, first + row, 0, image.pixels.shape[2], points[row])


@kernel
def _encode(pixels: NDArray, conversion: Conversion, columns: NDArray, first: int) -> None:
    """Write the colour features of pixels (n, channels) to padded rows, from column `first` on."""
    for start in range(0, len(pixels), RUN):
        run = pixels[start : start + RUN]
        for band in range(len(conversion.offsets)):
            line = columns[band, first + start :]
            offset, scale = conversion.offsets[band], conversion.scales[band]
            for pixel in range(len(run)):
                line[pixel] = (run.flat[pixel * conversion.channels + band] - offset) * scale
        if len(conversion.weights):
            _apply_curve(conversion, columns, first + start, len(run))


@inline
def _apply_curve(conversion: Conversion, columns: NDArray, start: int, count: int) -> None:
    stride = columns.shape[1]
    for at in range(start, start + count, WIDTH):
        red, green = lanes.load(columns, at), lanes.load(columns, at + stride)
        color = conversion.curve(red, green, lanes.load(columns, at + 2 * stride), conversion.space)
        for axis in range(3):
            lanes.store(columns, at + axis * stride, color[axis] * conversion.weights[axis])


@inline
def _ycbcr(red: Lanes, green: Lanes, blue: Lanes, space: ColorSpace) -> tuple[Lanes, Lanes, Lanes]:
    luma = green + (red - green) * _RED_LUMA + (blue - green) * _BLUE_LUMA
    return luma, (blue - luma) * (1 / _BLUE_REACH), (red - luma) * (1 / _RED_REACH)


@inline
def _curved(red: Lanes, green: Lanes, blue: Lanes, space: ColorSpace) -> tuple[Lanes, Lanes, Lanes]:
    """The colour in Oklab or CIELAB, or in HSV if the space is "rgb"."""
    red, green, blue = _in_range(red), _in_range(green), _in_range(blue)
    return convert(red, green, blue, space) if space.curve else _hsv(red, green, blue)


@inline
def _in_range(values: Lanes) -> Lanes:
    return lanes.minimum(lanes.maximum(values, 0), BRIGHTEST)


@inline
def _hsv(red: Lanes, green: Lanes, blue: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Value, then saturation as a radius in the hue's direction, so that hue has no seam at red."""
    value = lanes.maximum(red, lanes.maximum(green, blue))
    chroma = value - lanes.minimum(red, lanes.minimum(green, blue))
    redward, greenward = red - (green + blue) * 0.5, (green - blue) * 0.75**0.5
    length = value * lanes.sqrt(redward * redward + greenward * greenward)
    stretch = lanes.where(length > 0, chroma / length, 0)
    return value, redward * stretch, greenward * stretch
