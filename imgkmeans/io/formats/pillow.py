"""Pillow images, and the formats that Pillow reads or writes for us."""

from importlib import import_module
from io import BytesIO
from itertools import accumulate, pairwise
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgkmeans.imaging.depth import to_rgba, without_opaque_alpha
from imgkmeans.io.codec import Request, check_density, interruptible
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.profiles import cmyk_to_srgb, lab_to_srgb
from imgkmeans.io.source import Source

_PLUGINS = {"pnm": "Ppm", "webp": "WebP"}
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")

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


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a file."""
    format = str(request.format)
    image = open_image(stream, format)
    request.check_size(image.width * image.height)
    # A GIF need not fill its screen, so only its first frame counts.
    left, top, right, bottom = getattr(image, "dispose_extent", None) or (0, 0, *image.size)
    check_density(stream, format, (right - left) * (bottom - top))
    return from_pillow(image, request)


def open_image(stream: IO[bytes], format: str) -> Image.Image:
    """Open a file with its plug-in: ``Image.open`` would apply the host's size limit, not ours."""
    plugin = _PLUGINS.get(format, format.title())
    stream.seek(0)
    return getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(stream)


def from_pillow(image: Image.Image, request: Request) -> Source:
    """Take all frames of an image, or the one that was asked for or that it was moved to."""
    position = image.tell()
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    numbers = [position] if position and request.frame is None else request.frames(count)
    width, height = image.size
    request.check_size(width * height * len(numbers))
    frames, durations = [], []
    try:
        for number in numbers:
            image.seek(number)
            if image.format == "GIF":  # Pillow widens the screen for a frame that browsers clip
                request.check_size(image.width * image.height)
                overhangs = image.size != (width, height)
                frames.append(_pixels(image.crop((0, 0, width, height)) if overhangs else image))
            else:
                request.check_size(image.width * image.height * len(numbers))
                frames.append(_pixels(image))
            durations.append(float(image.info.get("duration", 0)))
    finally:
        image.seek(position)
    info = image.info
    return request.source(
        _stacked(frames, request),
        orientation=read_exif(info.get("exif") or b"").orientation,
        dpi=info.get("dpi"),
        profile=info.get("icc_profile"),
        durations=tuple(durations) if image.format in _ANIMATED else None,
        loop=_plays(image.format, info),
    )


def _pixels(image: Image.Image) -> NDArray:
    """The current frame as (height, width, channels) grey or RGB, transparency as alpha."""
    mode = image.mode
    if mode == "CMYK":
        return cmyk_to_srgb(np.asarray(image), image.info.get("icc_profile"))
    if mode == "LAB":
        lightness, *opponents = (np.asarray(band, np.float32) for band in image.split())
        return lab_to_srgb(np.dstack([lightness / 2.55, *(x - 128 for x in opponents)]), np.uint8)
    if mode.startswith(("I", "F")):
        values = np.array(image)[..., None]
        if mode.startswith("I;16") and "transparency" in image.info:
            return np.dstack([values, (values != image.info["transparency"]) * np.uint16(65535)])
        return values
    plain = "L" if Image.getmodebase(mode) == "L" and mode != "PA" else "RGB"
    plain += "A" * image.has_transparency_data
    return np.atleast_3d(np.array(image if mode == plain else image.convert(plain)))


def _stacked(frames: list[NDArray], request: Request) -> NDArray:
    if len(frames) == 1:
        return frames[0][None]
    request.check_alike([(frame.shape[:2], frame.dtype) for frame in frames])
    if len({frame.shape for frame in frames}) > 1:
        frames = [to_rgba(frame) for frame in frames]
    return without_opaque_alpha(np.stack(frames))


def _plays(format: str | None, info: dict[Any, Any]) -> int:
    """GIF alone counts repeats, not plays, and plays once if it has no count."""
    if format != "GIF":
        return info.get("loop", 0)
    return 1 if "loop" not in info else info["loop"] and info["loop"] + 1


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
