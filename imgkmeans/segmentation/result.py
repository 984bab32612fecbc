"""A label map, with what can be measured, drawn and saved from it."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError, OptionError, check_integer, check_number
from imgkmeans.forks import cached_property
from imgkmeans.imaging.labels import paint
from imgkmeans.io.files import Destination, choose_format, save
from imgkmeans.io.formats import (
    LABEL_FORMATS,
    PAINTED_FORMATS,
    VECTOR_FORMATS,
    check_flat,
    check_format,
    check_tolerance,
)
from imgkmeans.io.labels.encoding import Legend, check_names, encode_labels, encode_memberships
from imgkmeans.io.labels.overlays import draw_boundaries, draw_fill, is_fine_grained
from imgkmeans.io.maps import load_map
from imgkmeans.io.picture import Picture, ShownAsPicture
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.source import Snapshot, Source
from imgkmeans.io.tiles.image import TiledImage
from imgkmeans.segmentation.reporting import painting, table
from imgkmeans.segmentation.reporting.table import Table, Totals

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from imgkmeans.imaging.outlines.rings import Polygon
    from imgkmeans.io.vectors.svg import ViewBox
    from imgkmeans.segmentation.segmenter import Segmenter

Unmix = Callable[[Source], Source]
"""Gives the amounts of an image's stains, as named bands that are measured beside its own."""

# How far the highest label may exceed the count of pixels. Even an unused one takes a table's row.
_MOST_SPARE_LABELS = 1 << 20


