"""Labelling the tiles of an image with fitted classes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import from_columns
from imgkmeans.features.blocks import block_size
from imgkmeans.features.encoding import RUN, encode_rows
from imgkmeans.features.position import voxel_size
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.small_components import merge_small_components
from imgkmeans.imaging.voting import to_ballots
from imgkmeans.imaging.window import Shape, mask_rows
from imgkmeans.io.tiles.image import Tile
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import Lanes
from imgkmeans.segmentation.bands import bands_for, prepare
from imgkmeans.segmentation.borders import Ballots, Smoothing, label_pixels, smooth_blocks
from imgkmeans.segmentation.clustering.fitting import LEAST_SCATTER
from imgkmeans.segmentation.clustering.summary import summary_halo
from imgkmeans.segmentation.segmenter import Segmenter

# The unit of smoothing is the "scatter", the variance of colour within the classes. So smoothing
# leaves a clean graphic alone, and acts more strongly on a noisier image.
DILATIONS = 1, 2, 4, 8, 2, 1  # wide rounds clear blotches, and the last two smooth what is left
EDGE = 0.6  # `Smoothing.edge` is this times the scatter; a lower value protects weaker edges
# A ballot has full strength if its class costs this many scatters less than the next. A block needs
# less, because a class between two others never leads by much, and would lose ground to them.
PIXEL_LEAD, BLOCK_LEAD = 12.0, 3.0
OWN_WEIGHT = 1.5  # more keeps fainter small objects, and more speckle
# A pixel's own ballot already follows the edges, so its neighbours vote only if it juts out of a
# border or lies alone. Voting on every border pixel is slower, and no smoother.
QUORUM = 5
WIDEST_LUMA = 0.2  # the most that the scatter's root may be, where black is 0 and white is 1
# Where costs are not squared distances, the scatter of colour is unknown and must be estimated.
USUAL_SCATTER = 0.7  # divided by the number of classes, this is a typical photo's scatter
MOST_SCATTER_PER_COST = 20  # the estimate is at most this many times the scatter of the costs

FEW_THRESHOLDS = 48  # up to this many, trying each is quicker than a binary search
_LEAST_STRENGTH = 1e-9  # of smoothing, whose reciprocal must fit a float32
_MEMBERSHIP_PIXELS = 1 << 16


class _CompiledRule(NamedTuple):
    """A rule as kernels take it: ``cost(columns, start, dimensions, parameters, number)``."""

    cost: Any
    parameters: Any
    classes: int
    lead_scale: float


def assign_halo(model: Segmenter, whole: Shape) -> Shape:
    """The overlap with which `assign` gives a tile the same labels as the whole image."""
    block = block_size(whole)
    dilations = _smoothing(model, block).dilations if model.smooth else ()
    # After the blocks' rounds, each of the two steps on pixels reaches at most one block further.
    reach = (sum(dilations) + 2) * block if model.smooth else 0
    if model.classifier:
        from imgkmeans.features import pyramid

        reach = lanes.padded(reach + pyramid.REACH, pyramid.ALIGNMENT)
    reach = lanes.padded(reach + summary_halo(model.settings))
    return len(dilations), reach, reach


def assign(model: Segmenter, tile: Tile, progress: Progress | None = None) -> NDArray[np.int32]:
    """Label a tile's own pixels from 1, with 0 for those left out.

    The tile must be `read_by` the model, and start at a row and a column that are multiples of 16.
    With a `min_size`, it must be the whole image.
    """
    if model.thresholds is not None and not model.smooth:
        selected = bands_for(model, tile.source)
        labels = _label_by_thresholds(selected.pixels[..., 0], selected.visible, model.thresholds)
    else:
        labels = _label_by_votes(model, tile, progress)
    labels = tile.trim(labels)
    if model.hints:
        model.hints.impose(labels, tile.place.own)
    if model.settings.min_size > 1:
        _apply_min_size(labels, model.rule.centers, model.settings.min_size)
        if model.hints:  # a hinted pixel keeps its class, however small its component
            model.hints.impose(labels, tile.place.own)
    return labels


def _label_by_votes(model: Segmenter, tile: Tile, progress: Progress | None) -> NDArray[np.int32]:
    image, blocks = prepare(model, tile), None
    if model.classifier:
        from imgkmeans.segmentation.learning.prediction import score_image

        of_pixels, of_blocks = score_image(model.classifier, image, model.feature_map, progress)
        progress = None  # scoring takes nearly all the time
    else:
        rule = *model.rule.compiled(np.dtype(np.float32)), model.count
        unit = _color_scatter(model) if model.rule.euclidean else model.scatter
        of_pixels, of_blocks = (
            Ballots(_cheapest, _CompiledRule(*rule, 1 / (lead * unit)), model.count)
            for lead in (PIXEL_LEAD, BLOCK_LEAD)
        )
    if model.smooth:
        spacing = voxel_size(tile.source, model.settings.spacing)
        # An animation's frames are pictures in their own right.
        depth = 0 if tile.source.metadata.durations else image.block * spacing[2] / spacing[0]
        grid = model.encoding.blocks(image, tile.window, spacing)
        blocks = smooth_blocks(grid, of_blocks, _smoothing(model, image.block), depth)
    return label_pixels(image, of_pixels, blocks, progress)


def _smoothing(model: Segmenter, block: int) -> Smoothing:
    if model.classifier:
        from imgkmeans.segmentation.learning.prediction import smoothing_for

        dilations, edge, own_weight, quorum = smoothing_for(model, block)
    else:
        dilations, own_weight, quorum = DILATIONS, OWN_WEIGHT, QUORUM
        edge = EDGE * _color_scatter(model)
    strength = max(model.smooth, _LEAST_STRENGTH)
    return Smoothing(dilations, edge * strength, own_weight / strength, quorum)


def _color_scatter(model: Segmenter) -> float:
    """The variance of colour within classes, where that of all colours is 1."""
    scatter, coloring = model.scatter, model.encoding.coloring
    if not model.rule.euclidean:
        scatter = min(USUAL_SCATTER / model.count, scatter * MOST_SCATTER_PER_COST)
    if coloring.curve == "ycbcr" and not model.encoding.texture_weight:
        # Strong colours make the scatter so wide that even black beside white would be no edge.
        scatter = min(scatter, (WIDEST_LUMA * coloring.weights[0]) ** 2)
    return max(scatter, LEAST_SCATTER)


@inline
def _cheapest(
    costs: _CompiledRule, columns: NDArray, x: int, dimensions: int, row: int, column: int
) -> Lanes:
    """Sixteen points' ballots for their class of least cost."""
    least = second = lanes.splat(np.float32(np.inf))
    best = lanes.splat(np.int32(1))
    for number in range(costs.classes):
        cost = costs.cost(columns, x, dimensions, costs.parameters, np.uint32(number))
        best = lanes.where(cost < least, number + 1, best)
        second = lanes.minimum(lanes.maximum(cost, least), second)
        least = lanes.minimum(cost, least)
    return to_ballots(best, (second - least) * costs.lead_scale)


