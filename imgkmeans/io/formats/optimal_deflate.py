"""A deflate encoder (RFC 1951) for the smallest files, which is quick on flat artwork.

Like Zopfli, it finds the cheapest path of literals and matches through the data, derives each
symbol's price from that path, and searches again. Zopfli and libdeflate look for matches at every
byte, and are slowest in long runs of one colour. This encoder indexes only the ends of runs, and
passes over any byte that costs as much to reach as a later one.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

WINDOW = 1 << 15  # bytes that a match can reach back
LONGEST_CODE = 15  # bits
END_OF_BLOCK, FIRST_DISTANCE = 256, 288  # here, the symbols of distances follow all others
_CODES = slice(FIRST_DISTANCE), slice(FIRST_DISTANCE, None)  # each has a Huffman code of its own
FIXED_LENGTHS = np.repeat([8, 9, 7, 8, 5], [144, 112, 24, 8, 32])
LENGTH_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
EMPTY_LENGTH = b"\0\0\xff\xff"  # of a stored block, and its complement
_SHORTEST, _LONGEST = 3, 258  # bytes in a match

# There is one hash chain for short matches and one for long ones. Each has the bytes that its hash
# covers, and how many earlier places are tried. Four times as many places save only 0.1%.
_CHAINS = (3, 8), (8, 24)
_HASH_BITS = 14
# A block is a thread's task and has its own codes. It holds at most so many bytes, before and after
# a quick compression. Smaller blocks spend more on their tables than they save.
_BLOCK_BYTES, _QUICK_BLOCK_BYTES = 640_000, 24_000
_ROUNDS = 2  # two more save 0.1%


class _Symbols(NamedTuple):
    """Which symbol stands for each length and distance, and how extra bits complete it."""

    of_length: NDArray
    of_distance: NDArray
    extra_bits: NDArray  # by symbol
    bases: NDArray  # by symbol: the length or distance when its extra bits are zero


def _symbols() -> _Symbols:
    extra_bits, bases = np.zeros((2, len(FIXED_LENGTHS)), np.int32)
    lengths, distances = np.arange(257, 286), np.arange(30) + FIRST_DISTANCE
    for symbols, first, step in (lengths, _SHORTEST, 4), (distances, 1, 2):
        extra_bits[symbols] = np.maximum(np.arange(len(symbols)) // step - 1, 0)
        sizes = 1 << extra_bits[symbols]
        bases[symbols] = first + sizes.cumsum() - sizes
    extra_bits[lengths[-1]], bases[lengths[-1]] = 0, _LONGEST
    of_length = lengths[bases[lengths].searchsorted(np.arange(_LONGEST + WIDTH), "right") - 1]
    of_distance = np.append(0, distances.repeat(sizes)).astype(np.uint16)
    return _Symbols(of_length, of_distance, extra_bits, bases)


_SYMBOLS = _symbols()


class _Graph(NamedTuple):
    """The bytes of one block, after the window before it, and the cheapest paths to them."""

    data: NDArray  # with padding
    start: int
    stop: int
    row: int  # bytes: the distance to the pixel above, which is always tried
    links: NDArray  # (chains, bytes): how far back the same hash last occurred
    costs: NDArray  # in bits
    steps: NDArray  # the last step of each path: its distance times 512, plus its length


def compress(rows: NDArray, quick_size: int) -> bytes:
    """Return the raw stream of C-contiguous uint8 rows, given their size after a quick search."""

    def compress_block(block: slice) -> bytes:
        return _encoded(*_parsed(rows, block), is_last=block.stop == rows.size)

    count = 1 + max(rows.size // _BLOCK_BYTES, quick_size // _QUICK_BLOCK_BYTES)
    return b"".join(map_blocks(compress_block, rows.size, -(-rows.size // count)))


def _parsed(rows: NDArray, block: slice) -> tuple[NDArray, NDArray]:
    """The symbols that store a block most cheaply, and the value of each one's extra bits."""
    origin, own = max(block.start - WINDOW, 0), rows.ravel()[block]
    data = np.append(rows.ravel()[origin : block.stop], np.zeros(_LONGEST + WIDTH, np.uint8))
    links = np.empty((len(_CHAINS), len(data)), np.uint16)
    paths = np.empty(len(data), np.float32), np.empty(len(data), np.int32)
    graph = _Graph(data, block.start - origin, block.stop - origin, rows.shape[-1], links, *paths)
    _link(graph, np.full((len(_CHAINS), 1 << _HASH_BITS), -WINDOW - 1, np.int32))

    # The first prices assume a literal for each run, and longest matches throughout.
    counts = np.bincount(own[1:][own[1:] != own[:-1]], minlength=len(FIXED_LENGTHS))
    counts[END_OF_BLOCK:] = counts.sum() // 40
    counts[[_SYMBOLS.of_length[_LONGEST], FIRST_DISTANCE]] += len(own) // _LONGEST
    symbols, extras = np.empty((2, len(own) + 1), np.int32)
    for _ in range(_ROUNDS):
        prices = _prices(counts)
        _find_paths(graph, prices, prices[_SYMBOLS.of_length], _SYMBOLS)
        first = _spell_path(graph, _SYMBOLS, symbols, extras)
        counts = np.bincount(symbols[first:], minlength=len(FIXED_LENGTHS))
    return symbols[first:], extras[first:]


