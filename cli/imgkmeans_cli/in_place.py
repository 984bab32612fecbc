"""``--in-place``: new colours for a PNG that may be the only copy, and no other change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from imgkmeans.errors import BudgetError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.io.codec import as_decoding_errors
from imgkmeans.io.encoding import without_hidden_color
from imgkmeans.io.formats import png
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.formats.png import GRAY, INDEXED, PIXELS, Header, read_chunks
from imgkmeans.io.formats.png_recoloring import recolored, unsafe_chunks
from imgkmeans.io.profiles import SRGB_PRIMARIES, make_profile
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source
from imgkmeans.quantization.histogram import count_colors
from imgkmeans_cli.job import NO_SMALLER, ColorRequest, JobResult, KeepOriginal, encode

_PALETTE_SIZE = 256
_MOST_MARKERS = 4  # a nine-patch's border is clear or white, with black and red marks
_BACKGROUND_BYTES = 4  # what a background colour's own palette entry may add to a file


@dataclass
class Rewrite:
    """Works out one PNG's new bytes, or raises `KeepOriginal` with the reason to leave it."""

    path: Path
    request: ColorRequest
    reading: Mapping[str, Any]
    strip: bool

    @cached_property
    def data(self) -> bytes:
        """The file with its old pixels, and the metadata that is to stay."""
        data = self.path.read_bytes()
        if not data.startswith(png.SIGNATURE):
            load(self.path, **self.reading)  # raises unless it is an image of another format
            raise KeepOriginal("it is not a PNG, despite its name")
        with as_decoding_errors(str(self.path), "PNG"):
            if not self.strip or next(read_chunks(data))[0] != b"IHDR":
                return data
            return png.strip(data, keep_gain_map=True)

    def run(self, job: Callable[..., JobResult]) -> tuple[JobResult, bytes]:
        """Run the job on the stored numbers; return its result and the whole new file."""
        self._check_container()
        self._check_colors()
        result = job(self._source, **self._options())
        if result.doubt:
            raise KeepOriginal(result.doubt)
        assert result.save
        pixels = encode(result.save, "png")
        self._check_result(pixels)
        new = recolored(self.data, pixels)
        if len(new) >= len(self.data):
            raise KeepOriginal(NO_SMALLER)
        return result, new

    @cached_property
    def _chunks(self) -> dict[bytes, memoryview]:
        """By kind, in the order of their first appearance."""
        data = self.data
        with as_decoding_errors(str(self.path), "PNG"):
            chunks = dict(read_chunks(data))
            if len(chunks.get(b"IHDR", b"")) != 13 or b"IDAT" not in chunks:
                raise ValueError("it has no header or no pixels")
        return chunks

    @cached_property
    def _source(self) -> Source:
        """The pixels as they are stored: not turned, and in the file's own colour space."""
        stream = BytesIO(self.data)
        if self._is_turned:
            chunks = (each for each in read_chunks(self.data) if each[0] != b"eXIf")
            stream = BytesIO(png.join(chunks))
        stream.name = str(self.path)
        source = load(stream, **self.reading)
        if source.metadata.profile and self.request.names_srgb:
            raise KeepOriginal("it has its own colour space, and the given colours are sRGB")
        # Any grey profile makes the encoder write grey pixels, which the file's own needs.
        profile = make_profile(True, SRGB_PRIMARIES, 2.2) if self._has_gray_profile else None
        return replace(source, metadata=source.metadata._replace(profile=profile, dpi=None))

    def _check_container(self) -> None:
        kinds = list(self._chunks)
        if unsafe := unsafe_chunks(self.data):
            name = unsafe[0].decode("latin-1")
            remedy = "" if self.strip else "; --strip drops metadata"
            raise KeepOriginal(f"its {name} chunk may depend on the exact pixels{remedy}")
        if b"acTL" in kinds:
            if b"fcTL" not in kinds[: kinds.index(b"IDAT")]:
                raise KeepOriginal("its default image, which is not a frame, would be lost")
            if b"fdAT" not in kinds:
                raise KeepOriginal("as an animation of one frame it would lose its timing")
        if self._is_turned and (self.request.has_weights or "mask" in self.reading):
            raise KeepOriginal("it is stored turned, unlike the mask or weights")

    def _check_colors(self) -> None:
        """Keep a file whose values may be labels or measurements, or that is reduced already."""
        bits, color_type = self._header.bits, self._header.color_type
        count, depth = self.request.colors, self.request.depth
        is_gray = color_type == GRAY or self._has_gray_profile
        if not (count or depth or self.request.has_palette):
            if bits == 16:
                raise KeepOriginal("it has 16 bits; --colors or --depth reduces it")
            if color_type == INDEXED:
                raise KeepOriginal("it has a palette already; --colors reduces it")
        if self.request.has_palette:
            if self.request.has_quality and (color_type == INDEXED or self._has_gray_profile):
                raise KeepOriginal("it may be reduced already; leave out --quality to map it")
            return
        most = count or _PALETTE_SIZE
        if is_gray or color_type == INDEXED or (bits == 16 and depth != 8):
            is_reduced = self._fits(most)
        else:
            is_reduced = most > _PALETTE_SIZE and self._fits(most) and not self._fits(_PALETTE_SIZE)
        if is_reduced and (bits < 16 or depth != 8 or color_type == GRAY):
            raise KeepOriginal(f"its values may be labels, and already fit {most:,} colours")

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"keep_profile": True, "format": "png"}
        if limit := self.request.max_bytes:
            rest = [body for kind, body in read_chunks(self.data) if kind not in PIXELS]
            taken = sum(len(body) + 12 for body in rest) + len(png.trailer(self.data))
            taken += _BACKGROUND_BYTES * (b"bKGD" in self._chunks)
            if taken >= limit:
                raise BudgetError(
                    f"The metadata alone takes {taken:,} bytes; raise --max-bytes, or pass --strip."
                )
            options["max_bytes"] = limit - taken
        if self._is_nine_patch and not self.request.names_colors:
            border = np.unique(_border(self._source), axis=0)
            marks = border[border[:, 3] > 0]
            if 0 < len(marks) < min(_MOST_MARKERS, self.request.colors or _PALETTE_SIZE):
                options["keep"] = marks
        return options

    def _check_result(self, new: bytes) -> None:
        has_color = Header.read(BytesIO(new)).has_color
        if b"iCCP" in self._chunks and has_color != self._header.has_color:
            raise KeepOriginal("its colour profile would not suit the new colours")
        has_numbers = self._header.color_type in (GRAY, INDEXED) and self.request.has_palette
        if not (self._is_nine_patch or has_numbers):
            return
        result = load(BytesIO(new), max_pixels=self.reading.get("max_pixels"))
        if self._is_nine_patch and not np.array_equal(_border(self._source), _border(result)):
            raise KeepOriginal("the marks on its nine-patch border would change")
        if has_numbers and np.array_equal(_shown(self._source.pixels), _shown(result.pixels)):
            raise KeepOriginal("its values may be labels, and are in the palette already")

    def _fits(self, count: int) -> bool:
        return count_colors(self._source.pixels, None, count) is not None

    @property
    def _header(self) -> Header:
        return Header.parse(self._chunks[b"IHDR"])

    @property
    def _is_turned(self) -> bool:
        return read_exif(bytes(self._chunks.get(b"eXIf", b""))).orientation != 1

    @property
    def _has_gray_profile(self) -> bool:
        return b"iCCP" in self._chunks and not self._header.has_color

    @property
    def _is_nine_patch(self) -> bool:
        """Whether it has Android's marks in its border, which compiling moves into a chunk."""
        return self.path.name.lower().endswith(".9.png") and b"npTc" not in self._chunks


def _border(source: Source) -> np.ndarray:
    frame = source.pixels[0]
    return _shown(np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]]))


def _shown(colors: np.ndarray) -> np.ndarray:
    return without_hidden_color(to_rgba(to_depth(colors, np.uint16)))
