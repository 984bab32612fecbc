"""The fastest of the exact algorithms, which all take the same steps."""

import numpy as np

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.registry import ALGORITHMS
from imgkmeans.core.sampling import spread_of

_SETTLING_STEPS, _SETTLED = 300, 1e-4  # the defaults of `kmeans`
_MOST_BOUNDS = 1 << 28  # a gigabyte or two


def route(size: int, dimensions: int, k: int) -> str:
    """The quickest algorithm over fifty steps, as measured by ``benchmarks/family.py routes``."""
    if dimensions <= 6:
        pays = (k >= 16 and size * k >= 3_000_000) or (k >= 64 and size >= 4096)
        return "filtering" if pays else "lloyd"
    if dimensions >= (128 if k >= 32 else 192) and size * k <= _MOST_BOUNDS:
        return "elkan"
    if k < 32:
        return "lloyd"
    return "tiled-elkan" if size // TILE * k <= _MOST_BOUNDS else "hamerly"


def fastest(points: Points, centers: np.ndarray) -> Lloyd:
    """Lloyd steps by the route that suits the points."""
    return ALGORITHMS[route(points.size, points.dimensions, len(centers))].load()(points, centers)


def settle(points: Points, centers: np.ndarray) -> np.ndarray:
    """Where plain k-means ends, for the variants that build on it."""
    tolerance = _SETTLED * spread_of(points).variances.mean()
    return fastest(points, centers).run(_SETTLING_STEPS, tolerance)
