"""Whether a mask is likely to be wrong. For objects, each method has a logistic regression.

The scripts in ``training/`` fit them to the methods' failures on photos with known masks.
"""

import functools
import json
from importlib.resources import files
from math import log
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, border_pixels
from imgkmeans.masks.edge_profiles import edge_steps

Doubt = Literal["empty", "nearly full", "little contrast", "no clear subject", "unclear polarity"]
Cues = dict[str, float]

FAINT = 16  # levels: a smaller step across the outline is hardly an edge


class Estimate(NamedTuple):
    """One frame's mask, and the reason to distrust it if there is one."""

    mask: NDArray[np.bool_]
    doubt: Doubt | None = None


def is_doubtful(method: str, cues: Cues) -> bool:
    """Whether the cues, with those of `mask_cues`, speak of a failure."""
    weights = regression(f"doubt of {method}")
    return weights["bias"] + sum(weights[name] * value for name, value in cues.items()) > 0


def mask_cues(colors: NDArray[np.uint8], mask: Mask) -> Cues:
    """What any mask tells of itself: a bad one is often ragged, faint, or on the border."""
    area = np.count_nonzero(mask) + 1
    outline = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1)) + 1
    steps = edge_steps(colors, mask)[:, 1]
    return {
        "size": log(area / mask.size),
        "on border": float(border_pixels(mask).mean()),
        "ragged": log(outline / area**0.5),
        "faint": np.count_nonzero(steps < FAINT) / max(len(steps), 1),
    }


@functools.cache
def regression(name: str) -> dict[str, float]:
    """The fitted bias, and the log-odds for a unit of each cue."""
    return json.loads(files(__package__).joinpath("regressions.json").read_bytes())[name]
