"""Whether a mask is likely to be wrong.

Each method for objects has a logistic regression on a few cues. The scripts in ``training/`` fit
these to the methods' failures on photos with known masks.
"""

import functools
import json
from importlib.resources import files
from math import log
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, border_pixels

Doubt = Literal["empty", "nearly full", "little contrast", "no clear subject", "unclear polarity"]
Cues = dict[str, float]

FAINT = 16  # 8-bit levels: a smaller change across the outline is hardly an edge

_PROBES = 2000  # places on the outline where its contrast is measured


class Estimate(NamedTuple):
    """One frame's mask, and the reason to distrust it if there is one."""

    mask: NDArray[np.bool_]
    doubt: Doubt | None = None
    opacity: NDArray[np.uint8] | None = None  # an object's alpha, from 0 to 255
    depths: NDArray[np.int8] | None = None  # the logit of how deep each pixel lies in its cell


def is_doubtful(method: str, cues: Cues) -> bool:
    """Whether a method's regression predicts a failure from the given cues."""
    weights = regression(f"doubt of {method}")
    return weights["bias"] + sum(weights[name] * value for name, value in cues.items()) > 0


def mask_cues(colors: NDArray[np.uint8], mask: Mask) -> Cues:
    """The cues that all methods share: a bad mask is often ragged, faint, or on the border."""
    area = np.count_nonzero(mask) + 1
    outline = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1)) + 1
    steps = _edge_steps(colors, mask, 1)
    return {
        "size": log(area / mask.size),
        "on border": float(border_pixels(mask).mean()),
        "ragged": log(outline / area**0.5),
        "faint": np.count_nonzero(steps < FAINT) / max(len(steps), 1),
    }


def edge_contrast(colors: NDArray[np.uint8], mask: Mask, gap: int = 2) -> float:
    """The mean change in colour across the outline, skipping `gap` pixels to either side."""
    steps = _edge_steps(colors, mask, gap)
    return steps.sum() / max(len(steps), 1)


def _edge_steps(colors: NDArray[np.uint8], mask: Mask, gap: int) -> NDArray:
    """The change in colour at some places on the outline, in levels."""
    sizes = []
    for image, inside in (colors, mask), (colors.swapaxes(0, 1), mask.T):
        skip = 1 + len(inside) // 256
        found = np.argwhere(inside[::skip, 1:] != inside[::skip, :-1])
        rows, columns = found[:: 1 + len(found) // _PROBES].T
        before = image[rows * skip, np.maximum(columns - gap, 0)]
        after = image[rows * skip, np.minimum(columns + 1 + gap, inside.shape[1] - 1)]
        sizes.append(abs(after.astype(np.int16) - before).max(-1))
    return np.concatenate(sizes)


@functools.cache
def regression(name: str) -> dict[str, float]:
    """The fitted bias, and the log-odds for a unit of each cue."""
    return json.loads(files(__package__).joinpath("regressions.json").read_bytes())[name]
