import tracemalloc

import numpy as np
import pytest

import imgkmeans as ik


@pytest.mark.parametrize("algorithm", ["minibatch", "coreset"])
def test_a_memory_mapped_array_is_fitted_in_bounded_memory(
    algorithm, tmp_path, random, monkeypatch
):
    monkeypatch.setenv("IMGKMEANS_THREADS", "2")
    centers = random.normal(0, 9, (5, 40))
    block = np.repeat(centers, 2000, axis=0) + random.normal(size=(10_000, 40))
    np.save(tmp_path / "rows.npy", np.repeat(block, 30, axis=0))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    ik.kmeans(rows[::10], 5, algorithm=algorithm)  # compiles
    tracemalloc.start()
    found = ik.kmeans(rows, 5, algorithm=algorithm)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 3
    assert found.inertia < 1.02 * rows.size
