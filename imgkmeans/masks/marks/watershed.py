"""Parting cells that touch, by a watershed on how deep each pixel lies in its cell.

Pixels are taken from the deepest down, and each joins the basin of its deepest neighbour. Basins
that meet become one, unless the place where they meet is a neck (after Vincent and Soille,
"Watersheds in digital spaces", 1991). In a flat image the depth is what the network predicts, which
also falls along the line between two cells. In a volume it is the mask's distance transform.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components, find_root
from imgkmeans.imaging.distance import squared_distance_transform
from imgkmeans.imaging.filters import Mask
from imgkmeans.masks.network import LOGIT
from imgkmeans.runtime import kernel

# Predicted depths run from 0 on a cell's outline to 1 in its core.
SEAM = 0.25  # a dip of this much parts two cells: less parts more clumps, and more single cells
LEAST_CORE = 0  # the logit that a cell's depth must pass: more drops debris, and dim cells
# In a volume, a neck parts two cells if it is this much narrower than both, in the logarithm of
# the width.
NECK = 0.08
ROUGHNESS = 1.0  # pixels of width that are the outline's noise

_PIXELS_PER_CALL = 1 << 20  # so that Ctrl-C is answered


class _Relief(NamedTuple):
    """A flattened mask with an empty margin."""

    components: np.ndarray
    depths: np.ndarray  # whole numbers from 1
    merge_limits: np.ndarray  # by depth: the deepest basin that a meeting there does not part
    neighbors: np.ndarray  # the steps to them


class _Basins(NamedTuple):
    """Numbered from 1, and so from the deepest."""

    owners: np.ndarray  # by pixel: its basin, or 0 until it is taken
    parents: np.ndarray
    peaks: np.ndarray


def split_clumps(
    mask: Mask, predicted: NDArray[np.int8] | None = None, plane_step: float = 1
) -> NDArray[np.int32]:
    """Label the cells of (depth, height, width) from 1, in reading order.

    `predicted` is the network's depths. `plane_step` is the distance between planes, in pixels.
    """
    margins = int(len(mask) > 1), 1, 1
    widths = [(margin, margin) for margin in margins]
    padded = np.pad(mask, widths)
    components = find_components(padded, diagonal=True).paint()
    if predicted is None:
        depths, merge_limits = _distances(components, plane_step)
    else:
        depths, merge_limits = np.pad(predicted, widths) + np.int32(128), _seam_limits()
    relief = _Relief(
        components.reshape(-1), depths.reshape(-1), merge_limits, _neighbors(padded.shape)
    )
    pixels = np.flatnonzero(padded)
    # NumPy sorts narrow integers by radix.
    ranks = (len(merge_limits) - relief.depths[pixels]).astype(
        np.min_scalar_type(len(merge_limits))
    )
    order = pixels[np.argsort(ranks, kind="stable")]
    basins = _Basins(np.zeros(padded.size, np.int32), *np.zeros((2, len(pixels) + 1), np.int32))
    count = 0
    for start in range(0, len(order), _PIXELS_PER_CALL):
        count = _flood(relief, order[start : start + _PIXELS_PER_CALL], basins, count)
    _number(pixels, basins, np.zeros(count + 1, np.int32))
    inner = (slice(margin, margin + side) for margin, side in zip(margins, mask.shape, strict=True))
    return basins.owners.reshape(padded.shape)[*inner].copy()


def _neighbors(shape: tuple[int, ...]) -> NDArray[np.int64]:
    """The nearest come first, and so win ties, which keeps cuts square to a straight outline."""
    steps = product((0, -1, 1) if shape[0] > 1 else (0,), (0, -1, 1), (0, -1, 1))
    return np.array(sorted(steps, key=np.count_nonzero)[1:]) @ (shape[1] * shape[2], shape[2], 1)


def _seam_limits() -> NDArray[np.int32]:
    """`_Relief.merge_limits` for the network's bytes, counted from their lowest."""
    depths = 1 / (1 + np.exp(-np.arange(-128, 128) / LOGIT))
    return np.maximum(depths.searchsorted(depths + SEAM) - 1, 128 + LEAST_CORE).astype(np.int32)


def _distances(components: NDArray[np.int32], plane_step: float) -> tuple[NDArray[np.int32], ...]:
    """Squared distances, and their `merge_limits`. What lies in one plane is measured within it."""
    depths = squared_distance_transform(components > 0, (1, 2))
    if len(components) > 1:
        spans = np.zeros(components.max() + 1, np.int32)
        for plane in components:
            spans[plane[plane > 0]] += 1  # once for each component, however often it is named
        in_volume = squared_distance_transform(components > 0, (0, 1, 2), (plane_step, 1, 1))
        depths = np.where(spans[components] == 1, depths, in_volume)
    widths = np.sqrt(np.arange(depths.max() + 1)) + 3 * ROUGHNESS
    return depths, np.square(widths * np.exp(NECK) - 3 * ROUGHNESS).astype(np.int32)


@kernel
def _flood(relief: _Relief, order: np.ndarray, basins: _Basins, count: int) -> int:
    """Take more pixels, and return how many basins there now are."""
    (components, depths, merge_limits, neighbors), (owners, parents, peaks) = relief, basins
    for pixel in order:
        own = deepest = 0
        for step in neighbors:
            near = pixel + step
            if owners[near] and depths[near] > deepest and components[near] == components[pixel]:
                own, deepest = owners[near], depths[near]
        if not own:
            own = count = count + 1
            parents[own], peaks[own] = own, depths[pixel]
        own = owners[pixel] = find_root(parents, own)
        for step in neighbors:
            near = pixel + step
            if owners[near] not in (0, own) and components[near] == components[pixel]:
                other = find_root(parents, owners[near])
                deeper, shallower = min(own, other), max(own, other)
                if peaks[shallower] <= merge_limits[depths[pixel]]:
                    parents[shallower] = own = deeper
    return count


@kernel
def _number(pixels: np.ndarray, basins: _Basins, labels: np.ndarray) -> None:
    """Replace each pixel's basin with its cell's label."""
    count = 0
    for pixel in pixels:
        root = find_root(basins.parents, basins.owners[pixel])
        if not labels[root]:
            labels[root] = count = count + 1
        basins.owners[pixel] = labels[root]
