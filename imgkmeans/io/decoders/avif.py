"""AVIF. Pillow knows a file's timing, turn and profile; imagecodecs keeps more than 8 bits."""

import re
import struct
from typing import IO

import imagecodecs

from imgkmeans.imaging.depth import stretch
from imgkmeans.io.decoders.density import check_density
from imgkmeans.io.decoders.exif import read_exif
from imgkmeans.io.decoders.pillow import from_pillow, open_image
from imgkmeans.io.decoders.request import Request
from imgkmeans.io.profiles import coded_profile
from imgkmeans.io.source import Source

_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode an AVIF file."""
    data = stream.read()
    image = open_image(stream, "avif")
    request.check_size(image.width * image.height)
    check_density(stream, "avif", image.width * image.height)
    if "icc_profile" not in image.info and (codes := re.search(rb"(?s)colrnclx(....)", data)):
        image.info["icc_profile"] = coded_profile(
            image.mode == "L", *struct.unpack(">HH", codes[1])
        )
    flags = data[data.index(b"av1C") + 6]
    if not flags & _HIGH_DEPTH:
        return from_pillow(image, request)
    count = getattr(image, "n_frames", 1)
    numbers = request.frames(count)
    request.check_size(image.width * image.height * count)
    # All frames are decoded, because asking imagecodecs for one of several crashes it.
    frames = imagecodecs.avif_decode(data).reshape(count, image.height, image.width, -1)[numbers]
    return request.source(
        stretch(frames, 4095 if flags & _TWELVE_BITS else 1023),
        orientation=read_exif(image.info.get("exif", b"")).orientation,
        profile=image.info.get("icc_profile"),
        durations=from_pillow(image, request).metadata.durations if len(numbers) > 1 else None,
    )
