"""Stratified sampling: one pixel from each bin of a coarse histogram, however rare its colour.

A random sample of a large image can miss a small object. The strata make up for that.

Bins start at multiples of their width, a power of two that follows from the range. So the bins of a
tile nest in those of the whole image, and histograms merge exactly. Up to three bands are binned
jointly; more are binned one by one, or noise alone would fill any number of bins.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.imaging.sampling import PRIORITIES, PixelSample
from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.io.ranges import exact_range
from imgkmeans.runtime import kernel, map_blocks
from imgkmeans.segmentation.bands import Bands

_BITS = 4  # a band's range is 8 to 16 bins wide
_BINS = (1 << _BITS) + 1
_MOST_JOINT = 3
# Every fourth row and column is binned, or in a large plane every eighth. Narrower objects may be
# missed.
_STEP, _LARGE_STEP, _LARGE_PLANE = 4, 8, 1 << 22
_LARGEST_STEP = 3  # in bins; a pixel that differs more from the one beside it is a hot pixel
_BLOCK_PIXELS = 1 << 21
_NOWHERE = np.iinfo(np.int64).max


class Strata(NamedTuple):
    """The first pixel in each bin."""

    # Its tables are those of a summary's sample, and then the counts (n, histograms): how many
    # pixels each one stands for.
    sample: PixelSample
    ends: NDArray  # a row of each band's lowest value, and a row of its highest

    @classmethod
    def of_tile(
        cls, bands: Bands, window: Window, read: Callable[[PixelSample], PixelSample]
    ) -> "Strata":
        """Bin a lattice of the visible pixels. `read` fills in a sample's tables."""
        step = _STEP if window.whole[1] * window.whole[2] < _LARGE_PLANE else _LARGE_STEP
        ends = exact_range(bands.pixels, bands.size, bands.visible, step)
        positions, counts = _representatives(*_count(bands.pixels, ends, bands.visible, step))
        sample = read(PixelSample(positions, np.zeros_like(positions), (), PRIORITIES))
        return cls(sample._replace(tables=(*sample.tables, counts * step**2)), ends)

    @classmethod
    def of_sample(cls, sample: PixelSample) -> "Strata":
        """For a small image, whose random sample is as dense as a lattice."""
        values = sample.tables[0][:, 0].astype(float)
        ends = np.array([values.min(0, initial=np.inf), values.max(0, initial=-np.inf)])
        counts = np.full((len(values), _Bins.spanning(ends).histograms), sample.weight)
        tables = *sample.tables, counts
        return cls(PixelSample(sample.positions, 0 * sample.priorities, tables, PRIORITIES), ends)

    def merged(self, other: "Strata") -> "Strata":
        """The strata of two tiles or images together."""
        both = self.sample.merged(other.sample, PRIORITIES)
        lows, highs = np.minimum(self.ends, other.ends)[0], np.maximum(self.ends, other.ends)[1]
        ends = np.array([lows, highs])
        rows, counts = _representatives(*_count_sample(both, ends, both.tables[-1]))
        kept = both.take(rows)
        return Strata(kept._replace(tables=(*kept.tables[:-1], counts)), ends)

    def missed_by(self, sample: PixelSample) -> tuple[PixelSample, NDArray]:
        """The pixels of the bins that a random sample lacks, and how many each stands for."""
        firsts, totals = _count_sample(self.sample, self.ends, self.sample.tables[-1])
        rows, counts = _representatives(firsts, totals * (_count_sample(sample, self.ends)[1] == 0))
        # Hot pixels are dropped, since they would stretch the scale of the features.
        pairs = self.sample.tables[0][rows] * _Bins.spanning(self.ends).scales
        is_usual = abs(pairs[:, 0] - pairs[:, 1]).max(1) <= _LARGEST_STEP
        return self.sample.take(rows[is_usual]), counts[is_usual].max(1)


class _Bins(NamedTuple):
    scales: NDArray[np.float64]  # bins per unit of each band
    starts: NDArray[np.float64]
    joint: int  # bands in each histogram
    histograms: int

    @classmethod
    def spanning(cls, ends: NDArray[np.float64]) -> "_Bins":
        half_spans, bands = ends[1] / 2 - ends[0] / 2, ends.shape[1]
        exponents = np.minimum(_BITS - 1 - np.frexp(half_spans)[1], np.finfo(float).maxexp - 1)
        scales = np.ldexp(1.0 * (half_spans > 0), exponents)
        joint = bands if bands <= _MOST_JOINT else 1
        starts = np.floor(np.where(half_spans > 0, ends[0], 0) * scales)
        return cls(scales, starts, unrolled(joint), bands // joint)


def _count(
    pixels: NDArray,
    ends: NDArray,
    visible: NDArray | None,
    step: int,
    counts: NDArray | None = None,
) -> tuple[NDArray, NDArray]:
    """Each bin's first pixel, as a flat position, and its total; both are (histograms, bins)."""
    (depth, height, width, channels), bins = pixels.shape, _Bins.spanning(ends)
    rows = (np.arange(depth)[:, None] * height + np.arange(0, height, step)).ravel()
    lines, shown = pixels.reshape(depth * height, width, channels), mask_rows(visible)
    shape = bins.histograms, _BINS**bins.joint
    weights = np.empty((0, 0)) if counts is None else counts

    def count_rows(block: slice) -> tuple[NDArray, NDArray]:
        firsts, totals = np.full(shape, _NOWHERE), np.zeros(shape)
        _count_rows(lines, shown, weights, rows[block], step, bins, firsts, totals)
        return firsts, totals

    parts = map_blocks(count_rows, len(rows), 1 + _BLOCK_PIXELS // (1 + width * step))
    return np.min([part[0] for part in parts], 0), np.sum([part[1] for part in parts], 0)


def _count_sample(
    sample: PixelSample, ends: NDArray, counts: NDArray | None = None
) -> tuple[NDArray, NDArray]:
    """`_count` a sample as an image of one row, whose further channels are the neighbours'."""
    pairs = sample.tables[0]
    return _count(pairs.reshape(1, 1, len(pairs), 2 * pairs.shape[2]), ends, None, 1, counts)


def _representatives(firsts: NDArray, totals: NDArray) -> tuple[NDArray, NDArray]:
    """The filled bins' distinct first pixels, ascending, and their totals (n, histograms)."""
    filled = totals.nonzero()
    positions, rows = np.unique(firsts[filled], return_inverse=True)
    counts = np.zeros((len(positions), len(totals)))
    counts[rows, filled[0]] = totals[filled]
    return positions, counts


@kernel
def _count_rows(
    lines: NDArray,
    visible: NDArray,
    weights: NDArray,
    rows: NDArray,
    step: int,
    bins: _Bins,
    firsts: NDArray,
    totals: NDArray,
) -> None:
    for row in rows:
        for histogram in range(bins.histograms):
            for x in range(0, lines.shape[1], step):
                if len(visible) and not visible[row, x]:
                    continue
                number = 0
                for within in range(bins.joint):
                    band = histogram * bins.joint + within
                    place = np.floor(lines[row, x, band] * bins.scales[band]) - bins.starts[band]
                    number = number * _BINS + int(min(max(place, 0.0), _BINS - 1.0))
                if totals[histogram, number] == 0:
                    firsts[histogram, number] = row * lines.shape[1] + x
                totals[histogram, number] += weights[x, histogram] if len(weights) else 1.0
