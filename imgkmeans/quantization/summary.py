"""An image's colours as a few weighted rows: every distinct colour, or else an even sample.

Summaries of an image's tiles merge into exactly the summary of the whole image.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from imgkmeans.imaging.sampling import sample_positions
from imgkmeans.imaging.window import Window
from imgkmeans.quantization.appearance import opacity
from imgkmeans.quantization.histogram import (
    Tally,
    count_colors,
    first_of_each_opacity,
    read_colors,
)

# The sample is so many times this power of the pixel count: more see smaller things, and cost time.
_SAMPLE_FACTOR, _SAMPLE_POWER = 2.1, 0.7
_SAMPLES_PER_COLOR = 170
_FEWEST_SAMPLES_PER_COLOR = 12
_CLOSER = 16
_MOST_SAMPLES = 1 << 20
_PIXELS_PER_COUNTED_COLOR = 256  # counting on in an image with more colours is time lost on a photo
_COUNTED_COLORS = 512, 1 << 15
_GRAY_LEVELS = 1 << 16


@dataclass(frozen=True)
class Located:
    """Rows of a tally, each with its pixel's flat position in the whole image."""

    tally: Tally
    positions: np.ndarray

    def merge(self, other: "Located") -> "Located":
        """The rows of both, by position."""
        positions = np.concatenate([self.positions, other.positions])
        return Located(Tally.join([self.tally, other.tally]), positions).take(positions.argsort())

    def take(self, rows: np.ndarray) -> "Located":
        """Some of the rows, by their numbers."""
        return Located(self.tally.take(rows), self.positions[rows])


@dataclass(frozen=True)
class ColorSummary:
    """What a palette is fitted to. Weights count pixels.

    Attributes
    ----------
    counts : Tally or None
        Every distinct colour, unless there are more than `most_counted`.
    sample : Located or None
        A sample, unless the whole image is known to be counted.
    opacities : Located
        The first clear, translucent and opaque pixel, which a sample could miss.
    """

    counts: Tally | None
    sample: Located | None
    opacities: Located
    most_counted: int

    def merge(self, other: "ColorSummary") -> "ColorSummary":
        """The summary of two parts of one image."""
        assert self.sample
        assert other.sample
        counts = None
        if self.counts is not None and other.counts is not None:
            joined = Tally.join([self.counts, other.counts]).grouped()
            counts = joined if len(joined) <= self.most_counted else None
        both = self.opacities.merge(other.opacities)
        firsts = both.take(np.unique(opacity(both.tally.colors), return_index=True)[1])
        return ColorSummary(counts, self.sample.merge(other.sample), firsts, self.most_counted)

    @property
    def is_whole(self) -> bool:
        """Whether every colour of the image is in the summary."""
        return self.counts is not None

    def tally(self) -> Tally:
        """The rows to fit to, leaving out those of no weight."""
        tally = self.sample.tally if self.sample and self.counts is None else self.counts
        assert tally is not None
        return tally if tally.weights.all() else tally.take(np.flatnonzero(tally.weights))


def closer_looks(summarize: Callable[[float], ColorSummary], colors: int) -> Iterator[ColorSummary]:
    """Ever closer summaries from ``summarize(closeness)``, ending with one of every colour.

    Samples are passed over if masked, clear and flat pixels leave too few to fit `colors` to.
    """
    for closeness in (_CLOSER**times for times in itertools.count()):
        summary = summarize(closeness)
        if summary.is_whole:
            yield summary
            return
        tally = summary.tally()
        telling = np.count_nonzero((tally.flat == 0) & (tally.colors[:, 3] > 0))
        if telling >= _FEWEST_SAMPLES_PER_COLOR * max(colors, 16):
            yield summary


def summarize_colors(
    pixels: np.ndarray,
    importance: np.ndarray | None,
    window: Window,
    colors: int,
    seed: int,
    thoroughness: float = 1.0,
    masking: float = 0.0,
) -> ColorSummary:
    """Summarise sRGB pixels (depth, height, width, channels) well enough to fit `colors` colours.

    `importance` weighs each pixel, and `thoroughness` scales the sample and the count's limit.
    `masking` is as in `read_colors`.
    """
    size = window.whole_size
    most = min(max(size // _PIXELS_PER_COUNTED_COLOR, _COUNTED_COLORS[0]), _COUNTED_COLORS[1])
    most = round(max(most, 4 * colors) * max(thoroughness, 1))
    if pixels.shape[-1] <= 2:
        most = max(most, _GRAY_LEVELS)
    counts = count_colors(pixels, importance, most)
    firsts = first_of_each_opacity(pixels)
    opacities = Located(read_colors(pixels, firsts), window.in_whole(firsts))
    if counts is not None and window.shape == window.whole:
        return ColorSummary(counts, None, opacities, most)

    wanted = thoroughness * max(_SAMPLE_FACTOR * size**_SAMPLE_POWER, _SAMPLES_PER_COLOR * colors)
    step = max(1, round((size / min(wanted, _MOST_SAMPLES)) ** 0.5 + 0.25))
    positions = sample_positions(window, step, seed)
    weights = 1.0 if importance is None else importance.reshape(-1)[positions].astype(np.float32)
    sample = read_colors(pixels, positions, masking)
    sample.weights[:] *= step * step * weights
    sample.flat[:] *= step * step * weights
    cells = _cell_numbers(window, positions, step)
    return ColorSummary(counts, Located(sample, cells), opacities, most)


def _cell_numbers(window: Window, positions: np.ndarray, step: int) -> np.ndarray:
    """Numbers that put the samples of tiles in the order in which the whole image draws them."""
    if window.shape == window.whole:
        return positions
    plane, y, x = np.unravel_index(window.in_whole(positions), window.whole)
    return np.ravel_multi_index((plane, y // step, x // step), window.whole)
