"""The truly nearest palette entry of each colour in a batch.

Opaque pixels choose among the opaque entries. Others choose among all, by how they look over black
and over white, which sends a clear pixel to a clear entry.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.nearest import Search, search_tile
from imgkmeans.core.points import TILE
from imgkmeans.imaging.color import ColorSpace, convert_rows, unpack
from imgkmeans.quantization.appearance import locate, opacity
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class Batch(NamedTuple):
    """One thread's pixels on their way to an entry."""

    colors: np.ndarray  # rows of red, green, blue and alpha in 0..1; matching overwrites them
    blends: np.ndarray  # rows of the three coordinates over black, then over white
    labels: np.ndarray
    other_labels: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Batch":
        """Room for this many pixels, a multiple of `TILE`."""
        rows = lanes.aligned((13, size), np.float32)
        rows[:] = 1
        return cls(
            rows[:4], rows[4:10], rows[10].view(np.uint32), rows[11].view(np.uint32), rows[12]
        )


class Matcher(NamedTuple):
    """A palette made ready for searching."""

    space: ColorSpace
    opaque: Search
    opaque_labels: np.ndarray
    every: Search | None  # None if the pixels have no alpha

    @classmethod
    def of(cls, entries: np.ndarray, space: ColorSpace, with_alpha: bool) -> "Matcher":
        """Prepare (k, 4) entries."""
        kinds = opacity(entries)
        labels = np.flatnonzero(kinds == kinds.max()).astype(np.uint32)
        located, single = locate(entries, space, with_alpha=False).T, np.dtype(np.float32)
        every = Search.among(locate(entries, space, True).T, single) if with_alpha else None
        return cls(space, Search.among(located[labels], single), labels, every)

    def copy(self) -> "Matcher":
        """The same matcher for another thread."""
        return self._replace(opaque=self.opaque.copy(), every=self.every and self.every.copy())


@kernel
def match(matcher: Matcher, batch: Batch, count: int) -> None:
    """Fill the batch's labels for its first `count` colours, a multiple of `TILE`."""
    for start in range(0, count, TILE):
        _blend(matcher.space, matcher.every, batch, start)
    convert_rows(batch.colors, 0, count, matcher.space)
    for start in range(0, count, TILE):
        labels = batch.labels[start : start + TILE]
        search_tile(batch.colors, start, 3, matcher.opaque, labels, batch.distances)
        if matcher.opaque_labels[matcher.opaque.size - 1] >= matcher.opaque.size:
            for pixel in range(TILE):
                labels[pixel] = matcher.opaque_labels[labels[pixel]]
        _match_blends(matcher.every, batch, start)


@inline
def unpack_with_alpha(
    pixels: np.ndarray, channels: int, scale: np.float32, rows: np.ndarray
) -> None:
    """Spread pixels over rows of red, green, blue and, if they have it, alpha, in 0..1."""
    unpack(pixels, channels, scale, rows)
    for pixel in range(len(pixels) if channels % 2 == 0 else 0):
        rows[3, pixel] = np.float32(pixels.flat[pixel * channels + channels - 1]) * scale


@inline
def _all_opaque(batch: Batch, start: int) -> bool:
    least = lanes.splat(np.float32(1))
    for at in range(start, start + TILE, WIDTH):
        least = lanes.minimum(least, lanes.load(batch.colors[3], at))
    return lanes.smallest(least) >= 1


@inline
def _blend(space: ColorSpace, every: Search | None, batch: Batch, start: int) -> None:
    if every is not None and not _all_opaque(batch, start):
        for at in range(start, start + TILE, WIDTH):
            alpha = lanes.load(batch.colors[3], at)
            for channel in range(3):
                over_black = lanes.load(batch.colors[channel], at) * alpha
                lanes.store(batch.blends[channel], at, over_black)
                lanes.store(batch.blends[3 + channel], at, over_black + (1 - alpha))
        convert_rows(batch.blends, start, TILE, space)
        convert_rows(batch.blends, 3 * batch.blends.shape[1] + start, TILE, space)


@inline
def _match_blends(every: Search | None, batch: Batch, start: int) -> None:
    if every is not None and not _all_opaque(batch, start):
        search_tile(batch.blends, start, 6, every, batch.other_labels, batch.distances)
        for pixel in range(TILE):
            if batch.colors[3, start + pixel] < 1:
                batch.labels[start + pixel] = batch.other_labels[pixel]
