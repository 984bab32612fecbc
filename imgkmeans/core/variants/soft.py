"""What the soft variants share: sums over points that belong to every cluster in part."""

from collections.abc import Callable

import numpy as np

from imgkmeans.core.points import Points
from imgkmeans.core.rule import Rule
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

NEGLIGIBLE = 1e-20  # a smaller share counts as none, before it slows arithmetic as a subnormal
_RUN = 256  # points whose offsets are kept at hand


def shared_moments(
    points: Points, rule: Rule, shares: Callable[[slice], np.ndarray], second: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's mass, its mean's offset from the rule's centre, and its covariance.

    `shares` gives a block's part in each cluster, ``(k, block size)``. Covariances are empty unless
    `second` is set.
    """
    k, dimensions = rule.centers.shape
    centers = rule.centers.astype(float)

    step = rule.block_size

    def add_run(run: slice) -> np.ndarray:
        sums = np.zeros((k, 1 + dimensions * second, 1 + dimensions))
        scratch = lanes.aligned((dimensions + 2, _RUN), float)
        for start in range(run.start, run.stop, step):
            block = slice(start, min(start + step, run.stop))
            _add_moments(points, start, shares(block), centers, scratch, sums)
        return sums

    outweighing_sums = lanes.padded(4 * k * (1 + dimensions * second), step)
    sums = np.sum(map_blocks(add_run, len(points.weights), outweighing_sums), axis=0)
    masses = sums[:, 0, 0].copy()
    sums /= np.where(masses > 0, masses, 1)[:, None, None]
    shifts, upper = sums[:, 0, 1:], sums[:, 1:, 1:]
    if second:
        upper = upper + np.triu(upper, 1).mT - shifts[:, :, None] * shifts[:, None]
    return masses, shifts, upper


@inline
def least_of(costs: np.ndarray, at: int) -> Lanes:
    """Sixteen points' least costs."""
    least = lanes.load(costs, at)
    for label in range(1, len(costs)):
        least = lanes.minimum(lanes.load(costs, label * costs.shape[1] + at), least)
    return least


@inline
def store_share(shares: np.ndarray, place: int, values: Lanes) -> None:
    """Write sixteen shares."""
    lanes.store(shares, place, lanes.where(values > NEGLIGIBLE, values, 0))


@inline
def normalize(shares: np.ndarray, at: int) -> Lanes:
    """Make sixteen points' shares sum to 1; return what they summed to."""
    total = lanes.load(shares, at)
    for label in range(1, len(shares)):
        total += lanes.load(shares, label * shares.shape[1] + at)
    scale = 1 / total
    for label in range(len(shares)):
        place = label * shares.shape[1] + at
        lanes.store(shares, place, lanes.load(shares, place) * scale)
    return total


@kernel
def _add_moments(
    points: Points,
    start: int,
    shares: np.ndarray,
    centers: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to the upper triangle of the products of (1, offsets), for as many rows as `sums` has."""
    factors, weighted = scratch[:-1], scratch[-1]
    factors[0, :] = 1
    for first in range(0, shares.shape[1], _RUN):
        count = min(_RUN, shares.shape[1] - first)
        weights = points.weights[start + first :]
        for label in range(len(centers)):
            for axis in range(centers.shape[1]):
                values, offsets = points.columns[axis, start + first :], factors[axis + 1]
                for at in range(0, count, WIDTH):
                    value = lanes.convert(lanes.load(values, at), np.float64)
                    lanes.store(offsets, at, value - centers[label, axis])
            for row in range(sums.shape[1]):
                for at in range(0, count, WIDTH):
                    share = lanes.load(shares[label], first + at) * lanes.load(weights, at)
                    share64 = lanes.convert(share, np.float64)
                    lanes.store(weighted, at, share64 * lanes.load(factors, row * _RUN + at))
                for column in range(row, len(factors)):
                    total = lanes.splat(0.0)
                    for at in range(0, count, WIDTH):
                        total += lanes.load(weighted, at) * lanes.load(factors, column * _RUN + at)
                    sums[label, row, column] += lanes.total(total)
