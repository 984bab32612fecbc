"""Labelling pixels by `imaging.voting`, so that borders follow edges or else are smooth curves.

Blocks vote among themselves first, as in the edge-avoiding à-trous filter (Dammertz and others,
2010). Each pixel then weighs its own ballot against those of the blocks around it, as in joint
bilateral upsampling (Kopf and others, 2007), so one that is unlike them all keeps its class. Last,
the pixels along borders vote among themselves. The reach is fixed, so tiles agree with the whole.
"""

from collections.abc import Callable, Sequence
from functools import partial
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.features.encoding import RUN, EncodableImage, encode_run
from imgkmeans.imaging import voting
from imgkmeans.imaging.voting import FULL_LEAD, LEAD_BITS, Round, Voters, ballots_at
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

# The rounds' tolerance of colour differences, in `Smoothing.edge`: more crosses more edges.
BLOCK_EDGE, PIXEL_EDGE = 5.0, 35.0
GAIN = 3.0  # of the leads after a vote of blocks: more keeps borders in place, and more small areas
# The block in the next plane counts like one side of the square if it is as far, or more if nearer.
PLANE_WEIGHT, MOST_PLANE_WEIGHT = 3, 12
PIXEL_DILATIONS = 2, 1  # a further round leaves fewer specks, and adds a fifth to the time

_PIXEL_REACH = sum(PIXEL_DILATIONS)  # no more than the smallest block, for tiles' sake
_STRIP_ROWS = 64  # with a run's columns, as many as stay in the cache
_LEAST_TASK, _MOST_WORK = 1 << 15, 1 << 30  # in points; in pixels times dimensions times classes


class Ballots(NamedTuple):
    """Where points get their first ballots, sixteen at a time."""

    read: Callable[..., Lanes]  # of (source, colors, x, dimensions, row, column)
    source: Any
    classes: int  # how many are compared for each point


class Smoothing(NamedTuple):
    """How far and how strongly votes spread."""

    dilations: Sequence[int]  # blocks between neighbours, round by round
    edge: float  # the squared colour difference that cuts a block's vote on a pixel to a quarter
    own_weight: float  # of a pixel with a full lead, against 1 for blocks of its very colour


class Blocks(NamedTuple):
    """The blocks of all planes, one plane below another with gaps between, after their vote."""

    voters: Voters
    first_row: int
    plane_rows: int
    sensitivity: np.float32  # these two are for the pixels
    own_weight: np.float32


class _Scratch(NamedTuple):
    pixels: Voters  # a piece of a strip and its surroundings
    spare: NDArray[np.int32]  # for their next ballots
    widened: Voters  # the blocks over and around them, each repeated to its width in pixels
    tally: NDArray[np.float32]


def smooth_blocks(
    image: EncodableImage, grid: tuple, ballots: Ballots, smoothing: Smoothing, depth: float
) -> Blocks:
    """Let the blocks vote, whose `grid` is what `Encoding.blocks` gives.

    `depth` is how many planes span the width of a block, or 0 to keep the planes apart.
    """
    points, known = grid
    planes, rows, columns = known.shape
    margin = max(smoothing.dilations)  # one margin serves the blocks on both sides
    plane_rows = rows + margin
    first = 1 + (plane_rows if planes > 1 else margin)
    shape = planes * plane_rows + 2 * first, columns + margin
    voters = Voters.blank(*shape, len(points), _compared(image))
    lines = (first + plane_rows * np.arange(planes)[:, None] + np.arange(rows)).ravel()
    voters.colors[lines, :, :columns] = points.reshape(len(points), -1, columns).swapaxes(0, 1)
    voters.ballots[:] = 0
    voters.ballots[lines, :columns] = known.reshape(-1, columns)

    def vote_rows(rule: Round, part: slice) -> None:
        start, stop = lines[part.start], lines[part.stop - 1] + 1
        voting.vote(voters, rule, start, stop, columns, voting.new_tally(), spare)

    step = 1 + _LEAST_TASK // columns
    read = partial(_read_blocks, voters, ballots, lines, columns)
    map_blocks(lambda part: read(part.start, part.stop), len(lines), step)
    spare, sensitivity = np.zeros_like(voters.ballots), np.float32(1 / smoothing.edge)
    for dilation in smoothing.dilations:
        plane_weight = min(PLANE_WEIGHT * depth * dilation, MOST_PLANE_WEIGHT) * (planes > 1)
        strengths = sensitivity / np.float32(BLOCK_EDGE), np.float32(GAIN)
        rule = Round(dilation, *strengths, False, plane_rows, np.float32(plane_weight))
        map_blocks(partial(vote_rows, rule), len(lines), step)
        voters, spare = voters._replace(ballots=spare), voters.ballots
    return Blocks(voters, first, plane_rows, sensitivity, np.float32(smoothing.own_weight))


