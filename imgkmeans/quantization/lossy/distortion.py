"""What an error costs: how well each pixel's surroundings mask it, and how errors cancel.

The eye, like SSIMULACRA2, minds an error less where the picture is busy, and less when its
neighbours err the other way. So a pixel's *aim* is its colour less the errors left above it, its
*error* is its entry less that aim plus a part of the error on its left, and its cost in bits is
the weighted square of that. With nothing to save, the cheapest choice is error diffusion.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import XYB, to_space
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.filters import dilate
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.quantization.scoring.ssimulacra import TILE, B
from imgkmeans.runtime import inline

Box = tuple[slice, slice]

EXACT = 1e12  # the weight of a value that must not change

# For X, Y, B and alpha: the weight of a squared error, and how much of an error is made up for.
_SCALES = np.sqrt(np.array([0.07, 1.0, 0.15, 0.2], np.float32))
_OPAQUE = float(_SCALES[3]) * (1 - 1e-6)
FEEDBACK = np.array([0.87, 0.72, 0.87, 0.72])
_ALONG = 0.66  # of that, by the next pixel; if the next row does more, smooth areas get streaks
_TAPS = np.outer(FEEDBACK, [_ALONG, *(1 - _ALONG) * np.array([0.45, 0.2, 0.075])]).astype("f4")
_MOST_ERROR = 0.06  # passed down; more is a colour that the palette lacks, and would speckle
_FAR = 100.0  # an offset that keeps an entry from being chosen
_OUTLINE_HUE = 4  # times the weight of hue beside an exact colour, lest text get a tinted fringe
_SMALL_BLUE_FEEDBACK = 0.35  # a small picture's score minds the grain that feedback adds to B
_IMPORTANCE = 0.05, 20.0  # the range within which weights and masks count


class Strip(NamedTuple):
    """Rows of one frame, as kernels take them."""

    colors: np.ndarray  # (channels, height, width), as `coordinates` gives them
    nearest: np.ndarray  # (height, width): an entry that is close, and right for an exact pixel
    weights: np.ndarray  # (height, width): bits per squared error of Y and alpha, or `EXACT`
    red_weights: np.ndarray  # the same for X, whose errors are masked less
    blue_weights: np.ndarray  # the same for B
    blue_feedback: float  # the part of its usual feedback that B gets


class Row(NamedTuple):
    """One thread's state while it works down a strip. Lines have a row per channel."""

    aims: np.ndarray
    weights: np.ndarray
    carries: np.ndarray  # the part of the error on the left that each pixel inherits
    errors: np.ndarray  # of the row before, with a margin of two
    error_sums: np.ndarray  # (entries, 2, 4): the weighted sums of errors, and the sums of weights
    taps: np.ndarray = _TAPS

    @classmethod
    def empty(cls, channels: int, width: int, entries: int) -> "Row":
        """The state above the first row."""
        aims, weights, carries = np.empty((3, channels, width), np.float32)
        errors = np.zeros((channels, width + 4), np.float32)
        return cls(aims, weights, carries, errors, np.zeros((entries, 2, 4)))


