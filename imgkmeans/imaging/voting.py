"""An edge-aware filter for labels: each point takes the label that its neighbours vote for.

A point's ballot is its label and that label's lead over the runner-up, from 0 to 1. A neighbour
votes for its own label, with its lead times its similarity in colour. Between two classes that is a
bilateral filter of the difference of their scores, whose zero line is a smooth curve. Unlike a
filter of every class's scores, it costs the same for any number of classes.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

LEAD_BITS = 15  # a ballot is an int32 with the lead in these low bits, and the label above them
FULL_LEAD = (1 << LEAD_BITS) - 1
_MOST_VOTES = 11  # a square of nine, and the planes before and after
_FARTHEST = 1e6  # caps a colour difference, so that no neighbour's weight becomes 0
_BITS_OF_ONE = int(np.float32(1).view(np.int32))
# In a round with a quorum and a dilation of 1, a point weighs at most this many times its most
# similar neighbour. So one neighbour cannot outvote it, but two can, however much it stands out.
_OWN_SHARE = 1.5


class Voters(NamedTuple):
    """Rows of points. A ballot of 0 marks a gap, and gaps must surround the points."""

    colors: NDArray[np.float32]  # (rows, dimensions, columns)
    ballots: NDArray[np.int32]  # (rows, columns)
    results: NDArray[np.int32]  # where a round writes the new ballots
    bands: int  # how many of the dimensions, from the first, are compared

    @classmethod
    def blank(cls, rows: int, columns: int, dimensions: int, bands: int) -> Self:
        """Room for points, with nothing filled in."""
        columns = lanes.padded(columns)
        colors = lanes.aligned((rows, dimensions, columns), np.float32)
        ballots = lanes.aligned((2, rows, columns), np.int32)
        return cls(colors, ballots[0], ballots[1], bands)


class Round(NamedTuple):
    """One pass of the filter, in which a square of nine points votes on its middle."""

    dilation: int  # the distance between neighbours
    sensitivity: float  # 1 over the squared colour difference that cuts a vote to a quarter
    gain: float  # multiplies the new leads; above 1, it keeps them from fading round by round
    quorum: int  # how many of its eight neighbours must disagree for a point to be voted on
    plane_rows: int  # from a row to the same row of the next plane
    plane_weight: float  # of the point in each of the planes before and after


def new_tally() -> NDArray[np.float32]:
    """One thread's scratch space for sixteen points' votes: each voter's label, then its vote."""
    return lanes.aligned((_MOST_VOTES, 2, WIDTH), np.float32)


@kernel
def vote(voters: Voters, rule: Round, first: int, stop: int, width: int, tally: NDArray) -> None:
    """Write the results of one round for some rows."""
    for row in range(first, stop):
        for x in range(0, width, WIDTH):
            own = ballots_at(voters, row, x)
            is_open = own > 0
            if rule.quorum:
                is_open &= _dissent(voters, row, x, rule.dilation, own) >= rule.quorum
            if lanes.bits(is_open):
                own = lanes.where(is_open, _poll(voters, rule, row, x, tally), own)
            lanes.store(voters.results, row * voters.ballots.shape[1] + x, own)


@inline
def next_round(voters: Voters) -> Voters:
    """The voters with their results as their ballots."""
    return Voters(voters.colors, voters.results, voters.ballots, voters.bands)


@inline
def _dissent(voters: Voters, row: int, x: int, dilation: int, own: Lanes) -> Lanes:
    """How many of the eight neighbours are gaps or have another label."""
    others = lanes.splat(np.int32(0))
    for down in range(-1, 2):
        for right in range(-1, 2):
            ballots = ballots_at(voters, row + down * dilation, x + right * dilation)
            others = lanes.where((ballots ^ own) > FULL_LEAD, others + 1, others)
    return others


@inline
def _poll(voters: Voters, rule: Round, row: int, x: int, tally: NDArray) -> Lanes:
    total = closest = lanes.splat(np.float32(0))
    for number in range(8):
        down, right = divmod(number + (number > 3), 3)  # the middle of the nine comes last
        y, across = row + (down - 1) * rule.dilation, x + (right - 1) * rule.dilation
        weight = similarity(voters, row, x, voters, y, across, rule.sensitivity)
        total += cast(tally, number, ballots_at(voters, y, across), weight)
        closest = lanes.maximum(closest, weight)
    weight = lanes.splat(np.float32(1))
    if rule.quorum and rule.dilation == 1:
        weight = lanes.where(closest > 0, lanes.minimum(closest * _OWN_SHARE, 1), weight)
    total += cast(tally, 8, ballots_at(voters, row, x), weight)
    if not rule.plane_weight:
        return elect(tally, 9, rule.gain / total)
    for side in range(2):
        y = row + (2 * side - 1) * rule.plane_rows
        weight = similarity(voters, row, x, voters, y, x, rule.sensitivity) * rule.plane_weight
        total += cast(tally, 9 + side, ballots_at(voters, y, x), weight)
    return elect(tally, 11, rule.gain / total)


