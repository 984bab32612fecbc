from itertools import product

import numpy as np
import pytest

from imgkmeans.imaging.graphs import Constraints
from imgkmeans.imaging.resizing import shrink
from imgkmeans.masks import banded_cuts


@pytest.mark.parametrize("seed", range(4))
def test_the_bands_cut_is_the_best_of_all_on_a_flat_image(seed):
    rng = np.random.default_rng(seed)
    mask, gains = rng.random((4, 5)) < 0.5, rng.normal(0, 1, 8)
    band = np.sort(rng.choice(20, 8, replace=False))

    def with_sides(sides):
        trial = mask.copy()
        trial.flat[band] = sides
        return trial

    def worth(sides):
        m = with_sides(sides)
        straight = np.diff(m, axis=0).sum() + np.diff(m, axis=1).sum()
        diagonal = (m[1:, 1:] != m[:-1, :-1]).sum() + (m[1:, :-1] != m[:-1, 1:]).sum()
        return gains @ sides - (straight + diagonal / 2**0.5) / 2

    best = with_sides(max(product([False, True], repeat=8), key=worth))
    banded_cuts._cut_band(np.zeros((4, 5, 3), np.uint8), mask, band, gains, 1.0)
    assert (mask == best).all()


def test_misplaced_odds_end_on_the_edge_at_twice_the_size():
    y, x = np.indices((400, 601))
    truth = np.hypot(y - 200, x - 300) < 120
    image = np.where(truth[..., None], np.uint8([160, 60, 50]), np.uint8([90, 140, 90]))
    small = shrink(image, 2)
    odds = (60 - np.hypot(y - 101, x - 152)[:200, :301]).astype(np.float32)
    free = Constraints(np.ones(odds.shape, bool), np.zeros(odds.shape, np.int8))
    assert (
        banded_cuts.cut_doubled(image, banded_cuts.cut_by_odds(small, odds, free)) != truth
    ).sum() < 10