def _prices(counts: NDArray) -> NDArray:
    """The bits that each symbol takes by its entropy, and its extra bits."""
    shares = counts + 0.5
    for code in _CODES:
        shares[code] /= shares[code].sum()
    return (np.maximum(-np.log2(shares), 1) + _SYMBOLS.extra_bits).astype(np.float32)


@kernel
def _link(graph: _Graph, latest: NDArray) -> None:
    """Chain together the places that have the same hash, except those within runs."""
    data = graph.data
    for at in range(graph.stop):
        if not _is_within_run(graph, at):
            for chain, (size, _) in enumerate(_CHAINS):
                key = 0
                for offset in range(size):
                    key = key * 259 + data[at + offset]
                slot = key * 0x2545F4914F6CDD1D >> 64 - _HASH_BITS & (1 << _HASH_BITS) - 1
                graph.links[chain, at] = min(at - latest[chain, slot], WINDOW + 1)
                latest[chain, slot] = at


@inline
def _is_within_run(graph: _Graph, at: int) -> bool:
    place = np.uint32(at)  # spares the checks for negative indices
    return (
        graph.data[place] == graph.data[place + 1] == graph.data[place + 2] and at < graph.stop - 2
    )


@kernel
def _find_paths(graph: _Graph, prices: NDArray, length_prices: NDArray, table: _Symbols) -> None:
    """Fill in the costs and steps. Within a run, matches are looked up by how the run ends."""
    data, costs = graph.data, graph.costs
    at = farthest = anchor = graph.start
    costs[at], costs[at + 1 :] = 0, np.inf
    while at < graph.stop:
        if costs[at] + prices[data[at]] < costs[at + 1]:
            costs[at + 1], graph.steps[at + 1] = costs[at] + prices[data[at]], 1
        anchor = max(anchor, at)
        while _is_within_run(graph, anchor):
            anchor += 1
        limit, longest = min(graph.stop - at, _LONGEST), _SHORTEST - 1
        for distance in 1, graph.row:
            if distance <= min(at, WINDOW):
                price = prices[table.of_distance[distance]]
                longest = max(longest, _offer(graph, at, distance, limit, price, length_prices))
        for chain, (_, depth) in enumerate(_CHAINS):
            distance = 0
            for _ in range(depth if anchor - at < limit - 1 else 0):
                distance += graph.links[chain, anchor - distance]
                if distance > min(at, WINDOW) or longest == limit:
                    break
                if data[at + longest] == data[at + longest - distance]:
                    price = prices[table.of_distance[distance]]
                    longest = max(longest, _offer(graph, at, distance, limit, price, length_prices))
        farthest = max(farthest, at + longest)
        at = _last_cheapest(costs, at, farthest)


@inline
def _last_cheapest(costs: NDArray, at: int, farthest: int) -> int:
    """The last of the cheapest bytes after one. Those before it are not worth a search."""
    least = lanes.splat(np.int64(1 << 62))
    for first in range(at + 1, farthest + 1, WIDTH):
        ranks = lanes.convert(lanes.reinterpret(lanes.load(costs, first), np.int32), np.int64)
        ahead = lanes.convert(lanes.numbers(), np.int64) + (first - at)
        least = lanes.minimum(least, ranks * 512 + 511 - ahead)
    return at + 511 - lanes.smallest(least) % 512


@inline
def _offer(
    graph: _Graph, at: int, distance: int, limit: int, price: float, length_prices: NDArray
) -> int:
    """Improve the paths to the bytes that a match can reach, and return its length."""
    data, length = graph.data, 0
    while length < limit:
        differs = lanes.load(data, at + length) != lanes.load(data, at + length - distance)
        same = lanes.lowest_bit(lanes.bits(differs) | 1 << WIDTH)
        length += same
        if same < WIDTH:
            break
    length = min(length, limit)
    before = graph.costs[at] + price
    for first in range(_SHORTEST, length + 1, WIDTH):
        lengths, known = lanes.numbers() + first, lanes.load(graph.costs, at + first)
        costs = lanes.where(lengths <= length, lanes.load(length_prices, first) + before, known)
        steps = lanes.load(graph.steps, at + first)
        lanes.store(
            graph.steps, at + first, lanes.where(costs < known, lengths + distance * 512, steps)
        )
        lanes.store(graph.costs, at + first, lanes.minimum(costs, known))
    return length


@kernel
def _spell_path(graph: _Graph, table: _Symbols, symbols: NDArray, extras: NDArray) -> int:
    """Write the cheapest path's symbols at the end of the arrays, and return where they begin."""
    at, first = graph.stop, len(symbols) - 1
    symbols[first], extras[first] = END_OF_BLOCK, 0
    while at > graph.start:
        distance, length = divmod(graph.steps[at], 512)
        at, first = at - length, first - 1
        if distance:
            symbols[first] = table.of_distance[distance]
            extras[first] = distance - table.bases[symbols[first]]
            first -= 1
            symbols[first] = table.of_length[length]
            extras[first] = length - table.bases[symbols[first]]
        else:
            symbols[first], extras[first] = graph.data[at], 0
    return first


