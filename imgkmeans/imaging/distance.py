"""The Euclidean distance transform: how deep each pixel lies in a mask.

Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", 2012. Squared distances
add up over the axes, and along one they are the lowest of a row of parabolas.

SciPy's `distance_transform_edt` gives the same, but takes 7 to 10 times as long, and importing it
adds more than half to the time of a process that counts one field of cells.
"""

from math import prod

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import kernel, map_blocks

_UNREACHED = np.int32(2**31 - 1)
_BLOCK_PIXELS = 1 << 20


def squared_distance_transform(
    mask: NDArray[np.bool_], axes: tuple[int, ...], steps: tuple[float, ...] | None = None
) -> NDArray[np.int32]:
    """Squared distances from the nearest false pixel, along axes that begin and end with one.

    `steps` are the distances between neighbours along those axes. The squares are rounded up.
    """
    depths = np.ascontiguousarray(mask) * _UNREACHED
    for axis, step in zip(axes, steps or (1,) * len(axes), strict=True):
        _lower_along(
            depths.reshape(prod(mask.shape[:axis]), mask.shape[axis], -1), float(step) ** 2
        )
    return depths


def _lower_along(lines: NDArray[np.int32], weight: float) -> None:
    length = lines.shape[1]

    def lower_block(block: slice) -> None:
        _lower(lines, block.start, block.stop, weight, np.empty((length + 1, 3)))

    map_blocks(lower_block, lines.size // length, 1 + _BLOCK_PIXELS // length)


@kernel
def _lower(lines: np.ndarray, first: int, last: int, weight: float, parabolas: np.ndarray) -> None:
    """Work along the middle axis, on each run of the mask with the zeros that bound it."""
    for number in range(first, last):
        line, start = lines[number // lines.shape[2], :, number % lines.shape[2]], 0
        for at in range(1, len(line)):
            if line[at] == 0:
                if at > start + 1:
                    _lower_run(line, start, at, weight, parabolas)
                start = at


@kernel
def _lower_run(
    line: np.ndarray, start: int, stop: int, weight: float, parabolas: np.ndarray
) -> None:
    """A row of `parabolas` has a vertex's place and height, and from where on it is the lowest."""
    top = 0
    parabolas[0, 0], parabolas[0, 1], parabolas[0, 2] = start, 0, -np.inf
    for at in range(start + 1, stop + 1):
        while True:
            place, height = parabolas[top, 0], parabolas[top, 1]
            crossing = ((line[at] - height) / (weight * (at - place)) + at + place) / 2
            if crossing > parabolas[top, 2]:
                break
            top -= 1
        top += 1
        parabolas[top, 0], parabolas[top, 1], parabolas[top, 2] = at, line[at], crossing
    for at in range(stop - 1, start, -1):
        while parabolas[top, 2] > at:
            top -= 1
        lowest = weight * (at - parabolas[top, 0]) ** 2 + parabolas[top, 1]
        line[at] = min(np.ceil(lowest), _UNREACHED)
