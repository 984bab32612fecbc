"""Planes at half the resolution, and labels back at twice."""

from typing import NamedTuple

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.runtime import inline, kernel, map_blocks
from imgkmeans.runtime.lanes import WIDTH

Triple = tuple[int, int, int]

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


def shrink(planes: Planes, step: Step) -> Planes:
    """Average the valid pixels of each block. A block is valid if any of its pixels is."""
    depth, height, width = step.coarse
    values = np.empty((len(planes.values), depth * height * width + WIDTH), planes.values.dtype)
    valid = None if planes.valid is None else np.empty(step.coarse, bool)

    def shrink_rows(rows: slice) -> None:
        sums = np.zeros((len(values) + 1, 2 * width), np.int32)
        _shrink(planes.values, planes.valid, step, rows.start, rows.stop, sums, values, valid)

    map_blocks(shrink_rows, depth * height, 1 + _BLOCK_VALUES // (width * len(values)))
    return Planes(values, planes.scales, step.coarse, valid)


def enlarge(labels: np.ndarray, step: Step, valid: np.ndarray | None, out: np.ndarray) -> None:
    """Give each valid pixel of `out` its block's label, and the others 0."""
    depth, height, width = step.fine
    map_blocks(
        lambda rows: _enlarge(labels, step, valid, rows.start, rows.stop, out),
        depth * height,
        1 + _BLOCK_VALUES // width,
    )


@kernel
def _shrink(
    values: np.ndarray,
    valid: np.ndarray | None,
    step: Step,
    first_row: int,
    last_row: int,
    sums: np.ndarray,
    out: np.ndarray,
    out_valid: np.ndarray | None,
) -> None:
    """Add up each block's rows, by plane and with the pixel counts last, then its columns."""
    depth, height, width = step.fine
    coarse_width, counts = step.coarse[2], sums[-1]
    for row in range(first_row, last_row):
        sums[:] = 0
        front, top = row // step.coarse[1] << step.halved[0], row % step.coarse[1] << step.halved[1]
        for z in range(front, min(depth, front + 1 + step.halved[0])):
            for y in range(top, min(height, top + 1 + step.halved[1])):
                for plane in range(len(sums)):
                    total = sums[plane]
                    line = values[min(plane, len(values) - 1), (z * height + y) * width :]
                    for x in range(width):
                        value = line[x] if plane < len(values) else 1
                        total[x] += value if valid is None else value * valid[z, y, x]
        for plane in range(len(values)):
            total, line = sums[plane], out[plane, row * coarse_width :]
            if step.halved[2]:
                for x in range(coarse_width):
                    pixels = counts[2 * x] + counts[2 * x + 1]
                    line[x] = _mean(total[2 * x] + total[2 * x + 1], pixels)
            else:
                for x in range(coarse_width):
                    line[x] = _mean(total[x], counts[x])
        if out_valid is not None:
            flags, half = out_valid[row // step.coarse[1], row % step.coarse[1]], step.halved[2]
            for x in range(coarse_width):
                flags[x] = counts[x << half] + counts[(x << half) + half] > 0


@inline
def _mean(total: int, count: int) -> int:
    share = np.float32(np.int32(total)) / np.float32(max(np.int32(count), np.int32(1)))
    return np.int32(share + np.float32(0.5))


@kernel
def _enlarge(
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