# --- Huffman codes ---


def _encoded(symbols: NDArray, extras: NDArray, is_last: bool) -> bytes:
    """A block with codes of its own or the fixed ones, whichever is shorter. It ends on a byte."""
    counts = np.bincount(symbols, minlength=len(FIXED_LENGTHS))
    own = [_code_lengths(counts[code], LONGEST_CODE) for code in _CODES]
    lengths, header = np.concatenate(own), [(is_last | 2 << 1, 3), *_tables(*own)]
    if counts @ FIXED_LENGTHS + 3 <= counts @ lengths + sum(bits for _, bits in header):
        lengths, header = FIXED_LENGTHS, [(is_last | 1 << 1, 3)]
    codes = np.concatenate([_codes(lengths[code]) for code in _CODES])
    body = codes[symbols] | extras << lengths[symbols], (lengths + _SYMBOLS.extra_bits)[symbols]
    # An empty stored block pads the stream to a whole byte, so that blocks can be joined.
    fields = np.hstack([np.transpose(header), body, [[0], [0 if is_last else 3]]])
    out = np.empty(4 * fields.shape[1] + 8, np.uint8)
    size = _pack(np.ascontiguousarray(fields), out)
    return out[:size].tobytes() + (b"" if is_last else EMPTY_LENGTH)


def _code_lengths(counts: NDArray, longest: int) -> NDArray:
    """The best lengths up to a limit, by package-merge (Larmore and Hirschberg, 1990)."""
    used = np.flatnonzero(counts)
    if len(used) < 2:  # a complete code has two symbols, and the last ones of each are reserved
        used = np.union1d(used, [0, 1])
    used = used[counts[used].argsort(kind="stable")]
    items = weights = counts[used]
    levels = [np.ones(len(used), bool)]
    for _ in range(min(longest, len(used)) - 1):
        items = np.concatenate([weights, items[:-1:2] + items[1::2]])
        order = items.argsort(kind="stable")
        items = items[order]
        levels.append(order < len(used))
    lengths, taken = np.zeros(len(counts), int), 2 * len(used) - 2
    for is_symbol in reversed(levels):
        symbols = int(np.count_nonzero(is_symbol[:taken]))
        lengths[used[:symbols]] += 1
        taken = 2 * (taken - symbols)
    return lengths


def _codes(lengths: NDArray) -> NDArray:
    """The canonical codes of these lengths, mirrored, since deflate writes the lowest bit first."""
    order, places = lengths.argsort(kind="stable"), np.arange(LONGEST_CODE)
    shares = (1 << LONGEST_CODE) >> lengths[order]
    codes = np.empty_like(shares)
    codes[order] = ((shares.cumsum() - shares)[:, None] >> places[::-1] & 1) @ (1 << places)
    return codes


def _tables(literals: NDArray, distances: NDArray) -> list[tuple[int, int]]:
    """The values and widths of the fields that state a block's code lengths."""
    stated = [code[: np.flatnonzero(code)[-1] + 1].tolist() for code in (literals, distances)]
    steps = []  # each is a symbol, and the value and width of its extra bits
    for length, run in itertools.groupby(stated[0] + stated[1]):
        left = len(list(run)) - bool(length)
        steps += [(length, 0, 0)] * bool(length)
        while left >= 3:
            symbol, least, bits = (16, 3, 2) if length else (17, 3, 3) if left < 11 else (18, 11, 7)
            extra = min(left - least, (1 << bits) - 1)
            steps.append((symbol, extra, bits))
            left -= least + extra
        steps += [(length, 0, 0)] * left
    lengths = _code_lengths(np.bincount([step[0] for step in steps], minlength=19), 7)
    listed = lengths[LENGTH_ORDER[: max(np.flatnonzero(lengths[LENGTH_ORDER])[-1] + 1, 4)]]
    codes, widths = _codes(lengths).tolist(), lengths.tolist()
    return [
        *[(len(stated[0]) - 257, 5), (len(stated[1]) - 1, 5), (len(listed) - 4, 4)],
        *[(length, 3) for length in listed.tolist()],
        *[(codes[at] | extra << widths[at], widths[at] + bits) for at, extra, bits in steps],
    ]


@kernel
def _pack(fields: NDArray, out: NDArray) -> int:
    """Write fields of up to 32 bits, the lowest bit first, and return the number of bytes."""
    size = waiting = count = 0
    values, widths = fields[0], fields[1]
    for at in range(len(values)):
        waiting, count = waiting | values[at] << count, count + widths[at]
        for byte in range(5):
            out[size + byte] = waiting >> 8 * byte & 0xFF
        size, waiting, count = size + (count >> 3), waiting >> (count & ~7), count & 7
    return size + (count > 0)
