"""Labels and masks drawn over their image, as outlines or as a fill."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import check_integer
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.labels import paint
from imgkmeans.io.labels.encoding import label_colors
from imgkmeans.io.palettes.notation import parse_colors
from imgkmeans.io.picture import Picture
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.source import Source

_YELLOW = (255, 255, 0)
# Lines are a pixel wider for each so many pixels of the image, to stay visible on a screen.
_SIDE_PER_LINE_WIDTH = 1500
# A fill replaces lines that would cover more than this share of the image, if they are also this
# many times as long as the borders of a grid with as many squares as there are labels.
_CROWDED_SHARE, _CROWDED_LENGTH = 0.12, 4
_SAMPLED_ROWS = 256


def draw_boundaries(source: Source, labels: NDArray, color: object, width: int | None) -> Picture:
    """Draw lines where labels, or a mask's two sides, meet within each plane of an image."""
    picture = to_rgb8(source)
    planes = labels.reshape(picture.shape[:-1])
    lines = _boundaries(planes, _line_width(planes, width))
    picture[lines] = to_depth(parse_colors([_YELLOW if color is None else color])[0, :3], np.uint8)
    return Picture.of(picture.reshape(*source.layout.shape, 3), source.metadata)


def draw_fill(source: Source, labels: NDArray) -> Picture:
    """Lay each label's colour, the one that it has in a label file, at half opacity on an image."""
    picture = to_rgb8(source).reshape(*labels.shape, 3)
    numbers = labels.view(np.uint8) if labels.dtype == bool else labels
    colors = label_colors(int(numbers.max()))
    shifts = np.repeat(np.arange(len(colors)) > 0, 3).astype(np.uint8).reshape(-1, 3)
    picture >>= paint(shifts, numbers)
    picture += paint(colors // 2, numbers)
    return Picture.of(picture.reshape(*source.layout.shape, 3), source.metadata)


def is_fine_grained(labels: NDArray, count: int) -> bool:
    """Whether labels are so interspersed that lines between them would only hide the image."""
    planes = labels.reshape(-1, *labels.shape[-2:])
    plane = planes[len(planes) // 2]
    step = 1 + len(plane) // _SAMPLED_ROWS
    rows, below = plane[:-1:step], plane[1::step]
    changes = (rows[:, :-1] != rows[:, 1:]) | (rows[:, :-1] != below[:, :-1])
    share = np.count_nonzero(changes) / max(changes.size, 1)
    is_tangled = share > _CROWDED_LENGTH * 2 * (count / plane.size) ** 0.5
    return bool(is_tangled and share * _line_width(planes) > _CROWDED_SHARE)


def _line_width(planes: NDArray, width: int | None = None) -> int:
    default = 1 + max(planes.shape[1:]) // _SIDE_PER_LINE_WIDTH
    return default if width is None else check_integer("width", width, 1)


def _boundaries(planes: NDArray, width: int) -> NDArray[np.bool_]:
    """Pixels whose label differs from the one `width` further on, centred on the boundary."""
    lines = np.zeros(planes.shape, bool)
    inner = slice(width // 2, width // 2 - width)
    lines[:, inner] |= planes[:, width:] != planes[:, :-width]
    lines[:, :, inner] |= planes[:, :, width:] != planes[:, :, :-width]
    return lines
