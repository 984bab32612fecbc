"""Feature maps for your own clustering: build some, add yours, `stack` them, call `kmeans`.

Each map is float32 with the image's spatial shape and a last axis of features, and holds NaN
where a pixel is left out.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imgkmeans.core.dataset import Dataset
from imgkmeans.core.sampling import moments_of
from imgkmeans.errors import InputError, OptionError, check_choice, check_number
from imgkmeans.features.blocks import block_size, block_texture
from imgkmeans.features.encoding import Coloring
from imgkmeans.features.position import coordinates, voxel_size
from imgkmeans.imaging import color
from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.resizing import enlarge
from imgkmeans.imaging.window import Window
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.source import Source, as_real_array
from imgkmeans.runtime import map_blocks
from imgkmeans.runtime.lanes import WIDTH

ColorFeatures = Literal["oklab", "lab", "rgb", "hsv"]

_BLOCK_VALUES = 1 << 16  # few enough for a block to be transposed within the cache


@with_read_options
def intensity(image: ImageLike, **reading: Any) -> NDArray[np.float32]:
    """One feature in the image's units: its grey value, its luma, or the mean of its bands.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
    """
    source = load(image, **reading)
    return _as_map([color.to_gray(source.pixels, source.band_count, source.kind == "rgb")], source)


@with_read_options
def colors(image: ImageLike, space: ColorFeatures = "oklab", **reading: Any) -> NDArray[np.float32]:
    """Three colour coordinates.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
    space : {"oklab", "lab", "rgb", "hsv"}
        Lightness runs to 1 in Oklab and to 100 in CIELAB, and RGB runs to 1. HSV gives value, then
        saturation times the cosine and the sine of the hue, so that the two ends of red meet.
    """
    check_choice("space", space, ColorFeatures)
    source = load(image, **reading).as_picture()
    pixels = source.srgb()
    if space != "hsv":
        return _as_map(color.to_space(pixels, color.SPACES[space]), source)
    rows = pixels.reshape(-1, pixels.shape[-1])[:, [0, 1, 2] if pixels.shape[-1] > 2 else [0, 0, 0]]
    coloring = Coloring(np.zeros(3), np.full(3, 1 / full_scale(pixels.dtype)), space)
    return _as_map(coloring.encode(rows), source)


@with_read_options
def bands(image: ImageLike, **reading: Any) -> NDArray[np.float32]:
    """Every channel, none taken for alpha, standardised to mean 0 and variance 1.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
    """
    source = replace(load(image, **reading), has_alpha=False)
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    known = None if source.visible is None else source.visible.reshape(-1)
    means, variances = _moments(rows, known)
    standard = np.empty(rows.shape, np.float32)
    _rescale(rows, means, 1 / np.sqrt(np.where(variances > 0, variances, 1)), standard)
    return _left_out(standard, source)


@with_read_options
def positions(
    image: ImageLike, spacing: Sequence[float] | None = None, **reading: Any
) -> NDArray[np.float32]:
    """A coordinate per axis, from the image's middle, with variances that add up to 1.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
    spacing : sequence of float, optional
        The size of a pixel along each axis. By default the file's, or equal.
    """
    source = load(image, **reading)
    places = coordinates(Window.of(source.pixels.shape), voxel_size(source, spacing))
    grids = np.broadcast_arrays(*np.ix_(*[place[:-WIDTH] for place in places]))
    return _as_map(grids[-len(source.layout.shape) :], source)


@with_read_options
def texture(image: ImageLike, **reading: Any) -> NDArray[np.float32]:
    """Four measures of local grain, in the image's units.

    They are the mean differences between pixels 1 apart across, 1 down, 3 across and 3 down.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
    """
    source = load(image, **reading)
    shape, block = source.pixels.shape[1:3], block_size(source.pixels.shape[:3])
    grids = block_texture(source.pixels, source.band_count, source.visible, block)
    planes = [[enlarge(grid, block, shape) for grid in shift] for shift in grids.astype(np.float32)]
    return _as_map([np.array(frames) for frames in planes], source)


def stack(*maps: ArrayLike, weights: Sequence[float] | None = None) -> NDArray[np.float32]:
    """Join feature maps, each centred and scaled to a total variance of its weight squared.

    Parameters
    ----------
    *maps : array
        The first is (..., features). Others may lack that last axis, as a depth map does.
    weights : sequence of float, optional
        One for each map; by default all are 1.

    Returns
    -------
    ndarray of shape (..., features)
        NaN throughout where any map is not finite. The rest, as rows, suit `kmeans`.
    """
    arrays = [as_real_array(values, "a feature map") for values in maps]
    weights = [1.0] * len(arrays) if weights is None else weights
    if not arrays or np.shape(weights) != (len(arrays),):
        raise OptionError("Give at least one feature map, and one weight for each or none.")
    if not all(array.size for array in arrays):
        raise InputError("A feature map is empty; give at least one feature for each pixel.")
    shape = arrays[0].shape[:-1]
    if not shape or any(shape not in (array.shape, array.shape[:-1]) for array in arrays):
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise InputError(f"Feature maps of shapes {shapes} differ; make all from one image.")
    groups = [array.reshape(prod(shape), -1) for array in arrays]
    known = np.ones(prod(shape), bool)
    for group in groups:
        known[np.flatnonzero(~np.isfinite(group)) // group.shape[1]] = False
    ends = np.cumsum([group.shape[1] for group in groups])
    stacked = np.empty((len(known), ends[-1]), np.float32)
    for group, weight, part in zip(groups, weights, np.hsplit(stacked, ends[:-1]), strict=True):
        means, variances = _moments(group, None if known.all() else known)
        scale = check_number("A weight", weight, 0) / (np.sqrt(variances.sum()) or 1)
        _rescale(group, means, np.full_like(means, scale), part)
    stacked[np.flatnonzero(~known)] = np.nan
    return stacked.reshape(*shape, -1)


def _moments(rows: NDArray, known: NDArray | None) -> tuple[NDArray, NDArray]:
    """The mean and the variance of each feature over the known rows."""
    rows = rows if known is None else rows.compress(known, axis=0)
    if not len(rows):
        return np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    return moments_of(Dataset(rows, np.promote_types(rows.dtype, np.float32)))[1:]


def _rescale(rows: NDArray, means: NDArray, scales: NDArray, out: NDArray[np.float32]) -> None:
    def rescale_block(at: slice) -> None:
        columns = rows[at].T.astype(float, order="C")
        with np.errstate(invalid="ignore", over="ignore"):  # in rows that are left out
            columns -= means[:, None]
            columns *= scales[:, None]
            out[at] = columns.T

    map_blocks(rescale_block, len(rows), 1 + _BLOCK_VALUES // rows.shape[1])


def _as_map(features: Sequence[NDArray] | NDArray, source: Source) -> NDArray[np.float32]:
    planes = [feature.reshape(source.layout.shape) for feature in features]
    return _left_out(np.stack(planes, -1, dtype=np.float32, casting="unsafe"), source)


def _left_out(features: NDArray[np.float32], source: Source) -> NDArray[np.float32]:
    """The features in the image's shape, with NaN for the pixels that are left out."""
    features = features.reshape(*source.layout.shape, -1)
    if (visible := source.require_pixels().visible) is not None:
        features[~source.layout.restore_map(visible)] = np.nan
    return features
