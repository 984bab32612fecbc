"""Choosing indices that deflate stores in few bits.

Deflate writes a pixel either as a literal, at about a byte, or as part of a copy of earlier
pixels, at about two and a half bytes for up to 258 of them. So each row is parsed into the
literals, runs of one colour and copies whose bits plus weighted error are least, by the Viterbi
algorithm: a state is a distance to copy from, and a pixel either goes on with a state's copy or
pays to start it afresh. Sixteen neighbouring distances make a *group*, which fills one vector.

Only pixels near a *free* one, whose colour need not stay exact, are parsed. Only indices come out.
The compressor finds the copies again, and sometimes better ones.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imgkmeans.io.formats.optimal_deflate import WINDOW
from imgkmeans.quantization.lossy.coding import NARROW, CoderInput, CoderOutput
from imgkmeans.quantization.lossy.distortion import (
    ALPHA,
    Row,
    Strip,
    aim_row,
    is_exact,
    palette_coordinates,
    settle_row,
)
from imgkmeans.quantization.scoring.ssimulacra import Y
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_COPY_BITS = 7.0  # for a copy's length and its distance's code, before the distance's extra bits
_RUN_BITS = 6.0  # for repeating a literal
_MOST_LITERAL_BITS = 14.0
_SIDEWAYS = 0.4  # one pixel to the side is as unlikely a source as so many rows up

# Text repeats itself exactly, at any distance. Hashes of so many pixels suggest those distances.
_CONTEXTS = 22, 6
_HASH_BITS, _SPREAD = 13, 0x2545F4914F6CDD1D
_SUGGESTED = 4  # groups that follow the suggestions
_REPEATING = 0.02  # the share of a row that must be in long repeats, or none is followed
_STRIDE = 32  # pixels between updates of the part of a row that the rest may copy

# Exact pixels are parsed only this near to a free one, where they tell which copies can go on.
_REACH = 16
# A thread's strip has at least so many rows and pixels, since its first row has nothing to copy.
# With half as many pixels, graphics came out 3% larger, which a `NARROW` pass need not mind.
_STRIP_ROWS, _STRIP_PIXELS = 128, 3 << 16
_UNKNOWN = 1e3  # the colour of pixels not chosen yet, too far off to be copied
_NEVER = 1e30
_STATE_MASK = 0xFFF  # the low bits of a cost, which carry its state's number through a minimum


class _Literals(NamedTuple):
    """For each entry, sixteen near it: the nearest of those whose number modulo 16 is the lane's.

    An entry is then always in the same lane, so a run can go on from pixel to pixel.
    """

    entries: np.ndarray  # (k, 16)
    colors: np.ndarray  # (k, channels, 16)
    bits: np.ndarray  # (k, 16)


class _Trellis(NamedTuple):
    """The best parse of a row so far that ends in each state.

    After the groups of copies come one of runs and one of literals. A *source* is a distance, or
    an entry negated. A *step* counts the parsed pixels of the row.
    """

    reaches: np.ndarray  # (groups,): the distance of lane 0; lane i has i less
    bits: np.ndarray  # (groups,): for starting a copy
    states: np.ndarray  # (1 + channels, groups + 3, 16): cost and errors; lastly the runs' colours
    starts: np.ndarray  # (groups + 2, 16): the step at which each state's token began
    sources: np.ndarray  # (groups + 2, 16)
    tokens: np.ndarray  # (3, steps): the start and source of the best last token; the final source
    columns: np.ndarray  # (steps,)


class _Stream(NamedTuple):
    """A strip as the file has it, with a filter byte before each row and a margin before all."""

    margin: int
    indices: np.ndarray
    colors: np.ndarray  # (channels, length)
    repeats: np.ndarray  # (contexts, steps): the distances suggested in the current row
    hashes: np.ndarray  # (contexts, slots, 2): a hash and where it last began
    symbols: np.ndarray  # counts of each literal, and lastly of copies


def choose_for_deflate(given: CoderInput) -> CoderOutput:
    """Choose the indices of frames that are each compressed on their own."""
    frames, height, width = given.nearest.shape
    pixels = height * width * (4 if given.breadth == NARROW else 1)
    count = min(height // _STRIP_ROWS, pixels // _STRIP_PIXELS)
    count = max(count - count % 2, 1)  # an even number keeps two threads busy to the end
    spans = [slice(height * at // count, height * (at + 1) // count) for at in range(count)]
    indices, parse = np.empty_like(given.nearest), parser(given, given.original.channels)

    def choose_strip(place: tuple[int, slice]) -> tuple[np.ndarray, np.ndarray]:
        frame, rows = place
        indices[place], error_sums, symbols = parse(given.strip(frame, (rows, slice(0, width))))
        return error_sums, symbols

    places = [(frame, rows) for frame in range(frames) for rows in spans]
    error_sums, symbols = map(sum, zip(*map_tasks(choose_strip, places), strict=True))
    return CoderOutput(indices, np.asarray(error_sums), np.asarray(symbols))


def parser(given: CoderInput, channels: int) -> Callable[[Strip], tuple[np.ndarray, ...]]:
    """A function that gives a strip's indices, and its part of the error sums and symbols."""
    palette, count = palette_coordinates(given.entries, channels), len(given.entries)
    literals = _literals(palette, given.symbols)

    def parse(strip: Strip) -> tuple[np.ndarray, ...]:
        height, width = strip.nearest.shape
        reaches = _reaches(width, given.breadth).copy()
        states = lanes.aligned((1 + channels, len(reaches) + 3, WIDTH), np.float32)
        starts, sources = lanes.aligned((2, len(reaches) + 2, WIDTH), np.int32)
        states[:] = starts[:] = sources[:] = 0
        steps = np.empty((3, width), np.int32), np.empty(width, np.uint32)
        trellis = _Trellis(reaches, np.empty(len(reaches), "f4"), states, starts, sources, *steps)
        margin = int(reaches.max()) + WIDTH
        length = margin + height * (width + 1)
        slots = 1 << min(length.bit_length(), _HASH_BITS)
        stream = _Stream(
            margin,
            np.zeros(length, np.uint8),
            np.empty((channels, length), np.float32),
            np.empty((len(_CONTEXTS), width), np.int32),
            np.zeros((len(_CONTEXTS), slots, 2), np.int32),
            np.zeros(count + 1),
        )
        stream.colors[:, :margin] = _UNKNOWN
        row = Row.empty(channels, width, count)
        _parse(Fixed(channels), strip, palette, literals, trellis, stream, row)
        return stream.indices[margin:].reshape(height, -1)[:, 1:], row.error_sums, stream.symbols

    return parse


