"""A mask, with what can be cut out, measured and saved from it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError, OptionError, Size, check_integer, check_size
from imgkmeans.forks import cached_property
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.imaging.filters import border_pixels
from imgkmeans.imaging.framing import Framing
from imgkmeans.imaging.labels import count_labels, paint
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.encoding import encode_picture
from imgkmeans.io.files import Destination, save
from imgkmeans.io.formats import MASK_FORMATS, OUTLINE_FORMATS, check_format, check_tolerance
from imgkmeans.io.labels.encoding import check_names
from imgkmeans.io.labels.overlays import draw_boundaries, draw_fill
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.picture import Picture, ShownAsPicture
from imgkmeans.io.sizing import reframed_metadata
from imgkmeans.io.source import Snapshot, Source
from imgkmeans.masks.compositing import alpha_of, composite, cut_out, with_shadow
from imgkmeans.masks.doubts import Doubt
from imgkmeans.masks.matting import Matte, soft_edge
from imgkmeans.masks.objects.mixtures import Opacity
from imgkmeans.masks.objects.views import Box, widened
from imgkmeans.masks.options import Scene
from imgkmeans.segmentation.reporting.table import Table
from imgkmeans.segmentation.result import Segmentation, Unmix

_FAINT = 0.1  # pixels with less alpha are ignored when a subject is centred on a canvas


class Foreground(ShownAsPicture):
    """The result of `foreground`.

    Attributes
    ----------
    mask : bool ndarray of shape (height, width) or (frames, height, width)
        True for the foreground.
    doubt : str or None
        Why a person should look at the result: ``"empty"``, ``"nearly full"``,
        ``"little contrast"``, ``"no clear subject"`` or ``"unclear polarity"``.
    """

    def __init__(
        self,
        mask: NDArray,
        source: Source,
        scene: Scene,
        doubt: Doubt | None,
        spacing: Sequence[float] | None = None,
        split: Callable[[NDArray[np.bool_]], NDArray[np.int32]] | None = None,
        opacity: Opacity | None = None,
        stains: Unmix | None = None,
        names: str | Sequence[str] | None = None,
    ) -> None:
        self.mask = source.layout.restore_map(mask)
        self.doubt = doubt
        self._image = Snapshot(source)
        self._scene, self._spacing, self._split, self._opacity = scene, spacing, split, opacity
        self._stains, self._names = stains, check_names(names, 1, source.metadata.name)

    @cached_property
    def alpha(self) -> NDArray[np.float32]:
        """The mask with a soft edge, from 0 to 1, times the image's own alpha if it has any."""
        return alpha_of(self._source, self._frames, self._matte).reshape(self.mask.shape)

    @cached_property
    def objects(self) -> Segmentation:
        """The separate objects, labelled from 1. Touching cells are split."""
        if self._split:
            return self._labeled(self._split(self._frames))
        return self._labeled(find_components(self._frames, diagonal=True).paint())

    def table(self, properties: Sequence[str] = ()) -> Table:
        """Measure each of the `objects`, as `Segmentation.table` does."""
        return self.objects.table(properties)

    def largest(self) -> "Foreground":
        """Keep only the largest connected component of each frame."""
        mask = np.empty_like(self._frames)
        for plane, kept in zip(self._frames, mask, strict=True):
            found = find_components(plane, diagonal=True)
            chosen = np.arange(len(found.sizes)) == (found.sizes * found.values).argmax()
            found.paint(chosen & found.values, out=kept)
        return self._with_mask(mask)

    def inverted(self) -> "Foreground":
        """Swap foreground and background."""
        opacity = None if self._opacity is None else ~self._opacity
        details = self.doubt, self._spacing, None, opacity, self._stains, self._names
        return Foreground(~self._frames, self._source, "object", *details)

    def bounds(self, padding: int = 0) -> tuple[int, int, int, int] | None:
        """The foreground's (left, top, right, bottom), padded within the image; None if empty."""
        padding = check_integer("padding", padding, 0)
        if not self.mask.any():
            return None
        rows, columns = widened(bounding_box(self._frames.max(0)), padding, self.mask.shape[-2:])
        return columns.start, rows.start, columns.stop, rows.stop

    def cutout(
        self,
        fill: object = None,
        *,
        crop: int | None = None,
        size: Size | None = None,
        shadow: bool = False,
    ) -> Picture:
        """Lift the foreground off its background, whose colour is taken out of the soft edge.

        Parameters
        ----------
        fill : str or tuple, optional
            A colour for the new background.
        crop : int, optional
            Cut the picture to the foreground's `bounds`, with this many pixels of padding.
        size : int or (int, int), optional
            Then shrink it, so that its longer side is at most this. A width and a height are a
            canvas, with the foreground in its middle, as large as a margin of `crop` allows.
        shadow : bool
            Keep the shadow that the foreground casts on a plain backdrop, as translucent black.

        Returns
        -------
        ndarray
            RGBA, or RGB with a fill, at the image's depth, with a ``save(path)`` method.
        """
        picture = cut_out(self._source, self.alpha.reshape(self._frames.shape), self._matte)
        framing = self._framing(crop, size)
        if shadow:
            visible = self._source.visible
            shown = np.ones_like(self._frames) if visible is None else visible
            parts = picture, to_rgba(self._source.srgb())[..., :3], self._frames, shown
            picture = np.stack([with_shadow(*frame, framing) for frame in zip(*parts, strict=True)])
        picture = framing.resample(picture, has_alpha=True)
        metadata = reframed_metadata(self._image.unchecked.metadata, framing)
        if fill is not None:
            picture = composite(picture, opaque_color(fill))
        return Picture.of(picture if self.mask.ndim == 3 else picture[0], metadata)

    def overlay(
        self, color: object = None, width: int | None = None, *, fill: bool | None = None
    ) -> Picture:
        """Draw the outline on the image, also between cells, as `Segmentation.overlay` does."""
        labels = self.objects.labels if self._scene == "cells" else self.mask
        if fill:
            return draw_fill(self._source, labels)
        return draw_boundaries(self._source, labels, color, width)

    def save(
        self,
        file: Destination,
        format: str | None = None,
        *,
        crop: int | None = None,
        size: Size | None = None,
        tolerance: float = 0,
        overwrite: bool = True,
    ) -> None:
        """Write the mask, as 255 for foreground and 0 for background.

        Parameters
        ----------
        file : path or binary file
        format : {"png", "tif", "webp", "bmp", "npy", "json", "geojson", "svg"}, optional
            By default, the one that the suffix names. The last three are as for
            `Segmentation.save`, with the label 1 for the foreground, or a label for each cell.
        crop, size : optional
            As for `cutout`.
        tolerance : float
            As for `Segmentation.save`.
        overwrite : bool
            Whether an existing file may be replaced.
        """
        save(file, lambda format: self._encode(format, crop, size, tolerance), format, overwrite)

    def __repr__(self) -> str:
        doubt = f", doubt={self.doubt!r}" if self.doubt else ""
        return f"Foreground(shape={self.mask.shape}, share={self.mask.mean():.3f}{doubt})"

    @property
    def _source(self) -> Source:
        return self._image.checked()

    @property
    def _frames(self) -> NDArray[np.bool_]:
        return self.mask.reshape(self._image.unchecked.pixels.shape[:-1])

    @cached_property
    def _matte(self) -> Matte:
        return soft_edge(self._source, self._frames, self._opacity, self._scene == "document")

    def _with_mask(self, mask: NDArray[np.bool_]) -> "Foreground":
        details = self._spacing, self._split, self._opacity, self._stains, self._names
        return Foreground(mask, self._source, self._scene, self.doubt, *details)

    def _with_objects(self, labels: NDArray[np.int32]) -> "Foreground":
        found = self._with_mask(labels > 0)
        found.objects = self._labeled(labels)
        return found

    def _labeled(self, labels: NDArray[np.int32], category: str = "object") -> Segmentation:
        category = "cell" if self._scene == "cells" else category
        details: dict[str, Any] = {"spacing": self._spacing, "stains": self._stains}
        objects = Segmentation(labels, labels.max(), self._source, category=category, **details)
        objects.names = self._names
        return objects

    def _filtered(
        self, min_size: int, within: Box | None, signs: NDArray[np.int8] | None
    ) -> "Foreground":
        """Without the objects that are small or touch the sides of a box, unless hinted at."""
        labels = self.objects.labels.reshape(self._frames.shape)
        kept = count_labels(labels, self.objects.count + 1) >= min_size
        if within:
            kept[border_pixels(np.moveaxis(labels[:, *within], 0, -1))] = False
        if signs is not None:
            kept[labels[signs > 0]] = True
        kept[0] = False
        return self._with_objects(paint((kept.cumsum() * kept).astype(np.int32), labels))

    def _framing(self, padding: int | None, size: Size | None) -> Framing:
        height, width = self.mask.shape[-2:]
        size, whole = None if size is None else check_size(size), (0, 0, width, height)
        if not isinstance(size, tuple):
            return Framing.filling(
                whole if padding is None else self.bounds(padding) or whole, size
            )
        shown = (self.alpha.reshape(self._frames.shape) > _FAINT).max(0)
        rows, columns = bounding_box(shown if shown.any() else ~shown)
        box = columns.start, rows.start, columns.stop, rows.stop
        return Framing.around(box, size, check_integer("crop", padding or 0, 0))

    def _sized_mask(self, size: Size | None, crop: int | None = None) -> tuple[NDArray, Metadata]:
        frames, metadata = self._frames, self._image.unchecked.metadata
        if size is not None or crop is not None:
            framing = self._framing(crop, size)
            frames, metadata = framing.resample_mask(frames), reframed_metadata(metadata, framing)
        return frames if self.mask.ndim == 3 else frames[0], metadata

    def _encode(
        self, format: str, crop: int | None, size: Size | None, tolerance: float
    ) -> bytes | Iterator[bytes]:
        check_format(format, MASK_FORMATS, "a mask")
        tolerance = check_tolerance(tolerance, format)
        if format not in OUTLINE_FORMATS:
            mask, metadata = self._sized_mask(size, crop)
            return encode_picture(mask, format, metadata)
        if size is not None:
            raise OptionError("Outlines are in the image's own pixels; leave out size.")
        if crop is not None and format != "svg":
            raise OptionError("COCO and GeoJSON describe the whole image; leave out crop.")
        if self._scene == "cells":
            shapes = self.objects
        else:
            shapes = self._labeled(self._frames.astype(np.int32), "foreground")
        return shapes._encode(format, tolerance, box=None if crop is None else self.bounds(crop))

    def _picture(self) -> NDArray:
        return np.asarray(self.overlay())


def opaque_color(color: object) -> NDArray:
    """A colour's red, green and blue, if it is one opaque colour."""
    from imgkmeans.io.palettes.notation import parse_colors

    try:
        colors = parse_colors([color])
    except InputError as error:
        raise OptionError(str(error)) from None
    if colors.shape != (1, 3):
        raise OptionError(
            f"fill must be one opaque colour, such as 'white', not {color!r}; a cut-out (--cutout) "
            "without a fill is transparent."
        )
    return colors[0]
