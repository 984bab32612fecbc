"""What the formats' modules share: the caller's request, and guards around other libraries."""

import errno
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from os import SEEK_END
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import Error, FileError, InputError, OptionError, TooLargeError, brief
from imgkmeans.io.metadata import NO_METADATA, Metadata
from imgkmeans.io.source import ChannelAxis, Layout, Source, to_canonical, usual_channels

MAX_PIXELS = 500_000_000
SAMPLES_PER_PIXEL = 4  # the limit on samples is that of an RGBA image at the limit on pixels

# For each EXIF orientation: whether to swap the axes, then the steps along rows and columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

_CHEAP_PIXELS = 1 << 24  # this many take little memory, so their file's length is not checked
# The most pixels that one byte of a file may stand for (for PNG, the most bytes of pixels). PNG and
# GIF cannot compress further. The other formats can, but only by leaving the picture blank.
_MAX_PIXELS_PER_BYTE = {"png": 1032, "gif": 4096, "bmp": 256, "jpeg": 512, "avif": 32768}

_captured: ContextVar[list[str] | None] = ContextVar("captured", default=None)

Result = TypeVar("Result")

# A codec takes well under a second for fewer bytes than this, so Ctrl-C can wait for it.
LONG_BYTES = 4 << 20


class Request(NamedTuple):
    """The reading options. A decoder may scale an image down to ``min_pixels`` and ``min_side``."""

    channel_axis: ChannelAxis = "auto"
    bgr: bool = False
    frame: int | None = None
    max_pixels: int = MAX_PIXELS
    nodata: float | None = None
    min_pixels: int | None = None
    min_side: int = 0
    name: str = NO_METADATA.name
    format: str | None = None

    def frames(self, count: int) -> range:
        """Return the numbers of the frames to decode, out of so many."""
        if self.frame is None:
            return range(count)
        if self.frame >= count:
            raise OptionError(
                f"{self.name} has no frame {self.frame}; pick one from 0 to {count - 1}."
            )
        return range(self.frame, self.frame + 1)

    def excess(self, pixels: int, channels: int = 1) -> str | None:
        """Return words that say how an image of this size is over the limit, or None."""
        if pixels > self.max_pixels:
            return f"{pixels:,} pixels, more than the limit of {self.max_pixels:,}"
        if pixels * channels > (limit := self.max_pixels * SAMPLES_PER_PIXEL):
            return (
                f"{pixels * channels:,} samples in {channels:,} bands, more than the limit of "
                f"{limit:,} ({SAMPLES_PER_PIXEL} for each pixel allowed)"
            )
        return None

    def check_size(self, pixels: int, channels: int = 1) -> None:
        """Refuse more pixels than the limit, or more samples than RGBA has at the limit."""
        if excess := self.excess(pixels, channels):
            raise TooLargeError(
                f"{self.name} has {excess}; "
                "raise max_pixels (--max-pixels) if you trust the file and have the memory."
            )

    def check_tile(self, pixels: int, channels: int) -> None:
        """Refuse a tile or chunk that is over the limit for a whole image.

        A limit below the default does not apply, because users lower it to have tiles used.
        """
        lenient = self._replace(max_pixels=max(self.max_pixels, MAX_PIXELS))
        if excess := lenient.excess(pixels, channels):
            raise InputError(
                f"One tile of {self.name} has {excess}; store it in smaller tiles or with fewer "
                "bands, or raise max_pixels (--max-pixels) if you have the memory."
            )

    def check_alike(self, descriptions: Sequence[object]) -> None:
        """Refuse frames that cannot form one array."""
        if any(description != descriptions[0] for description in descriptions):
            raise InputError(
                f"{self.name} holds {len(descriptions)} images of different sizes or kinds; "
                "pick one with frame (--frame), counting from 0."
            )

    def array_source(self, array: Any) -> Source:
        """Make the source of an array-like, with the axes and the frame that the caller named."""
        metadata, is_callers = Metadata(self.name, self.format), self.format is None
        source = Source.from_array(array, self.channel_axis, self.bgr, metadata, is_callers)
        if self.frame is None:
            return source
        layout = source.layout.without_depth() if source.layout.has_depth else source.layout
        frame = self.frames(len(source.pixels))[0], None
        hidden = None if source.hidden is None else source.hidden[frame]
        return replace(source, pixels=source.pixels[frame], hidden=hidden, layout=layout)

    def source(
        self,
        frames: NDArray,
        *,
        orientation: int = 1,
        channels: tuple[int, bool] | None = None,
        **facts: Any,
    ) -> Source:
        """Make the source of decoded (frames, height, width[, channels]) and `Metadata` facts.

        ``channels`` is the count of colour channels and whether there is alpha, where the number
        of channels does not tell.
        """
        frames = upright(frames.reshape(*frames.shape[:3], -1), orientation)
        pixels, layout = to_canonical(frames if len(frames) > 1 else frames[0], -1, False)
        color_channels, has_alpha = channels or usual_channels(pixels.shape[-1])
        axis = layout.channel_axis if pixels.shape[-1] > 1 else None
        dtype = pixels.dtype if frames.dtype == bool else frames.dtype.newbyteorder("=")
        layout = Layout(layout.shape, axis, self.bgr and color_channels == 3, dtype)
        metadata = Metadata(self.name, self.format, **facts)
        metadata = _sanitized(metadata, pixels, color_channels, orientation)
        return Source(pixels, color_channels, has_alpha, layout, metadata)


