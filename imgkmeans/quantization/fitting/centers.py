"""K-means on colours: binning them, finding centres around fixed ones, and adding accents."""

import numpy as np

from imgkmeans.core.driver import iterate
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.breathing import Breathing, cluster_errors, drop_least_useful
from imgkmeans.core.seeding.splitting import split
from imgkmeans.quantization.appearance import OPAQUE, locate, opacity
from imgkmeans.quantization.keys import empty_table, slot_of
from imgkmeans.quantization.parameters import FitParameters
from imgkmeans.runtime import Fixed, kernel

_WITH_ALPHA = 7  # coordinates of a colour: three over black, three over white, and its opacity
_RELAXATION = 1.7  # each step overshoots the means by 70%, which halves the number of steps
_MOST_BREATHS = 60  # cycles in a full run of breathing k-means (Fritzke, 2020)
_BRIEF_BREATHS = 0.3, 0.2  # the share of the centres that each cycle of a brief run moves
_NUDGE = np.float32(1e-3)  # how far a new centre starts from the one that it splits
_PINNING = 1e4  # a fixed grey weighs this many times the image, so that the optimum keeps it

# An accent is a small object of a distinct colour. Errors are distances, with black to white as 1.
_LEAST_ERROR = 0.14  # an object with less error is still recognised, and needs no entry
_EXACT = 0.002  # an error this small counts as none
_LEAST_PIXELS = 6  # fewer pixels are a speck, not an object
_FAINT_PIXELS = 100  # an object whose error is just over the limit needs this many pixels
# In palettes up to this size that number is per megapixel, so that a large photo's glints do not
# take the few entries.
_FEW_COLORS = 16
_COLORS_PER_ACCENT = 5  # at most one entry in so many is an accent

# A pilot fit to a few colours shows how widely they spread, and so how large the bins may be. It
# samples by the golden ratio, since a fixed stride could follow one column of the image.
_PILOT_PLACES, _PILOT_CENTERS = np.arange(256) * (5**0.5 - 1) / 2 % 1, 12
_LEAST_BIN_CLUSTERS = 48  # bins are sized for at least so many clusters; coarser ones trap k-means
_SHRINKING = 0.4  # a cluster's width falls as the number of clusters to this power
_FEWEST_BINS, _MOST_BINS = 4, 35  # per cluster, at a fineness of 1
_TRIES = 3  # times that the grid is made finer if it has too few bins
_RUN = 1024  # colours whose bins are worked out together


def coordinates(
    colors: np.ndarray, params: FitParameters, with_alpha: bool, fixed: bool = False
) -> np.ndarray:
    """The columns that k-means sees for pixels' colours, or for `fixed` entries.

    With alpha, a seventh coordinate keeps opaque pixels to opaque centres. It is 0 for both, 2 for
    translucent centres, and 1 for translucent pixels, which can therefore take either kind.
    """
    columns = locate(colors, params.space, with_alpha)
    if not with_alpha:
        return columns
    return np.vstack([columns, np.float32(1 + fixed) * (opacity(colors) != OPAQUE)])


def reweighted_points(points: Points, params: FitParameters, undo: bool = False) -> Points:
    """The points with their weights raised to the objective's power, or to its reciprocal."""
    power = np.float32(params.objective.weight_power ** (-1 if undo else 1))
    return points if power == 1 else points._replace(weights=points.weights**power)


def find_centers(
    points: Points, fixed: np.ndarray, count: int, params: FitParameters
) -> tuple[np.ndarray, Points]:
    """Run k-means around fixed centres, which come first among the `count` that are returned.

    The points are returned too, in an order that makes the next search quicker.
    """
    centers, points = split(reweighted_points(points, params), count)
    centers = with_fixed(points, fixed, centers, count)
    for attempt in range(params.effort.rounds):
        random = np.random.default_rng([params.seed, attempt])
        breathing = Breathing(points, centers, random, len(fixed))
        iterate(breathing, _MOST_BREATHS)
        centers = breathing.centers
    centers = refine(points, centers, len(fixed), params.steps)
    if params.breathes_briefly:
        centers = _after_brief_breathing(points, centers, len(fixed), params.steps)
    return centers, reweighted_points(points, params, undo=True)


