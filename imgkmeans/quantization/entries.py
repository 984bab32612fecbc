"""From a summary of an image's colours to its palette's entries."""

import numpy as np

from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import from_columns
from imgkmeans.errors import InputError
from imgkmeans.imaging.color import LUMA
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.accents import find_accents
from imgkmeans.quantization.appearance import (
    CLEAR,
    OPAQUE,
    TRANSLUCENT,
    colors_at,
    locate,
    opacity,
)
from imgkmeans.quantization.bins import binned
from imgkmeans.quantization.centers import (
    as_aimed,
    centers_by_method,
    find_centers,
    make_room,
    optimal_grays,
    place,
    settle,
)
from imgkmeans.quantization.flats import find_fills
from imgkmeans.quantization.histogram import Tally
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.mapping.mapper import Mapper
from imgkmeans.quantization.recipe import Recipe

_LARGE_FILL = 0.4  # of an average entry's share of the image: such a fill gets its own entry
_ALWAYS_LARGE = 0.08  # of the image
_RESETTLING_STEPS = 3
_WITNESSES_PER_ENTRY = 24  # nearly always enough to show that every entry is used


def fit_entries(tally: Tally, firsts: Tally, recipe: Recipe) -> Mapper:
    """Fit distinct (k, 4) entries at the image's depth: translucent first, then dark to light.

    There are as many as asked for or as the tally has colours, and each is some pixel's nearest,
    unless it is one of those to keep. `firsts` has a pixel of each opacity that the image has.
    """
    kinds = opacity(firsts.colors)
    required, needed = required_entries(firsts, recipe)
    if (kinds != OPAQUE).any():
        tally = _visible(tally, firsts)
    if needed > recipe.colors:
        causes = ["the colours to keep"] * bool(len(recipe.keep))
        causes += ["the image's clear and visible pixels"] * (CLEAR in kinds)
        raise InputError(
            f"It takes {needed} entries to hold {' and '.join(causes)}, "
            f"so ask for at least that many colours, not {recipe.colors}."
        )
    if recipe.automatic and len(tally):
        tally, count = _automatic(tally, recipe)
        count += int(CLEAR in kinds)
        recipe = recipe._replace(colors=max(count, needed))
    if len(tally) <= recipe.colors:
        everything = _distinct(required, tally.colors)
        if len(everything) <= recipe.colors:
            return Mapper(everything[_order(everything)], recipe.space)
    fit = _Fit(tally, required, recipe, with_alpha=TRANSLUCENT in kinds)
    return fit.completed(fit.entries())


def required_entries(firsts: Tally, recipe: Recipe) -> tuple[np.ndarray, int]:
    """The entries that are given in advance, and the fewest that a palette with them can have."""
    kinds = opacity(firsts.colors)
    required = _distinct(to_depth(recipe.keep, firsts.colors.dtype), firsts.colors[kinds == CLEAR])
    lacks_opaque = kinds.max() == OPAQUE and OPAQUE not in opacity(required)
    return required, max(1, len(required) + int(lacks_opaque))


def _automatic(tally: Tally, recipe: Recipe) -> tuple[Tally, int]:
    """A graphic's solid colours and their number, or else the tally and its natural clusters."""
    from imgkmeans.core.choosing import auto_k
    from imgkmeans.quantization.soft_edges import is_graphic, solid_colors

    solids = solid_colors(tally)
    if solids is not tally and is_graphic(solids):
        return (tally if TRANSLUCENT in opacity(tally.colors) else solids), len(solids)
    return tally, auto_k(from_columns(locate(tally.colors, recipe.space, False), tally.weights))


def _visible(tally: Tally, firsts: Tally) -> Tally:
    """Leave out clear pixels, and make sure of an opaque one if the image has any."""
    kinds = opacity(tally.colors)
    visible = tally.take(np.flatnonzero(kinds != CLEAR))
    if OPAQUE in kinds:
        return visible
    return Tally.join([visible, firsts.take(np.flatnonzero(opacity(firsts.colors) == OPAQUE))])


def _distinct(*groups: np.ndarray) -> np.ndarray:
    """The colours of several groups, each once, in the order given."""
    colors = np.concatenate(groups)
    if len(colors) == 0:
        return colors
    return colors[np.sort(np.unique(keys_of(colors), return_index=True)[1])]


def _order(entries: np.ndarray) -> np.ndarray:
    """Translucent entries first, which keeps a PNG's transparency table short."""
    return np.lexsort([*entries.T, entries[:, :3] @ LUMA, opacity(entries)])


