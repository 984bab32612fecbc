"""Splitting cells that touch, by a watershed on how deep each pixel lies in its cell.

The network predicts that depth, from 0 on a cell's outline, also where it touches another, to 1 in
its core. Pixels are taken from the deepest down, and each joins the basin of its deepest neighbour.
Basins that meet become one, unless both are much deeper than the place where they meet (after
Vincent and Soille, "Watersheds in digital spaces", 1991).
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components, find_root
from imgkmeans.imaging.filters import Mask, Plane, box_mean
from imgkmeans.masks.network import LOGIT
from imgkmeans.runtime import kernel, map_tasks

DEEPEST = 255  # a depth of 1, as a byte
# Two basins are two cells if both reach the core's depth, and the depth dips by the seam between
# them. Lower values split more clumps, and also more single cells.
CORE, SEAM = 0.5, 0.35
TISSUE_SEAM = 0.25  # lower, since the maps of stained tissue are smoothed
VOLUME_CORE, VOLUME_SEAM = 0.3, 0.08  # lower, since a volume's depths are smoothed
APART = 1e9  # pixels: the step between frames of time, which no cell spans

_GROUP_PIXELS = 1 << 13  # at least; there are at most 256 groups, so that a key has 16 bits
_PIXELS_PER_CALL = 1 << 20  # so that Ctrl-C is answered
# The depth for each of the network's signed bytes.
_DEPTHS = np.rint(DEEPEST / (1 + np.exp(np.r_[0:128, -128:0] / -LOGIT))).astype(np.uint8)


class _Relief(NamedTuple):
    """What is flooded: flat arrays over a mask with an empty margin."""

    components: np.ndarray
    depths: np.ndarray
    neighbors: np.ndarray  # the offsets of a pixel's neighbours
    core: int
    seam: int


class _Basins(NamedTuple):
    """Basins are numbered as they appear, so within a clump a lower number has a deeper peak."""

    owners: np.ndarray  # by pixel: its basin, or 0 until it is taken
    parents: np.ndarray  # by basin: a union-find forest of those that have merged
    peaks: np.ndarray  # by basin: its greatest depth


def cell_depths(
    logits: NDArray[np.int8], mask: Mask, brightness: Plane, plane_step: float
) -> NDArray[np.uint8]:
    """The depths that `split_clumps` takes, from those that the network gave plane by plane.

    The network cannot see where one cell lies on top of another. There the planes are dimmer than
    those above and below, so the depth is lowered by that. `plane_step` is in pixels.
    """
    depths = _DEPTHS.take(logits.view(np.uint8))
    if len(mask) == 1 or plane_step >= APART or not mask.any() or mask.all():
        return depths
    # The mean length of the mask's runs serves as the cells' width.
    width = np.count_nonzero(mask) / np.count_nonzero(np.diff(mask, prepend=False) & mask)
    background = np.float32(brightness.mean(where=~mask, dtype=float))
    signal = [abs(box_mean(plane, round(width / 4)) - background) + 1e-6 for plane in brightness]
    reach = max(1, round(width / 2 / plane_step))
    for number, plane in enumerate(depths):
        focus = signal[number] / np.max(signal[max(number - reach, 0) : number + reach + 1], 0)
        plane[:] = box_mean(plane * focus * focus * focus, round(width / 8)).round()
    padded = np.pad(depths, [(1, 1), (0, 0), (0, 0)], "edge").astype(np.uint16)
    return ((padded[:-2] + 2 * padded[1:-1] + padded[2:]) // 4).astype(np.uint8)


def split_clumps(
    mask: Mask, depths: NDArray[np.uint8], is_volume: bool = True, seam: float = SEAM
) -> NDArray[np.int32]:
    """Label the cells in a mask of shape (planes, height, width) from 1, in reading order."""
    is_volume &= len(mask) > 1
    margins = [(int(is_volume),), (1,), (1,)]
    padded = np.pad(mask, margins)
    core, seam = (VOLUME_CORE, VOLUME_SEAM) if is_volume else (CORE, seam)
    clumps = find_components(padded, diagonal=True)
    relief = _Relief(
        clumps.paint().reshape(-1),
        np.pad(depths, margins).reshape(-1),
        _neighbors(padded.shape, is_volume),
        round(core * DEEPEST),
        round(seam * DEEPEST),
    )
    # Clumps are independent, so they are flooded in groups, each of which stays in a core's cache.
    pixels = np.flatnonzero(padded)
    before = np.append(0, clumps.sizes[1:].cumsum() - clumps.sizes[1:])  # pixels in earlier clumps
    groups = (before // max(_GROUP_PIXELS, len(pixels) // 255 + 1)).astype(np.uint16)
    keys = groups.take(relief.components.take(pixels)) << 8 | DEEPEST - relief.depths.take(pixels)
    order = pixels.take(keys.argsort(kind="stable"))
    firsts = before[1:][np.unique(groups[1:], return_index=True)[1]].tolist()
    basins = _Basins(np.zeros(padded.size, np.int32), *np.zeros((2, len(pixels) + 1), np.int32))

    def flood_group(span: tuple[int, int]) -> None:
        count, end = span  # a pixel starts at most one basin, so no two groups share a number
        for start in range(count, end, _PIXELS_PER_CALL):
            count = _flood(relief, order[start : min(start + _PIXELS_PER_CALL, end)], basins, count)

    map_tasks(flood_group, pairwise([*firsts, len(pixels)]))
    _number(pixels, basins, np.zeros(len(pixels) + 1, np.int32))
    labels = basins.owners.reshape(padded.shape)[:, 1:-1, 1:-1]
    return (labels[1:-1] if is_volume else labels).copy()


def _neighbors(shape: tuple[int, ...], is_volume: bool) -> NDArray[np.int64]:
    """The nearest come first and so win ties, which keeps cuts square to a straight outline."""
    steps = product((0, -1, 1) if is_volume else (0,), (0, -1, 1), (0, -1, 1))
    return np.array(sorted(steps, key=np.count_nonzero)[1:]) @ (shape[1] * shape[2], shape[2], 1)


@kernel
def _flood(relief: _Relief, order: np.ndarray, basins: _Basins, count: int) -> int:
    """Take more pixels, and return how many basins there now are."""
    (components, depths, neighbors, core, seam), (owners, parents, peaks) = relief, basins
    for pixel in order:
        own, deepest = 0, -1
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
                if peaks[shallower] <= max(depths[pixel] + seam, core):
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
