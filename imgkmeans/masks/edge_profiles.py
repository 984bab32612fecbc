"""How an image's colour changes across a mask's outline: by how much, and how far to each side."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask

WIDEST_BLUR = 8  # pixels to either side of the outline that a soft edge may take
SIDE_PER_BLUR = 700  # a small image gets less: what goes on changing there is texture
SETTLED = 0.93  # an edge ends where this much of its step is done: more is softer and noisier

_PROBES = 2000  # places on the outline where its contrast is measured


def edge_contrasts(colors: NDArray[np.uint8], mask: Mask) -> NDArray:
    """The mean change in colour across the outline, from 1, 2, ... pixels to either side of it."""
    steps = edge_steps(colors, mask)
    return steps.sum(0) / max(len(steps), 1)


def edge_steps(colors: NDArray[np.uint8], mask: Mask) -> NDArray:
    """The changes behind `edge_contrasts`, a row for each of some places on the outline."""
    sizes, offsets = [np.empty((0, WIDEST_BLUR + 1))], np.arange(WIDEST_BLUR + 1)
    for image, inside in (colors, mask), (colors.swapaxes(0, 1), mask.T):
        skip = 1 + len(inside) // 256
        found = np.argwhere(inside[::skip, 1:] != inside[::skip, :-1])
        rows, columns = found[:: 1 + len(found) // _PROBES].T[..., None]
        before = image[rows * skip, np.maximum(columns - offsets, 0)]
        after = image[rows * skip, np.minimum(columns + 1 + offsets, inside.shape[1] - 1)]
        sizes.append(abs(after.astype(np.int16) - before).max(-1))
    return np.concatenate(sizes)


def blur_reach(colors: NDArray[np.uint8], mask: Mask) -> int:
    """How many pixels to either side of the outline are mixtures."""
    steps = edge_contrasts(colors, mask)
    settled = np.append(steps[:-1] >= SETTLED * steps[1:], True)
    return min(int(settled.argmax()) + 1, WIDEST_BLUR, 3 + max(mask.shape) // SIDE_PER_BLUR)