@functools.lru_cache(16)
def _reaches(width: int, count: int) -> np.ndarray:
    """The groups that follow suggestions, and so many that lie closest above a pixel."""
    ups, sides = np.mgrid[1 : count + 1, -count : count + 1].reshape(2, -1)
    reaches = ups * (width + 1) + WIDTH // 2 + WIDTH * sides
    usable = (reaches >= WIDTH) & (reaches <= WINDOW) & (2 * WIDTH * abs(sides) <= width)
    order = np.argsort((ups + _SIDEWAYS * WIDTH * abs(sides))[usable], kind="stable")
    return np.append([WIDTH] * _SUGGESTED, reaches[usable][order[:count]])


def _literals(palette: np.ndarray, symbols: np.ndarray) -> _Literals:
    count = palette.shape[1]
    entries = np.empty((count, WIDTH), np.int32)
    _nearest_by_lane(palette.take(np.arange(lanes.padded(count)), 1, mode="wrap"), entries)
    shares = symbols[:-1] / max(symbols.sum(), 1)
    bits = -np.log2(np.maximum(shares, 2**-_MOST_LITERAL_BITS), dtype=np.float32)
    return _Literals(entries, palette.take(entries, 1).swapaxes(0, 1).copy(), bits[entries])


@kernel
def _nearest_by_lane(palette: np.ndarray, entries: np.ndarray) -> None:
    for entry in range(len(entries)):
        least, best = lanes.splat(np.float32(np.inf)), lanes.numbers()
        for first in range(0, len(entries), WIDTH):
            distances = lanes.splat(np.float32(0))
            for values in palette:
                offsets = lanes.load(values, first) - values[entry]
                distances += offsets * offsets
            best = lanes.where(distances < least, lanes.numbers() + first, best)
            least = lanes.minimum(distances, least)
        lanes.store(entries[entry], 0, best)
        for lane in range(WIDTH):
            entries[entry, lane] %= len(entries)


