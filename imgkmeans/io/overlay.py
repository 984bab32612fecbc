"""Boundaries drawn over an image."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import check_integer
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.display import display_colors
from imgkmeans.io.picture import Picture
from imgkmeans.io.source import Source

YELLOW = (255, 255, 0)
SIDE_PER_LINE_WIDTH = 1500  # lines widen with the image, to stay visible when it fits a screen


def draw_boundaries(
    source: Source, labels: NDArray, color: object = YELLOW, width: int | None = None
) -> Picture:
    """Draw lines where labels, or a mask's two sides, meet within each plane of an image."""
    from imgkmeans.io.palettes.notation import parse_colors

    picture = display_colors(source)
    planes = labels.reshape(picture.shape[:-1])
    if width is None:
        width = 1 + max(planes.shape[1:]) // SIDE_PER_LINE_WIDTH
    lines = _boundaries(planes, check_integer("width", width, 1))
    picture[lines] = to_depth(parse_colors([color])[0, :3], np.uint8)
    return Picture.of(picture.reshape(*source.layout.shape, 3), source.metadata)


def _boundaries(planes: NDArray, width: int) -> NDArray[np.bool_]:
    """Pixels whose label differs from the one `width` further on, centred on the boundary."""
    lines = np.zeros(planes.shape, bool)
    inner = slice(width // 2, width // 2 - width)
    lines[:, inner] |= planes[:, width:] != planes[:, :-width]
    lines[:, :, inner] |= planes[:, :, width:] != planes[:, :, :-width]
    return lines
