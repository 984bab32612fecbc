"""An image made ready for quantizing: in sRGB, with missing pixels clear and a weight for each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.io.reading import load_map
from imgkmeans.io.source import Source

_LEAST_IMPORTANCE = 1e-6  # of the greatest: colours of no importance still get spare entries


class PreparedImage(NamedTuple):
    """Colours to reduce, and how much each pixel counts.

    Attributes
    ----------
    source : Source
    pixels : ndarray of shape (depth, height, width, channels)
        sRGB, in which missing pixels (nodata, NaN) are clear.
    importance : ndarray of shape (depth, height, width) or None
        0 for pixels that are masked out.
    has_holes : bool
        Whether any pixel is missing.
    """

    source: Source
    pixels: np.ndarray
    importance: np.ndarray | None
    has_holes: bool

    @classmethod
    def of(
        cls,
        source: Source,
        weights: object = None,
        keep_profile: bool = False,
        depth: int | None = None,
    ) -> "PreparedImage":
        """Prepare a source, with the options of `quantize`."""
        source = source.as_picture()
        if source.hidden is not None:
            source = replace(source.within(~source.hidden.max(axis=-1)), hidden=None)
        pixels = source.srgb(keep_profile)
        if depth is not None:
            pixels = to_depth(pixels, f"u{depth // 8}")
        present = (source if source.mask is None else replace(source, mask=None)).valid
        if present is not None:
            pixels = _with_holes(pixels, present)
        importance = source.mask if weights is None else _importance(source, weights)
        return cls(source, np.ascontiguousarray(pixels), importance, present is not None)


def has_content(source: Source) -> bool:
    """Whether there is anything to quantize: a valid pixel, or else a wholly clear picture."""
    source = source.as_picture()
    if source.valid is None or source.valid.any():
        return True
    return source.has_alpha and source.mask is None and not source.pixels[..., -1].any()


def _with_holes(pixels: np.ndarray, present: np.ndarray) -> np.ndarray:
    channels = pixels.shape[-1]
    holed = np.full(
        (*present.shape, channels + channels % 2), full_scale(pixels.dtype), pixels.dtype
    )
    holed[..., :channels] = pixels
    holed[..., -1] *= present
    return holed


def _importance(source: Source, weights: object) -> np.ndarray:
    """Weights with a mean of about 1, so that they still count pixels."""
    given = load_map(weights, source.layout, "weights")
    greatest = given.max()
    if not (given.min() >= 0 and 0 < greatest < np.inf):
        raise InputError("weights must be finite, not negative, and above 0 somewhere.")
    importance = np.divide(given, given.mean(dtype=float), out=np.empty(given.shape, np.float32))
    np.maximum(importance, _LEAST_IMPORTANCE * importance.max(), out=importance)
    return importance if source.mask is None else importance * source.mask
