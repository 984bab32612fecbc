"""An image as indices into a palette."""

import operator
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from imgkmeans.errors import BudgetError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.labels import count_labels, paint
from imgkmeans.io.encoding import (
    Packing,
    encode_indexed,
    has_gray_profile,
    indexed_to_pil,
    indexed_to_svg,
    narrowed,
    output_metadata,
)
from imgkmeans.io.files import Destination, choose_format, save
from imgkmeans.io.formats import ANIMATED_FORMATS, check_flat, check_tolerance, format_name
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.picture import Picture, ShownAsPicture
from imgkmeans.io.source import Snapshot
from imgkmeans.io.tiles import TILED_FORMATS
from imgkmeans.io.tiles.api import write_tiles
from imgkmeans.io.tiles.image import TileValues
from imgkmeans.quantization.appearance import TRANSLUCENT
from imgkmeans.quantization.fitting.summary import find_opacities
from imgkmeans.quantization.palette import Palette, ResultPalette
from imgkmeans.quantization.parameters import FitParameters, Freedom
from imgkmeans.quantization.pipeline import Assignment
from imgkmeans.quantization.prepared import PreparedImage, PreparedTile

if TYPE_CHECKING:
    from PIL.Image import Image

    from imgkmeans.quantization.extraction.tracing import Traced
    from imgkmeans.quantization.scoring.difference import Difference


class Target(NamedTuple):
    """The file that `quantize` aimed at, and what came of it."""

    format: str | None = None
    max_bytes: int | None = None
    packing: Packing = "quick"
    doubt: str | None = None
    data: bytes | None = None  # the file itself, if a search has made it
    plan: np.ndarray | None = None  # how a lossy coder meant the indices to be stored
    params: FitParameters | None = None  # for tracing, which chooses colours again
    freedom: Freedom = "none"

    def format_for(self, metadata: Metadata) -> str:
        """The format asked for, or else an animation's own or PNG."""
        own = metadata.format
        return self.format or (own if metadata.durations and own in ANIMATED_FORMATS else "png")