def memberships(model: Segmenter, tile: Tile) -> NDArray[np.float32]:
    """Under a soft rule, each pixel's share in each class before smoothing; NaN if left out."""
    prepared = prepare(model, tile)
    depth, height, width, _ = prepared.pixels.shape
    shares = np.empty((depth * height, width, model.count), np.float32)

    def share_rows(rows: slice) -> None:
        points = encode_rows(prepared, rows)
        shown = prepared.visible[rows].reshape(-1) if len(prepared.visible) else True
        found = model.rule.memberships(from_columns(np.where(shown, points, 0)))
        shares[rows] = np.where(shown, found, np.nan).T.reshape(-1, width, model.count)

    map_blocks(share_rows, len(shares), 1 + _MEMBERSHIP_PIXELS // width)
    return tile.trim(shares.reshape(depth, height, width, model.count))


def _label_by_thresholds(
    band: NDArray, visible: NDArray | None, thresholds: NDArray[np.float64]
) -> NDArray[np.int32]:
    """Give each value one more than the number of thresholds below it."""
    values, shown = np.ascontiguousarray(band).reshape(-1), mask_rows(visible).reshape(-1)
    labels = np.empty(len(values), np.int32)

    def label_block(block: slice) -> None:
        if len(thresholds) <= FEW_THRESHOLDS:
            _count_below(values[block], thresholds, np.zeros(RUN), labels[block])
        else:
            labels[block] = 1 + thresholds.searchsorted(values[block])
        if len(shown):
            labels[block] *= shown[block]

    map_blocks(label_block, len(values), 1 << 18)
    return labels.reshape(band.shape)


def _apply_min_size(labels: NDArray[np.int32], centers: NDArray, min_size: int) -> None:
    """In place, give each component under `min_size` pixels to its most similar neighbour."""
    components = find_components(labels)
    colors = np.pad(centers.astype(np.float32, order="C"), [(1, 0), (0, 0)])
    hosts = merge_small_components(components, colors, min_size=min_size).hosts
    components.paint(components.values[hosts], out=labels)


@kernel
def _count_below(values: NDArray, thresholds: NDArray, wide: NDArray, labels: NDArray) -> None:
    for start in range(0, len(values), RUN):
        run, found = values[start : start + RUN], labels[start : start + RUN]
        for at in range(len(run)):
            wide[at], found[at] = run[at], 1
        for threshold in thresholds:
            for at in range(len(run)):
                found[at] += wide[at] > threshold
