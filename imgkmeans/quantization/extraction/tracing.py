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
from imgkmeans.quantization.extraction.dominant import drawn_colors
from imgkmeans.quantization.fitting.entries import fit_entries
from imgkmeans.quantization.fitting.flat_colors import is_graphic
from imgkmeans.quantization.keys import distinct
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.parameters import FitParameters, Freedom
from imgkmeans.quantization.pipeline import summarize_tile
from imgkmeans.quantization.prepared import PreparedTile

_CLEAR = np.zeros((1, 4), np.uint8)
_ROUNDS = 3  # of adding the colours that were missed
_LEAST_EXPLAINED = 0.9  # the share of the pixels that blends explain in a drawing, but not a photo
_ALL_EXPLAINED = 0.98  # the same, for a drawing's own colours to replace a larger count asked for
_SAMPLES = 1 << 14  # pixels that a fill's colour is taken from
_LEAST_LINE = 4  # pixels for a line to get its own colour, and as many more per level of noise
# Two colours are the same if they differ by less than `_SAME_NOISES` times the noise. The colour of
# a small area is less sure: `_TINT_NOISES` times the noise, over the root of its pixels, is added.
_SAME_NOISES, _TINT_NOISES = 2.0, 10.0
_BEND = 0.05  # how far blends lie from the line between two colours, as a share of its length
_POSTER_COLORS = 12  # for a photo, if no count was given
_POSTER_SPECK = 1e-4  # shapes under this share of that photo are merged into their neighbours
_POSTER_CONTRAST = 60  # levels by which such a shape must stand out to stay; a smaller needs more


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
        colors = solids.colors
        if not is_graphic(solids):  # perhaps a scan, whose noise hides its flat colours
            colors = _unblended(_fit(tile, params._replace(automatic=True)).entries)
        found = _completed(pixels, colors)
        if found and found.explained() >= _LEAST_EXPLAINED:
            own = Traced(found.labels(), found.entries, found.blends)
            fits = len(own.shown()) <= np.count_nonzero(result.entries[:, 3])
            if is_uncounted or (fits and found.explained(found.threshold) >= _ALL_EXPLAINED):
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
    changes = (words[1:] != words[:-1]) | (indices[1:] != indices[:-1])
    runs = np.flatnonzero(np.append(True, changes))
    runs = runs[pixels.reshape(-1, 4)[runs, 3] == 255]
    colors = tile.pixels.reshape(len(words), -1)[runs]
    return np.array_equal(Mapper(result.entries, params.space).indices(colors), indices[runs])


def _poster(tile: PreparedTile, params: FitParameters) -> Traced:
    mapper = _fit(tile, params._replace(colors=_POSTER_COLORS))
    indices, least = mapper.indices(tile.pixels)[0], _POSTER_SPECK * tile.pixels[..., 0].size
    colors, strength = to_depth(mapper.entries, np.uint8), _POSTER_CONTRAST * math.sqrt(least)
    return Traced(without_specks(indices, colors, round(least), strength), mapper.entries)


def _fit(tile: PreparedTile, params: FitParameters) -> Mapper:
    summary = summarize_tile(params, 1, tile)
    return fit_entries(summary.histogram(), summary.opacities.histogram, params)


def _unblended(entries: np.ndarray) -> np.ndarray:
    """The entries without those that lie between two that are more extreme."""
    kept = entries[:0]
    for entry in entries[np.argsort(-_gaps(entries, entries.mean(0)), kind="stable")]:
        kept = kept if blended(entry[None], kept, 0)[0] else np.vstack([kept, entry])
    return kept


def _after_clear(entries: np.ndarray) -> np.ndarray:
    """The entries in 8 bits, after a clear one."""
    return distinct(_CLEAR, to_depth(entries[entries[:, 3] > 0], np.uint8))


def _completed(pixels: np.ndarray, entries: np.ndarray) -> Unmixed | None:
    """Unmix with these colours, then add those that were missed and unmix again.

    A small fill is lost in a noisy histogram, but shows up as pixels that stay unexplained.
    """
    if not (found := unmix(pixels, _after_clear(entries))):
        return None
    for _ in range(_ROUNDS):
        entries = _denoised(found) if found.noise else found.entries
        more = _with_fills(entries, found)
        entries = more if len(more) > len(entries) else _with_inks(entries, found)
        if np.array_equal(entries, found.entries):
            break
        found = unmix(pixels, entries) or found
    return found


