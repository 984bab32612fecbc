"""PNG and APNG, at full depth. The container is handled here, so that libdeflate can compress."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile
from os import SEEK_END
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import to_depth, to_rgba, without_opaque_alpha
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.codec import Request, check_file_length
from imgkmeans.io.formats.deflate import FLAT_RATIO, PACKED, QUICK, deflate, deflate_tightly
from imgkmeans.io.formats.exif import essential_exif, read_exif
from imgkmeans.io.formats.plans import STORED, UNCHANGED
from imgkmeans.io.formats.png_filters import filter_rows, unfilter
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.profiles import SRGB_PRIMARIES, coded_profile, make_profile
from imgkmeans.io.source import Source
from imgkmeans.runtime import map_tasks
from imgkmeans.runtime.lanes import WIDTH

Chunk = tuple[bytes, memoryview]  # its kind and its body

SIGNATURE = b"\x89PNG\r\n\x1a\n"
METERS_PER_INCH = 0.0254
_HEADER = slice(16, 29)  # where a file has the body of its IHDR chunk

GRAY, RGB, INDEXED, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6  # the colour types
_COLOR_TYPES = {1: GRAY, 2: GRAY_ALPHA, 3: RGB, 4: RGBA}  # by the number of channels
_CHANNELS = {color_type: channels for channels, color_type in _COLOR_TYPES.items()}

# Kinds of chunk, by what they decide.
PIXELS = frozenset([b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT"])
_COLOR_SPACE = b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"mDCv", b"cLLi"
_GEOMETRY = b"pHYs", b"oFFs", b"sCAL", b"sTER", b"orNT"
_NINE_PATCH = b"npTc", b"npLb", b"npOl"
APPEARANCE = frozenset([*_COLOR_SPACE, *_GEOMETRY, *_NINE_PATCH])
_GAIN_MAP = frozenset([b"gmAP", b"gdAT"])
_NEEDED = PIXELS | APPEARANCE | {b"bKGD", b"sBIT"}

# Real profiles are far smaller; a compressed one must not take unbounded memory.
_MAX_PROFILE = 1 << 24
# Sizes of the rows for which inflating ahead pays: below, it saves nothing; above, it costs memory.
_WORTH_INFLATING = range(1 << 16, 1 << 27)
_CLEAR, _RESTORE = 1, 2  # what happens to a frame's rectangle after it was shown

_MAX_CHUNK = 1 << 30


# --- Chunks ---


class Header(NamedTuple):
    """The fields of the IHDR chunk that vary."""

    width: int
    height: int
    bits: int
    color_type: int
    interlaced: bool

    @classmethod
    def parse(cls, body: bytes | memoryview) -> "Header":
        """Read the chunk's body."""
        return cls(*struct.unpack_from(">IIBBxx?", body))

    @classmethod
    def read(cls, stream: IO[bytes]) -> "Header":
        """Read the start of a file."""
        return cls.parse(stream.read(_HEADER.stop)[_HEADER])

    def chunk(self) -> bytes:
        """The whole chunk."""
        return chunk(b"IHDR", struct.pack(">IIBBxx?", *self))

    @property
    def has_color(self) -> bool:
        """Whether the pixels or the palette are RGB."""
        return bool(self.color_type & RGB)

    @property
    def row_bytes(self) -> int:
        """The size of a row, without its filter byte."""
        return (self.width * _CHANNELS.get(self.color_type, 1) * self.bits + 7) // 8


def chunk(kind: bytes, body: Any) -> bytes:
    """Return a chunk of any buffer, with its length and checksum."""
    checksum = imagecodecs.deflate_crc32(body, imagecodecs.deflate_crc32(kind))
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)])


def join(chunks: Iterable[tuple[bytes, Any]]) -> bytes:
    """Return the file that has these kinds and bodies, and the closing chunk."""
    return b"".join([SIGNATURE, *(chunk(kind, body) for kind, body in chunks), chunk(b"IEND", b"")])


def trailer(data: bytes) -> bytes:
    """Return whatever follows the closing chunk."""
    return data[len(SIGNATURE) + sum(len(body) + 12 for _, body in read_chunks(data)) + 12 :]


