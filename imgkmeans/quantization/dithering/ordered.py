"""Ordered dithering for any palette, by Knoll's patterns.

Each pixel draws up a list of entries that average to its colour. A threshold map that repeats
across the image then picks one of them, by its rank from dark to light.
"""

import functools

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.imaging.color import intensity
from imgkmeans.imaging.depth import full_scale
from imgkmeans.quantization.dithering.gamut import apply_table
from imgkmeans.quantization.dithering.mixing import Mixing, add_errors
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.matching.nearest import Batch, Matcher, match, unpack_with_alpha
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_BLOCK_PIXELS = 1 << 15
_NOISE_SIDE = TILE
_NOISE_SPREAD = 1.7  # pixels: how far apart blue noise pushes its dots


@functools.cache
def bayer() -> np.ndarray:
    """Bayer's 8 by 8 map, as thresholds in 0..1 repeated to a tile's width."""
    ranks = np.zeros((1, 1))
    for _ in range(3):
        ranks = np.block([[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]])
    return np.tile((ranks + 0.5) / ranks.size, (1, TILE // 8)).astype(np.float32)


@functools.cache
def blue_noise() -> np.ndarray:
    """A map without low frequencies: each next dot goes into the largest void (Ulichney, 1993)."""
    side = _NOISE_SIDE
    gaps = np.minimum(np.arange(side), side - np.arange(side))
    crowding = np.tile(np.exp(-(gaps[:, None] ** 2 + gaps**2) / (2 * _NOISE_SPREAD**2)), (2, 2))
    crowded = 0.02 * np.random.default_rng(0).random((side, side))  # or the dots form a lattice
    thresholds = np.empty((side, side), np.float32)
    for rank in range(side * side):
        y, x = divmod(int(crowded.argmin()), side)
        thresholds[y, x], crowded[y, x] = (rank + 0.5) / side**2, np.inf
        crowded += crowding[side - y : 2 * side - y, side - x : 2 * side - x]
    return thresholds


def ordered_dither(
    pixels: np.ndarray, thresholds: np.ndarray, strength: float, mapper: Mapper, mixing: Mixing
) -> np.ndarray:
    """Dither (depth, height, width, channels) pixels by a map that is a tile wide."""
    height, width, channels = pixels.shape[1:]
    rows = pixels.reshape(-1, width, channels)
    indices = np.empty(rows.shape[:2], mapper.index_type)
    by_rank = intensity(mapper.entries).argsort(kind="stable").astype(np.int32)
    ranking = by_rank.argsort().astype(np.int32), by_rank
    # Few entries lie far apart, and need long lists for fine steps between them.
    length = (
        64 if len(by_rank) <= 4 else 32 if len(by_rank) <= 8 else 16 if len(by_rank) <= 64 else 8
    )
    scale = np.float32(1 / full_scale(pixels.dtype))

    def order_block(block: slice) -> None:
        maps = thresholds[np.arange(block.start, block.stop) % height % len(thresholds)] * length
        scratch = Batch.of(TILE), np.zeros((2, 4, TILE), "f4"), np.empty((length, TILE), np.int32)
        palette = mapper.matcher(channels), mixing, *ranking
        job = rows[block], Fixed(channels), scale, maps, np.float32(strength)
        _order(*job, *palette, *scratch, indices[block])

    map_blocks(order_block, len(rows), _BLOCK_PIXELS // width + 1)
    return indices.reshape(pixels.shape[:3])


@kernel
def _order(
    rows: np.ndarray,
    channels: int,
    scale: np.float32,
    places: np.ndarray,
    strength: np.float32,
    matcher: Matcher,
    mixing: Mixing,
    ranks: np.ndarray,
    by_rank: np.ndarray,
    batch: Batch,
    scratch: np.ndarray,
    lists: np.ndarray,
    indices: np.ndarray,
) -> None:
    wanted, carried, with_alpha = scratch[0], scratch[1], channels % 2 == 0
    for y in range(len(rows)):
        for left in range(0, rows.shape[1], TILE):
            run = rows[y, left : left + TILE]
            unpack_with_alpha(run, channels, scale, wanted)
            apply_table(wanted, mixing.table)
            carried[:] = 0
            for item in range(len(lists)):
                add_errors(wanted, carried, mixing, batch, with_alpha)
                match(matcher, batch, TILE)
                for at in range(0, TILE, WIDTH):
                    labels = lanes.load(batch.labels, at)
                    lanes.store(lists[item], at, lanes.gather(ranks, labels))
                    for channel in range(3 + with_alpha):
                        shown = lanes.gather(mixing.entries[channel], labels)
                        error = lanes.load(carried[channel], at) - shown
                        lanes.store(carried[channel], at, error * strength)
            for at in range(0, TILE, WIDTH):
                rank = _ranked(lists, at, lanes.load(places[y], at), len(ranks))
                lanes.store(batch.labels, at, lanes.gather(by_rank, rank))
            for pixel in range(len(run)):
                indices[y, left + pixel] = batch.labels[pixel]


@inline
def _ranked(lists: np.ndarray, at: int, places: lanes.Lanes, count: int) -> lanes.Lanes:
    """The item that would stand at `places` if each lane's list were sorted, by binary search."""
    found = lanes.splat(np.int32(0))
    for bit in range(15, -1, -1):
        if 1 << bit < count:
            trial, below = found | 1 << bit, lanes.splat(np.float32(0))
            for item in range(len(lists)):
                below = lanes.where(lanes.load(lists[item], at) < trial, below + 1, below)
            found = lanes.where(below <= places, trial, found)
    return found
