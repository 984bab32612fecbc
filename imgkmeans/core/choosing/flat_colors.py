"""A graphic's flat colours, as the sharp peaks of its pixels' density.

Each soft edge blends two flat colours, and the usual criteria for the number of clusters would
count those blends as clusters. The peaks are found by mean shift in a flat window (Fukunaga and
Hostetler, 1975). The smooth one of `core.mean_shift` miscounts more often on JPEGs and noisy fills.
"""

import numpy as np

from imgkmeans.blends import blended
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.search.distances import block_distances

# The radius of a flat colour, in standard deviations of all the points: first for clean fills, then
# for noisy ones.
_RADII = 0.02, 0.06
_SHIFTS = 2  # mean-shift steps that bring a guess to its peak
_SURROUNDINGS = 3  # radii around a peak, within which its sharpness is judged
_LEAST_SHARPNESS = 0.6  # of that weight, within one radius; an even gradient has a third there
_LEAST_SHARE = 0.002  # of all the weight; a lighter peak is noise
_LEAST_FLAT = 0.5  # of a graphic's weight is in its flat colours
_LEAST_EXPLAINED = 0.96  # of its weight is in those or in their blends

# A peak on the line between two others is their blend if it weighs under this share of each...
_HEAVIEST_BLEND = 0.15
# ...unless it has both these shares: of all the weight, and of the weight that no colour has yet
# claimed. An edge spreads its weight over many blends, so no one of them has so much.
_LARGE, _LARGE_BESIDE_REST = 0.01, 0.35


def flat_colors(points: Points, guesses: np.ndarray, most: int) -> np.ndarray | None:
    """The flat colours, if the points are little else than up to `most` of them and blends."""
    mass, _, variances = moments_of(points)
    shares, found = points.weights / mass, []
    for radius in np.sqrt(variances.sum()) * np.array(_RADII):
        colors, flat = _sharp_peaks(points, shares, guesses, radius, most)
        if flat >= _LEAST_FLAT and len(colors) <= most and not _are_adjacent_levels(points, colors):
            explained = blended(points.rows(), colors, _SURROUNDINGS * radius)
            if shares[: points.size][explained].sum() >= _LEAST_EXPLAINED:
                found.append(colors)
    return max(found, key=len, default=None)


def _are_adjacent_levels(points: Points, peaks: np.ndarray) -> bool:
    """Whether the peaks are just the commonest of few levels, as in a dim 8-bit image."""
    if points.dimensions > 1 or not 1 < len(peaks) < points.size:
        return False
    among_peaks, among_points = (np.diff(np.sort(rows[:, 0])) for rows in (peaks, points.rows()))
    return among_peaks.min() < 1.5 * among_points.min()


def _sharp_peaks(
    points: Points, shares: np.ndarray, guesses: np.ndarray, radius: float, most: int
) -> tuple[np.ndarray, float]:
    """The sharp peaks that are not blends, highest first, and the share of the weight in them."""
    peaks = guesses.astype(float)
    for shift in range(_SHIFTS + 1):
        squares = block_distances(points, slice(0, len(shares)), peaks)
        inside = (squares <= radius**2) * shares
        masses = inside.sum(1)
        if shift < _SHIFTS:
            sums = np.einsum("kn,dn->kd", inside, points.columns)
            np.divide(sums, masses[:, None], out=peaks, where=masses[:, None] > 0)
    around = ((squares <= (_SURROUNDINGS * radius) ** 2) * shares).sum(1)
    is_sharp = masses >= np.maximum(_LEAST_SHARPNESS * around, _LEAST_SHARE)
    order = np.argsort(-masses, kind="stable")
    kept: list[np.intp] = []
    for peak in order[is_sharp[order]]:
        mass, color = masses[peak], peaks[peak, None]
        if len(kept) > most or (np.square(peaks[kept] - color).sum(1) <= (2 * radius) ** 2).any():
            continue
        is_large = mass > max(_LARGE, _LARGE_BESIDE_REST * (1 - masses[kept].sum() - mass))
        ends = peaks[kept][_HEAVIEST_BLEND * masses[kept] > mass]
        if is_large or not blended(color, ends, radius)[0]:
            kept.append(peak)
    return peaks[kept], masses[kept].sum()
