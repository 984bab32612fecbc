import numpy as np
import pytest

import imgkmeans as ik


def test_centres_are_weighted_modes_and_costs_are_mismatches(random):
    rows, weights = random.integers(4, size=(300, 9)) ** 3, random.random(300)
    found = ik.kmeans(rows, 5, algorithm="modes", weights=weights)
    mismatches = (rows[:, None] != found.centers).sum(2)
    np.testing.assert_array_equal(found.transform(rows), mismatches)
    assert found.cost == pytest.approx(weights @ mismatches.min(1))
    for label, center in enumerate(found.centers):
        own = found.labels == label
        assert center.tolist() == [np.bincount(each, weights[own]).argmax() for each in rows[own].T]


@pytest.mark.parametrize("init", ["auto", "random-partition", np.full((3, 9), 77)])
def test_any_start_ends_at_the_kinds(init, random):
    kinds, truth = np.arange(27).reshape(3, 9) % 11, np.arange(600) % 3
    rows = np.where(random.random((600, 9)) < 0.1, random.integers(11, size=(600, 9)), kinds[truth])
    found = ik.kmeans(rows, 3, algorithm="modes", init=init)
    assert sorted(found.centers.tolist()) == sorted(kinds.tolist())


def test_measurements_are_refused(pixels):
    with pytest.raises(ik.OptionError, match="categories"):
        ik.kmeans(pixels, 3, algorithm="modes")
