"""Where error diffusion helps: in smooth areas, and not on edges, in noise or in flat fills."""

import numpy as np

from imgkmeans.imaging.depth import full_scale
from imgkmeans.runtime import Fixed, kernel, map_blocks

_BLOCK_PIXELS = 1 << 17


def adaptive_strengths(pixels: np.ndarray, most: float, least: float, halving: float) -> np.ndarray:
    """How much error each pixel takes, of 255: from `most` down to `least` as roughness grows.

    `halving` is the roughness, on a scale of 0..1, at which it is halfway.
    """
    _, height, width, channels = pixels.shape
    rows = pixels.reshape(-1, width * channels)
    strengths = np.empty((len(rows), width), np.uint8)
    curve = np.float32(255 * least), np.float32(255 * (most - least))
    per_unit = np.float32(1 / (full_scale(pixels.dtype) * halving))

    def measure_block(block: slice) -> None:
        rough, out = np.zeros(width * channels, np.float32), strengths[block]
        _strengths(rows, Fixed(channels), height, block.start, per_unit, *curve, rough, out)

    map_blocks(measure_block, len(rows), _BLOCK_PIXELS // width + 1)
    return strengths.reshape(pixels.shape[:3])


@kernel
def _strengths(
    rows: np.ndarray,
    channels: int,
    height: int,
    start: int,
    per_unit: np.float32,
    least: np.float32,
    extra: np.float32,
    rough: np.ndarray,
    strengths: np.ndarray,
) -> None:
    for line in range(len(strengths)):
        y = start + line
        here, out = rows[y], strengths[line]
        above, below = rows[y - (y % height > 0)], rows[y + (y % height < height - 1)]
        # Second differences, which a gradient of any slope leaves at zero.
        for at in range(len(here)):
            twice = np.float32(here[at]) * np.float32(2)
            rough[at] = abs(twice - np.float32(above[at]) - np.float32(below[at]))
        middle, right, inner = here[channels:], here[2 * channels :], rough[channels:]
        for at in range(len(right)):
            twice = np.float32(middle[at]) * np.float32(2)
            inner[at] += abs(twice - np.float32(here[at]) - np.float32(right[at]))
        for x in range(len(out)):
            roughness = np.float32(0)
            for channel in range(channels):
                roughness = max(roughness, rough[x * channels + channel] * per_unit)
            out[x] = np.int32(least + extra / (np.float32(1) + roughness * roughness))
