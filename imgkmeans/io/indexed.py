"""Encoding images that are indices into a palette: stills, animations and stacks."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.io.capacity import carried, check_shape, has_gray_profile, narrowed, refusal
from imgkmeans.io.encoders.npy import encode_npy
from imgkmeans.io.formats import INDEXED_FORMATS, check_format
from imgkmeans.io.metadata import NO_METADATA, Metadata
from imgkmeans.io.pictures import encode_frames, without_hidden_color

if TYPE_CHECKING:
    from PIL.Image import Image


def encode_indexed(
    indices: NDArray,
    entries: NDArray,
    format: str,
    metadata: Metadata = NO_METADATA,
    embed_profile: bool = False,
) -> bytes:
    """Encode (height, width) or (frames, height, width) indices into (count, 1 to 4) entries.

    The file has the same indices and palette order. Entries that no palette of the format can
    hold, being too many or too deep, are written as plain pixels. Frames are an animation if the
    metadata has durations, and a stack otherwise.
    """
    check_format(format, INDEXED_FORMATS, "a quantized image")
    entries = without_hidden_color(entries)
    frames = indices.reshape(-1, *indices.shape[-2:])
    if format == "npy":
        colors = entries[frames if len(frames) > 1 else frames[0]]
        return encode_npy(colors if colors.shape[-1] > 1 else colors[..., 0])
    metadata = carried(metadata, format, embed_profile)
    check_shape(frames.shape, format, metadata)
    rgba = narrowed(to_rgba(entries))
    if rgba.dtype == np.uint8 and len(rgba) <= 256 and not has_gray_profile(metadata):
        encoded = _with_palette(frames.astype(np.uint8, copy=False), rgba, format, metadata)
        if encoded is not None:
            return encoded
    if format == "gif" and len(rgba) > 256:
        raise refusal(format, "more than 256 colours", "PNG or TIFF")
    if format in ("gif", "webp", "bmp") and rgba.dtype != np.uint8:
        raise InputError(
            f"{format.upper()} cannot hold more than 8 bits per channel; quantize with depth=8 "
            "(--depth 8), or save as PNG or TIFF."
        )
    return encode_frames(entries.take(frames, axis=0), format, metadata, smooth=False)


def _with_palette(frames: NDArray, rgba: NDArray, format: str, metadata: Metadata) -> bytes | None:
    """Encode with a palette, or return None if the format has none for these entries."""
    alpha = rgba[:, 3]
    if format == "png":
        from imgkmeans.io.encoders.png import encode_indexed_png

        return encode_indexed_png(frames, rgba, metadata)
    if format == "gif":
        from imgkmeans.io.encoders.gif import encode_gif

        # An animation is often wanted as a GIF whatever its edges lose; a still has no such need.
        if len(frames) == 1 and ((alpha > 0) & (alpha < 255))[frames].any():
            raise refusal(format, "partial transparency", "PNG or WebP")
        return encode_gif(frames, rgba, metadata)
    if format == "webp" or alpha.min() < 255:
        return None
    if format == "tiff":
        from imgkmeans.io.encoders.tiff import encode_tiff

        return encode_tiff(frames[..., None], metadata, rgb=rgba[:, :3])
    from imgkmeans.io.encoders.pillow import encode_with_pillow

    return encode_with_pillow(frames[..., None], format, metadata, rgba[:, :3])


def indexed_to_pil(indices: NDArray, entries: NDArray) -> "Image":
    """Return one frame as an 8-bit Pillow image, in mode P if it has at most 256 entries."""
    from PIL import Image

    if indices.ndim == 3 and len(indices) > 1:
        raise InputError(
            f"A Pillow image holds one frame, not {len(indices)}; use to_array() or save()."
        )
    indices = indices.reshape(indices.shape[-2:])
    rgba = to_rgba(to_depth(without_hidden_color(entries), np.uint8))
    colors = rgba[:, :3] if rgba[:, 3].min() == 255 else rgba
    if len(colors) > 256:
        return Image.fromarray(colors[indices])
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colors.tobytes(), "RGBA"[: colors.shape[1]])
    return image
