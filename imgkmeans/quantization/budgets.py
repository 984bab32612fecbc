"""Meeting a limit on the score, the error or the size: `quality`, `max_error` and `max_bytes`."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from imgkmeans.errors import BudgetError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.labels import count_labels, paint
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.io.encoding import encode_frames
from imgkmeans.io.formats import format_name
from imgkmeans.io.formats.deflate import deflate
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.quantization.appearance import CLEAR, TRANSLUCENT, opacity
from imgkmeans.quantization.fitting.entries import required_entries
from imgkmeans.quantization.fitting.flat_colors import exact_colors, find_fills
from imgkmeans.quantization.fitting.histogram import Histogram, count_colors
from imgkmeans.quantization.keys import keys_of, look_up
from imgkmeans.quantization.lossy.apng_coder import choose_for_apng
from imgkmeans.quantization.lossy.changes import as_gif_shows
from imgkmeans.quantization.lossy.coding import Coder
from imgkmeans.quantization.lossy.deflate_coder import choose_for_deflate
from imgkmeans.quantization.lossy.goals import Attempt, QualityGoal, SizeGoal, best_of, last_within
from imgkmeans.quantization.lossy.lzw_coder import choose_for_lzw
from imgkmeans.quantization.lossy.search import MOST_CODED, PaletteSearch
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.options import QuantizeOptions
from imgkmeans.quantization.parameters import CODED, LEAST_SQUARES
from imgkmeans.quantization.pipeline import Assignment, Pipeline, opacities_of
from imgkmeans.quantization.prepared import PreparedImage, PreparedTile
from imgkmeans.quantization.result import Quantized, Target
from imgkmeans.quantization.scoring.difference import mean_errors, worst_block_error
from imgkmeans.runtime import map_blocks

_TRIED_STRENGTHS = 0.0, 0.5, 0.75, 1.0  # shares of the dithering asked for, under max_bytes
# LZW learns its strings sooner from fewer colours, so a merge saves more there.
_LZW, _APNG = Coder(choose_for_lzw, 0.5), Coder(choose_for_apng, 0.5)
_DEFLATE = Coder(choose_for_deflate, 0.1)
# A coder's saving grows by this times the image's flat share: shapes repeat more in fewer colours.
_FLAT_SAVING = 3.0
# A colour that is seldom flat is text if it has this share of all pixels within so many levels of
# it. Otherwise it is part of a dithering pattern.
_PURE, _DITHER_LEVELS = 0.85, 3

_BACKGROUND = 0.02  # of the image: under max_error, a flat fill this large is a background
_WORST_PART = 3  # times max_error: the most that any macroblock may have
# From `_SAMPLED_FROM` pixels on, the number of colours is first guessed from `_SAMPLE` of them.
_SAMPLED_FROM, _SAMPLE = 2 << 20, 1 << 19
_CORRECTIONS = 4  # steps from a guessed count, before the search starts afresh

_PREDICTING_FORMATS = "png", "webp", "tiff"  # in which a smooth picture's pixels may beat indices
_PROBE_ROWS, _PROBE_STEP = 8, 64  # 8 rows in every 64 tell what a lossless copy would take
_PROBE_OVERHEAD = 400  # bytes of such a probe, for its headers and its first rows
_PROBED_FROM = 1 << 13  # pixels: a smaller image has too few rows for that, and is encoded whole
_NEAR_SIZE = 1.03  # an attempt whose rough size is up to 3% larger may still give the smaller file


def meet_budgets(
    pipeline: Pipeline, image: PreparedImage, options: QuantizeOptions
) -> tuple[Assignment, Target]:
    """The palette and indices that meet the limits, and the file for them. It needs all pixels."""
    # No attempt outlives this call, so none needs a snapshot.
    whole = image.template._replace(source=replace(image.template.source, borrowed=False))
    budgets = _Budgets(pipeline, image._replace(template=whole), options)
    if options.quality_range:
        return budgets.reach_quality(*options.quality_range)
    doubt = None if options.max_error is None else budgets.limit_error(options.max_error)
    if options.max_bytes is not None:
        return budgets.fit_size(options.max_bytes, doubt)
    assignment = pipeline.with_colors(budgets.counts[-1]).fit(image)
    return assignment, Target(options.format, doubt=doubt)


class _Budgets:
    """One image's search. `counts` is the range of palette sizes that it may still choose from."""

    def __init__(self, pipeline: Pipeline, image: PreparedImage, options: QuantizeOptions) -> None:
        self.pipeline, self.image, self.options = pipeline, image, options
        metadata = image.template.source.metadata
        self.format = format_name(Target(options.format).format_for(metadata))
        self.is_animation = len(metadata.durations or ()) > 1
        self.opacities = opacities_of(image)
        if self.format == "gif" and self.is_animation and options.max_error is None:
            has_soft_edges = TRANSLUCENT in opacity(self.opacities.colors)
            self.image = image._replace(template=as_gif_shows(image.template, has_soft_edges))
            self.opacities = opacities_of(self.image)
        self.whole = self.image.template
        if pipeline.palette is None:
            most = pipeline.params.colors
            fewest = max(2, required_entries(self.opacities, pipeline.params)[1])
            self.counts = range(min(fewest, most), most + 1)
        else:
            self.counts = range(len(pipeline.palette), len(pipeline.palette) + 1)

    @cached_property
    def histogram(self) -> Histogram:
        """The colours, with busy areas counting as much as smooth ones."""
        params = self.pipeline.params._replace(objective=LEAST_SQUARES)
        return self.pipeline._replace(params=params).summarize(self.image).histogram()

    def reach_quality(self, least: float, quality: float) -> tuple[Assignment, Target]:
        """The smallest file that has a score. Failing that, the best; doubted if below `least`."""
        goal, max_bytes = QualityGoal(quality), self.options.max_bytes
        search = self._search(spares_flats=True)
        found = search.best(goal)
        if self.pipeline.palette is None:
            found = self._or_lossless(found, search, goal)
        if max_bytes is not None and len(found.data) > max_bytes:
            if least < quality:
                within = search.best(SizeGoal(max_bytes))
                if len(within.data) <= max_bytes and 100 - within.loss >= least:
                    return self._outcome(within, None)
            raise BudgetError(
                f"Quality {quality:g} takes {len(found.data):,} bytes, over max_bytes of "
                f"{max_bytes:,}; lower the quality, allow more, or give only one of the two."
            )
        reached = math.floor(100 - found.loss)
        if goal.usage(found) <= 1 or 100 - found.loss >= least:
            return self._outcome(found, None)
        doubt = f"quality {least:g} is out of reach of its palette"
        if found.whole_loss <= 100 - least:
            doubt = f"a small part of it falls far short of quality {least:g}"
        if reached >= 0:
            doubt += f"; a range of {reached}-{quality:g} would accept it"
        return self._outcome(found, doubt)

    def fit_size(self, max_bytes: int, doubt: str | None) -> tuple[Assignment, Target]:
        """The best picture in so many bytes."""
        goal = SizeGoal(max_bytes)
        if self._coder() or not self.pipeline.dither:
            found = self._search().best(goal)
        else:
            found = best_of([self._search(part).best(goal) for part in _TRIED_STRENGTHS], goal)
        if goal.usage(found) > 1:
            raise BudgetError(
                f"Even with {self.counts[0]:,} colours the file takes {len(found.data):,} "
                f"bytes, over max_bytes of {max_bytes:,}; allow more or make the image smaller."
            )
        return self._outcome(found, doubt)

    def limit_error(self, max_error: float) -> str | None:
        """Settle on the fewest colours that meet a mean CIEDE2000 undithered, and give any doubt.

        The mean must hold without the backgrounds too, or a blank page would excuse any error in a
        chart. And no macroblock may be far over it, or a plain backdrop would hide the subject.
        """
        show, visible, counts = self.whole.show, self.whole.source.visible, self.counts
        pixels = show(self.whole.pixels)
        content = _off_backgrounds(self.whole, self.histogram)
        judged = visible if content is None else content

        @functools.lru_cache(2)
        def fit(count: int) -> Assignment:
            return self.pipeline.with_colors(count)._replace(dither=None).fit(self.image)

        def picture(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return pixels, fit(count).indices(self.whole), show(fit(count).mapper.entries)

        @functools.cache
        def error(count: int) -> float:
            found = mean_errors(*(shown := picture(count)), judged)[1]
            if content is None or found > max_error:
                return found
            return max(found, mean_errors(*shown, visible)[1])

        count = None
        size = pixels[..., 0].size if judged is None else np.count_nonzero(judged)
        if size >= _SAMPLED_FROM and len(counts) > _CORRECTIONS:
            estimate = _estimator(lambda count: fit(count).mapper, self.whole, judged)
            guess = last_within(estimate, counts[::-1], max_error)
            count = _confirmed(error, counts, guess or counts[-1], max_error)
        count = count or last_within(error, counts[::-1], max_error)
        if count is None:
            raise BudgetError(
                f"With {counts[-1]:,} colours the mean CIEDE2000 is still {error(counts[-1]):.2f}, "
                f"over max_error of {max_error:g}; allow more error or more colours."
            )

        @functools.cache
        def worst(count: int) -> float:
            return worst_block_error(*picture(count), judged) / _WORST_PART

        def both(count: int) -> float:
            return worst(count) if worst(count) > max_error else max(worst(count), error(count))

        if worst(count) > max_error:
            count = last_within(both, range(counts[-1], count - 1, -1), max_error) or counts[-1]
        self.counts = range(count, count + 1)
        if worst(count) <= max_error:
            return None
        return f"a small part has a mean CIEDE2000 of {_WORST_PART * worst(count):.1f}"

    def _coder(self) -> Coder | None:
        """The format's coder, or None if the options ask for `max_error` or their own dithering."""
        has_inks = self.pipeline.palette is not None or self.pipeline.linear_light
        mixes_inks = has_inks and self.pipeline.dither is not None
        if isinstance(self.options.dither, str) or mixes_inks or self.options.max_error is not None:
            return None
        if self.format == "gif":
            return _LZW
        return _APNG if self.is_animation else _DEFLATE

    def _search(self, dithering: float = 1.0, spares_flats: bool = False) -> PaletteSearch:
        """Attempts with this share of the dithering asked for.

        If it `spares_flats`, the colours of a graphic's fills and text are in every palette.
        """
        pipeline, counts, coder = self.pipeline, self.counts, self._coder()
        pipeline = pipeline._replace(strength=0.0 if coder else dithering * pipeline.strength)
        if coder and pipeline.params.objective is not LEAST_SQUARES:
            pipeline = pipeline._replace(params=pipeline.params._replace(objective=CODED))
        keep, flats = pipeline.params.keep, exact_colors(self.histogram)
        flats = _without_dithering(flats, self.histogram) if self.is_animation else flats
        # Only a palette of 8 bits can be stored as one; deeper entries would be written as pixels.
        narrows = self.options.max_error is None and self.options.depth is None
        narrows &= pipeline.palette is None and _is_8_bit(keep)
        keep = to_depth(keep, flats.dtype)
        if spares_flats and pipeline.palette is None:
            keep = np.vstack([keep, flats[: (counts[-1] - counts[0]) // 2]])
            pipeline = pipeline._replace(params=pipeline.params._replace(keep=keep))
            fewest = required_entries(self.opacities, pipeline.params)[1]
            counts = range(min(max(fewest, counts[0]), counts[-1]), counts.stop)

        @functools.cache
        def fit(count: int) -> Assignment:
            assignment = pipeline.with_colors(count).fit(self.image)
            entries = assignment.mapper.entries
            entries = to_depth(entries, np.uint8) if narrows else entries
            return assignment._replace(mapper=Mapper(entries, pipeline.params.space))

        # An animation needs a clear entry, for "unchanged".
        room = MOST_CODED - (self.is_animation and CLEAR not in opacity(self.opacities.colors))
        most = min(counts[-1], max(counts[0], room))
        entries = fit(most).mapper.entries
        flats = flats[np.isin(keys_of(to_depth(flats, entries.dtype)), keys_of(entries))]
        exact, breadth = np.vstack([keep, flats]), pipeline.params.effort.breadth
        coder = coder if len(entries) <= MOST_CODED else None
        if coder:
            flatness = self.histogram.flat.sum() / self.histogram.weights.sum()
            coder = coder._replace(saving=coder.saving + _FLAT_SAVING * flatness)
        return PaletteSearch(
            self.whole, fit, counts, exact, self._encode, coder, most, breadth, self.format == "gif"
        )

    def _or_lossless(self, found: Attempt, search: PaletteSearch, goal: QualityGoal) -> Attempt:
        """A copy without loss in place of what was found, if that is no larger."""
        pixels = self.whole.pixels
        fits = count_colors(pixels, None, self.counts[-1]) is not None
        if fits and found.losses.frames.any():
            exact = search.plain(self.counts[-1])
            if goal.usage(found) > 1 or _rough_size(exact) < _NEAR_SIZE * _rough_size(found):
                found = min(found, exact, key=lambda at: (max(goal.usage(at), 1), len(at.data)))
        may_copy = self.format in _PREDICTING_FORMATS and (fits or self.options.colors is None)
        if not may_copy or pixels.dtype.kind != "u" or _copy_size(pixels) > 2 * len(found.data):
            return found
        indices, entries = _index_every_color(pixels, self.pipeline.params.keep)
        copy = replace(found, indices=indices, entries=entries, packing="pixels")
        return min(copy, found, key=lambda each: len(each.data))

    def _assignment(self, attempt: Attempt) -> Assignment:
        """An attempt, without the fitted entries that it does not use or has twice."""
        indices, entries = attempt.indices, attempt.entries
        is_fitted = self.pipeline.palette is None
        if is_fitted and attempt.packing != "pixels":
            keys = keys_of(entries)
            uses = count_labels(indices, len(entries))
            kept = keys_of(to_depth(self.pipeline.params.keep, entries.dtype))
            needed = np.flatnonzero((uses > 0) | (keys[:, None] == kept).any(axis=1))
            firsts = np.sort(needed[np.unique(keys[needed], return_index=True)[1]])
            if self.format == "gif":  # a frame with only low indices gets shorter codes
                firsts = firsts[np.argsort(-uses[firsts], kind="stable")]
            else:  # each row of a PNG starts with a zero, which joins the runs of entry 0
                margin = keys[np.bincount(indices[..., 0].ravel()).argmax()]
                firsts = firsts[np.argsort(keys[firsts] != margin, kind="stable")]
            numbers = np.zeros(len(entries), np.min_scalar_type(len(firsts) - 1))
            look_up(entries, entries[firsts], np.arange(len(firsts)), numbers)
            indices, entries = paint(numbers, indices), entries[firsts]
        has_clear = CLEAR in opacity(self.opacities.colors)
        mapper = Mapper(entries, self.pipeline.params.space)
        return Assignment(mapper, is_fitted, has_clear, None, chosen=indices)

    def _encode(self, attempt: Attempt) -> bytes:
        target = Target(self.format, packing=attempt.packing, plan=attempt.plan)
        image, source = self.image, self.whole.source
        if self.is_animation:  # a sample has fewer frames
            durations = (source.metadata.durations or ())[: len(attempt.indices)]
            source = replace(source, metadata=source.metadata._replace(durations=durations))
            image = image._replace(template=self.whole._replace(source=source))
        return Quantized(image, self._assignment(attempt), target).to_bytes()

    def _outcome(self, attempt: Attempt, doubt: str | None) -> tuple[Assignment, Target]:
        file = self.options.format, self.options.max_bytes, attempt.packing
        return self._assignment(attempt), Target(*file, doubt, attempt.data)


def _without_dithering(colors: np.ndarray, histogram: Histogram) -> np.ndarray:
    """Leave out the colours that a recorder has mixed with nearly equal ones to fill an area."""
    rows = histogram.grouped()
    own = rows.take(np.searchsorted(keys_of(rows.colors), keys_of(colors)))
    levels = to_depth(rows.colors, np.uint8).astype(np.int16)
    nearby = [
        rows.weights[(abs(levels - color) <= _DITHER_LEVELS).all(axis=1)].sum()
        for color in to_depth(colors, np.uint8)
    ]
    return colors[(own.weights > _PURE * np.array(nearby)) | (own.flat > own.weights / 2)]


def _rough_size(attempt: Attempt) -> int:
    """A size that is quick to find, for comparing attempts."""
    return len(deflate(attempt.indices))


def _copy_size(pixels: np.ndarray) -> float:
    """Roughly the bytes that a lossless copy takes."""
    rows = pixels.reshape(-1, *pixels.shape[2:])
    if rows[..., 0].size < _PROBED_FROM:
        return len(encode_frames(rows[None], "png", NO_METADATA, smooth=True))
    probe = rows[(np.arange(len(rows)) - len(rows) // 2) % _PROBE_STEP < _PROBE_ROWS]
    size = len(encode_frames(probe[None], "png", NO_METADATA, smooth=True))
    return (size - _PROBE_OVERHEAD) * len(rows) / len(probe)


def _index_every_color(pixels: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices and entries that lose nothing, however many colours that takes."""
    histogram = count_colors(pixels, None, pixels.size)
    assert histogram is not None
    colors = np.vstack([to_depth(keep, pixels.dtype), histogram.colors])
    keys, firsts = np.unique(keys_of(colors), return_index=True)
    rows, index_type = pixels.reshape(-1, pixels.shape[-1]), np.min_scalar_type(len(keys) - 1)

    def index_block(block: slice) -> np.ndarray:
        return np.searchsorted(keys, keys_of(rows[block])).astype(index_type)

    indices = np.concatenate(map_blocks(index_block, len(rows), _SAMPLE))
    return indices.reshape(pixels.shape[:3]), colors[firsts]


def _is_8_bit(colors: np.ndarray) -> bool:
    return np.array_equal(to_depth(to_depth(colors, np.uint8), colors.dtype), colors)


def _estimator(
    fit: Callable[[int], Mapper], whole: PreparedTile, judged: np.ndarray | None
) -> Callable[[int], float]:
    """The error at each count, on a sample of the judged pixels."""
    rows = whole.pixels.reshape(-1, whole.pixels.shape[-1])
    if judged is None:
        sample = spread_sample(rows, _SAMPLE)
    else:
        sample = rows.take(spread_sample(np.flatnonzero(judged), _SAMPLE), axis=0)
    shown = whole.show(sample)

    @functools.cache
    def estimate(count: int) -> float:
        mapper = fit(count)
        return mean_errors(shown, mapper.indices(sample), whole.show(mapper.entries))[1]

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
