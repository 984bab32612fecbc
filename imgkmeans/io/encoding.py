"""Encoding each kind of result in a format. What it cannot hold is refused, never cut."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.imaging.labels import paint
from imgkmeans.io.formats import (
    FORMATS,
    INDEXED_FORMATS,
    MEMBERSHIP_FORMATS,
    PICTURE_FORMATS,
    check_flat,
    check_format,
    module_for,
    refusal,
)
from imgkmeans.io.metadata import NO_METADATA, Metadata
from imgkmeans.io.profiles import space_of

if TYPE_CHECKING:
    from PIL.Image import Image

# Steps by this part of the colour wheel keep any few consecutive hues far apart.
_GOLDEN_ANGLE = 0.381966

# Half a step at 16 bits: floats this near an 8-bit level came from it.
_SAME_LEVEL = 0.5 / 65535


# --- Pictures: cut-outs, overlays, masks and previews ---


def encode_picture(picture: NDArray, format: str, metadata: Metadata = NO_METADATA) -> bytes:
    """Encode a picture, or a mask as black and white.

    A picture is (height, width), (height, width, channels) or (frames, height, width, channels),
    with 1 to 4 channels of colour and alpha. A mask is bool, (height, width) or (frames, height,
    width). Its values matter, which rules out JPEG.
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


def encode_frames(frames: NDArray, format: str, metadata: Metadata, smooth: bool) -> bytes:
    """Encode (frames, height, width, channels) colours at their depth, if the format can."""
    if format == "tiff":
        return module_for(format).encode(frames, metadata)
    if frames.dtype.kind != "u" and not (
        frames.min() >= 0 and frames.max() <= full_scale(frames.dtype)
    ):
        raise refusal(format, f"these {frames.dtype} values", "TIFF or .npy")
    if format == "png":
        if frames.dtype != np.uint16 and (frames := narrowed(frames)).dtype != np.uint8:
            frames = to_depth(frames, np.uint16)
        return module_for(format).encode(frames, metadata, smooth)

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
    hints: NDArray | None = None,
) -> bytes:
    """Encode (height, width) or (frames, height, width) indices into (count, 1 to 4) entries.

    The file has the same indices and palette order. Entries that no palette of the format can
    hold, being too many or too deep, are written as plain pixels. Frames are an animation if the
    metadata has durations, and a stack otherwise. For ``hints``, see that module.
    """
    check_format(format, INDEXED_FORMATS, "a quantized image")
    entries = without_hidden_color(entries)
    frames = indices.reshape(-1, *indices.shape[-2:])
    if format == "npy":
        colors = entries[frames if len(frames) > 1 else frames[0]]
        return module_for(format).encode_array(colors if colors.shape[-1] > 1 else colors[..., 0])
    metadata = carried(metadata, format, embed_profile)
    check_shape(frames.shape, format, metadata)
    rgba = narrowed(to_rgba(entries))
    if packing == "pixels" and format != "gif":
        return encode_frames(paint(entries, frames), format, metadata, smooth=True)
    if rgba.dtype == np.uint8 and len(rgba) <= 256 and not has_gray_profile(metadata):
        _check_gif_alpha(frames, rgba[:, 3], format)
        if format in ("png", "gif") or (format in ("tiff", "bmp") and rgba[:, 3].min() == 255):
            indices = frames.astype(np.uint8, copy=False)
            how = {"tight": packing == "tight", "hints": hints} if format in ("png", "gif") else {}
            return module_for(format).encode_indexed(indices, rgba, metadata, **how)
    if format == "gif" and len(rgba) > 256:
        raise refusal(format, "more than 256 colours", "PNG or TIFF")
    if format in ("gif", "webp", "bmp") and rgba.dtype != np.uint8:
        raise InputError(
            f"{format.upper()} cannot hold more than 8 bits per channel; quantize with depth=8 "
            "(--depth 8), or save as PNG or TIFF."
        )
    return encode_frames(entries.take(frames, axis=0), format, metadata, smooth=False)


def indexed_to_svg(indices: NDArray, entries: NDArray, tolerance: float) -> Iterator[bytes]:
    """Encode one frame as SVG, in parts, with a layer for each entry, named by its colour."""
    from imgkmeans.io.formats import svg

    check_flat(indices.shape, "SVG")
    rgba = to_rgba(to_depth(entries, np.uint8))
    names = (f"#{color[: 3 + (color[3] < 255)].tobytes().hex()}" for color in rgba)
    layers = [svg.Layer(name, [label]) for label, name in enumerate(names, 1)]
    numbers = np.arange(1, len(rgba) + 1, dtype=np.int32) * (rgba[:, 3] > 0)
    labels = paint(numbers, indices.reshape(indices.shape[-2:]))
    return svg.encode(labels, np.pad(rgba, [(1, 0), (0, 0)]), layers, tolerance)


