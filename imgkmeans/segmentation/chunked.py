"""`segment`, tile by tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.forks import cached_property
from imgkmeans.io.files import Destination, choose_format
from imgkmeans.io.picture import Picture
from imgkmeans.io.source import Source, no_pixels
from imgkmeans.io.tiles import TILED_FORMATS
from imgkmeans.io.tiles.api import open_image
from imgkmeans.io.tiles.arrays import write_zarr
from imgkmeans.io.tiles.dispatch import take_reading
from imgkmeans.io.tiles.image import Tile, TiledImage
from imgkmeans.io.tiles.tiff import write_tiff
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.assigning import (
    apply,
    as_read_by,
    assign,
    assign_halo,
    at_depth_of,
    memberships,
)
from imgkmeans.segmentation.fitting import fit
from imgkmeans.segmentation.options import Settings
from imgkmeans.segmentation.result import Segmentation, paint_labels
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.summary import Summary, merge, summarize, summary_halo
from imgkmeans.segmentation.table import Table, Totals, measure, region_table


def segment(
    in_memory: Callable[..., Segmentation], image: Any, *classes: Any, **options: Any
) -> Segmentation:
    """Fit on all tiles, unless a model is given, and leave the labelling for when it is needed."""
    chunks = open_image(image, **take_reading(options))
    model, progress = options.pop("model", None), options.pop("progress", None)
    if model is not None:
        model = model if isinstance(model, Segmenter) else Segmenter.load(model)
        model.settings.refuse_changes(*classes, **options)
    settings = model.settings if model else Settings.of(*classes, **options)
    if settings.min_size > 1:
        source = chunks.load("min_size")
        return in_memory(source, *classes, model=model, progress=progress, **options)
    if model:
        chunks.require_pixels(partial(_shows_pixels, model))
        return LazySegmentation(chunks, _at_whole_depth(chunks, model), progress)
    summary = summarize_chunks(chunks, settings, progress=progress)
    if not len(summary.sample.values):
        raise no_pixels(chunks.template.source.metadata.name)
    return LazySegmentation(chunks, fit(summary, settings), progress)


def summarize_chunks(
    chunks: TiledImage, settings: Settings, number: int = 0, progress: Progress | None = None
) -> Summary:
    """The summary that the whole image would give."""
    return chunks.reduce(
        partial(_summary, settings, number), merge, summary_halo(settings), progress
    )


class LazySegmentation(Segmentation):
    """The classes of an image in chunks: its per-pixel results are Dask arrays.

    A TIFF or Zarr file, and the table, are made tile by tile. Anything else first needs `compute`.
    """

    def __init__(self, chunks: TiledImage, model: Segmenter, progress: Progress | None) -> None:
        self.count, self.thresholds, self._centers = model.count, model.thresholds, model.centers
        self._chunks, self._model, self._progress = chunks, model, progress
        self._halo = assign_halo(model, chunks.shape)

    @cached_property
    def labels(self) -> Any:
        return self._lazily(_labels)

    @cached_property
    def memberships(self) -> Any:
        return self._lazily(_shares) if self._model.rule.soft else None

    def compute(self, reason: str = "compute()") -> Segmentation:
        """The ordinary result, with all pixels in memory, if the pixel limit allows."""
        return apply(self._model, self._chunks.load(reason))

    def table(self, properties: Sequence[str] = ()) -> Table:
        if properties:
            return self.compute("A table with further properties").table(properties)
        corner = as_read_by(self._model, self._chunks.template.source)
        return region_table(self._totals, corner, self._model.settings.spacing)

    def overlay(self, *arguments: Any, **options: Any) -> Picture:
        return self.compute("An overlay").overlay(*arguments, **options)

    def to_array(self) -> Any:
        means = self._totals.mean(self._totals.values)
        return self._chunks.map_picture(partial(_painted, means, self._model), self._halo)

    def save(
        self, file: Destination, format: str | None = None, *, overwrite: bool = True, **style: Any
    ) -> None:
        format = choose_format(file, format, "tiff")
        if format in TILED_FORMATS:
            self._write(file, format, overwrite, _narrow_labels, nodata=0)
        else:
            whole = self.compute(f"Saving as {format}, unlike tiff,")
            whole.save(file, format, overwrite=overwrite, **style)

    def save_memberships(
        self, file: Destination, format: str | None = None, *, overwrite: bool = True
    ) -> None:
        format = choose_format(file, format, "tiff")
        if format in TILED_FORMATS and self._model.rule.soft:
            self._write(file, format, overwrite, _shares, color=False, nodata=np.nan)
        else:
            self.compute(f"Saving as {format}").save_memberships(file, format, overwrite=overwrite)

    def __repr__(self) -> str:
        return f"LazySegmentation(count={self.count}, shape={self._chunks.layout.shape})"

    def _repr_png_(self) -> None:
        return None

    @cached_property
    def _totals(self) -> Totals:
        measure_tile = partial(_totals, self._model)
        return self._chunks.reduce(measure_tile, Totals.merge, self._halo, self._progress)

    def _lazily(self, values: Callable[[Segmenter, Tile], NDArray]) -> Any:
        return self._chunks.map(partial(values, self._model), self._halo)

    def _write(
        self, file: Destination, format: str, overwrite: bool, values: Callable, **meaning: Any
    ) -> None:
        work = self._chunks, partial(values, self._model), self._halo, self._progress, overwrite
        if format == "zarr":
            write_zarr(file, *work)
        else:
            metadata = self._chunks.template.source.metadata._replace(profile=None)
            write_tiff(file, *work, metadata, **meaning)


def _at_whole_depth(chunks: TiledImage, model: Segmenter) -> Segmenter:
    """Whether floats are a picture's depends on their range, which no one tile may decide."""
    corner = chunks.template.source
    if corner.pixels.dtype.kind != "f" or model.white is None or corner.pixels.dtype == model.dtype:
        return at_depth_of(model, corner)
    ends = chunks.reduce(_ends, lambda first, second: np.fmax(first, second)) * [-1, 1]
    pixels = np.repeat(ends.astype(corner.pixels.dtype), corner.pixels.shape[-1])
    return at_depth_of(model, replace(corner, pixels=pixels.reshape(1, 1, 2, -1), mask=None))


