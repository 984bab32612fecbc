"""Picking the few colours by which a person would describe a picture.

Mean shift moves candidates to where colours are densest, so that each is a colour of the picture
and not a mean of unlike ones. They are then picked one by one, each time the one that represents
most of what no earlier pick does, as in Chiu's subtractive clustering (1994).
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from imgkmeans.core.mean_shift import Density, pooled
from imgkmeans.core.points import Points, from_columns
from imgkmeans.imaging.color import SPACES, to_space
from imgkmeans.quantization.fitting.flat_colors import is_graphic
from imgkmeans.quantization.fitting.histogram import Histogram
from imgkmeans.quantization.options import Style

MOST_PICKS = 16  # with more colours, clusters are so small that their means are real colours too

# Distances in Oklab, where black and white are 1 apart.
_BANDWIDTH = 0.04
_PICTURE_BINS = 0.05  # the picture is pooled in bins this wide, to judge what a pick represents
_SNAP = 0.02  # a peak is replaced by the commonest colour within about this distance
# At this chroma, differences count half: two strong reds look more alike than a beige and a grey.
_HALVED_CHROMA = 0.3
_CLEAR_HUE = 0.1  # the chroma from which a colour has a definite hue
_SAME_HUE = 0.35  # radians

_STEPS = 2  # of mean shift: enough to reach a ridge of shading, too few to slide along it
_LEAST_HEIGHT = 0.0007  # a peak with a smaller share of the weight is a speck, and is picked last
_HEIGHT_POWER = 0.15  # more keeps picks on the very peaks, less spreads them evenly
_LEAST_GAIN = 0.04  # with an automatic count, a further colour must represent this share more


class _Taste(NamedTuple):
    """What a style looks for."""

    area_power: float  # below 1, small things count for more than their area
    chroma_appeal: float  # how much more the strongest colours count than a grey
    strong_chroma: float  # the chroma that gets half of that appeal
    chroma_power: float  # more picks the strongest of like colours, less the most typical
    lightness_scale: float  # below 1, shades of one hue count as more alike
    reach: float  # the distance within which a pick represents other colours
    hue_penalty: float  # from 0 to 1, for a hue that an earlier pick has
    largest_first: bool


_TASTES = {
    "dominant": _Taste(0.5, 5.0, 0.1, 0.15, 0.4, 0.065, 0.0, largest_first=True),
    "vivid": _Taste(0.4, 300.0, 0.25, 0.7, 0.22, 0.055, 0.7, largest_first=False),
}
# In a graphic, white and black are as deliberate as the other colours, so chroma counts for less.
_GRAPHIC_TASTES = _TASTES | {
    "dominant": _TASTES["dominant"]._replace(
        area_power=0.7, chroma_appeal=1.5, lightness_scale=0.6, reach=0.12
    )
}


def pick_colors(
    histogram: Histogram, kept: np.ndarray, count: int, style: Style, automatic: bool
) -> np.ndarray:
    """Up to `count` of the histogram's colours, to go with the (n, 4) colours that are `kept`."""
    taste, weights = _TASTES[style], histogram.weights / histogram.weights.sum()
    oklab, earlier = (to_space(colors, SPACES["oklab"]) for colors in (histogram.colors, kept))
    points = from_columns(oklab, weights)
    if is_graphic(histogram):
        turns = _in_turn(points.rows(), weights, points, earlier.T, _GRAPHIC_TASTES[style], 0)
        return histogram.colors[list(islice(turns, count))]
    # Strong colours get more weight, or mean shift would move a small red thing into its shadow.
    density = Density(from_columns(oklab, weights * _appeal(oklab.T, taste)), _BANDWIDTH)
    peaks, heights, _ = density.climb(density.seeds.rows(), _STEPS)
    heights /= _appeal(peaks, taste)
    picture = pooled(points, _PICTURE_BINS)
    turns = _in_turn(peaks, heights, picture, earlier.T, taste, _LEAST_GAIN * automatic)
    rows = [_commonest_near(peaks[turn], oklab, weights) for turn in islice(turns, count)]
    return histogram.colors[rows]


def _in_turn(
    candidates: np.ndarray,
    heights: np.ndarray,
    picture: Points,
    earlier: np.ndarray,
    taste: _Taste,
    least_gain: float,
) -> Iterator[int]:
    """Yield the number of the candidate that adds most to the earlier picks, again and again."""
    colors, areas = picture.rows(), picture.weights[: picture.size]
    covers = _likeness(candidates, colors, taste)
    covered = _likeness(earlier, colors, taste).max(0, initial=0)
    repeats = _repetition(earlier, candidates, taste).max(0, initial=0)
    surroundings = np.einsum("ij,j", _likeness(colors, colors, taste), areas)
    needs = areas * surroundings ** (taste.area_power - 1) * _appeal(colors, taste)
    solidity = np.minimum(heights / _LEAST_HEIGHT, 1) ** 2 * heights**_HEIGHT_POWER
    merits = solidity * _appeal(candidates, taste) ** taste.chroma_power
    for turn in range(len(candidates)):
        fresh = np.maximum(covers - covered, 0)
        if turn == 0 and taste.largest_first:
            best = (np.einsum("ij,j", fresh, areas) * solidity).argmax()
        else:
            gains = np.einsum("ij,j", fresh, needs)
            best = (gains * merits * (1 - repeats)).argmax()
            if turn and gains[best] <= least_gain * needs.sum():
                return
        yield int(best)
        covered = np.maximum(covered, covers[best])
        repeats = np.maximum(repeats, _repetition(candidates[best, None], candidates, taste)[0])


def _appeal(colors: np.ndarray, taste: _Taste) -> np.ndarray:
    squares = np.square(colors[:, 1:]).sum(1)
    return 1 + taste.chroma_appeal * squares / (squares + taste.strong_chroma**2)


def _likeness(first: np.ndarray, second: np.ndarray, taste: _Taste) -> np.ndarray:
    """From 1 for the same colour to 0, for each pair of rows."""
    pairs = zip(_as_judged(first, taste), _as_judged(second, taste), strict=True)
    return 1 / np.square(1 + sum(np.square(one[:, None] - other) for one, other in pairs))


def _repetition(picks: np.ndarray, candidates: np.ndarray, taste: _Taste) -> np.ndarray:
    """From 1 to 0, how far each candidate would repeat each pick, in its colour or in its hue."""
    first, second = (colors[:, 1] + 1j * colors[:, 2] for colors in (picks, candidates))
    turns = np.angle(first.conj()[:, None] * second) / _SAME_HUE
    same_hue = np.minimum(abs(first) / _CLEAR_HUE, 1)[:, None] * np.exp(-np.square(turns))
    return np.maximum(_likeness(picks, candidates, taste), taste.hue_penalty * same_hue)


def _as_judged(colors: np.ndarray, taste: _Taste) -> np.ndarray:
    """Coordinates, a row for each axis, in which a distance of 1 is the style's reach."""
    lightness, a, b = colors.T
    scale = 1 / (1 + np.hypot(a, b) / _HALVED_CHROMA)
    return np.array([lightness * taste.lightness_scale, a * scale, b * scale]) / taste.reach


def _commonest_near(peak: np.ndarray, oklab: np.ndarray, weights: np.ndarray) -> int:
    """The number of a common colour near a peak, so that a fill comes back exactly."""
    distances = np.square(oklab - peak[:, None]).sum(0)
    return int((weights / np.square(np.square(1 + distances / _SNAP**2))).argmax())
