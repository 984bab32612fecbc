"""Between the caller's axes and the one (depth, height, width, channels) layout."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError, check_integer
from imgkmeans.imaging.depth import cast, to_depth

ChannelAxis = int | Literal["auto"] | None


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

    def without_depth(self) -> "Layout":
        """Return the layout of one frame of this stack."""
        axis = self.channel_axis and self.channel_axis - 1
        return self._replace(shape=self.shape[1:], channel_axis=axis)

    def restore_map(self, values: NDArray) -> NDArray:
        """Give a (depth, height, width) map, such as labels, the caller's spatial shape."""
        return values.reshape(self.shape)

    def restore_colors(self, picture: NDArray, color_dtype: np.dtype | None = None) -> NDArray:
        """Give a picture on the scale of ``Source.srgb()`` the caller's axes, order and dtype."""
        return self._restore_axes(cast(to_depth(picture, color_dtype or self.dtype), self.dtype))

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
        return np.ascontiguousarray(np.moveaxis(picture, -1, self.channel_axis))

    def fit_map(self, values: object, name: str, *, indices: bool = False) -> NDArray:
        """Bring the caller's per-pixel map, such as a mask, into (depth, height, width).

        ``values`` is an array, a Pillow image or an image file, and ``name`` its option's name.
        One plane serves every frame of a stack. With ``indices``, an indexed image gives its
        indices instead of its colours' brightness.
        """
        from imgkmeans.io.maps import read_map

        array = read_map(values, name, indices, int(np.prod(self.shape)))
        for shape in self.shape, self.shape[-2:]:
            if array.shape in (shape, (*shape, 1), (1, *shape)):
                planes = np.broadcast_to(array.reshape(shape), (1, *self.shape)[-3:])
                return np.ascontiguousarray(planes, _working_dtype(array.dtype))
        raise InputError(
            f"{name} has shape {array.shape} but the image has {self.shape}; "
            "give one value per pixel."
        )


def to_canonical(array: NDArray, channel_axis: ChannelAxis, bgr: bool) -> tuple[NDArray, Layout]:
    """Return C-contiguous RGB-ordered (depth, height, width, channels) pixels and the way back."""
    axis = find_channels(array.shape, channel_axis)
    if axis is None:
        pixels = array[..., None]
    else:
        pixels = array if axis == array.ndim - 1 else np.moveaxis(array, axis, -1)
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
    pixels = np.ascontiguousarray(pixels, _working_dtype(pixels.dtype))
    if not pixels.flags.aligned:
        pixels = pixels.copy()
    return (pixels if pixels.ndim == 4 else pixels[None]), layout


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


def _working_dtype(dtype: np.dtype) -> np.dtype:
    """The nearest dtype that kernels take."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder("=")
