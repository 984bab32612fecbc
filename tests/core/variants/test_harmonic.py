import numpy as np
from scipy.spatial.distance import cdist

import imgkmeans as ik
from imgkmeans.core.points import from_rows
from imgkmeans.core.variants.harmonic import Harmonic


def test_a_step_follows_the_papers_formula(pixels):
    centers = pixels[:6] + 0.5
    distances = cdist(centers, pixels)
    pulls = distances**-5.5 / (distances**-3.5).sum(0) ** 2
    steps = Harmonic(from_rows(pixels), centers)
    steps.step()
    shifts = pulls @ pixels / pulls.sum(1, keepdims=True) - centers
    np.testing.assert_allclose(steps.centers, centers + shifts / steps.overshoot, rtol=1e-4)


def test_it_recovers_from_a_start_that_traps_lloyd(random):
    grid = 10 * np.indices((4, 4, 1)).reshape(3, -1).T
    rows = (grid.repeat(50, 0) + random.normal(size=(800, 3))).astype(np.float32)
    harmonic, lloyd = (
        ik.kmeans(rows, 16, algorithm=name, init=rows[:16]) for name in ("harmonic", "lloyd")
    )
    assert harmonic.inertia < 0.6 * lloyd.inertia
