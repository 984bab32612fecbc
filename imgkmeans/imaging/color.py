"""sRGB to the colour spaces that clustering works in, and back.

Every space takes the same steps with its own numbers: undo sRGB's gamma, apply a matrix, take a
cube root, and apply another matrix. Colours come out as ``(3, n)``, a row for each channel, which
is what vector code reads fastest.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from imgkmeans.imaging.depth import full_scale
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_UNCHANGED, _CUBE_ROOT, _CUBE_ROOT_WITH_TOE = range(3)
_TOE = 6 / 29  # below this, CIELAB's cube root gives way to a straight line
_BLOCK = 1 << 16
LUMA = 0.2126, 0.7152, 0.0722  # ITU-R BT.709
JPEG_LUMA = 0.299, 0.587, 0.114  # ITU-R BT.601
# A polynomial for s ** 0.8, highest power first. From 0.3 to 1 it errs by a few parts in a million.
_POWER_SERIES = (
    -0.11897054,
    0.5561243,
    -1.11835667,
    1.29256512,
    -1.02849011,
    1.38569729,
    0.03143062,
)


class ColorSpace(NamedTuple):
    """Two affine maps, each 3 rows of 3 weights and an offset, and the curve between them."""

    curve: int
    maps: np.ndarray


def _space(curve: int, before: ArrayLike, after: ArrayLike, offsets: ArrayLike = 0.0) -> ColorSpace:
    maps = np.zeros((2, 3, 4), np.float32)
    maps[0, :, :3], maps[1, :, :3], maps[1, :, 3] = before, after, offsets
    return ColorSpace(curve, maps)


_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
SPACES = {
    # Björn Ottosson, "A perceptual color space for image processing", 2020. L runs from 0 to 1.
    "oklab": _space(
        _CUBE_ROOT,
        [
            [0.4122214708, 0.5363325363, 0.0514459929],
            [0.2119034982, 0.6806995451, 0.1073969566],
            [0.0883024619, 0.2817188376, 0.6299787005],
        ],
        [
            [0.2104542553, 0.7936177850, -0.0040720468],
            [1.9779984951, -2.4285922050, 0.4505937099],
            [0.0259040371, 0.7827717662, -0.8086757660],
        ],
    ),
    # CIELAB under D65. L runs from 0 to 100.
    "lab": _space(
        _CUBE_ROOT_WITH_TOE,
        _XYZ / _XYZ.sum(1, keepdims=True),
        [[0, 116, 0], [500, -500, 0], [0, 200, -200]],
        [-16, 0, 0],
    ),
    "rgb": _space(_UNCHANGED, np.eye(3), np.eye(3)),
}
# JPEG XL's space as SSIMULACRA2 has it: X, Y and B - Y, scaled and shifted to run from 0 to 1.
_XYB_BIAS = 0.0037930733
XYB = _space(
    _CUBE_ROOT,
    [[0.3, 0.622, 0.078], [0.23, 0.692, 0.078], [0.24342269, 0.20476744, 0.55180987]],
    [[7.0, -7, 0], [0.5, 0.5, 0], [-0.5, -0.5, 1]],
    [0.42, 0.01 - _XYB_BIAS ** (1 / 3), 0.55],
)
XYB.maps[0, :, 3] = _XYB_BIAS


def to_space(pixels: np.ndarray, space: ColorSpace) -> np.ndarray:
    """Convert sRGB pixels ``(..., channels)``, grey or colour, to float32 ``(3, ...)``.

    An alpha channel is ignored.
    """
    rows = np.ascontiguousarray(pixels).reshape(-1, pixels.shape[-1])
    colors = np.empty((3, len(rows)), np.float32)
    channels, scale = Fixed(rows.shape[1]), np.float32(1 / full_scale(rows.dtype))

    def convert_block(block: slice) -> None:
        scratch = np.zeros((3, 64 * WIDTH), np.float32)
        _to_space(rows[block], channels, scale, space, scratch, colors, block.start)

    map_blocks(convert_block, len(rows), _BLOCK)
    return colors.reshape(3, *pixels.shape[:-1])


def from_space(colors: np.ndarray, space: ColorSpace) -> np.ndarray:
    """Convert a few colours ``(n, 3)`` back to sRGB floats, clipped to 0..1."""
    if space.curve == _UNCHANGED:
        return colors.clip(0, 1)
    srgb, inverses = np.empty(colors.shape), _inverses(space.maps.tobytes())
    _from_space(colors.astype(float, order="C"), space.curve, inverses, srgb)
    return srgb


@functools.cache
def _inverses(maps: bytes) -> np.ndarray:
    square = np.tile(np.eye(4), (2, 1, 1))
    square[:, :3] = np.frombuffer(maps, np.float32).reshape(2, 3, 4)
    return np.linalg.inv(square)


def to_linear(values: np.ndarray) -> np.ndarray:
    """Undo sRGB's gamma for a few floats in 0..1."""
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


