"""Encoding pictures and indexed images in a format. What it cannot hold is refused, never cut."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.imaging.labels import paint
from imgkmeans.io.formats import (
    ANIMATED_FORMATS,
    FORMATS,
    INDEXED_FORMATS,
    PICTURE_FORMATS,
    check_format,
    module_for,
    refusal,
)
from imgkmeans.io.metadata import NO_METADATA, Metadata
from imgkmeans.io.profiles import space_of

if TYPE_CHECKING:
    from PIL.Image import Image

    from imgkmeans.imaging.unmixing import Blends

# Half a step at 16 bits: floats this near an 8-bit level came from it.
_SAME_LEVEL = 0.5 / 65535


# --- Pictures: cut-outs, overlays, masks and previews ---


def encode_picture(picture: NDArray, format: str, metadata: Metadata = NO_METADATA) -> bytes:
    """Encode a picture, or a mask as black and white.

    A picture is (height, width), (height, width, channels) or (frames, height, width, channels),
    with 1 to 4 channels of colour and alpha. A mask is bool, (height, width) or (frames, height,
    width). A mask's values must stay exact, so it cannot be a JPEG.
    """
    check_format(format, PICTURE_FORMATS, "a picture")
    exact = picture.dtype == bool
    if exact and format != "npy":
        picture = picture[..., None] * np.uint8(255)
    if picture.ndim > 2 and not exact:
        picture = without_hidden_color(picture)
    if format == "npy":
        return module_for(format).encode_array(picture)
    if exact and format == "jpeg":
        raise refusal(format, "exact values", "PNG or TIFF")
    frames = picture if picture.ndim == 4 else np.atleast_3d(picture)[None]
    metadata = metadata._replace(profile=None)
    check_shape(frames.shape, format, metadata)
    return encode_frames(frames, format, metadata, smooth=not exact)


def encode_frames(
    frames: NDArray, format: str, metadata: Metadata, smooth: bool, tight: bool = False, **tags: Any
) -> bytes:
    """Encode (frames, height, width, channels) colours at their depth, if the format can.

    `smooth` and `tight` are for `png.encode`, and `tags` for `tiff.tiff_options`.
    """
    if format == "tiff":
        return module_for(format).encode(frames, metadata, **tags)
    if frames.dtype.kind != "u" and not (
        frames.min() >= 0 and frames.max() <= full_scale(frames.dtype)
    ):
        raise refusal(format, f"these {frames.dtype} values", "TIFF or .npy")
    if format == "png":
        if frames.dtype != np.uint16 and (frames := narrowed(frames)).dtype != np.uint8:
            frames = to_depth(frames, np.uint16)
        return module_for(format).encode(frames, metadata, smooth, tight)

    frames = to_depth(frames, np.uint8) if format == "jpeg" else narrowed(frames)
    if frames.dtype != np.uint8:
        raise refusal(format, "more than 8 bits per channel", "PNG or TIFF")
    if frames.shape[-1] in (2, 4) and format != "webp":
        if frames[..., -1].min() < 255:
            raise refusal(format, "transparency", "PNG or WebP")
        frames = frames[..., :-1]
    return module_for(format).encode(frames, metadata)


def without_hidden_color(colors: NDArray) -> NDArray:
    """Blacken what is fully transparent, so that nothing erased can be recovered from a file."""
    if colors.shape[-1] not in (2, 4) or colors[..., -1].all():
        return colors
    cleaned = np.array(colors, order="C")
    whole = cleaned.view(f"V{cleaned.shape[-1] * cleaned.itemsize}")
    np.copyto(whole, np.zeros((), whole.dtype), where=colors[..., -1:] == 0)
    return cleaned


def shown_rgba(colors: NDArray, dtype: type) -> NDArray:
    """Colours as RGBA of one depth, in which those that look the same are equal."""
    return without_hidden_color(to_rgba(to_depth(colors, dtype)))


# --- Indexed images ---


Packing = Literal["quick", "tight", "pixels"]
"""How indices are stored: quickly, in the fewest bytes, or as their colours, with prediction."""


def encode_indexed(
    indices: NDArray,
    entries: NDArray,
    format: str,
    metadata: Metadata = NO_METADATA,
    embed_profile: bool = False,
    packing: Packing = "quick",
    plan: NDArray | None = None,
) -> bytes:
    """Encode (height, width) or (frames, height, width) indices into (count, 1 to 4) entries.

    The file has the same indices and palette order. Entries that no palette of the format can
    hold, being too many or too deep, are written as plain pixels. Frames are an animation if the
    metadata has durations, and a stack otherwise. `formats.plans` explains ``plan``.
    """
    check_format(format, INDEXED_FORMATS, "a quantized image")
    entries = without_hidden_color(entries)
    frames = indices.reshape(-1, *indices.shape[-2:])
    if format == "npy":
        colors = entries[frames if len(frames) > 1 else frames[0]]
        return module_for(format).encode_array(colors if colors.shape[-1] > 1 else colors[..., 0])
    if len(frames) > 1 and metadata.durations is None and format in ANIMATED_FORMATS:
        raise InputError(
            f"{format.upper()} cannot hold a stack of {len(frames)} images; quantize with "
            "durations (--durations) for an animation, or save as TIFF or .npy."
        )
    metadata = output_metadata(metadata, format, embed_profile)
    check_shape(frames.shape, format, metadata)
    rgba = narrowed(to_rgba(entries))
    if packing == "pixels" and format != "gif":
        return encode_frames(paint(entries, frames), format, metadata, smooth=True, tight=True)
    if rgba.dtype == np.uint8 and len(rgba) <= 256 and not has_gray_profile(metadata):
        if format == "gif":
            _check_gif_alpha(frames, rgba[:, 3])
        if format in ("png", "gif") or (format in ("tiff", "bmp") and rgba[:, 3].min() == 255):
            indices = frames.astype(np.uint8, copy=False)
            how = {"tight": packing == "tight", "plan": plan} if format in ("png", "gif") else {}
            return module_for(format).encode_indexed(indices, rgba, metadata, **how)
    if format == "gif" and len(rgba) > 256:
        raise refusal(format, "more than 256 colours", "PNG or TIFF")
    if format in ("gif", "webp", "bmp") and rgba.dtype != np.uint8:
        raise InputError(
            f"{format.upper()} cannot hold more than 8 bits per channel; quantize with depth=8 "
            "(--depth 8), or save as PNG or TIFF."
        )
    return encode_frames(entries.take(frames, axis=0), format, metadata, smooth=False)


def indexed_to_svg(
    indices: NDArray, entries: NDArray, blends: "Blends | None" = None, *, tolerance: float
) -> Iterator[bytes]:
    """Encode one frame as SVG, in parts, with a layer for each entry, named by its colour.

    With `blends`, the first entry is the only clear one.
    """
    from imgkmeans.io.palettes.notation import to_hex
    from imgkmeans.io.vectors import svg

    rgba = to_rgba(to_depth(entries, np.uint8))
    if blends is None:
        numbers = np.arange(1, len(rgba) + 1, dtype=np.int32) * (rgba[:, 3] > 0)
        indices, rgba = paint(numbers, indices), np.pad(rgba, [(1, 0), (0, 0)])
    layers = [svg.Layer(name, [label]) for label, name in enumerate(to_hex(rgba[1:]), 1)]
    return svg.encode(indices, rgba, layers, tolerance, blends=blends)


def _check_gif_alpha(frames: NDArray, alpha: NDArray) -> None:
    """Refuse soft edges in a still, which can be a PNG. Animations often have to be GIFs."""
    if len(frames) == 1 and ((alpha > 0) & (alpha < 255))[frames].any():
        raise refusal("gif", "partial transparency", "PNG or WebP")


def indexed_to_pil(indices: NDArray, entries: NDArray) -> "Image":
    """Return one frame as an 8-bit Pillow image, in mode P if it has at most 256 entries."""
    from imgkmeans.io.formats.pillow import to_image

    if indices.ndim == 3 and len(indices) > 1:
        raise InputError(
            f"A Pillow image holds one frame, not {len(indices)}; use to_array() or save()."
        )
    indices = indices.reshape(indices.shape[-2:])
    rgba = to_rgba(to_depth(without_hidden_color(entries), np.uint8))
    colors = rgba[:, :3] if rgba[:, 3].min() == 255 else rgba
    if len(colors) > 256:
        return to_image(colors[indices])
    return to_image(indices.astype(np.uint8)[..., None], colors)


# --- What a format can hold ---


def check_shape(shape: tuple[int, ...], format: str, metadata: Metadata) -> None:
    """Refuse (frames, height, width, ...) that are too many or too large for the format."""
    frames, height, width = shape[:3]
    if frames > 1 and format not in ("tiff", "npy"):
        if metadata.durations is None:
            raise refusal(format, f"a stack of {frames} images", "TIFF or .npy")
        if format not in ANIMATED_FORMATS:
            raise refusal(format, "an animation", "PNG or WebP")
    longest = FORMATS[format].longest_side
    if longest and max(height, width) > longest:
        raise refusal(format, f"a side of more than {longest:,} pixels", "PNG or TIFF")


def output_metadata(metadata: Metadata, format: str, embed_profile: bool) -> Metadata:
    """Return the metadata for an output: with the profile only if the pixels are still in it."""
    if metadata.profile is None or not embed_profile:
        return metadata._replace(profile=None)
    if format in ("gif", "bmp", "svg") or (format == "webp" and has_gray_profile(metadata)):
        raise refusal(format, "this colour profile", "PNG or TIFF")
    return metadata


def has_gray_profile(metadata: Metadata) -> bool:
    """Whether the profile is one that only grey pixels may carry."""
    return space_of(metadata.profile) == "gray"


def narrowed(colors: NDArray) -> NDArray:
    """Return the colours as uint8 if that loses nothing, and otherwise as they are."""
    if colors.dtype == np.uint8:
        return colors
    narrow = to_depth(colors, np.uint8)
    error = np.abs(narrow / np.float32(255) - colors / np.float32(full_scale(colors.dtype)))
    return narrow if error.max() < _SAME_LEVEL else colors
