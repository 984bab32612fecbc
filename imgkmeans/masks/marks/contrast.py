"""The three input channels of the networks for pages and cells, each a measure of contrast.

The first is a pixel's height above the local background, divided by the height of the marks nearby.
It magnifies the grain of blank paper. The second divides by the whole image's typical height, and
so hides dim marks. Both lose the inside of a wide area, which the third keeps by using one
background for the whole image. The network weighs them pixel by pixel.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.filters import Plane, box_mean, dilate, erode
from imgkmeans.imaging.interpolation import interpolate_row
from imgkmeans.imaging.resizing import block_maxima, shrink
from imgkmeans.runtime import inline, kernel
from imgkmeans.runtime.lanes import WIDTH

CHANNELS = 3
BLOCK = 8  # pixels along the side of the blocks that the background is measured on
GROUND_RADIUS = 7  # in blocks: less removes smaller blotches, but hollows out wide marks
PEAK_RADIUS = 3  # in blocks: less brings out dim marks beside strong ones, but also the grain
LEAST_STEPS = 4  # a contrast of fewer grey levels is only rounding, and is not magnified
LEAST_SHARE = 0.03  # nor is one below this share of the typical mark's contrast


class Contrast(NamedTuple):
    """A plane in which marks are bright, with its background and the height of its marks."""

    plane: Plane
    ground: Plane  # by block: the background's brightness
    gain: Plane  # by block: one over the height of the marks nearby
    typical_height: float
    typical_ground: float

    @classmethod
    def of(cls, plane: Plane, step: float) -> "Contrast":
        """Measure a plane that runs from 0 to 1 in steps of `step`."""
        halved = shrink(plane, 2)
        means = shrink(halved, BLOCK // 2)
        ground = box_mean(dilate(erode(means, GROUND_RADIUS), GROUND_RADIUS), 1)
        heights = np.maximum(block_maxima(halved, BLOCK // 2) - ground, 0)
        # The typical values are means that are weighted by a top-hat filter. So only narrow marks
        # count, and a desk or padding along the border does not.
        votes = np.square(means - dilate(erode(means, 2), 2), dtype=float) + 1e-30
        votes[[0, -1]] = votes[:, [0, -1]] = 1e-30
        height, level = (float((votes * of).sum() / votes.sum()) for of in (heights, ground))
        floor = LEAST_STEPS * step + LEAST_SHARE * height
        gain = 1 / (box_mean(dilate(heights, PEAK_RADIUS), PEAK_RADIUS - 1) + np.float32(floor))
        return cls(plane, ground, gain, height + floor, min(level, 1 - floor))

    def amplified(self, factor: float) -> "Contrast":
        """The contrast as if the marks were `factor` times as strong."""
        gain = self.gain * np.float32(factor**0.5)
        return self._replace(gain=gain, typical_height=self.typical_height / factor)

    def crop(self, part: tuple[slice, ...]) -> "Contrast":
        """Some rows and columns of the plane, which start at multiples of `BLOCK`."""
        blocks = tuple(slice(axis.start // BLOCK, -(-axis.stop // BLOCK)) for axis in part)
        ground, gain = self.ground[blocks].copy(), self.gain[blocks].copy()
        return self._replace(plane=self.plane[part].copy(), ground=ground, gain=gain)

    def write_channels(self, top: int, out: np.ndarray, left: int = 0) -> None:
        """Write the rows from `top` into (rows, columns, CHANNELS), from its column `left` on."""
        lines = np.empty((2, self.plane.shape[1] + WIDTH), np.float32)
        _write_channels(self, top, left, lines, out.reshape(len(out), -1))


@kernel
def _write_channels(
    contrast: Contrast, top: int, left: int, lines: np.ndarray, out: np.ndarray
) -> None:
    height, width = contrast.plane.shape
    overall, ground = np.float32(1 / contrast.typical_height), np.float32(contrast.typical_ground)
    to_full = np.float32(1 / (1 - contrast.typical_ground))
    grounds, gains = lines[0], lines[1]
    for y in range(max(top, 0), min(top + len(out), height)):
        interpolate_row(contrast.ground, BLOCK, y, 0, width, grounds)
        interpolate_row(contrast.gain, BLOCK, y, 0, width, gains)
        values, row = contrast.plane[y], out[y - top, left * CHANNELS :]
        for x in range(width):
            rise = values[x] - grounds[x]
            row[np.uint64(CHANNELS * x)] = _squash(rise * gains[x])
            row[np.uint64(CHANNELS * x + 1)] = _squash(rise * overall)
            row[np.uint64(CHANNELS * x + 2)] = _squash((values[x] - ground) * to_full)


@inline
def _squash(value: np.float32) -> np.float32:
    """A soft limit, which leaves 0 and 1 as they are and brings any value between -2 and 2."""
    return (value + value) / (np.float32(1) + abs(value))
