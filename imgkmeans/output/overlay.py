"""Boundaries drawn over an image."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import check_integer
from imgkmeans.features.scaling import value_range
from imgkmeans.io.depth import full_scale, to_depth
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.output.picture import Picture

YELLOW = (255, 255, 0)
SIDE_PER_LINE_WIDTH = 1500  # lines widen with the image, to stay visible when it fits a screen
CLIPPED_SHARE = 0.002  # at each end of a stretched range: more gives contrast and burns highlights
DIMMEST_WHITE = 0.25  # deep pixels that all lie below this are, say, 12 bits in a 16-bit file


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


def display_colors(source: Source) -> NDArray[np.uint8]:
    """Any image as new 8-bit RGB of shape (depth, height, width, 3), black where left out.

    Measurements, which have no white of their own, are stretched to show their range; of several
    bands the first three are shown.
    """
    source = source.in_srgb()
    values = source.pixels
    bands = values[..., :3] if values.shape[-1] - source.has_alpha >= 3 else values[..., :1]
    picture = np.empty((*bands.shape[:-1], 3), np.uint8)
    if bands.dtype == np.uint8:
        picture[:] = bands
    else:
        black, white = _display_range(source, bands.shape[-1])
        with np.errstate(invalid="ignore", over="ignore"):
            for plane, shown in zip(bands, picture, strict=True):
                scaled = np.subtract(plane, black) * (255 / (white - black))
                shown[:] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)
    if source.visible is not None:
        picture[~source.visible] = 0
    return picture


def _display_range(source: Source, bands: int) -> tuple[float, float]:
    lows, highs = value_range(source, CLIPPED_SHARE)
    low, high, white = lows[:bands].min(), highs[:bands].max(), full_scale(source.pixels.dtype)
    if low == high or (low >= -OVERSHOOT and DIMMEST_WHITE <= high / white <= 1 + OVERSHOOT):
        return 0.0, float(white)
    return low, high


def _boundaries(planes: NDArray, width: int) -> NDArray[np.bool_]:
    """Pixels whose label differs from the one `width` further on, centred on the boundary."""
    lines = np.zeros(planes.shape, bool)
    inner = slice(width // 2, width // 2 - width)
    lines[:, inner] |= planes[:, width:] != planes[:, :-width]
    lines[:, :, inner] |= planes[:, :, width:] != planes[:, :, :-width]
    return lines
