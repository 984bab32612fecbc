import numpy as np

from imgkmeans.core.points import TILE, from_columns, from_rows


def test_points_are_padded_with_weightless_copies(pixels):
    weights = np.arange(70)
    for points in from_rows(pixels[:70], weights), from_columns(pixels[:70].T, weights):
        assert points.columns.shape == (3, 2 * TILE)
        np.testing.assert_array_equal(points.rows(), pixels[:70])
        assert not (points.columns[:, 70:].T - pixels[69]).any()
        np.testing.assert_array_equal(points.weights, np.pad(weights, (0, 2 * TILE - 70)))
        assert points.total(np.full(70, 2.0)) == 2 * weights.sum()
