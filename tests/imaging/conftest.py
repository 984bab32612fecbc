import numpy as np
import pytest


@pytest.fixture(params=[(1, 1), (1, 9), (7, 2), (37, 50), (300, 1000)], ids=str)
def plane(request):
    return np.random.default_rng(0).random(request.param, np.float32)
