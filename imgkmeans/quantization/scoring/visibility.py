"""How much an error shows where it lies: a second measure of a picture, beside SSIMULACRA2.

SSIMULACRA2 was fitted to photos. It averages over blank space, looks mostly at coarse scales, and
lets any edge hide any error. So it passes a banded icon, ragged letters, or a green tick that
turned grey. The *visible error* is the plain difference in XYB, blurred a little, of which busy
surroundings hide only a part. Its 4-norm is stated in points, on a scale on which a typical photo
loses a little less by it than by SSIMULACRA2.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.quantization.scoring.ssimulacra import (
    STABILIZER,
    TILE,
    B,
    Comparison,
    Reference,
    X,
    Y,
    strip_height,
)
from imgkmeans.runtime import kernel, map_blocks

PLANES = (X, 1), (Y, 1), (B, 1), (Y, 0), (Y, 2), (Y, 3)
"""The channels and scales that this module reads from a `Reference`."""

_LEAST_VISIBLE = 0.25  # even a black line on white shows its roughness
_FINE_SHARE = 0.45  # of the masking, by the nearest pixels; the rest is by the wider surroundings
# The weights of the squared errors of X, Y and B: blurred, and in single squares of four pixels.
_BLURRED, _SHARP = (0.25, 1.4, 0.06), (0.01, 0.0, 0.01)
_GRAIN = 0.011  # the weight of the squared error of Y in a single pixel
# Coloured text on an equally bright ground has only its hue to be read by. There, errors of hue
# count up to this much more, and half of that where hue varies 4 times as much as lightness.
_HUE_CONTRAST, _LIGHTNESS_CONTRAST = 20.0, 4.0
_BLUE = 0.14  # turns a weight in SSIMULACRA2 into one of the coders
_POINTS, _POWER = 4300.0, 0.9  # the curve from an error to points


class Visibility(NamedTuple):
    """How much an error shows at each pixel of a frame. Rows are padded."""

    lightness: np.ndarray  # from 1 in a smooth area down to a quarter in a busy one
    hue: np.ndarray  # masked less than that, and above 1 where detail has no contrast but of hue
    blue: np.ndarray | None  # what the score of a small picture further asks of B

    @classmethod
    def of(cls, reference: Reference, dtype: type = np.float32) -> "Visibility":
        """Measure the variances of a picture."""
        lightness, half, coarse, coarser = (reference.variance(Y, scale) for scale in range(4))
        _unmasked(lightness, coarse, coarser)
        hues = reference.variance(X, 1) + reference.variance(B, 1)
        contrast = 1 + _HUE_CONTRAST * hues / (hues + _LIGHTNESS_CONTRAST * half + STABILIZER)
        hue = np.empty_like(lightness)
        _hue_visibility(lightness, contrast, hue)
        lightness, hue = lightness.astype(dtype, copy=False), hue.astype(dtype, copy=False)
        return cls(lightness, hue, _blue(reference))


def _blue(reference: Reference) -> np.ndarray | None:
    """The further weight of each pixel's error in B, if the picture is small enough to have one.

    Under 113 pixels a side, SSIMULACRA2 gives the fine detail of B the weights that were meant for
    coarse lightness. Only the variance of B itself masks that.
    """
    if not (weight := reference.weight(B, 0)):
        return None
    masking = 1 + reference.variance(B, 0, has_border=True) * np.float32(2 / STABILIZER)
    return np.float32(_BLUE * weight) / masking


def visible_errors(comparison: Comparison, visibility: Visibility, width: int) -> np.ndarray:
    """For each tile, the sum of the errors' fourth powers."""
    before, after = (tuple(pyramid[plane] for plane in PLANES[:4]) for pyramid in comparison[:2])
    lightness, hue = (each.astype(np.float32, copy=False) for each in visibility[:2])
    sums = np.zeros((-(-len(hue) // TILE), -(-width // TILE)))

    def measure(rows: slice) -> None:
        span = rows.start // 2, -(-rows.stop // 2), -(-width // 2)
        lines = np.zeros((3, before[0].shape[1] + 2), np.float32)
        _sum_errors(before, after, lightness, hue, *span, lines, sums)

    map_blocks(measure, len(hue), strip_height(width))
    return sums


def points_lost(fourth_powers: np.ndarray, pixels: float) -> np.ndarray:
    """The visible error of some pixels, in points of SSIMULACRA2."""
    return _POINTS * (fourth_powers / pixels) ** (_POWER / 4)


@kernel
def _unmasked(fine: np.ndarray, coarse: np.ndarray, coarser: np.ndarray) -> None:
    """Turn the variances of lightness at scales 0, 2 and 3 into visibility, in place of the first.

    SSIM divides an error by the variance; the square root of that spares edges, which mask little.
    """
    half, share = np.float32(STABILIZER / 2), np.float32(_FINE_SHARE)
    for y in range(len(coarse)):
        for x in range(min(coarse.shape[1], 2 * coarser.shape[1])):
            wide = 2 * half / (coarse[y, x] + half) + half / (coarser[y // 2, x // 2] + half)
            coarse[y, x] = wide * (1 - share) / 3
    for y in range(len(fine)):
        row, wider = fine[y], coarse[y // 4]
        for x in range(len(row)):
            visibility = np.sqrt(share * half / (row[x] + half) + wider[x >> 2])
            row[x] = max(visibility, np.float32(_LEAST_VISIBLE))


@kernel
def _hue_visibility(lightness: np.ndarray, contrast: np.ndarray, hue: np.ndarray) -> None:
    for y in range(len(hue)):
        row, masked, wider = hue[y], lightness[y], contrast[y // 2]
        for x in range(len(row)):
            row[x] = np.sqrt(masked[x]) * wider[x >> 1]


@kernel
def _sum_errors(
    before: tuple[np.ndarray, ...],
    after: tuple[np.ndarray, ...],
    lightness: np.ndarray,
    hue: np.ndarray,
    start: int,
    stop: int,
    width: int,
    lines: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Go through some rows at half the size. The planes are the first four of `PLANES`."""
    line, errors, fourth_powers = lines[0], lines[1], lines[2]
    last, side = len(before[0]) - 1, TILE // 2
    for y in range(start, stop):
        errors[:], seen = 0, lightness[2 * y]
        for row in 2 * y, min(2 * y + 1, len(hue) - 1):
            old, new = before[3][row], after[3][row]
            for x in range(width):
                left, right = new[2 * x] - old[2 * x], new[2 * x + 1] - old[2 * x + 1]
                errors[x] += np.float32(_GRAIN / 4) * (left * left + right * right)
        for channel in range(3):
            old, new, up, down = before[channel], after[channel], max(y - 1, 0), min(y + 1, last)
            blurred, sharp = np.float32(_BLURRED[channel]), np.float32(_SHARP[channel])
            for x in range(width):
                gap = new[y, x] - old[y, x]
                line[x + 1] = gap + gap + (new[up, x] - old[up, x]) + (new[down, x] - old[down, x])
                errors[x] += sharp * gap * gap * hue[2 * y, 2 * x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(width):
                gap = (line[x] + line[x + 1] + line[x + 1] + line[x + 2]) * np.float32(1 / 16)
                # Blurred lightness is masked twice over, as in SSIM.
                errors[x] += blurred * gap * gap * (seen[2 * x] if channel == Y else np.float32(1))
        for x in range(width):
            fourth_powers[x] += (errors[x] * seen[2 * x]) ** 2
        if (y + 1) % side == 0 or y + 1 == stop:
            for x in range(width):
                sums[y // side, x // side] += 4 * fourth_powers[x]  # it stands for four pixels
            fourth_powers[:] = 0
