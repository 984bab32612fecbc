"""A drawing's pixels as blends of flat colours: which two each mixes, and in what shares.

A pixel whose neighbours are all like it is a core: part of the inside of a fill. Any other pixel is
a blend of two colours that have cores nearby, so the soft edge between black and white is not taken
for a grey that the drawing has elsewhere. Where no such blend fits, there is a line too thin to
have cores, and its purest pixels are made cores.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.blends import project
from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.filters import dilate, map_rows
from imgkmeans.imaging.small_components import without_specks
from imgkmeans.runtime import inline, kernel, map_blocks

MOST_COLORS = 62  # so that a set of labels fits in the bits of one integer
NO_CORE = 255

_RED, _GREEN, _BLUE = JPEG_LUMA
_CHROMA = 0.3  # its weight beside luma: JPEG keeps it at half the resolution, and smears it
_REACHES = 3, 8  # pixels within which a core counts as nearby, for sharp and for blurred edges
_LEAST_FLAT = 0.4  # the share of the pixels that must be cores; with fewer, the picture is a photo
_BLOCK_PIXELS = 1 << 13

# In 8-bit levels. A pixel's misfit is its distance from its best blend.
_CALM = 14  # the most that a core differs from each of its neighbours
LEAST_MISFIT = 4  # less is rounding

_NOISES = 3.0  # a misfit of this many times the noise is too large to be noise
_RINGING = 0.12  # the share by which JPEG may overshoot a thin line's colour
STRONGEST = 0.8  # a thin line's core has at least this share of the greatest misfit around it
_FAINTEST, _FULL = 0.2, 0.8  # the least and the greatest share of a pixel that a hairline covers
# A border's spread is the number of pixels by which it may be misplaced.
_SPREAD = 2.0  # where the noise is as strong as the border's contrast
_BLUR_SPREAD, _MOST_SPREAD = 0.04, 0.3  # the first is added for each pixel of blur
# A speck is both small and weak, so that the dot on an i is none. Its strength is its contrast
# times the root of its area. Each bound is a value for a clean picture and an increase per level of
# noise.
_SPECK_PIXELS, _SPECK_STRENGTH = (2, 2), (200, 30)

Color = tuple[float, float, float, float]


class Blends(NamedTuple):
    """Each pixel as a mix of two labels."""

    firsts: NDArray[np.uint8]
    seconds: NDArray[np.uint8]
    shares: NDArray[np.uint8]  # of the second, in 255ths and at most half
    spreads: NDArray[np.float64]  # by two labels: the pixels by which noise moves their border


class Unmixed(NamedTuple):
    """A picture explained by flat colours."""

    pixels: NDArray[np.uint8]  # (height, width, 4)
    entries: NDArray[np.uint8]  # by label
    colors: NDArray[np.float64]  # the entries in the coordinates of `_locate`
    cores: NDArray[np.uint8]  # the label of a fill's core, or else `NO_CORE`
    misfits: NDArray[np.uint8]  # the levels by which each pixel differs from its blend
    blends: Blends
    mixed: NDArray[np.intp]  # the flat positions of the pixels that may be blends
    noise: float  # in levels, along edges
    reach: int  # in pixels, within which a core is nearby

    @property
    def threshold(self) -> int:
        """The misfit beyond which a pixel is not explained."""
        return int(LEAST_MISFIT + _NOISES * self.noise)

    @property
    def is_sharp(self) -> bool:
        """Whether the edges are no softer than antialiasing leaves them."""
        return self.reach <= _REACHES[0] + 1

    def explained(self, within: int = _CALM) -> float:
        """The share of the pixels that are within so many levels of their blends."""
        return np.count_nonzero(self.misfits <= within) / self.misfits.size

    def labels(self) -> NDArray[np.int32]:
        """Each pixel's main colour, but with hairlines unbroken and without specks."""
        labels = self.blends.firsts.astype(np.int32)
        if not self.blends.shares.any():  # in pixel art, even a single pixel is intended
            return labels
        self.on_mixed(partial(_follow_hairlines, self.blends, (self.reach - 1) // 2, labels))
        _join_diagonals(self.blends, labels, self.mixed)
        size, strength = (a + b * self.noise for a, b in (_SPECK_PIXELS, _SPECK_STRENGTH))
        return without_specks(labels, self.colors, round(size), strength)

    def on_mixed(self, function: Callable[[NDArray[np.intp]], None]) -> None:
        """Call a function on blocks of `mixed`, in parallel."""
        map_blocks(lambda block: function(self.mixed[block]), len(self.mixed), _BLOCK_PIXELS)


def unmix(pixels: NDArray[np.uint8], entries: NDArray[np.uint8]) -> Unmixed | None:
    """Explain (height, width, 4) pixels by RGBA entries, unless too little of them is flat."""
    if len(entries) > MOST_COLORS:
        return None
    colors, shape = np.empty(entries.shape), pixels.shape[:2]
    _locate_all(entries, colors)
    firsts, seconds, shares, cores, misfits = np.zeros((5, *shape), np.uint8)
    blends = Blends(firsts, seconds, shares, np.empty((len(colors), len(colors))))
    found = Unmixed(pixels, entries, colors, cores, misfits, blends, np.empty(0, np.intp), 0.0, 0)
    for step in _find_nearest, _find_cores:
        map_rows(partial(step, found, pixels.view(np.uint32).reshape(shape)), shape)
    is_edge = cores == NO_CORE
    if np.count_nonzero(is_edge | (misfits > _CALM)) > (1 - _LEAST_FLAT) * cores.size:
        return None
    mixed, edges = np.flatnonzero(is_edge | (misfits > LEAST_MISFIT)), np.flatnonzero(is_edge)
    rims = np.flatnonzero(dilate(is_edge, 1) & ~is_edge)
    grain, width = _grain(pixels, rims[cores.take(rims) > 0]), 2 * len(edges) / (len(rims) + 1)
    found = found._replace(mixed=mixed, noise=grain, reach=int(np.clip(width + 1, *_REACHES)))
    for turn in range(3):  # explaining one thin line may reveal another beside it
        if turn:
            more = found.cores.copy()
            found.on_mixed(partial(_find_thin_cores, found, found.threshold, more))
            if np.array_equal(more, found.cores):
                break
            found = found._replace(cores=more)
        found.on_mixed(partial(_explain, found))
        # A missing colour also makes edges fit badly, so the noise may not be far above the grain.
        noise = np.clip(_median(misfits.take(edges)), grain, grain + LEAST_MISFIT)
        found = found._replace(noise=float(noise))
    contrasts = np.linalg.norm(colors[:, None] - colors, axis=2)
    spreads = _SPREAD * found.noise / (contrasts + 1) + _BLUR_SPREAD * max(width - _REACHES[0], 0)
    blends.spreads[:] = np.minimum(spreads + 0.5 / (contrasts + 1), _MOST_SPREAD)
    return found._replace(cores=cores)


def _grain(pixels: NDArray[np.uint8], rims: NDArray[np.intp]) -> float:
    """The noise beside edges: the median step in green from a core there to the next pixel."""
    here, there = (pixels.take(4 * at + 1, mode="clip") for at in (rims, rims + 1))
    return _median(np.abs(here.astype(int) - there))


def _median(levels: NDArray) -> float:
    return float(np.median(levels)) if len(levels) else 0.0


@inline
def share_of(blends: Blends, pixel: tuple[int, int], label: int) -> float:
    """How much of the pixel at (x, y) a label covers."""
    x, y = pixel
    share = blends.shares[y, x] / 255
    return (1 - share) * (blends.firsts[y, x] == label) + share * (blends.seconds[y, x] == label)


@inline
def _locate(rgba: NDArray) -> Color:
    """Premultiplied luma and chroma, and alpha, in all of which blends are straight lines."""
    luma, opacity = _RED * rgba[0] + _GREEN * rgba[1] + _BLUE * rgba[2], rgba[3] / 255
    blue, red = _CHROMA * (rgba[2] - luma), _CHROMA * (rgba[0] - luma)
    return luma * opacity, blue * opacity, red * opacity, 255 * opacity


@kernel
def _locate_all(entries: NDArray, out: NDArray) -> None:
    for label in range(len(entries)):
        for axis, value in enumerate(_locate(entries[label])):
            out[label, axis] = value


@inline
def _squared_distance(color: Color, other: Color | NDArray) -> float:
    squared = 0.0
    for axis in range(4):
        squared += (color[axis] - other[axis]) ** 2
    return squared


@kernel
def _find_nearest(found: Unmixed, words: NDArray, first: int, end: int) -> None:
    for y in range(first, end):
        nearest, least = 0, 0.0
        for x in range(words.shape[1]):
            if x == 0 or words[y, x] != words[y, x - 1]:
                color, least = _locate(found.pixels[y, x]), math.inf
                for label in range(len(found.colors)):
                    squared = _squared_distance(color, found.colors[label])
                    if squared < least:
                        nearest, least = label, squared
                least = min(math.sqrt(least) + 0.5, 255)
            found.blends.firsts[y, x], found.misfits[y, x] = nearest, least


@kernel
def _find_cores(found: Unmixed, words: NDArray, first: int, end: int) -> None:
    (height, width), nearest = words.shape, found.blends.firsts
    for y in range(first, end):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            core, word = nearest[y, x], words[y, x]
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            if not word == words[y, left] == words[y, right] == words[above, x] == words[below, x]:
                color = _locate(found.pixels[y, x])
                for near in (y, left), (y, right), (above, x), (below, x):
                    step = _squared_distance(color, _locate(found.pixels[near]))
                    core = core if nearest[near] == core and step <= _CALM**2 else NO_CORE
            found.cores[y, x] = core


@inline
def _around(x: int, y: int, reach: int) -> tuple[slice, slice]:
    return slice(max(y - reach, 0), y + reach + 1), slice(max(x - reach, 0), x + reach + 1)


@inline
def _nearby(cores: NDArray, x: int, y: int, reach: int) -> int:
    """The set of labels that have a core within reach."""
    labels = 0
    for row in range(max(y - reach, 0), min(y + reach + 1, len(cores))):
        for column in range(max(x - reach, 0), min(x + reach + 1, cores.shape[1])):
            labels |= 1 << (cores[np.uint64(row), np.uint64(column)] & 63)
    return labels & ((1 << MOST_COLORS) - 1)  # without the bit of `NO_CORE`


@kernel
def _best_blend(
    color: Color,
    colors: NDArray,
    firsts: int,
    seconds: int,
    favored: int,
    slack: float,
    overshoot: float,
) -> tuple[int, int, float, float]:
    """The best blend of a label from each set: both labels, the second's share, and the misfit.

    A label that is not `favored` is penalised by `slack`, rising to twice that as its share falls.
    """
    best, least = (0, 0, 0.0, 0.0), math.inf
    for first in range(len(colors)):
        lowest = first if firsts == seconds else 0  # each pair once
        for second in range(lowest, len(colors) * (firsts >> first & 1)):
            if seconds >> second & 1:
                share, squared = project(color, colors[first], colors[second], 0.0, 1 + overshoot)
                misfit = math.sqrt(squared)
                doubt = (~favored >> first & 1) * (1 + share)
                doubt += (~favored >> second & 1) * (2 - share)
                if misfit + slack * doubt < least:
                    best, least = (first, second, share, misfit), misfit + slack * doubt
    return best


@kernel
def _explain(found: Unmixed, positions: NDArray) -> None:
    """Make each pixel the best blend of the colours nearby, or of all if no core is near."""
    firsts, seconds, shares, _ = found.blends
    for position in positions:
        y, x = divmod(position, firsts.shape[1])
        labels = _nearby(found.cores, x, y, found.reach) or -1
        beside = _nearby(found.cores, x, y, 1)
        color, slack = _locate(found.pixels[y, x]), (1 + found.noise) / 2
        one, other, share, misfit = _best_blend(
            color, found.colors, labels, labels, beside, slack, 0.0
        )
        firsts[y, x], seconds[y, x] = (other, one) if share > 0.5 else (one, other)
        shares[y, x] = 255 * min(share, 1 - share) + 0.5
        found.misfits[y, x] = min(misfit + 0.5, 255)


@kernel
def _find_thin_cores(found: Unmixed, threshold: int, cores: NDArray, positions: NDArray) -> None:
    """Make cores of the worst misfits, where a colour from further away explains them."""
    for position in positions:
        y, x = divmod(position, cores.shape[1])
        misfit = worst = found.misfits[y, x]
        if misfit <= threshold or cores[y, x] != NO_CORE:
            continue
        for row in found.misfits[_around(x, y, 1)]:
            for other in row:
                worst = max(worst, other)
        if misfit >= STRONGEST * worst:
            labels, color = _nearby(found.cores, x, y, found.reach), _locate(found.pixels[y, x])
            around, slack = _nearby(found.cores, x, y, 2 * found.reach), 1 + found.noise
            is_alone = labels & labels - 1 == 0  # only the ground is near
            ringing = _RINGING * min(found.noise, 1.0) * is_alone
            blend = _best_blend(color, found.colors, labels or -1, ~labels, around, slack, ringing)
            if blend[3] < misfit / 3:
                cores[y, x] = blend[1]


@kernel
def _follow_hairlines(blends: Blends, blur: int, labels: NDArray, positions: NDArray) -> None:
    """Give a pixel to its lesser colour if that runs through it as a faint line.

    On at least one side of such a line, its share falls by half within `blur` pixels.
    """
    height, width = labels.shape
    for position in positions:
        y, x = divmod(position, width)
        share, ink = blends.shares[y, x] / 255, blends.seconds[y, x]
        is_inside = blur <= x < width - blur and blur <= y < height - blur
        if is_inside and share > _FAINTEST + blends.spreads[blends.firsts[y, x], ink] / blur:
            for dx, dy in (1, 0), (0, 1):
                is_peak = max(_on_either_side(blends, x, y, dx, dy, ink)) <= share
                fades = min(_on_either_side(blends, x, y, blur * dx, blur * dy, ink)) < share / 2
                ends = _on_either_side(blends, x, y, blur * dy, blur * dx, ink)
                if is_peak and fades and max(ends) < _FULL:  # or else it is the edge of a fill
                    labels[y, x] = ink


@inline
def _on_either_side(
    blends: Blends, x: int, y: int, dx: int, dy: int, label: int
) -> tuple[float, float]:
    return share_of(blends, (x - dx, y - dy), label), share_of(blends, (x + dx, y + dy), label)


@kernel
def _join_diagonals(blends: Blends, labels: NDArray, positions: NDArray) -> None:
    """Where a thin line's pixels touch only at a corner, add the one between with more of it."""
    height, width = labels.shape
    for position in positions:
        y, x = divmod(position, width)
        if x == width - 1 or y == height - 1:
            continue
        one, other = labels[y, x], labels[y, x + 1]
        if one != other and labels[y + 1, x + 1] == one and labels[y + 1, x] == other:
            lead = 0
            for row in labels[_around(x, y, 2)]:
                for label in row:
                    lead += int(label == one) - int(label == other)
            ink, upper, lower = (one, x + 1, x) if lead < 0 else (other, x, x + 1)
            above, below = share_of(blends, (upper, y), ink), share_of(blends, (lower, y + 1), ink)
            if above + below > 0:
                labels[(y, upper) if above > below else (y + 1, lower)] = ink
