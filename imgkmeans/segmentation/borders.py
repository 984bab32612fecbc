"""Labelling pixels by `imaging.voting`, so that borders follow edges or else are smooth curves.

1. Square blocks of pixels vote among themselves, at growing distances, as in the edge-avoiding
   à-trous filter (Dammertz and others, 2010).
2. Each pixel weighs its own ballot against those of the four nearest blocks, as in joint bilateral
   upsampling (Kopf and others, 2007). A pixel that is unlike them all keeps its class.
3. Pixels along borders, and those that lie alone, are voted on by the pixels around them.

Each step reaches a fixed distance, so tiles that overlap by that much agree with the whole image.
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

# Steps 1 and 3 multiply `Smoothing.edge` by these. More lets votes cross stronger edges.
BLOCK_EDGE, PIXEL_EDGE = 5.0, 35.0
GAIN = 3.0  # of the leads in steps 1 and 2: more holds borders in place, and keeps more small areas
# In a volume, a block in the next plane counts like the three blocks on one side of the square if
# it is as far away as they are. If it is nearer it counts for more, up to the second number.
PLANE_WEIGHT, MOST_PLANE_WEIGHT = 3, 12
PIXEL_DILATIONS = 2, 1  # of step 3's rounds: without the first, twice as many specks are left

_PIXEL_REACH = sum(PIXEL_DILATIONS)  # `assign_halo` assumes that this is at most one block
_STRIP_ROWS = 64  # a piece of this many rows and `RUN` columns stays in the cache
_LEAST_TASK = 1 << 14  # pixels or blocks that are worth a thread
_MOST_WORK = 1 << 30  # pixels times dimensions times classes, between chances for Ctrl-C


class Ballots(NamedTuple):
    """Where points get their first ballots, sixteen at a time."""

    read: Callable[..., Lanes]  # called with (source, colors, x, dimensions, row, column)
    source: Any
    classes: int  # how many are compared for each point


class Smoothing(NamedTuple):
    """How far and how strongly votes spread."""

    dilations: Sequence[int]  # the distance between neighbours in each round of step 1, in blocks
    edge: float  # the squared colour difference that cuts a block's vote on a pixel to a quarter
    own_weight: float  # of a pixel with a full lead; blocks of exactly its colour weigh 1 together
    quorum: int  # see `Round`, for step 3


class Blocks(NamedTuple):
    """The blocks of all planes, one plane below another with gaps between."""

    voters: Voters
    first_row: int
    plane_rows: int  # from a row to the same row of the next plane
    sensitivity: float  # 1 over `Smoothing.edge`
    own_weight: float
    quorum: int


class _Scratch(NamedTuple):
    pixels: Voters  # a piece of a strip and its surroundings
    widened: Voters  # the blocks over and around them, each repeated to its width in pixels
    tally: NDArray[np.float32]


def smooth_blocks(
    grid: EncodableImage, ballots: Ballots, smoothing: Smoothing, depth: float
) -> Blocks:
    """Step 1, on the image of blocks that `Encoding.blocks` gives.

    `depth` is how many planes span the width of a block, or 0 to keep the planes apart.
    """
    planes, rows, columns, _ = grid.pixels.shape
    dilations, margin = np.array(smoothing.dilations), max(smoothing.dilations)
    plane_rows = rows + margin  # one margin serves the blocks on both sides of it
    first, lines = 1 + (plane_rows if planes > 1 else margin), planes * plane_rows - margin
    shape = lines + 2 * first, columns + max(margin, WIDTH)
    voters = Voters.blank(*shape, grid.dimensions, _compared(grid))
    voters.ballots.fill(0)
    voters.results.fill(0)
    blocks = Blocks(voters, first, plane_rows, 1 / smoothing.edge, *smoothing[2:])
    size, plane_weight = 1 + _LEAST_TASK // columns, float(PLANE_WEIGHT * depth * (planes > 1))

    def read_rows(part: slice) -> None:
        _read_blocks(grid, ballots, blocks, part.start, part.stop)

    def vote_rows(start: int, stop: int, part: slice) -> None:
        area = first + part.start, first + part.stop, columns
        _vote_blocks(blocks, dilations, plane_weight, start, stop, *area, voting.new_tally())

    map_blocks(read_rows, planes * rows, size)
    # Tasks must wait for each other after every round. A single task can run them all.
    at_once = len(dilations) if lines <= size else 1
    for start in range(0, len(dilations), at_once):
        map_blocks(partial(vote_rows, start, start + at_once), lines, size)
    if len(dilations) % 2:
        voters.ballots[:] = voters.results
    return blocks


def label_pixels(
    image: EncodableImage, ballots: Ballots, blocks: Blocks | None, progress: Progress | None = None
) -> NDArray[np.int32]:
    """Each visible pixel's label after steps 2 and 3, or without `blocks` that of its ballot."""
    depth, height, width, _ = image.pixels.shape
    labels, caller = np.empty((depth * height, width), np.int32), get_ident()
    rows = min(height, _STRIP_ROWS, 1 + _MOST_WORK // (width * image.dimensions * ballots.classes))
    columns = min(width, RUN) + 5 * WIDTH  # a margin and a block on each side, and room to spill
    bands = _compared(image)

    def label_rows(part: slice) -> None:
        pixels = Voters.blank(rows + 2 * _PIXEL_REACH + 2, columns, image.dimensions, bands)
        if blocks:
            widened = Voters.blank(len(pixels.ballots) // image.block + 4, columns, bands, bands)
            scratch = _Scratch(pixels, widened, voting.new_tally())
            _smooth_rows(image, ballots, blocks, part.start, part.stop, rows, scratch, labels)
        else:
            _label_rows(image, ballots, part.start, part.stop, pixels, labels)
        if progress and get_ident() == caller:
            progress(part.stop / len(labels))

    map_blocks(label_rows, len(labels), rows * (1 + _LEAST_TASK // (rows * width)))
    return labels.reshape(depth, height, width)


def _compared(image: EncodableImage) -> int:
    """How many of a point's coordinates decide its similarity to its neighbours.

    Position shows no edges, and is included only where texture, which is stored after it, is used.
    """
    return image.dimensions if len(image.texture) else unrolled(len(image.conversion.offsets))


@kernel
def _read_blocks(
    grid: EncodableImage, ballots: Ballots, blocks: Blocks, first: int, stop: int
) -> None:
    _, rows, columns, _ = grid.pixels.shape
    for row in range(first, stop):
        line = blocks.first_row + row // rows * blocks.plane_rows + row % rows
        _read_pixels(grid, ballots, row, 0, columns, blocks.voters, line)


@kernel
def _vote_blocks(
    blocks: Blocks,
    dilations: NDArray,
    plane_weight: float,
    start: int,
    stop: int,
    top: int,
    bottom: int,
    columns: int,
    tally: NDArray,
) -> None:
    """Run the rounds from `start` to `stop` on some rows."""
    for number in range(start, stop):
        voters = voting.next_round(blocks.voters) if number % 2 else blocks.voters
        dilation, sensitivity = dilations[number], blocks.sensitivity / BLOCK_EDGE
        weight = min(plane_weight * dilation, MOST_PLANE_WEIGHT)
        rule = Round(dilation, sensitivity, GAIN, 0, blocks.plane_rows, weight)
        voting.vote(voters, rule, top, bottom, columns, tally)


@kernel
def _read_pixels(
    image: EncodableImage, ballots: Ballots, row: int, left: int, right: int, to: Voters, at: int
) -> None:
    """Fill row `at` of the voters with a run of pixels, followed by gaps."""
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
def _label_rows(
    image: EncodableImage, ballots: Ballots, first: int, stop: int, pixels: Voters, labels: NDArray
) -> None:
    width = labels.shape[1]
    for row in range(first, stop):
        for start in range(0, width, RUN):
            _read_pixels(image, ballots, row, start, min(start + RUN, width), pixels, 0)
            _write_labels(pixels.ballots[0], labels[row, start : start + RUN])


@kernel
def _smooth_rows(
    image: EncodableImage,
    ballots: Ballots,
    blocks: Blocks,
    first: int,
    stop: int,
    most_rows: int,
    scratch: _Scratch,
    labels: NDArray,
) -> None:
    """Label some rows, in pieces that fit the scratch space and lie within one plane."""
    _, height, width, _ = image.pixels.shape
    pixels, block = scratch.pixels, image.block
    while first < stop:
        plane, top = divmod(first, height)
        bottom = min(top + most_rows, top + stop - first, height)
        above, below = max(top - _PIXEL_REACH, 0), min(bottom + _PIXEL_REACH, height)
        origin, first_block = top - _PIXEL_REACH - 1, above // block - 1  # in the scratch's row 0
        for y in range(origin, bottom + _PIXEL_REACH + 1):
            if not above <= y < below:
                pixels.ballots[y - origin], pixels.results[y - origin] = 0, 0
        for start in range(0, width, RUN):
            left, right = max(start - WIDTH, 0), min(start + RUN + WIDTH, width)
            for row in range(first_block, (below - 1) // block + 2):
                line = blocks.first_row + plane * blocks.plane_rows + row
                _widen(blocks.voters, line, left, right, block, scratch.widened, row - first_block)
            for y in range(above, below):
                _read_pixels(image, ballots, plane * height + y, left, right, pixels, y - origin)
                _upsample(scratch, blocks, y - origin, y - first_block * block, block, right - left)
            voters, reach = voting.next_round(pixels), _PIXEL_REACH
            for dilation in PIXEL_DILATIONS:
                reach -= dilation  # a round covers only the rows that the next one reads
                rows = max(top - reach, 0) - origin, min(bottom + reach, height) - origin
                rule = Round(dilation, blocks.sensitivity / PIXEL_EDGE, 1.0, blocks.quorum, 0, 0.0)
                voting.vote(voters, rule, rows[0], rows[1], right - left, scratch.tally)
                voters = voting.next_round(voters)
            for y in range(top, bottom):
                out = labels[plane * height + y, start : start + RUN]
                _write_labels(voters.ballots[y - origin, start - left :], out)
        first += bottom - top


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
def _upsample(scratch: _Scratch, blocks: Blocks, row: int, y: int, block: int, width: int) -> None:
    """Step 2 for a row of pixels, which lies `y` pixels below the top of the widened blocks."""
    pixels, widened, tally = scratch
    half, line = block // 2, y // block
    # Bilinear weights: how far a pixel lies past the middle of the upper left of its four blocks.
    upper, past = divmod(y - half, block)
    down = lanes.splat(np.float32((past + 0.5) / block))
    across = (lanes.convert(lanes.numbers() + half & block - 1, np.float32) + 0.5) / block
    for x in range(0, width, WIDTH):
        own, home = ballots_at(pixels, row, x), ballots_at(widened, line, x + block)
        lead = lanes.convert(own & FULL_LEAD, np.float32) * (1 / FULL_LEAD)
        # Squaring weakens the slight leads of speckle, and spares those of distinct objects.
        weight = lead * lead * blocks.own_weight
        # Most pixels need no vote: the four blocks agree, and the pixel's own block outweighs it.
        at_home = voting.similarity(pixels, row, x, widened, line, x + block, blocks.sensitivity)
        is_open = ((own ^ home) > FULL_LEAD) & (weight * lead > at_home)
        for corner in range(4):
            other = ballots_at(widened, upper + corner // 2, x + half + corner % 2 * block)
            is_open |= (other ^ home) > FULL_LEAD
        found = home | FULL_LEAD
        if lanes.bits(is_open & (own > 0)):
            total = voting.cast(tally, 4, own, weight)
            for corner in range(4):
                level, at = upper + corner // 2, x + half + corner % 2 * block
                weight = (across if corner % 2 else 1 - across) * (down if corner > 1 else 1 - down)
                weight *= voting.similarity(pixels, row, x, widened, level, at, blocks.sensitivity)
                total += voting.cast(tally, corner, ballots_at(widened, level, at), weight)
            found = lanes.where(is_open, voting.elect(tally, 5, GAIN / total), found)
        lanes.store(pixels.results[row], x, lanes.where(own > 0, found, 0))
    pixels.results[row, width:] = 0
