"""Each dtype, and each small count of dimensions, is compiled anew. So these tests keep to float32
in 3 dimensions and float64 in 9 or more, where they can."""

import numpy as np
import pytest


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def pixels(photo):
    """3,000 colours of a photo, shuffled, and jittered so that no distances tie."""
    random = np.random.default_rng(1)
    colors = random.choice(photo.reshape(-1, 3), 3000, replace=False)
    colors = (colors + random.random(colors.shape)).astype(np.float32)
    colors.flags.writeable = False
    return colors


@pytest.fixture(scope="session")
def blobs():
    """Four clear clusters, each in a direction of its own, and their labels."""
    random = np.random.default_rng(2)
    truth = random.integers(4, size=800)
    centers = np.array([[40, 10, 25], [10, 45, 10], [25, 25, 60], [60, 60, 40]])
    return (centers[truth] + random.normal(size=(800, 3))).astype(np.float32), truth
