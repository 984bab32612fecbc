"""K-means on a tally's colours, around centres that are fixed in advance."""

import numpy as np

from imgkmeans.core.breathing import Breathing, drop_least_useful
from imgkmeans.core.driver import iterate
from imgkmeans.core.exact import kmeans_1d
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points
from imgkmeans.core.splitting import split
from imgkmeans.quantization.appearance import OPAQUE, locate, opacity
from imgkmeans.quantization.recipe import Recipe

_RELAXATION = 1.7  # overshooting each mean halves the steps needed
_MOST_BREATHS = 60
_PINNING = 1e4  # times the image's weight: holds a grey level in place in the exact solution


def place(colors: np.ndarray, recipe: Recipe, with_alpha: bool, fixed: bool = False) -> np.ndarray:
    """The columns that k-means sees for pixels' colours, or for `fixed` entries.

    With alpha, a seventh coordinate keeps opaque pixels to opaque centres: it is 0 for those and 2
    for other centres, while other pixels, at 1, are equally far from both kinds.
    """
    columns = locate(colors, recipe.space, with_alpha)
    if not with_alpha:
        return columns
    return np.vstack([columns, np.float32(1 + fixed) * (opacity(colors) != OPAQUE)])


def as_aimed(points: Points, recipe: Recipe) -> Points:
    """The points with their weights raised to the recipe's power."""
    power = np.float32(recipe.aims.popularity)
    return points if power == 1 else points._replace(weights=points.weights**power)


def find_centers(points: Points, fixed: np.ndarray, count: int, recipe: Recipe) -> np.ndarray:
    """The fixed centres, then others up to `count` in all."""
    centers, points = split(as_aimed(points, recipe), count)
    centers = make_room(points, fixed, centers, count)
    for turn in range(recipe.effort.rounds):
        random = np.random.default_rng([recipe.seed, turn])
        centers = iterate(Breathing(points, centers, random, len(fixed)), _MOST_BREATHS).centers
    return settle(points, centers, len(fixed), recipe.steps)


def centers_by_method(points: Points, fixed: np.ndarray, count: int, recipe: Recipe) -> np.ndarray:
    """Like `find_centers`, by the algorithm and start that the user chose and nothing else."""
    from imgkmeans.core.fitting import fit

    method = recipe.method
    if isinstance(method.init, np.ndarray):
        method = method._replace(init=place(method.init, recipe, len(points.columns) > 3).T)
    found = fit(points, count, method, recipe.seed).rule.centers.astype(np.float32)
    return make_room(points, fixed, found, count)


def make_room(points: Points, fixed: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """The fixed centres, then the most useful of the others, up to `count` in all."""
    centers = np.vstack([fixed, others])
    _separate_opacities(centers)
    if len(centers) <= count:
        return centers
    return drop_least_useful(points, centers, len(centers) - count, len(fixed))


def settle(points: Points, centers: np.ndarray, pinned: int, steps: int) -> np.ndarray:
    """Improve all but the first `pinned` centres by Lloyd steps."""
    return _OpacityLloyd(points, centers, pinned, _RELAXATION).run(steps)


def optimal_grays(points: Points, fixed: np.ndarray, count: int) -> np.ndarray:
    """Like `find_centers` for points along one line, where the best answer can be had exactly."""
    weights = points.weights[: points.size]
    rows = np.vstack([fixed, points.rows()]).astype(np.float64)
    weights = np.concatenate([np.full(len(fixed), _PINNING * weights.sum(dtype=float)), weights])
    centers, labels = kmeans_1d(rows, weights, count)
    taken = labels[: len(fixed)]
    return np.vstack([fixed, np.delete(centers, taken, axis=0)])[:count].astype(np.float32)


class _OpacityLloyd(Lloyd):
    """Lloyd steps in which each centre stays opaque or translucent, as it began."""

    def step(self) -> float:
        if self.centers.shape[1] < 7:
            return super().step()
        kinds = self.centers[:, 6].copy()
        moved = super().step()
        self.centers[:, 6] = kinds
        _separate_opacities(self.centers)
        return moved


def _separate_opacities(centers: np.ndarray) -> None:
    """Make each centre wholly one kind; an opaque one looks the same over black and white."""
    if centers.shape[1] == 7:
        opaque = centers[:, 6] < 0.5
        centers[:, 6] = np.where(opaque, 0, 2)
        centers[opaque, :3] = centers[opaque, 3:6] = (
            centers[opaque, :3] + centers[opaque, 3:6]
        ) / 2
