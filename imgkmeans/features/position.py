"""Where pixels lie, on a scale that does not depend on the image's size."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError
from imgkmeans.imaging.window import Window
from imgkmeans.io.source import Source
from imgkmeans.runtime.lanes import WIDTH

Spacing = tuple[float, float, float]


def check_spacing(spacing: object) -> tuple[float, ...] | None:
    """Return the caller's spacing as floats, if it is two or three positive numbers."""
    if spacing is None:
        return None
    try:
        steps = np.asarray(spacing, float)
    except (TypeError, ValueError):
        steps = np.empty(0)
    if steps.shape not in ((2,), (3,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise OptionError(f"spacing must be one positive number per axis, not {spacing!r}.")
    return tuple(steps.tolist())


def voxel_size(source: Source, spacing: Sequence[float] | None) -> Spacing:
    """The steps along depth, height and width: the caller's, else the file's, else 1."""
    steps, axes = check_spacing(spacing), len(source.layout.shape)
    if steps is not None and len(steps) != axes:
        raise OptionError(
            f"spacing has {len(steps)} numbers but {source.metadata.name} has {axes} axes; "
            "give one per axis."
        )
    depth, height, width = (1.0, *(steps or source.metadata.spacing or (1.0, 1.0)))[-3:]
    return depth, height, width


def coordinates(window: Window, spacing: Spacing, block: int = 1) -> list[NDArray[np.float64]]:
    """The positions of a window's planes, rows and columns, or of its blocks' middles.

    They are measured from the whole image's middle, and scaled so that the variances of all its
    pixels' coordinates add up to 1. Each array has `WIDTH` extra values, for a last vector load.
    """
    axes = zip(window.whole, spacing, strict=True)
    spread = math.hypot(*(step * math.sqrt((length**2 - 1) / 12) for length, step in axes)) or 1
    return [
        (start + (np.arange(-(-length // side) + WIDTH) + 0.5) * side - whole / 2) * (step / spread)
        for length, start, whole, step, side in zip(
            *window, spacing, (1, block, block), strict=True
        )
    ]
