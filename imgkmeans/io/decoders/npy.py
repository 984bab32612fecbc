"""NumPy's own format, which is read like the array that it holds."""

import math
from typing import IO

from numpy.lib import format as npy

from imgkmeans.io.decoders.request import Request
from imgkmeans.io.layout import as_real_array, find_channels
from imgkmeans.io.source import Source


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a .npy file; pickled objects are refused."""
    major, _ = npy.read_magic(stream)
    shape, _, _ = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
    channels = find_channels(shape, request.channel_axis)
    request.check_size(math.prod(size for axis, size in enumerate(shape) if axis != channels))
    stream.seek(0)
    return request.array_source(as_real_array(npy.read_array(stream), "an image"))
