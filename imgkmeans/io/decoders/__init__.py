"""One decoder per family of formats, chosen by a file's content."""

from typing import Any

import numpy as np

from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source


def decode_file(file: Any) -> Source:
    from PIL import Image

    with Image.open(file) as image:
        pixels = np.asarray(
            image.convert("RGBA" if image.has_transparency_data else "RGB")
            if image.mode == "P"
            else image
        )
        return Source.from_array(pixels, metadata=Metadata(str(file), str(image.format).lower()))
