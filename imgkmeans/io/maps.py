"""Per-pixel maps that callers supply: masks, weights and hints."""

from numpy.typing import NDArray

from imgkmeans.io.layout import as_real_array
from imgkmeans.io.reading import is_file, is_pillow_image, load


def read_map(values: object, name: str, indices: bool) -> NDArray:
    """Return one number per pixel: an array's own, or a picture's transparency or brightness."""
    if not (is_file(values) or is_pillow_image(values)):
        return as_real_array(values, name)
    source = load(values)
    return source.layout.restore_map(source.pixels[..., 0])
