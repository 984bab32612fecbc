"""The distortion that the coders minimise: a weighted squared error, with error diffusion built in.

The eye, like SSIMULACRA2, minds an error less where the picture is busy, and less when its
neighbours err the other way. The weights account for the first. For the second, a pixel's *aim* is
its colour less the errors left above it, and its *error* is its entry less that aim, plus a part of
the error on its left. Where no bits can be saved, the cheapest choice is plain error diffusion.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import XYB, to_space
from imgkmeans.imaging.depth import full_scale
from imgkmeans.quantization.scoring.ssimulacra import MACROBLOCK, B, Y
from imgkmeans.runtime import Fixed, inline, kernel

EXACT = 1e12  # the weight of a value that must not change
ALPHA = 3  # the channel after X, Y and B

# By channel: the root of a squared error's weight, and how much of an error is diffused.
_SCALES = np.sqrt(np.array([0.07, 1.0, 0.15, 0.2], np.float32))
FEEDBACK = np.array([0.87, 0.72, 0.87, 0.72])
# The next pixel takes this share of it. If the next row took more, smooth areas would get streaks.
_ALONG = 0.66
_TAPS = np.outer(FEEDBACK, [_ALONG, *(1 - _ALONG) * np.array([0.45, 0.2, 0.075])]).astype("f4")
_MOST_ERROR = 0.06  # that is passed down: more is a colour that the palette lacks, and speckles
OPAQUE_COORDINATE = float(_SCALES[ALPHA])
_FAR = 100.0  # an offset that keeps an entry from being chosen
_UNSET = np.empty(0)


class Strip(NamedTuple):
    """Some rows of one frame, as the coders' kernels take them. A pass sets the last fields."""

    colors: np.ndarray  # (channels, height, width), as `coordinates` gives them
    weights: np.ndarray  # (3, height, width): of X, Y and B; that of Y is alpha's too, or `EXACT`
    blue_feedback: float  # the share of its usual feedback that B gets
    nearest: np.ndarray = _UNSET  # (height, width): a close entry, and the one for an exact pixel
    multipliers: np.ndarray = _UNSET  # (rows of macroblocks, width)
    top: int = 0  # the first row's place within its macroblock


class Row(NamedTuple):
    """One thread's state while it works down a strip. Arrays have a line for each channel."""

    aims: np.ndarray
    weights: np.ndarray  # in bits per squared error
    carries: np.ndarray  # the share of the error on the left that each pixel inherits
    errors: np.ndarray  # of the row before, with a margin of two
    error_sums: np.ndarray  # (entries, 2, 4): the weighted sums of errors, and the sums of weights
    taps: np.ndarray = _TAPS

    @classmethod
    def empty(cls, channels: int, width: int, entries: int) -> "Row":
        """The state above the first row."""
        aims, weights, carries = np.empty((3, channels, width), np.float32)
        errors = np.zeros((channels, width + 4), np.float32)
        return cls(aims, weights, carries, errors, np.zeros((entries, 2, 4)))


def coordinates(colors: np.ndarray, channels: int) -> np.ndarray:
    """sRGB colours ``(..., 1 to 4)`` as scaled XYB ``(channels, ...)``; with 4, on mid-grey."""
    located = np.empty((channels, *colors.shape[:-1]), np.float32)
    if channels == 4:
        rows = np.ascontiguousarray(colors).reshape(-1, colors.shape[-1])
        colors, full = np.empty((*colors.shape[:-1], 3), np.float32), full_scale(colors.dtype)
        _on_gray(rows, Fixed(rows.shape[1]), np.float32(full), colors.ravel(), located[3].ravel())
    scales = _SCALES[:3].reshape(-1, *[1] * (located.ndim - 1))
    np.multiply(to_space(colors, XYB), scales, out=located[:3])
    return located


def palette_coordinates(entries: np.ndarray, channels: int) -> np.ndarray:
    """The `coordinates` of (k, 4) entries. In an opaque image, only the most opaque can be used."""
    located = coordinates(entries, channels)
    if channels == 3:
        located[B, entries[:, 3] < entries[:, 3].max()] += _FAR
    return located


@kernel
def _on_gray(
    rows: np.ndarray, channels: int, full: np.float32, colors: np.ndarray, alphas: np.ndarray
) -> None:
    flat, half = rows.flat, np.float32(0.5)
    for pixel in range(len(alphas)):
        alpha = np.float32(flat[(pixel + 1) * channels - 1]) / full
        for channel in range(3):
            value = np.float32(flat[pixel * channels + channel * (channels // 4)]) / full
            colors[3 * pixel + channel] = (value - half) * alpha + half
        alphas[pixel] = alpha * np.float32(OPAQUE_COORDINATE)


@inline
def aim_row(
    channels: int, strip: Strip, y: int, columns: np.ndarray, palette: np.ndarray, row: Row
) -> None:
    """Set the aims, weights and carries of some columns of a row."""
    exactness, multipliers = strip.weights[Y, y], strip.multipliers[(strip.top + y) // MACROBLOCK]
    has_exact, last = False, len(exactness) - 1
    for x in range(len(exactness)):
        has_exact |= is_exact(exactness[x])
    for channel in range(channels):
        colors, errors, taps = strip.colors[channel, y], row.errors[channel], row.taps[channel]
        aims, carries, weights = row.aims[channel], row.carries[channel], row.weights[channel]
        own = strip.weights[Y if channel == ALPHA else channel, y]
        feedback = np.float32(strip.blue_feedback if channel == B else 1)
        near, beside, far = feedback * taps[1], feedback * taps[2], feedback * taps[3]
        for x in range(len(aims)):
            above = near * errors[x + 2] + beside * (errors[x + 1] + errors[x + 3])
            aims[x] = colors[x] - above - far * (errors[x] + errors[x + 4])
        for x in range(len(aims)):
            weights[x] = min(own[x] * multipliers[x], np.float32(EXACT / 4))
        carries[:] = feedback * taps[0]
    for x in columns[: len(columns) if has_exact or channels == 4 else 0]:
        # Thin lines and the edges of flat shapes would turn ragged if they took on errors.
        is_edge = is_exact(exactness[max(x - 2, 0)]) or is_exact(exactness[min(x + 2, last)])
        for channel in range(channels):
            color = strip.colors[channel, y, x]
            if is_exact(exactness[x]) or (channel == ALPHA and color >= OPAQUE_COORDINATE):
                row.aims[channel, x] = palette[channel, strip.nearest[y, x]]
                row.carries[channel, x], row.weights[channel, x] = 0, EXACT
            elif is_edge:
                row.aims[channel, x], row.carries[channel, x] = color, 0


@inline
def settle_row(
    channels: int, indices: np.ndarray, columns: np.ndarray, palette: np.ndarray, row: Row
) -> None:
    """Record the errors of the indices chosen for a row, for the next row and for refitting."""
    most = np.float32(_MOST_ERROR)
    row.errors[:] = 0
    for x in columns:
        entry = indices[x]
        for channel in range(channels):
            weight = row.weights[channel, x]
            if not is_exact(weight):
                error = palette[channel, entry] - row.aims[channel, x]
                error += row.carries[channel, x] * row.errors[channel, x + 1]
                row.error_sums[entry, 0, channel] += weight * error
                row.error_sums[entry, 1, channel] += weight
                row.errors[channel, x + 2] = min(max(error, -most), most)


@inline
def is_exact(weight: float) -> bool:
    """Whether a weight is `EXACT`, which float32 rounds."""
    return bool(weight > np.float32(EXACT / 2))
