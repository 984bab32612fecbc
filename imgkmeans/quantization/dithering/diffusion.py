"""Error diffusion, sixty-four rows at a time and on all threads, with the serial result.

A pixel needs only errors from its left and from at most one column to the right in the rows above.
So the rows of a strip advance together, each in a vector lane and two pixels behind the row above.
A *step* gives one pixel of every row its entry. Each strip has a thread, and follows the strip
above it.
"""

from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.imaging.depth import full_scale
from imgkmeans.quantization.dithering.gamut import apply_table
from imgkmeans.quantization.dithering.mixing import Mixing, add_errors, spare_greys
from imgkmeans.quantization.matching.color_cache import ColorCache, match_cached
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.matching.nearest import Batch, Matcher, match
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks, thread_count
from imgkmeans.runtime.lanes import WIDTH

# Where a pixel's error goes: rows down, columns to the right, and what share.
FLOYD_STEINBERG = np.array([[0, 1, 7 / 16], [1, -1, 3 / 16], [1, 0, 5 / 16], [1, 1, 1 / 16]], "f4")
ATKINSON = np.array([[0, 1], [0, 2], [1, -1], [1, 0], [1, 1], [2, 0]], "f4")
ATKINSON = np.column_stack([ATKINSON, np.full(6, 1 / 8, "f4")])
# The negative shares make this a filter of second order. It leaves less of the error in the low
# frequencies, which are the ones that show from afar (Krahmer and Veselovska, 2023).
SECOND_ORDER = np.array(
    [[0, 1, 10], [0, 2, -2], [1, -1, 5], [1, 0, 8], [1, 1, -1], [2, -1, -2], [2, 0, -2]], "f4"
) / np.array([1, 1, 16], "f4")

_LAG = 2  # pixels that each row runs behind the row above
_REACH = 2  # rows below a pixel that its error may go to
_MEMORY = 8  # steps whose errors are kept: a power of two above _LAG * _REACH
_STRIP_LAG = _LAG * TILE
_FEWEST_STEPS = 3 * TILE  # steps in one kernel call; fewer let the strip below start sooner
_RUN = 32  # steps whose pixels are fetched together, row by row
_NO_ERROR = 0.1 / 255  # a pixel that errors move by less counts as having taken none


class Diffusion(NamedTuple):
    """How errors travel."""

    taps: np.ndarray
    limit: np.float32  # no pixel passes on a larger error in any channel
    mixing: Mixing
    rounding: np.float32  # in 8-bit levels, of colour plus error before it is matched; or 0


class _Strip(NamedTuple):
    """Rows of one plane, and the errors on their way through them."""

    pixels: np.ndarray
    strengths: np.ndarray  # (rows, columns, 1): how much of the arriving error each takes, of 255
    indices: np.ndarray  # (rows, columns, 1)
    recent: np.ndarray  # (step, channel, row) errors, the first rows being those of the strip above
    above: np.ndarray  # (column, row, channel) errors of the last rows of the strip above
    below: np.ndarray


class _Scratch(NamedTuple):
    """A run of a strip as (step, channel, row), and room to work on one step."""

    pixels: np.ndarray
    strengths: np.ndarray
    indices: np.ndarray
    colors: np.ndarray  # (3, channel, row): as wanted, with the carried error, and as shown
    codes: np.ndarray
    batch: Batch

    @classmethod
    def of(cls, strip: _Strip) -> "_Scratch":
        pixels, strengths, indices = (
            np.zeros((_RUN, rows.shape[2], TILE), rows.dtype) for rows in strip[:3]
        )
        colors, codes = np.zeros((3, 4, TILE), np.float32), np.zeros((4, TILE), np.uint32)
        return cls(pixels, strengths, indices, colors, codes, Batch.of(TILE))


