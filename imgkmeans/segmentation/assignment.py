"""Labelling the tiles of an image with fitted classes."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import from_columns
from imgkmeans.features.blocks import block_size
from imgkmeans.features.encoding import RUN, EncodableImage, encode_rows
from imgkmeans.features.position import voxel_size
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.labels import paint
from imgkmeans.imaging.small_components import merge_small_components
from imgkmeans.imaging.window import Shape, mask_rows
from imgkmeans.io.tiles.image import Tile
from imgkmeans.runtime import Progress, kernel, lanes, map_blocks
from imgkmeans.segmentation.inputs import bands_for, prepare
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.smoothing import DILATIONS, ClassCosts, label_pixels, smooth_blocks
from imgkmeans.segmentation.summary import summary_halo

if TYPE_CHECKING:
    from imgkmeans.segmentation.classifier import Classifier

FEW_THRESHOLDS = 48  # up to this many, trying each is quicker than a binary search
_MEMBERSHIP_PIXELS = 1 << 16


def assign_halo(model: Segmenter, whole: Shape) -> int | Shape:
    """The overlap with which `assign` gives a tile the same labels as the whole image."""
    if model.classifier:
        from imgkmeans.segmentation.scoring import scoring_halo

        return scoring_halo(block_size(whole), model.smooth)
    reach = (sum(DILATIONS) + 2) * block_size(whole) if model.smooth else 0
    return lanes.padded(reach + summary_halo(model.settings))


def assign(model: Segmenter, tile: Tile, progress: Progress | None = None) -> NDArray[np.int32]:
    """Label a tile's own pixels from 1, with 0 for those left out.

    The tile is `as_read_by` the model, and its rows and columns start at multiples of 16. Under a
    `min_size` it is the whole image.
    """
    if model.classifier:
        labels = _label_by_scores(model, model.classifier, tile, progress)
    elif model.thresholds is not None and not model.smooth:
        selected = bands_for(model, tile.source)
        labels = _label_by_thresholds(selected.pixels[..., 0], selected.visible, model.thresholds)
    else:
        labels = _label_by_costs(model, tile, progress)
    labels = tile.trim(labels)
    if model.hints:
        model.hints.impose(labels, tile.place.own)
    if model.settings.min_size > 1:
        _merge_small_objects(labels, model.rule.centers, model.settings.min_size)
        if model.hints:  # hints outrank size
            model.hints.impose(labels, tile.place.own)
    return labels


def _label_by_costs(model: Segmenter, tile: Tile, progress: Progress | None) -> NDArray[np.int32]:
    image, blocks = prepare(model, tile), None
    classes = ClassCosts(*model.rule.compiled(np.dtype(np.float32)), model.count)
    if model.smooth:
        points, known, depth = _blocks(model, tile, image)
        blocks = smooth_blocks(points, known, classes, model.scatter, model.smooth, depth)
    return label_pixels(image, classes, blocks, model.smooth * model.scatter, progress)


def _label_by_scores(
    model: Segmenter, classifier: "Classifier", tile: Tile, progress: Progress | None
) -> NDArray[np.int32]:
    from imgkmeans.segmentation.scoring import score_image, smoothing_for
    from imgkmeans.segmentation.upsampling import follow_edges

    image = prepare(model, tile)
    maps = score_image(classifier, image, model.feature_map, progress)
    if model.smooth:
        colors, _, depth = _blocks(model, tile, image)
        follow_edges(maps, image, colors, smoothing_for(model, image.block, depth))
    labels = paint(classifier.numbers, maps.best, out=maps.best)
    if len(image.visible):
        labels *= image.visible.reshape(labels.shape)
    return labels


def _blocks(model: Segmenter, tile: Tile, image: EncodableImage) -> tuple[NDArray, NDArray, float]:
    """The blocks' points, which are known, and how many planes span the width of a block."""
    spacing = voxel_size(tile.source, model.settings.spacing)
    # An animation's frames are pictures in their own right.
    depth = 0 if tile.source.metadata.durations else image.block * spacing[2] / spacing[0]
    return *model.encoding.blocks(image, tile.window, spacing), depth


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


def _merge_small_objects(labels: NDArray[np.int32], centers: NDArray, min_size: int) -> None:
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
