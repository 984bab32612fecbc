"""Choosing indices that deflate stores in few bits.

Deflate writes a pixel either as a literal, at about a byte, or as part of a copy of earlier
pixels, at about two and a half bytes for up to 258 of them. So each row is parsed into the
literals, runs of one colour and copies whose bits plus weighted error are least, by the Viterbi
algorithm: a state is a distance to copy from, and a pixel either goes on with a state's copy or
pays to start it afresh. Sixteen neighbouring distances make a *group*, which takes one load.

Only indices come out. The compressor finds the copies again, and sometimes better ones.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.quantization.lossy.distortion import (
    Row,
    Strip,
    aim_row,
    is_allowed,
    is_exact,
    palette_coordinates,
    settle_row,
    strip_of,
)
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_WINDOW = 1 << 15  # bytes that a copy can reach back
_COPY_BITS = 7.0  # for a copy's length and its distance's code, before the distance's extra bits
_RUN_BITS = 6.0  # for repeating a literal
_MOST_LITERAL_BITS = 14.0
_SIDEWAYS = 0.4  # how many rows up are as unlikely a source as one pixel to the side
_CONTEXTS = 22, 6  # pixels: exact repeats of these lengths suggest distances, as text has them
_REPEATING = 0.02  # of a row, in long repeats, for suggestions to be followed
_SUGGESTED = 4  # groups that follow such suggestions
_HASH_BITS = 14
_SPREAD = 0x2545F4914F6CDD1D
_STRIDE = 32  # pixels between updates of the part of a row that the rest may copy
_FLAT = 24  # pixels of one exact colour, after which the rest of them are not searched
_BAND_ROWS, _BAND_PIXELS = 128, 3 << 16  # at least; a band's first row has nothing to copy
_UNKNOWN = 1e3  # the colour of pixels not chosen yet, too far off to be copied
_NEVER = 1e30
_GROUP_MASK = 0xFF  # the low bits of a cost, which carry its group's number through a minimum


class Draft(NamedTuple):
    """What one pass of choosing indices starts from."""

    original: Original
    entries: np.ndarray  # (k, 4) in sRGB, at most 256
    nearest: np.ndarray  # (frames, height, width): an entry that is close to each pixel
    multipliers: np.ndarray  # (frames, rows, columns): bits per squared error in each tile
    symbols: np.ndarray  # those of the last pass, from which each literal gets its price
    breadth: int  # how widely to search, as a number of groups


class Choice(NamedTuple):
    """What a pass gives."""

    indices: np.ndarray
    error_sums: np.ndarray  # see `Row`
    symbols: np.ndarray  # (k + 1,): how often it paid for each entry, and lastly for a copy
    plan: np.ndarray | None = None  # for the writer, as in `io.formats.plans`


class _Literals(NamedTuple):
    """For each entry, sixteen near it, one from each class of numbers modulo 16.

    A run so keeps its lane from pixel to pixel.
    """

    entries: np.ndarray  # (k, 16)
    colors: np.ndarray  # (k, channels, 16)
    bits: np.ndarray  # (k, 16)


class _Trellis(NamedTuple):
    """The best parse of a row so far that ends in each state. Runs are a group after the last."""

    reaches: np.ndarray  # (groups,): the distance of lane 0; lane i has i less
    bits: np.ndarray  # (groups,): for starting a copy
    states: np.ndarray  # (groups + 2, 1 + channels, 16): cost and errors; lastly the runs' colours
    starts: np.ndarray  # (groups + 2, 16): where each copy began; lastly the runs' entries
    errors: np.ndarray  # (channels,): of the best parse of all
    tokens: np.ndarray  # (3, width): the start and source of its last token; each pixel's source


class _Stream(NamedTuple):
    """A band as the file has it, with a filter byte before each row and a window before all."""

    indices: np.ndarray
    colors: np.ndarray  # (channels, length)
    repeats: np.ndarray  # (contexts, width): the distances suggested in the current row
    hashes: np.ndarray  # (contexts, slots, 2): a context and where it last began
    symbols: np.ndarray  # counts of each literal, and lastly of copies


def choose_for_deflate(draft: Draft) -> Choice:
    """Choose the indices of frames that are each compressed on their own."""
    frames, height, width = draft.nearest.shape
    count = max(1, min(height // _BAND_ROWS, height * width // _BAND_PIXELS))
    bands = [slice(height * at // count, height * (at + 1) // count) for at in range(count)]
    indices = np.empty_like(draft.nearest)

    def choose_band(place: tuple[int, slice]) -> tuple[np.ndarray, np.ndarray]:
        frame, rows = place
        strip = strip_of(
            draft.original, frame, (rows, slice(width)), draft.nearest, draft.multipliers
        )
        indices[place], error_sums, symbols = parse_strip(strip, draft)
        return error_sums, symbols

    places = [(frame, rows) for frame in range(frames) for rows in bands]
    error_sums, symbols = map(sum, zip(*map_tasks(choose_band, places), strict=True))
    return Choice(indices, np.asarray(error_sums), np.asarray(symbols))


def parse_strip(strip: Strip, draft: Draft) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A strip's indices, and the error sums and symbols of its `Choice`."""
    channels, height, width = strip.colors.shape
    palette = palette_coordinates(draft.entries, channels)
    reaches = np.concatenate([np.full(_SUGGESTED, WIDTH), _nearby_reaches(width, draft.breadth)])
    trellis = _Trellis(
        reaches,
        np.empty(len(reaches), np.float32),
        lanes.aligned((len(reaches) + 2, 1 + channels, WIDTH), np.float32),
        lanes.aligned((len(reaches) + 2, WIDTH), np.int32),
        np.empty(4, np.float32),
        np.empty((3, width), np.int32),
    )
    trellis.states[:] = trellis.starts[:] = 0
    length = _WINDOW + height * (width + 1)
    stream = _Stream(
        np.zeros(length, np.uint8),
        np.full((channels, length), _UNKNOWN, np.float32),
        np.empty((len(_CONTEXTS), width), np.int32),
        np.zeros((len(_CONTEXTS), 1 << _HASH_BITS, 2), np.int64),
        np.zeros(len(draft.entries) + 1),
    )
    row = Row.empty(channels, width, len(draft.entries))
    _parse(Fixed(channels), strip, palette, _literals(palette, draft.symbols), trellis, stream, row)
    return stream.indices[_WINDOW:].reshape(height, -1)[:, 1:], row.error_sums, stream.symbols


