import numpy as np
from scipy import ndimage

from imgkmeans.features.pyramid import ALIGNMENT, REACH, Pyramid
from imgkmeans.imaging.interpolation import Grid


def everywhere(shape):
    return np.indices(shape, np.int32).reshape(2, -1)


def test_interpolation_matches_scipy():
    values = np.random.default_rng(0).random((5, 7, 3), np.float32)
    grid = Grid(values, (5 / 40, 7 / 31))
    expected = ndimage.zoom(values, (8, 31 / 7, 1), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(grid.at(*everywhere((40, 31))), expected.reshape(-1, 3), atol=1e-5)
    rows, columns = everywhere((9, 6)) + np.int32([[20], [17]])
    part = grid.around(slice(20, 29), slice(17, 23))
    assert part.values.size < values.size
    np.testing.assert_allclose(part.at(rows, columns), grid.at(rows, columns), atol=1e-6)


def test_a_level_is_the_weighted_binomial_mean():
    rng = np.random.default_rng(1)
    visible = rng.random((21, 30)) > 0.2
    plane = rng.random((21, 30), np.float32) * visible
    window = np.outer([1, 3, 3, 1], [1, 3, 3, 1])
    sums, weights = (
        ndimage.correlate(each, window, float, "constant", origin=-1)[::2, ::2]
        for each in (plane, visible)
    )
    level = Pyramid.of(plane[..., None], visible).grids[1].values[..., 0]
    np.testing.assert_allclose(level, sums / weights, atol=1e-5)


def test_a_piece_with_its_surroundings_has_the_features_of_the_whole():
    colors = np.random.default_rng(2).random((8, 420, 2), np.float32)
    rows, columns = everywhere((8, 2 * ALIGNMENT))
    start = 5 * ALIGNMENT
    piece = Pyramid.of(colors[:, start - REACH : start + 2 * ALIGNMENT + REACH].copy(), None)
    whole = Pyramid.of(colors, None).at(rows, columns + start)
    np.testing.assert_array_equal(piece.at(rows, columns + REACH), whole)
