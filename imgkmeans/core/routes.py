"""The fastest of the exact algorithms, which all take the same steps."""

import numpy as np

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points


def fastest(points: Points, centers: np.ndarray) -> Lloyd:
    """Lloyd steps by the route that suits the points."""
    return Lloyd(points, centers)