def _after_brief_breathing(
    points: Points, centers: np.ndarray, pinned: int, steps: int
) -> np.ndarray:
    """The best centres during two cycles of breathing k-means, which give most of its gain."""
    best, errors = centers, cluster_errors(points, centers)
    least = errors.sum()
    for share in _BRIEF_BREATHS:
        moved = min(round(share * (len(centers) - pinned)), points.size - len(centers))
        if moved <= 0:
            break
        twins = centers[np.argsort(-errors, kind="stable")[:moved]] + _NUDGE
        crowded = refine(points, np.vstack([centers, twins]), pinned, steps)
        centers = refine(points, drop_least_useful(points, crowded, moved, pinned), pinned, steps)
        errors = cluster_errors(points, centers)
        if errors.sum() < least:
            best, least = centers, errors.sum()
    return best


def centers_by_method(
    points: Points, fixed: np.ndarray, count: int, params: FitParameters
) -> np.ndarray:
    """Like `find_centers`, by the algorithm and start that the user chose and nothing else."""
    from imgkmeans.core.fitting import fit

    method = params.method
    if isinstance(method.init, np.ndarray):
        method = method._replace(init=coordinates(method.init, params, len(points.columns) > 3).T)
    found = fit(points, count, method, params.seed).rule.centers.astype(np.float32)
    return with_fixed(points, fixed, found, count)


