"""From a histogram of an image's colours to its palette's entries."""

import numpy as np

from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.search.nearest import nearest
from imgkmeans.errors import InputError
from imgkmeans.imaging.color import LUMA
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.appearance import (
    CLEAR,
    OPAQUE,
    TRANSLUCENT,
    colors_at,
    locate,
    opacity,
)
from imgkmeans.quantization.fitting.centers import (
    bin_points,
    centers_by_method,
    coordinates,
    find_accents,
    find_centers,
    optimal_grays,
    refine,
    reweighted_points,
    with_fixed,
)
from imgkmeans.quantization.fitting.flat_colors import find_fills
from imgkmeans.quantization.fitting.histogram import Histogram
from imgkmeans.quantization.keys import distinct
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.parameters import FitParameters

# A flat fill gets an exact entry if its share of the image is at least `_LARGE_FILL` divided by the
# number of colours, or at least `_ALWAYS_LARGE`.
_LARGE_FILL = 0.4
_ALWAYS_LARGE = 0.08
_REFINING_STEPS = 3  # Lloyd steps that settle the free centres after more have been fixed
_PROBES_PER_ENTRY = 24  # colours tried first; they nearly always show that every entry is used


def fit_entries(histogram: Histogram, opacities: Histogram, params: FitParameters) -> Mapper:
    """Fit distinct (k, 4) entries at the image's depth: translucent first, then dark to light.

    There are as many as asked for or as the histogram has colours. Each is some pixel's nearest,
    or a colour to keep. `opacities` has one pixel of each opacity in the image.
    """
    kinds = opacities.kinds
    required, needed = required_entries(opacities, params)
    if kinds != {OPAQUE}:
        histogram = _visible(histogram, opacities)
    if needed > params.colors:
        causes = ["the colours to keep"] * bool(len(params.keep))
        causes += ["the image's clear and visible pixels"] * (CLEAR in kinds)
        raise InputError(
            f"It takes {needed} entries to hold {' and '.join(causes)}, "
            f"so ask for at least that many colours, not {params.colors}."
        )
    if params.automatic and len(histogram):
        histogram, count = _automatic(histogram, params)
        count += int(CLEAR in kinds)
        params = params._replace(colors=max(count, needed))
    if len(histogram) <= params.colors:
        everything = distinct(required, histogram.colors)
        if len(everything) <= params.colors:
            return Mapper(everything[_order(everything)], params.space)
    fit = _Fit(histogram, required, params, with_alpha=TRANSLUCENT in kinds)
    return fit.completed(fit.entries())


def required_entries(opacities: Histogram, params: FitParameters) -> tuple[np.ndarray, int]:
    """The entries that a palette must have, and the smallest size that can hold them."""
    clear = np.zeros((int(CLEAR in opacities.kinds), 4), opacities.colors.dtype)
    required = distinct(to_depth(params.keep, clear.dtype), clear) if len(params.keep) else clear
    lacks_opaque = OPAQUE in opacities.kinds and not (len(required) and OPAQUE in opacity(required))
    return required, max(1, len(required) + int(lacks_opaque))


def _automatic(histogram: Histogram, params: FitParameters) -> tuple[Histogram, int]:
    """The colours to fit and how many entries: one per solid colour, or per natural cluster."""
    from imgkmeans.core.choosing import auto_k
    from imgkmeans.quantization.fitting.flat_colors import is_graphic, solid_colors

    solids = solid_colors(histogram)
    if solids is not histogram and is_graphic(solids):
        return (histogram if TRANSLUCENT in histogram.kinds else solids), len(solids)
    return histogram, auto_k(
        from_columns(locate(histogram.colors, params.space, False), histogram.weights)
    )


def _visible(histogram: Histogram, opacities: Histogram) -> Histogram:
    """Leave out clear pixels, and make sure of an opaque one if the image has any."""
    kinds = opacity(histogram.colors)
    visible = histogram.take(np.flatnonzero(kinds != CLEAR))
    if OPAQUE in kinds:
        return visible
    return Histogram.join(
        [visible, opacities.take(np.flatnonzero(opacity(opacities.colors) == OPAQUE))]
    )


def _order(entries: np.ndarray) -> np.ndarray:
    """Translucent entries first, which keeps a PNG's transparency table short."""
    return np.lexsort([*entries.T, entries[:, :3] @ LUMA, opacity(entries)])


