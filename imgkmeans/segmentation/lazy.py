"""The classes of an image that is read tile by tile, and labelled whenever they are needed."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imgkmeans.forks import cached_property
from imgkmeans.io.files import Destination, choose_format
from imgkmeans.io.formats import check_tolerance
from imgkmeans.io.labels.encoding import MEMBERSHIP_MEANING, label_meaning
from imgkmeans.io.source import Snapshot, Source
from imgkmeans.io.tiles import TILED_FORMATS
from imgkmeans.io.tiles.api import write_tiles
from imgkmeans.io.tiles.image import Paint, Tile, TiledImage, TileValues
from imgkmeans.segmentation.assignment import assign, assign_halo, memberships
from imgkmeans.segmentation.reporting.painting import (
    as_input,
    paint_means,
    stored_pixels,
    tiff_meaning,
)
from imgkmeans.segmentation.reporting.table import Totals, measure
from imgkmeans.segmentation.result import Segmentation
from imgkmeans.segmentation.segmenter import Segmenter


class LazySegmentation(Segmentation):
    """A `Segmentation` that holds a model and an image that is `read_by` it, but no labels."""

    _model: Segmenter

    def __init__(self, model: Segmenter, image: TiledImage) -> None:
        self._image, self._model, self._snapshot = image, model, Snapshot(image.template.source)
        self._spacing, self._category = model.settings.spacing, None
        self._halo = assign_halo(model, image.shape)
        self.count, self.thresholds = model.count, copy(model.thresholds)

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """A Dask array."""
        return self._image.map(partial(assign, self._model), self._halo)

    def _in_memory(self, purpose: str) -> Segmentation:
        whole = self._image.loaded(purpose).template
        labels = assign(self._model, whole)
        return Segmentation(
            labels, self.count, whole.source, spacing=self._spacing, model=self._model
        )

    def to_array(self) -> NDArray:
        return self._image.map_picture(self._painter(as_input), self._halo)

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
        format = choose_format(file, format, "tiff")
        check_tolerance(tolerance, format)
        write = partial(self._write_tiles, file, format, overwrite)
        if format not in TILED_FORMATS:
            super().save(
                file, format, gray=gray, tolerance=tolerance, paint=paint, overwrite=overwrite
            )
        elif paint:
            write(self._painter(stored_pixels), tiff_meaning(self._image.template.source))
        else:
            write(partial(_label_band, self._model), label_meaning(self.count, gray))

    def save_memberships(
        self, file: Destination, format: str | None = None, *, overwrite: bool = True
    ) -> None:
        format = choose_format(file, format, "tiff")
        if self._model.rule.soft and format in TILED_FORMATS:
            shares = partial(memberships, self._model)
            self._write_tiles(file, format, overwrite, shares, MEMBERSHIP_MEANING)
        else:
            super().save_memberships(file, format, overwrite=overwrite)

    def _repr_png_(self) -> None:
        return None

    def _totals(self) -> Totals:
        return self._measured

    @cached_property
    def _measured(self) -> Totals:
        of_tile = partial(_measure_tile, self._model)
        return self._image.reduce(of_tile, Totals.merge, self._halo)

    def _painter(self, to_array: Callable[[Source], NDArray]) -> Paint:
        return partial(_paint_tile, self._model, self._means(), to_array)

    def _write_tiles(
        self, file: Destination, format: str, overwrite: bool, paint: Paint, meaning: dict
    ) -> None:
        values = TileValues(self._image, paint, meaning, self._halo)
        metadata = self._image.template.source.metadata._replace(profile=None)
        write_tiles(file, format, values, metadata, overwrite)


def _measure_tile(model: Segmenter, tile: Tile) -> Totals:
    origin = [axis.start for axis in tile.place.own]
    return measure(tile.trimmed(), assign(model, tile), model.count, origin)


def _label_band(model: Segmenter, tile: Tile) -> NDArray:
    return assign(model, tile).astype(np.min_scalar_type(model.count))[..., None]


def _paint_tile(
    model: Segmenter, means: NDArray, to_array: Callable[[Source], NDArray], tile: Tile
) -> NDArray:
    return to_array(paint_means(tile.trimmed(), assign(model, tile), means))