def strip_of(
    original: Original, frame: int, box: Box, nearest: np.ndarray, multipliers: np.ndarray
) -> Strip:
    """Part of a frame, given all nearest entries and each tile's bits per squared error."""
    by_row = multipliers[frame, np.arange(box[0].start, box[0].stop) // TILE]
    unmasked = by_row.repeat(TILE, axis=1)[:, box[1]]
    if original.importance is not None:
        unmasked *= np.clip(original.importance[frame][box], *_IMPORTANCE, dtype=np.float32)
    visibility = original.visibilities[frame]
    weights, hue_weights = unmasked * visibility.lightness[box], unmasked * visibility.hue[box]
    pixels = np.ascontiguousarray(original.pixels[frame][box])
    pinned = np.zeros(weights.shape, np.uint8)
    look_up(pixels, original.exact, np.ones(len(original.exact)), pinned)
    if original.channels == 4:
        pinned |= pixels[..., -1] == 0
    if pinned.any():
        hue_weights[dilate(pinned, 2).view(bool)] *= _OUTLINE_HUE
        weights[pinned.view(bool)] = EXACT
    blue_weights, feedback = hue_weights, 1.0
    if visibility.blue is not None:
        blue_weights = hue_weights + unmasked * visibility.blue[box]
        feedback = _SMALL_BLUE_FEEDBACK
    colors = coordinates(original.shown[frame][box], original.channels)
    nearest = np.ascontiguousarray(nearest[frame][box])
    return Strip(colors, nearest, weights, hue_weights, blue_weights, feedback)


def coordinates(colors: np.ndarray, channels: int) -> np.ndarray:
    """sRGB colours ``(..., 1 to 4)`` as scaled XYB ``(channels, ...)``; with 4, over grey."""
    if channels == 3:
        located = to_space(colors, XYB)
    else:
        rgba = to_depth(to_rgba(colors), np.float32)
        alpha = rgba[..., 3]
        located = np.concatenate([to_space((rgba - 0.5) * alpha[..., None] + 0.5, XYB), [alpha]])
    located *= _SCALES[:channels].reshape(-1, *[1] * (located.ndim - 1))
    return located


def palette_coordinates(entries: np.ndarray, channels: int) -> np.ndarray:
    """The `coordinates` of (k, 4) entries. For opaque pixels, only the most opaque lie near."""
    located = coordinates(entries, channels)
    if channels == 3:
        located[B, entries[:, 3] < entries[:, 3].max()] += _FAR
    return located


@inline
def aim_row(channels: int, strip: Strip, y: int, palette: np.ndarray, row: Row) -> None:
    """Set a row's aims, weights and carries. `palette` is from `palette_coordinates`."""
    weights, nearest = strip.weights[y], strip.nearest[y]
    has_exact = False
    for x in range(len(weights)):
        has_exact |= is_exact(weights[x])
    for channel in range(channels):
        colors, errors, taps = strip.colors[channel, y], row.errors[channel], row.taps[channel]
        aims, carries = row.aims[channel], row.carries[channel]
        own = weights if channel % 2 else (strip.red_weights, strip.blue_weights)[channel // 2][y]
        feedback = np.float32(strip.blue_feedback if channel == B else 1)
        for x in range(len(aims)):
            above = taps[1] * errors[x + 2] + taps[2] * (errors[x + 1] + errors[x + 3])
            aims[x] = colors[x] - feedback * (above + taps[3] * (errors[x] + errors[x + 4]))
            carries[x], row.weights[channel, x] = feedback * taps[0], own[x]
        for x in range(len(aims) if has_exact or channel == 3 else 0):
            # Thin lines and the edges of flat shapes would turn ragged if they took on errors.
            if is_exact(weights[max(x - 2, 0)]) or is_exact(weights[min(x + 2, len(aims) - 1)]):
                aims[x], carries[x] = colors[x], 0
            if is_exact(weights[x]) or (channel == 3 and colors[x] >= _OPAQUE):
                aims[x], carries[x] = palette[channel, nearest[x]], 0
                row.weights[channel, x] = EXACT


@inline
def settle_row(channels: int, indices: np.ndarray, palette: np.ndarray, row: Row) -> None:
    """Record the errors of the indices chosen for a row, for the next row and for `refit`."""
    most = np.float32(_MOST_ERROR)
    for x in range(len(indices)):
        entry = indices[x]
        for channel in range(channels):
            error = palette[channel, entry] - row.aims[channel, x]
            error += row.carries[channel, x] * row.errors[channel, x + 1]
            weight = np.float32(0) if is_exact(row.weights[channel, x]) else row.weights[channel, x]
            row.error_sums[entry, 0, channel] += weight * error
            row.error_sums[entry, 1, channel] += weight
            row.errors[channel, x + 2] = min(max(error, -most), most)


@inline
def is_exact(weight: float) -> bool:
    """Whether a weight is `EXACT`, which float32 rounds."""
    return weight > EXACT / 2


@inline
def is_allowed(channels: int, entry: int, x: int, palette: np.ndarray, row: Row) -> bool:
    """Whether an entry leaves as it is whatever must stay exact in a pixel."""
    for channel in range(channels):
        if is_exact(row.weights[channel, x]) and palette[channel, entry] != row.aims[channel, x]:
            return False
    return True
