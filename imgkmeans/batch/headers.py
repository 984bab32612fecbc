"""What a file's header says, for planning without decoding.

A damaged file raises nothing here: reading it proper says what is wrong with it.
"""

from pathlib import Path
from typing import NamedTuple

GRAY, INDEXED, GRAY_ALPHA = 0, 3, 4


class PngHeader(NamedTuple):
    bits: int
    color_type: int


def png_header(path: str | Path) -> PngHeader | None:
    """A PNG's header, or None for any other file."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(26)
    except OSError:
        return None
    return PngHeader(*start[24:]) if start.startswith(b"\x89PNG") and len(start) == 26 else None


def has_planes(path: str) -> bool:
    """Whether a TIFF holds a stack of images."""
    from tifffile import TiffFile

    from imgkmeans.io.codec import captured_logs

    try:
        with captured_logs(), TiffFile(path) as file:
            images = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
            return len(images) > 1 or bool(set(images[0].axes) - set("YXCS"))
    except Exception:
        return False


def is_gigapixel(path: str) -> bool:
    """Whether a TIFF is tiled, and too large to be read whole."""
    from imgkmeans.io.codec import MAX_PIXELS
    from imgkmeans.io.tiles.tiff import tiled_pixels

    return tiled_pixels(path) > MAX_PIXELS


def is_animated(path: str) -> bool:
    """Whether a GIF or WebP has several frames."""
    from PIL import GifImagePlugin, WebPImagePlugin

    for reader in GifImagePlugin.GifImageFile, WebPImagePlugin.WebPImageFile:
        try:
            with reader(path) as image:
                return image.is_animated
        except Exception:
            continue
    return False
