"""What every dithering method needs of a palette: its entries, and the gamut that mixes reach."""

import itertools
from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.appearance import opacity
from imgkmeans.quantization.matching import Batch
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

_PROJECTION_STEPS = 8
# Distance for clipping to the gamut: luma counts in full and the rest at a quarter, so that
# a colour that cannot be mixed keeps its brightness.
_LUMA = np.array(JPEG_LUMA)
_METRIC = (np.outer(_LUMA, _LUMA) + (np.eye(3) - _LUMA).T @ (np.eye(3) - _LUMA) / 16).astype("f4")


class Gamut(NamedTuple):
    """A palette's entries for working out errors, and the convex hull of their mixes."""

    entries: np.ndarray  # rows of red, green and blue times alpha, and alpha
    corners: np.ndarray  # (n, 3) colours that span what mixing can reach; none if all is in reach

    @classmethod
    def of(cls, entries: np.ndarray, fitted: bool) -> "Gamut":
        """Prepare (k, 4) entries; a palette `fitted` to the image reaches nearly all of it."""
        unit = to_depth(entries, np.float32)
        rows = np.ascontiguousarray(np.vstack([unit[:, :3].T * unit[:, 3], unit[:, 3]]))
        if fitted:
            return cls(rows, np.empty((0, 3), np.float32))
        kinds = opacity(entries)
        colors = unit[kinds == kinds.max(), :3]
        directions = np.array(list(itertools.product(range(-2, 3), repeat=3)), np.float32)
        return cls(rows, colors[np.unique((directions @ colors.T).argmax(1))])


@kernel
def clip_to_gamut(colors: np.ndarray, corners: np.ndarray) -> None:
    """Project the colours in the first three rows onto the corners' hull (Gilbert, 1966).

    Outside it their error would grow without end, and swamp the part that could be corrected.
    """
    for at in range(0, colors.shape[1] if len(corners) else 0, WIDTH):
        red, green, blue = (
            lanes.load(colors[0], at),
            lanes.load(colors[1], at),
            lanes.load(colors[2], at),
        )
        # (x, y, z) runs from the colour to the nearest mix found so far.
        x, y, z = corners[0, 0] - red, corners[0, 1] - green, corners[0, 2] - blue
        clearance = red
        for step in range(_PROJECTION_STEPS + 1):
            pull = _weighed(x, y, z)
            least, best = lanes.splat(np.float32(np.inf)), lanes.numbers()
            for corner in range(len(corners)):
                height = _dot(pull, corners[corner, 0], corners[corner, 1], corners[corner, 2])
                best, least = (
                    lanes.where(height < least, corner, best),
                    lanes.minimum(height, least),
                )
            if step == _PROJECTION_STEPS:
                clearance = (least - _dot(pull, red, green, blue)) / (_dot(pull, x, y, z) + 1e-12)
                break
            dx = lanes.gather(corners, 3 * best) - red - x
            dy = lanes.gather(corners, 3 * best + 1) - green - y
            dz = lanes.gather(corners, 3 * best + 2) - blue - z
            share = (0 - _dot(pull, dx, dy, dz)) / (_dot(_weighed(dx, dy, dz), dx, dy, dz) + 1e-12)
            share = clipped(share)
            x, y, z = x + share * dx, y + share * dy, z + share * dz
        clearance = clipped(clearance)  # 0 for a colour within reach, which so stays exactly
        lanes.store(colors[0], at, red + clearance * x)
        lanes.store(colors[1], at, green + clearance * y)
        lanes.store(colors[2], at, blue + clearance * z)


@inline
def add_errors(wanted: np.ndarray, carried: np.ndarray, batch: Batch, with_alpha: bool) -> None:
    """Add the carried errors to the wanted straight colours, and put the sums up for matching.

    `carried` is left holding the sums, times alpha. Clear and opaque pixels stay so.
    """
    for at in range(0, wanted.shape[1], WIDTH):
        alpha = shown = lanes.splat(np.float32(1))
        if with_alpha:
            alpha = lanes.load(wanted[3], at)
            shifted = lanes.minimum(lanes.maximum(alpha + lanes.load(carried[3], at), 1e-3), 0.999)
            shown = lanes.where((alpha > 0) & (alpha < 1), shifted, alpha)
            lanes.store(carried[3], at, shown)
            lanes.store(batch.colors[3], at, shown)
        for channel in range(3):
            total = lanes.load(wanted[channel], at) * alpha + lanes.load(carried[channel], at)
            if with_alpha:
                total = lanes.where(alpha > 0, total, 0)
            lanes.store(carried[channel], at, total)
            lanes.store(batch.colors[channel], at, clipped(total / lanes.maximum(shown, 1e-3)))


@inline
def clipped(values: lanes.Lanes) -> lanes.Lanes:
    """Values held to 0..1."""
    return lanes.minimum(lanes.maximum(values, 0), 1)


@inline
def _weighed(x: lanes.Lanes, y: lanes.Lanes, z: lanes.Lanes) -> tuple[lanes.Lanes, ...]:
    return (
        x * _METRIC[0, 0] + y * _METRIC[0, 1] + z * _METRIC[0, 2],
        x * _METRIC[1, 0] + y * _METRIC[1, 1] + z * _METRIC[1, 2],
        x * _METRIC[2, 0] + y * _METRIC[2, 1] + z * _METRIC[2, 2],
    )


@inline
def _dot(
    first: tuple[lanes.Lanes, ...], x: lanes.Lanes, y: lanes.Lanes, z: lanes.Lanes
) -> lanes.Lanes:
    return first[0] * x + first[1] * y + first[2] * z
