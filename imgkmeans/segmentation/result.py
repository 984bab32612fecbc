"""A label map, with what can be measured, drawn and saved from it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import cast
from imgkmeans.imaging.labels import paint
from imgkmeans.io.encoding import encode_labels, encode_memberships
from imgkmeans.io.files import Destination, choose_format, save
from imgkmeans.io.picture import YELLOW, Picture, ShownAsPicture, draw_boundaries
from imgkmeans.io.source import Source
from imgkmeans.io.tiles.api import open_image, write_tiles
from imgkmeans.io.tiles.image import Paint, Tile, TiledImage
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.assignment import assign, assign_halo, memberships, merge_small_objects
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.table import Table, Totals, measure, more_columns, region_table

Labeler = Callable[[Tile], NDArray[np.int32]]
"""Gives the labels of a tile's own pixels."""


class Segmentation(ShownAsPicture):
    """The result of `segment`, `superpixels` and `regions`.

    For `segment` on a Dask or Zarr array, per-pixel results are Dask arrays. The table, and a TIFF
    or Zarr file, are then made tile by tile; anything else needs all pixels, as `compute` does.

    Attributes
    ----------
    count : int
        The highest label. Under a shared model an image may lack some of them.
    thresholds : ndarray of shape (count - 1,) or None
        For classes of one band: the highest value of each class but the last, in the image's units.
    """

    def __init__(
        self,
        labels: NDArray[np.int32] | None,
        count: int,
        image: Source | TiledImage,
        *,
        spacing: Sequence[float] | None = None,
        model: Segmenter | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Without `labels`, the `model` labels each tile whenever it is needed."""
        self._image = open_image(image).snapshot()
        if labels is not None:
            self.labels = self._image.layout.restore_map(labels)
        self._spacing, self._model, self._progress = spacing, model, progress
        self._halo = assign_halo(model, self._image.shape) if model else 0
        self.count = int(count)
        self.thresholds = copy(model.thresholds) if model else None
        if model:
            self.centers = model.centers.copy()

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """Each pixel's label from 1, or 0 if it is left out, as ([depth,] height, width)."""
        return self._image.map(self._labeler, self._halo)

    @cached_property
    def centers(self) -> NDArray:
        """Each class's centre, or each region's mean, as (count, bands) in the image's units."""
        return self._means()

    @cached_property
    def memberships(self) -> NDArray[np.float32] | None:
        """Under a soft algorithm, each pixel's share in each class, along an added last axis."""
        if self._model is None or not self._model.rule.soft:
            return None
        return self._image.map(partial(memberships, self._model), self._halo)

    def compute(self, reason: str = "compute()") -> "Segmentation":
        """Return the result with all pixels in memory, if ``max_pixels`` allows."""
        if self._model and self._image.is_lazy:
            return apply_model(self._model, self._image.loaded(reason))
        return self

    def table(self, properties: Sequence[str] = ()) -> Table:
        """Measure each label.

        Parameters
        ----------
        properties : sequence of str
            Further properties of `skimage.measure.regionprops`, such as ``"perimeter"``.

        Returns
        -------
        dict of ndarray
            Columns with a row per label, ready for ``pandas.DataFrame``: ``label``, ``area``,
            ``centroid-*``, ``bbox-*`` and ``intensity_mean-*`` as ``regionprops_table`` gives
            them, ``fraction`` of the labelled pixels and, for colour, the mean ``color`` in hex.
            A class that the image lacks has area 0 and NaN for its means.
        """
        if not properties:
            return region_table(self._totals(), self._image.template.source, self._spacing)
        whole = self.compute("A table with further properties")
        names = [properties] if isinstance(properties, str) else properties
        more = more_columns(whole._source, whole.labels, self.count, names, self._spacing)
        return whole.table() | more

    def overlay(self, color: object = YELLOW, width: int | None = None) -> Picture:
        """Draw the boundaries on the image.

        Parameters
        ----------
        color : str or tuple
            The lines' colour.
        width : int, optional
            The lines' width in pixels. By default it grows with the image.

        Returns
        -------
        ndarray
            8-bit RGB, with a ``save(path)`` method. A volume is drawn plane by plane.
        """
        whole = self.compute("An overlay")
        return draw_boundaries(whole._source, whole.labels, color, width)

    def to_array(self) -> NDArray:
        """Paint each label with its mean colour, in the input's axes, order and dtype.

        Alpha, and pixels that were left out, stay as they are.
        """
        return self._image.map_picture(partial(_paint, self._labeler, self._means()), self._halo)

    def save(
        self,
        file: Destination,
        format: str | None = None,
        *,
        gray: bool = False,
        overwrite: bool = True,
    ) -> None:
        """Write the labels.

        Parameters
        ----------
        file : path or binary file
        format : {"png", "tif", "npy", "json"}, optional
            By default, the one that the suffix names. JSON holds COCO run-length masks. Labels
            that are a Dask array may also be saved as "zarr".
        gray : bool
            Write a plain grey PNG instead of a coloured one, which OpenCV would turn into colours.
        overwrite : bool
            Whether to replace a file that exists.
        """
        format = choose_format(file, format, "tiff") if self._image.is_lazy else format
        if format and self._image.streams(format):
            band = partial(_label_band, self._labeler, self.count)
            self._write_tiles(file, format, overwrite, band, nodata=0)
            return
        labels = self.compute(f"Saving as {format}, unlike tiff,").labels
        metadata = self._image.template.source.metadata
        save(file, lambda format: encode_labels(labels, format, metadata, gray), format, overwrite)

    def save_memberships(
        self, file: Destination, format: str | None = None, *, overwrite: bool = True
    ) -> None:
        """Write the `memberships` as a TIFF with a band per class, or as ``.npy``."""
        if self._model is None or not self._model.rule.soft:
            raise OptionError("These labels have no memberships; use a soft algorithm, like gmm.")
        format = choose_format(file, format, "tiff") if self._image.is_lazy else format
        if format and self._image.streams(format):
            bands = partial(memberships, self._model)
            self._write_tiles(file, format, overwrite, bands, color=False, nodata=np.nan)
            return
        shares = np.asarray(self.compute(f"Saving as {format}").memberships)
        metadata = self._image.template.source.metadata
        save(file, lambda to: encode_memberships(shares, to, metadata), format, overwrite, "tif")

    def __repr__(self) -> str:
        return f"Segmentation(count={self.count}, shape={self._image.layout.shape})"

    def _repr_png_(self) -> bytes | None:
        return None if self._image.is_lazy else super()._repr_png_()

    def _picture(self) -> NDArray:
        return np.asarray(self.overlay())

    @property
    def _source(self) -> Source:
        return self._image.load("This result").in_srgb()

    @property
    def _labeler(self) -> Labeler:
        if self._model and self._image.is_lazy:
            return partial(assign, self._model)
        return lambda tile: self.labels

    def _totals(self) -> Totals:
        """Labels in memory are measured afresh, since the caller may have edited them."""
        return self._cached_totals if self._image.is_lazy else self._measure()

    @cached_property
    def _cached_totals(self) -> Totals:
        return self._measure()

    def _measure(self) -> Totals:
        of_tile = partial(_measure_tile, self._labeler, self.count)
        return self._image.reduce(of_tile, Totals.merge, self._halo, self._progress)

    def _means(self) -> NDArray:
        return self._totals().means()

    def _write_tiles(
        self, file: Destination, format: str, overwrite: bool, values: Paint, **meaning: Any
    ) -> None:
        metadata = self._image.template.source.metadata._replace(profile=None)
        write = partial(write_tiles, file, format, self._image, values, metadata)
        write(halo=self._halo, progress=self._progress, overwrite=overwrite, **meaning)


def apply_model(
    model: Segmenter, image: TiledImage, progress: Progress | None = None
) -> Segmentation:
    """Label an image that is `as_read_by` the model: at once if it is in memory, else on demand."""
    options = model.settings
    if image.is_lazy:
        labels, later_progress = None, progress
    else:
        labels, later_progress = assign(model, image.template, progress), None
        if options.min_size > 1:
            merge_small_objects(labels, model.rule.centers, options.min_size)
    return Segmentation(
        labels, model.count, image, spacing=options.spacing, model=model, progress=later_progress
    )


def _measure_tile(labeler: Labeler, count: int, tile: Tile) -> Totals:
    return measure(tile.trimmed(), labeler(tile), count, [axis.start for axis in tile.place.own])


def _label_band(labeler: Labeler, count: int, tile: Tile) -> NDArray:
    return labeler(tile).astype(np.min_scalar_type(count))[..., None]


def _paint(labeler: Labeler, means: NDArray, tile: Tile) -> NDArray:
    """A copy of a tile's pixels, with each label's row of `means` in place of its own bands."""
    source, labels = tile.trimmed().in_srgb(), labeler(tile)
    values = source.pixels
    colors = np.zeros((len(means) + 1, values.shape[-1]), values.dtype)
    colors[1:, : means.shape[1]] = cast(np.nan_to_num(means), values.dtype)
    painted = paint(colors, labels).reshape(values.shape)
    numbers, rows = labels.reshape(-1), painted.reshape(labels.size, -1)
    if source.has_alpha:
        painted[..., -1] = values[..., -1]
    if not numbers.all():
        np.copyto(rows, values.reshape(rows.shape), where=numbers[:, None] == 0)
    return source.layout.restore_values(painted)
