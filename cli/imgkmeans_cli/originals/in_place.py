"""``--in-place``: new colours for a file that may be the only copy, and no other change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from imgkmeans.errors import BudgetError
from imgkmeans.forks import cached_property
from imgkmeans.io.codec import as_decoding_errors
from imgkmeans.io.encoding import shown_rgba
from imgkmeans.io.files import rewrite
from imgkmeans.io.formats import gif, png
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.formats.png import GRAY, INDEXED, PIXELS, Header, read_chunks
from imgkmeans.io.formats.png_recoloring import recolored, unsafe_chunks, unturned
from imgkmeans.io.profiles import SRGB_PRIMARIES, make_profile
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source
from imgkmeans.quantization.fitting.histogram import count_colors
from imgkmeans.quantization.options import QuantizeOptions
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import NO_SMALLER, REDUCED, JobResult, KeepOriginal, encode
from imgkmeans_cli.originals.data_signs import hides_picture, may_be_classes, sign_of_data

_PALETTE_SIZE = 256
_LOSSLESS = 100  # as a quality
_BACKGROUND_BYTES = 4  # what a background colour's own palette entry may add to a file


@dataclass
class Rewrite:
    """Works out one file's new bytes, or raises `KeepOriginal` with the reason to leave it."""

    kind: ClassVar[str]
    signature: ClassVar[bytes]

    path: Path
    request: QuantizeOptions
    is_shared: bool
    reading: Mapping[str, Any]
    strip: bool

    @cached_property
    def original(self) -> bytes:
        """The file as it was when the work began."""
        return self.path.read_bytes()

    @property
    def is_genuine(self) -> bool:
        """Whether the file is of the format that its name says."""
        return self.original.startswith(self.signature)

    @cached_property
    def data(self) -> bytes:
        """The file with its old pixels, and the metadata that is to stay."""
        if not self.is_genuine:
            load(self.path, **self.reading)  # raises unless it is an image of another format
            raise KeepOriginal(f"it is not a {self.kind}, despite its name")
        with as_decoding_errors(str(self.path), self.kind):
            return self._stripped() if self.strip else self.original

    def run(self, job: Callable[..., JobResult]) -> tuple[JobResult, bytes]:
        """Run the job on the stored numbers; return its result and the whole new file."""
        options = self._prepare()
        result = job(self._source, **options)
        if result.doubt:
            raise KeepOriginal(result.doubt)
        assert result.save
        new = self._joined(encode(result.save, self.kind.lower()))
        if len(new) >= len(self.data):
            raise KeepOriginal(NO_SMALLER)
        return result, new

    def write(self, new: bytes) -> None:
        """Replace the file, unless another program has saved it in the meantime."""
        if self.path.read_bytes() != self.original:
            raise KeepOriginal("it was saved anew during the work")
        rewrite(self.path, new)

    @cached_property
    def _source(self) -> Source:
        return load(self._stream(self.data), **self.reading)

    @property
    def _count(self) -> int | None:
        """The number of colours that was asked for."""
        return self.request.colors if isinstance(self.request.colors, int) else None

    @property
    def _has_palette(self) -> bool:
        return self.request.palette is not None

    @cached_property
    def _distinct(self) -> np.ndarray | None:
        """The image's colours, if they fit into a palette or into the number that was asked for."""
        found = count_colors(self._source.pixels, None, max(self._count or 0, _PALETTE_SIZE))
        return None if found is None else found.colors

    def _colors_within(self, most: int = _PALETTE_SIZE) -> np.ndarray | None:
        return None if self._distinct is None or len(self._distinct) > most else self._distinct

    def _stream(self, data: bytes) -> BytesIO:
        stream = BytesIO(data)
        stream.name = str(self.path)
        return stream

    def _check_values(self) -> None:
        """Keep a file whose values seem to be data. A given palette is meant to replace them."""
        if self._has_palette:
            return
        if sign := sign_of_data(self._source.pixels, self._colors_within()):
            raise KeepOriginal(f"{sign}; -o writes a reduced copy")

    def _budget(self, taken: int) -> int:
        """What `max_bytes` leaves for the job's file, once metadata has `taken` its bytes."""
        assert self.request.max_bytes
        if taken >= self.request.max_bytes:
            raise BudgetError(
                f"The metadata alone takes {taken:,} bytes; raise --max-bytes, or pass --strip."
            )
        return self.request.max_bytes - taken

    def _stripped(self) -> bytes:
        """The original without its metadata."""
        raise NotImplementedError

    def _prepare(self) -> dict[str, Any]:
        """Raise if the file is to be left alone, or else give the job's further options."""
        raise NotImplementedError

    def _joined(self, pixels: bytes) -> bytes:
        """The job's file with the original's metadata."""
        raise NotImplementedError


class GifRewrite(Rewrite):
    """A reduced GIF is marked with a block of our own, so that a second run leaves it alone."""

    kind, signature = "GIF", b"GIF8"

    def _stripped(self) -> bytes:
        return gif.strip(self.original)

    def _prepare(self) -> dict[str, Any]:
        data = self.data
        with as_decoding_errors(str(self.path), "GIF"):
            is_reduced = gif.is_reduced(data)
        if is_reduced:
            raise KeepOriginal(REDUCED)
        self._check_values()
        if not self.request.max_bytes:
            return {"format": "gif"}
        return {"format": "gif", "max_bytes": self._budget(gif.kept_bytes(self.data))}

    def _joined(self, pixels: bytes) -> bytes:
        return gif.recolored(self.data, pixels)


