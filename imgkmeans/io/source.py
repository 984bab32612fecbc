"""The one form in which every task receives its image, and the way back to the caller's."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import ior
from typing import Any, Literal, NamedTuple, Self

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError, check_integer
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import cast, full_scale, to_depth
from imgkmeans.io.metadata import NO_METADATA, Metadata
from imgkmeans.runtime import map_blocks

ChannelAxis = int | Literal["auto"] | None

# How far floats may stray from 0..1: enough for Lanczos ringing, too little to hide another range.
OVERSHOOT = 0.3

# The most bytes that a `Snapshot` copies. A copy is quicker than a checksum, and outlasts changes
# to the caller's array, but doubles the memory.
MOST_COPIED = 128_000_000
_BLOCK_BYTES = 1 << 22


class Layout(NamedTuple):
    """How the caller holds an image.

    Attributes
    ----------
    shape : tuple of int
        The spatial shape: (height, width), or (depth, height, width) for a stack or animation.
    channel_axis : int or None
        Where the channels are, if the image has an axis for them.
    bgr : bool
        Whether blue comes first.
    dtype : numpy.dtype
        The caller's dtype.
    """

    shape: tuple[int, ...]
    channel_axis: int | None
    bgr: bool
    dtype: np.dtype

    @property
    def has_depth(self) -> bool:
        """Whether the image is a volume, a stack or an animation."""
        return len(self.shape) == 3

    @property
    def canonical_shape(self) -> tuple[int, int, int]:
        """The (depth, height, width), with a depth of 1 for a flat image."""
        return (1, *self.shape)[-3:]  # type: ignore[return-value]

    def without_depth(self) -> "Layout":
        """Return the layout of one frame of this stack."""
        axis = self.channel_axis and self.channel_axis - 1
        return self._replace(shape=self.shape[1:], channel_axis=axis)

    def restore_map(self, values: NDArray) -> NDArray:
        """Give a (depth, height, width) map, such as labels, the caller's spatial shape."""
        return values.reshape(self.shape)

    def restore_colors(self, picture: NDArray, color_dtype: np.dtype | None = None) -> NDArray:
        """Give a picture on the scale of ``Source.srgb()`` the caller's axes, order and dtype."""
        if color_dtype or picture.dtype != self.dtype:
            picture = cast(to_depth(picture, color_dtype or self.dtype), self.dtype)
        return self._restore_axes(picture)

    def restore_values(self, picture: NDArray) -> NDArray:
        """Give a picture in the units of ``Source.pixels`` the caller's axes, order and dtype."""
        if self.dtype == bool:
            return self._restore_axes(picture > 127)
        return self._restore_axes(cast(picture, self.dtype))

    def _restore_axes(self, picture: NDArray) -> NDArray:
        picture = picture.reshape(*self.shape, picture.shape[-1])
        if self.bgr:
            picture = swap_red_and_blue(picture)
        if self.channel_axis is None:
            return picture[..., 0] if picture.shape[-1] == 1 else picture
        axes = list(range(len(self.shape)))
        axes.insert(self.channel_axis, -1)
        return np.ascontiguousarray(picture.transpose(axes))  # moveaxis takes ten times as long


def to_canonical(array: NDArray, channel_axis: ChannelAxis, bgr: bool) -> tuple[NDArray, Layout]:
    """Return C-contiguous RGB-ordered (depth, height, width, channels) pixels and the way back."""
    axis = find_channels(array.shape, channel_axis)
    if axis is None:
        pixels = array[..., None]
    else:
        pixels = array.transpose(*range(axis), *range(axis + 1, array.ndim), axis)
    if pixels.ndim not in (3, 4) or not pixels.size:
        raise InputError(
            f"An array of shape {array.shape} with channel_axis={channel_axis!r} is no image; "
            "give pixels along two or three axes, besides any channels."
        )
    layout = Layout(pixels.shape[:-1], axis, bgr, array.dtype)
    if bgr:
        pixels = swap_red_and_blue(pixels)
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    pixels = np.ascontiguousarray(pixels, working_dtype(pixels.dtype))
    if not pixels.flags.aligned:
        pixels = pixels.copy()
    return (pixels if pixels.ndim == 4 else pixels[None]), layout


def usual_channels(count: int) -> tuple[int, bool]:
    """Return how many of so many channels are colour, and whether the last one is alpha.

    One to four are grey, grey and alpha, RGB and RGBA. More are measured bands.
    """
    return (1 if count < 3 else 3 if count < 5 else 0), count in (2, 4)


