"""The flat colours that a drawing's pixels came from, and how much of each pixel they cover.

A pixel amid others like it is the core of a fill. Any other is a blend of two colours that have
cores nearby, so the soft edge between black and white is not taken for the drawing's grey. Where
no such blend fits, a line is too thin to have a core, and its strongest pixels become one.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import map_rows
from imgkmeans.imaging.labels import count_labels
from imgkmeans.imaging.small_components import without_specks
from imgkmeans.runtime import inline, kernel

_MOST_COLORS = 62  # a set of them is the bits of one integer

_NO_CORE = 255
_RED, _GREEN, _BLUE = JPEG_LUMA
_CHROMA = 0.3  # its weight beside luma: JPEG keeps it at half the resolution, and smears it
_REACH = 3  # pixels, within which a core is nearby

# In 8-bit levels.
_CALM = 14.0  # between a core and each of its neighbours
_LEAST_MISFIT = 4.0  # of a pixel that shows a thin line, besides the noise

_NOISES = 4.0  # so many times the noise is no longer noise
_STRONGEST = 0.8  # of the greatest misfit beside it, for a pixel to be a thin line's core
_FAINTEST = 0.2  # the least share of a pixel at which a hairline is followed
_SPECK, _SPECK_PER_NOISE = 2, 2.0  # pixels of the smallest shape, and more per level of noise
_SPREAD = 2.0  # pixels by which a border moves, if the noise is as great as its contrast
_LEAST_FLAT = 0.4  # of the pixels in cores; fewer make a photo
_SAMPLES = 1 << 16  # pixels that the colours of fills are taken from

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
    colors: NDArray[np.float64]  # by label, as `_locate` gives them
    cores: NDArray[np.uint8]  # a core's label, or else `_NO_CORE`
    misfits: NDArray[np.uint8]  # the levels by which each pixel differs from its blend
    blends: Blends
    noise: float  # the typical misfit along edges

    @property
    def threshold(self) -> float:
        """The misfit beyond which a pixel is not explained."""
        return _LEAST_MISFIT + _NOISES * self.noise

    def explained(self) -> float:
        """The share of the pixels that are close to their blends."""
        return np.count_nonzero(self.misfits <= int(min(self.threshold, _CALM))) / self.misfits.size

    def labels(self) -> NDArray[np.int32]:
        """Each pixel's main colour, but with hairlines unbroken and without specks."""
        labels = self.blends.firsts.astype(np.int32)
        if not self.blends.shares.any():  # with hard edges, each pixel is meant
            return labels
        map_rows(partial(_follow_hairlines, self.blends, labels), labels.shape)
        _join_diagonals(self.blends, labels)
        return without_specks(labels, self.colors, round(_SPECK + _SPECK_PER_NOISE * self.noise))

    def better_entries(self) -> NDArray[np.uint8]:
        """The entries moved to the middle of their fills, and the colours of unexplained fills."""
        entries, least = self.entries.copy(), _SPECK + _SPECK_PER_NOISE * self.noise
        is_missed = (self.misfits > int(self.threshold)) & (self.cores != _NO_CORE)
        sample = slice(None, None, 1 + self.cores.size // _SAMPLES)
        cores, pixels = self.cores.reshape(-1)[sample], self.pixels.reshape(-1, 4)
        for label in np.flatnonzero(count_labels(cores, 256)[: len(entries)] > least):
            middle = np.quantile(pixels[sample][cores == label], 0.5, axis=0, method="lower")
            if self.noise and entries[label, 3] and np.abs(middle - 1.0 * entries[label]).max() > 2:
                entries[label] = middle
        if not is_missed.any():
            return entries
        fills = find_components(is_missed)
        owners, missed = fills.paint()[is_missed], self.pixels[is_missed]
        for fill in np.argsort(-fills.sizes[1:], kind="stable")[:_MOST_COLORS] + 1:
            if fills.sizes[fill] > least and len(entries) < _MOST_COLORS:
                own = missed[owners == fill]
                own = own[:: 1 + len(own) // _SAMPLES]
                middle = own[np.abs(own - np.median(own, axis=0)).sum(1).argmin()]
                gaps = np.linalg.norm(_located(entries) - _located(middle[None]), axis=1)
                if gaps.min() > self.threshold:
                    entries = np.vstack([entries, middle])
        return entries


def unmix(pixels: NDArray[np.uint8], entries: NDArray[np.uint8]) -> Unmixed | None:
    """Explain (height, width, 4) pixels by RGBA entries, unless too little of them is flat."""
    if len(entries) > _MOST_COLORS:
        return None
    colors, shape = _located(entries), pixels.shape[:2]
    firsts, seconds, shares, cores, misfits = np.zeros((5, *shape), np.uint8)
    blends = Blends(firsts, seconds, shares, np.empty((len(colors), len(colors))))
    found = Unmixed(pixels, entries, colors, cores, misfits, blends, 0.0)
    for step in _find_nearest, _find_cores:
        map_rows(partial(step, found, pixels.view(np.uint32)[..., 0]), shape)
    is_edge = cores == _NO_CORE
    if np.count_nonzero(~is_edge & (misfits < int(_CALM))) < _LEAST_FLAT * cores.size:
        return None
    for turn in range(3):  # the core of one thin line may show up another beside it
        if turn:
            before = found._replace(cores=found.cores.copy())
            map_rows(partial(_find_thin_cores, before, found.threshold, cores), shape)
            if np.array_equal(cores, before.cores):
                break
        map_rows(partial(_explain, found), shape)
        found = found._replace(noise=float(np.median(misfits[is_edge])) if is_edge.any() else 0.0)
    contrasts = np.linalg.norm(colors[:, None] - colors, axis=2)
    blends.spreads[:] = np.minimum(_SPREAD * (found.noise + 0.2) / (contrasts + 1), 0.3)
    return found


def _located(entries: NDArray[np.uint8]) -> NDArray[np.float64]:
    colors = np.empty(entries.shape)
    _locate_all(entries, colors)
    return colors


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
    (height, width), nearest = found.cores.shape, found.blends.firsts
    for y in range(first, end):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            core = nearest[y, x]
            for near in (y, max(x - 1, 0)), (y, min(x + 1, width - 1)), (above, x), (below, x):
                if words[near] != words[y, x] and (
                    nearest[near] != core
                    or _squared_distance(_locate(found.pixels[near]), _locate(found.pixels[y, x]))
                    > _CALM**2
                ):
                    core = _NO_CORE
            found.cores[y, x] = core


@inline
def _nearby(cores: NDArray, x: int, y: int, reach: int) -> int:
    """The set of labels that have a core within reach."""
    labels = 0
    for row in range(max(y - reach, 0), min(y + reach + 1, len(cores))):
        for core in cores[row, max(x - reach, 0) : x + reach + 1]:
            labels |= (core != _NO_CORE) << (core & 63)
    return labels


@kernel
def _best_blend(
    color: Color, colors: NDArray, firsts: int, seconds: int, favored: int, slack: float
) -> tuple[int, int, float, float]:
    """A label of each set, the second one's share, and the misfit of their blend.

    Each label that is not `favored` must fit better by `slack`, and so must a smaller share of it.
    """
    best, least = (0, 0, 0.0, 0.0), math.inf
    for first in range(len(colors)):
        for second in range(len(colors) * (firsts >> first & 1)):
            if seconds >> second & 1:
                start, end = colors[first], colors[second]
                along, span = 0.0, 1e-9
                for axis in range(4):
                    along += (color[axis] - start[axis]) * (end[axis] - start[axis])
                    span += (end[axis] - start[axis]) ** 2
                share = min(max(along / span, 0.0), 1.0)
                squared = _squared_distance(color, start) - share * (2 * along - share * span)
                misfit = math.sqrt(max(squared, 0.0))
                cost = misfit + slack * (
                    (~favored >> first & 1) * (1 + share) + (~favored >> second & 1) * (2 - share)
                )
                if cost < least:
                    best, least = (first, second, share, misfit), cost
    return best


@kernel
def _explain(found: Unmixed, first: int, end: int) -> None:
    """Make each pixel that is no core the best blend of the colours nearby."""
    firsts, seconds, shares, _ = found.blends
    for y in range(first, end):
        for x in range(firsts.shape[1]):
            if found.cores[y, x] == _NO_CORE or shares[y, x] or found.misfits[y, x] > _LEAST_MISFIT:
                labels, closest = (
                    _nearby(found.cores, x, y, _REACH) or -1,
                    _nearby(found.cores, x, y, 1),
                )
                color, slack = _locate(found.pixels[y, x]), 0.5 + found.noise / 2
                one, other, share, misfit = _best_blend(
                    color, found.colors, labels, labels, closest, slack
                )
                firsts[y, x], seconds[y, x] = (other, one) if share > 0.5 else (one, other)
                shares[y, x] = 255 * min(share, 1 - share) + 0.5
                found.misfits[y, x] = min(misfit + 0.5, 255)


@kernel
def _find_thin_cores(
    found: Unmixed, threshold: float, cores: NDArray, first: int, end: int
) -> None:
    """Make cores of the worst misfits, where a colour from further away explains them."""
    for y in range(first, end):
        for x in range(cores.shape[1]):
            misfit = found.misfits[y, x]
            if misfit <= threshold or cores[y, x] != _NO_CORE:
                continue
            worst = misfit
            for row in range(max(y - 1, 0), min(y + 2, len(cores))):
                for other in found.misfits[row, max(x - 1, 0) : x + 2]:
                    worst = max(worst, other)
            if misfit >= _STRONGEST * worst:
                labels, color = _nearby(found.cores, x, y, _REACH), _locate(found.pixels[y, x])
                blend = _best_blend(
                    color, found.colors, labels or -1, ~labels, labels, 1 + found.noise
                )
                if blend[3] < misfit / 3:
                    cores[y, x] = blend[1]


@kernel
def _follow_hairlines(blends: Blends, labels: NDArray, first: int, end: int) -> None:
    """Give a pixel to its lesser colour if that runs through it as a line thinner than a pixel."""
    for y in range(max(first, 1), min(end, len(labels) - 1)):
        for x in range(1, labels.shape[1] - 1):
            share, ink = blends.shares[y, x] / 255, blends.seconds[y, x]
            if share and share > _FAINTEST + blends.spreads[blends.firsts[y, x], ink]:
                for dx, dy in (1, 0), (0, 1):
                    before = share_of(blends, (x - dx, y - dy), ink)
                    after = share_of(blends, (x + dx, y + dy), ink)
                    if before <= share >= after and min(before, after) < share / 2:
                        labels[y, x] = ink


@kernel
def _join_diagonals(blends: Blends, labels: NDArray) -> None:
    """Where a thin line's pixels touch only at a corner, add the one between that has most of it."""
    for y in range(len(labels) - 1):
        for x in range(labels.shape[1] - 1):
            one, other = labels[y, x], labels[y, x + 1]
            if one != other and labels[y + 1, x + 1] == one and labels[y + 1, x] == other:
                lead = 0
                for row in range(max(y - 1, 0), min(y + 3, len(labels))):
                    for label in labels[row, max(x - 1, 0) : x + 3]:
                        lead += int(label == one) - int(label == other)
                ink, upper, lower = (one, x + 1, x) if lead < 0 else (other, x, x + 1)
                above, below = (
                    share_of(blends, (upper, y), ink),
                    share_of(blends, (lower, y + 1), ink),
                )
                if above + below > 0:
                    labels[(y, upper) if above > below else (y + 1, lower)] = ink