def _check_gif_alpha(frames: NDArray, alpha: NDArray, format: str) -> None:
    """An animation is often wanted as a GIF whatever its edges lose; a still has no such need."""
    if format == "gif" and len(frames) == 1 and ((alpha > 0) & (alpha < 255))[frames].any():
        raise refusal(format, "partial transparency", "PNG or WebP")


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


# --- Labels and memberships ---


def encode_labels(
    labels: NDArray, format: str, metadata: Metadata = NO_METADATA, gray: bool = False
) -> bytes:
    """Encode (height, width) or (depth, height, width) labels in a type that holds them all.

    Up to 255 labels get distinct colours in a PNG or TIFF, unless ``gray`` asks for plain numbers.
    """
    check_format(format, ("png", "tiff", "npy"), "labels")
    if format == "npy":
        return module_for(format).encode_array(labels)
    planes = labels.reshape(-1, *labels.shape[-2:])
    metadata = metadata._replace(profile=None)
    highest = int(labels.max())
    planes = planes.astype(np.min_scalar_type(highest))
    if format == "tiff":
        return module_for(format).encode(
            planes[..., None], metadata, **label_meaning(highest, gray)
        )

    check_shape(planes.shape, format, metadata)
    if planes.itemsize > 2:
        raise refusal(format, f"labels up to {highest:,}", "TIFF or .npy")
    if gray or highest > 255:
        return module_for(format).encode(planes[..., None], metadata, smooth=False)
    # A full palette makes the file 8-bit, the only indexed depth that every data loader takes.
    rgba = np.full((256, 4), 255, np.uint8)
    rgba[:, :3] = label_colors(255)
    return module_for(format).encode_indexed(planes, rgba, metadata, thorough=False)


def label_meaning(highest: int, gray: bool) -> dict[str, Any]:
    """What `tiff_options` is told of labels."""
    return {"nodata": 0, "lookup": None if gray or highest > 255 else label_colors(255)}


def label_colors(count: int) -> NDArray[np.uint8]:
    """Return black for label 0, then well-separated RGB colours for labels 1 to ``count``."""
    steps = np.arange(-1, count)[:, None]
    hue = (0.58 + steps * _GOLDEN_ANGLE) % 1
    saturation = np.array([0.75, 0.5, 0.9])[steps // 5 % 3]
    brightness = np.array([0.95, 0.7])[steps // 8 % 2]
    pure = np.clip(np.abs((6 * hue + [0, 4, 2]) % 6 - 3) - 1, 0, 1)
    colors = np.rint(255 * brightness * (1 - saturation * (1 - pure))).astype(np.uint8)
    colors[0] = 0
    return colors


def encode_memberships(
    memberships: NDArray, format: str, metadata: Metadata = NO_METADATA
) -> bytes:
    """Encode ([depth,] height, width, classes) shares as float32, a band per class."""
    check_format(format, MEMBERSHIP_FORMATS, "memberships")
    memberships = memberships.astype(np.float32, copy=False)
    if format == "npy":
        return module_for(format).encode_array(memberships)
    pages = memberships.reshape(-1, *memberships.shape[-3:])
    return module_for(format).encode(
        pages, metadata._replace(profile=None), color=False, nodata=np.nan
    )


# --- What a format can hold ---


def check_shape(shape: tuple[int, ...], format: str, metadata: Metadata) -> None:
    """Refuse (frames, height, width, ...) that are too many or too large for the format."""
    frames, height, width = shape[:3]
    if frames > 1 and format not in ("tiff", "npy"):
        if metadata.durations is None:
            raise refusal(format, f"a stack of {frames} images", "TIFF or .npy")
        if format not in ("png", "gif", "webp"):
            raise refusal(format, "an animation", "PNG or WebP")
    longest = FORMATS[format].longest_side
    if longest and max(height, width) > longest:
        raise refusal(format, f"a side of more than {longest:,} pixels", "PNG or TIFF")


def carried(metadata: Metadata, format: str, embed_profile: bool) -> Metadata:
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
