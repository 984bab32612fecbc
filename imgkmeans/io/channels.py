"""Inferring from an image's values whether its last channel is alpha, and how deep its colours are.

The samples of tiles merge into that of the whole image, so every tile is read alike.
"""

from dataclasses import replace
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.window import Shape
from imgkmeans.io.source import OVERSHOOT, Source

SAMPLED_PIXELS = 4096
OPAQUE_SHARE = 0.1  # alpha is opaque in at least this share of pixels; a measured band seldom is
DIMMEST_WHITE = 0.25  # of the type's range: values that all lie below are, say, 12 bits in 16
_NEARLY_OPAQUE = 0.9  # of white: a gradient need only reach this, as the sample may miss its end
_MOST_TWIST = 0.1  # a clean gradient's mixed second difference over its slope; noise has about 1
_SAME_LEVEL = 5e-4  # of white: the rounding of float16
_FEW_COLORS = 16  # a channel with no more levels than this is flat artwork
_FEWEST_SAMPLES = 500  # a smaller icon is all edges, which look like grain
_MOST_SMOOTH = 0.7  # a measured 8-bit band is smooth in less than this share of its pixels
_SENSOR_WHITES = 255, 1023, 4095, 16383
_MEASURED = {"has_alpha": False, "color_channels": 0}
_DOUBTFUL = {"has_alpha": False, "maybe_alpha": True}
_UNDECLARED = None, "npy", "zarr"  # the formats that cannot say whether a channel is alpha


