"""Labelling an image, or a tile of one, with fitted classes."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import from_columns
from imgkmeans.errors import InputError
from imgkmeans.features.encoding import PreparedImage, encode_rows
from imgkmeans.features.grid import block_size
from imgkmeans.features.position import voxel_size
from imgkmeans.imaging.window import Shape, Window
from imgkmeans.io.ranges import value_range
from imgkmeans.io.source import Source
from imgkmeans.runtime import Progress, lanes, map_blocks
from imgkmeans.segmentation.labeling import absorb_small, label_by_thresholds, label_pixels
from imgkmeans.segmentation.result import Segmentation
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.smoothing import REACHES, Classes, vote_on_cells
from imgkmeans.segmentation.summary import summary_halo
from imgkmeans.segmentation.view import View, as_measured, view_of, white_of

_MEMBERSHIP_PIXELS = 1 << 16


def apply(model: Segmenter, source: Source, progress: Progress | None = None) -> Segmentation:
    """Segment a whole image."""
    source = as_read_by(model, source).require_pixels()
    model = at_depth_of(model, source)
    labels = assign(model, source, progress=progress)
    if model.settings.min_size > 1:
        absorb_small(labels, model.rule.centers, model.settings.min_size)
    return Segmentation(
        labels,
        model.count,
        source,
        spacing=model.settings.spacing,
        centers=model.centers.copy(),
        thresholds=None if model.thresholds is None else model.thresholds.copy(),
        memberships=partial(memberships, model) if model.rule.soft else None,
    )


def assign_halo(model: Segmenter, whole: Shape) -> int:
    """The overlap with which `assign` gives a tile the same labels as the whole image."""
    votes = (sum(REACHES) + 2) * block_size(whole) if model.smooth else 0
    return lanes.padded(votes + summary_halo(model.settings))


def assign(
    model: Segmenter,
    source: Source,
    origin: Shape = (0, 0, 0),
    whole: Shape | None = None,
    progress: Progress | None = None,
) -> NDArray[np.int32]:
    """Label, but for `min_size`, an image or a tile that lies at `origin` in the `whole`.

    A tile's rows and columns start at multiples of 16.
    """
    model = at_depth_of(model, source)
    view = _view(model, source)
    if model.thresholds is not None and not model.smooth:
        return label_by_thresholds(view.pixels[..., 0], view.visible, model.thresholds)
    window = Window.of(view.pixels.shape, origin, whole)
    spacing = voxel_size(source, model.settings.spacing)
    scene, cells = _scene(model, source, view, window), None
    classes = Classes(*model.rule.compiled(np.dtype(np.float32)), model.count)
    if model.smooth:
        # An animation's frames are pictures in their own right.
        depth = 0 if source.metadata.durations else scene.block * spacing[2] / spacing[0]
        points, known = model.encoding.blocks(scene, window, spacing)
        cells = vote_on_cells(points, known, classes, model.scatter, model.smooth, depth)
    return label_pixels(scene, classes, cells, model.smooth * model.scatter, progress)


def memberships(
    model: Segmenter, source: Source, origin: Shape = (0, 0, 0), whole: Shape | None = None
) -> NDArray[np.float32]:
    """Under a soft rule, each pixel's share in each class before smoothing; NaN if left out."""
    view = _view(model, source)
    depth, height, width, _ = view.pixels.shape
    window = Window.of(view.pixels.shape, origin, whole)
    scene = _scene(at_depth_of(model, source), source, view, window)
    shares = np.empty((depth * height, width, model.count), np.float32)

    def share_rows(rows: slice) -> None:
        points = encode_rows(scene, rows)
        shown = True if view.visible is None else scene.visible[rows].reshape(-1)
        found = model.rule.memberships(from_columns(np.where(shown, points, 0)))
        shares[rows] = np.where(shown, found, np.nan).T.reshape(-1, width, model.count)

    map_blocks(share_rows, len(shares), 1 + _MEMBERSHIP_PIXELS // width)
    return shares.reshape(depth, height, width, model.count)


def as_read_by(model: Segmenter, source: Source) -> Source:
    """The image as the model reads it, which is also how its labels are to be measured."""
    if source.nodata is None and model.settings.nodata is not None:
        source = replace(source, nodata=model.settings.nodata)
    all_bands = source.pixels.shape[-1] == model.encoding.bands and not model.settings.bands
    if source.has_alpha and all_bands:
        source = replace(source, has_alpha=False)
    elif not all_bands and not model.settings.bands:
        source = source.as_picture()
    return as_measured(source, model.settings)


def at_depth_of(model: Segmenter, source: Source) -> Segmenter:
    """The same classes in the image's units, if it is a picture saved at another depth."""
    dtype = source.pixels.dtype
    if model.white is None or dtype == model.dtype:
        return model
    lows, highs = value_range(source)
    white = white_of(dtype, lows.min(), highs.max()) or model.white
    gain = white / model.white
    encoding, centers = model.encoding.rescaled(gain), model.centers * gain
    return replace(model, encoding=encoding, centers=centers, dtype=dtype.name, white=white)


def _view(model: Segmenter, source: Source) -> View:
    view, bands = view_of(as_read_by(model, source), model.settings), model.encoding.bands
    if model.is_color and view.bands == 1:
        return view.as_color()
    if view.is_color and bands == 1:
        return view.as_intensity()
    if view.bands != bands:
        raise InputError(
            f"The model was fitted on {bands} bands but {source.metadata.name} has "
            f"{view.bands}; fit one on images of this kind."
        )
    return view


def _scene(model: Segmenter, source: Source, view: View, window: Window) -> PreparedImage:
    if model.encoding.axes and model.encoding.axes != 2 + (window.whole[0] > 1):
        raise InputError(
            f"The model has positions along {model.encoding.axes} axes, unlike "
            f"{source.metadata.name}; fit one on images of this kind, or with spatial=0."
        )
    spacing = voxel_size(source, model.settings.spacing)
    return model.encoding.prepare(view.pixels, view.visible, window, spacing)
