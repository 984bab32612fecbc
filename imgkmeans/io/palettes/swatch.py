"""Palettes as pictures: any image with a palette of its own, or with few colours."""

from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgkmeans.errors import InputError
from imgkmeans.io.depth import to_depth, to_rgba
from imgkmeans.io.indexed import encode_indexed
from imgkmeans.io.maps import open_indexed
from imgkmeans.io.profiles import to_srgb
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source

CELL, COLUMNS = 32, 16
# An image of more colours is a swatch only as a single row, or if each fills a patch this large.
FEW_COLORS, PATCH = 256, 16


def encode(entries: NDArray) -> bytes:
    """Encode a PNG of square cells in reading order; the last colour fills up its row."""
    columns = min(len(entries), COLUMNS)
    cells = np.arange(-(-len(entries) // columns) * columns).clip(max=len(entries) - 1)
    grid = cells.astype(np.uint16).reshape(-1, columns)
    return encode_indexed(grid.repeat(CELL, axis=0).repeat(CELL, axis=1), entries, "png")


def read(stream: IO[bytes]) -> NDArray:
    """Return an indexed image's palette, or else its colours in the order they first appear."""
    source = load(stream)
    image = None if source.layout.has_depth else open_indexed(stream, source)
    if image is None:
        return _distinct_colors(source)
    entries = _own_palette(image)
    profile = source.metadata.profile
    return entries if profile is None else to_srgb(entries, profile)


def _own_palette(image: Image.Image) -> NDArray:
    """Formats fill a palette up to a round size; unused black or repeats at its end are that."""
    used = int(np.asarray(image).max()) + 1
    image.apply_transparency()
    entries = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    while len(entries) > used and (
        not entries[-1, :3].any() or (entries[:-1] == entries[-1]).all(axis=1).any()
    ):
        entries = entries[:-1]
    return entries


def _distinct_colors(source: Source) -> NDArray:
    pixels = source.srgb()
    rgba = to_rgba(pixels if pixels.dtype == np.uint8 else to_depth(pixels, np.uint16))
    packed = rgba.view(f"u{4 * rgba.itemsize}")[..., 0]
    packed = packed.ravel() if source.visible is None else packed[source.visible]
    distinct, areas = np.unique(packed, return_counts=True)
    patchy = len(distinct) <= FEW_COLORS or pixels.shape[1] == 1 or areas.min() >= PATCH
    if not len(distinct) or not patchy:
        raise InputError(
            f"{source.metadata.name} shows {len(distinct):,} colours, so it is no swatch; "
            "extract a palette from it first."
        )
    _, firsts = np.unique(packed, return_index=True)
    return packed[np.sort(firsts), None].view(rgba.dtype)