def is_critical(kind: bytes) -> bool:
    """Whether a file cannot be read without understanding this kind of chunk."""
    return kind[:1].isupper()


def read_chunks(data: bytes) -> Iterator[Chunk]:
    """Yield each chunk's kind and body."""
    view, position = memoryview(data), len(SIGNATURE)
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if kind == b"IEND":
            return
        if position + length + 12 > len(data):
            raise ValueError("it is cut short")
        yield kind, view[position + 8 : position + 8 + length]
        position += length + 12


def strip(data: bytes, keep_gain_map: bool = False) -> bytes:
    """Return the file with only the chunks that decide its look. A gain map has metadata too."""
    needed = _NEEDED | _GAIN_MAP if keep_gain_map else _NEEDED
    chunks: list[tuple[bytes, bytes | memoryview]] = []
    for kind, body in read_chunks(data):
        if kind in needed or is_critical(kind):
            chunks.append((kind, body))
        elif kind == b"eXIf" and (exif := essential_exif(body)):
            chunks.append((kind, exif))
    return join(chunks)


# --- Reading ---


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a PNG file."""
    width, height = struct.unpack(">16xII", stream.read(24))
    request.check_size(width * height)
    length = stream.seek(0, SEEK_END)
    stream.seek(0)
    data = stream.read(length)  # without a length, a buffered file copies everything twice
    header = Header.parse(data[_HEADER])
    check_file_length(stream, "png", height * header.row_bytes)
    chunks = list(read_chunks(data))
    by_kind = dict(reversed(chunks))
    durations, loop = None, 0
    if b"acTL" in by_kind:
        count, loop = struct.unpack(">II", by_kind[b"acTL"])
        wanted = request.frames(count)
        request.check_size(width * height * len(wanted))
        durations = tuple(_duration(body) for kind, body in chunks if kind == b"fcTL")
        if len(durations) != count:
            raise ValueError("frames are missing")
        screens = islice(_composited_frames(chunks, header), wanted.start, wanted.stop)
        frames = without_opaque_alpha(np.stack(list(screens)))
    else:
        request.frames(1)
        frames = _still(data, chunks, header)[None]
    orientation = read_exif(bytes(by_kind.get(b"eXIf", b""))).orientation
    return request.source(
        frames,
        orientation=orientation,
        dpi=_dpi(by_kind),
        profile=_profile(by_kind, gray=frames.ndim == 3 or frames.shape[-1] < 3),
        durations=durations,
        loop=loop,
    )


def _still(data: bytes, chunks: list[Chunk], header: Header) -> NDArray:
    """The pixels of a single image. libpng takes twice as long, so it gets only what it must."""
    rows = _inflated(data, chunks, header)
    if rows is None:
        return imagecodecs.png_decode(data)
    before = list(takewhile(lambda each: each[0] != b"IDAT", chunks))
    start = data[: len(SIGNATURE) + sum(len(body) + 12 for _, body in before)]
    is_plain = [kind for kind, _ in before if is_critical(kind) or kind == b"tRNS"] == [b"IHDR"]
    is_direct = header.bits in (8, 16) and header.color_type in _CHANNELS and header.width > 0
    if is_plain and is_direct and start.startswith(SIGNATURE + header.chunk()):
        width, height = header.width, header.height
        values = unfilter(rows, height, header.row_bytes, header.row_bytes // width)
        size = header.bits // 8
        pixels = values.view(f">u{size}").astype(f"u{size}", copy=False)
        return pixels if header.color_type == GRAY else pixels.reshape(height, width, -1)
    stored = imagecodecs.deflate_encode(rows[:-WIDTH], 0)  # type: ignore[arg-type]
    return imagecodecs.png_decode(b"".join([start, chunk(b"IDAT", stored), chunk(b"IEND", b"")]))


def _inflated(data: bytes, chunks: list[Chunk], header: Header) -> NDArray[np.uint8] | None:
    """The filtered rows and `WIDTH` spare bytes; None for an unusual file, which libpng judges."""
    size = header.height * (1 + header.row_bytes)
    if header.interlaced or size not in _WORTH_INFLATING or size > FLAT_RATIO * len(data):
        return None
    rows = np.empty(size + WIDTH, np.uint8)
    parts = [np.frombuffer(body, np.uint8) for kind, body in chunks if kind == b"IDAT"]
    try:
        packed: Any = np.concatenate(parts)  # in huge pages, and so faster than joining bytes
        filled = len(imagecodecs.deflate_decode(packed, out=rows.data[:size]))
    except (ValueError, imagecodecs.DeflateError):
        return None
    return rows if filled == size else None


def _dpi(by_kind: dict[bytes, memoryview]) -> tuple[float, ...] | None:
    physical = by_kind.get(b"pHYs", b"")
    if physical[8:] != b"\1":
        return None
    # Whole pixels per metre cannot state 300 dpi, only 299.9994.
    dpi = [per_meter * METERS_PER_INCH for per_meter in struct.unpack(">IIx", physical)]
    return tuple(round(d) if abs(d - round(d)) <= METERS_PER_INCH / 2 else d for d in dpi)


def _profile(by_kind: dict[bytes, memoryview], gray: bool) -> bytes | None:
    """The colour space, from the chunks in the standard's order of precedence."""
    if len(by_kind.get(b"cICP", b"")) == 4:
        gamut, transfer, _, is_full_range = by_kind[b"cICP"]
        bits = max(Header.parse(by_kind[b"IHDR"]).bits, 8)
        return coded_profile(gray, gamut, transfer, 0 if is_full_range else bits)
    if b"iCCP" in by_kind:
        packed = bytes(by_kind[b"iCCP"]).partition(b"\0")[2][1:]
        try:
            return zlib.decompressobj().decompress(packed, _MAX_PROFILE)
        except zlib.error:
            return None
    if b"sRGB" in by_kind:
        return None
    encoding = int.from_bytes(by_kind.get(b"gAMA", b"")) / 100_000
    primaries = np.array(SRGB_PRIMARIES)
    if len(by_kind.get(b"cHRM", b"")) == 32 and np.frombuffer(by_kind[b"cHRM"], ">u4")[1::2].all():
        primaries = np.frombuffer(by_kind[b"cHRM"], ">u4") / 100_000
    # A gamma of 2.2 is how programs say sRGB in this chunk.
    usual_gamma = not encoding or abs(encoding - 1 / 2.2) < 0.01
    if usual_gamma and np.abs(primaries - SRGB_PRIMARIES).max() < 0.005:
        return None
    return make_profile(gray, primaries.tolist(), 1 / encoding if encoding else None)


