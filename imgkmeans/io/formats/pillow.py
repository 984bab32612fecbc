"""Pillow images, and the formats that Pillow reads or writes for us."""

from importlib import import_module
from io import BytesIO
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgkmeans.imaging.depth import to_rgba, without_opaque_alpha
from imgkmeans.io.codec import Request, check_file_length, interruptible
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.profiles import cmyk_to_srgb, lab_to_srgb
from imgkmeans.io.source import Source

_PLUGINS = {"pnm": "Ppm", "webp": "WebP"}
_ANIMATED = ("PNG", "WEBP", "AVIF")


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a file in the format that the request names."""
    format = str(request.format)
    image = open_image(stream, format)
    request.check_size(image.width * image.height)
    # A GIF's image may be smaller than its screen, and only the image needs data.
    left, top, right, bottom = getattr(image, "dispose_extent", None) or (0, 0, *image.size)
    check_file_length(stream, format, (right - left) * (bottom - top))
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
    frames, durations = [], []
    try:
        for number in numbers:
            image.seek(number)
            request.check_size(image.width * image.height * len(numbers))
            frames.append(_frame_pixels(image))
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
        loop=info.get("loop", 0),
    )


def _frame_pixels(image: Image.Image) -> NDArray:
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


def gif_plays(repeats: int | None) -> int:
    """GIF alone counts repeats, not plays, and plays once if it has no count."""
    return 1 if repeats is None else repeats and repeats + 1


def to_image(pixels: NDArray[np.uint8], palette: NDArray | None = None) -> Image.Image:
    """Return (height, width, channels) pixels, or indices into RGB or RGBA, as a Pillow image."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    if palette is not None:
        image.putpalette(palette.tobytes(), "RGBA"[: palette.shape[1]])
    return image


def save(
    frames: NDArray, format: str, metadata: Metadata, max_dpi: int = 0, **options: Any
) -> bytes:
    """Encode frames with Pillow's options, or with a ``palette`` for their indices.

    A resolution above `max_dpi`, the most that the format holds, is left out.
    """
    palette = options.pop("palette", None)
    first, *rest = (to_image(frame, palette) for frame in frames)
    if metadata.dpi and max(metadata.dpi) <= max_dpi:
        options["dpi"] = metadata.dpi
    if metadata.profile:
        options["icc_profile"] = metadata.profile
    if rest:
        options.update(save_all=True, append_images=rest)
    stream = BytesIO()
    interruptible(lambda: first.save(stream, format, **options), frames.size)
    return stream.getvalue()
