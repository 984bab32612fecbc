"""The dithering methods, by name."""

import numpy as np

from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.dithering.diffusion import ATKINSON, FLOYD_STEINBERG, Diffusion, diffuse
from imgkmeans.quantization.dithering.ordered import bayer, blue_noise, order
from imgkmeans.quantization.dithering.strength import adaptive_strengths
from imgkmeans.quantization.dithering.tones import Tones
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.mapping.mapper import Mapper, count_indices

# Adaptive diffusion passes on this much of the error in smooth and in rough places: more keeps
# tones truer, less makes quieter pictures and smaller files.
_SMOOTH_STRENGTH, _ROUGH_STRENGTH = 0.85, 0.6
_HALFWAY_ROUGHNESS = 1.5  # in gaps between entries
_TAPS = {"floyd-steinberg": FLOYD_STEINBERG, "atkinson": ATKINSON}
_MAPS = {"bayer": bayer, "blue-noise": blue_noise}


def dither(
    pixels: np.ndarray,
    mapper: Mapper,
    method: str,
    strength: float,
    fills: np.ndarray,
    fitted: bool,
) -> np.ndarray:
    """Dither (depth, height, width, channels) pixels, to entries that were `fitted` to them or not.

    The adaptive method leaves alone the pixels that have one of the (n, 4) colours in `fills`.
    """
    tones = Tones.of(mapper.entries, fitted)
    if method in _MAPS:
        return order(pixels, _MAPS[method](), strength, mapper, tones)
    if method in _TAPS:
        strengths = np.full(pixels.shape[:3], round(255 * strength), np.uint8)
        diffusion = Diffusion(_TAPS[method], np.float32(1), tones)
    else:
        strengths, reach = _adaptive(pixels, mapper, strength, fills)
        diffusion = Diffusion(FLOYD_STEINBERG, np.float32(reach), tones)
    indices = diffuse(pixels, strengths, mapper, diffusion)
    if fitted:
        _use_every_entry(pixels, mapper, indices)
    return indices


def _adaptive(
    pixels: np.ndarray, mapper: Mapper, strength: float, fills: np.ndarray
) -> tuple[np.ndarray, float]:
    """Each pixel's strength, and the largest error to pass on."""
    # Entries as far apart as black and white give tones by mixing alone, and need all the error.
    spacing = _spacing(mapper.entries)
    most = strength * np.interp(spacing, [0, 0.5], [_SMOOTH_STRENGTH, 1])
    least = strength * np.interp(spacing, [0, 1], [_ROUGH_STRENGTH, 1])
    strengths = adaptive_strengths(pixels, most, least, _HALFWAY_ROUGHNESS * spacing)
    if len(fills):
        look_up(pixels, fills, np.zeros(len(fills)), strengths)
    # An error larger than a gap would scatter specks of some distant entry.
    return strengths, spacing


def _use_every_entry(pixels: np.ndarray, mapper: Mapper, indices: np.ndarray) -> None:
    """Give a rare entry that diffusion passed over to the first pixel whose nearest it is."""
    counts = count_indices(indices, len(mapper.entries))
    if counts.all():
        return
    nearest = mapper.indices(pixels).reshape(-1)
    # Such a pixel may have been another entry's only one, so look again.
    while len(places := np.flatnonzero((counts == 0)[nearest])):
        entries, firsts = np.unique(nearest[places], return_index=True)
        indices.flat[places[firsts]] = entries
        counts = count_indices(indices, len(counts))


def hold_still(pixels: np.ndarray, indices: np.ndarray) -> None:
    """Give each pixel of an animation its index from the frame before, if it has not changed."""
    for frame in range(1, len(pixels)):
        changes = np.moveaxis(pixels[frame] != pixels[frame - 1], -1, 0)
        np.copyto(indices[frame], indices[frame - 1], where=~np.logical_or.reduce(list(changes)))


def _spacing(entries: np.ndarray) -> float:
    """The usual gap between neighbouring entries, in their most different channel."""
    unit = to_depth(entries, np.float32)
    some = unit[:: len(unit) // 32 + 1]
    gaps = np.max(
        [abs(channel - few[:, None]) for channel, few in zip(unit.T, some.T, strict=True)], 0
    )
    return float(np.where(gaps > 0, gaps, 1).min(1).mean())