def with_fixed(points: Points, fixed: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """The fixed centres, then the most useful of the others, up to `count` in all."""
    centers = np.ascontiguousarray(np.concatenate([fixed, others]))
    if centers.shape[1] == _WITH_ALPHA:
        _separate_opacities(centers)
    if len(centers) <= count:
        return centers
    return drop_least_useful(points, centers, len(centers) - count, len(fixed))


def refine(points: Points, centers: np.ndarray, pinned: int, steps: int) -> np.ndarray:
    """Improve all but the first `pinned` centres by Lloyd steps."""
    lloyd = _OpacityLloyd if centers.shape[1] == _WITH_ALPHA else Lloyd
    return lloyd(points, centers, pinned, _RELAXATION).run(steps)


def optimal_grays(points: Points, fixed: np.ndarray, count: int) -> np.ndarray:
    """Like `find_centers` for points along one line, where the best answer can be had exactly."""
    from imgkmeans.core.one_dimension import kmeans_1d

    weights = points.weights[: points.size]
    rows = np.vstack([fixed, points.rows()]).astype(np.float64)
    weights = np.concatenate([np.full(len(fixed), _PINNING * weights.sum(dtype=float)), weights])
    centers, labels = kmeans_1d(rows, weights, count)
    taken = labels[: len(fixed)]
    return np.vstack([fixed, np.delete(centers, taken, axis=0)])[:count].astype(np.float32)


class _OpacityLloyd(Lloyd):
    """Lloyd steps in which each centre stays opaque or translucent, as it began."""

    def step(self) -> float:
        kinds = self.centers[:, 6].copy()
        moved = super().step()
        self.centers[:, 6] = kinds
        _separate_opacities(self.centers)
        return moved


@kernel
def _separate_opacities(centers: np.ndarray) -> None:
    """Make each centre wholly one kind; an opaque one looks the same over black and white."""
    for center in centers:
        is_opaque = center[6] < 0.5
        center[6] = 0 if is_opaque else 2
        for axis in range(3 if is_opaque else 0):
            center[axis] = center[axis + 3] = (center[axis] + center[axis + 3]) / 2


def find_accents(
    points: Points, centers: np.ndarray, errors: np.ndarray, params: FitParameters
) -> np.ndarray:
    """Centres for small objects of a distinct colour, which weigh too little for k-means.

    `errors` are the points' squared distances from the centres, and weights count pixels. A point
    is missed if it is several times as far as is typical. The most missed accent comes first.
    """
    weights, accents = points.weights[: points.size], centers[:0]
    if weights.dot(errors > _LEAST_ERROR**2) < _LEAST_PIXELS:
        return accents
    # Exact pixels are left out of the typical error, or on a white page all ink would be accents.
    inexact = weights[errors > _EXACT**2].sum()
    typical = max(float((errors * weights).sum() / max(inexact, weights.sum() / 20)), 1e-12) ** 0.5
    threshold = max(_LEAST_ERROR, params.objective.accent_ratio * typical) ** 2
    faint = _FAINT_PIXELS * max(params.megapixels * min(_FEW_COLORS / len(centers), 1), 1)
    for _ in range((len(centers) + 2) // _COLORS_PER_ACCENT):
        missed = np.flatnonzero(errors > threshold)
        salience = weights[missed] * np.square(errors[missed] / threshold)
        if weights[missed].sum() < _LEAST_PIXELS or salience.sum() < faint:
            break
        points, errors, weights = points.take(missed), errors[missed], weights[missed]
        groups = split(points, 4)[0]
        labels, spreads = nearest(points, groups)
        gains = np.bincount(labels, (errors - spreads) * weights, len(groups))
        accents = np.vstack([accents, groups[gains.argmax()]])
        errors = np.minimum(errors, nearest(points, accents[-1:])[1])
    return accents


def bin_points(
    columns: np.ndarray, weights: np.ndarray, clusters: int, fineness: float
) -> tuple[Points, np.ndarray]:
    """Pool nearby points into the bins of a grid: each bin's mean, and the row of one member.

    At a `fineness` of 1 a bin is about as wide as a point's usual distance from its centre.
    """
    size = len(weights)
    clusters = max(clusters, _LEAST_BIN_CLUSTERS)
    most = round(_MOST_BINS * clusters * fineness**2)
    if size <= most:  # pooling would cost more than it saves
        return from_columns(columns, weights), np.arange(size)
    pilot = from_columns(columns.take((_PILOT_PLACES * size).astype(np.intp), axis=1))
    spread = np.sqrt(nearest(pilot, split(pilot, _PILOT_CENTERS)[0])[1].mean())
    width = max(float(spread), 1e-3) * (_PILOT_CENTERS / clusters) ** _SHRINKING / fineness
    room, refinements = min(most, size), _TRIES
    while True:
        table, sums = empty_table(room), np.empty((room + 1, len(columns) + 1))
        scratch = (
            np.empty(len(table), np.uint32),
            np.empty(room + 1, np.intp),
            np.empty(_RUN, np.uint64),
        )
        count = _bin(
            columns, weights, Fixed(len(columns)), np.float32(1 / width), table, *scratch, sums
        )
        if count > room:
            width, refinements = 1.5 * width, 0
        elif count < min(_FEWEST_BINS * clusters, size // 2) and refinements:
            width, refinements = width / 3, refinements - 1
        else:
            totals = sums[:count].T
            means = np.divide(totals[:-1], totals[-1], order="C")
            return from_columns(means.astype(np.float32), totals[-1]), scratch[1][:count]


@kernel
def _bin(
    columns: np.ndarray,
    weights: np.ndarray,
    dimensions: int,
    scale: np.float32,
    table: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    keys: np.ndarray,
    sums: np.ndarray,
) -> int:
    count = 0
    for start in range(0, len(weights), _RUN):
        run = weights[start : start + _RUN]
        keys[:] = 1
        for axis in range(dimensions):
            values = columns[axis, start:]
            for point in range(len(run)):
                step = np.uint32(np.int32((values[point] + np.float32(2)) * scale))
                keys[point] = keys[point] * np.uint64(0x1B873593CC9E2D51) + step
        for point in range(len(run)):
            slot, at = slot_of(table, keys[point]), np.uint64(start + point)
            if table[slot] != keys[point]:
                table[slot], rows[slot], members[count] = keys[point], count, at
                for axis in range(dimensions + 1):
                    sums[count, axis] = 0
                count += 1
                if count == len(sums):
                    return count
            row, weight = rows[slot], np.float64(run[point])
            for axis in range(dimensions):
                sums[row, axis] += weight * columns[axis, at]
            sums[row, dimensions] += weight
    return count
