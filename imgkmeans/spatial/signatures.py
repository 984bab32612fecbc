"""What each superpixel looks like: a histogram of its colours and one of its texture."""

import numpy as np

from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import from_columns
from imgkmeans.core.splitting import split
from imgkmeans.features.planes import Planes
from imgkmeans.runtime import inline, kernel

PALETTE_SIZE = 32  # the image's own colours that are counted: more tell finer shades apart
PALETTE_SAMPLE = 2048  # pixels that the palette is fitted to
SLOPE_STEPS = (0.4, 1.0, 2.5, 6.0)  # percent of the range per pixel; below the first is smooth
DIRECTIONS = 4
STRIDE = 2  # between the pixels counted, either way: closer ones say much the same


def describe_cells(
    labels: np.ndarray, count: int, planes: Planes, shifts: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Histograms by label, of palette colours and of slopes by steepness and direction.

    `planes` is the image of the flat `labels`, halved `shifts` times down and across.
    """
    _, height, width = planes.shape
    owners = labels[:: STRIDE << shifts[0], :: STRIDE << shifts[1]]
    if not owners.any():
        return np.zeros((2, count + 1, 1))
    rows, columns = (STRIDE * steps for steps in np.nonzero(owners))
    owners, places = owners[owners > 0], rows * width + columns

    colors = planes.values.take(places, axis=1) * planes.scales[:, None]
    palette, _ = split(from_columns(colors[:, :: len(places) // PALETTE_SAMPLE | 1]), PALETTE_SIZE)
    shades, _ = nearest(from_columns(colors), palette)

    slopes = np.empty(len(places), np.int32)
    valid = None if planes.valid is None else planes.valid.reshape(-1)
    image = planes.values, planes.channels, planes.scales, valid, height, width
    _classify_slopes(*image, rows, columns, slopes)
    return (
        _histograms(owners, count, shades, len(palette)),
        _histograms(owners, count, slopes, 1 + DIRECTIONS * len(SLOPE_STEPS)),
    )


def _histograms(owners: np.ndarray, count: int, kinds: np.ndarray, bins: int) -> np.ndarray:
    return np.bincount(owners * np.int64(bins) + kinds, None, (count + 1) * bins).reshape(-1, bins)


@kernel
def _classify_slopes(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    valid: np.ndarray | None,
    height: int,
    width: int,
    rows: np.ndarray,
    columns: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Class 0 is smooth; the others go by the gradient of the plane in which it is steepest."""
    for sample in range(len(slopes)):
        y, x = rows[sample], columns[sample]
        at = y * width + x
        left, right = _if_valid(valid, at, -(x > 0)), _if_valid(valid, at, x < width - 1)
        above = _if_valid(valid, at, -width * (y > 0))
        below = _if_valid(valid, at, width * (y < height - 1))
        across = down = steepness = np.float32(0)
        for plane in range(channels):
            line, scale = values[plane], scales[plane] / np.float32(2)
            dx = (np.float32(line[right]) - np.float32(line[left])) * scale
            dy = (np.float32(line[below]) - np.float32(line[above])) * scale
            if dx * dx + dy * dy > steepness:
                across, down, steepness = dx, dy, dx * dx + dy * dy
        grade = 0
        for step in SLOPE_STEPS:
            grade += steepness > step * step
        # The signs of the sine and cosine of twice the angle, turned so that the axes are central.
        cosine, sine = across * across - down * down, 2 * across * down
        direction = 2 * (cosine > sine) + (cosine > -sine)
        slopes[sample] = DIRECTIONS * grade - direction if grade else 0


@inline
def _if_valid(valid: np.ndarray | None, at: int, offset: int) -> np.uint64:
    return np.uint64(at + offset if valid is None or valid[at + offset] else at)