def _shows_pixels(model: Segmenter, source: Source) -> bool:
    visible = as_read_by(model, source).visible
    return visible is None or bool(visible.any())


def _ends(tile: Tile) -> NDArray:
    """The lowest value, negated, and the highest."""
    pixels, visible = tile.source.pixels, tile.source.visible
    values = pixels if visible is None else pixels[visible]
    return np.array([-values.min(initial=0), values.max(initial=0)])


def _summary(settings: Settings, number: int, tile: Tile) -> Summary:
    place = tile.place
    return summarize(tile.source, settings, place.origin, place.whole, place.inner, number)


def _labels(model: Segmenter, tile: Tile) -> NDArray[np.int32]:
    return tile.trim(assign(model, tile.source, tile.place.origin, tile.place.whole))


def _narrow_labels(model: Segmenter, tile: Tile) -> NDArray:
    return _labels(model, tile).astype(np.min_scalar_type(model.count))[..., None]


def _shares(model: Segmenter, tile: Tile) -> NDArray[np.float32]:
    return tile.trim(memberships(model, tile.source, tile.place.origin, tile.place.whole))


def _totals(model: Segmenter, tile: Tile) -> Totals:
    corner = [axis.start for axis in tile.place.own]
    return measure(as_read_by(model, tile.trimmed()), _labels(model, tile), model.count, corner)


def _painted(means: NDArray, model: Segmenter, tile: Tile) -> NDArray:
    source = as_read_by(model, tile.trimmed())
    painted = source.layout.restore_values(paint_labels(source, _labels(model, tile), means))
    return painted.reshape(*tile.place.shape, -1)
