"""An image made ready for quantizing: in sRGB, with missing pixels clear and a weight for each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from imgkmeans.errors import InputError, OptionError, check_number
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.imaging.window import Window
from imgkmeans.io.reading import ImageLike
from imgkmeans.io.source import Source
from imgkmeans.io.tiles.image import Tile, TiledImage
from imgkmeans.quantization.options import QuantizeOptions
from imgkmeans.quantization.palette import Palette, listed_colors

_LEAST_IMPORTANCE = 1e-6  # of the greatest: colours of no importance still get spare entries

Result = TypeVar("Result")


class PreparedTile(NamedTuple):
    """Colours to reduce, and how much each pixel counts.

    Attributes
    ----------
    source : Source
    pixels : ndarray of shape (depth, height, width, channels)
        sRGB, in which missing pixels (nodata, NaN) are clear.
    importance : ndarray of shape (depth, height, width) or None
        0 for pixels that are masked out.
    has_holes : bool
        Whether any pixel of the image is missing.
    window : Window
        Where the tile lies in the image.
    profile : bytes or None
        The colour profile that the pixels are in, if they were kept out of sRGB.
    """

    source: Source
    pixels: np.ndarray
    importance: np.ndarray | None
    has_holes: bool
    window: Window
    profile: bytes | None = None

    def show(self, colors: np.ndarray) -> np.ndarray:
        """Pixels or entries as they are shown: in sRGB, and beyond 0..1 if the gamut is wider."""
        if self.profile is None:
            return colors
        from imgkmeans.io.profiles import space_of, to_srgb

        shown = to_srgb(to_depth(colors, np.float32), self.profile)
        if space_of(self.profile) == "gray" and shown.shape[-1] > 2:
            shown[..., 1:3] = shown[..., :1]
        return shown


class Preparation(NamedTuple):
    """How tiles are prepared, by the options of `quantize` that have these names."""

    keep_profile: bool = False
    depth: int | None = None
    has_holes: bool = False  # a hole anywhere gives all tiles alpha
    matte: np.ndarray | None = None  # float RGB
    keeps_clear: bool = True  # whether clear pixels stay off the matte

    @classmethod
    def of(cls, options: QuantizeOptions, palette: Palette | None = None) -> "Preparation":
        """Read the options, for an image that is to be mapped to a given palette or not."""
        plain = cls(options.keep_profile, options.depth)
        if options.matte is None:
            return plain
        colors = to_depth(listed_colors(options.matte), np.float32)
        if len(colors) != 1 or colors[0, 3] < 1:
            raise OptionError('matte must be one opaque colour, such as "white" or "#f4f4f4".')
        keeps_clear = palette is None or not to_rgba(palette.entries)[:, 3].all()
        return plain._replace(matte=colors[0, :3], keeps_clear=keeps_clear)

    def prepare(self, tile: Tile, weights: ImageLike | None = None) -> PreparedTile:
        """Convert a tile's pixels, and weigh them."""
        source = tile.source.as_picture()
        if source.hidden is not None:
            source = replace(source.within(~source.hidden.max(axis=-1)), hidden=None)
        pixels = source.srgb(self.keep_profile)
        if self.matte is not None and pixels.shape[-1] % 2 == 0:
            pixels = _on_matte(pixels, self.matte, self.keeps_clear)
        if self.depth is not None:
            pixels = to_depth(pixels, f"u{self.depth // 8}")
        present = (source if source.mask is None else replace(source, mask=None)).valid
        has_holes = self.has_holes or present is not None
        if has_holes:
            pixels = _with_holes(pixels, present)
        importance = source.mask if weights is None else _importance(source, weights)
        window = Window.of(pixels.shape, tile.place.origin, tile.place.whole)
        pixels = np.ascontiguousarray(pixels)
        profile = source.metadata.profile if self.keep_profile else None
        return PreparedTile(source, pixels, importance, has_holes, window, profile)


