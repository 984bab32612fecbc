"""Wide points, whose codes and sketches must change nothing but the time."""

import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import imgkmeans as ik
from imgkmeans.core.dataset import checked
from imgkmeans.core.search import sketches
from imgkmeans.core.search.codes import Codes
from imgkmeans.core.variants.elkan import Elkan
from imgkmeans.core.variants.yinyang import Yinyang

KINDS = {
    "plain": lambda rows: rows,
    "far": lambda rows: rows + np.float32(1e4),
    "tiny": lambda rows: rows * np.float32(1e-9),
    "huge": lambda rows: rows * np.float32(1e9),
    "clumps": lambda rows: rows + np.float32(1e4) * (np.arange(len(rows)) % 3 == 0)[:, None],
    "ties": lambda rows: (rows > 1).astype(np.uint8),
    "repeats": lambda rows: np.tile(rows[:50], (30, 1)),
    "spikes": lambda rows: rows * (np.arange(96) == np.arange(len(rows))[:, None] % 96),
    "outliers": lambda rows: (
        rows * np.where(np.arange(len(rows)) % 97, 1, 1e6).astype("f4")[:, None]
    ),
    "flat": lambda rows: np.repeat(rows[:, :3], 32, 1),
    "ragged": lambda rows: rows[:, :71].astype(float),
}


@pytest.fixture
def rows(random, monkeypatch):
    """Points with a few strong directions, which are projected although they are few."""
    monkeypatch.setattr(sketches, "_LEAST_PROJECTED", 0)
    strong = random.normal(size=(1500, 8)) @ random.normal(size=(8, 96))
    return (strong + random.normal(0, 0.5, strong.shape)).astype(np.float32)


@pytest.mark.parametrize(
    ("variant", "k"), [(Elkan, 20), (Yinyang, 7), (Yinyang, 70), (Yinyang, 300)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_every_step_gives_each_point_its_nearest_centre(rows, kind, variant, k):
    rows = KINDS[kind](rows)
    steps = variant(checked(rows), rows[:k])
    for _ in range(6):
        steps.reassign()
        squares = cdist(rows, steps.centers, "sqeuclidean")
        own = squares[np.arange(len(rows)), steps.labels]
        np.testing.assert_allclose(own, squares.min(1), rtol=2e-6)
        steps.step()


@pytest.mark.parametrize("kind", ["plain", "far", "ties", "repeats", "ragged"])
def test_the_result_is_what_predict_gives(rows, kind, random):
    rows = KINDS[kind](rows)
    weights = random.integers(1, 4, len(rows))
    found = ik.kmeans(rows, 70, algorithm="yinyang", init=rows[:70], weights=weights, max_iter=4)
    np.testing.assert_array_equal(found.labels, found.predict(rows))
    errors = np.square(rows - found.centers[found.labels], dtype=float).sum(1)
    assert found.inertia == pytest.approx(weights @ errors, rel=1e-5)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random-partition"])
def test_rows_are_seeded_as_columns_are(rows, init):
    ours, plain = (
        ik.kmeans(rows, 40, algorithm=name, init=init, restarts=2) for name in ("yinyang", "lloyd")
    )
    np.testing.assert_array_equal(ours.labels, plain.labels)


def distances_between(codes):
    return np.sqrt(np.abs(codes.squares[:, None] + codes.squares - 2 * codes.dot(codes)))


@pytest.mark.parametrize("kind", KINDS)
def test_codes_bound_distances_on_both_sides_and_sketches_from_below(rows, kind):
    rows = KINDS[kind](rows)[:200, :64].astype(np.float32)
    codes, distances = Codes.of(rows, rows[0]), cdist(rows, rows)
    lengths = distances[0] + distances[0, :, None] + 1e-18
    assert (abs(distances_between(codes) - distances) <= codes.error * lengths).all()
    short = sketches.Projection.fit(rows, rows[0], 32).sketch(codes)
    assert (distances_between(short) <= distances + (codes.error + short.error) * lengths).all()
    assert distances_between(short).sum() > 0.6 * distances.sum()


def test_points_are_projected_only_if_that_rules_centres_out(rows, random):
    noise = random.standard_normal(rows.shape, np.float32)
    assert Yinyang(checked(rows), rows[:70]).projection
    assert not Yinyang(checked(noise), noise[:70]).projection


def test_read_only_rows_are_not_copied(random):
    rows = random.standard_normal((10_000, 256), np.float32)
    rows.flags.writeable = False
    ik.kmeans(rows[:100], 8, algorithm="yinyang", init=rows[:8], max_iter=2, tol=0)
    tracemalloc.start()
    ik.kmeans(rows, 8, algorithm="yinyang", init=rows[:8], max_iter=2, tol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * rows.nbytes  # their codes take half