class Segmentation(ShownAsPicture):
    """The result of `segment`, `superpixels` and `regions`.

    For `segment` on a Dask or Zarr array, per-pixel results are Dask arrays. The table, and a TIFF
    or Zarr file, are then made tile by tile; anything else needs all pixels, as `compute` does.

    Attributes
    ----------
    labels : int32 ndarray of shape ([depth,] height, width)
        Each pixel's label from 1, or 0 if it is left out.
    count : int
        The highest label. Under a shared model an image may lack some of them.
    thresholds : ndarray of shape (count - 1,) or None
        For classes of one band: the highest value of each class but the last, in the image's units.
    """

    _names: tuple[str, ...] | None = None
    _unmix: Unmix | None = None

    def __init__(
        self,
        labels: NDArray[np.int32],
        count: int,
        image: Source,
        *,
        spacing: Sequence[float] | None = None,
        model: "Segmenter | None" = None,
        category: str | None = None,
        stains: Unmix | None = None,
    ) -> None:
        self._snapshot, self._unmix = Snapshot(image), stains
        self._image = TiledImage(self._snapshot.unchecked)
        self._spacing, self._model, self._category = spacing, model, category
        self.labels, self.count = self._image.layout.restore_map(labels), int(count)
        self.thresholds = copy(model.thresholds) if model else None

    @classmethod
    @with_read_options
    def from_labels(
        cls,
        labels: ImageLike,
        image: ImageLike,
        *,
        category: str | None = None,
        **reading: Any,
    ) -> "Segmentation":
        """Take labels that were made elsewhere, to measure, draw and save them.

        Parameters
        ----------
        labels : array-like or image
            A whole number per pixel, 0 for none. An indexed image gives its indices.
        image : path, binary file, Pillow image or array-like
            What they label. Its georeferencing or pixel size carries over.
        category : str, optional
            If each label is one thing, such as a ``"cell"``, the word for them. They then share a
            COCO category and an SVG layer.

        Returns
        -------
        Segmentation

        Raises
        ------
        InputError
            If the labels have another shape than the image, or are not whole numbers from 0.

        Examples
        --------
        >>> ik.Segmentation.from_labels([[1, 1, 2]], [[10, 20, 90]]).centers
        array([[15.],
               [90.]])
        """
        if category is not None and not (isinstance(category, str) and category.isprintable()):
            raise OptionError(f"category must be a word such as 'cell', not {category!r}.")
        source = load(image, **reading)
        numbers = _checked_labels(load_map(labels, source.layout, "labels"))
        count = int(numbers.max())
        if source.visible is not None:
            numbers *= source.visible
        return cls(numbers, count, source, category=category)

    @property
    def names(self) -> tuple[str, ...] | None:
        """Each class's name in tables, COCO, GeoJSON and SVG. Set it to a list to name them.

        Objects of one category are one class.
        """
        return self._names

    @names.setter
    def names(self, names: str | Sequence[str] | None) -> None:
        image = self._snapshot.unchecked.metadata.name
        self._names = check_names(names, 1 if self._category else self.count, image)

    @property
    def model(self) -> "Segmenter | None":
        """For `segment`, the classes that were fitted or given. They can label other images."""
        return self._model

    @cached_property
    def centers(self) -> NDArray:
        """Each class's centre, or each region's mean, as (count, bands) in the image's units."""
        return self._model.centers.copy() if self._model else self._means()

    @cached_property
    def memberships(self) -> NDArray[np.float32] | None:
        """Under a soft algorithm, each pixel's share in each class, along an added last axis."""
        if self._model is None or not self._model.rule.soft:
            return None
        from imgkmeans.segmentation.assignment import assign_halo, memberships

        halo = assign_halo(self._model, self._image.shape)
        self._snapshot.checked()
        return self._image.map(partial(memberships, self._model), halo)

    def compute(self) -> "Segmentation":
        """Return the result with all pixels in memory, if ``max_pixels`` allows."""
        whole = self._in_memory("compute()")
        whole._names = self._names
        return whole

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
            A calibrated or georeferenced file adds ``physical_area`` with its ``area_unit``, and
            the centroid as ``physical_centroid-*`` or as ``map_x`` and ``map_y``.
            A class that the image lacks has area 0 and NaN for its means. With `names` there is
            a ``name``. A band's columns end in its name, if the file gives one, or else its number.
        """
        asked = [str(name) for name in np.ravel(() if properties is None else properties)]
        whole = self._in_memory("A table with further properties") if asked else self
        totals = whole._totals()
        columns = table.region_table(totals, self._snapshot.unchecked, self._spacing)
        if self.names:
            columns = {
                "label": columns["label"],
                "name": np.resize(self.names, self.count),
            } | columns
        if stains := self._stains():
            amounts = table.sum_labels(stains, self.labels, totals.extents.pixels).means()
            columns |= table.band_columns("intensity_mean", amounts, stains)
        if asked:
            measure = partial(table.more_columns, whole.labels, self.count, self._spacing)
            columns |= measure(whole._source, asked)
            if stains and (of_values := table.value_properties(asked)):
                columns |= measure(stains, of_values)
        return columns

    def polygons(self, tolerance: float = 0) -> "list[Polygon]":
        """Outline each connected component of each label. Pixels connect through their sides.

        Parameters
        ----------
        tolerance : float
            How many pixels a border may move to save points. At 0 it follows the pixels' edges.
            Neighbours still share their borders exactly, and every polygon stays valid.

        Returns
        -------
        list of Polygon
            In reading order. Each has a ``label``, a ``shell`` and a list of ``holes``: closed
            rings of pixel corners as (x, y). ``shapely.geometry.shape`` takes one as it is.

        Raises
        ------
        InputError
            If the image is a volume or an animation.

        Examples
        --------
        >>> ik.Segmentation.from_labels([[0, 1]], [[0, 9]]).polygons()[0].shell.tolist()
        [[1, 0], [2, 0], [2, 1], [1, 1], [1, 0]]
        """
        from imgkmeans.imaging.outlines.rings import trace_outlines

        tolerance = check_number("tolerance", tolerance, 0)
        return trace_outlines(self._flat("polygons()")[1], tolerance).polygons()

    def annotations(
        self, tolerance: float = 0, *, min_size: int = 10, category: str | None = None
    ) -> dict[str, list]:
        """This image's part of a COCO data set, as ``--coco`` collects it.

        Parameters
        ----------
        tolerance : float
            As for `polygons`. It gives polygons instead of run lengths.
        min_size : int
            Leave out specks of fewer pixels, from which a network learns nothing.
        category : str, optional
            As for `from_labels`.

        Returns
        -------
        dict
            The image's ``shape``, its ``categories``, and ``annotations`` that lack only their ids:
            one for each object of a category, or else for each connected component of a class.
        """
        from imgkmeans.segmentation.reporting.vectors import to_annotations

        legend = Legend(self.count, category) if category else self._legend
        limits = check_number("tolerance", tolerance, 0), check_integer("min_size", min_size, 0)
        return to_annotations(self._flat("A COCO data set")[1], legend, *limits)

    def adjacency(self) -> "csr_array":
        """How long a border each two labels share: the region adjacency graph.

        Returns
        -------
        scipy.sparse.csr_array of shape (count, count)
            Symmetric counts of pixel sides, or in a volume of faces. As in `centers` and the
            table, row 0 is label 1.

        Examples
        --------
        >>> ik.Segmentation.from_labels([[1, 2], [1, 2]], [[0, 9], [0, 9]]).adjacency().toarray()
        array([[0, 2],
               [2, 0]])
        """
        from imgkmeans.segmentation.partitions.adjacency import border_lengths

        return border_lengths(self._in_memory("adjacency()")._labels_in_range(), self.count)

    def overlay(
        self, color: object = None, width: int | None = None, *, fill: bool | None = None
    ) -> Picture:
        """Draw the labels on the image, as boundaries or as a translucent fill.

        Parameters
        ----------
        color : str or tuple, optional
            The lines' colour; yellow by default.
        width : int, optional
            The lines' width in pixels. By default it grows with the image.
        fill : bool, optional
            Whether to fill each label with its own colour instead. By default that is done where
            classes are too fine-grained for lines, unless a colour or a width is given.

        Returns
        -------
        ndarray
            8-bit RGB, with a ``save(path)`` method. A volume is drawn plane by plane.
        """
        whole = self._in_memory("An overlay")
        if fill is None and color is None and width is None:
            fill = is_fine_grained(whole.labels, self.count)
        if fill:
            return draw_fill(whole._source, whole._labels_in_range())
        return draw_boundaries(whole._source, whole.labels, color, width)

    def preview(self) -> Picture:
        """A sheet of the image, its labels in their mean colours and as an `overlay`, and a strip.

        The strip has each mean colour by its share. A volume is shown by its middle plane.
        """
        from imgkmeans.io.previews import draw_sheet, fitted

        whole = self._in_memory("A preview")
        source, labels = whole._source, whole._labels_in_range()
        colors, pixels = painting.shown_means(source, labels, self.count)
        pictures = {
            "before": to_rgb8(source),
            f"mean colours of {self.count:,} labels": paint(colors, labels),
            "overlay": draw_fill(source, labels),
        }
        stacks = {text: each.reshape(*self._image.shape, 3) for text, each in pictures.items()}
        panels = {text: fitted(stack[len(stack) // 2]) for text, stack in stacks.items()}
        shown = np.s_[min(1, self.count) :]  # without label 0, unless there is no other
        return draw_sheet(panels, colors[shown], pixels[shown] / max(1, pixels[shown].sum()))

    def to_array(self) -> NDArray:
        """Paint each label with its mean colour, in the input's axes, order and dtype.

        Alpha, and pixels that were left out, stay as they are.
        """
        return painting.as_input(self._painted())

    def save(
        self,
        file: Destination,
        format: str | None = None,
        *,
        gray: bool = False,
        tolerance: float = 0,
        paint: bool = False,
        overwrite: bool = True,
    ) -> None:
        """Write the labels.

        Parameters
        ----------
        file : path or binary file
        format : {"png", "tif", "npy", "json", "geojson", "svg"}, optional
            By default, the one that the suffix names. JSON is a COCO data set. GeoJSON has the
            `polygons`, in WGS 84 if the image is georeferenced, and SVG has a layer per label in
            its mean colour. Labels that are a Dask array may also be saved as "zarr".
        gray : bool
            Write plain grey values without colours, which OpenCV would give for a PNG's labels.
        tolerance : float
            As for `polygons`. It gives COCO polygons instead of run lengths, and SVG curves.
        paint : bool
            Write the picture in mean colours instead, as `to_array` gives it. It may also be
            "jpeg", "webp" or "bmp".
        overwrite : bool
            Whether to replace a file that exists.
        """
        format = choose_format(file, format)
        tolerance = check_tolerance(tolerance, format)
        save(file, lambda to: self._encode(to, tolerance, gray, paint), format, overwrite)

    def save_memberships(
        self, file: Destination, format: str | None = None, *, overwrite: bool = True
    ) -> None:
        """Write the `memberships` as a TIFF with a band per class, or as ``.npy``."""
        if self._model is None or not self._model.rule.soft:
            raise OptionError("These labels have no memberships; use a soft algorithm, like gmm.")
        shares = np.asarray(self._in_memory(f"Saving as {format}").memberships)
        metadata = self._snapshot.unchecked.metadata
        save(file, lambda to: encode_memberships(shares, to, metadata), format, overwrite, "tif")

    def __repr__(self) -> str:
        return f"Segmentation(count={self.count}, shape={self._image.layout.shape})"

    def _picture(self) -> NDArray:
        return np.asarray(self.overlay())

    def _in_memory(self, purpose: str) -> "Segmentation":
        """The result with all its pixels. If they are too many, the error names the purpose."""
        return self

    @property
    def _legend(self) -> Legend:
        return Legend(self.count, self._category, self.names)

    @property
    def _source(self) -> Source:
        return self._snapshot.checked().in_srgb()

    def _encode(
        self,
        format: str,
        tolerance: float,
        gray: bool = False,
        paint: bool = False,
        box: "ViewBox | None" = None,
    ) -> bytes | Iterator[bytes]:
        if paint:
            check_format(format, PAINTED_FORMATS, "a painted picture")
        else:
            check_format(format, LABEL_FORMATS, "labels")
        if format in VECTOR_FORMATS:
            from imgkmeans.segmentation.reporting.vectors import to_geojson, to_svg

            if format == "svg":
                return to_svg(*self._flat("SVG"), self._legend, tolerance, box)
            return to_geojson(*self._flat("GeoJSON"), self._legend, tolerance, self._stains())
        whole = self._in_memory(f"Saving as {format}, unlike tiff,")
        labels, metadata = whole.labels, self._snapshot.unchecked.metadata
        if paint:
            return painting.encode_painted(whole._painted(), format)
        if format == "json":
            from imgkmeans.io.vectors import coco

            planes = labels.reshape(-1, *labels.shape[-2:])
            return coco.encode(planes, metadata, self._legend, tolerance)
        return encode_labels(labels, format, metadata, gray)

    def _stains(self) -> Source | None:
        return self._unmix(self._source) if self._unmix else None

    def _painted(self) -> Source:
        """An image in memory, in its labels' mean colours."""
        return painting.paint_means(self._source, self.labels, self._means())

    def _flat(self, purpose: str) -> tuple[Source, NDArray[np.int32]]:
        """The image and its (height, width) labels, for what cannot take a volume or tiles."""
        check_flat(self._image.layout.shape, purpose)
        whole = self._in_memory(purpose)
        return whole._source, whole._labels_in_range().reshape(self._image.shape[1:])

    def _labels_in_range(self) -> NDArray[np.int32]:
        """The labels, checked again since the caller may have edited them."""
        labels = np.ascontiguousarray(self.labels, np.int32)
        if labels.view(np.uint32).max() > self.count:  # as unsigned, a negative label is huge
            raise table.out_of_range(self.count)
        return labels

    def _totals(self) -> Totals:
        """Labels are measured afresh, since the caller may have edited them."""
        return table.measure(self._source, self.labels, self.count)

    def _means(self) -> NDArray:
        return self._totals().sums.means()


def _checked_labels(values: NDArray) -> NDArray[np.int32]:
    """A copy of the caller's labels."""
    lowest, highest = values.min(), values.max()
    if lowest < 0 or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
        raise InputError("labels must be whole numbers from 0; use 0 for pixels that have none.")
    if highest > min(values.size + _MOST_SPARE_LABELS, np.iinfo(np.int32).max):
        raise InputError(
            f"labels run to {highest:,} in only {values.size:,} pixels; number them without gaps, "
            "as skimage.segmentation.relabel_sequential does."
        )
    return values.astype(np.int32)