def _duration(control: memoryview) -> float:
    above, below = struct.unpack_from(">HH", control, 20)
    return 1000 * above / (below or 100)


def _composited_frames(chunks: list[Chunk], header: Header) -> Iterator[NDArray]:
    """Yield the screen after each frame. Pillow blends soft edges wrongly and has only 8 bits."""
    channels = [0, 1, 2, 3] if header.has_color else [0, 3]
    dtype = np.uint16 if header.bits == 16 else np.uint8
    screen = np.zeros((header.height, header.width, len(channels)), dtype)
    for control, patch in _decoded_patches(chunks):
        width, height, left, top, disposal, blends = struct.unpack(">4x4I4xBB", control)
        patch = to_rgba(np.atleast_3d(patch))[..., channels]
        area = screen[top : top + height, left : left + width]
        before = area.copy()
        area[:] = _over(patch, area) if blends else patch
        yield screen.copy()
        if disposal in (_CLEAR, _RESTORE):
            area[:] = before if disposal == _RESTORE else 0


def _decoded_patches(chunks: list[Chunk]) -> Iterator[tuple[memoryview, NDArray]]:
    """Decode each frame as a PNG of its own. An image before the first frame is only a poster."""
    frames: list[tuple[memoryview, list[memoryview]]] = []
    for kind, body in chunks:
        if kind == b"fcTL":
            frames.append((body, []))
        elif kind in (b"IDAT", b"fdAT") and frames:
            frames[-1][1].append(body if kind == b"IDAT" else body[4:])
    by_kind = dict(reversed(chunks))
    palette = [(kind, by_kind[kind]) for kind in (b"PLTE", b"tRNS") if kind in by_kind]
    for control, parts in frames:
        size = control[4:12]
        if (np.frombuffer(size, ">u4") > np.frombuffer(by_kind[b"IHDR"][:8], ">u4")).any():
            raise ValueError("a frame is larger than the image")
        header = b"".join([size, by_kind[b"IHDR"][8:]])
        still = join([(b"IHDR", header), *palette, (b"IDAT", b"".join(parts))])
        yield control, imagecodecs.png_decode(still)


