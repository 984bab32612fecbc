"""The drawing that a picture's pixels came from: its own flat colours, and where each lies."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imgkmeans.blends import blended
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.filters import erode
from imgkmeans.imaging.labels import count_labels
from imgkmeans.imaging.small_components import without_specks
from imgkmeans.imaging.unmixing import (
    LEAST_MISFIT,
    MOST_COLORS,
    NO_CORE,
    STRONGEST,
    Blends,
    Unmixed,
    unmix,
)
from imgkmeans.quantization.appearance import locate
from imgkmeans.quantization.extraction import drawn_colors
from imgkmeans.quantization.fitting import fit_entries
from imgkmeans.quantization.flat_colors import is_graphic
from imgkmeans.quantization.keys import distinct
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.parameters import FitParameters, Freedom
from imgkmeans.quantization.pipeline import summarize_tile
from imgkmeans.quantization.prepared import PreparedTile

_CLEAR = np.zeros((1, 4), np.uint8)
_ROUNDS = 3  # of adding the colours that were missed
_LEAST_EXPLAINED = 0.9  # of the pixels; fewer make a photo
_ALL_EXPLAINED = 0.98  # for a drawing's own colours to stand in for more that were asked for
_SAMPLES = 1 << 14  # pixels that a fill's colour is taken from
_LEAST_LINE = 4  # pixels of a line that brings its own colour, and as many more per level of noise
# Two colours are one if they differ by so many times the noise, and a single pixel's by this more.
_SAME_NOISES, _TINT_NOISES = 2.0, 10.0
_POSTER_COLORS = 12  # for a photo, if no count was given
_POSTER_SPECK = 1e-4  # of that photo: smaller shapes are merged into their neighbours


class Traced(NamedTuple):
    """A map of indices into entries, and how those blend at its borders if it is a drawing."""

    indices: np.ndarray
    entries: np.ndarray
    blends: Blends | None = None

    def shown(self) -> np.ndarray:
        """The entries that are drawn."""
        is_used = count_labels(self.indices, len(self.entries)) > 0
        return self.entries[is_used & (self.entries[:, 3] > 0)]


def trace(tile: PreparedTile, result: Traced, params: FitParameters, freedom: Freedom) -> Traced:
    """Trace a flat picture that was quantized to `result`. A photo comes back as a poster."""
    pixels = np.ascontiguousarray(to_rgba(to_depth(tile.pixels[0], np.uint8)))
    if not _are_nearest(pixels, tile, result, params):
        return result
    is_uncounted = freedom == "count" or params.automatic
    if freedom != "none":
        solids = drawn_colors(tile, params)[0]
        if is_graphic(solids):
            found = _completed(pixels, solids.colors)
        else:  # a scan, whose noise hides its flat colours
            found = _completed(
                pixels, _unblended(_fit(tile, params._replace(automatic=True)).entries)
            )
        if found and found.explained() >= (_LEAST_EXPLAINED if is_uncounted else _ALL_EXPLAINED):
            own = Traced(found.labels(), found.entries, found.blends)
            if is_uncounted or len(own.shown()) <= np.count_nonzero(result.entries[:, 3]):
                return own
    if freedom == "count":
        return _poster(tile, params)
    found = unmix(pixels, _after_clear(result.entries))
    if found and found.explained() >= _LEAST_EXPLAINED:
        return Traced(found.labels(), found.entries, found.blends)
    return result


def _are_nearest(
    pixels: np.ndarray, tile: PreparedTile, result: Traced, params: FitParameters
) -> bool:
    """Whether opaque pixels have their nearest entries, and were neither dithered nor edited."""
    words, indices = pixels.view(np.uint32).reshape(-1), result.indices.reshape(-1)
    runs = np.flatnonzero(
        np.append(True, (words[1:] != words[:-1]) | (indices[1:] != indices[:-1]))
    )
    runs = runs[pixels.reshape(-1, 4)[runs, 3] == 255]
    colors = tile.pixels.reshape(len(words), -1)[runs]
    return np.array_equal(Mapper(result.entries, params.space).indices(colors), indices[runs])


def _poster(tile: PreparedTile, params: FitParameters) -> Traced:
    mapper = _fit(tile, params._replace(colors=_POSTER_COLORS))
    indices, places = mapper.indices(tile.pixels)[0], locate(mapper.entries, params.space, True).T
    least = round(_POSTER_SPECK * indices.size)
    return Traced(without_specks(indices, places, least), mapper.entries)


def _fit(tile: PreparedTile, params: FitParameters) -> Mapper:
    summary = summarize_tile(params, 1, tile)
    return fit_entries(summary.histogram(), summary.opacities.histogram, params)


def _unblended(entries: np.ndarray) -> np.ndarray:
    """The entries without those that lie between two others."""
    for label in reversed(range(len(entries))):
        others = np.delete(entries, label, axis=0)
        if blended(entries[[label]], others, 0, overshoot=0)[0]:
            entries = others
    return entries


def _after_clear(entries: np.ndarray) -> np.ndarray:
    """The entries in 8 bits, after a clear one."""
    return distinct(_CLEAR, to_depth(entries[entries[:, 3] > 0], np.uint8))


def _completed(pixels: np.ndarray, entries: np.ndarray) -> Unmixed | None:
    """Unmix with these colours, and again with better ones.

    A histogram does not show a small fill among noise, but the pixels that stay unexplained do.
    """
    found = unmix(pixels, _after_clear(entries))
    for _ in range(_ROUNDS if found else 0):
        assert found
        entries = known = _denoised(found) if found.noise else found.entries
        for color, size in _missed_fills(found):
            entries = _with_new(entries, color, found.noise, size)
        for color in _missed_inks(found) if entries is known else ():
            entries = _with_new(entries, color, found.noise, 1)
        if np.array_equal(entries, found.entries):
            break
        found = unmix(pixels, entries) or found
    return found


def _denoised(found: Unmixed) -> np.ndarray:
    """The entries at the middle of their fills, less those that are another's noise."""
    sample = np.s_[:: found.cores.size // _SAMPLES | 1]
    cores, pixels = found.cores.reshape(-1)[sample], found.pixels.reshape(-1, 4)[sample]
    sizes, entries = np.bincount(cores, minlength=len(found.entries)), _CLEAR
    for label in 1 + np.argsort(-sizes[1 : len(found.entries)], kind="stable"):
        color = found.entries[label]
        if sizes[label] > _LEAST_LINE * (1 + found.noise):
            middle = _middle(pixels[cores == label])
            color = middle if _gaps(color, middle) > LEAST_MISFIT else color
        entries = _with_new(entries, color, found.noise, math.inf)
    return entries


def _missed_fills(found: Unmixed) -> Iterator[tuple[np.ndarray, int]]:
    """The colour and size of each calm area that differs from its entry, if only in hue."""
    at = found.mixed[found.cores.take(found.mixed) != NO_CORE]
    gaps = _gaps(found.pixels.reshape(-1, 4)[at], found.entries[found.cores.take(at)])
    if len(at := at[gaps > LEAST_MISFIT + _SAME_NOISES * found.noise]):
        is_off = np.zeros(found.cores.shape, bool)
        is_off.put(at, True)
        # Noise and blur leave strips of such pixels along edges.
        for area in _areas(erode(is_off, 1), 1):
            color = _middle(found.pixels.reshape(-1, 4)[area])
            is_ramp = np.median(found.misfits.take(area)) <= found.threshold
            if not (is_ramp and blended(color[None], found.entries, 0)[0]):
                yield color, len(area)


def _missed_inks(found: Unmixed) -> Iterator[np.ndarray]:
    """The strongest colour of each line or dot that no blend explains."""
    for area in _areas(found.misfits > found.threshold, _LEAST_LINE * (1 + found.noise)):
        misfits = found.misfits.take(area)
        color = _middle(found.pixels.reshape(-1, 4)[area[misfits >= STRONGEST * misfits.max()]])
        if not blended(color[None], found.entries, 0, overshoot=0)[0]:
            yield color


def _areas(mask: np.ndarray, least: float) -> Iterator[np.ndarray]:
    """The flat positions of each of a mask's largest components."""
    if len(at := np.flatnonzero(mask)):
        areas = find_components(mask, diagonal=True)
        owners, largest = areas.paint().take(at), 1 + np.argsort(-areas.sizes[1:], kind="stable")
        for area in largest[areas.sizes[largest] >= least][:MOST_COLORS]:
            yield at[owners == area]


def _with_new(entries: np.ndarray, color: np.ndarray, noise: float, size: float) -> np.ndarray:
    """Add the colour of so many pixels, if it stands apart."""
    reach = LEAST_MISFIT + noise * (_SAME_NOISES + _TINT_NOISES / math.sqrt(size))
    is_new = len(entries) < MOST_COLORS and color[3] and _gaps(entries, color).min() > reach
    return np.vstack([entries, color]) if is_new else entries


def _middle(pixels: np.ndarray) -> np.ndarray:
    return np.quantile(pixels[:: 1 + len(pixels) // _SAMPLES], 0.5, axis=0, method="lower")


def _gaps(colors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How far colours are apart, in the most different channel."""
    return np.abs(colors.astype(np.int16) - others).max(-1)
