"""Parting cells that touch."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.spatial.connectivity import find_pieces
from imgkmeans.spatial.filters import Mask

# A neck parts two cells if it is this much narrower than both, in the logarithm of the width: less
# parts more clumps, and more single cells.
NECK = 0.08
ROUGHNESS = 1.0  # pixels of width that are the outline's noise


def split_clumps(mask: Mask) -> NDArray[np.int32]:
    """Label the cells of (depth, height, width) from 1, by a watershed on each piece's depth."""
    from scipy import ndimage
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    labels = find_pieces(mask, diagonal=True).paint()
    parts = np.zeros_like(labels)
    count = 0
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        piece = labels[window] == label
        padded = np.pad(piece[0] if len(piece) == 1 else piece, 1)
        depth = np.log(ndimage.distance_transform_edt(padded) + 3 * ROUGHNESS)
        cores, found = ndimage.label(
            local_maxima(reconstruction(depth - NECK, depth)), np.ones([3] * padded.ndim)
        )
        cells = watershed(-depth, cores, padded.ndim, mask=padded) if found > 1 else padded
        parts[window][piece] = count + cells[padded]
        count += max(found, 1)
    return parts