def _nearby_reaches(width: int, count: int) -> np.ndarray:
    """The groups that lie closest above a pixel."""
    ups, sides = np.mgrid[1 : count + 1, -count : count + 1].reshape(2, -1)
    reaches = ups * (width + 1) + WIDTH // 2 + WIDTH * sides
    usable = (reaches >= WIDTH) & (reaches <= _WINDOW) & (2 * WIDTH * abs(sides) <= width)
    order = np.argsort((ups + _SIDEWAYS * WIDTH * abs(sides))[usable], kind="stable")
    return reaches[usable][order[:count]]


def _literals(palette: np.ndarray, symbols: np.ndarray) -> _Literals:
    count = palette.shape[1]
    members = np.arange(lanes.padded(count), dtype=np.int32).reshape(-1, WIDTH) % count
    others = palette[:, members]
    distances = np.square(others).sum(axis=0) - 2 * np.einsum("ck,cij->kij", palette, others)
    entries = members[distances.argmin(axis=1), np.arange(WIDTH)]
    shares = symbols[:-1] / symbols.sum()
    bits = -np.log2(np.maximum(shares, 2**-_MOST_LITERAL_BITS), dtype=np.float32)
    return _Literals(entries, palette[:, entries].swapaxes(0, 1).copy(), bits[entries])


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
    (height, width), tokens = strip.nearest.shape, trellis.tokens
    for group in range(len(trellis.reaches)):
        trellis.bits[group] = _copy_bits(trellis.reaches[group])
    for y in range(height):
        origin, nearest = _WINDOW + y * (width + 1) + 1, strip.nearest[y]
        aim_row(channels, strip, y, palette, row)
        # Few rows of a photo have a long repeat, and the others are spared the work on them.
        repeats = _find_repeats(0, nearest, origin, stream) > width * _REPEATING
        if repeats:
            _find_repeats(1, nearest, origin, stream)
        trellis.states[:, 0], trellis.errors[:] = _NEVER, 0
        first_group, best, flat = 0 if repeats else _SUGGESTED, np.float32(0), 0
        for x in range(width):
            for context in range(len(_CONTEXTS) if repeats else 0):
                if stream.repeats[context, x]:
                    _follow(stream.repeats[context, x], trellis)
            is_flat = is_exact(strip.weights[y, x]) and nearest[x] == nearest[max(x - 1, 0)]
            flat = flat + 1 if is_flat else 0
            if flat > _FLAT:
                tokens[0, x], tokens[1, x] = tokens[0, x - 1], tokens[1, x - 1]
            else:
                step = x, origin, nearest[x], first_group
                best = _advance(channels, step, best, literals, trellis, stream, row)
            if repeats and x % _STRIDE == _STRIDE - 1:
                first = max(x + 1 - 2 * _STRIDE, 0)
                _write(channels, first, x + 1, origin, nearest, palette, trellis, stream, row)
        _write(channels, 0, width, origin, nearest, palette, trellis, stream, row)
        _count_symbols(tokens, stream.symbols)
        settle_row(channels, stream.indices[origin : origin + width], palette, row)


