"""`quantize`, tile by tile."""

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import full_scale, to_rgba
from imgkmeans.imaging.labels import paint
from imgkmeans.io.encoding import carried, has_gray_profile, narrowed
from imgkmeans.io.files import Destination, choose_format
from imgkmeans.io.tiles.api import open_image
from imgkmeans.io.tiles.arrays import write_zarr
from imgkmeans.io.tiles.dispatch import take_reading
from imgkmeans.io.tiles.image import Tile, TiledImage
from imgkmeans.io.tiles.tiff import write_tiff
from imgkmeans.quantization.appearance import CLEAR, opacity
from imgkmeans.quantization.histogram import Histogram
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.palette import Palette
from imgkmeans.quantization.pipeline import Pipeline
from imgkmeans.quantization.prepared import PreparedImage, has_content
from imgkmeans.quantization.result import Quantized
from imgkmeans.quantization.summary import ColorSummary
from imgkmeans.runtime import Progress

if TYPE_CHECKING:
    from PIL.Image import Image

    from imgkmeans.io.picture import Picture
    from imgkmeans.quantization.difference import Difference

_NEED_ALL_PIXELS = "weights", "max_error", "max_bytes"
_ORDERED_DITHERS = "bayer", "blue-noise"


def quantize(
    in_memory: Callable[..., Quantized], image: Any, *colors: Any, **options: Any
) -> Quantized:
    """Fit on all tiles, and leave the mapping for when it is needed."""
    chunks = open_image(image, **take_reading(options))
    others = *_NEED_ALL_PIXELS, "format", "progress"
    pipeline = Pipeline.checked(*colors, **{n: options[n] for n in options if n not in others})
    obstacles = [name for name in _NEED_ALL_PIXELS if options.get(name) is not None]
    if pipeline.dither not in (None, *_ORDERED_DITHERS):
        obstacles.append("Error diffusion, unlike blue-noise dithering,")
    if obstacles:
        return in_memory(chunks.load(obstacles[0]), *colors, **options)

    chunks.require_pixels(has_content)
    summaries: list[ColorSummary] = []

    def summarize(sample_scale: float) -> ColorSummary:
        summaries.append(summarize_chunks(pipeline, chunks, sample_scale, options.get("progress")))
        return summaries[-1]

    if pipeline.palette is None:
        mapper, histogram = pipeline.fit(summarize)
    else:
        mapper, histogram = (
            pipeline.given_mapper(summarize(1).opacities.histogram),
            summaries[0].histogram(),
        )
    has_holes = CLEAR in opacity(summaries[0].opacities.histogram.colors)
    fitted = _Fitted(
        pipeline, mapper, histogram if pipeline.dither else None, has_holes, options.get("format")
    )
    return LazyQuantized(chunks, fitted, options.get("progress"))


def summarize_chunks(
    pipeline: Pipeline,
    chunks: TiledImage,
    sample_scale: float = 1,
    progress: Progress | None = None,
) -> ColorSummary:
    """The summary that the whole image would give."""
    return chunks.reduce(partial(_summary, pipeline, sample_scale), ColorSummary.merge, 0, progress)


def _summary(pipeline: Pipeline, sample_scale: float, tile: Tile) -> ColorSummary:
    prepared = pipeline.prepared(tile.source)
    return pipeline.summarize(prepared, sample_scale, tile.place.origin, tile.place.whole)


class _Fitted(NamedTuple):
    """All that a worker needs to map a tile, and the things that it may be asked to make of it."""

    pipeline: Pipeline
    mapper: Mapper
    histogram: Histogram | None
    has_holes: bool
    format: str | None

    def result(self, prepared: PreparedImage) -> Quantized:
        indices = self.pipeline.assign(prepared, self.mapper, self.histogram)
        return Quantized(
            indices, self.mapper.entries, prepared, self.pipeline.keep_profile, format=self.format
        )

    def of_tile(self, tile: Tile) -> Quantized:
        prepared = self.pipeline.prepared(tile.source)
        if self.has_holes and prepared.pixels.shape[-1] % 2:  # holes elsewhere give all tiles alpha
            opaque = np.full_like(prepared.pixels[..., :1], full_scale(prepared.pixels.dtype))
            prepared = prepared._replace(pixels=np.concatenate([prepared.pixels, opaque], axis=-1))
        return self.result(prepared._replace(has_holes=self.has_holes))

    def indices(self, tile: Tile) -> NDArray:
        return self.of_tile(tile).indices.reshape(tile.place.shape)

    def counts(self, tile: Tile) -> NDArray[np.int64]:
        result = self.of_tile(tile)
        return np.rint(result.palette.shares * result.indices.size).astype(np.int64)

    def picture(self, tile: Tile) -> NDArray:
        return self.of_tile(tile).to_array().reshape(*tile.place.shape, -1)

    def looked_up(self, table: NDArray, tile: Tile) -> NDArray:
        return paint(table, self.indices(tile))


