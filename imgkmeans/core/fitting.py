"""Running any variant: seed, step, restart and keep the best; and choosing one for ``auto``."""

from typing import NamedTuple, cast

import numpy as np

from imgkmeans.core.dataset import Data, Dataset, each_part
from imgkmeans.core.driver import iterate, part_of
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.method import Method
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.registry import ALGORITHMS
from imgkmeans.core.rule import Rule
from imgkmeans.core.sampling import coreset, drop_weightless, moments_of
from imgkmeans.core.search.kdtree import kd_sorted
from imgkmeans.core.search.nearest import MOST_PRUNED_DIMENSIONS
from imgkmeans.core.seeding import methods as seeding
from imgkmeans.errors import OptionError
from imgkmeans.runtime import Progress
from imgkmeans.runtime.lanes import WIDTH

_POLISH = 0.01  # scales the tolerance of the Lloyd steps that end a local search; they cost little

_MAX_ITER, _TOL = 300, 1e-4  # the defaults of `kmeans`
_MOST_BOUNDS = 1 << 28  # `auto` keeps at most this many distance bounds, or 1 to 2 GB
_LEAST_GROUPED = 1 << 19  # points times centres; below this, Elkan is quicker than Yinyang


class Fit(NamedTuple):
    """Where the best run ended."""

    rule: Rule
    iterations: int
    converged: bool
    chosen: np.ndarray | None  # the positions of the points that are centres, for medoids
    assignment: tuple[np.ndarray, float] | None  # the labels and inertia, if the steps knew them


def fit(data: Data, k: int, method: Method, seed: int = 0, progress: Progress | None = None) -> Fit:
    """Find k clusters, or one for each point that weighs anything if those are fewer.

    Centres repeat only if there are fewer distinct points than clusters.
    """
    if isinstance(method.init, np.ndarray) and method.init.shape != (k, data.dimensions):
        raise OptionError(
            f"init must have the shape ({k}, {data.dimensions}), one row for each centre, "
            f"not {method.init.shape}."
        )
    kept = None
    if isinstance(data, Points):
        data, kept = drop_weightless(data)
        if method.variant.local_search and data.dimensions <= MOST_PRUNED_DIMENSIONS:
            data = kd_sorted(data)
    k = min(k, data.size)
    tolerance = method.tol * moments_of(data).variances.mean() if method.tol else 0.0
    runs = method.restarts if _is_random(method) else 1
    fits = (
        _run(data, k, method, tolerance, seed, run, part_of(progress, run, runs))
        for run in range(runs)
    )
    best = min(fits, key=lambda fit: objective(data, fit.rule)) if runs > 1 else next(fits)
    if progress:
        progress(1.0)
    return best if best.chosen is None or kept is None else best._replace(chosen=kept[best.chosen])


def laid_out(dataset: Dataset, k: int, method: Method) -> Data:
    """Copy the rows into `Points`, unless the algorithm can read the caller's array directly."""
    name = method.algorithm
    if name == "auto":
        name = fastest_algorithm(dataset.size, dataset.dimensions, k)
    takes_rows = name in ("elkan", "yinyang") and (dataset.weights is None or dataset.weights.all())
    return dataset if takes_rows or method.variant.streams else dataset.whole()


def objective(data: Data, rule: Rule) -> float:
    """What the rule's variant makes small, over all the points."""
    return sum(each_part(data, lambda points, place: rule.objective(points)))


def _run(
    data: Data,
    k: int,
    method: Method,
    tolerance: float,
    seed: int,
    run: int,
    progress: Progress | None,
) -> Fit:
    variant, random = method.variant, np.random.default_rng([seed, run])
    start = k if variant.start is None else _start(data, k, method, random, run)
    options = method.options | ({"random": random} if variant.random else {})
    steps = variant.load()(data, start, **options)
    iterations, converged = iterate(steps, method.max_iter, tolerance, progress)
    if variant.local_search:
        steps = fastest_lloyd(cast(Points, data), steps.centers)
        iterate(steps, method.max_iter, tolerance * _POLISH)
    assignment = steps.assignment() if isinstance(data, Dataset) else None
    return Fit(steps.rule(), iterations, converged, steps.chosen, assignment)


def _start(data: Data, k: int, method: Method, random: np.random.Generator, run: int) -> np.ndarray:
    if isinstance(method.init, np.ndarray):
        return method.init[:k]
    if method.variant.streams:
        data = coreset(data, seeding.sample_size(k), random)
    elif isinstance(data, Dataset) and not method.starts_itself:
        data = data.whole()
    seeder = (
        seeding.sampled_plus_plus
        if run and method.starts_itself
        else method.variant.load_seeder(method.init)
    )
    return seeder(data, k, random)  # type: ignore[arg-type]


def _is_random(method: Method) -> bool:
    """Whether a restart could end anywhere else."""
    fixed_start = isinstance(method.init, np.ndarray) or method.init == "split"
    return method.variant.random or not (fixed_start or method.variant.start is None)


def fastest_algorithm(size: int, dimensions: int, k: int) -> str:
    """The quickest way to take fifty Lloyd steps, as timed by ``benchmarks/family.py auto``."""
    if dimensions <= 6:
        pays = (k >= 16 and size * k >= 3_000_000) or (k >= 64 and size >= 4096)
        return "filtering" if pays else "lloyd"
    pairs = size * k
    if dimensions >= 128 and (k <= 8 or pairs < _LEAST_GROUPED) and pairs <= _MOST_BOUNDS:
        return "elkan"
    is_wide = dimensions >= (32 if k >= 128 else 64 if k >= 16 else 128)
    if is_wide and _LEAST_GROUPED <= pairs <= _MOST_BOUNDS * WIDTH:
        return "yinyang"
    if k < 32:
        return "lloyd"
    return "tiled-elkan" if size // TILE * k <= _MOST_BOUNDS else "hamerly"


def fastest_lloyd(points: Points, centers: np.ndarray) -> Lloyd:
    """Lloyd steps by the exact algorithm that suits the points."""
    return ALGORITHMS[fastest_algorithm(points.size, points.dimensions, len(centers))].load()(
        points, centers
    )


def converge(points: Points, centers: np.ndarray) -> np.ndarray:
    """Where plain k-means ends, for the variants that build on it."""
    tolerance = _TOL * moments_of(points).variances.mean()
    return fastest_lloyd(points, centers).run(_MAX_ITER, tolerance)