def to_gray(pixels: np.ndarray, bands: int, is_color: bool) -> np.ndarray:
    """The `intensity` of a colour or grey image; of any other, its bands' mean as float64."""
    if is_color or bands == 1:
        return intensity(pixels if is_color else pixels[..., :1])
    with np.errstate(invalid="ignore", over="ignore"):
        return pixels[..., :bands].mean(-1, float)


def intensity(pixels: np.ndarray) -> np.ndarray:
    """The luma of pixels ``(..., channels)``, as float32 in the pixels' own units."""
    if pixels.shape[-1] < 3:
        return pixels[..., 0].astype(np.float32)
    rows = np.ascontiguousarray(pixels).reshape(-1, pixels.shape[-1])
    luma, channels = np.empty(len(rows), np.float32), Fixed(rows.shape[1])
    map_blocks(lambda block: _luma(rows[block], channels, luma[block]), len(rows), 8 * _BLOCK)
    return luma.reshape(pixels.shape[:-1])


@inline
def unpack(pixels: np.ndarray, channels: int, scale: np.float32, colors: np.ndarray) -> None:
    """Spread pixels ``(n, channels)`` over three rows of floats in 0..1."""
    flat = pixels.flat
    step = 1 if channels >= 3 else 0
    for pixel in range(len(pixels)):
        for channel in range(3):
            colors[channel, pixel] = np.float32(flat[pixel * channels + channel * step]) * scale


@inline
def convert(red: Lanes, green: Lanes, blue: Lanes, space: ColorSpace) -> tuple[Lanes, Lanes, Lanes]:
    """Convert sixteen sRGB colours in 0..1 to a space other than "rgb"."""
    return convert_light(linear_light(red), linear_light(green), linear_light(blue), space)


@inline
def convert_light(
    red: Lanes, green: Lanes, blue: Lanes, space: ColorSpace
) -> tuple[Lanes, Lanes, Lanes]:
    """Convert sixteen colours in linear light to a space other than "rgb"."""
    x, y, z = _mix(red, green, blue, space.maps[0])
    curve = space.curve
    return _mix(_compress(x, curve), _compress(y, curve), _compress(z, curve), space.maps[1])


@kernel
def convert_rows(colors: np.ndarray, start: int, count: int, space: ColorSpace) -> None:
    """Convert in place `count` sRGB colours in three padded rows, from a flat position on."""
    if space.curve == _UNCHANGED:
        return
    # These are the steps of `convert`. As short loops, the processor can overlap their iterations.
    stride, curve = colors.shape[1], space.curve
    for channel in range(3):
        for at in range(start + channel * stride, start + channel * stride + count, WIDTH):
            lanes.store(colors, at, linear_light(lanes.load(colors, at)))
    _mix_rows(colors, start, count, space.maps[0])
    for channel in range(3):
        for at in range(start + channel * stride, start + channel * stride + count, WIDTH):
            lanes.store(colors, at, _compress(lanes.load(colors, at), curve))
    _mix_rows(colors, start, count, space.maps[1])


