"""An image as a fitted model takes it: in its bands, at its depth, and with its nodata."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.encoding import EncodableImage
from imgkmeans.features.position import voxel_size
from imgkmeans.io.ranges import value_range
from imgkmeans.io.source import Source
from imgkmeans.io.tiles.image import Tile, TiledImage
from imgkmeans.segmentation.bands import Bands, as_measured, select_bands, white_of
from imgkmeans.segmentation.segmenter import Segmenter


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


def at_depth_of(model: Segmenter, image: TiledImage) -> Segmenter:
    """The same classes in the image's units, if it is a picture saved at another depth."""
    dtype = image.template.source.pixels.dtype
    if model.white is None or dtype == model.dtype:
        return model
    # Whether floats are a picture's depends on their range, which no one tile may decide.
    ends = np.concatenate(list(image.each(_value_range))) if dtype.kind == "f" else np.zeros(1)
    white = white_of(dtype, ends.min(), ends.max()) or model.white
    gain = white / model.white
    encoding, centers = model.encoding.rescaled(gain), model.centers * gain
    return replace(model, encoding=encoding, centers=centers, dtype=dtype.name, white=white)


def prepare(model: Segmenter, tile: Tile) -> EncodableImage:
    """The model's bands of a tile that is `as_read_by` it, ready to be encoded."""
    source, window = tile.source, tile.window
    selected = bands_for(model, source)
    if model.encoding.axes and model.encoding.axes != 2 + (window.whole[0] > 1):
        raise InputError(
            f"The model has positions along {model.encoding.axes} axes, unlike "
            f"{source.metadata.name}; fit one on images of this kind, or with spatial=0."
        )
    spacing = voxel_size(source, model.settings.spacing)
    return model.encoding.prepare(selected.pixels, selected.visible, window, spacing)


def bands_for(model: Segmenter, source: Source) -> Bands:
    selected, bands = select_bands(source, model.settings), model.encoding.bands
    if model.is_color and selected.size == 1:
        return selected.as_color()
    if selected.is_color and bands == 1:
        return selected.as_intensity()
    if selected.size != bands:
        raise InputError(
            f"The model was fitted on {bands} bands but {source.metadata.name} has "
            f"{selected.size}; fit one on images of this kind."
        )
    return selected


def _value_range(tile: Tile) -> NDArray:
    return np.concatenate(value_range(tile.source))
