"""K-means on a lightweight coreset (Bachem, Lucic and Krause, 2018), drawn in two passes."""

import numpy as np

from imgkmeans.core.dataset import Data
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.routes import fastest
from imgkmeans.core.sampling import coreset
from imgkmeans.errors import check_integer

_SAMPLE, _SAMPLE_PER_CENTER = 16384, 256  # the excess error falls as one over the sample


def coreset_steps(
    data: Data, centers: np.ndarray, random: np.random.Generator, sample_size: int | None = None
) -> Lloyd:
    """Lloyd steps over a weighted sample."""
    k = len(centers)
    least = max(2 * k, 64)  # the size is only expected, and must not fall below k
    size = max(_SAMPLE, _SAMPLE_PER_CENTER * k) if sample_size is None else sample_size
    return fastest(coreset(data, check_integer("sample_size", size, least), random), centers)