class _Uncounted(Palette):
    """A palette whose shares cost a pass over the image, and so wait until they are asked for."""

    def __init__(self, entries: NDArray, count: Callable[[], NDArray]) -> None:
        super().__init__(entries)
        del self.shares
        self._count = count

    @cached_property
    def shares(self) -> NDArray:
        return Palette(self.entries, self._count()).shares


class LazyQuantized(Quantized):
    """The palette of an image in chunks: its per-pixel results are Dask arrays.

    A TIFF or Zarr file, and the palette's shares, are made tile by tile. Anything else first needs
    `compute`.
    """

    def __init__(self, chunks: TiledImage, fitted: _Fitted, progress: Progress | None) -> None:
        self.durations = None
        self._chunks, self._fitted, self._progress = chunks, fitted, progress

    @cached_property
    def indices(self) -> Any:
        return self._chunks.map(self._fitted.indices)

    @cached_property
    def palette(self) -> Palette:
        count = partial(self._chunks.reduce, self._fitted.counts, operator.add, 0, self._progress)
        return _Uncounted(self._fitted.mapper.entries, count)

    def compute(self, reason: str = "compute()") -> Quantized:
        """The ordinary result, with all pixels in memory, if the pixel limit allows."""
        return self._fitted.result(self._fitted.pipeline.prepared(self._chunks.load(reason)))

    def to_array(self) -> Any:
        return self._chunks.map_picture(self._fitted.picture)

    def to_pil(self) -> "Image":
        return self.compute("A Pillow image").to_pil()

    def to_bytes(self, format: str | None = None) -> bytes:
        format = format or self._fitted.format
        return self.compute(
            f"Encoding {format or 'png'} in memory, unlike saving as tiff,"
        ).to_bytes(format)

    def save(self, file: Destination, format: str | None = None, *, overwrite: bool = True) -> None:
        format, chunks = choose_format(file, format, self._fitted.format or "tiff"), self._chunks
        entries = self._fitted.of_tile(chunks.template)._shown_entries()
        colors = partial(self._fitted.looked_up, entries)
        if format == "zarr":
            write_zarr(file, chunks, colors, 0, self._progress, overwrite)
        elif format == "tiff":
            keep_profile, meaning = self._fitted.pipeline.keep_profile, {}
            metadata = carried(chunks.template.source.metadata, format, keep_profile)
            rgba = narrowed(to_rgba(entries))
            is_plain = rgba.dtype == np.uint8 and rgba[:, 3].min() == 255
            if is_plain and len(rgba) <= 256 and not has_gray_profile(metadata):
                numbers = np.arange(len(rgba), dtype=np.uint8)[:, None]
                colors, meaning = partial(self._fitted.looked_up, numbers), {"rgb": rgba[:, :3]}
            write_tiff(file, chunks, colors, 0, self._progress, overwrite, metadata, **meaning)
        else:
            self.compute(f"Saving as {format}, unlike tiff,").save(
                file, format, overwrite=overwrite
            )

    def error(self) -> "Difference":
        return self.compute("The error").error()

    def preview(self) -> "Picture":
        return self.compute("A preview").preview()

    def __repr__(self) -> str:
        size = " x ".join(map(str, self._chunks.layout.shape[::-1]))
        return f"<LazyQuantized {size}, {len(self._fitted.mapper.entries)} colours>"

    def _picture(self) -> NDArray:
        return self.compute("A picture")._picture()

    def _repr_png_(self) -> None:
        return None
