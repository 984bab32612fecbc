"""Sprites and other hard-edged drawings on a key colour, which can be cut exactly."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, border_pixels, dilate

LEAST_BORDER = 0.5  # the share of the border that has exactly the key colour
BLEND = 24  # levels: an outline pixel this near the key is mixed with it,
MOST_BLENDS = 0.02  # and more than this share of them make the edge a soft one
VIVID = 96  # levels between a key's channels from which the drawing itself will have avoided it
LARGEST_SPRITE = 160 * 160  # pixels: on a duller key, larger images are left to the other methods
LARGEST_DETAIL = 0.05  # of the drawing: on a dull key, enclosed areas this small are eyes or gloss


def cut_from_key(colors: NDArray[np.uint8]) -> Mask | None:
    """All of an RGB image that is not its key colour, if it has one."""
    key = np.sort(colors[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[1]  # that of three corners
    vivid = np.ptp(key) >= VIVID
    if not vivid and colors.size > 3 * LARGEST_SPRITE:
        return None
    if (border_pixels(colors) == key).all(-1).mean() < LEAST_BORDER:
        return None
    mask = np.logical_or.reduce([colors[..., channel] != key[channel] for channel in range(3)])
    outline = colors[mask & dilate(~mask, 1)].astype(np.int16)
    if not outline.size or np.mean(abs(outline - key).max(-1) < BLEND) > MOST_BLENDS:
        return None
    if not vivid:
        gaps = find_components(~mask)
        details = gaps.sizes < LARGEST_DETAIL * np.count_nonzero(mask)
        details[border_pixels(gaps.paint())] = False
        mask |= gaps.paint(details)
    return mask