def upright(frames: NDArray, orientation: int) -> NDArray:
    """Turn (frames, height, width, channels) as an EXIF orientation says."""
    if orientation not in _ORIENTATIONS:
        return frames
    swap, down, across = _ORIENTATIONS[orientation]
    # Moving whole pixels is several times faster than moving their channels.
    whole = np.ascontiguousarray(frames).view(f"V{frames.shape[-1] * frames.itemsize}")
    turned = (whole.swapaxes(1, 2) if swap else whole)[:, ::down, ::across]
    return np.ascontiguousarray(turned).view(frames.dtype)


def _sanitized(
    metadata: Metadata, pixels: NDArray, color_channels: int, orientation: int
) -> Metadata:
    """Turn the sizes as the picture was turned, and drop facts that are invalid or unused."""
    dpi, profile = metadata.dpi, None
    is_swapped = _ORIENTATIONS.get(orientation, (False,))[0]
    if is_swapped and metadata.pixel_size:
        metadata = metadata._replace(pixel_size=metadata.pixel_size[::-1])
    if dpi and all(1 <= value < 1e8 for value in dpi):
        across, down = map(float, dpi)
        dpi = (down, across) if is_swapped else (across, down)
    else:
        dpi = None
    if metadata.profile and (pixels.dtype.kind == "f" or pixels.dtype in (np.uint8, np.uint16)):
        from imgkmeans.io.profiles import effective_profile

        profile = effective_profile(bytes(metadata.profile), color_channels)
    if len(pixels) == 1:
        metadata = metadata._replace(durations=None, loop=0)
    return metadata._replace(dpi=dpi, profile=profile)


def check_file_length(stream: IO[bytes], format: str, pixels: int) -> None:
    """Refuse a file that is too short for its pixels, before a decoder takes memory for them."""
    if pixels <= _CHEAP_PIXELS or format not in _MAX_PIXELS_PER_BYTE:
        return
    position = stream.tell()
    length = stream.seek(0, SEEK_END)
    stream.seek(position)
    if pixels - _CHEAP_PIXELS > length * _MAX_PIXELS_PER_BYTE[format]:
        raise ValueError("it has far too little data for its size")


# --- Calling the codec libraries ---


@contextmanager
def as_decoding_errors(name: str, format: str) -> Iterator[list[str]]:
    """Turn each library's own ways of failing on a bad file into one clear error.

    What the libraries log on this thread meanwhile is not shown, but added to the list given.
    """
    messages: list[str] = []
    token = _captured.set(messages)
    try:
        yield messages
    except Error:
        raise
    except MemoryError:
        raise FileError(
            f"{name} does not fit in memory; pick one frame, or scale it down first."
        ) from None
    except ImportError as error:
        raise FileError(
            f"{name} needs a decoder that does not load ({brief(error)}); install it again."
        ) from error
    except Exception as error:
        # A damaged offset makes a seek invalid. The system's other errors are not the file's fault.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise FileError(
                f"Cannot read {name}: {error.strerror}; fix that, and try again."
            ) from error
        raise FileError(
            f"{name} is a damaged or unsupported {format} file ({brief(error)}); "
            "get a fresh copy, or export it again."
        ) from error
    finally:
        _captured.reset(token)


def _capture_or_pass(record: logging.LogRecord) -> bool:
    """A logging filter that hides only the messages of our own calls."""
    messages = _captured.get()
    if messages is not None:
        messages.append(record.getMessage())
    return messages is None


for _library in "imagecodecs", "tifffile":
    logging.getLogger(_library).addFilter(_capture_or_pass)


def interruptible(call: Callable[[], Result], size: int) -> Result:
    """Call a codec on ``size`` bytes. A long call gets its own thread, so that Ctrl-C works."""
    if size < LONG_BYTES or threading.current_thread() is not threading.main_thread():
        return call()
    results: list[Result] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(call())
        except BaseException as failure:
            failures.append(failure)

    (thread := threading.Thread(target=run, name="imgkmeans codec", daemon=True)).start()
    while thread.is_alive():  # Windows answers Ctrl-C only between waits
        thread.join(0.2)
    if failures:
        raise failures[0]
    return results[0]