def swap_red_and_blue(pixels: NDArray) -> NDArray:
    """Turn RGB(A) into BGR(A) or back; other channel counts have no such order."""
    if pixels.shape[-1] not in (3, 4):
        return pixels
    swapped = np.array(pixels, order="C")
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped


def as_real_array(values: object, name: str) -> NDArray:
    """Return any array-like as an array of real numbers."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot take {name} as an array of numbers: {error}") from error
    if array.dtype.kind not in "buif":
        found = f"an array of {array.dtype}" if array.ndim else type(values).__name__
        raise InputError(
            f"Cannot take {found} as {name}; give a path, a binary file, a Pillow image "
            "or an array of real numbers."
        )
    return array


def is_masked(values: object) -> bool:
    """Whether this is a masked array that hides a value. Plain arrays avoid importing those."""
    return type(values) is not np.ndarray and bool(np.ma.is_masked(values))


def find_channels(shape: tuple[int, ...], channel_axis: ChannelAxis) -> int | None:
    """Return the axis of an array's channels, if it has one."""
    if channel_axis is None or len(shape) < 2:
        return None
    if channel_axis != "auto":
        return check_integer("channel_axis", channel_axis, -len(shape), len(shape) - 1) % len(shape)
    if len(shape) == 2:
        return None
    if shape[-1] <= 4:
        return len(shape) - 1
    raise InputError(
        f"The axes of an array of shape {shape} are ambiguous; set channel_axis to the axis that "
        "holds the channels, or to None for a volume."
    )


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return the nearest dtype that kernels take."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@dataclass(eq=False)
class Source:
    """An image's stored numbers, with what is known of them.

    Never assign to a field, but use ``dataclasses.replace``. The class is not frozen only because
    that would make it four times as slow to create.

    Attributes
    ----------
    pixels : ndarray of shape (depth, height, width, channels)
        Upright, C-contiguous, in native byte order and RGB order: integers, float32 or float64.
        It may be the caller's own memory, so it is never written to.
    color_channels : {0, 1, 3}
        How many leading channels are grey or RGB.
    has_alpha : bool
        Whether the last channel is straight alpha.
    layout : Layout
        The way back to the caller's axes.
    metadata : Metadata
        What outputs take over.
    mask : bool ndarray of shape (depth, height, width) or None
        False where the caller or the file leaves a pixel out.
    nodata : float or None
        The value that marks a missing pixel.
    hidden : bool ndarray like ``pixels`` or None
        The values that a NumPy masked array hides.
    chosen : tuple of int or None
        The bands that a task uses, if not all. Only their missing values leave a pixel out.
    maybe_alpha : bool
        Whether the last channel seems to be measured, yet counts as alpha in work on colours.
    color_dtype : numpy.dtype or None
        For uint32 or uint64 pixels that hold smaller numbers, the type that sets their white.
    sensor_white : int or None
        The white of 16-bit colour that uses fewer bits, such as 4095. It serves to name colours;
        outputs stay on the scale of the input.
    borrowed : bool
        Whether the pixels are the caller's memory, which may change once the call returns.
    """

    pixels: NDArray
    color_channels: int
    has_alpha: bool
    layout: Layout
    metadata: Metadata = NO_METADATA
    mask: NDArray[np.bool_] | None = None
    nodata: float | None = None
    hidden: NDArray[np.bool_] | None = None
    chosen: tuple[int, ...] | None = None
    maybe_alpha: bool = False
    color_dtype: np.dtype | None = None
    sensor_white: int | None = None
    borrowed: bool = False

    def __post_init__(self) -> None:
        """Round nodata to the caller's float type: float16 holds -9999 as -10000."""
        if self.nodata is not None and self.layout.dtype.kind == "f":
            with np.errstate(over="ignore"):
                self.nodata = float(self.layout.dtype.type(self.nodata))

    @classmethod
    def from_array(
        cls,
        values: Any,
        channel_axis: ChannelAxis = "auto",
        bgr: bool = False,
        metadata: Metadata = NO_METADATA,
        is_callers: bool = False,
    ) -> Self:
        """Make a source with the `usual_channels`. If the array `is_callers`, it is `borrowed`."""
        array = as_real_array(values, "an image")
        pixels, layout = to_canonical(array, channel_axis, bgr)
        source = cls(pixels, *usual_channels(pixels.shape[-1]), layout, metadata)
        source.borrowed = is_callers and np.may_share_memory(pixels, array)
        if is_masked(values):
            source.hidden = to_canonical(np.ma.getmaskarray(values), channel_axis, bgr)[0] > 0
        return source

    @property
    def bands(self) -> NDArray:
        """A view of the pixels without their alpha."""
        return self.pixels[..., : self.band_count]

    @property
    def band_count(self) -> int:
        """How many channels there are besides alpha."""
        return self.pixels.shape[-1] - self.has_alpha

    @property
    def kind(self) -> Literal["gray", "rgb", "bands"]:
        """What the channels are, alpha aside. One band is grey; RGB plus infrared is bands."""
        bands = self.band_count
        return "gray" if bands == 1 else "rgb" if bands == self.color_channels else "bands"

    @property
    def white(self) -> int:
        """The value of white, and of opaque, if the pixels are colours."""
        return full_scale(self.color_dtype or self.pixels.dtype)

    @property
    def apparent_white(self) -> int:
        """The value that looks white: `sensor_white` if there is one, and else `white`."""
        return self.sensor_white or self.white

    @cached_property
    def valid(self) -> NDArray[np.bool_] | None:
        """False where a pixel is masked out, nodata or not finite; None if none is."""
        valid = self.mask
        counted = self.chosen or range(self.pixels.shape[-1] - self.has_alpha)
        with_alpha = [*counted, -1] if self.has_alpha else counted
        if self.hidden is not None:
            valid = _both(valid, ~self.hidden[..., with_alpha].max(axis=-1))
        if self.pixels.dtype.kind == "f" and not _all_finite(self.pixels):
            for band in with_alpha:
                valid = _both(valid, np.isfinite(self.pixels[..., band]))
        if self.nodata is not None and self._is_color_level(self.nodata):
            bands = np.moveaxis(self.pixels, -1, 0)
            valid = _both(valid, reduce(ior, (band != self.nodata for band in bands)))
        elif self.nodata is not None:
            with np.errstate(over="ignore"):
                for band in counted:
                    valid = _both(valid, self.pixels[..., band] != self.nodata)
        return None if valid is None or valid.all() else valid

    @cached_property
    def visible(self) -> NDArray[np.bool_] | None:
        """Like ``valid``, and also False where a pixel is fully transparent."""
        if not self.has_alpha or self.pixels[..., -1].min() > 0:
            return self.valid
        return _both(self.valid, self.pixels[..., -1] > 0)

    def gaps(self) -> NDArray[np.bool_]:
        """Return which single values of ``bands`` are missing, also in bands not ``chosen``."""
        gaps = ~np.isfinite(self.bands)
        if self.hidden is not None:
            gaps |= self.hidden[..., : self.band_count]
        if self.nodata is not None and not self._is_color_level(self.nodata):
            with np.errstate(over="ignore"):
                gaps |= self.bands == self.nodata
        return gaps

    def require_pixels(self) -> Self:
        """Return the source, unless none of its pixels is ``visible``."""
        if self.visible is not None and not self.visible.any():
            raise no_pixels(self.metadata.name)
        return self

    def as_picture(self) -> Self:
        """Return the source for work that needs colours, where a doubtful channel is alpha."""
        return replace(self, has_alpha=True, maybe_alpha=False) if self.maybe_alpha else self

    def within(self, mask: NDArray[np.bool_]) -> Self:
        """Return the source with the pixels outside a (depth, height, width) mask left out too."""
        return replace(self, mask=mask if self.mask is None else mask & self.mask)

    def srgb(self, keep_profile: bool = False) -> NDArray:
        """Return the pixels for colour work, converted from the file's profile unless it is kept.

        The shape is (depth, height, width, channels), the channels grey, grey and alpha, RGB or
        RGBA, and the dtype uint8, uint16 or a float in 0..1. Plain pixels are not copied; others
        are converted on each call. Pixels that are not ``valid`` hold some colour in range.
        """
        if not self.color_channels:
            raise InputError(
                f"The {self.pixels.shape[-1]} bands of {self.metadata.name} are not declared as "
                "colour; pick one or three from read_image(), or segment them with space='raw'."
            )
        colors = self.pixels
        if not self.maybe_alpha and self.band_count > self.color_channels:
            colors = colors.take([*range(self.color_channels), *[-1] * self.has_alpha], axis=-1)
        if self.color_dtype:
            colors = colors.astype(self.color_dtype)
        if colors.dtype.kind != "u":
            colors = self._within_range(colors)
        elif colors.itemsize > 2:
            colors = to_depth(colors, np.float64)
        if self.metadata.profile is None or keep_profile:
            return colors
        from imgkmeans.io.profiles import to_srgb

        colors = to_srgb(colors, self.metadata.profile)
        return colors.clip(0, 1, out=colors) if colors.dtype.kind == "f" else colors

    def in_srgb(self) -> Self:
        """Return the source with its profile applied, at the stored depth and in all its bands."""
        if self.metadata.profile is None:
            return self
        from imgkmeans.io.profiles import to_srgb

        pixels = to_srgb(self.pixels, self.metadata.profile)
        metadata = self.metadata._replace(profile=None)
        return replace(self, pixels=pixels, metadata=metadata, mask=self.valid, nodata=None)

    def _is_color_level(self, value: float) -> bool:
        """Whether a colour may have this value in some channels, as pure red has 0 in two."""
        dtype = self.pixels.dtype
        is_picture = self.color_channels and (self.kind != "bands" or dtype == np.uint8)
        return bool(is_picture) and dtype != np.int16 and 0 <= value <= max(self.white, 255)

    def _within_range(self, colors: NDArray) -> NDArray:
        """Return signed integers as uint8 and floats clipped to 0..1, if they are colours."""
        judged = colors if self.valid is None else np.where(self.valid[..., None], colors, 0)
        low, high = judged.min(), judged.max()
        if self.valid is not None:
            colors = np.nan_to_num(colors).clip(0, np.int16(full_scale(colors.dtype)))
        if colors.dtype.kind == "i" and low >= 0 and high <= 255:
            return colors.astype(np.uint8)
        if colors.dtype.kind == "f" and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
            return colors if low >= 0 and high <= 1 else colors.clip(0, 1)
        raise InputError(
            f"The {self.pixels.dtype} values of {self.metadata.name} range from {low:g} to "
            f"{high:g}, which is not colour; scale them to floats in 0..1, or to uint8 or uint16."
        )


