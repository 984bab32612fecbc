"""Choosing indices that GIF stores in few bits, by walking through LZW's dictionary.

LZW writes one code for each string of pixels, and the strings that it knows form a tree. A beam
search follows the branches that stay close to the picture, and at each pixel also ends the best
string and starts new ones, at the price of a code. Every code teaches the dictionary a string, so
choices are made final a few pixels behind the search. In an animation one more symbol, the
transparent one, can leave a *hole* through which the frame before shows.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.labels import count_labels
from imgkmeans.io.formats.lzw import CODE_BITS, CODES, symbol_bits
from imgkmeans.io.formats.plans import NEW_DICTIONARY, NEW_STRING, STORED, UNCHANGED
from imgkmeans.quantization.lossy.coding import (
    CoderInput,
    CoderOutput,
    Patch,
    count_runs,
    draw_frames,
)
from imgkmeans.quantization.lossy.distortion import (
    Row,
    Strip,
    aim_row,
    palette_coordinates,
    settle_row,
)
from imgkmeans.quantization.scoring.ssimulacra import Y
from imgkmeans.runtime import Fixed, inline, kernel

_MARGIN = 0.9 * CODE_BITS  # strings that cost this much more than the best leave the beam
_STARTS = 8  # entries near a pixel's colour that may start a string
_DELAY = 16  # pixels between a choice and its becoming final, at least
_ROOM = 4  # times the breadth: how many strings the beam can hold
_PATCH_ROWS, _PATCH_PIXELS = 64, 1 << 15  # at least, in a thread's task

_SYMBOL, _HEAD, _LENGTH, _PARENT, _CHILD, _SIBLING = range(6)  # of a string's node in the tree
_COST = 3  # where a beam has a string's cost, after its three errors
# A walk's state: the next free code, the string that is open at the start of a row, and the column
# up to which choices are final.
_FREE, _OPEN, _SETTLED = range(3)
_NONE = -1
_UNUSABLE = 1e3  # a colour too far off to be chosen


class _Symbols(NamedTuple):
    """The symbols of a pass."""

    palette: np.ndarray  # (channels, entries), as `coordinates` gives them
    neighbors: np.ndarray  # (entries, a few): the nearest entries to each, itself first
    unchanged: int  # the transparent symbol, or `_NONE`
    first_code: int  # of the dictionary's own strings
    breadth: int


class _Walk(NamedTuple):
    """The state of the walk through one frame."""

    tree: np.ndarray  # (codes, fields)
    colors: np.ndarray  # (symbols, 4); the transparent one changes from pixel to pixel
    beams: np.ndarray  # (2, room, 4): before and after a pixel, each string's errors and cost
    strings: np.ndarray  # (2, room): their codes
    ends: np.ndarray  # (width + 1,): the best string that ends before each pixel
    trail: np.ndarray  # scratch
    state: np.ndarray
    row: Row
    columns: np.ndarray  # all of them

    @classmethod
    def start(cls, symbols: _Symbols, width: int) -> "_Walk":
        channels, entries = symbols.palette.shape
        colors, room = np.zeros((entries + 1, 4), np.float32), _ROOM * symbols.breadth
        colors[:entries, :channels] = symbols.palette.T
        beams = np.zeros((2, room, 4), np.float32), np.zeros((2, room), np.int32)
        ends, trail = np.zeros((2, width + 2), np.int32)
        tree, row = np.empty((CODES, 8), np.int32), Row.empty(channels, width, entries)
        state = np.full(3, _NONE)
        return cls(tree, colors, *beams, ends, trail, state, row, np.arange(width, dtype=np.uint32))


def choose_for_lzw(given: CoderInput) -> CoderOutput:
    """Choose the indices of a GIF, and the plan by which it is to be written."""
    symbols, channels = _symbols(given), given.original.channels
    walks: dict[int, _Walk] = {}

    def draw(patch: Patch) -> np.ndarray | int:
        walk = walks.pop(patch.frame, None) or _Walk.start(symbols, patch.shown.shape[1])
        has_holes = patch.frame > 0 and _gains_by_holes(patch, symbols.palette)
        _walk(Fixed(channels), patch.strip, symbols, walk, has_holes, patch.shown, patch.plan)
        if patch.rows_below:
            walks[patch.frame] = walk
        return 0 if patch.rows_below else walk.row.error_sums

    rows = max(_PATCH_ROWS, _PATCH_PIXELS // given.nearest.shape[2])
    indices, plan, error_sums = draw_frames(given, rows, draw)
    starts = plan & (NEW_STRING | UNCHANGED) == NEW_STRING
    counts = np.append(count_labels(indices, len(given.entries), starts), 0)
    return CoderOutput(indices, np.asarray(sum(error_sums)), counts, plan)


def _gains_by_holes(patch: Patch, palette: np.ndarray) -> bool:
    """Whether the transparent symbol would make fewer runs, if it stood wherever it is near enough.

    In scrolling text it makes more. It would only be a second symbol for the background, and keep
    the dictionary from learning the letters.
    """
    strip, before = patch.strip, patch.shown
    errors = np.square(palette[Y].take(before) - strip.colors[Y]) * strip.weights[Y]
    is_near = (errors * strip.multipliers.mean() < CODE_BITS / 2) | (before == strip.nearest)
    plain, holed = strip.nearest, strip.nearest | is_near * np.uint8(255)
    return count_runs(holed) <= count_runs(plain)


def _symbols(given: CoderInput) -> _Symbols:
    entries = given.entries
    palette = palette_coordinates(entries, given.original.channels)
    distances = np.square(palette[:, :, None] - palette[:, None]).sum(axis=0)
    neighbors = distances.argsort(axis=1, kind="stable")[:, :_STARTS].astype(np.int32)
    unchanged = _NONE
    if not entries[:, 3].all():
        unchanged = int(entries[:, 3].argmin())
    elif len(given.nearest) > 1 and len(entries) < 256:
        unchanged = len(entries)
    first_code = (1 << symbol_bits(max(len(entries), unchanged + 1))) + 2
    return _Symbols(palette, neighbors, unchanged, first_code, given.breadth)


@kernel
def _walk(
    channels: int,
    strip: Strip,
    symbols: _Symbols,
    walk: _Walk,
    has_holes: bool,
    shown: np.ndarray,
    plan: np.ndarray,
) -> None:
    """Replace the entries that are `shown` with new ones, and fill in their plan."""
    tree, state, width, unchanged = walk.tree, walk.state, shown.shape[1], symbols.unchanged
    for y in range(len(shown)):
        aim_row(channels, strip, y, walk.columns, symbols.palette, walk.row)
        string = state[_OPEN]
        is_fresh = string == _NONE
        if is_fresh:
            _clear(symbols, walk)
        first_free = state[_FREE]
        walk.beams[0, 0], walk.strings[0, 0] = 0, string
        count, best, margin = 0 if is_fresh else 1, 0, _MARGIN
        for x in range(width):
            walk.ends[x] = string
            if unchanged != _NONE:
                is_usable = has_holes or shown[y, x] == unchanged
                for channel in range(channels):
                    color = symbols.palette[channel, shown[y, x]]
                    walk.colors[unchanged, channel] = color if is_usable else _UNUSABLE
            count, best, rise = _extend(
                channels, x, strip.nearest[y, x], count, best, np.float32(margin), symbols, walk
            )
            margin = min(margin * (0.9 if count > symbols.breadth else 1.03), _MARGIN)
            string = walk.strings[x + 1 & 1, best]
            start = x + 1 - tree[string, _LENGTH]
            if start > state[_SETTLED] and string == walk.ends[start] and rise % CODE_BITS == 0:
                _settle(x, string, x, count, walk)  # a run may need the string that this adds
            elif x % _DELAY == _DELAY - 1:
                _settle(x, string, x - _DELAY, count, walk)
        _settle(width - 1, string, width, 0, walk)
        _write_row(string, unchanged, walk, shown[y], plan[y])
        if is_fresh:
            plan[y, 0] |= NEW_DICTIONARY
        settle_row(channels, shown[y], walk.columns, symbols.palette, walk.row)
        state[_SETTLED] -= width
        # The writer clears a full dictionary at once, which would spoil the rest of a row's plan.
        next_row = (state[_FREE] - first_free) * 9 // 8
        state[_OPEN] = _NONE if state[_FREE] + next_row >= CODES else string


@inline
def _clear(symbols: _Symbols, walk: _Walk) -> None:
    for symbol in range(len(walk.colors)):
        node = walk.tree[symbol]
        node[:] = _NONE
        node[_SYMBOL], node[_HEAD], node[_LENGTH] = symbol, symbol, 1
    walk.state[_FREE], walk.state[_SETTLED] = symbols.first_code, 0


@inline
def _extend(
    channels: int,
    x: int,
    nearest: int,
    count: int,
    best: int,
    margin: np.float32,
    symbols: _Symbols,
    walk: _Walk,
) -> tuple[int, int, np.float32]:
    """Extend the beam by a pixel. Give its size, its best string, and the rise in least cost."""
    tree, colors, row = walk.tree, walk.colors, walk.row
    old, old_strings = walk.beams[x & 1], walk.strings[x & 1]
    new, new_strings = walk.beams[x + 1 & 1], walk.strings[x + 1 & 1]
    last = channels - 1
    weights = row.weights[0, x], row.weights[1, x], row.weights[2, x], row.weights[last, x]
    aims = row.aims[0, x], row.aims[1, x], row.aims[2, x], row.aims[last, x]
    carries = row.carries[0, x], row.carries[1, x], row.carries[2, x], row.carries[last, x]
    floor, least = old[best, _COST], np.float32(1e30)
    size, winner, starts = 0, 0, symbols.neighbors.shape[1]
    # The best string is extended first, so that its cost can rule out others. In the last turn it
    # is ended instead, and new strings start.
    for turn in range(count + 1):
        source = best if turn == 0 or turn == count else 0 if turn == best else turn
        base = old[source, _COST] - floor
        if turn < count:
            if base > margin:
                continue
            string = tree[old_strings[source], _CHILD]
        elif least == 0:
            break
        else:
            base, string = np.float32(CODE_BITS), symbols.unchanged
            string = string if string != _NONE else symbols.neighbors[nearest, starts - 1]
        first = aims[0] - carries[0] * old[source, 0]
        second = aims[1] - carries[1] * old[source, 1]
        third = aims[2] - carries[2] * old[source, 2]
        tried = 0
        while string != _NONE:
            symbol = tree[string, _SYMBOL]
            a, b, c = (
                colors[symbol, 0] - first,
                colors[symbol, 1] - second,
                colors[symbol, 2] - third,
            )
            cost = base + weights[0] * a * a + weights[1] * b * b + weights[2] * c * c
            if channels == 4:
                cost += weights[3] * (colors[symbol, 3] - aims[3]) ** 2
            if cost < least + margin and (size < len(new) or cost < least):
                size = min(size, len(new) - 1)
                new[size, 0], new[size, 1], new[size, 2], new[size, _COST] = a, b, c, cost
                new_strings[size] = string
                winner, least = size if cost < least else winner, min(cost, least)
                size += 1
            if turn < count:
                string = tree[string, _SIBLING]
            else:
                string = symbols.neighbors[nearest, tried] if tried < starts else _NONE
                tried += 1
    return size, winner, least


@kernel
def _settle(x: int, best: int, through: int, count: int, walk: _Walk) -> None:
    """Make the best parse final, up to the last of its strings that starts by column `through`.

    The dictionary learns the strings before that one, and so its first symbol is final too. Strings
    in the beam that contradict this are dropped.
    """
    tree, ends, trail, settled = walk.tree, walk.ends, walk.trail, walk.state[_SETTLED]
    string, start, length = best, x + 1 - tree[best, _LENGTH], 0
    while start > through and start > settled:
        string = ends[start]
        start -= tree[string, _LENGTH]
    if start <= settled:
        return
    boundary, head = start, tree[string, _HEAD]
    walk.state[_SETTLED] = boundary
    while start > settled:
        trail[length], length = string, length + 1
        string = ends[start]
        start -= tree[string, _LENGTH]
    for at in range(length - 1, -1, -1):
        _learn(string, tree[trail[at], _HEAD], walk)
        string = trail[at]
    for rival in range(count):
        string = walk.strings[x + 1 & 1, rival]
        start = x + 1 - tree[string, _LENGTH]
        while start > boundary:
            string = ends[start]
            start -= tree[string, _LENGTH]
        if start < boundary or tree[string, _HEAD] != head:
            walk.beams[x + 1 & 1, rival, _COST] = np.inf


@inline
def _learn(string: int, symbol: int, walk: _Walk) -> None:
    """Give the next code to a string and one more symbol, as a decoder will."""
    tree, code = walk.tree, walk.state[_FREE]
    if code == CODES:
        return
    walk.state[_FREE] += 1
    known = tree[string, _CHILD]
    while known != _NONE and tree[known, _SYMBOL] != symbol:
        known = tree[known, _SIBLING]
    if known == _NONE:
        node, parent = tree[code], tree[string]
        node[_SYMBOL], node[_HEAD], node[_LENGTH] = symbol, parent[_HEAD], parent[_LENGTH] + 1
        node[_PARENT], node[_CHILD], node[_SIBLING] = string, _NONE, parent[_CHILD]
        parent[_CHILD] = code


@inline
def _write_row(
    string: int, unchanged: int, walk: _Walk, shown: np.ndarray, plan: np.ndarray
) -> None:
    """Spell out the parse that ends in a string, from right to left."""
    for x in range(len(shown) - 1, -1, -1):
        symbol, string = walk.tree[string, _SYMBOL], walk.tree[string, _PARENT]
        plan[x] = STORED | UNCHANGED * (symbol == unchanged) | NEW_STRING * (string == _NONE)
        if symbol != unchanged:
            shown[x] = symbol
        if string == _NONE:
            string = walk.ends[x]
