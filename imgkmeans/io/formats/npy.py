"""NumPy's own format, which is read like the array that it holds."""

import math
from io import BytesIO
from os import SEEK_END
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from imgkmeans.io.codec import Request
from imgkmeans.io.source import Source, find_channels

strip = bytes  # the format has no metadata


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a .npy file; pickled objects are refused."""
    shape = read_header(stream)[0]
    axis = find_channels(shape, request.channel_axis)
    pixels = math.prod(size for each, size in enumerate(shape) if each != axis)
    request.check_size(pixels, 1 if axis is None else shape[axis])
    return request.array_source(read_array(stream))


def read_array(stream: IO[bytes]) -> NDArray:
    """Return the array, once the header has shown that it holds numbers and is all there."""
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "buif":
        raise ValueError(f"it holds {dtype} instead of real numbers")
    if stream.tell() + math.prod(shape) * dtype.itemsize > stream.seek(0, SEEK_END):
        raise ValueError("it is cut short")
    stream.seek(0)
    return npy.read_array(stream)


def read_header(stream: IO[bytes]) -> tuple:
    """Return the shape, whether the order is Fortran's, and the dtype."""
    stream.seek(0)
    major, _ = npy.read_magic(stream)
    return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)


def encode_array(array: NDArray) -> bytes:
    """Encode an array as it is."""
    np.save(stream := BytesIO(), array, allow_pickle=False)
    return stream.getvalue()