def _denoised(found: Unmixed) -> np.ndarray:
    """Move each entry to its fill's median, and drop those within the noise of a commoner one."""
    sample = np.s_[:: found.cores.size // _SAMPLES | 1]
    cores, pixels = found.cores.reshape(-1)[sample], found.pixels.reshape(-1, 4)[sample]
    sizes, entries = np.bincount(cores, minlength=len(found.entries)), _CLEAR
    for label in 1 + np.argsort(-sizes[1 : len(found.entries)], kind="stable"):
        color = found.entries[label]
        if sizes[label] > _LEAST_LINE * (1 + found.noise):
            middle = _median(pixels[cores == label])
            if LEAST_MISFIT < _gaps(color, middle) < 2 * _reach(found.noise, math.inf):
                color = middle
        entries = _with_new(entries, color, found.noise, math.inf)
    return entries


def _with_fills(entries: np.ndarray, found: Unmixed) -> np.ndarray:
    """Add the colour of each area of cores that differs from its entry, even if only in hue."""
    at, pixels = found.mixed[found.cores.take(found.mixed) != NO_CORE], found.pixels.reshape(-1, 4)
    gaps = _gaps(pixels[at], found.entries[found.cores.take(at)])
    is_off = np.zeros(found.cores.shape, bool)
    is_off.put(at[gaps > _reach(found.noise, math.inf)], True)
    for area in _areas(erode(is_off, 1), 1):  # noise leaves strips of such pixels along edges
        color = _median(pixels[area])
        unevenness = float(np.median(_gaps(pixels[area], color)))
        is_pure = np.quantile(found.blends.shares.take(area), 0.25) == 0
        is_flat = is_pure or (found.is_sharp and not unevenness)
        if is_flat or not blended(color[None], entries, 0, _BEND)[0]:  # otherwise a blurred edge
            entries = _with_new(entries, color, max(found.noise, unevenness), len(area))
    return entries


def _with_inks(entries: np.ndarray, found: Unmixed) -> np.ndarray:
    """Add the strongest colour of each line or dot that no blend explains."""
    for area in _areas(found.misfits > found.threshold, _LEAST_LINE * (1 + found.noise)):
        misfits = found.misfits.take(area)
        color = _median(found.pixels.reshape(-1, 4)[area[misfits >= STRONGEST * misfits.max()]])
        if (found.is_sharp and not found.noise) or not blended(color[None], entries, 0, _BEND)[0]:
            entries = _with_new(entries, color, found.noise, 1)
    return entries


def _areas(mask: np.ndarray, least: float) -> Iterator[np.ndarray]:
    """The flat positions of each of a mask's largest components."""
    if len(at := np.flatnonzero(mask)):
        areas = find_components(mask, diagonal=True)
        owners, largest = areas.paint().take(at), 1 + np.argsort(-areas.sizes[1:], kind="stable")
        for area in largest[areas.sizes[largest] >= least][:MOST_COLORS]:
            yield at[owners == area]


def _with_new(entries: np.ndarray, color: np.ndarray, noise: float, size: float) -> np.ndarray:
    """Add the colour of an area of `size` pixels, if it differs from all entries beyond noise."""
    is_new = color[3] and _gaps(entries, color).min() > _reach(noise, size)
    return np.vstack([entries, color]) if is_new and len(entries) < MOST_COLORS else entries


def _reach(noise: float, size: float) -> float:
    """How far noise may move the colour of so many pixels."""
    return LEAST_MISFIT + noise * (_SAME_NOISES + _TINT_NOISES / math.sqrt(size))


def _median(pixels: np.ndarray) -> np.ndarray:
    ordered = np.sort(pixels[:: 1 + len(pixels) // _SAMPLES], axis=0, kind="stable")
    return ordered[(len(ordered) - 1) // 2]


def _gaps(colors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How far colours are apart, in the most different channel."""
    return np.abs(colors.astype(np.int16) - others).max(-1)
