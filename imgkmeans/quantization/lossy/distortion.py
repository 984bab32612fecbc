"""What an error costs: how well each pixel's surroundings mask it, and how errors cancel.

The eye, like SSIMULACRA2, minds an error less where the picture is busy, and less when its
neighbours err the other way. So a pixel's *aim* is its colour less the errors left above it, its
*error* is its entry less that aim plus a part of the error on its left, and its cost in bits is
the weighted square of that. With nothing to save, the cheapest choice is error diffusion.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.color import XYB, from_space, to_space
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.imaging.filters import dilate
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.appearance import TRANSLUCENT, opacity
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.ssimulacra import (
    SCALES,
    STABILIZER,
    TILE,
    B,
    Reference,
    Score,
    X,
    Y,
    scales_of,
)
from imgkmeans.runtime import inline, kernel, map_tasks

EXACT = 1e12  # the weight of a value that must not change

# For X, Y, B and alpha: the weight of a squared error, and how much of an error is made up for.
_SCALES = np.sqrt(np.array([0.07, 1.0, 0.15, 0.2], np.float32))
_OPAQUE = float(_SCALES[3]) * (1 - 1e-6)
_FEEDBACK = np.array([0.87, 0.72, 0.87, 0.72])
_ALONG = 0.66  # of that, by the next pixel; if the next row does more, smooth areas get streaks
_TAPS = np.outer(_FEEDBACK, [_ALONG, *(1 - _ALONG) * np.array([0.45, 0.2, 0.075])]).astype("f4")
_MOST_ERROR = 0.06  # passed down; more is a colour that the palette lacks, and would speckle
_FINE_SHARE = 0.45  # of the masking, by the nearest pixels; the rest is by the wider surroundings
# Feedback multiplies an entry's offset, so a whole step toward the aims would overshoot.
_REFIT_STEPS = 2.4 * (1 - _FEEDBACK[:, None])
_SMOOTHNESS_POWER = 16  # of visibility: grain of two levels halves a tile's smoothness
_OUTLINE_HUE = 16  # times the weight of hue beside an exact colour, lest text get a tinted fringe
_MOST_PREPARED = 30_000_000  # pixels: a longer animation is prepared anew for each score
# In a picture of fewer scales, SSIMULACRA2 gives B's fine detail the weights of Y's coarse detail.
# X counts more as well, lest it take on all the noise.
_SMALL_RED_WEIGHT, _SMALL_BLUE_WEIGHT, _SMALL_BLUE_FEEDBACK = 4.0, 25.0, 0.35
_IMPORTANCE = 0.05, 20.0  # the range within which weights and masks count


class Strip(NamedTuple):
    """Rows of one frame, as kernels take them."""

    colors: np.ndarray  # (channels, height, width), as `coordinates` gives them
    weights: np.ndarray  # (height, width): bits per squared error, or `EXACT`
    nearest: np.ndarray  # (height, width): an entry that is close, and right for an exact pixel
    hue_weights: np.ndarray  # (height, width): for X and B, whose errors are masked less
    is_small: bool = False  # whether the score of so small a picture minds blue more


class Row(NamedTuple):
    """One thread's state while it works down a strip. Each array has a row per channel."""

    aims: np.ndarray
    weights: np.ndarray
    carries: np.ndarray  # the part of the error on the left that each pixel inherits
    errors: np.ndarray  # of the row before, with a margin of two
    pulls: np.ndarray  # by entry, the weighted sums of errors, and in a last row of weights
    taps: np.ndarray = _TAPS

    @classmethod
    def empty(cls, channels: int, width: int, entries: int) -> "Row":
        """The state above the first row."""
        aims, weights, carries = np.empty((3, channels, width), np.float32)
        errors = np.zeros((channels, width + 4), np.float32)
        return cls(aims, weights, carries, errors, np.zeros((channels + 1, entries)))


