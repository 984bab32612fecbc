"""Quantizing in its three moves, summarise, fit and assign, for an image, its tiles or a folder."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.errors import InputError, OptionError, check_choice, check_number
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.window import Shape, Window
from imgkmeans.io.source import Source
from imgkmeans.quantization.appearance import CLEAR, TRANSLUCENT, opacity
from imgkmeans.quantization.canvas import Canvas
from imgkmeans.quantization.entries import fit_entries
from imgkmeans.quantization.flats import find_fills
from imgkmeans.quantization.histogram import (
    Tally,
    count_colors,
    first_of_each_opacity,
    read_colors,
)
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.mapping.mapper import Mapper
from imgkmeans.quantization.palette import Palette, as_palette, mapper_of
from imgkmeans.quantization.recipe import DITHERED, Recipe
from imgkmeans.quantization.summary import ColorSummary, closer_looks, summarize_colors
from imgkmeans.runtime import Progress

DITHERS = "adaptive", "floyd-steinberg", "atkinson", "bayer", "blue-noise"
_NEAR_FILL = 5.0  # CIEDE2000: a flat fill farther than this from a given palette is mixed from it
_NEARLY_OPAQUE = 0.9  # below this alpha, dithering may mix in a given palette's clear entry


class Quantizer(NamedTuple):
    """The checked options of `quantize`."""

    recipe: Recipe
    palette: Palette | None
    dither: str | None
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
    ) -> "Quantizer":
        """Check the options as users give them."""
        count = 256 if colors is None else colors
        recipe = Recipe.checked(count, space, effort, keep, algorithm, init, seed)
        if palette is not None and (colors is not None or len(recipe.keep)):
            raise OptionError("A palette fixes the colours, so give no colors or keep with it.")
        if isinstance(dither, bool | np.bool_):
            method = DITHERS[0] if dither else None
        else:
            check_choice("dither", method := dither, DITHERS)
        if depth not in (None, 8, 16):
            raise OptionError(f"depth must be 8 or 16 bits, not {depth!r}.")
        strength = check_number("dither_strength", dither_strength, 0, 1)
        if method and strength and space != "rgb":
            recipe = recipe._replace(aims=DITHERED)
        given = None if palette is None else as_palette(palette)
        return cls(recipe, given, method, strength, keep_profile, depth)

    def canvas(self, source: Source, weights: object = None) -> Canvas:
        """The pixels to work on."""
        return Canvas.of(source, weights, self.keep_profile, self.depth)

    def with_room_to_animate(self, canvas: Canvas) -> "Quantizer":
        """One colour fewer for an opaque animation, whose file needs an index for "unchanged"."""
        most = self.recipe.colors
        if not canvas.source.metadata.durations or CLEAR in opacity(firsts_of(canvas).colors):
            return self
        fits = count_colors(canvas.pixels, None, most) is not None
        return self if fits else self._replace(recipe=self.recipe._replace(colors=most - 1))

    def summarize(
        self,
        canvas: Canvas,
        closeness: float = 1,
        origin: Shape = (0, 0, 0),
        whole: Shape | None = None,
    ) -> ColorSummary:
        """Summarise an image, or the tile at an origin in one. Tiles' summaries ``merge``."""
        recipe, window = self.recipe, Window.of(canvas.pixels.shape, origin, whole)
        care = closeness * recipe.effort.thoroughness * recipe.aims.sampling, recipe.aims.masking
        return summarize_colors(
            canvas.pixels, canvas.importance, window, recipe.colors, recipe.seed, *care
        )

    def fit(self, summarize: Callable[[float], ColorSummary]) -> tuple[Mapper, Tally]:
        """Fit entries to what ``summarize(closeness)`` gives; return them and what they fit."""
        for summary in closer_looks(summarize, self.recipe.colors):
            tally = summary.tally()
            mapper = fit_entries(tally, summary.opacities.tally, self.recipe)
            count = len(mapper.entries)
            if count == self.recipe.colors or self.recipe.automatic:
                break
        unseen = summary.is_whole and not tally.colors[:, 3].any()
        if count == 0 or (unseen and summary.opacities.tally.colors[:, 3].any()):
            raise InputError("The mask leaves no pixel to take colours from.")
        return mapper, tally

    def fit_many(self, summaries: Iterable[ColorSummary]) -> Palette:
        """One palette for many images, with the transparency that any of them needs."""
        from imgkmeans.quantization.pooling import at_depth, pool

        firsts: dict[int, Tally] = {}

        def tally_of(summary: ColorSummary) -> Tally:
            found = summary.opacities.tally
            for row, kind in enumerate(opacity(found.colors)):
                firsts.setdefault(kind, found.take(np.array([row])))
            return summary.tally()

        tally = pool(map(tally_of, summaries))
        if tally is None:
            raise InputError("There is no pixel to take colours from.")
        kinds = Tally.join([at_depth(first, tally.colors.dtype) for first in firsts.values()])
        return Palette(fit_entries(tally, kinds, self.recipe).entries)

    def given_mapper(self, firsts: Tally) -> Mapper:
        """The given palette, with a clear entry appended if these pixels need one.

        An 8-bit image gets 8-bit entries from a deeper palette, so that its file can be indexed.
        """
        assert self.palette is not None
        space, eight_bit = self.recipe.space_name, firsts.colors.dtype == np.uint8
        mapper = mapper_of(self.palette, space, eight_bit)
        if CLEAR not in opacity(firsts.colors) or CLEAR in opacity(mapper.entries):
            return mapper
        entries = np.vstack([mapper.entries, np.zeros_like(mapper.entries[:1])])
        return mapper_of(Palette(entries), space, eight_bit)

    def apply(
        self, canvas: Canvas, progress: Progress | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """All three moves on one image: its (depth, height, width) indices and (k, 4) entries."""
        if self.palette is None:
            mapper, tally = self.fit(lambda closeness: self.summarize(canvas, closeness))
        else:
            mapper, tally = self.given_mapper(firsts_of(canvas)), None
        if progress:
            progress(0.5)
        return self.assign(canvas, mapper, tally), mapper.entries

    def assign(self, canvas: Canvas, mapper: Mapper, tally: Tally | None) -> np.ndarray:
        """The indices of an image or a tile. Dithering uses the whole image's tally, if given."""
        pixels, fitted = canvas.pixels, self.palette is None
        plain = not self.dither or self.dither_strength == 0
        if not fitted and pixels.shape[-1] % 2 == 0 and TRANSLUCENT not in opacity(mapper.entries):
            pixels = _opaque_from(pixels, 0.5 if plain else _NEARLY_OPAQUE)
        if plain or self.dither is None:
            return mapper.indices(pixels)
        from imgkmeans.quantization.difference import ciede2000
        from imgkmeans.quantization.dithering.methods import dither, hold_still

        tally = self.summarize(canvas).tally() if tally is None else tally
        if _all_among(tally.colors, mapper.entries):
            return mapper.indices(pixels)
        fills = find_fills(tally).colors
        if not fitted and len(fills):
            fills = fills[ciede2000(fills, mapper.entries[mapper.indices(fills)]) <= _NEAR_FILL]
        indices = dither(pixels, mapper, self.dither, self.dither_strength, fills, fitted)
        if canvas.source.metadata.durations:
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


def firsts_of(canvas: Canvas) -> Tally:
    """A pixel of each opacity that an image has."""
    return read_colors(canvas.pixels, first_of_each_opacity(canvas.pixels))
