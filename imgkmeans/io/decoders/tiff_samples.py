"""TIFF: what the samples of a pixel mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from imgkmeans.imaging.depth import full_scale, straight_alpha, stretch, to_depth
from imgkmeans.io.profiles import cmyk_to_srgb, lab_to_srgb

_COLOR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def interpret(samples: NDArray, page: Any) -> tuple[NDArray, tuple[int, bool]]:
    """Return the pixels, colour first and alpha last, with `Request.source`'s ``channels``.

    Samples that need no change are returned themselves.
    """
    if page.photometric not in _COLOR_SAMPLES or samples.dtype.kind not in "buif":
        raise ValueError("it holds raw sensor data or samples that are not real numbers")
    count = _COLOR_SAMPLES[page.photometric]
    samples = _at_full_range(samples, page)
    stored = samples[..., :count]
    colors = _to_gray_or_rgb(stored, page)
    extras = list(range(count, samples.shape[-1]))
    alpha = _alpha_sample(page, count) if samples.shape[-1] == page.samplesperpixel else None
    if alpha is not None:
        extras.sort(key=lambda sample: sample == alpha)
    if colors is not stored or extras != sorted(extras):
        samples = np.concatenate([colors, to_depth(samples[..., extras], colors.dtype)], axis=-1)
    if alpha is not None and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        samples = straight_alpha(samples)
    is_color = colors.shape[-1] == 3 or len(extras) == (alpha is not None)
    return samples, (colors.shape[-1] if is_color else 0, alpha is not None)


def _alpha_sample(page: Any, color_samples: int) -> int | None:
    if not page.extrasamples:  # OpenCV, for one, leaves the tag out
        return 3 if (color_samples, page.samplesperpixel) == (3, 4) else None
    first = page.samplesperpixel - len(page.extrasamples)
    kinds = enumerate(page.extrasamples, first)
    return next((sample for sample, kind in kinds if kind != EXTRASAMPLE.UNSPECIFIED), None)


def _at_full_range(samples: NDArray, page: Any) -> NDArray:
    """Stretch odd bit depths, except those of indices and of deep grey, which is measurements."""
    bits = page.bitspersample
    if page.photometric == PHOTOMETRIC.PALETTE or not isinstance(bits, int):
        return samples
    if bits < 8 or (8 < bits < 16 and page.photometric == PHOTOMETRIC.RGB):
        return stretch(samples.view(np.uint8) if bits == 1 else samples, (1 << bits) - 1)
    return samples


def _to_gray_or_rgb(stored: NDArray, page: Any) -> NDArray:
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if stored.dtype.kind == "u":
            return (1 << max(page.bitspersample, 8)) - 1 - stored
        case PHOTOMETRIC.PALETTE:
            return _palette(page.colormap).take(stored[..., 0], axis=0)
        case PHOTOMETRIC.SEPARATED:
            return cmyk_to_srgb(stored, page.tags.valueof("InterColorProfile"))
        case PHOTOMETRIC.CIELAB:
            lab = stored.view(f"i{stored.itemsize}") / np.float32(256 ** (stored.itemsize - 1))
            lab[..., 0] = stored[..., 0] * (100 / full_scale(stored.dtype))
            return lab_to_srgb(lab, stored.dtype)
        case PHOTOMETRIC.YCBCR if not _is_converted_by_jpeg(page):
            centered = to_depth(stored, np.float32) - np.array([0, 128, 128], np.float32) / 255
            return to_depth(centered @ _YCBCR_TO_RGB, stored.dtype)
    return stored


def _is_converted_by_jpeg(page: Any) -> bool:
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return is_jpeg and page.planarconfig == PLANARCONFIG.CONTIG


def _palette(colormap: NDArray[np.uint16]) -> NDArray:
    """Programs widen their 8-bit palettes by 257, by 256 or, wrongly, not at all."""
    entries = colormap.T
    if entries.max() < 256:
        return entries.astype(np.uint8)
    if not (entries % 257).any() or not (entries % 256).any():
        return (entries >> 8).astype(np.uint8)
    return entries
