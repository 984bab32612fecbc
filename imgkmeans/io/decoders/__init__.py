"""One decoder per family of formats, chosen by a file's content.

Each has ``decode(stream, request) -> Source``, and tells the request the size that the header
states before it takes memory for pixels.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import SEEK_END
from typing import IO

from imgkmeans.errors import Error, FileError
from imgkmeans.io.decoders.chatter import quietly
from imgkmeans.io.decoders.request import Request
from imgkmeans.io.source import Source
from imgkmeans.io.waiting import interruptible

# A format's first bytes and its decoder. AVIF comes before HEIF, whose brands it also lists.
_FORMATS = {
    "png": (rb"\x89PNG\r\n\x1a\n", "png"),
    "jpeg": (rb"\xff\xd8\xff", "jpeg"),
    "tiff": (rb"II[*+]\0|MM\0[*+]", "tiff"),
    "webp": (rb"RIFF....WEBP", "webp"),
    "gif": (rb"GIF8[79]a", "pillow"),
    "npy": (rb"\x93NUMPY", "npy"),
    "avif": (rb"....ftyp(....)*?avi[fs]", "avif"),
    "heic": (rb"....ftyp(....)*?(he[iv][cxms]|m[is]f1)", "heif"),
    "bmp": (rb"BM.{12}[\x0c-\x7c]\0\0\0", "pillow"),
    "pnm": (rb"P[1-6][\s#]", "pnm"),
}


def sniff(stream: IO[bytes]) -> str | None:
    """Return the format that a file's first bytes announce."""
    stream.seek(0)
    start = stream.read(64)
    stream.seek(0)
    matches = (name for name, (magic, _) in _FORMATS.items() if re.match(magic, start, re.DOTALL))
    return next(matches, None)


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a seekable file of any format."""
    format = sniff(stream)
    if format is None:
        state = "is not an image in a known format" if stream.read(1) else "is empty"
        known = ", ".join(map(str.upper, _FORMATS))
        raise FileError(f"{request.name} {state}; give one of {known}.")
    decoder = import_module(f"{__name__}.{_FORMATS[format][1]}")

    def run() -> Source:
        with explained(request.name, format.upper()), quietly():
            stream.seek(0)
            return decoder.decode(stream, request._replace(format=format))

    stream.seek(0, SEEK_END)
    return interruptible(run, stream.tell())


@contextmanager
def explained(name: str, format: str) -> Iterator[None]:
    """Turn each library's own ways of failing on a bad file into one clear error."""
    try:
        yield
    except Error:
        raise
    except MemoryError:
        raise FileError(
            f"{name} does not fit in memory; pick one frame, or scale it down first."
        ) from None
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")[:120] or type(error).__name__
        raise FileError(
            f"{name} is a damaged or unsupported {format} file ({cause}); "
            "get a fresh copy, or export it again."
        ) from error
