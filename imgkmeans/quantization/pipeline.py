"""The three stages of quantizing: summarise the colours, fit a palette, assign every pixel.

Only the first and last look at pixels, and they do so tile by tile.
"""

from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.quantization.appearance import CLEAR, TRANSLUCENT, opacity
from imgkmeans.quantization.fitting.entries import fit_entries
from imgkmeans.quantization.fitting.flat_colors import find_fills
from imgkmeans.quantization.fitting.histogram import Histogram, count_colors
from imgkmeans.quantization.fitting.summary import (
    ColorSummary,
    Sample,
    find_opacities,
    growing_summaries,
    merge_opacities,
    pool,
    summarize_colors,
)
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.options import Dither, QuantizeOptions
from imgkmeans.quantization.palette import Palette, as_palette, mapper_of
from imgkmeans.quantization.parameters import (
    DITHERED,
    LEAST_SQUARES,
    PERCEPTUAL,
    FitParameters,
    Freedom,
)
from imgkmeans.quantization.prepared import Preparation, PreparedImage, PreparedTile

_NEAR_FILL = 5.0  # CIEDE2000: a flat fill farther than this from a given palette is mixed from it
_NEARLY_OPAQUE = 0.9  # below this alpha, dithering may mix in a given palette's clear entry


class Assignment(NamedTuple):
    """A palette, and all else that it takes to give any tile of one image its indices."""

    mapper: Mapper
    is_fitted: bool  # to this image, as against given
    has_clear: bool  # whether the image has clear pixels
    opaque_from: float | None  # the alpha from which pixels count as opaque
    dither: Callable[[np.ndarray, Mapper], np.ndarray] | None = None  # gives pixels their indices
    chosen: np.ndarray | None = None  # the indices of a whole image, if a search has found them

    def indices(self, tile: PreparedTile) -> np.ndarray:
        """Each pixel's entry, of shape (depth, height, width)."""
        if self.chosen is not None:
            return self.chosen
        pixels = tile.pixels
        if self.opaque_from is not None and pixels.shape[-1] % 2 == 0:
            pixels = _opaque_from(pixels, self.opaque_from)
        if self.dither is None:
            return self.mapper.indices(pixels)
        from imgkmeans.quantization.dithering.methods import hold_still

        indices = self.dither(pixels, self.mapper)
        if tile.source.metadata.durations:
            hold_still(pixels, indices)
        return indices


