"""PBM, PGM and PPM. Pillow would cut deep colour to 8 bits, so only bitmaps go to it."""

import re
from typing import IO

import numpy as np

from imgkmeans.imaging.depth import stretch
from imgkmeans.io.codec import Request
from imgkmeans.io.formats import pillow
from imgkmeans.io.source import Source

_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"\s*P([2356])" + (rb"(?:\s|%b)++(\d+)" % _COMMENT) * 3 + rb"\s")


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a file of one image, or of several binary ones in a row."""
    first = _HEADER.match(stream.read(1 << 16))
    if not first:
        return pillow.decode(stream, request)
    request.check_size(int(first[2]) * int(first[3]))
    stream.seek(0)
    data = stream.read()
    images, position = [], 0
    while header := _HEADER.match(data, position):
        kind, width, height, white = map(int, header.groups())
        if not 0 < white < 65536:
            raise ValueError("its maximum value is out of range")
        count = height * width * (3 if kind in (3, 6) else 1)
        if kind > 4:
            values = np.frombuffer(data, ">u2" if white > 255 else "u1", count, header.end())
            position = header.end() + values.nbytes
        else:
            values = np.array(re.sub(_COMMENT, b"", data[header.end() :]).split(), np.uint16)
            position = len(data)
        images.append((values.reshape(height, width, -1), white))
        if values.size != count:
            raise ValueError("it has the wrong number of values")
    images = [images[number] for number in request.frames(len(images))]
    request.check_alike([(values.shape, white) for values, white in images])
    request.check_size(len(images) * images[0][0][..., 0].size)
    return request.source(np.stack([stretch(values, white) for values, white in images]))


def strip(data: bytes) -> bytes:
    """Return the file as it is, unless it has comments, which are its only metadata."""
    # They stand among the four words of the header, or anywhere if the pixels are text.
    is_text = data[1:2] in b"123"
    if b"#" in (data if is_text else b"".join(data.split(maxsplit=4)[:4])):
        raise ValueError("it has comments")
    return data
