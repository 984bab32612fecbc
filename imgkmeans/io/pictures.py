"""Encoding plain pictures: cut-outs, overlays, masks and previews."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.io.capacity import check_shape, narrowed, refusal
from imgkmeans.io.encoders.npy import encode_npy
from imgkmeans.io.formats import PICTURE_FORMATS, check_format
from imgkmeans.io.metadata import NO_METADATA, Metadata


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
        return encode_npy(picture)
    if exact and format == "jpeg":
        raise refusal(format, "exact values", "PNG or TIFF")
    frames = picture if picture.ndim == 4 else np.atleast_3d(picture)[None]
    metadata = metadata._replace(profile=None)
    check_shape(frames.shape, format, metadata)
    return encode_frames(frames, format, metadata, smooth=not exact)


def encode_frames(frames: NDArray, format: str, metadata: Metadata, smooth: bool) -> bytes:
    """Encode (frames, height, width, channels) colours at their depth, if the format can."""
    if format == "tiff":
        from imgkmeans.io.encoders.tiff import encode_tiff

        return encode_tiff(frames, metadata)
    if frames.dtype.kind != "u" and not (
        frames.min() >= 0 and frames.max() <= full_scale(frames.dtype)
    ):
        raise refusal(format, f"these {frames.dtype} values", "TIFF or .npy")
    if format == "png":
        from imgkmeans.io.encoders.png import encode_png

        if frames.dtype != np.uint16 and (frames := narrowed(frames)).dtype != np.uint8:
            frames = to_depth(frames, np.uint16)
        return encode_png(frames, metadata, smooth)

    from imgkmeans.io.encoders.pillow import encode_with_pillow

    frames = to_depth(frames, np.uint8) if format == "jpeg" else narrowed(frames)
    if frames.dtype != np.uint8:
        raise refusal(format, "more than 8 bits per channel", "PNG or TIFF")
    if frames.shape[-1] in (2, 4) and format != "webp":
        if frames[..., -1].min() < 255:
            raise refusal(format, "transparency", "PNG or WebP")
        frames = frames[..., :-1]
    return encode_with_pillow(frames, format, metadata)


def without_hidden_color(colors: NDArray) -> NDArray:
    """Blacken what is fully transparent, so that nothing erased can be recovered from a file."""
    if colors.shape[-1] not in (2, 4) or colors[..., -1].all():
        return colors
    cleaned = np.array(colors, order="C")
    whole = cleaned.view(f"V{cleaned.shape[-1] * cleaned.itemsize}")
    np.copyto(whole, np.zeros((), whole.dtype), where=colors[..., -1:] == 0)
    return cleaned