@kernel
def _parse(
    channels: int,
    strip: Strip,
    palette: np.ndarray,
    literals: _Literals,
    trellis: _Trellis,
    stream: _Stream,
    row: Row,
) -> None:
    height, width = strip.nearest.shape
    for group in range(len(trellis.reaches)):
        _aim_group(group, trellis.reaches[group], trellis)
    for y in range(height):
        origin, nearest = stream.margin + y * (width + 1) + 1, strip.nearest[y]
        steps = _begin_row(channels, strip, y, origin, palette, trellis.columns, stream)
        columns = trellis.columns[:steps]
        if steps:
            aim_row(channels, strip, y, columns, palette, row)
        # Few rows of a photo have a long repeat, and the others are spared the work on them.
        repeats = _find_repeats(0, nearest, columns, origin, stream) > steps * _REPEATING
        if repeats:
            _find_repeats(1, nearest, columns, origin, stream)
        trellis.states[0] = _NEVER
        first_group, zero = 0 if repeats else _SUGGESTED, np.float32(0)
        best: tuple[np.float32, ...] = zero, zero, zero, zero, zero
        for step, x in enumerate(columns):
            for context in range(len(_CONTEXTS) if repeats else 0):
                if stream.repeats[context, step]:
                    _follow(stream.repeats[context, step], trellis)
            place = step, x, origin, nearest[x], first_group
            best = _advance(channels, place, best, literals, trellis, stream, row)
            if repeats and step % _STRIDE == _STRIDE - 1:
                first = max(step + 1 - 2 * _STRIDE, 0)
                _write(channels, first, step + 1, origin, nearest, palette, trellis, stream, row)
        _write(channels, 0, steps, origin, nearest, palette, trellis, stream, row)
        _count_symbols(trellis.tokens, steps, stream.symbols)
        settle_row(channels, stream.indices[origin : origin + width], columns, palette, row)


@inline
def _begin_row(
    channels: int,
    strip: Strip,
    y: int,
    origin: int,
    palette: np.ndarray,
    columns: np.ndarray,
    stream: _Stream,
) -> int:
    """List and count the columns that are to be parsed, and write the others into the stream."""
    weights, count, until = strip.weights[Y, y], 0, 0
    stream.colors[:, origin - 1 : origin + len(weights)] = _UNKNOWN
    for x in range(min(_REACH, len(weights))):
        until = until if is_exact(weights[x]) else x + _REACH + 1
    for x in range(len(weights)):
        if x + _REACH < len(weights) and not is_exact(weights[x + _REACH]):
            until = x + 2 * _REACH + 1
        if x < until:
            columns[count], count = x, count + 1
        else:
            _put(channels, origin + x, strip.nearest[y, x], palette, stream)
    return count


@inline
def _put(channels: int, at: int, entry: int, palette: np.ndarray, stream: _Stream) -> None:
    stream.indices[np.uint32(at)] = entry
    for channel in range(channels):
        stream.colors[channel, np.uint32(at)] = palette[channel, entry]


