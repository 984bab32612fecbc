"""Any variant, from any start: seed, step, restart, and keep the best."""

from typing import NamedTuple, cast

import numpy as np

from imgkmeans.core.dataset import Data, each_part
from imgkmeans.core.driver import iterate
from imgkmeans.core.method import Method
from imgkmeans.core.nearest import MOST_PRUNED_DIMENSIONS
from imgkmeans.core.ordering import compacted
from imgkmeans.core.points import Points
from imgkmeans.core.routes import fastest
from imgkmeans.core.rule import Rule
from imgkmeans.core.sampling import coreset, spread_of, weighty
from imgkmeans.errors import OptionError
from imgkmeans.runtime import Progress

_FINISH = 0.01  # of the tolerance: after a long search, the last few steps are cheap


class Fit(NamedTuple):
    """Where the best run ended."""

    rule: Rule
    iterations: int
    converged: bool
    chosen: np.ndarray | None  # the positions of the points that are centres, for medoids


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
        data, kept = weighty(data)
        if method.variant.searches and data.dimensions <= MOST_PRUNED_DIMENSIONS:
            data = compacted(data)
    k = min(k, data.size)
    tolerance = method.tol * spread_of(data).variances.mean() if method.tol else 0.0
    runs = method.restarts if _is_random(method) else 1
    fits = (
        _run(data, k, method, tolerance, seed, run, _share(progress, run, runs))
        for run in range(runs)
    )
    best = min(fits, key=lambda fit: objective(data, fit.rule)) if runs > 1 else next(fits)
    if progress:
        progress(1.0)
    return best if best.chosen is None or kept is None else best._replace(chosen=kept[best.chosen])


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
    _, iterations, converged = iterate(steps, method.max_iter, tolerance, progress)
    if variant.searches:
        steps = fastest(cast(Points, data), steps.centers)
        iterate(steps, method.max_iter, tolerance * _FINISH)
    return Fit(steps.rule(), iterations, converged, steps.chosen)


def _start(data: Data, k: int, method: Method, random: np.random.Generator, run: int) -> np.ndarray:
    if isinstance(method.init, np.ndarray):
        return method.init[:k]
    from imgkmeans.core import seeding

    if method.variant.streams:
        data = coreset(data, seeding.sample_size(k), random)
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


def _share(progress: Progress | None, run: int, runs: int) -> Progress | None:
    return None if progress is None else lambda done: progress((run + done) / runs)
