"""The one form in which every task receives its image."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import ior
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.io.layout import ChannelAxis, Layout, to_canonical
from imgkmeans.io.metadata import NO_METADATA, Metadata

# How far floats may stray from 0..1: enough for Lanczos ringing, too little to hide another range.
OVERSHOOT = 0.3


@dataclass(frozen=True, eq=False)
class Source:
    """An image's stored numbers, with what is known of them.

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
        The only bands whose missing values leave a pixel out.
    maybe_alpha : bool
        Whether the last channel seems measured, but would be alpha if this were a picture.
    color_dtype : numpy.dtype or None
        The type on whose scale wide unsigned integers are colours, if not their own.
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
    borrowed: bool = False

    @classmethod
    def from_array(
        cls,
        array: NDArray,
        channel_axis: ChannelAxis = "auto",
        bgr: bool = False,
        metadata: Metadata = NO_METADATA,
    ) -> Self:
        """Take 1 to 4 channels as grey, grey and alpha, RGB and RGBA, and more as other bands."""
        pixels, layout = to_canonical(array, channel_axis, bgr)
        channels = pixels.shape[-1]
        color_channels = 1 if channels < 3 else 3 if channels < 5 else 0
        return cls(pixels, color_channels, channels in (2, 4), layout, metadata)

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

    @cached_property
    def valid(self) -> NDArray[np.bool_] | None:
        """False where a pixel is masked out, nodata or not finite; None if none is."""
        valid = self.mask
        bands = np.moveaxis(self.pixels, -1, 0)
        counted = self.chosen or range(self.band_count)
        with_alpha = [*counted, *[-1] * self.has_alpha]
        if self.hidden is not None:
            valid = _both(valid, ~self.hidden[..., with_alpha].max(axis=-1))
        if self.pixels.dtype.kind == "f" and not _all_finite(self.pixels):
            for band in with_alpha:
                valid = _both(valid, np.isfinite(bands[band]))
        with np.errstate(over="ignore"):
            if self.nodata is not None and self._is_color_level(self.nodata):
                valid = _both(valid, reduce(ior, (band != self.nodata for band in bands)))
            elif self.nodata is not None:
                for band in counted:
                    valid = _both(valid, bands[band] != self.nodata)
        return None if valid is None or valid.all() else valid

    @cached_property
    def visible(self) -> NDArray[np.bool_] | None:
        """Like ``valid``, and also False where a pixel is fully transparent."""
        if not self.has_alpha or self.pixels[..., -1].min() > 0:
            return self.valid
        return _both(self.valid, self.pixels[..., -1] > 0)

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
        colors = self.as_picture()._color_bands()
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
        """Whether a real colour may have this in some of its channels, as pure red has 0."""
        dtype = self.pixels.dtype
        is_picture = self.color_channels and (self.kind != "bands" or dtype == np.uint8)
        return bool(is_picture) and dtype != np.int16 and 0 <= value <= max(self.white, 255)

    def _color_bands(self) -> NDArray:
        if not self.color_channels:
            raise InputError(
                f"The {self.pixels.shape[-1]} bands of {self.metadata.name} are not declared as "
                "colour; pick one or three from read_image(), or segment them with space='raw'."
            )
        if self.kind != "bands":
            return self.pixels
        return self.pixels.take([*range(self.color_channels), *[-1] * self.has_alpha], axis=-1)

    def _within_range(self, colors: NDArray) -> NDArray:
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
