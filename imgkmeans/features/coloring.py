"""The colour part of a pixel's point: scaled bands, optionally taken through a colour space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.color import JPEG_LUMA, SPACES, ColorSpace, convert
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
    spread: Callable[..., None]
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
            _spreader(channels),
            SPACES.get(self.curve, SPACES["rgb"]),
            np.array(() if self.curve == "linear" else self.weights, np.float32),
            _converter(_ycbcr if self.curve in ("linear", "ycbcr") else _curved),
        )


@kernel
def _encode(pixels: NDArray, conversion: Conversion, columns: NDArray, first: int) -> None:
    for start in range(0, len(pixels), RUN):
        run = pixels[start : start + RUN]
        conversion.spread(run, conversion.offsets, conversion.scales, columns, first + start)
        conversion.convert(columns, first + start, len(run), conversion.space, conversion.weights)


@cache
def _spreader(channels: int) -> Callable[..., None]:
    """A kernel that scales pixels into a row per band. It vectorises only for a literal stride."""

    @kernel
    def spread(pixels: NDArray, offsets: NDArray, scales: NDArray, rows: NDArray, at: int) -> None:
        flat = pixels.flat
        for band in range(len(offsets)):
            line, offset, scale = rows[band, at:], offsets[band], scales[band]
            for pixel in range(len(pixels)):
                line[pixel] = (flat[pixel * channels + band] - offset) * scale

    return spread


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
