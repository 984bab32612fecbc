"""Starts and samples."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from imgkmeans.core.points import from_rows
from imgkmeans.core.sampling import WeightedSampler, coreset, moments_of, sample
from imgkmeans.core.seeding.methods import (
    best_of_trials,
    forgy,
    maximin,
    plus_plus,
    random_partition,
)
from imgkmeans.core.seeding.splitting import split


def error(points, centers):
    return points.total(cdist(points.rows(), centers, "sqeuclidean").min(1))


def test_moments(pixels, random):
    weights = random.integers(0, 5, len(pixels))
    mass, mean, variances = moments_of(from_rows(pixels, weights))
    assert mass == weights.sum()
    np.testing.assert_allclose(mean, np.average(pixels, 0, weights))
    np.testing.assert_allclose(variances, np.cov(pixels.T, fweights=weights, bias=True).diagonal())


def test_a_sampler_draws_by_mass(random):
    masses = np.zeros(200, np.float32)
    masses[[0, 63, 64, 199]] = 1, 2, 3, 4
    counts = np.bincount(WeightedSampler(masses).draw(20_000, random), minlength=200)
    np.testing.assert_allclose(counts / 2000, masses, rtol=0.08)


@pytest.mark.parametrize("draw", [coreset, lambda *arguments: sample(*arguments)[0]])
def test_a_sample_costs_what_the_points_do(draw, photo, pixels, random):
    rows = photo.reshape(-1, 3).astype(np.float32)
    points = from_rows(rows, random.exponential(size=len(rows)) ** 2)
    few = draw(points, 8000, random)
    assert 6000 < few.size < 8400
    assert error(few, pixels[:8]) == pytest.approx(error(points, pixels[:8]), rel=0.1)


def test_the_default_start_finds_a_few_distant_points_among_many(random):
    rows = random.standard_normal((200_000, 3), np.float32)
    rows[:3] += 1000
    assert best_of_trials(from_rows(rows), 3, random).max() > 990


def test_splitting_gives_the_means_of_runs_of_sorted_points(blobs):
    rows, truth = blobs
    centers, ordered = split(from_rows(rows, truth + 1), 4)
    assert np.count_nonzero(np.diff(ordered.weights[: ordered.size])) == 3
    np.testing.assert_array_equal(np.sort(ordered.rows(), 0), np.sort(rows, 0))
    means = [rows[truth == label].mean(0) for label in range(4)]
    assert cdist(centers, means).min(0).max() < 1e-3


def test_splitting_stops_at_the_distinct_points(pixels):
    assert len(split(from_rows(np.tile(pixels[:5], (40, 1))), 9)[0]) == 5


def test_maximin_takes_the_farthest_each_time(pixels, random):
    centers = maximin(from_rows(pixels), 8, random)
    for count in range(1, 8):
        farthest = cdist(pixels, centers[:count]).min(1).argmax()
        np.testing.assert_array_equal(centers[count], pixels[farthest])


def test_starts_rank_as_they_should(pixels, random):
    points = from_rows(pixels)
    seeders = best_of_trials, plus_plus, forgy, random_partition
    errors = [
        np.mean([error(points, seed(points, 16, random)) for _ in range(5)]) for seed in seeders
    ]
    assert errors == sorted(errors)
