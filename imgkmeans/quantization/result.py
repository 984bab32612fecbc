"""An image as indices into a palette."""

from typing import TYPE_CHECKING

import numpy as np

from imgkmeans.errors import BudgetError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.labels import count_labels, paint
from imgkmeans.io.files import Destination, save
from imgkmeans.io.picture import ShownAsPicture
from imgkmeans.io.source import Snapshot
from imgkmeans.quantization.palette import Palette
from imgkmeans.quantization.prepared import PreparedImage

if TYPE_CHECKING:
    from PIL.Image import Image

    from imgkmeans.io.picture import Picture
    from imgkmeans.quantization.difference import Difference

_ANIMATED_FORMATS = "gif", "png", "webp"


class Quantized(ShownAsPicture):
    """What `quantize` returns.

    Attributes
    ----------
    indices : ndarray of shape (height, width) or (frames, height, width)
        Each pixel's entry, from 0, in the smallest unsigned type.
    durations : tuple of float or None
        An animation's milliseconds per frame.
    """

    def __init__(
        self,
        indices: np.ndarray,
        entries: np.ndarray,
        prepared: PreparedImage,
        keep_profile: bool = False,
        max_bytes: int | None = None,
        format: str | None = None,
    ) -> None:
        self.indices = prepared.source.layout.restore_map(indices)
        self.durations = prepared.source.metadata.durations
        self._image = Snapshot(prepared.source)
        source = self._image.unchecked
        pixels = source.pixels if prepared.pixels is prepared.source.pixels else prepared.pixels
        self._entries = entries
        self._canvas = prepared._replace(source=source, pixels=pixels, importance=None)
        self._keep_profile, self._max_bytes, self._format = keep_profile, max_bytes, format

    @cached_property
    def palette(self) -> Palette:
        """The entries, each with its share of the pixels."""
        return Palette(self._entries, count_labels(self.indices, len(self._entries)))

    def to_array(self) -> np.ndarray:
        """The picture with the input's axes, channel order and dtype.

        It has more channels than the input only if a given palette brings colour or alpha to it.
        """
        source, entries = self._canvas.source, self._shown_entries()
        if not self._canvas.has_holes or source.has_alpha:
            picture = paint(to_depth(entries, self._depth), self.indices)
            return source.layout.restore_colors(picture, source.color_dtype)
        values = to_depth(entries[:, :-1], source.color_dtype or source.layout.dtype).astype(float)
        values[entries[:, -1] == 0] = np.nan if source.nodata is None else source.nodata
        return source.layout.restore_values(paint(values.astype(source.pixels.dtype), self.indices))

    def to_pil(self) -> "Image":
        """A Pillow image, in mode P if there are at most 256 entries."""
        from imgkmeans.io.encoding import has_gray_profile, indexed_to_pil

        image = indexed_to_pil(self.indices, self._entries)
        metadata = self._canvas.source.metadata
        if self._keep_profile and metadata.profile and not has_gray_profile(metadata):
            image.info["icc_profile"] = metadata.profile
        return image

    def to_bytes(self, format: str | None = None) -> bytes:
        """The bytes of a file in a format; by default the one that `quantize` aimed at."""
        from imgkmeans.io.encoding import encode_indexed
        from imgkmeans.io.formats import format_name

        name, metadata = format_name(format or self._default_format), self._canvas.source.metadata
        data = encode_indexed(
            self.indices, self._shown_entries(), name, metadata, self._keep_profile
        )
        if self._max_bytes is not None and len(data) > self._max_bytes:
            raise BudgetError(
                f"As {name.upper()} the image takes {len(data):,} bytes, over max_bytes of "
                f"{self._max_bytes:,}; quantize it with format={name!r}."
            )
        return data

    def save(self, file: Destination, format: str | None = None, *, overwrite: bool = True) -> None:
        """Write PNG, GIF, lossless WebP, TIFF, BMP or ``.npy``, by the suffix or by `format`."""
        save(file, self.to_bytes, format, overwrite, self._default_format)

    def error(self) -> "Difference":
        """The ``psnr`` and mean ``ciede2000`` of the pixels that are neither clear nor left out."""
        from imgkmeans.quantization.difference import measure_difference

        visible = self._image.checked().visible
        return measure_difference(self._canvas.pixels, self.indices, self._entries, visible)

    def preview(self) -> "Picture":
        """A sheet of the image before and after, a map of the error, and the palette."""
        from imgkmeans.quantization.difference import draw_preview

        middle = len(self._canvas.pixels) // 2
        before = self._canvas.pixels[middle]
        after = paint(self._entries, self.indices.reshape(-1, *before.shape[:2])[middle])
        return draw_preview(before, after, self.palette, self.error())

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.indices.shape[::-1]))
        return f"<Quantized {size}, {len(self._entries)} colours>"

    @property
    def _default_format(self) -> str:
        own = self._canvas.source.metadata.format
        return self._format or (own if self.durations and own in _ANIMATED_FORMATS else "png")

    @property
    def _depth(self) -> np.dtype:
        """The input's dtype, if colours can be painted in it."""
        dtype = self._canvas.source.layout.dtype
        return dtype if dtype.kind in "uf" else self._entries.dtype

    def _shown_entries(self) -> np.ndarray:
        """The entries with only the channels that this image needs."""
        entries, channels = self._entries, self._canvas.pixels.shape[-1]
        gray = channels < 3 and (entries[:, :2] == entries[:, 1:3]).all()
        with_alpha = channels % 2 == 0 or entries[:, 3].max() < full_scale(entries.dtype)
        return entries.take([*range(1 if gray else 3), *[3] * int(with_alpha)], axis=1)

    def _picture(self) -> np.ndarray:
        frames = self.indices.reshape(-1, *self.indices.shape[-2:])
        return paint(to_depth(self._shown_entries(), np.uint8), frames[len(frames) // 2])