class _Fit:
    """One palette's fit. A `fixed` entry is an exact colour, which k-means does not move."""

    def __init__(
        self, histogram: Histogram, required: np.ndarray, params: FitParameters, with_alpha: bool
    ) -> None:
        self.histogram, self.required, self.params = histogram, required, params
        self.with_alpha = with_alpha
        self.gray = _all_gray(histogram.colors)
        solvable = params.method.is_default or params.method.algorithm == "exact"
        self.exact = solvable and self.gray and not with_alpha and _all_gray(required)
        columns = coordinates(histogram.colors, params, with_alpha)
        if self.exact:
            self.points, self.members = (
                from_columns(columns, histogram.weights),
                np.arange(len(histogram)),
            )
        else:
            self.points, self.members = bin_points(
                columns, histogram.weights, params.colors, params.effort.fineness
            )

    def entries(self) -> np.ndarray:
        """Entries by k-means, with large fills, dominant fills and accents fixed."""
        count, points = self.params.colors, self.points
        large = min(_LARGE_FILL / count, _ALWAYS_LARGE) * self.histogram.weights.sum()
        fills = find_fills(self.histogram, least_in_all=large)
        room = (count - len(self.required)) // 2
        fixed = self.required
        if len(fills):
            fixed = distinct(fixed, fills.colors[fills.flat >= large][:room])
        pinned, capacity = self._fixed_centers(fixed)
        if len(pinned) == capacity:
            return fixed
        if self.exact:
            return self._rounded(fixed, optimal_grays(points, pinned, capacity)[len(pinned) :])
        if not self.params.method.is_default:
            centers = centers_by_method(points, pinned, capacity, self.params)[len(pinned) :]
            if not self.params.method.variant.picks_points or len(centers) == 0:
                return self._rounded(fixed, centers)
            picked = nearest(from_columns(centers.T), points.rows())[0]
            return np.vstack([fixed, self.histogram.colors[self.members[picked]]])
        centers, points = find_centers(points, pinned, capacity, self.params)

        labels, errors = nearest(points, centers)
        if self.with_alpha:
            errors = np.maximum(errors - points.columns[6, : points.size], 0)
        missed = find_accents(points, centers, errors, self.params)
        accents = self._rounded(fixed[:0], missed)
        extra = distinct(fixed, self._dominant(fills, centers, points, labels), accents)[:count]
        if len(extra) > len(fixed):
            others, fixed = centers[len(pinned) :], extra
            pinned = self._fixed_centers(fixed)[0]
            centers = with_fixed(points, pinned, others, capacity)
            centers = refine(
                reweighted_points(points, self.params), centers, len(pinned), _REFINING_STEPS
            )
        return self._rounded(fixed, centers[len(pinned) :])

    def completed(self, entries: np.ndarray) -> Mapper:
        """Fill up the palette, and replace its unused entries, with the colours of most error."""
        colors, count = self.histogram.colors, self.params.colors
        stride = len(self.members) // (_PROBES_PER_ENTRY * count) + 1
        probes = colors.take(self.members[::stride], axis=0)
        if self.with_alpha and OPAQUE not in opacity(entries) and OPAQUE in opacity(colors):
            entries = np.vstack([entries[: count - 1], colors[opacity(colors).argmax()]])
        for _ in range(count + 1):  # each round makes another entry exact, and so used for good
            order = _order(entries)
            mapper = Mapper(entries[order], self.params.space)
            for tried in probes, colors:
                shown = tried if self.with_alpha else tried.take([0, 1, 2], axis=1)
                labels = order[mapper.indices(shown)]
                used = np.bincount(labels, minlength=len(entries)) > 0
                used[: len(self.required)] = True
                if np.count_nonzero(used) == len(entries) == count:
                    return mapper
            offsets = self._locate(colors) - self._locate(entries[labels])
            worst = colors[np.argsort(-(offsets**2).sum(0) * self.histogram.weights, kind="stable")]
            entries = distinct(entries[used], worst)[:count]
            if len(entries) == used.sum():
                break
        return Mapper(entries[_order(entries)], self.params.space)

    def _locate(self, colors: np.ndarray) -> np.ndarray:
        return locate(colors, self.params.space, self.with_alpha)

    def _fixed_centers(self, fixed: np.ndarray) -> tuple[np.ndarray, int]:
        """The centres of the fixed entries that visible pixels can take, and k for k-means."""
        if len(fixed) == 0:
            return np.empty((0, len(self.points.columns)), np.float32), self.params.colors
        usable = fixed if self.with_alpha else fixed[opacity(fixed) == OPAQUE]
        pinned = coordinates(usable, self.params, self.with_alpha, fixed=True).T
        return pinned, self.params.colors - (len(fixed) - len(usable))

    def _dominant(
        self, fills: Histogram, centers: np.ndarray, points: Points, labels: np.ndarray
    ) -> np.ndarray:
        """The fills that make up most of their cluster."""
        if len(fills) == 0:
            return fills.colors
        own = nearest(
            from_columns(coordinates(fills.colors, self.params, self.with_alpha)), centers
        )[0]
        return fills.colors[fills.weights > points.masses(labels, len(centers))[own] / 2]

    def _rounded(self, fixed: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """The fixed entries, then the centres as entries."""
        if len(centers) == 0:
            return fixed
        colors = colors_at(centers, self.params.space)
        if self.gray:
            colors[:, :3] = colors[:, 1:2]
        if self.with_alpha:
            colors[:, 3] = np.where(centers[:, 6] < 0.5, 1, colors[:, 3].clip(1 / 255, 254 / 255))
        return np.concatenate([fixed, to_depth(colors, fixed.dtype)])


def _all_gray(colors: np.ndarray) -> bool:
    if any(red != blue for red, _, blue, _ in colors[-4:].tolist()):  # the quick and usual answer
        return False
    return not np.count_nonzero(colors[:, :2] != colors[:, 1:3])
