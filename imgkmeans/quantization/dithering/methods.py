"""The dithering methods by name, and where the adaptive one dithers how much."""

import numpy as np

from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.labels import count_labels
from imgkmeans.quantization.dithering.diffusion import (
    ATKINSON,
    FLOYD_STEINBERG,
    SECOND_ORDER,
    Diffusion,
    diffuse,
)
from imgkmeans.quantization.dithering.mixing import mixing_of, spacing_of
from imgkmeans.quantization.dithering.ordered import bayer, blue_noise, ordered_dither
from imgkmeans.quantization.keys import differing, look_up
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.options import Dither
from imgkmeans.runtime import Fixed, kernel, map_blocks

# Adaptive diffusion passes on this much of the error in smooth and in rough places: more keeps
# tones truer, less makes quieter pictures and smaller files.
_SMOOTH_STRENGTH, _ROUGH_STRENGTH = 0.85, 0.6
_HALFWAY_ROUGHNESS = 1.5  # the roughness that is halfway between the two, in gaps between entries
# Colour plus error is rounded to this share of the gap between entries, but to at most 4 levels of
# 255. Coarser rounding finds more colours in the cache, and adds noise.
_ROUNDING, _COARSEST_ROUNDING = 0.3, 4
_TAPS = {"floyd-steinberg": FLOYD_STEINBERG, "atkinson": ATKINSON}
_MAPS = {"bayer": bayer, "blue-noise": blue_noise}

_BLOCK_PIXELS = 1 << 17
_PROBED_ROWS = 8  # one row in so many nearly always shows that every entry is used


def dither(
    method: Dither,
    strength: float,
    fills: np.ndarray,
    is_fitted: bool,
    linear_light: bool,
    pixels: np.ndarray,
    mapper: Mapper,
) -> np.ndarray:
    """Dither (depth, height, width, channels) pixels, to entries that were fitted to them or not.

    The adaptive method leaves alone the pixels that have one of the (n, 4) colours in `fills`.
    """
    mixing, matching = mixing_of(mapper, is_fitted, linear_light)
    if method in _MAPS:
        indices = ordered_dither(pixels, _MAPS[method](), strength, matching, mixing)
    else:
        # Inks give tones by mixing alone, and need all the error.
        taps, limit = _TAPS.get(method, SECOND_ORDER), 1.0
        spacing = spacing_of(mapper.entries)
        if method in _TAPS:
            strengths = np.full(pixels.shape[:3], round(255 * strength), np.uint8)
        else:
            if not mixing.chroma:
                # An error larger than a gap would scatter specks of some distant entry.
                taps, limit = FLOYD_STEINBERG, spacing
            strengths = _adaptive(pixels, limit, strength, fills)
        rounding = min(int(255 * spacing * _ROUNDING), _COARSEST_ROUNDING)
        diffusion = Diffusion(taps, np.float32(limit), mixing, np.float32(rounding))
        indices = diffuse(pixels, strengths, matching, diffusion)
    if mixing.chroma:
        _keep_entries(pixels, mapper, indices)
    if is_fitted and method not in _MAPS:
        _use_every_entry(pixels, mapper, indices)
    return indices


def _adaptive(pixels: np.ndarray, spacing: float, strength: float, fills: np.ndarray) -> np.ndarray:
    """Each pixel's strength, for entries that lie so far apart."""
    most = strength * np.interp(spacing, [0, 0.5], [_SMOOTH_STRENGTH, 1])
    least = strength * np.interp(spacing, [0, 1], [_ROUGH_STRENGTH, 1])
    strengths = _strength_map(pixels, most, least, _HALFWAY_ROUGHNESS * spacing)
    if len(fills):
        look_up(pixels, fills, np.zeros(len(fills)), strengths)
    return strengths


def _keep_entries(pixels: np.ndarray, mapper: Mapper, indices: np.ndarray) -> None:
    """Give pixels that are an entry that entry, so that text and fills in an ink stay clean."""
    colors = to_depth(mapper.entries, pixels.dtype)
    look_up(pixels, colors, mapper.indices(colors), indices)


def _use_every_entry(pixels: np.ndarray, mapper: Mapper, indices: np.ndarray) -> None:
    """Give each entry that diffusion left unused to the first pixel that is nearest to it."""
    if count_labels(indices[:, ::_PROBED_ROWS], len(mapper.entries)).all():
        return
    counts = count_labels(indices, len(mapper.entries))
    if counts.all():
        return
    nearest = mapper.indices(pixels).reshape(-1)
    # Such a pixel may have been another entry's only one, so look again.
    while len(places := np.flatnonzero((counts == 0)[nearest])):
        entries, firsts = np.unique(nearest[places], return_index=True)
        indices.flat[places[firsts]] = entries
        counts = count_labels(indices, len(counts))


def hold_still(pixels: np.ndarray, indices: np.ndarray) -> None:
    """Give each pixel of an animation its index from the frame before, if it has not changed."""
    for frame in range(1, len(pixels)):
        is_still = ~differing(pixels[frame], pixels[frame - 1])
        np.copyto(indices[frame], indices[frame - 1], where=is_still)


def _strength_map(pixels: np.ndarray, most: float, least: float, halving: float) -> np.ndarray:
    """How much error each pixel takes, of 255: from `most` down to `least` as roughness grows.

    `halving` is the roughness, on a scale of 0..1, at which it is halfway.
    """
    _, height, width, channels = pixels.shape
    rows = pixels.reshape(-1, width * channels)
    strengths = np.empty((len(rows), width), np.uint8)
    curve = np.float32(255 * least), np.float32(255 * (most - least))
    per_unit = np.float32(1 / (full_scale(pixels.dtype) * halving))

    def measure_block(block: slice) -> None:
        rough, out = np.zeros(width * channels, np.float32), strengths[block]
        _strengths(rows, Fixed(channels), height, block.start, per_unit, *curve, rough, out)

    map_blocks(measure_block, len(rows), _BLOCK_PIXELS // width + 1)
    return strengths.reshape(pixels.shape[:3])


@kernel
def _strengths(
    rows: np.ndarray,
    channels: int,
    height: int,
    start: int,
    per_unit: np.float32,
    least: np.float32,
    extra: np.float32,
    rough: np.ndarray,
    strengths: np.ndarray,
) -> None:
    for line in range(len(strengths)):
        y = start + line
        here, out = rows[y], strengths[line]
        above, below = rows[y - (y % height > 0)], rows[y + (y % height < height - 1)]
        # Second differences, which a gradient of any slope leaves at zero.
        for at in range(len(here)):
            twice = np.float32(here[at]) * np.float32(2)
            rough[at] = abs(twice - np.float32(above[at]) - np.float32(below[at]))
        middle, right, inner = here[channels:], here[2 * channels :], rough[channels:]
        for at in range(len(right)):
            twice = np.float32(middle[at]) * np.float32(2)
            inner[at] += abs(twice - np.float32(here[at]) - np.float32(right[at]))
        for x in range(len(out)):
            roughness = np.float32(0)
            for channel in range(channels):
                roughness = max(roughness, rough[x * channels + channel] * per_unit)
            out[x] = np.int32(least + extra / (np.float32(1) + roughness * roughness))