class Quantized(ShownAsPicture):
    """What `quantize` returns.

    For a Dask or Zarr image, `indices` and `to_array` give Dask arrays, and the palette's shares
    and TIFF or Zarr files are made tile by tile. Anything else first does what `compute` does.

    Attributes
    ----------
    durations : tuple of float or None
        An animation's milliseconds per frame.
    """

    def __init__(
        self,
        image: PreparedImage,
        assignment: Assignment,
        target: Target,
        snapshot: Callable[[], Snapshot] | None = None,
    ) -> None:
        if assignment.has_clear:
            image = image.with_holes()
        # A lazy image is kept, and its pixels are assigned anew on each pass over its tiles.
        self._lazy, self._assignment = image if image.tiles.is_lazy else None, assignment
        if not self._lazy:
            self.indices = image.tiles.map(image.on_tiles(assignment.indices))
        tile = image.template
        self._snapshot = snapshot() if snapshot else Snapshot(tile.source)
        source = self._snapshot.unchecked
        pixels = source.pixels if tile.pixels is tile.source.pixels else tile.pixels
        self._template = tile._replace(source=source, pixels=pixels, importance=None)
        self._entries, self._shape = assignment.mapper.entries, image.tiles.layout.shape
        self._keep_profile = image.preparation.keep_profile
        self._target = target
        self._formats = {format_name(self._default_format)}  # aimed at, or written since
        self._checksum = zlib.crc32(self.indices.ravel().data) if target.data else None
        self._traced: dict[int, Traced] = {}  # by the checksum of the indices, which may be edited
        self.durations = source.metadata.durations

    @cached_property
    def indices(self) -> np.ndarray:
        """Each pixel's entry, from 0, in the smallest unsigned type: ([frames,] height, width)."""
        assert self._lazy
        return self._lazy.tiles.map(self._lazy.on_tiles(self._assignment.indices))

    @cached_property
    def palette(self) -> Palette:
        """The entries, each with its share of the pixels."""
        count = partial(count_labels, count=len(self._entries))
        if not self._lazy:
            return ResultPalette(self._entries, partial(count, self.indices))
        count_tile = self._lazy.on_tiles(partial(_on_indices, count, self._assignment))
        return Palette(self._entries, partial(self._lazy.tiles.reduce, count_tile, operator.add))

    @property
    def doubt(self) -> str | None:
        """Why to look at the result: a quality that was out of reach, or what a GIF loses."""
        loses_edges = self.durations and "gif" in self._formats and self._has_soft_edges
        if loses_edges and self._target.doubt is None:
            return "its soft edges turn hard in a GIF, unless they are laid on a matte"
        return self._target.doubt

    def traced_palette(self, tolerance: float | None = None) -> Palette:
        """The colours of the SVG that `save` writes with this `tolerance`."""
        return ResultPalette(self._shapes(tolerance)[0].shown())

    def compute(self) -> "Quantized":
        """The result with all its pixels in memory. An image past `max_pixels` is refused."""
        return self._in_memory("compute()")

    def to_array(self) -> np.ndarray:
        """The picture with the input's axes, channel order and dtype.

        It has more channels than the input only if a given palette brings colour or alpha to it.
        """
        if self._lazy:
            return paint_as_input(self._lazy, self._assignment)
        return _as_input(self._template, self._shown_entries(), self.indices)

    def to_pil(self) -> "Image":
        """A Pillow image, in mode P if there are at most 256 entries."""
        image = indexed_to_pil(self._in_memory("A Pillow image").indices, self._entries)
        metadata = self._template.source.metadata
        if self._keep_profile and metadata.profile and not has_gray_profile(metadata):
            image.info["icc_profile"] = metadata.profile
        return image

    def to_bytes(self, format: str | None = None) -> bytes:
        """The bytes of a file in a format; by default the one that `quantize` aimed at."""
        name, metadata = format_name(format or self._default_format), self._template.source.metadata
        if name == "svg":
            return b"".join(self._to_svg(None))
        indices = self._in_memory(f"Encoding as {name}, unlike saving as tiff,").indices
        target = self._target
        data, max_bytes = target.data, target.max_bytes
        is_aimed_at = name == format_name(self._default_format)
        if not (data and is_aimed_at and zlib.crc32(indices.ravel().data) == self._checksum):
            entries = self._shown_entries()
            data = encode_indexed(
                indices, entries, name, metadata, self._keep_profile, target.packing, target.plan
            )
        if max_bytes is not None and len(data) > max_bytes:
            raise BudgetError(
                f"As {name.upper()} the image takes {len(data):,} bytes, over max_bytes of "
                f"{max_bytes:,}; quantize it with format={name!r}."
            )
        self._formats.add(name)
        return data

    def save(
        self,
        file: Destination,
        format: str | None = None,
        *,
        tolerance: float | None = None,
        overwrite: bool = True,
    ) -> None:
        """Write PNG, GIF, lossless WebP, TIFF, BMP, ``.npy`` or SVG, by the suffix or by `format`.

        SVG has a layer per colour. A `tolerance`, in pixels, traces the drawing that the pixels
        came from as curves, and 0 follows the pixels. It defaults to 1, or to 0 if `colors`,
        `palette`, `keep`, dithering, `quality` or a budget was given. The result of a Dask or Zarr
        image can also be written as Zarr.
        """
        default = self._target.format or "tiff" if self._lazy else self._default_format
        name = choose_format(file, format, default)
        if tolerance is not None:
            tolerance = check_tolerance(tolerance, name)
        if name == "svg":
            return save(file, lambda _: self._to_svg(tolerance), name, overwrite)
        if self._lazy and name in TILED_FORMATS:
            return self._save_tiles(self._lazy, file, name, overwrite)
        return save(file, self.to_bytes, name, overwrite)

    def error(self) -> "Difference":
        """``psnr``, ``ciede2000`` and ``ssimulacra2``, without clear and masked-out pixels."""
        from imgkmeans.quantization.scoring.difference import measure_difference

        whole = self._in_memory("The error")
        visible = whole._snapshot.checked().visible
        pixels, entries = map(whole._template.show, (whole._template.pixels, self._entries))
        return measure_difference(pixels, whole.indices, entries, visible)

    def preview(self) -> Picture:
        """A sheet of the image before and after, a map of the error, and the palette."""
        from imgkmeans.quantization.scoring.difference import draw_preview

        whole = self._in_memory("A preview")
        before = whole._template.pixels[len(whole._template.pixels) // 2]
        after = paint(self._entries, whole._middle_frame())
        return draw_preview(before, after, whole.palette, whole.error())

    def __repr__(self) -> str:
        size = " x ".join(map(str, self._shape[::-1]))
        return f"<Quantized {size}, {len(self._entries)} colours>"

    @property
    def _default_format(self) -> str:
        return self._target.format_for(self._template.source.metadata)

    @cached_property
    def _has_soft_edges(self) -> bool:
        found = find_opacities(self._template.pixels, self._template.window).histogram
        return TRANSLUCENT in found.kinds | self._assignment.mapper.kinds

    def _in_memory(self, purpose: str) -> "Quantized":
        """Like `compute`. The message that refuses a large image starts with the `purpose`."""
        if not self._lazy:
            return self
        whole = PreparedImage.of(self._lazy.tiles.loaded(purpose), self._lazy.preparation)
        return Quantized(whole, self._assignment, self._target)

    def _to_svg(self, tolerance: float | None) -> Iterator[bytes]:
        if self._target.max_bytes is not None:
            raise BudgetError("SVG cannot be held to max_bytes; give a number of colours instead.")
        output_metadata(self._template.source.metadata, "svg", self._keep_profile)
        shapes, tolerance = self._shapes(tolerance)
        return indexed_to_svg(*shapes, tolerance=tolerance)

    def _shapes(self, tolerance: float | None) -> "tuple[Traced, float]":
        """What an SVG shows, and the tolerance or its default."""
        from imgkmeans.quantization.extraction.tracing import Traced, trace

        whole, target = self._in_memory("SVG"), self._target
        check_flat(self._shape, "SVG")
        shapes = Traced(whole._middle_frame(), self._entries)
        tolerance = float(target.freedom == "count") if tolerance is None else tolerance
        if not (tolerance and target.params):
            return shapes, tolerance
        checksum = zlib.crc32(whole.indices.ravel().data)
        if checksum not in self._traced:
            self._traced = {checksum: trace(whole._template, shapes, target.params, target.freedom)}
        return self._traced[checksum], tolerance

    def _save_tiles(
        self, image: PreparedImage, file: Destination, format: str, overwrite: bool
    ) -> None:
        """Write each tile's colours, or its indices if a TIFF's colour map can hold the palette."""
        metadata = output_metadata(self._template.source.metadata, "tiff", self._keep_profile)
        table, rgba = self._shown_entries(), narrowed(self._entries)
        meaning: dict[str, Any] = {}
        fits_map = len(rgba) <= 256 and rgba.dtype == np.uint8 and rgba[:, 3].min() == 255
        if format == "tiff" and fits_map and not has_gray_profile(metadata):
            table, meaning = np.arange(len(rgba), dtype=np.uint8)[:, None], {"rgb": rgba[:, :3]}
        paint_tile = image.on_tiles(partial(_on_indices, partial(paint, table), self._assignment))
        write_tiles(file, format, TileValues(image.tiles, paint_tile, meaning), metadata, overwrite)

    def _shown_entries(self) -> np.ndarray:
        """The entries with only the channels that this image needs."""
        return self._assignment.mapper.shown_in(self._template.pixels.shape[-1])

    def _middle_frame(self) -> np.ndarray:
        frames = self._in_memory("A picture").indices.reshape(-1, *self._shape[-2:])
        return frames[len(frames) // 2]

    def _picture(self) -> np.ndarray:
        return paint(to_depth(self._shown_entries(), np.uint8), self._middle_frame())

    def _repr_png_(self) -> bytes | None:
        return None if self._lazy else super()._repr_png_()


def paint_as_input(image: PreparedImage, assignment: Assignment) -> np.ndarray:
    """Give each pixel its entry's colour, with the axes, channel order and dtype of the input."""
    if assignment.has_clear:
        image = image.with_holes()
    entries = assignment.mapper.shown_in(image.template.pixels.shape[-1])
    return image.tiles.map_picture(image.on_tiles(partial(_tile_as_input, assignment, entries)))


def _as_input(tile: PreparedTile, entries: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Paint indices in the layout of a tile's source, with its nodata value in the holes."""
    source, dtype = tile.source, tile.source.layout.dtype
    if not tile.has_holes or source.has_alpha:
        colors = to_depth(entries, dtype) if dtype.kind in "uf" else entries
        return source.layout.restore_colors(paint(colors, indices), source.color_dtype)
    values = to_depth(entries[:, :-1], source.color_dtype or dtype).astype(float)
    values[entries[:, -1] == 0] = np.nan if source.nodata is None else source.nodata
    return source.layout.restore_values(paint(values.astype(source.pixels.dtype), indices))


def _tile_as_input(assignment: Assignment, entries: np.ndarray, tile: PreparedTile) -> np.ndarray:
    return _as_input(tile, entries, tile.source.layout.restore_map(assignment.indices(tile)))


def _on_indices(
    function: Callable[[np.ndarray], Any], assignment: Assignment, tile: PreparedTile
) -> Any:
    return function(assignment.indices(tile))
