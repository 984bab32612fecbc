"""Parting cells that touch, by a watershed on the mask's distance transform.

Pixels are taken from the deepest down, and each joins the basin of its deepest neighbour. Basins
that meet become one, unless the place where they meet is a neck (after Vincent and Soille,
"Watersheds in digital spaces", 1991).
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components, find_root
from imgkmeans.imaging.distance import squared_depths
from imgkmeans.imaging.filters import Mask
from imgkmeans.runtime import kernel

# A neck parts two cells if it is this much narrower than both, in the logarithm of the width: less
# parts more clumps, and more single cells.
NECK = 0.08
ROUGHNESS = 1.0  # pixels of width that are the outline's noise

_PIXELS_PER_CALL = 1 << 20  # so that Ctrl-C is answered


class _Relief(NamedTuple):
    """A flattened mask with an empty margin."""

    components: np.ndarray
    depths: np.ndarray  # squared
    neighbors: np.ndarray  # the steps to them


class _Basins(NamedTuple):
    """Numbered from 1, and so from the deepest."""

    owners: np.ndarray  # by pixel: its basin, or 0 until it is taken
    parents: np.ndarray
    peaks: np.ndarray  # squared depths


def split_clumps(mask: Mask) -> NDArray[np.int32]:
    """Label the cells of (depth, height, width) from 1, in reading order."""
    margins = int(len(mask) > 1), 1, 1
    padded = np.pad(mask, [(margin, margin) for margin in margins])
    components = find_components(padded, diagonal=True).paint()
    relief = _Relief(
        components.reshape(-1), _depths(components).reshape(-1), _neighbors(padded.shape)
    )
    pixels = np.flatnonzero(padded)
    order = pixels[np.argsort(-relief.depths[pixels], kind="stable")]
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


def _depths(components: NDArray[np.int32]) -> NDArray[np.int32]:
    """In a stack, a component that lies in one plane is measured within it."""
    within_planes = squared_depths(components > 0, (1, 2))
    if len(components) == 1:
        return within_planes
    spans = np.zeros(components.max() + 1, np.int32)
    for plane in components:
        spans[plane[plane > 0]] += 1  # once for each component, however often it is named
    return np.where(
        spans[components] == 1, within_planes, squared_depths(components > 0, (0, 1, 2))
    )


@kernel
def _flood(relief: _Relief, order: np.ndarray, basins: _Basins, count: int) -> int:
    """Take more pixels, and return how many basins there now are."""
    (components, depths, neighbors), (owners, parents, peaks) = relief, basins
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
        no_neck = ((np.sqrt(depths[pixel]) + 3 * ROUGHNESS) * np.exp(NECK) - 3 * ROUGHNESS) ** 2
        for step in neighbors:
            near = pixel + step
            if owners[near] not in (0, own) and components[near] == components[pixel]:
                other = find_root(parents, owners[near])
                deeper, shallower = min(own, other), max(own, other)
                if peaks[shallower] <= no_neck:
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
