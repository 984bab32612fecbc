"""The drawing that a picture's pixels came from: its own flat colours, and where each lies."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.labels import count_labels
from imgkmeans.imaging.small_components import without_specks
from imgkmeans.imaging.unmixing import Blends, Unmixed, unmix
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
    is_changed = Mapper(result.entries, params.space).indices(tile.pixels)[0] != result.indices
    if (is_changed & (pixels[..., 3] == 255)).any():  # by dithering, or by the caller
        return result
    is_uncounted = freedom == "count" or params.automatic
    if freedom != "none":
        solids = drawn_colors(tile, params)[0]
        if is_graphic(solids):
            found = _completed(pixels, solids.colors)
        else:  # a scan, whose noise hides its flat colours
            found = _completed(pixels, _fit(tile, params._replace(automatic=True)).entries)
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


def _poster(tile: PreparedTile, params: FitParameters) -> Traced:
    mapper = _fit(tile, params._replace(colors=_POSTER_COLORS))
    indices, places = mapper.indices(tile.pixels)[0], locate(mapper.entries, params.space, True).T
    least = round(_POSTER_SPECK * indices.size)
    return Traced(without_specks(indices, places, least), mapper.entries)


def _fit(tile: PreparedTile, params: FitParameters) -> Mapper:
    summary = summarize_tile(params, 1, tile)
    return fit_entries(summary.histogram(), summary.opacities.histogram, params)


def _after_clear(entries: np.ndarray) -> np.ndarray:
    """The entries in 8 bits, after a clear one."""
    return distinct(_CLEAR, to_depth(entries[entries[:, 3] > 0], np.uint8))


def _completed(pixels: np.ndarray, entries: np.ndarray) -> Unmixed | None:
    """Unmix with these colours, and then with those of any fills that they do not explain."""
    found = unmix(pixels, _after_clear(entries))
    for _ in range(_ROUNDS):
        if not found or np.array_equal(better := found.better_entries(), found.entries):
            break
        found = unmix(pixels, better)
    return found