class Original:
    """Frames to be matched: it scores attempts at them, and weighs each pixel's error.

    Parameters
    ----------
    pixels : ndarray of shape (frames, height, width, channels)
    importance : ndarray of shape (frames, height, width) or None
        Pixels of importance 0 are not scored.
    exact : ndarray of shape (n, 4)
        Colours whose pixels keep their nearest entry, as clear pixels do.
    """

    def __init__(
        self, pixels: np.ndarray, importance: np.ndarray | None, exact: np.ndarray
    ) -> None:
        self.pixels, self.importance, self.exact = pixels, importance, exact
        is_short = len(pixels) == 1 or pixels[..., 0].size <= _MOST_PREPARED

        def prepare(frame: np.ndarray) -> tuple[Reference | None, np.ndarray, bool]:
            reference = Reference(frame)
            visibility = _visibility(reference).astype("f4" if is_short else "f2", copy=False)
            return reference if is_short else None, visibility, reference.has_transparency

        # Recordings often stand still. A frame that repeats shares the work on the one before.
        self._repeats = [False, *map(np.array_equal, pixels[1:], pixels[:-1])]
        firsts = np.flatnonzero(np.logical_not(self._repeats))
        prepared = map_tasks(prepare, (pixels[frame] for frame in firsts))
        by_frame = (prepared[at] for at in np.cumsum(np.logical_not(self._repeats)) - 1)
        self._references, self._visibilities, transparent = zip(*by_frame, strict=True)
        self.channels = 3 + any(transparent)

    @cached_property
    def smoothness(self) -> np.ndarray:
        """For each tile, 1 if it is a plain gradient, falling to 0 as soon as it has any detail."""
        height, width = self.pixels.shape[1:3]
        tops, lefts = np.arange(0, height, TILE), np.arange(0, width, TILE)
        least = [
            np.minimum.reduceat(np.minimum.reduceat(each[:height, :width], tops), lefts, axis=1)
            for each in self._visibilities
        ]
        return np.stack(least, dtype=np.float32) ** _SMOOTHNESS_POWER

    def score(self, indices: np.ndarray, entries: np.ndarray) -> Score:
        """The frames' mean score, and the tiles' as (frames, rows, columns)."""

        def score_frame(frame: int) -> Score:
            counted = None if self.importance is None else self.importance[frame] > 0
            reference = self._references[frame] or Reference(self.pixels[frame])
            return reference.score(paint(entries, indices[frame]), counted)

        is_new = [
            not repeats
            or self.importance is not None
            or not np.array_equal(*indices[at - 1 : at + 1])
            for at, repeats in enumerate(self._repeats)
        ]
        scores = map_tasks(score_frame, np.flatnonzero(is_new).tolist())
        return Score.of_frames(scores[at] for at in np.cumsum(is_new) - 1)

    def strip(
        self,
        frame: int,
        rows: slice,
        nearest: np.ndarray,
        strictness: np.ndarray,
        part: slice | None = None,
    ) -> Strip:
        """Part of some rows, given all nearest entries and each tile's bits per squared error."""
        columns = part or slice(self.pixels.shape[2])
        pixels = np.ascontiguousarray(self.pixels[frame, rows, columns])
        by_row = strictness[frame, np.arange(rows.start, rows.stop) // TILE]
        unmasked = by_row.repeat(TILE, axis=1)[:, columns]
        if self.importance is not None:
            unmasked *= np.clip(
                self.importance[frame, rows, columns], *_IMPORTANCE, dtype=np.float32
            )
        visibility = self._visibilities[frame][rows, columns].astype(np.float32, copy=False)
        weights, hue_weights = unmasked * visibility, unmasked * np.sqrt(visibility)
        pinned = np.zeros(weights.shape, np.uint8)
        look_up(pixels, self.exact, np.ones(len(self.exact)), pinned)
        if self.channels == 4:
            pinned |= pixels[..., -1] == 0
        if pinned.any():
            hue_weights[dilate(pinned, 2).view(bool)] *= _OUTLINE_HUE
            weights[pinned.view(bool)] = EXACT
        colors = coordinates(pixels, self.channels)
        nearest = np.ascontiguousarray(nearest[frame, rows, columns])
        is_small = scales_of(self.pixels.shape[1:3]) < SCALES
        return Strip(colors, weights, nearest, hue_weights, is_small)


def _visibility(reference: Reference) -> np.ndarray:
    """How much each pixel's error shows, from 1 in a smooth area toward 0 in a busy one."""
    fine, coarse, coarser = (reference.variance(Y, scale) for scale in (0, 2, 3))
    _unmasked(fine, coarse, coarser)
    return fine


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


def refit(entries: np.ndarray, pulls: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Move each entry that is not fixed toward the aims of the pixels that chose it.

    With the choice of indices, this is entropy-constrained k-means (Chou, Lookabaugh and Gray,
    1989). Opaque and clear entries keep their alpha, and a grey palette stays grey.
    """
    channels = len(pulls) - 1
    steps = _REFIT_STEPS[:channels] * pulls[:-1] / np.maximum(pulls[-1], 1e-9)
    moved = (coordinates(entries, channels) - steps).T / _SCALES[:channels]
    alpha = entries[:, 3:] / full_scale(entries.dtype)
    if channels == 4:
        soft = opacity(entries) == TRANSLUCENT
        alpha[soft] = np.rint(moved[soft, 3:] * 255).clip(1, 254) / 255
    colors = (from_space(moved[:, :3], XYB) - 0.5) / np.maximum(alpha, 1e-6) + 0.5
    if (entries[:, :2] == entries[:, 1:3]).all():
        colors[:] = colors[:, 1:2]
    new = to_depth(np.hstack([colors.clip(0, 1), alpha]), entries.dtype)
    stays = fixed | (pulls[-1] == 0) | (entries[:, 3] == 0)
    return np.where(stays[:, None], entries, new)


@kernel
def _unmasked(fine: np.ndarray, coarse: np.ndarray, coarser: np.ndarray) -> None:
    """Turn the variances of lightness at scales 0, 2 and 3 into visibility, in place of the first.

    SSIM divides an error by the variance; the square root of that spares edges, which mask little.
    """
    half, share = np.float32(STABILIZER / 2), np.float32(_FINE_SHARE)
    for y in range(len(coarse)):
        for x in range(min(coarse.shape[1], 2 * coarser.shape[1])):
            wide = 2 * half / (coarse[y, x] + half) + half / (coarser[y // 2, x // 2] + half)
            coarse[y, x] = wide * (1 - share) / 3
    for y in range(len(fine)):
        row, wider = fine[y], coarse[y // 4]
        for x in range(len(row)):
            row[x] = np.sqrt(share * half / (row[x] + half) + wider[x >> 2])


@inline
def aim_row(channels: int, strip: Strip, y: int, palette: np.ndarray, row: Row) -> None:
    """Set a row's aims, weights and carries. `palette` is the entries' `coordinates`."""
    weights, nearest = strip.weights[y], strip.nearest[y]
    has_exact = False
    for x in range(len(weights)):
        has_exact |= is_exact(weights[x])
    for channel in range(channels):
        colors, errors, taps = strip.colors[channel, y], row.errors[channel], row.taps[channel]
        aims, carries = row.aims[channel], row.carries[channel]
        own = weights if channel % 2 else strip.hue_weights[y]
        gain = feedback = np.float32(1)
        if strip.is_small and channel == X:
            gain = np.float32(_SMALL_RED_WEIGHT)
        elif strip.is_small and channel == B:
            gain, feedback = np.float32(_SMALL_BLUE_WEIGHT), np.float32(_SMALL_BLUE_FEEDBACK)
        for x in range(len(aims)):
            above = taps[1] * errors[x + 2] + taps[2] * (errors[x + 1] + errors[x + 3])
            aims[x] = colors[x] - feedback * (above + taps[3] * (errors[x] + errors[x + 4]))
            carries[x], row.weights[channel, x] = feedback * taps[0], gain * own[x]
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
        entry, weight = indices[x], row.weights[Y, x]
        weight = np.float32(0) if is_exact(weight) else weight
        row.pulls[channels, entry] += weight
        for channel in range(channels):
            error = palette[channel, entry] - row.aims[channel, x]
            error += row.carries[channel, x] * row.errors[channel, x + 1]
            row.pulls[channel, entry] += weight * error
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
