"""Searching for the colour count, and the dither strength, that meet a limit on error or size."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from imgkmeans.errors import BudgetError
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.quantization.difference import measure_difference
from imgkmeans.quantization.fitting import required_entries
from imgkmeans.quantization.flat_colors import find_fills
from imgkmeans.quantization.histogram import Histogram
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.options import QuantizeOptions
from imgkmeans.quantization.pipeline import Pipeline, opacities_of
from imgkmeans.quantization.prepared import PreparedImage, PreparedTile
from imgkmeans.quantization.result import Quantized

Attempt = Callable[[int, float], Quantized]
"""Quantizes to so many colours, with this part of the dithering that was asked for."""

_TRIED_STRENGTHS = 0.0, 0.5, 0.75, 1.0  # parts of the dithering asked for, under max_bytes
_BACKGROUND = 0.02  # of the image: a flat fill this large says nothing about what stands on it
_SAMPLED_FROM, _SAMPLE = 2 << 20, 1 << 19  # pixels: a larger sample guesses the count more closely
_CORRECTIONS = 4  # steps from a guessed count, before the search starts afresh
_JUDGED_PIXELS = 1 << 20
_JUDGED_ROWS = 16  # in each strip; 2 to the number of halvings in `_visible_error`


def meet_budgets(pipeline: Pipeline, image: PreparedImage, options: QuantizeOptions) -> Pipeline:
    """The pipeline whose colour count and dither strength meet the limits. It needs all pixels."""
    # No attempt outlives this call, so none needs a snapshot.
    whole = image.template._replace(source=replace(image.template.source, borrowed=False))
    image = image._replace(template=whole)

    def adjusted(count: int, part: float) -> Pipeline:
        return pipeline.with_colors(count)._replace(strength=part * pipeline.strength)

    def attempt(count: int, part: float) -> Quantized:
        return Quantized(image, adjusted(count, part).fit(image))

    def fit(count: int) -> Mapper:
        return adjusted(count, 0.0).fit(image).mapper

    if pipeline.palette is None:
        most = pipeline.params.colors
        fewest = max(2, required_entries(opacities_of(image), pipeline.params)[1])
        counts = range(min(fewest, most), most + 1)
    else:
        counts = range(len(pipeline.palette), len(pipeline.palette) + 1)
    if options.max_error is not None:
        histogram = pipeline.summarize(image).histogram()
        count = _fewest_colors(attempt, fit, whole, histogram, counts, options.max_error)
        counts = range(count, count + 1)
    if options.max_bytes is None:
        return adjusted(counts[-1], 1.0)
    strengths = _TRIED_STRENGTHS if pipeline.dither else (0.0,)
    return adjusted(
        *_best_that_fits(
            attempt, whole.pixels, counts, strengths, options.max_bytes, options.format
        )
    )


def _fewest_colors(
    attempt: Attempt,
    fit: Callable[[int], Mapper],
    whole: PreparedTile,
    histogram: Histogram,
    counts: range,
    max_error: float,
) -> int:
    """The colour count that meets a mean CIEDE2000 undithered, where one fewer does not.

    It must hold without the backgrounds too, or a blank page would excuse any error in a chart.
    `fit` gives the entries that an attempt would have, for trying them on a large image's sample.
    """
    content = _off_backgrounds(whole, histogram)

    @functools.cache
    def error(count: int) -> float:
        result = attempt(count, 0.0)
        if content is None:
            return result.error().ciede2000
        entries = to_rgba(result.palette.entries)
        found = measure_difference(whole.pixels, result.indices, entries, content).ciede2000
        return found if found > max_error else max(found, result.error().ciede2000)

    count, judged = None, whole.source.visible if content is None else content
    size = whole.pixels[..., 0].size if judged is None else np.count_nonzero(judged)
    if size >= _SAMPLED_FROM and len(counts) > _CORRECTIONS:
        guess = _last_within(_estimator(fit, whole.pixels, judged), counts[::-1], max_error)
        count = _confirmed(error, counts, guess or counts[-1], max_error)
    count = count or _last_within(error, counts[::-1], max_error)
    if count is None:
        raise BudgetError(
            f"With {counts[-1]:,} colours the mean CIEDE2000 is still {error(counts[-1]):.2f}, "
            f"over max_error of {max_error:g}; allow more error or more colours."
        )
    return count


def _estimator(
    fit: Callable[[int], Mapper], pixels: np.ndarray, judged: np.ndarray | None
) -> Callable[[int], float]:
    """The error at each count, on a sample of the judged pixels."""
    rows = pixels.reshape(-1, pixels.shape[-1])
    if judged is None:
        sample = spread_sample(rows, _SAMPLE)
    else:
        sample = rows.take(spread_sample(np.flatnonzero(judged), _SAMPLE), axis=0)

    @functools.cache
    def estimate(count: int) -> float:
        mapper = fit(count)
        return measure_difference(sample, mapper.indices(sample), mapper.entries).ciede2000

    return estimate


def _confirmed(
    error: Callable[[int], float], counts: range, guess: int, limit: float
) -> int | None:
    """A count near a guess that is within the limit where one fewer is not, if there is one."""
    for _ in range(_CORRECTIONS):
        if error(guess) > limit:
            guess = min(guess + 1, counts[-1])
        elif guess > counts[0] and error(guess - 1) <= limit:
            guess -= 1
        else:
            return guess
    return None


def _off_backgrounds(whole: PreparedTile, histogram: Histogram) -> np.ndarray | None:
    """The visible pixels that are not in the colour of a large flat fill; None without one."""
    fills = find_fills(histogram)
    backgrounds = fills.colors[fills.flat >= _BACKGROUND * histogram.weights.sum()]
    if len(backgrounds) == 0:
        return None
    content = np.ones(whole.pixels.shape[:3], np.uint8)
    look_up(whole.pixels, backgrounds, np.zeros(len(backgrounds)), content)
    visible = whole.source.visible
    return content.view(bool) if visible is None else content.view(bool) & visible


def _best_that_fits(
    attempt: Attempt,
    original: np.ndarray,
    counts: range,
    strengths: Sequence[float],
    max_bytes: int,
    format: str | None,
) -> tuple[int, float]:
    """The colour count and strength of the best-looking picture whose file fits."""
    size = functools.cache(lambda part, count: len(attempt(count, part).to_bytes(format)))
    fitting = []
    for strength in sorted(strengths):
        count = _last_within(functools.partial(size, strength), counts, max_bytes)
        if count is None:
            break
        fitting.append((count, strength))
        counts = range(counts.start, count + 1)  # more dithering never makes room for more colours
    if not fitting:
        raise BudgetError(
            f"Even with {counts[0]:,} colours the file takes {size(min(strengths), counts[0]):,} "
            f"bytes, over max_bytes of {max_bytes:,}; allow more or make the image smaller."
        )
    if len(fitting) == 1:
        return fitting[0]
    return min(fitting, key=lambda choice: _visible_error(original, attempt(*choice)))


def _last_within(measure: Callable[[int], float], counts: range, limit: float) -> int | None:
    """The last count whose measure is within the limit, given that measures rise along the range.

    Both error and size are nearly straight lines against the count on logarithmic axes.
    """
    good, bad = counts[0], counts[-1]
    if measure(good) > limit:
        return None
    if measure(bad) <= limit:
        return bad
    guesses = 0
    while abs(bad - good) > 1:
        guesses += 1
        part = 0.5
        if guesses % 3 and measure(good) > 0:
            part = math.log(limit / measure(good)) / math.log(measure(bad) / measure(good))
        guess = round(good * (bad / good) ** part)
        guess = min(max(guess, min(good, bad) + 1), max(good, bad) - 1)
        good, bad = (guess, bad) if measure(guess) <= limit else (good, guess)
    return good


def _visible_error(original: np.ndarray, result: Quantized) -> float:
    """The error at five viewing distances; dithering raises it near by and lowers it from afar."""
    width = original.shape[2]
    rows = np.arange(original.shape[0] * original.shape[1])
    rows = rows[rows // _JUDGED_ROWS % (len(rows) * width // _JUDGED_PIXELS + 1) == 0]
    before = to_rgba(to_depth(original.reshape(-1, *original.shape[2:])[rows], np.float32))
    entries = to_rgba(to_depth(result.palette.entries, np.float32))
    after = entries[result.indices.reshape(-1, width)[rows]]
    errors = before[..., :3] * before[..., 3:] - after[..., :3] * after[..., 3:]
    total = 0.0
    for _ in range(_JUDGED_ROWS.bit_length()):
        total += math.sqrt(np.square(errors).mean())
        if min(errors.shape[:2]) < 2:
            break
        errors = errors[:-1:2] + errors[1::2]
        errors = (errors[:, :-1:2] + errors[:, 1::2]) / 4
    return total
