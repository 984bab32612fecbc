"""Smoothing by votes: on a coarse grid, each cell weighs its own cost against its neighbours.

This is iterated conditional modes (Besag, 1986) on a Potts model whose links weaken across edges.
The rounds are fixed in number and reach, so a tile with enough overlap gets the whole's labels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

# Strengths count in the classes' own scatter, so a clean graphic is left alone and noise is not.
REACHES = 6, 4, 2, 1  # cells between voters, round by round: farther clears larger blotches
VOTE = 5.0  # one like neighbour's pull: more gives simpler areas and loses faint ones
EDGE = 4.0  # the squared difference that halves a vote: less protects weaker edges
PLANE_VOTES = 3  # the cell in a near plane counts like one side of the square
_VOTERS = 11  # a square of nine, and the planes before and after
_EVERY_LANE = (1 << WIDTH) - 1
_BLOCK_WORK = 1 << 18


class Classes(NamedTuple):
    """A rule as kernels take it: ``cost(columns, start, dimensions, parameters, number)``."""

    cost: Any
    parameters: Any
    size: int


class Ballots(NamedTuple):
    """For each voter, the labels that it backs at sixteen points, and how strongly."""

    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    most: np.float32  # that the votes for one label can count for

    @classmethod
    def blank(cls, most: float = np.inf) -> "Ballots":
        """Scratch space for one thread."""
        shape = _VOTERS, WIDTH
        return cls(
            lanes.aligned(shape, np.int32), lanes.aligned(shape, np.float32), np.float32(most)
        )


def vote_on_cells(
    points: NDArray, known: NDArray, classes: Classes, scatter: float, smooth: float, depth: float
) -> NDArray[np.int32]:
    """Label cells, given as points (dimensions, planes, rows, columns), from 1; 0 if not known.

    `depth` is how many planes span the width of a cell, or 0 to keep the planes apart.
    """
    planes, rows, columns = known.shape
    margin = max(REACHES)
    shape = planes, rows + margin, columns + margin  # one margin serves the cells on both sides
    plane_step = shape[1] * shape[2] if planes > 1 else 0
    first = lanes.padded(max(plane_step, margin * shape[2] + margin))
    size = lanes.padded(planes * shape[1] * shape[2])

    def grid(flat: NDArray) -> NDArray:
        cells = flat[..., first : first + planes * shape[1] * shape[2]]
        return cells.reshape(*flat.shape[:-1], *shape)[..., :rows, :columns]

    table = np.zeros((len(points), size + 2 * first), np.float32)
    before, after = np.zeros((2, table.shape[1]), np.int32)
    grid(table)[:], grid(before)[:] = points, known
    square = [down * shape[2] + across for down in (-1, 0, 1) for across in (-1, 0, 1)]
    common = table, unrolled(len(table)), classes, np.float32(1 / (EDGE * scatter))
    pull = VOTE * smooth * scatter

    def hold_round(reach: int) -> None:
        offsets = np.array([reach * step for step in square] + [-plane_step, plane_step])
        plane_pull = pull * PLANE_VOTES * min(1, depth * reach) * (planes > 1)
        voters = len(offsets) if plane_pull else len(square) if reach else 0
        pulls = np.array([pull] * len(square) + [plane_pull] * 2, np.float32)[:voters]

        def vote(block: slice) -> None:
            span = first + block.start, first + block.stop
            _vote(*common, *span, offsets, pulls, Ballots.blank(), before, after)

        map_blocks(vote, size, lanes.padded(1 + _BLOCK_WORK // classes.size))

    for reach in 0, *REACHES:  # in the first round, cost alone decides
        hold_round(reach)
        before, after = after, before
    return grid(before)


@inline
def elect(
    columns: NDArray, start: int, dimensions: int, classes: Classes, ballots: Ballots, voters: int
) -> Lanes:
    """For sixteen points, the label whose cost less its votes is lowest."""
    favorite = ballots.labels[0, 0]
    if voters and favorite:  # most points lie inside an area, where no other cost can be below 0
        unanimous = _net_cost(columns, start, dimensions, classes, ballots, voters, favorite) < 0
        for voter in range(voters):
            unanimous &= lanes.load(ballots.labels, voter * WIDTH) == favorite
        if lanes.bits(unanimous) == _EVERY_LANE:
            return lanes.splat(favorite)
    least, winners = lanes.splat(np.float32(np.inf)), lanes.splat(np.int32(1))
    for label in range(1, classes.size + 1):
        cost = _net_cost(columns, start, dimensions, classes, ballots, voters, label)
        winners = lanes.where(cost < least, label, winners)
        least = lanes.minimum(cost, least)
    return winners


@inline
def _net_cost(
    columns: NDArray,
    start: int,
    dimensions: int,
    classes: Classes,
    ballots: Ballots,
    voters: int,
    label: int,
) -> Lanes:
    votes = lanes.splat(np.float32(0))
    cost = classes.cost(columns, start, dimensions, classes.parameters, np.uint32(label - 1))
    for voter in range(voters):
        backed = lanes.load(ballots.labels, voter * WIDTH) == label
        votes = lanes.where(backed, votes + lanes.load(ballots.weights, voter * WIDTH), votes)
    return cost - lanes.minimum(votes, ballots.most) if voters else cost


@kernel
def _vote(
    table: NDArray,
    dimensions: int,
    classes: Classes,
    sensitivity: np.float32,
    start: int,
    stop: int,
    offsets: NDArray,
    pulls: NDArray,
    ballots: Ballots,
    before: NDArray,
    after: NDArray,
) -> None:
    for at in range(start, stop, WIDTH):
        for voter in range(len(pulls)):
            there = at + offsets[voter]
            contrast = lanes.splat(np.float32(0))
            for axis in range(dimensions):
                row = axis * table.shape[1]
                step = lanes.load(table, row + there) - lanes.load(table, row + at)
                contrast += step * step
            lanes.store(ballots.labels, voter * WIDTH, lanes.load(before, there))
            lanes.store(ballots.weights, voter * WIDTH, pulls[voter] / (contrast * sensitivity + 1))
        winners = elect(table, at, dimensions, classes, ballots, len(pulls))
        lanes.store(after, at, lanes.where(lanes.load(before, at) > 0, winners, 0))
