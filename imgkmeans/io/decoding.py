"""From a file, a Pillow image or an array to a `Source`."""

from dataclasses import replace
from os import SEEK_END
from typing import IO, Any

import numpy as np

from imgkmeans.errors import (
    FileError,
)
from imgkmeans.io.channels import with_inferred_channels
from imgkmeans.io.codec import Request, as_decoding_errors, captured_logs, interruptible
from imgkmeans.io.files import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.formats import FORMATS, module_for, sniff
from imgkmeans.io.source import Source, as_real_array, is_masked
from imgkmeans.io.tiles import is_chunked


def decode(image: Any, request: Request) -> Source:
    """Read an image of any kind, with the meaning that its channels seem to have.

    A Pillow image's mode leaves no doubt.
    """
    source = _to_source(image, request)
    return source if is_pillow_image(image) else with_inferred_channels(source)


def _to_source(image: Any, request: Request) -> Source:
    if is_file(image):
        with opened(image) as stream:
            return _decode_file(stream, request._replace(name=file_name(image)))
    if is_pillow_image(image):
        from imgkmeans.io.formats.pillow import from_pillow

        with as_decoding_errors(request.name, "Pillow"):
            return from_pillow(image, request)
    if is_chunked(image):
        from imgkmeans.io.tiles.arrays import read_whole

        return read_whole(image, request)
    return _from_array(image, request)


def _from_array(image: Any, request: Request) -> Source:
    array = as_real_array(image, "an image")
    source = request.array_source(image if is_masked(image) else array)
    return replace(source, borrowed=np.may_share_memory(source.pixels, array))


def _decode_file(stream: IO[bytes], request: Request) -> Source:
    """Decode a seekable file of any format."""
    format = sniff(stream)
    if format is None:
        state = "is not an image in a known format" if stream.read(1) else "is empty"
        known = ", ".join(map(str.upper, FORMATS))
        raise FileError(f"{request.name} {state}; give one of {known}.")
    decoder = module_for(format)

    def run() -> Source:
        with as_decoding_errors(request.name, format.upper()), captured_logs():
            stream.seek(0)
            return decoder.decode(stream, request._replace(format=format))

    stream.seek(0, SEEK_END)
    return interruptible(run, stream.tell())
