"""The bilateral filter (Tomasi and Manduchi, 1998), applied again and again to its own result.

Each pass is a step of mean shift in colour, so regions draw together to their commonest colours.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import Fixed, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_NEIGHBORS = 256  # read per pixel in all passes together: more leave less grain, and take longer
_LEAST_NEIGHBORS = 32  # in a pass
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
_ABSENT = 1e12  # stands for a missing pixel: it is so far from any value that its weight is 0
_BLOCK_PIXELS = 1 << 14


def bilateral(
    planes: NDArray, visible: NDArray[np.bool_] | None, radius: int, passes: int
) -> NDArray[np.float32]:
    """Filter planes (channels, height, width). Pixels whose values are 1 or more apart do not mix.

    Pixels that are not `visible` take no part, and come back as any number.
    """
    channels, height, width = planes.shape
    shape = channels, height + 2 * radius, lanes.padded(width) + 2 * radius
    inside = np.s_[:, radius : radius + height, radius : radius + width]
    before, after = (np.full(shape, _ABSENT, np.float32) for _ in range(2))
    np.copyto(before[inside], planes, where=True if visible is None else visible)
    for turn in range(passes):
        down, across = disc(radius, max(_NEIGHBORS // passes, _LEAST_NEIGHBORS), turn).T
        _filter(before, radius, down * shape[2] + across, after)
        before, after = after, before
    return before[inside]


def disc(radius: int, most: int, turn: int) -> NDArray[np.int64]:
    """The offsets (n, 2) of a disc's pixels or, if those are too many, of an even scatter over it.

    Each `turn` has another scatter. All are symmetric, so that no edge drifts.
    """
    square = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
    whole = square[np.square(square).sum(1) <= radius**2]
    if len(whole) <= most:
        return whole
    places = np.arange(most // 2) + 0.5
    angles = _GOLDEN_ANGLE / 2 * places + turn
    spiral = radius * np.sqrt(places / len(places)) * np.exp(1j * angles)
    half = np.rint([spiral.imag, spiral.real]).astype(np.int64).T
    return np.unique(np.vstack([half, -half, [[0, 0]]]), axis=0)


def _filter(planes: NDArray, margin: int, offsets: NDArray, out: NDArray) -> None:
    channels, height, width = planes.shape
    count = Fixed(channels) if channels in (1, 3) else channels

    def filter_rows(rows: slice) -> None:
        weights = lanes.aligned((len(offsets), WIDTH), np.float32)
        _filter_rows(planes, count, margin, rows.start, rows.stop, offsets, weights, out)

    map_blocks(filter_rows, height - 2 * margin, 1 + _BLOCK_PIXELS // width)


@kernel
def _filter_rows(
    planes: np.ndarray,
    channels: int,
    margin: int,
    first: int,
    end: int,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    width, plane = planes.shape[2], planes.shape[1] * planes.shape[2]
    zero = lanes.splat(np.float32(0))
    for row in range(first + margin, end + margin):
        for at in range(row * width + margin, (row + 1) * width - margin, WIDTH):
            total = zero
            for neighbor in range(len(offsets)):
                weight = zero + 1
                for channel in range(channels):
                    own = at + channel * plane
                    step = lanes.load(planes, own + offsets[neighbor]) - lanes.load(planes, own)
                    weight -= step * step
                weight = lanes.maximum(weight, zero)
                lanes.store(weights, neighbor * WIDTH, weight)
                total += weight
            for channel in range(channels):
                own = at + channel * plane
                value, shift = lanes.load(planes, own), zero
                for neighbor in range(len(offsets)):
                    step = lanes.load(planes, own + offsets[neighbor]) - value
                    shift += step * lanes.load(weights, neighbor * WIDTH)
                lanes.store(out, own, value + shift / total)
