"""Android's nine-patch images, whose outermost pixels mark what stretches and must stay exact."""

from typing import Any

import numpy as np

from imgkmeans.errors import InputError
from imgkmeans.io.encoding import shown_rgba
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source
from imgkmeans.options import Reading
from imgkmeans.quantization.api import quantize
from imgkmeans.quantization.result import Quantized

# Clear, white, black and red: the only colours that Android allows on the border.
_MARKS = np.array([(0, 0, 0, 0), (255, 255, 255, 255), (0, 0, 0, 255), (255, 0, 0, 255)])
_SPOILED = "the marks on its nine-patch border would change"


def is_nine_patch(image: Any) -> bool:
    """Whether a path or a `Source` has the name of one."""
    name = image.metadata.name if isinstance(image, Source) else str(image)
    return name.lower().endswith(".9.png")


def quantize_nine_patch(image: Any, **options: Any) -> tuple[Quantized, str | None]:
    """Quantize, and restore the border's marks. Also return a doubt if the palette lacks them."""
    if options["size"] is not None:
        raise InputError("A nine-patch's marks cannot be resized; leave it out with --exclude.")
    reading = {name: options.pop(name) for name in list(options) if hasattr(Reading, name)}
    source = load(image, **reading)
    border = np.ones(source.pixels.shape[1:3], bool)
    border[1:-1, 1:-1] = False
    outermost = shown_rgba(source.pixels[0, border], np.uint8)
    border[border] = is_mark = _matches(outermost, _MARKS).any(1)
    marks, numbers = np.unique(outermost[is_mark], axis=0, return_inverse=True)
    count = options["colors"]
    if options["palette"] is None and not (isinstance(count, int) and count <= len(marks)):
        options["keep"] = [*options["keep"], *marks[marks[:, 3] > 0]]
    result = quantize(source, **options)
    matches = _matches(marks, shown_rgba(result.palette.entries, np.uint8))
    if not matches.any(1).all():
        return result, _SPOILED
    result.indices[..., border] = matches.argmax(1)[numbers.ravel()]
    return result, None


def _matches(colors: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (colors[:, None] == others).all(-1)
