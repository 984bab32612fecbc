"""Which of an image's channels are classified, and in what units: for a fit, or by a model."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.position import voxel_size
from imgkmeans.imaging.color import to_gray
from imgkmeans.imaging.depth import full_scale
from imgkmeans.io.ranges import value_range
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.io.tiles.image import Tile, TiledImage
from imgkmeans.segmentation.options import COLOR_SPACES, SegmentSettings

if TYPE_CHECKING:
    from imgkmeans.features.encoding import EncodableImage
    from imgkmeans.segmentation.segmenter import Segmenter

# Fainter pixels get no class: they can hardly be seen, and rounding has shifted their colours.
LEAST_OPACITY = 0.1


class Bands(NamedTuple):
    """Pixels whose first `size` channels are used: red, green and blue if `is_color`."""

    pixels: NDArray
    size: int
    is_color: bool
    visible: NDArray[np.bool_] | None

    def as_color(self) -> "Bands":
        """Repeat one band as red, green and blue."""
        return Bands(np.repeat(self.pixels[..., :1], 3, -1), 3, True, self.visible)

    def as_intensity(self) -> "Bands":
        """The luma of colour, or the mean of other bands."""
        if self.size == 1:
            return self
        gray = to_gray(self.pixels, self.size, self.is_color)
        return Bands(gray[..., None], 1, False, self.visible)


def as_measured(source: Source, settings: SegmentSettings) -> Source:
    """The image in the numbers that are compared: sRGB for colour, else the stored ones.

    If the options use the last channel as a band, it stops being alpha. Missing values count only
    in the bands that are used.
    """
    if settings.bands is None and settings.space in COLOR_SPACES:
        source = source.as_picture()
    elif settings.bands and max(settings.bands) < source.pixels.shape[-1]:
        chosen = tuple(settings.bands)
        source = source if source.chosen == chosen else replace(source, chosen=chosen)
    if source.metadata.profile is not None:
        is_color = settings.space == "auto" and source.kind == "rgb" and settings.bands is None
        if is_color or settings.space in COLOR_SPACES:
            source = source.in_srgb()
        else:
            source = replace(source, metadata=source.metadata._replace(profile=None))
    last = source.pixels.shape[-1] - 1
    if source.has_alpha and (settings.space == "raw" or last in (settings.bands or ())):
        return replace(source, has_alpha=False)
    return source


def without_faint_pixels(image: TiledImage) -> TiledImage:
    """Leave out the nearly transparent pixels of an image that is `as_measured`.

    If no pixel is even half opaque, all are kept: alpha is then probably on a smaller scale than
    the colours, such as 0 and 1, or 8 bits in a 16-bit file.
    """
    first = image.template
    if first.source.has_alpha and (_has_opaque(first) or any(image.each(_has_opaque))):
        return image.converted(_without_faint)
    return image


def _has_opaque(tile: Tile) -> bool:
    return bool((tile.source.pixels[..., -1] > tile.source.white / 2).any())


def _without_faint(source: Source) -> Source:
    is_faint = source.pixels[..., -1] < LEAST_OPACITY * source.white
    return source.within(~is_faint) if is_faint.any() else source


def select_bands(source: Source, settings: SegmentSettings) -> Bands:
    """Select the channels that the options ask for, from an image that is `as_measured`."""
    pixels, name, space = source.pixels, source.metadata.name, settings.space
    bands, is_color = source.band_count, source.kind == "rgb"
    if settings.bands is not None:
        if max(settings.bands) >= bands:
            raise InputError(
                f"There is no band {max(settings.bands)} in {name}; its bands are 0 to {bands - 1}."
            )
        pixels, bands, is_color = pixels.take(settings.bands, -1), len(settings.bands), False
    if space in COLOR_SPACES and bands > 1:
        if bands != 3 and (source.color_channels != 3 or settings.bands is not None):
            raise InputError(
                f"The {bands} bands of {name} are not colour; pick red, green and blue with "
                f"bands, or use space='raw' instead of {space!r}."
            )
        bands, is_color = 3, True
    selected = Bands(pixels, bands, is_color and space != "raw", source.visible)
    return selected.as_intensity() if space == "intensity" else selected


def white_of(dtype: np.dtype, values: NDArray) -> int | None:
    """The value of white if these values from an image of a dtype are a picture's, else None.

    Pictures at different depths are scaled to the same white. Measurements are never scaled.
    """
    if dtype.kind == "f":
        return 1 if ((values >= -OVERSHOOT) & (values <= 1 + OVERSHOOT)).all() else None
    return full_scale(dtype) if dtype.kind == "u" and dtype.itemsize <= 2 else None


def read_by(model: "Segmenter", image: TiledImage) -> tuple[TiledImage, "Segmenter"]:
    """The image as the model reads it, and the model in the image's units.

    The units change if the image is a picture at another depth, such as 16 bits instead of 8.
    """
    image = without_faint_pixels(image.converted(partial(_as_read_by, model)))
    dtype = image.template.source.pixels.dtype
    if model.white is None or dtype == model.dtype:
        return image, model
    # Floats are a picture if they lie in 0..1, which only all the tiles together can show.
    ends = np.concatenate(list(image.each(_value_range))) if dtype.kind == "f" else np.zeros(1)
    white = white_of(dtype, ends) or model.white
    gain = white / model.white
    encoding, centers = model.encoding.rescaled(gain), model.centers * gain
    return image, replace(model, encoding=encoding, centers=centers, dtype=dtype, white=white)


def _as_read_by(model: "Segmenter", source: Source) -> Source:
    if source.nodata is None and model.settings.nodata is not None:
        source = replace(source, nodata=model.settings.nodata)
    all_bands = source.pixels.shape[-1] == model.encoding.bands and not model.settings.bands
    if source.has_alpha and all_bands:
        source = replace(source, has_alpha=False)
    elif not all_bands and not model.settings.bands:
        source = source.as_picture()
    return as_measured(source, model.settings)


def prepare(model: "Segmenter", tile: Tile) -> "EncodableImage":
    """The model's bands of a tile that is `read_by` it, ready to be encoded."""
    source, window = tile.source, tile.window
    selected = bands_for(model, source)
    if model.encoding.axes and model.encoding.axes != 2 + (window.whole[0] > 1):
        raise InputError(
            f"The model has positions along {model.encoding.axes} axes, unlike "
            f"{source.metadata.name}; fit one on images of this kind, or with spatial=0."
        )
    spacing = voxel_size(source, model.settings.spacing)
    return model.encoding.prepare(selected.pixels, selected.visible, window, spacing)


def bands_for(model: "Segmenter", source: Source) -> Bands:
    """The model's bands of an image, converted between grey and colour if need be."""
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
