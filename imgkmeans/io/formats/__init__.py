"""The table of file formats, and their names. It imports nothing heavy, so commands can start fast.

Each format has a module here, which is imported when a file needs it:

- ``decode(stream, request) -> Source`` tells the request the size that the header states before it
  takes memory for pixels.
- ``encode(frames, metadata) -> bytes``, if the format is written, takes (frames, height, width,
  channels) pixels. ``encode_indexed(indices, rgba, metadata)`` is for formats with a palette.
  NumPy's format has ``encode_array(array)`` instead.
- ``strip(data) -> bytes`` copies a file without its metadata, and without decoding it. A GPS
  position can hide in many places, so it keeps only what it knows the picture to need, and raises
  ValueError for a file whose parts it cannot tell apart.
- Probes such as ``has_frames(stream)`` answer from the header, for planning without decoding.
"""

import re
import struct
from collections.abc import Callable, Sequence
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import IO, NamedTuple

from imgkmeans.errors import InputError, OptionError, check_number


class Format(NamedTuple):
    """How a format is recognised, and what it can hold."""

    module: str
    signature: bytes  # a pattern for a file's first bytes
    aliases: tuple[str, ...] = ()  # other spellings of its name
    suffixes: tuple[str, ...] = ()  # those that files may have besides its name and aliases
    longest_side: int | None = None


# The suffixes of BigTIFF, of pyramids, and of slide scanners and microscopes.
_TIFF_KINDS = (
    *("btf", "tf2", "tf8", "ptif", "ptiff"),
    *("svs", "ndpi", "scn", "bif", "qptiff", "lsm", "stk"),
)

# AVIF comes before HEIC, whose brands it also lists.
FORMATS = {
    "png": Format("png", rb"\x89PNG\r\n\x1a\n", ("apng",)),
    "jpeg": Format("jpeg", rb"\xff\xd8\xff", ("jpg", "jpe", "jfif", "mpo"), longest_side=65500),
    "tiff": Format("tiff", rb"II[*+]\0|MM\0[*+]", ("tif",), _TIFF_KINDS),
    "webp": Format("webp", rb"RIFF....WEBP", longest_side=16383),
    "gif": Format("gif", rb"GIF8[79]a", longest_side=65535),
    "npy": Format("npy", rb"\x93NUMPY"),
    "avif": Format("heif", rb"....ftyp(....)*?avi[fs]", suffixes=("avifs",)),
    "heic": Format("heif", rb"....ftyp(....)*?(he[iv][cxms]|m[is]f1)", suffixes=("heif", "hif")),
    "bmp": Format("bmp", rb"BM.{12}[\x0c-\x7c]\0\0\0"),
    "pnm": Format("pnm", rb"P[1-6][\s#]", suffixes=("pbm", "pgm", "ppm")),
}

# The formats in which each kind of result can be saved.
INDEXED_FORMATS = ("png", "gif", "webp", "tiff", "bmp", "npy")
PICTURE_FORMATS = ("png", "jpeg", "webp", "tiff", "bmp", "npy")
ANIMATED_FORMATS = ("png", "gif", "webp")
VECTOR_FORMATS = ("geojson", "svg")
OUTLINE_FORMATS = ("json", *VECTOR_FORMATS)  # those that take a tolerance
LABEL_FORMATS = ("png", "tiff", "npy", *OUTLINE_FORMATS)
MASK_FORMATS = ("png", "tiff", "webp", "bmp", "npy", *OUTLINE_FORMATS)
PAINTED_FORMATS = (*PICTURE_FORMATS, "svg")
MEMBERSHIP_FORMATS = ("tiff", "npy")
PALETTE_FORMATS = ("json", "gpl", "hex", "pal", "act", "ase", "txt", "css", "png")

MOST_COLORS = 1 << 16  # in a palette: an index has at most 16 bits

TIFF_SUFFIXES = tuple(f".{name}" for name in ("tif", "tiff", *_TIFF_KINDS))
# For finding images in a folder. When a file is read, its content decides.
IMAGE_SUFFIXES = frozenset(
    f".{word}" for name, each in FORMATS.items() for word in (name, *each.aliases, *each.suffixes)
)


def format_name(spelling: str) -> str:
    """Return a format's one name, given any spelling of it or a suffix: ``.JPG`` is ``jpeg``."""
    word = spelling.lower().removeprefix(".")
    return next((name for name, each in FORMATS.items() if word in each.aliases), word)


def sniff(stream: IO[bytes]) -> str | None:
    """Return the format that a file's first bytes announce."""
    stream.seek(0)
    start = stream.read(64)
    stream.seek(0)
    matches = (name for name, each in FORMATS.items() if re.match(each.signature, start, re.DOTALL))
    return next(matches, None)


def module_for(format: str) -> ModuleType:
    """Import the module that reads and writes a format."""
    return import_module(f"{__name__}.{FORMATS[format].module}")


def stripped(data: bytes) -> bytes | None:
    """Return the file with only its pixels, orientation and colour space, or None if unsure."""
    format = sniff(BytesIO(data))
    try:
        return module_for(format).strip(data) if format else None
    except (ValueError, LookupError, struct.error):
        return None


def has_lossy_coding(stream: IO[bytes], format: str | None) -> bool:
    """Whether a file of this format was compressed with loss."""
    if format in ("webp", "tiff"):
        stream.seek(0)
        return module_for(format).is_lossy(stream)
    return format in ("jpeg", "avif", "heic")


def check_format(format: str, choices: Sequence[str], what: str) -> None:
    """Refuse a format that cannot hold this kind of result."""
    if format not in choices:
        raise OptionError(f"Cannot save {what} as {format!r}; use one of {', '.join(choices)}.")


def check_tolerance(tolerance: object, format: str) -> float:
    """Return an outline's tolerance in pixels, if it is one and the format has outlines."""
    pixels = check_number("tolerance", tolerance, 0)
    if pixels and format not in OUTLINE_FORMATS:
        raise OptionError(
            f"{format.upper()} has no outlines to simplify; leave out tolerance, or save as SVG."
        )
    return pixels


def check_flat(shape: tuple[int, ...], what: str) -> None:
    """Refuse a volume or an animation, given its ([depth,] height, width)."""
    if len(shape) > 2 and shape[0] > 1:
        raise InputError(
            f"{what} takes a flat image, not {shape[0]} planes or frames; pick one with frame "
            "(--frame), or save as TIFF."
        )


def refusal(format: str, what: str, instead: str) -> InputError:
    """Return the error for something that a format cannot hold."""
    return InputError(f"{format.upper()} cannot hold {what}; save as {instead} instead.")


def has_frames(path: str | Path, *formats: str) -> bool:
    """Whether a file is of one of these formats, among GIF, WebP and TIFF, with several images."""
    return _probe(path, formats, lambda module, stream: module.has_frames(stream))


def is_gray_png(path: str | Path) -> bool:
    """Whether a file is a PNG of plain grey, without alpha or a palette."""
    return _probe(
        path, ("png",), lambda png, stream: png.Header.read(stream).color_type == png.GRAY
    )


def _probe(
    path: str | Path, formats: Sequence[str], ask: Callable[[ModuleType, IO[bytes]], bool]
) -> bool:
    """Ask a format's module about a file. A bad file gives False; decoding it will say why."""
    try:
        with Path(path).open("rb") as stream:
            format = sniff(stream) or ""
            return format in formats and ask(module_for(format), stream)
    except Exception:
        return False