def _over(top: NDArray, bottom: NDArray) -> NDArray:
    """Alpha compositing of pixels with straight alpha."""
    above, below = to_depth(top, np.float32), to_depth(bottom, np.float32)
    upper, lower = above[..., -1:], below[..., -1:] * (1 - above[..., -1:])
    blend = (above * upper + below * lower) / np.maximum(upper + lower, 1e-12)
    blend[..., -1:] = upper + lower
    return to_depth(blend, top.dtype)


# --- Writing ---


class _Coding(NamedTuple):
    """How pixels are stored. The ``clear_index`` lets the previous frame show through."""

    bits: int
    color_type: int
    compress: Callable[[NDArray], bytes]
    rgba: NDArray[np.uint8] | None = None
    clear_index: int | None = None
    plan: NDArray[np.uint8] | None = None


def encode_indexed(
    indices: NDArray[np.uint8],
    rgba: NDArray[np.uint8],
    metadata: Metadata,
    thorough: bool = True,
    tight: bool = False,
    plan: NDArray[np.uint8] | None = None,
) -> bytes:
    """Encode (frames, height, width) indices at the smallest bit depth, in the palette's order.

    A ``tight`` file takes the longest search, and a whole byte for each index if that is smaller.
    """
    codings = [_indexed_coding(rgba, thorough, tight)]
    if tight and codings[0].bits < 8:
        codings.append(_indexed_coding(rgba, thorough, tight, least_bits=8))
    if len(indices) > 1 and thorough:
        padded = rgba if rgba[:, 3].min() == 0 else np.vstack([rgba, np.zeros(4, np.uint8)])
        if len(padded) <= 256:
            clear = int(padded[:, 3].argmin())
            bits = 1 if plan is None else 8  # copies were planned for whole bytes
            coding = _indexed_coding(padded, thorough, tight, bits)
            codings = [*codings * (plan is None), coding._replace(clear_index=clear, plan=plan)]
    files = map_tasks(lambda coding: _assemble(indices[..., None], coding, metadata), codings)
    return min(files, key=len)


def encode(pixels: NDArray, metadata: Metadata, smooth: bool = True, tight: bool = False) -> bytes:
    """Encode (frames, height, width, channels) uint8 or uint16 pixels.

    Predicting each pixel from its neighbours helps ``smooth`` pictures, and harms those with few
    colours. A ``tight`` file takes the longest search.
    """

    def compress(frame: NDArray) -> bytes:
        values, step = _as_bytes(frame), frame.shape[-1] * frame.itemsize
        rows = filter_rows(values, step) if smooth else _packed_rows(values)
        return deflate_tightly(rows) if tight else deflate(rows)

    coding = _Coding(8 * pixels.itemsize, _COLOR_TYPES[pixels.shape[-1]], compress)
    return _assemble(pixels, coding, metadata)


def profile_chunk(metadata: Metadata) -> bytes:
    """Return the chunk that embeds the profile, or no bytes if there is none."""
    return chunk(b"iCCP", b"ICC\0\0" + zlib.compress(metadata.profile)) if metadata.profile else b""


def _indexed_coding(
    rgba: NDArray[np.uint8], thorough: bool, tight: bool, least_bits: int = 1
) -> _Coding:
    bits = next(bits for bits in (1, 2, 4, 8) if bits >= least_bits and len(rgba) <= 1 << bits)

    def compress(frame: NDArray) -> bytes:
        rows = _packed_rows(frame[..., 0], bits)
        if tight:
            return deflate_tightly(rows)
        return deflate(rows, PACKED if bits < 8 else QUICK, thorough)

    return _Coding(bits, INDEXED, compress, rgba)