def no_pixels(name: str) -> InputError:
    """Return the error for an image of which nothing is left to work on."""
    return InputError(
        f"Every pixel of {name} is masked out, transparent, NaN or nodata; "
        "check the mask, the nodata value and the bands."
    )


def _all_finite(values: NDArray) -> bool:
    return bool(np.isfinite(values.min()) and np.isfinite(values.max()))


def _both(known: NDArray[np.bool_] | None, fresh: NDArray[np.bool_]) -> NDArray[np.bool_]:
    if known is not None:
        fresh &= known
    return fresh


class Snapshot:
    """Keeps a copy of borrowed pixels or, if they are too large for that, their checksum.

    Attributes
    ----------
    unchecked : Source
        The image without the check, for its shape, layout and metadata, which cannot change.
    """

    def __init__(self, source: Source) -> None:
        if source.borrowed and source.pixels.nbytes <= MOST_COPIED:
            source = replace(source, pixels=_copied(source.pixels), borrowed=False)
        self.unchecked = source
        self._checksums = _checksums(source.pixels) if source.borrowed else None

    def checked(self) -> Source:
        """Return the image as it was, or raise `InputError` if the caller has changed it."""
        if self._checksums and _checksums(self.unchecked.pixels) != self._checksums:
            raise InputError(
                "The image's array has changed since this result was made, and arrays over "
                f"{MOST_COPIED // 10**6} MB are not copied; pass a copy, or use the result first."
            )
        return self.unchecked


def _copied(pixels: NDArray) -> NDArray:
    """Share a large copy among the threads, since most of its time goes to page faults."""
    if pixels.nbytes <= _BLOCK_BYTES:
        return pixels.copy()
    values = pixels.reshape(-1)
    copy, block = np.empty_like(values), _BLOCK_BYTES // values.itemsize
    map_blocks(lambda at: np.copyto(copy[at], values[at]), len(values), block)
    return copy.reshape(pixels.shape)


def _checksums(pixels: NDArray) -> list[int]:
    data: Any = pixels.reshape(-1).view(np.uint8).data
    return map_blocks(lambda at: imagecodecs.deflate_crc32(data[at]), len(data), _BLOCK_BYTES)
