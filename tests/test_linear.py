import numpy as np
from sklearn.linear_model import Ridge

from imgkmeans.linear import as_weights, multiply, ridge_regression


def test_the_product_of_any_shapes():
    rng = np.random.default_rng(0)
    rows, matrix = rng.random((7, 5)), rng.random((5, 19))
    np.testing.assert_allclose(multiply(rows, as_weights(matrix))[:, :19], rows @ matrix, 1e-5)


def test_ridge_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(3, 1, (9000, 21)), rng.random(9000)
    targets = inputs @ rng.normal(size=(21, 3)) + rng.normal(size=(9000, 3))
    slopes, biases = ridge_regression(inputs, targets, weights, np.full(21, 0.1))
    peer = Ridge(0.1).fit(inputs, targets, weights / weights.sum())
    np.testing.assert_allclose(slopes, peer.coef_.T, atol=1e-5)
    np.testing.assert_allclose(biases, peer.intercept_, atol=1e-4)
