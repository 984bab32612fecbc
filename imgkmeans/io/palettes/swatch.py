"""Palettes as pictures: any image with a palette of its own, or with few colours."""

from collections import Counter
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgkmeans.errors import InputError, TooLargeError
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.io.encoding import encode_indexed
from imgkmeans.io.files import file_name
from imgkmeans.io.formats import MOST_COLORS
from imgkmeans.io.maps import open_indexed
from imgkmeans.io.profiles import to_srgb
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source

SQUARE, COLUMNS = 32, 16  # in the swatches written: a square's side in pixels, and squares a row
MOST_PIXELS = 1 << 24
# An image of more colours is a swatch only as a single row, or if each fills a patch this large.
FEW_COLORS, PATCH = 256, 16
_PNG_WIDTH_AT = 16
_BLOCK = 1 << 18  # pixels, so that a photo is refused after its first rows


def encode(entries: NDArray) -> bytes:
    """Encode a PNG of squares in reading order; the last colour fills up its row."""
    columns = min(len(entries), COLUMNS)
    squares = np.arange(-(-len(entries) // columns) * columns).clip(max=len(entries) - 1)
    grid = squares.astype(np.uint16).reshape(-1, columns)
    return encode_indexed(grid.repeat(SQUARE, axis=0).repeat(SQUARE, axis=1), entries, "png")


def read(stream: IO[bytes]) -> NDArray:
    """Return an indexed image's palette, or else its colours in the order they first appear."""
    stream.seek(_PNG_WIDTH_AT)  # our own swatch of a huge palette is over MOST_PIXELS
    as_wide_as_ours = stream.read(4) == (COLUMNS * SQUARE).to_bytes(4)
    try:
        source = load(
            stream, max_pixels=MOST_COLORS * SQUARE**2 if as_wide_as_ours else MOST_PIXELS
        )
    except TooLargeError:
        raise InputError(
            f"{file_name(stream)} is over the limit of {MOST_PIXELS:,} pixels for a swatch; "
            "extract a palette from it first."
        ) from None
    image = open_indexed(stream, source)
    if image is None:
        return _distinct_colors(source)
    entries = _own_palette(image)
    profile = source.metadata.profile
    return entries if profile is None else to_srgb(entries, profile)


def _own_palette(image: Image.Image) -> NDArray:
    """Return the palette without padding: unused entries at its end that are black or repeats."""
    used = int(np.asarray(image).max()) + 1
    image.apply_transparency()
    entries = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    while len(entries) > used and (
        not entries[-1, :3].any() or (entries[:-1] == entries[-1]).all(axis=1).any()
    ):
        entries = entries[:-1]
    return entries


def _distinct_colors(source: Source) -> NDArray:
    areas: Counter[int] = Counter()  # in the order of first appearance
    for packed in _packed_blocks(source):
        distinct, first_seen, counts = np.unique(packed, return_index=True, return_counts=True)
        order = np.argsort(first_seen)
        areas.update(dict(zip(distinct[order].tolist(), counts[order].tolist(), strict=True)))
        if len(areas) > MOST_COLORS:
            break
    is_row = source.pixels.shape[1] == 1
    patchy = len(areas) <= FEW_COLORS or is_row or min(areas.values()) >= PATCH
    if not 0 < len(areas) <= MOST_COLORS or not patchy:
        count = f"over {MOST_COLORS:,}" if len(areas) > MOST_COLORS else f"{len(areas):,}"
        raise InputError(
            f"{source.metadata.name} shows {count} colours, so it is no swatch; "
            "extract a palette from it first."
        )
    return np.array(list(areas), packed.dtype)[:, None].view(f"u{packed.itemsize // 4}")


def _packed_blocks(source: Source) -> Iterator[NDArray]:
    """Yield the visible pixels, each one's RGBA as one number."""
    pixels = source.srgb()
    pixels = pixels.reshape(-1, pixels.shape[-1])
    for start in range(0, len(pixels), _BLOCK):
        at = slice(start, start + _BLOCK)
        block = pixels[at] if source.visible is None else pixels[at][source.visible.reshape(-1)[at]]
        rgba = to_rgba(block if block.dtype == np.uint8 else to_depth(block, np.uint16))
        yield rgba.view(f"u{4 * rgba.itemsize}")[:, 0]