def label_pixels(
    image: EncodableImage, ballots: Ballots, blocks: Blocks | None, progress: Progress | None = None
) -> NDArray[np.int32]:
    """Each visible pixel's label: without `blocks`, that of its own ballot."""
    depth, height, width, _ = image.pixels.shape
    labels, caller = np.empty((depth, height, width), np.int32), get_ident()
    rows = min(height, _STRIP_ROWS, 1 + _MOST_WORK // (width * image.dimensions * ballots.classes))
    strips, bands = -(-height // rows), _compared(image)
    columns = min(width, RUN) + 5 * WIDTH  # a margin and a block on each side, and room to spill

    def label_strips(part: slice) -> None:
        pixels = Voters.blank(rows + 2 * _PIXEL_REACH + 2, columns, image.dimensions, bands)
        widened = Voters.blank(len(pixels.ballots) // image.block + 4, columns, bands, bands)
        spare = lanes.aligned(pixels.ballots.shape, np.int32)
        scratch = _Scratch(pixels, spare, widened, voting.new_tally())
        for strip in range(part.start, part.stop):
            plane, top = strip // strips, strip % strips * rows
            out = labels[plane, top : top + rows]
            if blocks:
                _smooth_strip(image, ballots, blocks, plane, top, scratch, out)
            else:
                _label_strip(image, ballots, plane * height + top, pixels, out)
        if progress and get_ident() == caller:
            progress(part.stop / (depth * strips))

    map_blocks(label_strips, depth * strips, 1 + _LEAST_TASK // (rows * width))
    return labels


def _compared(image: EncodableImage) -> int:
    """How many coordinates can show an edge. Position cannot, but any texture comes after it."""
    return image.dimensions if len(image.texture) else unrolled(len(image.conversion.offsets))


@kernel
def _read_blocks(
    voters: Voters, ballots: Ballots, lines: NDArray, width: int, first: int, stop: int
) -> None:
    """Replace each 1, which marks a known block, by that block's ballot."""
    for row in range(first, stop):
        colors, line = voters.colors[lines[row]], voters.ballots[lines[row]]
        for x in range(0, width, WIDTH):
            found = ballots.read(ballots.source, colors, x, len(colors), row, x)
            lanes.store(line, x, found * lanes.load(line, x))


@kernel
def _read_pixels(
    image: EncodableImage, ballots: Ballots, row: int, left: int, right: int, to: Voters, at: int
) -> None:
    """Fill a row of voters with a run of pixels, followed by gaps."""
    colors, line = to.colors[at], to.ballots[at]
    _, _, width, channels = image.pixels.shape
    encode_run(image, row, left, right, colors)
    for x in range(0, right - left, WIDTH):
        # The processor does not foresee the jump to the same columns of the next row.
        lanes.prefetch(image.pixels, ((row + 1) * width + left + x) * channels)
        found = ballots.read(ballots.source, colors, x, image.dimensions, row, left + x)
        lanes.store(line, x, found)
    line[right - left :] = 0
    if len(image.visible):
        visible = image.visible[row, left:right]
        for x in range(len(visible)):
            line[x] *= visible[x]


@inline
def _write_labels(ballots: NDArray, labels: NDArray) -> None:
    for x in range(len(labels)):
        labels[x] = ballots[x] >> LEAD_BITS


@kernel
def _label_strip(
    image: EncodableImage, ballots: Ballots, first: int, pixels: Voters, labels: NDArray
) -> None:
    rows, width = labels.shape
    for row in range(rows):
        for start in range(0, width, RUN):
            _read_pixels(image, ballots, first + row, start, min(start + RUN, width), pixels, 0)
            _write_labels(pixels.ballots[0], labels[row, start : start + RUN])


@kernel
def _smooth_strip(
    image: EncodableImage,
    ballots: Ballots,
    blocks: Blocks,
    plane: int,
    top: int,
    scratch: _Scratch,
    labels: NDArray,
) -> None:
    """Label some rows a piece at a time. Each stage covers just the rows that the next reads."""
    _, height, width, _ = image.pixels.shape
    pixels, spare, widened, tally = scratch
    bottom, origin, block = top + len(labels), top - _PIXEL_REACH - 1, image.block
    above, below = max(top - _PIXEL_REACH, 0), min(bottom + _PIXEL_REACH, height)
    sensitivity, first_block = blocks.sensitivity / np.float32(PIXEL_EDGE), above // block - 1
    for row in range(len(spare)):
        if not above <= origin + row < below:
            pixels.ballots[row], spare[row] = 0, 0
    for start in range(0, width, RUN):
        left, right = max(start - WIDTH, 0), min(start + RUN + WIDTH, width)
        for y in range(above, below):
            _read_pixels(image, ballots, plane * height + y, left, right, pixels, y - origin)
        for row in range(first_block, (below - 1) // block + 2):
            line = blocks.first_row + plane * blocks.plane_rows + row
            _widen(blocks.voters, line, left, right, block, widened, row - first_block)
        for y in range(above, below):
            line, down = y // block - first_block, np.float32((y % block + 0.5) / block)
            _upsample(scratch, blocks, y - origin, line, down, block, right - left)
        before, after, reach = spare, pixels.ballots, _PIXEL_REACH
        for dilation in PIXEL_DILATIONS:
            reach -= dilation
            first, stop = max(top - reach, 0) - origin, min(bottom + reach, height) - origin
            rule = Round(dilation, sensitivity, np.float32(1), True, 0, np.float32(0))
            voters = Voters(pixels.colors, before, pixels.bands)
            voting.vote(voters, rule, first, stop, right - left, tally, after)
            before, after = after, before
        for y in range(top, bottom):
            _write_labels(before[y - origin, start - left :], labels[y - top, start : start + RUN])


@kernel
def _widen(
    blocks: Voters, row: int, left: int, right: int, block: int, to: Voters, at: int
) -> None:
    """Repeat the blocks over some pixels, and one more on each side, to their width."""
    for column in range(left // block - 1, (right - 1) // block + 2):
        x = (column + 1) * block - left  # each store spills over, and the next covers that
        lanes.store(to.ballots[at], x, lanes.splat(blocks.ballots[row, column]))
        for axis in range(blocks.bands):
            lanes.store(to.colors[at, axis], x, lanes.splat(blocks.colors[row, axis, column]))


@kernel
def _upsample(
    scratch: _Scratch, blocks: Blocks, row: int, line: int, down: np.float32, block: int, width: int
) -> None:
    """Let a row of pixels, so far `down` a line of blocks, count the votes of nine blocks each."""
    pixels, out, widened, tally = scratch
    across = (lanes.convert(lanes.numbers() & block - 1, np.float32) + 0.5) / block
    vertical, horizontal = _spline(lanes.splat(down)), _spline(across)
    for x in range(0, width, WIDTH):
        own, home = ballots_at(pixels, row, x), ballots_at(widened, line, x + block)
        lead = lanes.convert(own & FULL_LEAD, np.float32) * (1 / FULL_LEAD)
        # Speckle has a slight lead and a small, distinct thing a large one, so count it steeply.
        weight = lead * lead * blocks.own_weight
        # Most pixels lie amid blocks of one label, and have that too or lose to their own block.
        at_home = voting.likeness(pixels, row, x, widened, line, x + block, blocks.sensitivity)
        stands_out = ((own ^ home) > FULL_LEAD) & (weight * lead > at_home)
        is_contested = voting.any_differs(widened, line, x + block, 1, block, home)
        is_open, found = (stands_out | is_contested) & (own > 0), home | FULL_LEAD
        if lanes.bits(is_open):
            total = voting.cast(tally, 9, own, weight)
            for number in range(9):
                step, side = divmod(number, 3)
                y, at = line + step - 1, x + side * block
                weight = voting.likeness(pixels, row, x, widened, y, at, blocks.sensitivity)
                weight *= vertical[step] * horizontal[side]
                total += voting.cast(tally, number, ballots_at(widened, y, at), weight)
            found = lanes.where(is_open, voting.elect(tally, 10, GAIN / total), found)
        lanes.store(out[row], x, lanes.where(own > 0, found, 0))
    out[row, width:] = 0


@inline
def _spline(place: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The quadratic B-spline's weights for three blocks, at a place in the middle one, 0..1."""
    return (1 - place) * (1 - place) * 0.5, place * (1 - place) + 0.5, place * place * 0.5
