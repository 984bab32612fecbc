"""HEIC, through libheif, which turns each image upright itself."""

from typing import IO

import numpy as np
import pillow_heif

from imgkmeans.imaging.depth import straight_alpha, stretch
from imgkmeans.io.decoders.exif import read_exif
from imgkmeans.io.decoders.request import Request
from imgkmeans.io.profiles import coded_profile
from imgkmeans.io.source import Source


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a HEIC file. Thumbnails, depth maps and gain maps are not among its images."""
    file = pillow_heif.open_heif(stream, convert_hdr_to_8bit=False)
    images = [file[number] for number in request.frames(len(file))]
    request.check_alike([(image.size, image.mode) for image in images])
    first = images[0]
    request.check_size(first.size[0] * first.size[1] * len(images))
    # Rows may be padded, which an image's array shows as extra columns.
    frames = np.stack([np.asarray(image)[:, : image.size[0]] for image in images])
    if (bits := first.info["bit_depth"]) > 8:  # shifted up, which leaves white short of 65535
        frames = stretch(frames >> 16 - bits, (1 << bits) - 1)
    profile = first.info.get("icc_profile")
    if codes := first.info.get("nclx_profile"):
        gray = not first.mode.startswith("RGB")
        profile = coded_profile(gray, codes["color_primaries"], codes["transfer_characteristics"])
    return request.source(
        straight_alpha(frames) if first.premultiplied_alpha else frames,
        dpi=read_exif(first.info.get("exif") or b"").dpi,
        profile=profile,
    )
