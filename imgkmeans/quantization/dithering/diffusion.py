"""Error diffusion, sixty-four rows at a time and on all threads, with the serial result.

A pixel needs only errors from its left and from at most one column to the right in the rows above.
So each row of a band runs two pixels behind the row above it, one row to a vector lane, and each
band runs two stretches behind the band above it, one band to a thread.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.imaging.depth import full_scale
from imgkmeans.quantization.dithering.gamut import apply_table
from imgkmeans.quantization.dithering.mixing import Mixing, add_errors, spare_greys
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.matching import Batch, Matcher, match
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH

# Where a pixel's error goes: rows down, columns to the right, and what share.
FLOYD_STEINBERG = np.array([[0, 1, 7 / 16], [1, -1, 3 / 16], [1, 0, 5 / 16], [1, 1, 1 / 16]], "f4")
ATKINSON = np.array([[0, 1], [0, 2], [1, -1], [1, 0], [1, 1], [2, 0]], "f4")
ATKINSON = np.column_stack([ATKINSON, np.full(6, 1 / 8, "f4")])
# Negative shares leave the error less far from its pixel on balance, and so less of it in the low
# frequencies that show from afar (Krahmer and Veselovska, 2023).
SECOND_ORDER = np.array(
    [[0, 1, 10], [0, 2, -2], [1, -1, 5], [1, 0, 8], [1, 1, -1], [2, -1, -2], [2, 0, -2]], "f4"
) / np.array([1, 1, 16], "f4")

_LAG = 2
_REACH = 2  # rows
_MEMORY = 8  # steps whose errors are kept: a power of two above _LAG * _REACH
_STRETCH = 4 * TILE  # steps in a thread's task; at least the lag across a band


class Diffusion(NamedTuple):
    """How errors travel."""

    taps: np.ndarray
    limit: np.float32  # no pixel passes on a larger error in any channel
    mixing: Mixing


class _Band(NamedTuple):
    """Rows of one plane, and the errors on their way through them."""

    pixels: np.ndarray
    strengths: np.ndarray  # how much of the arriving error each pixel takes, of 255
    indices: np.ndarray
    recent: np.ndarray  # (step, channel, row) errors, the first rows being those of the band above
    above: np.ndarray  # (column, row, channel) errors of the last rows of the band above
    below: np.ndarray


def diffuse(
    pixels: np.ndarray, strengths: np.ndarray, mapper: Mapper, diffusion: Diffusion
) -> np.ndarray:
    """Dither (depth, height, width, channels) pixels, each plane by itself."""
    depth, height, width, channels = pixels.shape
    indices = np.empty(pixels.shape[:3], mapper.index_type)
    scale, tops = np.float32(1 / full_scale(pixels.dtype)), range(0, height, TILE)
    stretches = -(-(width + _LAG * (min(height, TILE) - 1)) // _STRETCH)

    def diffuse_plane(plane: int) -> None:
        borders = np.zeros((len(tops) + 1, width, _REACH, 4), np.float32)
        recent = np.zeros((len(tops), _MEMORY, 4, WIDTH + TILE), np.float32)

        def advance(task: tuple[int, int]) -> None:
            number, start = task[0], task[1] * _STRETCH
            rows = plane, slice(tops[number], tops[number] + TILE)
            errors = recent[number], borders[number], borders[number + 1]
            band = _Band(pixels[rows], strengths[rows], indices[rows], *errors)
            scratch = mapper.matcher(channels), Batch.of(TILE), np.zeros((3, 4, TILE), np.float32)
            _advance(band, Fixed(channels), scale, start, diffusion, *scratch)

        for turn in range(stretches + 2 * (len(tops) - 1)):
            bands = range(max(0, (turn - stretches) // 2 + 1), min(turn // 2 + 1, len(tops)))
            map_tasks(advance, [(number, turn - 2 * number) for number in bands])

    map_tasks(diffuse_plane, range(depth))
    return indices


@kernel
def _advance(
    band: _Band,
    channels: int,
    scale: np.float32,
    start: int,
    diffusion: Diffusion,
    matcher: Matcher,
    batch: Batch,
    scratch: np.ndarray,
) -> None:
    height, width = band.indices.shape
    wanted, carried, strengths = scratch[0], scratch[1], scratch[2, 0]
    mixing, with_alpha = diffusion.mixing, channels % 2 == 0
    if start == 0:
        for early in range(-_LAG * _REACH, 0):
            _receive(band, early)
    for step in range(start, min(start + _STRETCH, width + _LAG * (height - 1))):
        first, last = max(0, (step - width) // _LAG + 1), min(height, step // _LAG + 1)
        for row in range(np.uint64(first), np.uint64(last)):
            column = np.uint64(step) - np.uint64(_LAG) * row
            pixel = (row * np.uint64(width) + column) * np.uint64(channels)
            for channel in range(3):
                value = band.pixels.flat[pixel + np.uint64(channel if channels > 2 else 0)]
                wanted[channel, row] = np.float32(value) * scale
            if with_alpha:
                wanted[3, row] = (
                    np.float32(band.pixels.flat[pixel + np.uint64(channels - 1)]) * scale
                )
            strengths[row] = band.strengths[row, column]
        _collect(band.recent, step, diffusion.taps, strengths, carried, 3 + with_alpha)
        spare_greys(wanted, carried, mixing)
        apply_table(wanted, mixing.table)
        add_errors(wanted, carried, mixing, batch, with_alpha)
        match(matcher, batch, TILE)
        for row in range(np.uint64(first), np.uint64(last)):
            band.indices[row, np.uint64(step) - np.uint64(_LAG) * row] = batch.labels[row]

        errors = band.recent[step % _MEMORY]
        for at in range(0, TILE, WIDTH):
            inside = (lanes.numbers() >= first - at) & (lanes.numbers() < last - at)
            for channel in range(3 + with_alpha):
                shown = lanes.gather(mixing.entries[channel], lanes.load(batch.labels, at))
                error = lanes.load(carried[channel], at) - shown
                error = lanes.minimum(lanes.maximum(error, -diffusion.limit), diffusion.limit)
                lanes.store(errors[channel], WIDTH + at, lanes.where(inside, error, 0))
        _receive(band, step)
        for row in range(max(first, TILE - _REACH), last):
            for channel in range(4):
                band.below[step - _LAG * row, row - TILE, channel] = errors[channel, WIDTH + row]


@inline
def _receive(band: _Band, step: int) -> None:
    """Note the errors that the band above's last rows would have made at this step."""
    for row in range(-_REACH, 0):
        column = step - _LAG * row
        for channel in range(4):
            error = band.above[column, row, channel] if 0 <= column < len(band.above) else 0
            band.recent[step % _MEMORY, channel, WIDTH + row] = error


@inline
def _collect(
    recent: np.ndarray,
    step: int,
    taps: np.ndarray,
    strengths: np.ndarray,
    carried: np.ndarray,
    channels: int,
) -> None:
    """Gather the error that each row's pixel takes over at this step."""
    carried[:] = 0
    for tap in range(len(taps)):
        down, share = int(taps[tap, 0]), taps[tap, 2] / np.float32(255)
        earlier = recent[(step - _LAG * down - int(taps[tap, 1])) & _MEMORY - 1]
        for at in range(0, TILE, WIDTH):
            taken = lanes.load(strengths, at) * share
            for channel in range(channels):
                error = lanes.load(earlier, channel * (WIDTH + TILE) + WIDTH + at - down)
                so_far = lanes.load(carried, channel * TILE + at)
                lanes.store(carried, channel * TILE + at, so_far + taken * error)