@inline
def _copy_bits(distance: int) -> float:
    return _COPY_BITS + np.floor(np.log2(distance))


@inline
def _find_repeats(context: int, nearest: np.ndarray, origin: int, stream: _Stream) -> int:
    """Note for each pixel how far back those from it on had the same entries; count such pixels."""
    length, hashes, repeats = _CONTEXTS[context], stream.hashes[context], stream.repeats[context]
    key, edge, count, shift = 0, -1, 0, -(-64 // length)
    repeats[:] = 0
    for end in range(len(nearest)):
        key = (key << shift) + (nearest[end] + 1) * _SPREAD  # older pixels are shifted out
        edge = end if nearest[end] != nearest[max(end - 1, 0)] else edge
        x = end + 1 - length
        if 0 <= x < edge:
            slot = key * _SPREAD >> 64 - _HASH_BITS & (1 << _HASH_BITS) - 1
            distance = origin + x - hashes[slot, 1]
            if hashes[slot, 0] == key and distance <= _WINDOW:
                repeats[x] = distance
                count += 1
            hashes[slot, 0], hashes[slot, 1] = key, origin + x
    return count


@inline
def _follow(distance: int, trellis: _Trellis) -> None:
    """Point the least promising of the groups that follow suggestions at a distance."""
    worst, highest = 0, np.float32(-1)
    for group in range(_SUGGESTED):
        if 0 <= trellis.reaches[group] - distance < WIDTH:
            return
        cost = lanes.smallest(lanes.load(trellis.states[group], 0))
        if cost > highest:
            worst, highest = group, cost
    trellis.reaches[worst] = max(distance, WIDTH)
    trellis.bits[worst] = _copy_bits(distance)
    trellis.states[worst, 0] = _NEVER


@inline
def _four(channels: int, values: np.ndarray, x: int) -> tuple[float, float, float, float]:
    """A column as a tuple, which stays in registers."""
    return values[0, x], values[1, x], values[2, x], values[channels - 1, x]


@inline
def _ranked(costs: Lanes, group: int) -> Lanes:
    """Costs as integers in the same order, each with its group."""
    return lanes.reinterpret(costs, np.int32) & ~_GROUP_MASK | group


@inline
def _advance(
    channels: int,
    step: tuple[int, int, int, int],
    best: np.float32,
    literals: _Literals,
    trellis: _Trellis,
    stream: _Stream,
    row: Row,
) -> np.float32:
    """Extend every state's parse by a pixel, and return the least cost.

    Costs are counted from the `best` one before, so that they stay small.
    """
    x, origin, nearest, first_group = step
    states, starts, errors = trellis.states, trellis.starts, trellis.errors
    aims, weights = _four(channels, row.aims, x), _four(channels, row.weights, x)
    carries, before = _four(channels, row.carries, x), (errors[0], errors[1], errors[2], errors[3])
    runs, size, length = len(trellis.reaches), (1 + channels) * WIDTH, stream.colors.shape[1]

    least = lanes.splat(np.int32(0x7FFFFFFF))
    for group in range(first_group, runs):
        at, source = group * size, origin + x - trellis.reaches[group]
        costs = lanes.load(states, at) - best
        fresh = costs > trellis.bits[group]
        costs = lanes.minimum(costs, trellis.bits[group])
        lanes.store(starts, group * WIDTH, lanes.where(fresh, x, lanes.load(starts, group * WIDTH)))
        for channel in range(channels):
            slot = at + (1 + channel) * WIDTH
            error = lanes.load(stream.colors, source + channel * length) - aims[channel]
            error += (
                lanes.where(fresh, before[channel], lanes.load(states, slot)) * carries[channel]
            )
            costs += error * weights[channel] * error
            lanes.store(states, slot, error)
        lanes.store(states, at, costs)
        least = lanes.minimum(least, _ranked(costs, group))

    at, colors = runs * size, literals.colors[nearest]
    costs, single = lanes.load(states, at) - best, lanes.load(literals.bits, nearest * WIDTH)
    for channel in range(channels):
        slot = at + (1 + channel) * WIDTH
        error = lanes.load(states, slot + size) - aims[channel]
        error += lanes.load(states, slot) * carries[channel]
        costs += error * weights[channel] * error
        lanes.store(states, slot, error)
        error = lanes.load(colors, channel * WIDTH) - aims[channel]
        error += before[channel] * carries[channel]
        single += error * weights[channel] * error
    fresh = costs > single + _RUN_BITS
    costs = lanes.minimum(costs, single + _RUN_BITS)
    lanes.store(states, at, costs)
    for channel in range(channels):
        slot, color = at + (1 + channel) * WIDTH, lanes.load(colors, channel * WIDTH)
        error = color - aims[channel] + before[channel] * carries[channel]
        _replace(states, slot, fresh, error)
        _replace(states, slot + size, fresh, color)
    _replace(starts, runs * WIDTH, fresh, x)
    _replace(starts, (runs + 1) * WIDTH, fresh, lanes.load(literals.entries, nearest * WIDTH))
    least = lanes.minimum(least, lanes.minimum(_ranked(costs, runs), _ranked(single, runs + 1)))

    winner = lanes.smallest(least)
    group, lane = winner & _GROUP_MASK, lanes.lowest_bit(lanes.bits(least == winner))
    if group > runs:
        trellis.tokens[0, x], trellis.tokens[1, x] = x, -literals.entries[nearest, lane]
        for channel in range(channels):
            inherited = before[channel] * carries[channel]
            errors[channel] = colors[channel, lane] - aims[channel] + inherited
        return lanes.smallest(single)
    trellis.tokens[0, x] = starts[group, lane]
    trellis.tokens[1, x] = trellis.reaches[group] - lane if group < runs else -starts[-1, lane]
    for channel in range(channels):
        errors[channel] = states[group, 1 + channel, lane]
    return states[group, 0, lane]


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
    """Write some pixels of the best parse that ends after them.

    A source is a distance, or an entry negated. A copy within the row, or through a flat area,
    may find other pixels than it was judged on, so what must stay exact is checked.
    """
    starts, last_sources, sources = trellis.tokens[0], trellis.tokens[1], trellis.tokens[2]
    start, source = end, 0
    for x in range(end - 1, first - 1, -1):
        if x < start:
            start, source = starts[x], last_sources[x]
        sources[x] = source
    for x in range(first, end):
        source = sources[x]
        entry = int(stream.indices[origin + x - source]) if source > 0 else -source
        if not is_allowed(channels, entry, x, palette, row):
            entry = nearest[x]
        stream.indices[origin + x] = entry
        for channel in range(channels):
            stream.colors[channel, origin + x] = palette[channel, entry]


@inline
def _count_symbols(tokens: np.ndarray, symbols: np.ndarray) -> None:
    x = tokens.shape[1] - 1
    while x >= 0:
        start, source = tokens[0, x], tokens[1, x]
        if source <= 0:
            symbols[-source] += 1
        symbols[-1] += start < x
        x = start - 1
