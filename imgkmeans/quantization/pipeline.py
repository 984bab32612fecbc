"""The three stages of quantizing: summarise the colours, fit a palette, assign every pixel."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.errors import InputError, OptionError, check_choice, check_number
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.window import Shape, Window
from imgkmeans.io.source import Source
from imgkmeans.quantization.appearance import CLEAR, TRANSLUCENT, opacity
from imgkmeans.quantization.fitting import fit_entries
from imgkmeans.quantization.flat_colors import find_fills
from imgkmeans.quantization.histogram import (
    Histogram,
    count_colors,
    first_of_each_opacity,
    read_colors,
)
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.palette import Palette, as_palette, mapper_of
from imgkmeans.quantization.parameters import DITHERED, FitParameters
from imgkmeans.quantization.prepared import PreparedImage
from imgkmeans.quantization.summary import ColorSummary, growing_summaries, summarize_colors
from imgkmeans.runtime import Progress

DITHERS = "adaptive", "floyd-steinberg", "atkinson", "bayer", "blue-noise"
_NEAR_FILL = 5.0  # CIEDE2000: a flat fill farther than this from a given palette is mixed from it
_NEARLY_OPAQUE = 0.9  # below this alpha, dithering may mix in a given palette's clear entry


class Pipeline(NamedTuple):
    """The checked options of `quantize`."""

    params: FitParameters
    palette: Palette | None
    dither: Any
    dither_strength: float
    keep_profile: bool
    depth: int | None

    @classmethod
    def checked(
        cls,
        colors: object = None,
        *,
        space: str = "oklab",
        effort: str = "default",
        dither: bool | str = False,
        dither_strength: float = 1.0,
        palette: Any = None,
        keep: Any = (),
        keep_profile: bool = False,
        depth: int | None = None,
        algorithm: str = "auto",
        init: str = "auto",
        seed: int = 0,
    ) -> "Pipeline":
        """Check the options as users give them."""
        count = 256 if colors is None else colors
        params = FitParameters.checked(count, space, effort, keep, algorithm, init, seed)
        if palette is not None and (colors is not None or len(params.keep)):
            raise OptionError("A palette fixes the colours, so give no colors or keep with it.")
        if isinstance(dither, bool | np.bool_):
            method = DITHERS[0] if dither else None
        else:
            check_choice("dither", method := dither, DITHERS)
        if depth not in (None, 8, 16):
            raise OptionError(f"depth must be 8 or 16 bits, not {depth!r}.")
        strength = check_number("dither_strength", dither_strength, 0, 1)
        if method and strength and space != "rgb":
            params = params._replace(objective=DITHERED)
        given = None if palette is None else as_palette(palette)
        return cls(params, given, method, strength, keep_profile, depth)

    def prepared(self, source: Source, weights: object = None) -> PreparedImage:
        """The pixels to work on."""
        return PreparedImage.of(source, weights, self.keep_profile, self.depth)

    def with_room_to_animate(self, prepared: PreparedImage) -> "Pipeline":
        """One colour fewer for an opaque animation, whose file needs an index for "unchanged"."""
        most = self.params.colors
        if not prepared.source.metadata.durations or CLEAR in opacity(
            opacities_of(prepared).colors
        ):
            return self
        fits = count_colors(prepared.pixels, None, most) is not None
        return self if fits else self._replace(params=self.params._replace(colors=most - 1))

    def summarize(
        self,
        prepared: PreparedImage,
        sample_scale: float = 1,
        origin: Shape = (0, 0, 0),
        whole: Shape | None = None,
    ) -> ColorSummary:
        """Summarise an image, or the tile at an origin in one. Tiles' summaries ``merge``."""
        params, window = self.params, Window.of(prepared.pixels.shape, origin, whole)
        care = (
            sample_scale * params.effort.sample_scale * params.objective.sampling,
            params.objective.masking,
        )
        return summarize_colors(
            prepared.pixels, prepared.importance, window, params.colors, params.seed, *care
        )

    def fit(self, summarize: Callable[[float], ColorSummary]) -> tuple[Mapper, Histogram]:
        """Fit entries to what ``summarize(sample_scale)`` gives; return them and what they fit."""
        for summary in growing_summaries(summarize, self.params.colors):
            histogram = summary.histogram()
            mapper = fit_entries(histogram, summary.opacities.histogram, self.params)
            count = len(mapper.entries)
            if count == self.params.colors or self.params.automatic:
                break
        unseen = summary.is_exact and not histogram.colors[:, 3].any()
        if count == 0 or (unseen and summary.opacities.histogram.colors[:, 3].any()):
            raise InputError("The mask leaves no pixel to take colours from.")
        return mapper, histogram

    def fit_many(self, summaries: Iterable[ColorSummary]) -> Palette:
        """One palette for many images, with the transparency that any of them needs."""
        from imgkmeans.quantization.summary import at_depth, pool

        opacities: dict[int, Histogram] = {}

        def histogram_of(summary: ColorSummary) -> Histogram:
            found = summary.opacities.histogram
            for row, kind in enumerate(opacity(found.colors)):
                opacities.setdefault(kind, found.take(np.array([row])))
            return summary.histogram()

        histogram = pool(map(histogram_of, summaries))
        if histogram is None:
            raise InputError("There is no pixel to take colours from.")
        kinds = Histogram.join(
            [at_depth(first, histogram.colors.dtype) for first in opacities.values()]
        )
        return Palette(fit_entries(histogram, kinds, self.params).entries)

    def given_mapper(self, opacities: Histogram) -> Mapper:
        """The given palette, with a clear entry appended if these pixels need one.

        An 8-bit image gets 8-bit entries from a deeper palette, so that its file can be indexed.
        """
        assert self.palette is not None
        space, eight_bit = self.params.space_name, opacities.colors.dtype == np.uint8
        mapper = mapper_of(self.palette, space, eight_bit)
        if CLEAR not in opacity(opacities.colors) or CLEAR in opacity(mapper.entries):
            return mapper
        entries = np.vstack([mapper.entries, np.zeros_like(mapper.entries[:1])])
        return mapper_of(Palette(entries), space, eight_bit)

    def apply(
        self, prepared: PreparedImage, progress: Progress | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """All three moves on one image: its (depth, height, width) indices and (k, 4) entries."""
        if self.palette is None:
            mapper, histogram = self.fit(
                lambda sample_scale: self.summarize(prepared, sample_scale)
            )
        else:
            mapper, histogram = self.given_mapper(opacities_of(prepared)), None
        if progress:
            progress(0.5)
        return self.assign(prepared, mapper, histogram), mapper.entries

    def assign(
        self, prepared: PreparedImage, mapper: Mapper, histogram: Histogram | None
    ) -> np.ndarray:
        """The indices of an image or a tile."""
        pixels, fitted = prepared.pixels, self.palette is None
        plain = not self.dither or self.dither_strength == 0
        if not fitted and pixels.shape[-1] % 2 == 0 and TRANSLUCENT not in opacity(mapper.entries):
            pixels = _opaque_from(pixels, 0.5 if plain else _NEARLY_OPAQUE)
        if plain or self.dither is None:
            return mapper.indices(pixels)
        from imgkmeans.quantization.difference import ciede2000
        from imgkmeans.quantization.dithering.methods import dither, hold_still

        histogram = self.summarize(prepared).histogram() if histogram is None else histogram
        if _all_among(histogram.colors, mapper.entries):
            return mapper.indices(pixels)
        fills = find_fills(histogram).colors
        if not fitted and len(fills):
            fills = fills[ciede2000(fills, mapper.entries[mapper.indices(fills)]) <= _NEAR_FILL]
        indices = dither(pixels, mapper, self.dither, self.dither_strength, fills, fitted)
        if prepared.source.metadata.durations:
            hold_still(pixels, indices)
        return indices


def _all_among(colors: np.ndarray, entries: np.ndarray) -> bool:
    if len(colors) > len(entries):
        return False
    return bool(np.isin(keys_of(colors), keys_of(to_depth(entries, colors.dtype))).all())


def _opaque_from(pixels: np.ndarray, least: float) -> np.ndarray:
    """Raise alphas to full, lest a colour far from every entry find the clear one nearest."""
    raised, full = pixels.copy(), full_scale(pixels.dtype)
    np.copyto(raised[..., -1], full, where=pixels[..., -1] >= least * full)
    return raised


def opacities_of(prepared: PreparedImage) -> Histogram:
    """A pixel of each opacity that an image has."""
    return read_colors(prepared.pixels, first_of_each_opacity(prepared.pixels))