@inline
def to_ballots(labels: Lanes, leads: Lanes) -> Lanes:
    """Pack labels, which count from 1, with their leads, which are clipped to 0..1."""
    levels = lanes.minimum(lanes.maximum(leads * FULL_LEAD, 1), FULL_LEAD)
    return lanes.convert(labels, np.int32) << LEAD_BITS | lanes.convert(levels, np.int32)


@inline
def ballots_at(voters: Voters, row: int, x: int) -> Lanes:
    """The ballots of sixteen points."""
    return lanes.load(voters.ballots, row * voters.ballots.shape[1] + x)


@inline
def _colors_at(voters: Voters, row: int, x: int, axis: int) -> Lanes:
    """One coordinate of sixteen points."""
    return lanes.load(
        voters.colors, (row * voters.colors.shape[1] + axis) * voters.colors.shape[2] + x
    )


@inline
def similarity(
    voters: Voters, row: int, x: int, others: Voters, y: int, across: int, sensitivity: float
) -> Lanes:
    """Of sixteen points to sixteen others: 1 for equal colours, and 0 for a gap."""
    square = lanes.splat(np.float32(0))
    for axis in range(voters.bands):
        step = _colors_at(voters, row, x, axis) - _colors_at(others, y, across, axis)
        square += step * step
    return lanes.where(ballots_at(others, y, across) > 0, _falloff(square * sensitivity), 0)


@inline
def _falloff(excess: Lanes) -> Lanes:
    """``1 / (1 + excess)²`` to within 20%, without dividing: a float's bits are nearly its log."""
    bits = lanes.reinterpret(lanes.minimum(excess + 1, _FARTHEST), np.int32)
    return lanes.reinterpret(_BITS_OF_ONE - (bits - _BITS_OF_ONE << 1), np.float32)


@inline
def cast(tally: NDArray, number: int, ballots: Lanes, weight: Lanes) -> Lanes:
    """Enter the vote of one neighbour of each point, and return its weight."""
    leads = lanes.convert(ballots & FULL_LEAD, np.float32)
    lanes.store(tally, 2 * number * WIDTH, ballots >> LEAD_BITS)
    lanes.store(tally, (2 * number + 1) * WIDTH, leads * weight)
    return weight


@inline
def elect(tally: NDArray, count: int, scale: Lanes) -> Lanes:
    """The ballots of the labels with the most votes, whose leads are multiplied by `scale`.

    Only labels that got a vote are counted. The first pass counts the highest and the lowest label,
    which are usually the only two, and each further pass counts the next one up from the lowest.
    """
    high = low = lanes.load(tally, 0)
    for number in range(1, count):
        chosen = lanes.load(tally, 2 * number * WIDTH)
        high, low = lanes.maximum(high, chosen), lanes.minimum(low, chosen)
    best, most, second = high, _votes_for(tally, count, high), lanes.splat(np.float32(0))
    while True:
        total = lanes.where(low < high, _votes_for(tally, count, low), 0)
        best = lanes.where(total > most, low, best)
        most, second = lanes.maximum(most, total), lanes.maximum(second, lanes.minimum(most, total))
        following = high
        for number in range(count):
            chosen = lanes.load(tally, 2 * number * WIDTH)
            following = lanes.minimum(following, lanes.where(chosen > low, chosen, high))
        if not lanes.bits(following < high):
            return to_ballots(best, (most - second) * scale * (1 / FULL_LEAD))
        low = following


@inline
def _votes_for(tally: NDArray, count: int, label: Lanes) -> Lanes:
    total = lanes.splat(np.float32(0))
    for number in range(count):
        is_chosen = lanes.load(tally, 2 * number * WIDTH) == label
        total = lanes.where(is_chosen, total + lanes.load(tally, (2 * number + 1) * WIDTH), total)
    return total
