"""The label of every 8-bit RGB colour, for a palette that serves a video or a data set.

The table runs through cells of 4 x 4 x 4 colours. Neighbouring pixels, being alike, then mostly
read the same line of the processor's cache.
"""

from collections.abc import Callable

import numpy as np

from imgkmeans.runtime import kernel, map_blocks, map_tasks

_RUN = 256  # pixels whose places are worked out together, in vectors
_BLOCK = 1 << 17


def tabulate(search: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The table of a function that gives uint8 labels to (n, 3) colours."""
    green, red, *within = np.indices((64, 64, 4, 4, 4), np.uint8).reshape(5, -1)
    slab = np.stack([4 * red + within[2], 4 * green + within[1], within[0]], axis=1)
    table = np.empty((64, len(slab)), np.uint8)

    def fill_slab(blue: int) -> None:
        colors = slab.copy()
        colors[:, 2] += 4 * blue
        table[blue] = search(colors)

    map_tasks(fill_slab, range(64))
    return table.reshape(-1)


def read_table(table: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The labels of C-contiguous pixels ``(..., 3)``."""
    rows = pixels.reshape(-1, 3)
    labels = np.empty(len(rows), np.uint8)

    def read_block(block: slice) -> None:
        _read(table, rows[block], np.empty(_RUN, np.uint32), labels[block])

    map_blocks(read_block, len(rows), _BLOCK)
    return labels.reshape(pixels.shape[:-1])


@kernel
def _read(table: np.ndarray, pixels: np.ndarray, places: np.ndarray, labels: np.ndarray) -> None:
    for start in range(0, len(pixels), _RUN):
        values, out = pixels[start:].flat, labels[start : start + _RUN]
        for pixel in range(len(out)):
            red, green, blue = values[3 * pixel], values[3 * pixel + 1], values[3 * pixel + 2]
            cell = blue >> 2 << 12 | green >> 2 << 6 | red >> 2
            places[pixel] = cell << 6 | (blue & 3) << 4 | (green & 3) << 2 | red & 3
        for pixel in range(len(out)):
            out[pixel] = table[places[pixel]]