class PreparedImage(NamedTuple):
    """An image whose tiles are prepared as they are worked on.

    Attributes
    ----------
    tiles : TiledImage
    preparation : Preparation
    template : PreparedTile
        The whole image if it is in memory, so that it is prepared only once; else its first pixel.
    """

    tiles: TiledImage
    preparation: Preparation
    template: PreparedTile

    @classmethod
    def of(
        cls, tiles: TiledImage, preparation: Preparation, weights: ImageLike | None = None
    ) -> "PreparedImage":
        """Only an image in memory takes `weights`."""
        return cls(tiles, preparation, preparation.prepare(tiles.template, weights))

    def on_tiles(self, function: Callable[[PreparedTile], Result]) -> Callable[[Tile], Result]:
        """Turn a function of prepared tiles into one that the methods of `tiles` take."""
        if self.tiles.is_lazy:
            return partial(_on_prepared, function, self.preparation)
        return lambda _: function(self.template)

    def with_holes(self) -> "PreparedImage":
        """Give all tiles of a lazy image alpha, once one of them is known to have clear pixels."""
        if not self.tiles.is_lazy:
            return self
        return self.of(self.tiles, self.preparation._replace(has_holes=True))


def _on_prepared(
    function: Callable[[PreparedTile], Result], preparation: Preparation, tile: Tile
) -> Result:
    return function(preparation.prepare(tile))


def has_content(source: Source) -> bool:
    """Whether there is anything to quantize: a valid pixel, or else a wholly clear picture."""
    source = source.as_picture()
    if source.valid is None or source.valid.any():
        return True
    return source.has_alpha and source.mask is None and not source.pixels[..., -1].any()


def animated(durations: ArrayLike, source: Source) -> Source:
    """The source's planes as the frames of an animation, each shown for so many milliseconds."""
    if not source.layout.has_depth:
        raise InputError(
            "durations need frames, and this is a single picture; give an animation, a stack, "
            "or an array of shape (frames, height, width, channels)."
        )
    given, frames = np.ravel(np.array(durations, object)), len(source.pixels)
    if len(given) not in (1, frames):
        raise OptionError(
            f"Give one duration, or one for each of the {frames:,} frames, not {len(given):,}."
        )
    times = tuple(check_number("durations", time, 1) for time in np.resize(given, frames))
    return replace(source, metadata=source.metadata._replace(durations=times, is_retimed=True))


def _on_matte(pixels: np.ndarray, matte: np.ndarray, keeps_clear: bool) -> np.ndarray:
    """Blend pixels that have alpha with a colour, as a browser would with its background."""
    is_gray = pixels.shape[-1] == 2 and matte.min() == matte.max()
    laid, full = pixels.copy() if is_gray else to_rgba(pixels), full_scale(pixels.dtype)
    for row in laid.reshape(-1, *laid.shape[2:]):
        soft = (row[:, -1] < full) & ((row[:, -1] > 0) | (not keeps_clear))
        colors = to_depth(row[soft], np.float32)
        ground = matte[: colors.shape[1] - 1]
        colors[:, :-1], colors[:, -1] = ground + (colors[:, :-1] - ground) * colors[:, -1:], 1
        row[soft] = to_depth(colors, row.dtype)
    return laid


def _with_holes(pixels: np.ndarray, present: np.ndarray | None) -> np.ndarray:
    channels = pixels.shape[-1]
    holed = np.full(
        (*pixels.shape[:3], channels + channels % 2), full_scale(pixels.dtype), pixels.dtype
    )
    holed[..., :channels] = pixels
    if present is not None:
        holed[..., -1] *= present
    return holed


def _importance(source: Source, weights: ImageLike) -> np.ndarray:
    """Weights with a mean of about 1, so that they still count pixels."""
    from imgkmeans.io.maps import load_map

    given = load_map(weights, source.layout, "weights")
    greatest = given.max()
    if not (given.min() >= 0 and 0 < greatest < np.inf):
        raise InputError("weights must be finite, not negative, and above 0 somewhere.")
    importance = np.divide(given, given.mean(dtype=float), out=np.empty(given.shape, np.float32))
    np.maximum(importance, _LEAST_IMPORTANCE * importance.max(), out=importance)
    return importance if source.mask is None else importance * source.mask