def _assemble(frames: NDArray, coding: _Coding, metadata: Metadata) -> bytes:
    height, width = frames.shape[1:3]
    parts = [SIGNATURE, Header(width, height, coding.bits, coding.color_type, False).chunk()]
    parts.append(profile_chunk(metadata))
    if metadata.dpi:
        per_meter = (round(dpi / METERS_PER_INCH) for dpi in metadata.dpi)
        parts.append(chunk(b"pHYs", struct.pack(">IIB", *per_meter, 1)))
    if coding.rgba is not None:
        parts.append(chunk(b"PLTE", coding.rgba[:, :3].tobytes()))
        if opacities := coding.rgba[:, 3].tobytes().rstrip(b"\xff"):
            parts.append(chunk(b"tRNS", opacities))
    if len(frames) == 1:
        parts += _image_data(coding.compress(frames[0]))
    else:
        parts += _animation(frames, coding, metadata)
    return b"".join([*parts, chunk(b"IEND", b"")])


def _image_data(stream: bytes) -> Iterator[bytes]:
    for start in range(0, len(stream), _MAX_CHUNK):
        yield chunk(b"IDAT", stream[start : start + _MAX_CHUNK])


def _animation(frames: NDArray, coding: _Coding, metadata: Metadata) -> Iterator[bytes]:
    """Each frame stores the rectangle in which it differs from the one before."""
    assert metadata.durations is not None
    yield chunk(b"acTL", struct.pack(">II", len(frames), metadata.loop))
    patches = map_tasks(partial(_encoded_patch, frames, coding), range(len(frames)))
    for number, (place, blends, stream) in enumerate(patches):
        sequence = max(2 * number - 1, 0)
        delay = _as_seconds(metadata.durations[number])
        yield chunk(b"fcTL", struct.pack(">5I2HxB", sequence, *place, *delay, blends))
        if number:
            yield chunk(b"fdAT", struct.pack(">I", sequence + 1) + stream)
        else:
            yield from _image_data(stream)


def _encoded_patch(
    frames: NDArray, coding: _Coding, number: int
) -> tuple[tuple[int, ...], bool, bytes]:
    """Return a frame's changed part: (width, height, left, top), whether it blends, its data."""
    frame = frames[number]
    if not number:
        return (*frame.shape[1::-1], 0, 0), False, coding.compress(frame)
    drawn = changed = (frame != frames[number - 1]).any(axis=-1)
    if coding.plan is not None:
        drawn = changed | (coding.plan[number] & (STORED | UNCHANGED) == STORED)
    box = bounding_box(drawn)
    patch, versions = frame[box], []
    rgba, clear = coding.rgba, coding.clear_index
    if rgba is not None and clear is not None and (rgba[patch[drawn[box]], 3] == 255).all():
        holed = np.where(drawn[box][..., None], patch, np.uint8(clear))
        versions.append((True, coding.compress(holed)))
    if not versions or coding.plan is not None:
        versions.append((False, coding.compress(patch)))
    blends, stream = min(versions, key=lambda version: len(version[1]))
    return (*patch.shape[1::-1], box[1].start, box[0].start), blends, stream


def _as_seconds(milliseconds: float) -> tuple[int, int]:
    """The nearest fraction whose two parts fit 16 bits."""
    from fractions import Fraction

    seconds = Fraction(min(milliseconds / 1000, 0xFFFF))
    return seconds.limit_denominator(0xFFFF // (int(seconds) + 1) or 1).as_integer_ratio()


def _as_bytes(frame: NDArray) -> NDArray[np.uint8]:
    big_endian = np.ascontiguousarray(frame, frame.dtype.newbyteorder(">"))
    return big_endian.reshape(len(frame), -1).view(np.uint8)


def _packed_rows(values: NDArray[np.uint8], bits: int = 8) -> NDArray[np.uint8]:
    """Unfiltered rows: a zero, then the values, several to a byte if they are short."""
    per_byte = 8 // bits
    height, width = values.shape
    rows = np.zeros((height, 1 + -(-width // per_byte)), np.uint8)
    rows[:, 1:] = values[:, ::per_byte]
    for place in range(1, per_byte):
        part = values[:, place::per_byte]
        rows *= 1 << bits
        rows[:, 1 : 1 + part.shape[1]] |= part
    return rows
