"""Samples that depend only on the seed and on each pixel's position in the whole image."""

import numpy as np

from imgkmeans.imaging.window import Window
from imgkmeans.runtime import kernel


def sample_positions(window: Window, step: int, seed: int) -> np.ndarray:
    """One random pixel from each step-by-step cell of each plane, as flat positions in the window.

    Every pixel is equally likely, and anything two steps across is sure to be seen.
    """
    depth, height, width = window.shape
    positions = np.empty(depth * (height // step + 2) * (width // step + 2) + 1, np.int64)
    return positions[: _sample_positions(window, step, seed % (1 << 63), positions)]


@kernel
def _sample_positions(window: Window, step: int, seed: int, positions: np.ndarray) -> int:
    depth, height, width = window.shape
    front, top, left = window.origin
    count = np.uint64(0)
    for plane in range(depth):
        for cell_top in range(top // step * step, top + height, step):
            row = seed * 0x2545F491 + ((front + plane) * window.whole[1] + cell_top << 32)
            for cell_left in range(left // step * step, left + width, step):
                random = np.uint64(row + cell_left) * np.uint64(0x9E3779B97F4A7C15)
                random = (random ^ random >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
                y = cell_top - top + (np.int64(random >> np.uint64(48)) * step >> 16)
                x = cell_left - left + (np.int64(random >> np.uint64(32) & 0xFFFF) * step >> 16)
                positions[count] = (plane * height + y) * width + x
                count += np.uint64((y >= 0) & (y < height) & (x >= 0) & (x < width))
    return np.int64(count)  # type: ignore[return-value]
