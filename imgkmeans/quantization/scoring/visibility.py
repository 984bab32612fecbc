"""How much an error shows where it lies: a second measure of a picture, beside SSIMULACRA2.

SSIMULACRA2 was fitted to photos. It averages over blank space, looks mostly at coarse scales, and
lets any edge hide any error. So it passes a banded icon, ragged letters, or a green tick that
turned grey. The *visible error* is the plain difference in XYB, blurred a little, of which busy
surroundings hide only a part. Its 4-norm is stated in points, on a scale on which a typical photo
loses a little less by it than by SSIMULACRA2.
"""

import numpy as np

from imgkmeans.quantization.scoring.ssimulacra import (
    MACROBLOCK,
    STABILIZER,
    B,
    Pyramid,
    Reference,
    X,
    Y,
)
from imgkmeans.runtime import kernel

LIGHTNESS, HUE, BLUE = range(3)  # the planes that `visibility` gives
REACH = MACROBLOCK  # rows: how far a change of the original changes what is visible around it

_LEAST_VISIBLE = 0.25  # the most that masking can do: even a black line on white shows roughness
_FINE_SHARE = 0.45  # of the masking is by the nearest pixels, the rest by the wider surroundings
# The weights of the squared errors of X, Y and B: blurred, and in single squares of four pixels.
_BLURRED, _SHARP = (0.25, 1.4, 0.06), (0.01, 0.0, 0.01)
_GRAIN = 0.011  # the weight of the squared error of Y in a single pixel
# Coloured text on an equally bright ground can only be read by its hue. There, errors of hue count
# up to 20 times more, and half of that where hue varies 4 times as much as lightness.
_HUE_CONTRAST, _LIGHTNESS_CONTRAST = 20.0, 4.0
_BLUE_WEIGHT = 0.14  # turns a weight in SSIMULACRA2 into a weight of the coders' distortion
_POINTS, _POWER = 4300.0, 0.9  # the curve from an error to points


def visibility(reference: Reference, rows: slice) -> np.ndarray:
    """How much an error shows at each pixel in some rows, as padded planes.

    `LIGHTNESS` runs from 1 in a smooth area down to a quarter in a busy one. `HUE` is masked less,
    and is above 1 where detail differs only in hue. `BLUE` is there only for a picture under 113
    pixels a side. In those, SSIMULACRA2 gives the fine detail of B the weights that were meant for
    coarse lightness, and only the variance of B itself masks it.
    """
    fine, half, coarse, coarser = (reference.variance(Y, scale, rows) for scale in range(4))
    hues = reference.variance(X, 1, rows) + reference.variance(B, 1, rows)
    contrast = 1 + _HUE_CONTRAST * hues / (hues + _LIGHTNESS_CONTRAST * half + STABILIZER)
    blue_weight = reference.weights[B, 0, ::3].sum()
    planes = np.empty((3 if blue_weight else 2, *fine.shape), np.float32)
    _mask(fine, coarse, coarser, contrast, planes)
    if blue_weight:
        masking = 1 + reference.variance(B, 0, rows, has_border=True) * (2 / STABILIZER)
        planes[BLUE] = _BLUE_WEIGHT * blue_weight / masking
    return planes


def sum_errors(
    before: Pyramid, after: Pyramid, planes: np.ndarray, top: int, width: int, sums: np.ndarray
) -> None:
    """Sum the errors' fourth powers by macroblock, in the rows whose visibility is given."""
    lines = np.zeros((3, before[1].shape[2] + 2), np.float32)
    _sum_errors(before[:2], after[:2], planes, top // 2, -(-width // 2), lines, sums)


def points_lost(fourth_powers: np.ndarray, pixels: float) -> np.ndarray:
    """The visible error of some pixels, in points of SSIMULACRA2."""
    return _POINTS * (fourth_powers / pixels) ** (_POWER / 4)


@kernel
def _mask(
    fine: np.ndarray,
    coarse: np.ndarray,
    coarser: np.ndarray,
    contrast: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Turn the variances of lightness at scales 0, 2 and 3 into visibility.

    SSIM divides an error by the variance. Edges have much variance but mask little, so this takes
    the square root.
    """
    half, share = np.float32(STABILIZER / 2), np.float32(_FINE_SHARE)
    for y in range(len(coarse)):
        for x in range(min(coarse.shape[1], 2 * coarser.shape[1])):
            wide = 2 * half / (coarse[y, x] + half) + half / (coarser[y // 2, x // 2] + half)
            coarse[y, x] = wide * (1 - share) / 3
    for y in range(len(fine)):
        lightness, hue, wider = planes[LIGHTNESS, y], planes[HUE, y], coarse[y // 4]
        for x in range(len(hue)):
            unmasked = np.sqrt(share * half / (fine[y, x] + half) + wider[x >> 2])
            lightness[x] = max(unmasked, np.float32(_LEAST_VISIBLE))
        for x in range(len(hue)):
            hue[x] = np.sqrt(lightness[x]) * contrast[y // 2, x >> 1]


@kernel
def _sum_errors(
    before: Pyramid,
    after: Pyramid,
    planes: np.ndarray,
    start: int,
    width: int,
    lines: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Go through the rows at half the size, which `start` and `width` refer to."""
    line, errors, fourth_powers = lines[0], lines[1], lines[2]
    last, side = before[1].shape[1] - 1, MACROBLOCK // 2
    stop = start + (planes.shape[1] + 1) // 2
    for y in range(start, stop):
        errors[:], seen, hue = 0, planes[LIGHTNESS, 2 * (y - start)], planes[HUE, 2 * (y - start)]
        for row in 2 * y, min(2 * y + 1, before[0].shape[1] - 1):
            old, new = before[0][Y % len(before[0]), row], after[0][Y % len(after[0]), row]
            for x in range(width):
                left, right = new[2 * x] - old[2 * x], new[2 * x + 1] - old[2 * x + 1]
                errors[x] += np.float32(_GRAIN / 4) * (left * left + right * right)
        for channel in range(3):
            old, new = before[1][channel], after[1][channel]
            up, down = max(y - 1, 0), min(y + 1, last)
            blurred, sharp = np.float32(_BLURRED[channel]), np.float32(_SHARP[channel])
            for x in range(width):
                gap = new[y, x] - old[y, x]
                line[x + 1] = gap + gap + (new[up, x] - old[up, x]) + (new[down, x] - old[down, x])
                errors[x] += sharp * gap * gap * hue[2 * x]
            line[0], line[width + 1] = line[1], line[width]
            for x in range(width):
                gap = (line[x] + line[x + 1] + line[x + 1] + line[x + 2]) * np.float32(1 / 16)
                # Blurred lightness is masked twice over, as in SSIM.
                errors[x] += blurred * gap * gap * (seen[2 * x] if channel == Y else np.float32(1))
        for x in range(width):
            fourth_powers[x] += (errors[x] * seen[2 * x]) ** 2
        if (y + 1) % side == 0 or y + 1 == stop:
            sums[y // side] = 0
            for x in range(width):
                sums[y // side, x // side] += 4 * fourth_powers[x]  # it stands for four pixels
            fourth_powers[:] = 0
