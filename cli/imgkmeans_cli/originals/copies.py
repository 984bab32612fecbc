"""The copy of an image that would not shrink. It looks the same, but holds nothing private."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np

from imgkmeans.errors import Error
from imgkmeans.imaging.filters import dilate
from imgkmeans.io.encoding import encode_frames, without_hidden_color
from imgkmeans.io.formats import has_lossy_coding, sniff, stripped
from imgkmeans.io.formats.png_recoloring import recolored, unturned
from imgkmeans.io.reading import load
from imgkmeans_cli.options import STREAM
from imgkmeans_cli.originals.data_signs import hides_picture

_MAY_HIDE_COLOR = "png", "webp", "tiff", "bmp", "avif", "heic"
_RINGING = 8  # how many pixels a lossy codec spreads visible colours into the clear area


def public_copy(original: bytes, path: str, max_pixels: int | None) -> tuple[str, bytes]:
    """The path and bytes of a copy without erased pixels, a GPS position or other metadata.

    A file that cannot be cleaned as it is gets saved anew, without loss.
    """
    copy = stripped(original)
    if copy is not None and not _has_erased_pixels(copy, max_pixels):
        return path, copy
    png = copy if copy and sniff(BytesIO(copy)) == "png" else None
    source = load(BytesIO(unturned(png) if png else original), max_pixels=max_pixels)
    frames, metadata = source.pixels, source.metadata
    if source.has_alpha:
        frames = without_hidden_color(frames)
    is_stack = len(frames) > 1 and metadata.durations is None
    format = "tiff" if is_stack else metadata.format or ""
    if format not in ("png", "webp", "tiff"):
        format = "png"
    tags = {"color": source.kind != "bands", "nodata": source.nodata}
    copy = encode_frames(frames, format, metadata, smooth=True, tight=False, **tags)
    if path == STREAM or format == metadata.format:
        return path, recolored(png, copy) if png else copy
    return str(Path(path).with_suffix(".tif" if is_stack else ".png")), copy


def _has_erased_pixels(data: bytes, max_pixels: int | None) -> bool:
    """Whether clear pixels hide more than one flat colour, or than a lossy codec's ringing."""
    if sniff(BytesIO(data)) not in _MAY_HIDE_COLOR:
        return False
    with suppress(Error):  # what cannot be read is copied as it is, and counts as failed
        source = load(BytesIO(data), max_pixels=max_pixels)
        if not source.has_alpha:
            return False
        if has_lossy_coding(BytesIO(data), source.metadata.format):
            near = np.array([dilate(frame[..., -1] > 0, _RINGING) for frame in source.pixels])
            return hides_picture(np.where(near[..., None], source.white, source.pixels))
        hidden = source.pixels[source.pixels[..., -1] == 0]
        return bool(np.any(hidden != hidden[:1]))
    return False
