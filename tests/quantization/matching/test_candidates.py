import numpy as np
import pytest

from imgkmeans.core.points import from_columns
from imgkmeans.core.search.nearest import CenterSearch, nearest
from imgkmeans.quantization.matching.candidates import Candidates, search_cells


@pytest.mark.parametrize("count", [80, 256, 1024])
@pytest.mark.parametrize("spread", [0.01, 1, 300])
def test_listed_cells_give_the_labels_of_a_full_search(count, spread):
    """The widest spread fills the lists several times, and reaches past the outermost cells."""
    random = np.random.default_rng(count)
    centers = random.random((count, 3), np.float32) * np.float32([1, 0.2, 0.05])
    centers[-5:] = centers[:5]
    colors = np.float32(spread) * random.standard_normal((3, 20_000), np.float32)
    colors[:, :count] = centers.T
    search, labels = CenterSearch.among(centers, colors.dtype), np.empty(20_000, np.uint32)
    search_cells(colors, len(labels), search, Candidates.empty(search), labels)
    distances = np.square(colors.T[::7, None] - centers.astype(float)).sum(2)
    chosen = np.take_along_axis(distances, labels[::7, None], 1)[:, 0]
    np.testing.assert_allclose(chosen, distances.min(1), rtol=1e-5)
    assert np.array_equal(labels[:count], nearest(from_columns(centers.T), centers)[0])