@inline
def _find_repeats(
    context: int, nearest: np.ndarray, columns: np.ndarray, origin: int, stream: _Stream
) -> int:
    """Note for each step how far back the same entries last followed; count the steps with one."""
    length, hashes, repeats = _CONTEXTS[context], stream.hashes[context], stream.repeats[context]
    key, edge, count, shift, before = 0, -1, 0, -(-64 // length), -1
    repeats[: len(columns)] = 0
    for end, x in enumerate(columns):
        key = (key << shift) + (nearest[x] + 1) * _SPREAD  # older pixels are shifted out
        edge, before = end if nearest[x] != before else edge, nearest[x]
        step = end + 1 - length
        if 0 <= step < edge:
            check = key * _SPREAD >> 32
            slot = np.uint32(check >> 32 - _HASH_BITS & len(hashes) - 1)
            distance = origin + columns[step] - hashes[slot, 1]
            if hashes[slot, 0] == check and distance <= WINDOW:
                repeats[step] = distance
                count += 1
            hashes[slot, 0], hashes[slot, 1] = check, origin + columns[step]
    return count


@inline
def _follow(distance: int, trellis: _Trellis) -> None:
    """Point the least promising of the groups that follow suggestions at a distance."""
    for group in range(_SUGGESTED):
        if 0 <= trellis.reaches[group] - distance < WIDTH:
            return
    worst, highest = 0, np.float32(-1)
    for group in range(_SUGGESTED):
        cost = lanes.smallest(lanes.load(trellis.states, group * WIDTH))
        if cost > highest:
            worst, highest = group, cost
    _aim_group(worst, max(distance, WIDTH), trellis)


@inline
def _aim_group(group: int, reach: int, trellis: _Trellis) -> None:
    trellis.reaches[group], trellis.states[0, group] = reach, _NEVER
    trellis.bits[group] = _COPY_BITS + np.floor(np.log2(reach))
    lanes.store(trellis.sources, group * WIDTH, reach - lanes.numbers())


@inline
def _four(channels: int, values: np.ndarray, x: int) -> tuple[float, float, float, float]:
    """A column as a tuple, which stays in registers."""
    return values[0, x], values[1, x], values[2, x], values[channels - 1, x]


@inline
def _ranked(costs: Lanes, first_state: int) -> Lanes:
    """Costs as integers in the same order, each with its state's number."""
    return lanes.reinterpret(costs, np.int32) & ~_STATE_MASK | lanes.numbers() + first_state


@inline
def _advance(
    channels: int,
    place: tuple[int, ...],
    best: tuple[np.float32, ...],
    literals: _Literals,
    trellis: _Trellis,
    stream: _Stream,
    row: Row,
) -> tuple[np.float32, ...]:
    """Extend every state's parse by a pixel, and return the errors and cost of the best one.

    Costs are counted from that of the `best` parse before, so that they stay small.
    """
    step, x, origin, nearest, first_group = place
    states, starts, sources = trellis.states, trellis.starts, trellis.sources
    aims, weights = _four(channels, row.aims, x), _four(channels, row.weights, x)
    carries, size, length = _four(channels, row.carries, x), states[0].size, stream.colors.shape[1]
    groups, floor = len(trellis.reaches), best[-1]

    least = lanes.splat(np.int32(0x7FFFFFFF))
    for group in range(first_group, groups):
        at, source = group * WIDTH, origin + x - trellis.reaches[np.uint32(group)]
        costs, bits = lanes.load(states, at) - floor, trellis.bits[np.uint32(group)]
        fresh = costs > bits
        costs = lanes.minimum(costs, bits)
        _replace(starts, at, fresh, step)
        for channel in range(channels):
            slot = at + (1 + channel) * size
            error = lanes.load(stream.colors, source + channel * length) - aims[channel]
            error += lanes.where(fresh, best[channel], lanes.load(states, slot)) * carries[channel]
            costs += error * weights[channel] * error
            lanes.store(states, slot, error)
        lanes.store(states, at, costs)
        least = lanes.minimum(least, _ranked(costs, at))

    # A run goes on in its colour, or starts afresh with a literal.
    run, literal, held = groups * WIDTH, (groups + 1) * WIDTH, (groups + 2) * WIDTH
    costs, single = lanes.load(states, run) - floor, lanes.load(literals.bits, nearest * WIDTH)
    colors = literals.colors[nearest]
    for channel in range(channels):
        plane = (1 + channel) * size
        error = lanes.load(states, plane + held) - aims[channel]
        error += lanes.load(states, plane + run) * carries[channel]
        costs += error * weights[channel] * error
        lanes.store(states, plane + run, error)
        error = lanes.load(colors, channel * WIDTH) - aims[channel]
        error += lanes.splat(best[channel]) * carries[channel]
        single += error * weights[channel] * error
        lanes.store(states, plane + literal, error)
    fresh, entries = costs > single + _RUN_BITS, 0 - lanes.load(literals.entries, nearest * WIDTH)
    costs = lanes.minimum(costs, single + _RUN_BITS)
    for channel in range(channels):
        plane = (1 + channel) * size
        _replace(states, plane + run, fresh, lanes.load(states, plane + literal))
        _replace(states, plane + held, fresh, lanes.load(colors, channel * WIDTH))
    lanes.store(states, run, costs)
    lanes.store(states, literal, single)
    _replace(starts, run, fresh, step)
    _replace(sources, run, fresh, entries)
    lanes.store(sources, literal, entries)
    least = lanes.minimum(least, lanes.minimum(_ranked(costs, run), _ranked(single, literal)))

    winner = lanes.smallest(least) & _STATE_MASK
    trellis.tokens[0, step] = step if winner >= literal else starts.flat[winner]
    trellis.tokens[1, step] = sources.flat[winner]
    flat, last = states.flat, channels * size + winner
    return (
        flat[size + winner],
        flat[2 * size + winner],
        flat[3 * size + winner],
        flat[last],
        flat[winner],
    )


@inline
def _replace(array: np.ndarray, at: int, mask: Lanes, values: Lanes) -> None:
    lanes.store(array, at, lanes.where(mask, values, lanes.load(array, at)))


@kernel
def _write(
    channels: int,
    first: int,
    end: int,
    origin: int,
    nearest: np.ndarray,
    palette: np.ndarray,
    trellis: _Trellis,
    stream: _Stream,
    row: Row,
) -> None:
    """Write some steps of the best parse that ends after them.

    A copy within the row may find other pixels than it was judged on, so exact values are checked.
    """
    starts, last_sources, sources = trellis.tokens[0], trellis.tokens[1], trellis.tokens[2]
    start, source = end, 0
    for step in range(end - 1, first - 1, -1):
        is_new = step < start
        start, source = starts[step] if is_new else start, last_sources[step] if is_new else source
        sources[step] = source
    for step in range(first, end):
        x, source = trellis.columns[np.uint32(step)], sources[np.uint32(step)]
        copied = stream.indices[np.uint32(origin + x - max(source, 0))]
        entry = int(copied if source > 0 else -source) & 0xFF
        is_wrong = is_exact(row.weights[Y, x]) and entry != nearest[x]
        if channels == 4 and is_exact(row.weights[ALPHA, x]):
            is_wrong |= palette[ALPHA, entry] != row.aims[ALPHA, x]
        _put(channels, origin + x, nearest[x] if is_wrong else entry, palette, stream)


@inline
def _count_symbols(tokens: np.ndarray, steps: int, symbols: np.ndarray) -> None:
    step = steps - 1
    while step >= 0:
        start, source = tokens[0, step], tokens[1, step]
        symbols[max(-source, 0)] += source <= 0
        symbols[-1] += start < step
        step = start - 1