class _Fit:
    """One palette in the making. `fixed` holds the entries that are exact colours."""

    def __init__(
        self, tally: Tally, required: np.ndarray, recipe: Recipe, with_alpha: bool
    ) -> None:
        self.tally, self.required, self.recipe = tally, required, recipe
        self.with_alpha = with_alpha
        self.gray = _all_gray(tally.colors[:: len(tally) // 16 + 1]) and _all_gray(tally.colors)
        solvable = recipe.method.is_default or recipe.method.algorithm == "exact"
        self.exact = solvable and self.gray and not with_alpha and _all_gray(required)
        columns = place(tally.colors, recipe, with_alpha)
        if self.exact:
            self.points, self.chosen = from_columns(columns, tally.weights), np.arange(len(tally))
        else:
            self.points, self.chosen = binned(
                columns, tally.weights, recipe.colors, recipe.effort.fineness
            )

    def entries(self) -> np.ndarray:
        """Entries by k-means, with large fills, dominant fills and accents held exactly."""
        count, points = self.recipe.colors, self.points
        large = min(_LARGE_FILL / count, _ALWAYS_LARGE) * self.tally.weights.sum()
        fills = find_fills(self.tally, least_in_all=large)
        room = (count - len(self.required)) // 2
        fixed = _distinct(self.required, fills.colors[fills.flat >= large][:room])
        pins, places = self._pins(fixed)
        if len(pins) == places:
            return fixed
        if self.exact:
            return self._rounded(fixed, optimal_grays(points, pins, places)[len(pins) :])
        if not self.recipe.method.is_default:
            centers = centers_by_method(points, pins, places, self.recipe)[len(pins) :]
            if not self.recipe.method.variant.picks_points or len(centers) == 0:
                return self._rounded(fixed, centers)
            picked = nearest(from_columns(centers.T), points.rows())[0]
            return np.vstack([fixed, self.tally.colors[self.chosen[picked]]])
        centers = find_centers(points, pins, places, self.recipe)

        labels, errors = nearest(points, centers)
        if self.with_alpha:
            errors = np.maximum(errors - points.columns[6, : points.size], 0)
        missed = find_accents(points, centers, errors, self.recipe.aims.accent_ratio)
        accents = self._rounded(fixed[:0], missed)
        extra = _distinct(fixed, self._dominant(fills, centers, labels), accents)[:count]
        if len(extra) > len(fixed):
            others, fixed = centers[len(pins) :], extra
            pins = self._pins(fixed)[0]
            centers = make_room(points, pins, others, places)
            centers = settle(as_aimed(points, self.recipe), centers, len(pins), _RESETTLING_STEPS)
        return self._rounded(fixed, centers[len(pins) :])

    def completed(self, entries: np.ndarray) -> Mapper:
        """Swap entries that no pixel chooses, and fill empty places, with ill-served colours."""
        colors, count = self.tally.colors, self.recipe.colors
        stride = len(self.chosen) // (_WITNESSES_PER_ENTRY * count) + 1
        witnesses = colors.take(self.chosen[::stride], axis=0)
        if self.with_alpha and OPAQUE not in opacity(entries) and OPAQUE in opacity(colors):
            entries = np.vstack([entries[: count - 1], colors[opacity(colors).argmax()]])
        for _ in range(count + 2):  # each round makes another entry exact, and so used for good
            order = _order(entries)
            shown = witnesses if self.with_alpha else witnesses[:, :3].copy()
            mapper = Mapper(entries[order], self.recipe.space)
            labels = order[mapper.indices(shown)]
            used = np.bincount(labels, minlength=len(entries)) > 0
            used[: len(self.required)] = True
            if used.all() and len(entries) == count:
                return mapper
            if witnesses is not colors:
                witnesses = colors
                continue
            offsets = self._locate(colors) - self._locate(entries[labels])
            worst = colors[np.argsort(-(offsets**2).sum(0) * self.tally.weights, kind="stable")]
            entries = _distinct(entries[used], worst)[:count]
            if len(entries) == used.sum():
                break
        return Mapper(entries[_order(entries)], self.recipe.space)

    def _locate(self, colors: np.ndarray) -> np.ndarray:
        return locate(colors, self.recipe.space, self.with_alpha)

    def _pins(self, fixed: np.ndarray) -> tuple[np.ndarray, int]:
        """The centres of the fixed entries that pixels can choose, and the room for all centres."""
        if len(fixed) == 0:
            return np.empty((0, len(self.points.columns)), np.float32), self.recipe.colors
        usable = fixed if self.with_alpha else fixed[opacity(fixed) == OPAQUE]
        pins = place(usable, self.recipe, self.with_alpha, fixed=True).T
        return pins, self.recipe.colors - (len(fixed) - len(usable))

    def _dominant(self, fills: Tally, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The fills that make up most of their cluster."""
        if len(fills) == 0:
            return fills.colors
        masses = np.bincount(labels, self.points.weights[: self.points.size], len(centers))
        own = nearest(from_columns(place(fills.colors, self.recipe, self.with_alpha)), centers)[0]
        return fills.colors[fills.weights > masses[own] / 2]

    def _rounded(self, fixed: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """The fixed entries, then the centres as entries."""
        if len(centers) == 0:
            return fixed
        colors = colors_at(centers, self.recipe.space)
        if self.gray:
            colors[:, :3] = colors[:, 1:2]
        if self.with_alpha:
            colors[:, 3] = np.where(centers[:, 6] < 0.5, 1, colors[:, 3].clip(1 / 255, 254 / 255))
        return np.vstack([fixed, to_depth(colors, fixed.dtype)])


def _all_gray(colors: np.ndarray) -> bool:
    return bool((colors[:, :2] == colors[:, 1:3]).all())
