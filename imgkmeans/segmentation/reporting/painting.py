"""An image in its labels' mean colours, and that picture as a file."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import cast
from imgkmeans.imaging.labels import count_labels, label_sums, paint
from imgkmeans.io.encoding import check_shape, encode_frames, without_hidden_color
from imgkmeans.io.formats import module_for
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.source import Source


def paint_means(source: Source, labels: NDArray[np.int32], means: NDArray) -> Source:
    """A copy of an image or tile, with each label's row of `means` in place of its own bands.

    Missing values stay missing.
    """
    gaps, source = source.gaps() if source.chosen else None, source.in_srgb()
    values = source.pixels
    colors = np.zeros((len(means) + 1, values.shape[-1]), values.dtype)
    colors[1:, : means.shape[1]] = cast(np.nan_to_num(means), values.dtype)
    painted = paint(colors, labels).reshape(values.shape)
    numbers, rows = labels.reshape(-1), painted.reshape(labels.size, -1)
    if source.has_alpha:
        painted[..., -1] = values[..., -1]
    if not numbers.all():
        np.copyto(rows, values.reshape(rows.shape), where=numbers[:, None] == 0)
    if gaps is not None:
        np.copyto(painted[..., : source.band_count], source.bands, where=gaps)
    return replace(source, pixels=painted)


def shown_means(source: Source, labels: NDArray, count: int) -> tuple[NDArray[np.uint8], NDArray]:
    """For each label from 0, its mean in the image's 8-bit RGB picture, and its count of pixels."""
    picture = source.pixels if is_rgb8(source) else to_rgb8(source)
    pixels = count_labels(labels, count + 1)
    sums = label_sums(labels.reshape(picture.shape[:-1]), count + 1, picture)
    return cast(sums[:, :3] / pixels.clip(1)[:, None], np.uint8), pixels


def is_rgb8(source: Source) -> bool:
    """Whether the pixels are 8-bit colours, which are shown as they are."""
    return source.kind == "rgb" and source.pixels.dtype == np.uint8


def as_input(painted: Source) -> NDArray:
    """The pixels in the caller's axes, order and dtype."""
    return painted.layout.restore_values(painted.pixels)


def stored_pixels(painted: Source) -> NDArray:
    """The pixels to be saved. A picture loses the colours that are hidden under clear pixels."""
    is_picture = painted.has_alpha and painted.kind != "bands"
    return without_hidden_color(painted.pixels) if is_picture else painted.pixels


def tiff_meaning(source: Source) -> dict[str, Any]:
    """The keywords of `tiff_options` for a painted image."""
    return {"color": source.kind != "bands", "nodata": source.in_srgb().nodata}


def encode_painted(painted: Source, format: str) -> bytes:
    """TIFF and NumPy files keep every band and value. Other formats get measurements as RGB."""
    frames = stored_pixels(painted)
    if format == "npy":
        return module_for(format).encode_array(painted.layout.restore_values(frames))
    if format == "tiff":
        return module_for(format).encode(frames, painted.metadata, **tiff_meaning(painted))
    if painted.kind == "bands" or frames.dtype not in (np.uint8, np.uint16):
        opacity = frames[..., -1:]
        frames = to_rgb8(painted)
        if painted.has_alpha:
            frames = np.concatenate([frames, cast(opacity * (255 / painted.white), np.uint8)], -1)
    check_shape(frames.shape, format, painted.metadata)
    return encode_frames(frames, format, painted.metadata, smooth=False)
