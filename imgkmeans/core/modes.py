"""Finding sharp modes by mean shift (Fukunaga and Hostetler, 1975), and the blends between them.

A graphic's flat colours are such modes, and each of its soft edges mixes two of them. The usual
criteria for the number of clusters would count those mixes as clusters.
"""

import numpy as np

from imgkmeans.blends import blended
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.search.nearest import block_distances

# Radii of a mode, in standard deviations of all the points: for clean fills, then for noisy ones.
_RADII = 0.02, 0.06
_SHIFTS = 2  # mean-shift steps that bring a guess to its mode
_SURROUNDINGS = 3  # radii
_LEAST_SHARPNESS = 0.6  # of the weight in the surroundings; an even line has a third in the mode
_LEAST_SHARE = 0.002  # of the weight; a lighter mode is noise
_LEAST_FLAT, _LEAST_EXPLAINED = 0.5, 0.96  # of the weight: in modes, and in modes or blends
# A mode between two others is their blend if it is under this share of each. But blends come in
# whole ramps, so a mode that holds much of the weight outside heavier modes is real.
_HEAVIEST_BLEND, _LARGE, _LARGE_BESIDE_REST = 0.15, 0.01, 0.35


def find_modes(points: Points, guesses: np.ndarray, most: int) -> np.ndarray | None:
    """The modes, if the points are little else than up to `most` of them and their blends."""
    mass, _, variances = moments_of(points)
    shares, found = points.weights / mass, []
    for radius in np.sqrt(variances.sum()) * np.array(_RADII):
        modes, flat = _sharp_modes(points, shares, guesses, radius, most)
        if flat >= _LEAST_FLAT and len(modes) <= most and not _are_adjacent_levels(points, modes):
            explained = blended(points.rows(), modes, _SURROUNDINGS * radius)
            if shares[: points.size][explained].sum() >= _LEAST_EXPLAINED:
                found.append(modes)
    return max(found, key=len, default=None)


def _are_adjacent_levels(points: Points, modes: np.ndarray) -> bool:
    """Whether the modes are just the commonest of few levels, as in a dim 8-bit image."""
    if points.dimensions > 1 or not 1 < len(modes) < points.size:
        return False
    among_modes, among_points = (np.diff(np.sort(rows[:, 0])) for rows in (modes, points.rows()))
    return among_modes.min() < 1.5 * among_points.min()


def _sharp_modes(
    points: Points, shares: np.ndarray, guesses: np.ndarray, radius: float, most: int
) -> tuple[np.ndarray, float]:
    """The modes that are not blends, heaviest first, and the share of the weight in them."""
    everything, tops = slice(0, len(shares)), guesses.astype(float)
    for shift in range(_SHIFTS + 1):
        distances = block_distances(points, everything, tops)
        inside = (distances <= radius**2) * shares
        heights = inside.sum(1)
        if shift < _SHIFTS:
            sums = np.einsum("kn,dn->kd", inside, points.columns)
            np.divide(sums, heights[:, None], out=tops, where=heights[:, None] > 0)
    around = ((distances <= (_SURROUNDINGS * radius) ** 2) * shares).sum(1)
    sharp = heights >= np.maximum(_LEAST_SHARPNESS * around, _LEAST_SHARE)
    kept: list[int] = []
    for mode in np.argsort(-heights, kind="stable"):
        height, top = heights[mode], tops[mode, None]
        repeated = (np.square(tops[kept] - top).sum(1) <= (2 * radius) ** 2).any()
        if repeated or not sharp[mode] or len(kept) > most:
            continue
        large = height > max(_LARGE, _LARGE_BESIDE_REST * (1 - heights[kept].sum() - height))
        ends = tops[kept][_HEAVIEST_BLEND * heights[kept] > height]
        if large or not blended(top, ends, radius)[0]:
            kept.append(mode)
    return tops[kept], heights[kept].sum()
