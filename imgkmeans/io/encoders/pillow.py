"""Lossless WebP, BMP and JPEG, through Pillow."""

from io import BytesIO
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgkmeans.io.metadata import Metadata
from imgkmeans.io.waiting import interruptible

# JPEG is for previews and overlays, whose thin coloured lines need full-resolution chroma.
_OPTIONS: dict[str, dict[str, Any]] = {
    "jpeg": {"quality": 92, "subsampling": 0},
    # This effort comes within 1% of the default's size in two thirds of its time.
    "webp": {"lossless": True, "exact": True, "method": 2, "quality": 50},
    "bmp": {},
}
# Above this many pixels, a shorter search for repeats saves seconds and costs photos about 2%.
_LARGE_WEBP, _LARGE_WEBP_QUALITY = 4_000_000, 25
# What the formats' fields can hold: WebP's plays and milliseconds, and the resolutions.
_MOST_PLAYS, _LONGEST_FRAME = 0xFFFF, 0xFFFFFF
_MOST_DPI = {"jpeg": 0xFFFF, "bmp": 54_000_000}


def encode_with_pillow(
    frames: NDArray[np.uint8], format: str, metadata: Metadata, rgb: NDArray | None = None
) -> bytes:
    """Encode (frames, height, width, channels) pixels, which are indices if ``rgb`` is given."""
    first, *rest = (
        Image.fromarray(frame[..., 0] if frame.shape[-1] == 1 else frame) for frame in frames
    )
    if rgb is not None:
        first.putpalette(rgb.tobytes())
    options = dict(_OPTIONS[format])
    if format == "webp" and first.width * first.height > _LARGE_WEBP:
        options["quality"] = _LARGE_WEBP_QUALITY
    if metadata.dpi and max(metadata.dpi) <= _MOST_DPI.get(format, 0):
        options["dpi"] = metadata.dpi
    if metadata.profile:
        options["icc_profile"] = metadata.profile
    if rest and metadata.durations:
        ends = [round(end) for end in accumulate(metadata.durations, initial=0)]
        durations = [min(end - start, _LONGEST_FRAME) for start, end in pairwise(ends)]
        loop = min(metadata.loop, _MOST_PLAYS)
        options.update(save_all=True, append_images=rest, duration=durations, loop=loop)
        # Without key frames, every frame is stored as its difference from the one before.
        options.update(kmin=0, kmax=0, background=(0, 0, 0, 0))
    stream = BytesIO()
    interruptible(lambda: first.save(stream, format, **options), frames.nbytes)
    return stream.getvalue()
