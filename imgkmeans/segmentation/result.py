"""A label map, with what can be measured, drawn and saved from it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import cast
from imgkmeans.imaging.labels import paint
from imgkmeans.io.picture import YELLOW, Picture, ShownAsPicture, draw_boundaries
from imgkmeans.io.source import Snapshot, Source
from imgkmeans.segmentation.table import Table, measure, more_columns, region_table

if TYPE_CHECKING:
    from imgkmeans.io.files import Destination


class Segmentation(ShownAsPicture):
    """The result of `segment`, `superpixels` and `regions`.

    Attributes
    ----------
    labels : int32 ndarray of shape (height, width) or (depth, height, width)
        Each pixel's label, from 1; 0 marks pixels left out.
    count : int
        The highest label. Under a shared model an image may lack some of them.
    thresholds : ndarray of shape (count - 1,) or None
        For classes of one band: the highest value of each class but the last, in the image's units.
    """

    def __init__(
        self,
        labels: NDArray[np.int32],
        count: int,
        source: Source,
        *,
        spacing: Sequence[float] | None = None,
        centers: NDArray | None = None,
        thresholds: NDArray | None = None,
        memberships: Callable[[Source], NDArray] | None = None,
    ) -> None:
        self.labels = source.layout.restore_map(labels)
        self.count = int(count)
        self.thresholds = thresholds
        self._image = Snapshot(source)
        self._spacing = spacing
        self._centers = centers
        self._find_memberships = memberships

    @property
    def centers(self) -> NDArray:
        """Each class's centre, or each region's mean, as (count, bands) in the image's units."""
        if self._centers is None:
            self._centers = self._means()
        return self._centers

    @cached_property
    def memberships(self) -> NDArray[np.float32] | None:
        """Under a soft algorithm, each pixel's share in each class, along an added last axis."""
        if self._find_memberships is None:
            return None
        shares = self._find_memberships(self._image.checked())
        return shares.reshape(*self.labels.shape, self.count)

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
        source = self._source
        table = region_table(measure(source, self.labels, self.count), source, self._spacing)
        if not properties:
            return table
        names = [properties] if isinstance(properties, str) else properties
        return table | more_columns(source, self.labels, self.count, names, self._spacing)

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
        return draw_boundaries(self._source, self.labels, color, width)

    def to_array(self) -> NDArray:
        """Paint each label with its mean colour, in the input's axes, order and dtype.

        Alpha, and pixels that were left out, stay as they are.
        """
        source = self._source
        return source.layout.restore_values(paint_labels(source, self.labels, self._means()))

    def save(
        self,
        file: "Destination",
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
            By default, the one that the suffix names. JSON holds COCO run-length masks.
        gray : bool
            Write a plain grey PNG instead of a coloured one, which OpenCV would turn into colours.
        overwrite : bool
            Whether to replace a file that exists.
        """
        from imgkmeans.io.encoding import encode_labels
        from imgkmeans.io.files import save

        metadata = self._image.unchecked.metadata
        save(
            file,
            lambda format: encode_labels(self.labels, format, metadata, gray),
            format,
            overwrite,
        )

    def save_memberships(
        self, file: "Destination", format: str | None = None, *, overwrite: bool = True
    ) -> None:
        """Write the `memberships` as a TIFF with a band per class, or as ``.npy``."""
        from imgkmeans.io.encoding import encode_memberships
        from imgkmeans.io.files import save

        shares, metadata = self.memberships, self._image.unchecked.metadata
        if shares is None:
            raise OptionError("These labels have no memberships; use a soft algorithm, like gmm.")
        save(
            file,
            lambda format: encode_memberships(shares, format, metadata),
            format,
            overwrite,
            "tif",
        )

    def __repr__(self) -> str:
        return f"Segmentation(count={self.count}, shape={self.labels.shape})"

    @property
    def _source(self) -> Source:
        return self._image.checked().in_srgb()

    def _means(self) -> NDArray:
        totals = measure(self._source, self.labels, self.count)
        return totals.mean(totals.values)

    def _picture(self) -> NDArray:
        return np.asarray(self.overlay())


def paint_labels(source: Source, labels: NDArray, means: NDArray) -> NDArray:
    """A copy of the pixels, with each label's row of `means` in place of its own bands."""
    values = source.pixels
    colors = np.zeros((len(means) + 1, values.shape[-1]), values.dtype)
    colors[1:, : means.shape[1]] = cast(np.nan_to_num(means), values.dtype)
    painted = paint(colors, labels).reshape(values.shape)
    numbers, rows = labels.reshape(-1), painted.reshape(labels.size, -1)
    if source.has_alpha:
        painted[..., -1] = values[..., -1]
    if not numbers.all():
        np.copyto(rows, values.reshape(rows.shape), where=numbers[:, None] == 0)
    return painted
