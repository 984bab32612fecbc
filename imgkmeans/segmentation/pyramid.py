"""Planes at half the resolution, and labels back at twice."""

from typing import NamedTuple

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.runtime import Fixed, inline, kernel, map_blocks
from imgkmeans.runtime.lanes import WIDTH

Triple = tuple[int, int, int]
Lines = tuple[int, int, int, int]  # where a block's rows of pixels start

_BLOCK_VALUES = 1 << 19


class Step(NamedTuple):
    """How a grid relates to a coarser one."""

    fine: Triple
    coarse: Triple
    halved: Triple  # 1 for each axis that is halved, else 0

    @classmethod
    def down(cls, fine: Triple, halved: Triple) -> "Step":
        """The step from a shape that halves some of its axes, rounding up."""
        depth, height, width = ((n + half) >> half for n, half in zip(fine, halved, strict=True))
        return cls(fine, (depth, height, width), halved)


def coarsen(planes: Planes, step: Step) -> Planes:
    """Average the valid pixels of each block. A block is valid if any of its pixels is."""
    depth, height, width = step.coarse
    values = np.empty((len(planes.values), depth * height * width + WIDTH), planes.values.dtype)
    valid = None if planes.valid is None else np.empty(step.coarse, bool)

    # As bytes, since LLVM does not vectorise these loads of booleans.
    fine_valid = None if planes.valid is None else planes.valid.reshape(-1).view(np.uint8)
    arrays = planes.values, fine_valid, values, valid
    map_blocks(
        lambda rows: _coarsen(*arrays, step, Fixed(step.halved[2]), rows.start, rows.stop),
        depth * height,
        1 + _BLOCK_VALUES // (width * len(values)),
    )
    return Planes(values, planes.scales, step.coarse, valid)


def refine(labels: np.ndarray, step: Step, valid: np.ndarray | None, out: np.ndarray) -> None:
    """Give each valid pixel of `out` its block's label, and the others 0."""
    depth, height, width = step.fine
    map_blocks(
        lambda rows: _refine(labels, step, valid, rows.start, rows.stop, out),
        depth * height,
        1 + _BLOCK_VALUES // width,
    )


@kernel
def _coarsen(
    values: np.ndarray,
    valid: np.ndarray | None,
    out: np.ndarray,
    out_valid: np.ndarray | None,
    step: Step,
    across: int,
    first_row: int,
    last_row: int,
) -> None:
    """Every block is 2 by 2 by 2: along an axis where it has one pixel, that one counts twice."""
    depth, height, width = step.fine
    for row in range(first_row, last_row):
        coarse_z, coarse_y = row // step.coarse[1], row % step.coarse[1]
        z, y = coarse_z << step.halved[0], coarse_y << step.halved[1]
        start = (z * height + y) * width
        down = width * (step.halved[1] and y + 1 < height)
        back = height * width * (step.halved[0] and z + 1 < depth)
        lines = start, start + down, start + back, start + back + down
        for plane in range(len(values)):
            source, line = values[plane], out[plane, row * step.coarse[2] :]
            for x in range(width >> across):
                line[x] = _mean(source, valid, lines, x << across, across)
            if across & width:  # an odd column is left
                line[width >> 1] = _mean(source, valid, lines, width - 1, 0)
        if valid is not None and out_valid is not None:
            flags = out_valid[coarse_z, coarse_y]
            for x in range(width >> across):
                flags[x] = _total(valid, None, lines, x << across, across) > 0
            if across & width:
                flags[-1] = _total(valid, None, lines, width - 1, 0) > 0


@inline
def _mean(
    values: np.ndarray, valid: np.ndarray | None, lines: Lines, x: int, right: int
) -> np.int32:
    total = _total(values, valid, lines, x, right)
    if valid is None:
        return (total + 4) >> 3
    count = max(_total(valid, None, lines, x, right), np.int32(1))
    return np.int32(np.float32(total) / np.float32(count) + np.float32(0.5))


@inline
def _total(
    values: np.ndarray, valid: np.ndarray | None, lines: Lines, x: int, right: int
) -> np.int32:
    total = 0
    for corner in range(8):
        at = np.uint64(lines[corner >> 1] + x + right * (corner & 1))
        total += values[at] if valid is None else values[at] * valid[at]
    return np.int32(total)


@kernel
def _refine(
    labels: np.ndarray,
    step: Step,
    valid: np.ndarray | None,
    first_row: int,
    last_row: int,
    out: np.ndarray,
) -> None:
    _, height, width = step.fine
    for row in range(first_row, last_row):
        z, y = row // height, row % height
        blocks, line = labels[z >> step.halved[0], y >> step.halved[1]], out[z, y]
        if step.halved[2]:
            for x in range(width // 2):
                line[2 * x] = line[2 * x + 1] = blocks[x]
            line[-1] = blocks[-1]
        else:
            for x in range(width):
                line[x] = blocks[x]
        if valid is not None:
            for x in range(width):
                line[x] *= valid[z, y, x]
