"""What `kmeans` takes and what it refuses."""

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError

ROWS = np.arange(18, dtype=np.float32).reshape(6, 3)


def with_value(value):
    rows = ROWS.copy()
    rows[4, 1] = value
    return rows


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (with_value(np.nan), {}, "NaN or infinity"),
        (with_value(-np.inf), {"algorithm": "minibatch"}, "NaN or infinity"),
        (ROWS.astype(float) * 1e200, {}, "rescale"),
        (ROWS.astype(float) * 1e-200, {}, "rescale"),
        (ROWS[0], {}, "shape"),
        (ROWS[None], {}, "shape"),
        (ROWS[:0], {}, "shape"),
        (ROWS[:, :0], {}, "shape"),
        (ROWS[:1], {}, "2 clusters cannot be made of 1 point"),
        (ROWS * 1j, {}, "real numbers"),
        ([["a", "b"]], {}, "real numbers"),
        ([[1, 2], [3]], {}, "rectangular"),
        (np.ma.masked_equal(ROWS, 4), {}, "masked"),
        (ROWS, {"weights": [1, 1, 1, 1, 1, -1]}, "never negative"),
        (ROWS, {"weights": np.zeros(6)}, "not all zero"),
        (ROWS, {"weights": [1, 1, 1, 1, 1, np.nan]}, "finite"),
        (ROWS, {"weights": [1, 1, 1, 1, 1, np.inf]}, "finite"),
        (ROWS, {"weights": [1, 1]}, "one for each point"),
        (ROWS, {"weights": [1, 0, 0, 0, 0, 0]}, "with any weight"),
        (ROWS * 0, {"algorithm": "medoids", "metric": "cosine"}, "no finite distance"),
    ],
)
def test_bad_points_are_refused(points, options, message):
    with pytest.raises(InputError, match=message):
        ik.kmeans(points, 2, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 2.0}, "k must be"),
        ({"algorithm": "quick"}, "one of auto, lloyd"),
        ({"init": "nowhere"}, "one of auto, split"),
        ({"init": None}, "one of auto, split"),
        ({"init": ROWS[:3]}, r"shape \(2, 3\)"),
        ({"init": with_value(np.nan)[3:5]}, "finite centres"),
        ({"restarts": 0}, "restarts"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"seed": -1}, "seed"),
        ({"algorithm": "bisecting", "init": "forgy"}, "needs no start"),
        ({"fuzziness": 2}, "option of algorithm 'fuzzy'"),
        ({"algorithm": "fuzzy", "fuzziness": 1}, "fuzziness"),
        ({"algorithm": "minkowski", "power": 1}, "power"),
        ({"algorithm": "medoids", "metric": "far"}, "metric"),
        ({"algorithm": "medoids", "sample_size": 1}, "sample_size"),
        ({"algorithm": "minibatch", "batch_size": 0}, "batch_size"),
        ({"algorithm": "elkan", "points": np.zeros((40_000, 3), "f4"), "k": 40_000}, "bounds"),
        ({"algorithm": "spherical", "points": ROWS[:, :1]}, "directions"),
        ({"algorithm": "medoids", "points": np.zeros((5000, 3), "f4"), "k": 5000}, "at most 4,096"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        ik.kmeans(**{"points": ROWS, "k": 2} | options)


def test_new_points_are_checked():
    found = ik.kmeans(ROWS, 2)
    with pytest.raises(InputError, match="3 columns"):
        found.predict(ROWS[:, :2])
    with pytest.raises(InputError, match="NaN"):
        found.transform(with_value(np.nan))
    with pytest.raises(OptionError, match="soft"):
        found.predict_memberships(ROWS)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda rows: rows.astype(">f4"),
        lambda rows: rows.astype(np.uint8),
        lambda rows: rows.astype(np.float16),
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    ],
)
def test_the_layout_does_not_matter(change, pixels):
    rows = np.floor(pixels)
    np.testing.assert_array_equal(ik.kmeans(change(rows), 5).centers, ik.kmeans(rows, 5).centers)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_whose_squares_leave_its_range(scale, blobs):
    rows = np.tile(blobs[0], 3)
    start = rows[np.unique(blobs[1], return_index=True)[1]]
    usual = ik.kmeans(rows.astype(float), 4, init=start)
    found = ik.kmeans(rows * np.float32(scale), 4, init=start * scale)
    np.testing.assert_array_equal(found.labels, blobs[1])
    assert found.inertia / scale**2 == pytest.approx(usual.inertia, rel=1e-5)


@pytest.mark.parametrize("weight", [1e-100, 1e100])
def test_only_the_ratios_of_weights_matter(weight, pixels):
    found, usual = ik.kmeans(pixels, 5, weights=np.full(len(pixels), weight)), ik.kmeans(pixels, 5)
    assert found.inertia / weight == pytest.approx(usual.inertia, rel=1e-3)


def test_a_start_beyond_float32_is_mended(blobs):
    assert (
        len(np.unique(ik.kmeans(np.tile(blobs[0], 3), 4, init=np.full((4, 9), 1e60)).labels)) == 4
    )


def test_large_integers_keep_their_last_digit():
    rows = np.tile(2**40 + np.array([[0], [1], [4], [5]]), 9)
    assert ik.kmeans(rows.tolist(), 2, init=rows[::2]).inertia == 9