class ChannelSample(NamedTuple):
    """What the inference needs to know of an image."""

    pixels: NDArray  # (count, channels), taken on a grid
    flat: NDArray[np.bool_]  # whether the last channel is level or evenly sloped at each pixel
    highest: int  # the largest value of all pixels, if they may not fill their integer type

    @classmethod
    def of(
        cls, source: Source, origin: Shape = (0, 0, 0), whole: Shape | None = None
    ) -> "ChannelSample":
        """Sample an image, or a tile that lies at an even `origin` in the `whole`."""
        pixels = source.pixels
        depth, height, width = whole or pixels.shape[:3]
        stride = 1 + depth // 8
        # An even step keeps each pixel and the neighbours after it in one tile.
        step = 2 + isqrt(depth // stride * height * width // SAMPLED_PIXELS) // 2 * 2
        axes = zip(origin, pixels.shape[:3], (stride, step, step), strict=True)
        planes, rows, columns = np.ix_(*(np.arange(-at % by, end, by) for at, end, by in axes))
        grid, last = pixels[planes, rows, columns], pixels[..., -1]
        below = np.minimum(rows + 1, last.shape[1] - 1)
        beside = np.minimum(columns + 1, last.shape[2] - 1)
        flat = _is_smooth(*(last[planes, y, x] for y in (rows, below) for x in (columns, beside)))
        highest = int(pixels.max()) if _depth_in_doubt(source) else 0
        return cls(grid.reshape(-1, pixels.shape[-1]), flat.reshape(-1), highest)

    def merge(self, other: "ChannelSample") -> "ChannelSample":
        """Return the sample of two tiles together."""
        pixels, flat = map(np.concatenate, zip(self[:2], other[:2], strict=True))
        return ChannelSample(pixels, flat, max(self.highest, other.highest))

    def findings(self, source: Source) -> dict[str, Any]:
        """Return the `Source` fields to replace, in this tile and every other of its image."""
        found: dict[str, Any] = {}
        dtype = source.pixels.dtype
        is_wide = dtype.kind == "u" and dtype.itemsize > 2
        if is_wide and self.highest <= 0xFFFF:
            found["color_dtype"] = dtype = np.min_scalar_type(self.highest)
        elif is_wide and self.highest < full_scale(dtype) >> 8:  # as colours, they would be black
            found["color_dtype"] = dtype = np.dtype(np.int64)
        # 16-bit colours that were made from 8 bits are multiples of 257, however dark.
        if dtype == np.uint16 and _is_plain_rgb(source) and (self.pixels % 257).any():
            whites = (white for white in _SENSOR_WHITES if white >= self.highest)
            found["sensor_white"] = next(whites, None)
        if not _alpha_in_doubt(source):
            return found
        if dtype == np.uint8:
            return found | _DOUBTFUL if self._has_measured_bytes() else found
        values = self.pixels.astype(float)
        is_fill = (values[:, -1] < 0) & (values == values[:, :1]).all(1)  # such as -9999
        finite = np.isfinite(values)
        known = finite[:, -1] & ~is_fill
        if finite.any() and not finite[:, -1].any():
            return found | _MEASURED
        values = np.where(finite, values, 0)[known]
        if not known.any() or _looks_like_alpha(values, self.flat[known], dtype):
            return found
        shares = values / full_scale(dtype)
        is_undeclared = source.metadata.format in _UNDECLARED
        may_be_faint = is_undeclared and dtype.kind == "f" and self.flat.mean() > 0.5  # a shadow
        if not _in_range(shares) or (shares.max() < DIMMEST_WHITE and not may_be_faint):
            return found | _MEASURED
        return found | _DOUBTFUL if is_undeclared else found

    def _has_measured_bytes(self) -> bool:
        """Whether an 8-bit last channel is measured: mostly above 0, grainy, and seldom 255."""
        is_shown = self.pixels[:, -1] > 0
        shown = self.pixels[is_shown]
        return bool(
            len(shown) >= max(_FEWEST_SAMPLES, len(self.pixels) / 2)
            and np.mean(shown[:, -1] == 255) < OPAQUE_SHARE
            and self.flat[is_shown].mean() < _MOST_SMOOTH
            and np.count_nonzero(np.bincount(shown[:, 0].astype(np.uint8))) > _FEW_COLORS
        )


def is_ambiguous(source: Source) -> bool:
    """Whether the image's type and channel count leave its meaning open."""
    return _depth_in_doubt(source) or _alpha_in_doubt(source)


def with_inferred_channels(source: Source) -> Source:
    """The whole image, with the meaning that its values show."""
    if not is_ambiguous(source):
        return source
    return replace(source, **ChannelSample.of(source).findings(source))


def _is_plain_rgb(source: Source) -> bool:
    return source.kind == "rgb" and not source.has_alpha and source.metadata.profile is None


def _depth_in_doubt(source: Source) -> bool:
    """Whether these are unsigned integers of over 8 bits that may use only the lower ones."""
    size = source.pixels.itemsize
    return size > 1 and source.pixels.dtype.kind == "u" and (size > 2 or _is_plain_rgb(source))


def _is_smooth(*corners: NDArray) -> NDArray[np.bool_]:
    """Whether squares of four values, row by row, have a level side or lie nearly in a plane."""
    here, beside, below, across = (corner.astype(float) for corner in corners)
    with np.errstate(invalid="ignore", over="ignore"):
        twist, slope = abs(here - beside - below + across), abs(here - beside) + abs(here - below)
        return (here == beside) | (here == below) | (twist < _MOST_TWIST * slope)


def _alpha_in_doubt(source: Source) -> bool:
    """Whether alpha is a guess: arrays cannot declare it, and tifffile does for any 4 bands."""
    if not source.has_alpha or source.metadata.profile is not None:
        return False
    is_deep_rgb = source.kind == "rgb" and source.pixels.dtype != np.uint8
    format = source.metadata.format
    return format in _UNDECLARED or (format == "tiff" and is_deep_rgb)


def _looks_like_alpha(values: NDArray, flat: NDArray, dtype: np.dtype) -> bool:
    """Whether a deep last channel is often opaque, constant, a clean gradient, or 8-bit."""
    last, white = values[:, -1], full_scale(dtype)
    shown = last[last != 0]
    # A picture that was converted with astype() is still opaque at 255 or 65,535.
    for opaque in {white, 0xFF, 0xFFFF} if shown.size else ():
        is_opaque = np.abs(shown / opaque - 1) < _SAME_LEVEL
        if _in_range(last / opaque) and is_opaque.mean() >= OPAQUE_SHARE:
            return True
    if not _in_range(values / white):
        return False
    levels = values / white * 255
    # Any dim 16-bit number is near the level 0, so integers must meet theirs exactly.
    is_8_bit = np.abs(levels - levels.round()).max() < (255 * _SAME_LEVEL if white == 1 else 1e-6)
    is_drawn = flat.mean() > 0.5 and last.max() >= _NEARLY_OPAQUE * white
    under_top = values[last == last.max(), 0]
    is_faded = (  # a picture at, say, 80% opacity: one level over many colours
        last.max() >= DIMMEST_WHITE * white
        and len(np.unique(under_top)) > _FEW_COLORS
        and len(under_top) >= OPAQUE_SHARE * shown.size
    )
    return bool((shown == last.max()).all() or is_8_bit or is_drawn or is_faded)


def _in_range(shares: NDArray) -> bool:
    return bool(shares.min() >= -OVERSHOOT and shares.max() <= 1 + OVERSHOOT)