def diffuse(
    pixels: np.ndarray, strengths: np.ndarray, mapper: Mapper, diffusion: Diffusion
) -> np.ndarray:
    """Dither (depth, height, width, channels) pixels, each plane by itself."""
    depth, height, width, channels = pixels.shape
    indices = np.empty(pixels.shape[:3], mapper.index_type)
    scale, tops = np.float32(1 / full_scale(pixels.dtype)), range(0, height, TILE)
    steps = width + _LAG * (min(height, TILE) - 1)
    steps_per_call = max(steps // (2 * thread_count()), _FEWEST_STEPS)
    is_cached = pixels.dtype == np.uint8 and diffusion.rounding and not diffusion.mixing.chroma
    cache = mapper.cache(indices.size) if is_cached else None

    def diffuse_plane(plane: int) -> None:
        borders = np.zeros((len(tops) + 1, width, _REACH, 4), np.float32)
        # Each strip tells the next how many steps it may take.
        allowed: list[SimpleQueue[int]] = [SimpleQueue() for _ in borders]
        allowed[0].put(steps)

        def diffuse_strip(number: int) -> None:
            try:
                rows = plane, slice(tops[number], tops[number] + TILE)
                images = pixels[rows], strengths[rows][..., None], indices[rows][..., None]
                recent = np.zeros((_MEMORY, 4, WIDTH + TILE), np.float32)
                strip = _Strip(*images, recent, borders[number], borders[number + 1])
                job = diffusion, cache, mapper.matcher(channels), _Scratch.of(strip)
                start = limit = 0
                while start < steps:
                    allowed[number + 1].put(start - _STRIP_LAG)
                    while limit < min(start + TILE, steps) or not allowed[number].empty():
                        limit = allowed[number].get()
                    stop = min(start + steps_per_call, limit)
                    _advance(strip, Fixed(channels), scale, start, stop, *job)
                    start = stop
            finally:
                allowed[number + 1].put(steps)

        map_tasks(diffuse_strip, range(len(tops)))

    map_tasks(diffuse_plane, range(depth))
    return indices


@kernel
def _advance(
    strip: _Strip,
    channels: int,
    scale: np.float32,
    start: int,
    stop: int,
    diffusion: Diffusion,
    cache: ColorCache | None,
    matcher: Matcher,
    scratch: _Scratch,
) -> None:
    height, width, _ = strip.pixels.shape
    wanted, carried, shown = scratch.colors[0], scratch.colors[1], scratch.colors[2]
    mixing, batch, with_alpha = diffusion.mixing, scratch.batch, channels % 2 == 0
    if start == 0:
        for early in range(-_LAG * _REACH, 0):
            _receive(strip, early)
    for step in range(start, stop):
        run = (step - start) % _RUN
        if run == 0:
            _skew(strip.pixels, channels, step, _RUN, scratch.pixels, True)
            _skew(strip.strengths, 1, step, _RUN, scratch.strengths, True)
        for at in range(0, TILE, WIDTH):
            for channel in range(3 + with_alpha):
                own = channels - 1 if channel == 3 else channel if channels > 2 else 0
                value = lanes.load(scratch.pixels, (run * channels + own) * TILE + at)
                lanes.store(wanted[channel], at, lanes.convert(value, np.float32) * scale)
        _collect(strip.recent, step, diffusion.taps, scratch.strengths[run], carried, with_alpha)
        spare_greys(wanted, carried, mixing)
        apply_table(wanted, mixing.table)
        add_errors(wanted, carried, mixing, batch, with_alpha)
        if cache is None:
            match(matcher, batch, TILE)
        else:
            _round(wanted, diffusion.rounding, batch.colors, with_alpha)
            match_cached(cache, matcher, batch, scratch.codes)
        for row in range(TILE):
            for channel in range(3 + with_alpha):
                shown[channel, row] = mixing.entries[channel, batch.labels[row]]

        first, last = max(0, (step - width) // _LAG + 1), min(height, step // _LAG + 1)
        errors = strip.recent[step % _MEMORY]
        for at in range(0, TILE, WIDTH):
            lanes.store(scratch.indices, run * TILE + at, lanes.load(batch.labels, at))
            inside = (lanes.numbers() >= first - at) & (lanes.numbers() < last - at)
            for channel in range(3 + with_alpha):
                error = lanes.load(carried[channel], at) - lanes.load(shown[channel], at)
                error = lanes.minimum(lanes.maximum(error, -diffusion.limit), diffusion.limit)
                lanes.store(errors[channel], WIDTH + at, lanes.where(inside, error, 0))
        _receive(strip, step)
        for row in range(max(first, TILE - _REACH), last):
            for channel in range(4):
                strip.below[step - _LAG * row, row - TILE, channel] = errors[channel, WIDTH + row]
        if run == _RUN - 1 or step == stop - 1:
            _skew(strip.indices, 1, step - run, run + 1, scratch.indices, False)


@inline
def _skew(
    rows: np.ndarray, channels: int, start: int, count: int, run: np.ndarray, fetch: bool
) -> None:
    """Copy steps of a strip's (row, column, channel) to a (step, channel, row) run, or back."""
    height, width, _ = rows.shape
    for row in range(height):
        left = start - _LAG * row
        first, last = max(-left, 0), min(width - left, count)
        line = rows[row, max(left, 0) :].flat
        places = run.flat
        for column in range(last - first):
            for channel in range(channels):
                here = np.uint64(column * channels + channel)
                there = np.uint64(((first + column) * channels + channel) * TILE + row)
                if fetch:
                    places[there] = line[here]
                else:
                    line[here] = places[there]


@inline
def _receive(strip: _Strip, step: int) -> None:
    """Note the errors that the strip above's last rows would have made at this step."""
    for row in range(-_REACH, 0):
        column = step - _LAG * row
        for channel in range(4):
            error = strip.above[column, row, channel] if 0 <= column < len(strip.above) else 0
            strip.recent[step % _MEMORY, channel, WIDTH + row] = error


@inline
def _collect(
    recent: np.ndarray,
    step: int,
    taps: np.ndarray,
    strengths: np.ndarray,
    carried: np.ndarray,
    with_alpha: bool,
) -> None:
    """Gather the error that each row's pixel takes over at this step."""
    stride = WIDTH + TILE
    for at in range(0, TILE, WIDTH):
        red = green = blue = alpha = lanes.splat(np.float32(0))
        for tap in range(len(taps)):
            down, share = int(taps[tap, 0]), taps[tap, 2]
            earlier = (step - _LAG * down - int(taps[tap, 1])) & _MEMORY - 1
            place = 4 * earlier * stride + WIDTH + at - down
            red += lanes.load(recent, place) * share
            green += lanes.load(recent, place + stride) * share
            blue += lanes.load(recent, place + 2 * stride) * share
            alpha += lanes.load(recent, place + 3 * stride) * share
        taken = lanes.convert(lanes.load(strengths, at), np.float32) * (1 / 255)
        for channel, error in enumerate((red, green, blue, alpha)):
            if channel < 3 + with_alpha:
                lanes.store(carried, channel * TILE + at, error * taken)


@inline
def _round(wanted: np.ndarray, rounding: np.float32, sums: np.ndarray, with_alpha: bool) -> None:
    """Round each colour plus its error to a coarse 8-bit level, so that the cache mostly knows it.

    The rounding error is diffused with the rest. A pixel that received no error is not rounded.
    """
    for at in range(0, TILE, WIDTH):
        shift = lanes.splat(np.float32(0))
        for channel in range(3):
            offset = lanes.load(sums[channel], at) - lanes.load(wanted[channel], at)
            shift += offset * offset
        is_exact = shift < _NO_ERROR**2
        unit = lanes.where(is_exact, 1, lanes.splat(rounding))
        scale = lanes.where(is_exact, 255, lanes.splat(np.float32(255) / rounding))
        for channel in range(3):
            units = lanes.convert(lanes.load(sums[channel], at) * scale + 0.5, np.int32)
            level = lanes.convert(units, np.float32) * unit
            lanes.store(sums[channel], at, lanes.minimum(level, 255))
        alpha = lanes.load(sums[3], at) if with_alpha else lanes.splat(np.float32(1))
        level = lanes.minimum(lanes.maximum(alpha * 255 + 0.5, 1), 254)
        lanes.store(sums[3], at, lanes.where((alpha > 0) & (alpha < 1), level, alpha * 255))
