"""NumPy's own format."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray


def encode_npy(array: NDArray) -> bytes:
    """Encode an array as it is."""
    np.save(stream := BytesIO(), array, allow_pickle=False)
    return stream.getvalue()
