"""An image's colours as a histogram of bounded size: every distinct colour, or else an even sample.

Summaries of an image's tiles merge into exactly the summary of the whole image. The histograms of
several images are pooled so that each image weighs the same.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.depth import to_rgba
from imgkmeans.imaging.sampling import sample_positions
from imgkmeans.imaging.window import Window
from imgkmeans.quantization.appearance import CLEAR, WORKING_SPACES, locate, opacity
from imgkmeans.quantization.fitting.centers import bin_points
from imgkmeans.quantization.fitting.histogram import (
    Histogram,
    count_colors,
    first_of_each_opacity,
    read_colors,
)

# Of n pixels, 2.1 * n ** 0.7 are sampled. A larger sample sees smaller objects, and is slower.
_SAMPLE_FACTOR, _SAMPLE_POWER = 2.1, 0.7
_SAMPLES_PER_COLOR = 170  # the least sample, for each entry of the palette
# With fewer visible pixels for each entry, outside flat fills, the sample is drawn again, larger.
_FEWEST_SAMPLES_PER_COLOR = 12
_SAMPLE_GROWTH = 16
_MOST_SAMPLES = 1 << 20
# Every colour is counted if there is at most one for so many pixels, within the bounds below. An
# image with more is a photo, for which a sample is as good and quicker.
_PIXELS_PER_COUNTED_COLOR = 256
_COUNTED_COLORS = 512, 1 << 15
_GRAY_LEVELS = 1 << 16

_IMAGE_WEIGHT = 250_000  # in a pool each image counts as so many pixels, which sets what is a speck
_KEPT_ROWS, _KEPT_FILLS = 1 << 17, 1 << 12  # a pool is thinned to these, to bound its memory


class Sample(NamedTuple):
    """Rows of a histogram, with the pixel or block positions that order them across tiles."""

    histogram: Histogram
    positions: np.ndarray

    def merge(self, other: "Sample") -> "Sample":
        """The rows of both, by position."""
        positions = np.concatenate([self.positions, other.positions])
        return Sample(Histogram.join([self.histogram, other.histogram]), positions).take(
            positions.argsort()
        )

    def take(self, rows: np.ndarray) -> "Sample":
        """Some of the rows, by their numbers."""
        return Sample(self.histogram.take(rows), self.positions[rows])


class ColorSummary(NamedTuple):
    """What a palette is fitted to. Weights count pixels.

    Attributes
    ----------
    counts : Histogram or None
        Every distinct colour, unless there are more than `most_counted`.
    sample : Sample or None
        A sample, unless the whole image is known to be counted.
    opacities : Sample
        The first clear, translucent and opaque pixel, which a sample could miss.
    """

    counts: Histogram | None
    sample: Sample | None
    opacities: Sample
    most_counted: int

    def merge(self, other: "ColorSummary") -> "ColorSummary":
        """The summary of two parts of one image."""
        assert self.sample
        assert other.sample
        counts = None
        if self.counts is not None and other.counts is not None:
            joined = Histogram.join([self.counts, other.counts]).grouped()
            counts = joined if len(joined) <= self.most_counted else None
        opacities = merge_opacities(self.opacities, other.opacities)
        return ColorSummary(counts, self.sample.merge(other.sample), opacities, self.most_counted)

    @property
    def is_exact(self) -> bool:
        """Whether every colour of the image is in the summary."""
        return self.counts is not None

    def histogram(self) -> Histogram:
        """The rows to fit to, leaving out those of no weight."""
        histogram = self.sample.histogram if self.sample and self.counts is None else self.counts
        assert histogram is not None
        if np.count_nonzero(histogram.weights) == len(histogram):
            return histogram
        return histogram.take(np.flatnonzero(histogram.weights))


def growing_summaries(
    summarize: Callable[[float], ColorSummary], colors: int
) -> Iterator[ColorSummary]:
    """Ever larger summaries from ``summarize(sample_scale)``, ending with one of every colour.

    Samples are passed over if masked, clear and flat pixels leave too few to fit `colors` to.
    """
    for sample_scale in (_SAMPLE_GROWTH**times for times in itertools.count()):
        summary = summarize(sample_scale)
        if summary.is_exact:
            yield summary
            return
        histogram = summary.histogram()
        is_informative = histogram.flat == 0
        if CLEAR in summary.opacities.histogram.kinds:
            is_informative &= histogram.colors[:, 3] > 0
        if np.count_nonzero(is_informative) >= _FEWEST_SAMPLES_PER_COLOR * max(colors, 16):
            yield summary


def summarize_colors(
    pixels: np.ndarray,
    importance: np.ndarray | None,
    window: Window,
    colors: int,
    seed: int,
    sample_scale: float = 1.0,
    masking: float = 0.0,
) -> ColorSummary:
    """Summarise sRGB pixels (depth, height, width, channels) well enough to fit `colors` colours.

    `importance` weighs each pixel, and `sample_scale` scales the sample and the count's limit.
    `masking` is as in `read_colors`.
    """
    size = window.whole_size
    most = min(max(size // _PIXELS_PER_COUNTED_COLOR, _COUNTED_COLORS[0]), _COUNTED_COLORS[1])
    most = round(max(most, 4 * colors) * max(sample_scale, 1))
    if pixels.shape[-1] <= 2:
        most = max(most, _GRAY_LEVELS)
    counts = count_colors(pixels, importance, most)
    opacities = find_opacities(pixels, window)
    if counts is not None and window.shape == window.whole:
        return ColorSummary(counts, None, opacities, most)

    wanted = sample_scale * max(_SAMPLE_FACTOR * size**_SAMPLE_POWER, _SAMPLES_PER_COLOR * colors)
    step = max(1, round((size / min(wanted, _MOST_SAMPLES)) ** 0.5 + 0.25))
    positions = sample_positions(window, step, seed)
    weights = 1.0 if importance is None else importance.reshape(-1)[positions].astype(np.float32)
    sample = read_colors(pixels, positions, masking).reweighted(step * step * weights)
    blocks = _block_numbers(window, positions, step)
    return ColorSummary(counts, Sample(sample, blocks), opacities, most)


def find_opacities(pixels: np.ndarray, window: Window) -> Sample:
    """The first clear, translucent and opaque pixel, where there is one."""
    if pixels.shape[-1] % 2:
        return _without_alpha(pixels.dtype)
    positions = first_of_each_opacity(pixels)
    return Sample(read_colors(pixels, positions), window.in_whole(positions))


@functools.cache
def _without_alpha(dtype: np.dtype) -> Sample:
    """Any pixel will do for an image without alpha, since its sample is sure to be opaque."""
    black = Histogram(to_rgba(np.zeros((1, 3), dtype)), np.ones(1, "f4"), np.zeros(1, "f4"))
    return Sample(black, np.zeros(1, np.int64))


def merge_opacities(first: Sample, second: Sample) -> Sample:
    """What `find_opacities` gives for two parts of one image together."""
    both = first.merge(second)
    return both.take(np.unique(opacity(both.histogram.colors), return_index=True)[1])


def _block_numbers(window: Window, positions: np.ndarray, step: int) -> np.ndarray:
    """Numbers that put the samples of tiles in the order in which the whole image draws them."""
    if window.shape == window.whole:
        return positions
    plane, y, x = np.unravel_index(window.in_whole(positions), window.whole)
    return np.ravel_multi_index((plane, y // step, x // step), window.whole)


def pool(histograms: Iterable[Histogram]) -> Histogram | None:
    """Merge histograms, at the greatest depth among them; None if none has a row."""
    parts: list[Histogram] = []
    for histogram in histograms:
        if len(histogram):
            parts.append(histogram.reweighted(_IMAGE_WEIGHT / histogram.weights.sum()))
        if len(parts) > 1024 or sum(len(part) for part in parts) > 4 * _KEPT_ROWS:
            parts = [_thinned(_merged(parts))]
    return _merged(parts) if parts else None


def _merged(parts: list[Histogram]) -> Histogram:
    depth = np.result_type(*{part.colors.dtype for part in parts})
    return Histogram.join([part.at_depth(depth) for part in parts]).grouped()


def _thinned(histogram: Histogram) -> Histogram:
    """Keep the colours of the largest flat fills, and of the others one for each small bin."""
    order = np.argsort(-histogram.flat, kind="stable")
    if len(order) <= _KEPT_ROWS:
        return histogram
    flattest, others = histogram.take(order[:_KEPT_FILLS]), histogram.take(order[_KEPT_FILLS:])
    columns = locate(others.colors, WORKING_SPACES["rgb"], with_alpha=True)
    bins, members = bin_points(columns, others.weights, _KEPT_ROWS // 64, 1.0)
    weights = bins.weights[: bins.size]
    return Histogram.join(
        [flattest, Histogram(others.colors[members], weights, np.zeros_like(weights))]
    )