class PngRewrite(Rewrite):
    """A PNG keeps every chunk that does not depend on its pixels."""

    kind, signature = "PNG", png.SIGNATURE

    def _stripped(self) -> bytes:
        is_standard = next(read_chunks(self.original))[0] == b"IHDR"
        return png.strip(self.original, keep_gain_map=True) if is_standard else self.original

    def _prepare(self) -> dict[str, Any]:
        self._check_container()
        if not self.strip and hides_picture(self._source.pixels):
            raise KeepOriginal("it has a picture under its clear pixels; --strip erases that")
        self._check_values()
        self._check_colors()
        options: dict[str, Any] = {"keep_profile": True, "format": "png"}
        if self.request.max_bytes:
            rest = [body for kind, body in read_chunks(self.data) if kind not in PIXELS]
            taken = sum(len(body) + 12 for body in rest) + len(png.trailer(self.data))
            taken += _BACKGROUND_BYTES * (b"bKGD" in self._chunks)
            # The job's copy of the profile is dropped again, so it must not use up the budget.
            profile = png.profile_chunk(self._source.metadata)
            options["max_bytes"] = self._budget(taken) + len(profile)
        if self._keeps_every_color:
            options["quality"] = _LOSSLESS
        return options

    def _joined(self, pixels: bytes) -> bytes:
        self._check_result(pixels)
        return recolored(self.data, pixels)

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
        stream = self._stream(unturned(self.data) if self._is_turned else self.data)
        source = load(stream, **self.reading)
        if source.metadata.profile and self._has_given_colors and not self.request.keep_profile:
            raise KeepOriginal("it has its own colour space, and the given colours are sRGB")
        profile = source.metadata.profile
        if profile is None and self._has_gray_profile:  # sRGB, but the result must stay grey
            profile = make_profile(True, SRGB_PRIMARIES, None)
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
        if self._is_turned and (self.request.weights is not None or "mask" in self.reading):
            raise KeepOriginal("it is stored turned, unlike the mask or weights")

    def _check_colors(self) -> None:
        """Keep a file whose PNG type suggests labels, measurements or an earlier reduction."""
        bits, color_type = self._header.bits, self._header.color_type
        count, depth = self._count, self.request.depth
        is_gray = color_type == GRAY or self._has_gray_profile
        if self._has_palette:
            may_be_reduced = color_type == INDEXED or self._has_gray_profile
            if self.request.quality is not None and may_be_reduced:
                raise KeepOriginal("it may be reduced already; leave out --quality to map it")
            return
        if color_type == INDEXED and not count:
            raise KeepOriginal(REDUCED)
        found = self._colors_within(count or _PALETTE_SIZE)
        if is_gray or color_type == INDEXED or (bits == 16 and depth != 8):
            is_reduced = bits < 16 or depth != 8 or color_type == GRAY
        else:
            is_reduced = found is not None and len(found) > _PALETTE_SIZE
        if found is not None and is_reduced:
            reason = f"it has only {counted(len(found), 'colour')}, which may be labels"
            fewer = len(found) // 2
            raise KeepOriginal(f"{reason}; --colors {fewer} reduces it" if fewer > 1 else reason)
        if bits == 16 and not (count or depth):
            raise KeepOriginal("it has 16 bits; --colors or --depth reduces it")

    def _check_result(self, new: bytes) -> None:
        has_color = Header.read(BytesIO(new)).has_color
        if b"iCCP" in self._chunks and has_color != self._header.has_color:
            raise KeepOriginal("its colour profile would not suit the new colours")
        has_numbers = self._header.color_type in (GRAY, INDEXED) and self._has_palette
        if not (has_numbers or self._keeps_every_color):
            return
        result = load(BytesIO(new), max_pixels=self.reading.get("max_pixels"))
        before, after = (shown_rgba(each.pixels, np.uint16) for each in (self._source, result))
        is_same = np.array_equal(before, after)
        if has_numbers and is_same:
            raise KeepOriginal("its values may be labels, and are in the palette already")
        if self._keeps_every_color and not is_same:
            raise KeepOriginal("its values may be labels, and would change")

    @cached_property
    def _keeps_every_color(self) -> bool:
        """Whether the result must be lossless: only a quality is asked, and it may hold labels."""
        request = self.request
        asks_more = self._count or request.depth or request.max_bytes or self._has_given_colors
        return (
            request.quality is not None and not asks_more and may_be_classes(self._colors_within())
        )

    @property
    def _has_given_colors(self) -> bool:
        """Whether any colours come from the user or from other images."""
        return self._has_palette or self.is_shared or bool(np.size(self.request.keep))  # type: ignore[arg-type]

    @property
    def _header(self) -> Header:
        return Header.parse(self._chunks[b"IHDR"])

    @property
    def _is_turned(self) -> bool:
        return read_exif(bytes(self._chunks.get(b"eXIf", b""))).orientation != 1

    @property
    def _has_gray_profile(self) -> bool:
        return b"iCCP" in self._chunks and not self._header.has_color
