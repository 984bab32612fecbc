"""Stratified sampling: one pixel from each bin of a coarse histogram, however rare its colour.

Bins start at multiples of their width, a power of two that follows from the range. So the bins of a
tile nest in those of the whole image, and histograms merge exactly. Up to three bands are binned
jointly; more are binned one by one, or noise alone would fill any number of bins.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.runtime import inline, kernel, map_blocks

_BITS = 4  # a band's range is 8 to 16 bins wide
_BINS = (1 << _BITS) + 1
_MOST_JOINT = 3
_STEP, _LARGE_STEP = 4, 8  # between lattice points: narrower objects may be missed
_LARGE_PLANE = 1 << 22
_BLOCK_PIXELS = 1 << 21
_NOWHERE = np.iinfo(np.int64).max


class Bins(NamedTuple):
    """The bins of one or more histograms, numbered on from one to the next."""

    scales: NDArray[np.float64]  # bins per unit of each band
    starts: NDArray[np.float64]
    joint: int  # bands in each histogram
    histograms: int

    @classmethod
    def spanning(cls, ends: NDArray[np.float64]) -> "Bins":
        """The bins from each band's lowest value, in the first row, to its highest."""
        half_spans, bands = ends[1] / 2 - ends[0] / 2, ends.shape[1]
        exponents = np.minimum(_BITS - 1 - np.frexp(half_spans)[1], np.finfo(float).maxexp - 1)
        scales = np.ldexp(1.0 * (half_spans > 0), exponents)
        joint = bands if bands <= _MOST_JOINT else 1
        starts = np.floor(np.where(half_spans > 0, ends[0], 0) * scales)
        return cls(scales, starts, joint, bands // joint)

    @property
    def size(self) -> int:
        """How many bins there are in all."""
        return self.histograms * _BINS**self.joint

    def of(self, values: NDArray) -> NDArray[np.int64]:
        """The bins, (n, histograms), of pixels (n, bands), held to the range."""
        pixels = np.ascontiguousarray(values)
        found = np.empty((len(pixels), self.histograms), np.int64)
        _bin_rows(pixels, self, unrolled(self.joint), found)
        return found

    def merged(self, values: NDArray, counts: NDArray) -> tuple[NDArray, NDArray]:
        """Like `representatives`, for pixels that each stand for counts (n, histograms)."""
        bins, first_pixels = self.of(values), np.full(self.size, _NOWHERE)
        rows, histograms = np.nonzero(counts)
        np.minimum.at(first_pixels, bins[rows, histograms], rows)
        return self.representatives(
            first_pixels, np.bincount(bins.ravel(), counts.ravel(), self.size)
        )

    def representatives(self, first_pixels: NDArray, totals: NDArray) -> tuple[NDArray, NDArray]:
        """The bins' distinct first pixels, ascending, with the totals (n, histograms) of each."""
        filled = np.flatnonzero(totals)
        positions, rows = np.unique(first_pixels[filled], return_inverse=True)
        counts = np.zeros((len(positions), self.histograms))
        counts[rows, filled // _BINS**self.joint] = totals[filled]
        return positions, counts


def scan_lattice(
    pixels: NDArray, bands: int, visible: NDArray | None, window: Window
) -> tuple[NDArray, NDArray, NDArray]:
    """Bin a lattice of pixels; give the `representatives`, at flat positions, and the range."""
    step = _STEP if window.whole[1] * window.whole[2] < _LARGE_PLANE else _LARGE_STEP
    depth, height, width = window.shape
    rows = (np.arange(depth)[:, None] * height + np.arange(0, height, step)).ravel()
    lines, shown = pixels.reshape(depth * height, width, -1), mask_rows(visible)
    size = 1 + _BLOCK_PIXELS // (width * step)

    def measure(block: slice) -> NDArray:
        ends = np.repeat([[np.inf], [-np.inf]], bands, 1)
        _widen_range(lines, shown, rows[block], step, ends)
        return ends

    def count(block: slice) -> tuple[NDArray, NDArray]:
        first_pixels, totals = np.full(bins.size, _NOWHERE), np.zeros(bins.size, np.int64)
        _count_bins(
            lines, shown, rows[block], step, bins, unrolled(bins.joint), first_pixels, totals
        )
        return first_pixels, totals

    ends = widest(map_blocks(measure, len(rows), size))
    bins = Bins.spanning(ends)
    first_pixels, totals = zip(*map_blocks(count, len(rows), size), strict=True)
    return *bins.representatives(np.min(first_pixels, 0), np.sum(totals, 0) * step**2), ends


def widest(ranges: list[NDArray]) -> NDArray[np.float64]:
    """The range, as a row of lows and a row of highs, that covers several."""
    return np.array([np.min(ranges, 0)[0], np.max(ranges, 0)[1]])


@inline
def _bin(pixel: NDArray, histogram: int, bins: Bins, joint: int) -> int:
    number = histogram
    for within in range(joint):
        band = histogram * joint + within
        place = np.floor(pixel[band] * bins.scales[band]) - bins.starts[band]
        number = number * _BINS + int(min(max(place, 0.0), _BINS - 1.0))
    return number


@kernel
def _bin_rows(pixels: NDArray, bins: Bins, joint: int, found: NDArray) -> None:
    for row in range(len(found)):
        for histogram in range(found.shape[1]):
            found[row, histogram] = _bin(pixels[row], histogram, bins, joint)


@kernel
def _widen_range(lines: NDArray, visible: NDArray, rows: NDArray, step: int, ends: NDArray) -> None:
    for row in rows:
        for band in range(ends.shape[1]):
            low, high = ends[0, band], ends[1, band]
            for x in range(0, lines.shape[1], step):
                if len(visible) == 0 or visible[row, x]:
                    value = np.float64(lines[row, x, band])
                    low, high = min(low, value), max(high, value)
            ends[0, band], ends[1, band] = low, high


@kernel
def _count_bins(
    lines: NDArray,
    visible: NDArray,
    rows: NDArray,
    step: int,
    bins: Bins,
    joint: int,
    first_pixels: NDArray,
    totals: NDArray,
) -> None:
    for row in rows:
        for histogram in range(bins.histograms):
            for x in range(0, lines.shape[1], step):
                if len(visible) == 0 or visible[row, x]:
                    number = _bin(lines[row, x], histogram, bins, joint)
                    if totals[number] == 0:
                        first_pixels[number] = row * lines.shape[1] + x
                    totals[number] += 1
