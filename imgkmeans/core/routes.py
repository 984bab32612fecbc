"""The fastest of the exact algorithms, which all take the same steps."""

import numpy as np

from imgkmeans.core.driver import iterate
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import spread_of

_SETTLING_STEPS, _SETTLED = 300, 1e-4  # the defaults of `kmeans`


def fastest(points: Points, centers: np.ndarray) -> Lloyd:
    """Lloyd steps by the route that suits the points."""
    return Lloyd(points, centers)


def settle(points: Points, centers: np.ndarray) -> np.ndarray:
    """Where plain k-means ends, for the variants that build on it."""
    tolerance = _SETTLED * spread_of(points).variances.mean()
    return iterate(fastest(points, centers), _SETTLING_STEPS, tolerance).centers