@inline
def _mix_rows(colors: np.ndarray, start: int, count: int, weights: np.ndarray) -> None:
    stride = colors.shape[1]
    for at in range(start, start + count, WIDTH):
        x, y = lanes.load(colors, at), lanes.load(colors, at + stride)
        mixed = _mix(x, y, lanes.load(colors, at + 2 * stride), weights)
        for channel in range(3):
            lanes.store(colors, at + channel * stride, mixed[channel])


@kernel
def _to_space(
    pixels: np.ndarray,
    channels: int,
    scale: np.float32,
    space: ColorSpace,
    scratch: np.ndarray,
    colors: np.ndarray,
    offset: int,
) -> None:
    for start in range(0, len(pixels), scratch.shape[1]):
        run = pixels[start : start + scratch.shape[1]]
        unpack(run, channels, scale, scratch)
        convert_rows(scratch, 0, len(run), space)
        for channel in range(3):
            row = colors[channel, offset + start :]
            for pixel in range(len(run)):
                row[pixel] = scratch[channel, pixel]


@kernel
def _from_space(colors: np.ndarray, curve: int, inverses: np.ndarray, srgb: np.ndarray) -> None:
    for row in range(len(colors)):
        x, y, z = _mix(colors[row, 0], colors[row, 1], colors[row, 2], inverses[1])
        lights = _mix(_expand(x, curve), _expand(y, curve), _expand(z, curve), inverses[0])
        for channel, light in enumerate(lights):
            encoded = 1.055 * light ** (1 / 2.4) - 0.055 if light > 0.0031308 else 12.92 * light
            srgb[row, channel] = min(max(encoded, 0.0), 1.0)


@kernel
def _luma(pixels: np.ndarray, channels: int, luma: np.ndarray) -> None:
    flat = pixels.flat
    for pixel in range(len(pixels)):
        # Working with differences from green lets a grey pixel keep its exact value.
        green = np.float32(flat[pixel * channels + 1])
        red = np.float32(flat[pixel * channels]) - green
        blue = np.float32(flat[pixel * channels + 2]) - green
        luma[pixel] = green + np.float32(LUMA[0]) * red + np.float32(LUMA[2]) * blue


@inline
def linear_light(encoded: Lanes) -> Lanes:
    """Undo sRGB's gamma. There is no vector ``pow``, so u ** 2.4 is u² · (√u) ** 0.8."""
    base = encoded * (1 / 1.055) + 0.055 / 1.055
    root = lanes.sqrt(base)
    power = lanes.splat(np.float32(_POWER_SERIES[0]))
    for coefficient in _POWER_SERIES[1:]:
        power = power * root + coefficient
    return lanes.where(encoded > 0.04045, base * base * power, encoded * (1 / 12.92))


@inline
def _compress(light: Lanes, curve: int) -> Lanes:
    """The cube root. Dividing the float's exponent by 3 gives a first guess at its reciprocal."""
    light = lanes.maximum(light, 0)  # colours from a very wide gamut can come out negative
    third = lanes.convert(lanes.reinterpret(light, np.int32), np.float32) * (1 / 3)
    guess = lanes.reinterpret(0x54A21D2A - lanes.convert(third, np.int32), np.float32)
    for _ in range(2):  # each step triples the correct digits
        error = 1 - light * guess * (guess * guess)
        guess += guess * error * (1 / 3 + error * (2 / 9))
    root = light * guess * guess
    if curve == _CUBE_ROOT_WITH_TOE:
        return lanes.where(root > _TOE, root, light * (1 / (3 * _TOE**2)) + 4 / 29)
    return root


@inline
def _expand(root: float, curve: int) -> float:
    """The inverse of `_compress`."""
    is_toe = curve == _CUBE_ROOT_WITH_TOE and root <= _TOE
    return 3 * _TOE**2 * (root - 4 / 29) if is_toe else root * root * root


@inline
def _mix(x: Lanes, y: Lanes, z: Lanes, weights: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    return (
        weights[0, 3] + x * weights[0, 0] + y * weights[0, 1] + z * weights[0, 2],
        weights[1, 3] + x * weights[1, 0] + y * weights[1, 1] + z * weights[1, 2],
        weights[2, 3] + x * weights[2, 0] + y * weights[2, 1] + z * weights[2, 2],
    )
