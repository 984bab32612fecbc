"""Sprites and other hard-edged drawings on a key colour, which can be cut exactly."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, border_pixels, dilate

LEAST_BORDER = 0.5  # share of the border that must have exactly the key colour
BLEND = 24  # an outline pixel within this many levels of the key is taken to be mixed with it
MOST_BLENDS = 0.02  # with a larger share of such pixels the edge is soft, and is not keyed
VIVID = 96  # a key whose channels differ by this many levels was chosen not to be in the drawing
LARGEST_SPRITE = 160 * 160  # pixels; larger images on a dull key are left to the other methods
LARGEST_DETAIL = 0.05  # on a dull key, holes below this share of the drawing are eyes or gloss


def cut_from_key(colors: NDArray[np.uint8]) -> Mask | None:
    """The pixels of an RGB image that differ from its key colour, or None if it has no key."""
    key = np.sort(colors[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)[1]  # what three corners share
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