class Pipeline(NamedTuple):
    """The stages, set up by the options of `quantize`."""

    preparation: Preparation
    params: FitParameters
    palette: Palette | None
    dither: Dither | None
    strength: float
    linear_light: bool

    @classmethod
    def of(cls, options: QuantizeOptions) -> "Pipeline":
        """Read, and so check, the colours and the palette that the options name."""
        dither = options.dither_method
        objective = LEAST_SQUARES if options.space == "rgb" else DITHERED if dither else PERCEPTUAL
        params = FitParameters.of(options, objective)
        palette = None if options.palette is None else as_palette(options.palette)
        dithering = dither, float(options.dither_strength), bool(options.linear_light)
        return cls(Preparation.of(options, palette), params, palette, *dithering)

    def freedom(self, options: QuantizeOptions) -> Freedom:
        """What the options leave for the tracing of an SVG to choose."""
        if self.palette is not None or len(self.params.keep) or self.dither or options.has_budget:
            return "none"
        return "count" if options.colors is None else "colors"

    def with_colors(self, count: int) -> "Pipeline":
        """The same stages for another number of colours."""
        return self._replace(params=self.params._replace(colors=count))

    def with_room_to_animate(self, image: PreparedImage) -> "Pipeline":
        """One colour fewer for an opaque animation, whose file needs an index for "unchanged"."""
        frames, most = image.template, self.params.colors
        if not frames.source.metadata.durations or CLEAR in opacities_of(image).kinds:
            return self
        fits = count_colors(frames.pixels, None, most) is not None
        return self if fits else self.with_colors(most - 1)

    def summarize(self, image: PreparedImage, sample_scale: float = 1) -> ColorSummary:
        """Summarise each tile, and merge the summaries."""
        summarize = image.on_tiles(partial(summarize_tile, self.params, sample_scale))
        return image.tiles.reduce(summarize, ColorSummary.merge)

    def fit(self, image: PreparedImage) -> Assignment:
        """Fit a palette to an image, or adapt the given one, and decide how to dither."""
        dithers = self.dither is not None and self.strength > 0
        if self.palette is None:
            mapper, summary = self._fit_entries(image)
            opacities = summary.opacities.histogram
        elif dithers:
            summary = self.summarize(image)
            opacities = summary.opacities.histogram
            mapper = self._given_entries(self.palette, opacities)
        else:
            opacities = opacities_of(image)
            mapper = self._given_entries(self.palette, opacities)

        is_fitted, opaque_from = self.palette is None, None
        if not is_fitted and TRANSLUCENT not in mapper.kinds:
            opaque_from = _NEARLY_OPAQUE if dithers else 0.5
        plain = Assignment(mapper, is_fitted, CLEAR in opacities.kinds, opaque_from)
        return self._dithered(plain, summary.histogram()) if dithers else plain

    def fit_many(self, summaries: Iterable[ColorSummary]) -> Palette:
        """One palette for many images, with the transparency that any of them needs."""
        by_opacity: dict[int, Histogram] = {}

        def histogram_of(summary: ColorSummary) -> Histogram:
            found = summary.opacities.histogram
            for row, kind in enumerate(opacity(found.colors)):
                by_opacity.setdefault(kind, found.take(np.array([row])))
            return summary.histogram()

        histogram = pool(map(histogram_of, summaries))
        if histogram is None:
            raise InputError("There is no pixel to take colours from.")
        depth = histogram.colors.dtype
        opacities = Histogram.join([pixel.at_depth(depth) for pixel in by_opacity.values()])
        return Palette(fit_entries(histogram, opacities, self.params).entries)

    def _fit_entries(self, image: PreparedImage) -> tuple[Mapper, ColorSummary]:
        """Fit to ever larger samples, until one has enough colours to fill the palette."""
        params = self.params._replace(megapixels=prod(image.tiles.shape[1:]) / 1e6)
        for summary in growing_summaries(partial(self.summarize, image), params.colors):
            histogram, opacities = summary.histogram(), summary.opacities.histogram
            mapper = fit_entries(histogram, opacities, params)
            if len(mapper.entries) == params.colors or params.automatic:
                break
        only_clear = summary.is_exact and histogram.kinds <= {CLEAR}
        if len(mapper.entries) == 0 or (only_clear and opacities.kinds != {CLEAR}):
            raise InputError("The mask leaves no pixel to take colours from.")
        return mapper, summary

    def _given_entries(self, palette: Palette, opacities: Histogram) -> Mapper:
        """The given palette, with a clear entry appended if the image needs one.

        An 8-bit image gets 8-bit entries from a deeper palette, so that its file can be indexed.
        """
        space, eight_bit = self.params.space_name, opacities.colors.dtype == np.uint8
        mapper = mapper_of(palette, space, eight_bit)
        if CLEAR not in opacities.kinds or CLEAR in mapper.kinds:
            return mapper
        entries = np.vstack([mapper.entries, np.zeros_like(mapper.entries[:1])])
        return mapper_of(Palette(entries), space, eight_bit)

    def _dithered(self, plain: Assignment, histogram: Histogram) -> Assignment:
        """Add dithering, unless the palette has every colour of the image."""
        from imgkmeans.quantization.dithering.methods import dither
        from imgkmeans.quantization.scoring.difference import ciede2000

        mapper = plain.mapper
        if _all_among(histogram.colors, mapper.entries):
            return plain
        fills = find_fills(histogram).colors
        if not plain.is_fitted and len(fills):
            fills = fills[ciede2000(fills, mapper.entries[mapper.indices(fills)]) <= _NEAR_FILL]
        assert self.dither
        settings = self.dither, self.strength, fills, plain.is_fitted, self.linear_light
        return plain._replace(dither=partial(dither, *settings))


def summarize_tile(params: FitParameters, sample_scale: float, tile: PreparedTile) -> ColorSummary:
    """Summarise a tile for a fit, from a sample that is `sample_scale` times the usual size."""
    objective = params.objective
    scale = sample_scale * params.effort.sample_scale * objective.sampling
    return summarize_colors(
        tile.pixels,
        tile.importance,
        tile.window,
        params.colors,
        params.seed,
        scale,
        objective.masking,
    )


def opacities_of(image: PreparedImage) -> Histogram:
    """One pixel of each opacity that an image has: clear, translucent and opaque."""
    find = image.on_tiles(_tile_opacities)
    return image.tiles.reduce(find, merge_opacities).histogram


def _tile_opacities(tile: PreparedTile) -> Sample:
    return find_opacities(tile.pixels, tile.window)


def _all_among(colors: np.ndarray, entries: np.ndarray) -> bool:
    if len(colors) > len(entries):
        return False
    return bool(np.isin(keys_of(colors), keys_of(to_depth(entries, colors.dtype))).all())


def _opaque_from(pixels: np.ndarray, least: float) -> np.ndarray:
    """Make pixels opaque from an alpha on, so that none of them takes the clear entry."""
    raised, full = pixels.copy(), full_scale(pixels.dtype)
    np.copyto(raised[..., -1], full, where=pixels[..., -1] >= least * full)
    return raised
