import numpy as np
import pytest
from scipy.spatial.distance import cdist

from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.quantization.appearance import WORKING_SPACES, locate
from imgkmeans.quantization.matching.mapping import Mapper


@pytest.mark.parametrize(
    ("dtype", "channels"), [("u1", 1), ("u1", 3), ("u1", 4), ("u2", 3), ("f4", 3)]
)
@pytest.mark.parametrize("space", WORKING_SPACES)
@pytest.mark.parametrize("count", [3, 20, 300])
def test_every_pixel_gets_its_nearest_entry(dtype, channels, space, count):
    random, space = np.random.default_rng(count), WORKING_SPACES[space]
    colors = random.random((3000, channels))
    entries = to_rgba(random.random((count, 4 if channels == 4 else 3)))
    if channels == 4:
        colors[::3, 3], colors[1::3, 3], entries[::2, 3], entries[1, 3] = 1, 0, 1, 0
    pixels, entries = (
        to_depth(colors[random.integers(0, 3000, 9001)], dtype),
        to_depth(entries, dtype),
    )

    mapper = Mapper(entries, space)
    chosen = mapper.indices(pixels)
    distances = cdist(
        *(locate(to_rgba(x), space, True).T for x in (pixels, entries)), "sqeuclidean"
    )
    if channels == 4:
        distances[np.ix_(pixels[:, 3] == 255, entries[:, 3] < 255)] = np.inf
    np.testing.assert_allclose(
        distances[np.arange(len(pixels)), chosen], distances.min(1), atol=1e-6
    )
    assert np.array_equal(mapper.indices(pixels[::-1].copy()), chosen[::-1])


@pytest.mark.parametrize("seen", [2_000_000, 40_000_000])
def test_a_larger_memo_gives_the_same_answers(photo, seen):
    entries, space = to_rgba(photo[100, ::5]), WORKING_SPACES["oklab"]
    photo = to_rgba(photo)
    veteran = Mapper(entries, space)
    veteran._seen = seen
    assert np.array_equal(veteran.indices(photo), Mapper(entries, space).indices(photo))


def test_the_table_of_all_colours_gives_the_same_answers():
    random, space = np.random.default_rng(0), WORKING_SPACES["oklab"]
    entries = to_rgba(random.integers(0, 256, (20, 3), np.uint8))
    pixels = random.integers(0, 256, (3, 301, 301, 3), np.uint8)
    veteran = Mapper(entries, space)
    veteran.expect_many_images()
    assert np.array_equal(veteran.indices(pixels), Mapper(entries, space).indices(pixels))
    assert "_rgb_table" in vars(veteran)


def test_entries_too_alike_for_the_search_still_get_their_own_pixels():
    entries = to_rgba(0.5 + 1e-12 * np.arange(9.0).reshape(3, 3))
    mapper = Mapper(entries, WORKING_SPACES["oklab"])
    assert mapper.indices(entries[[2, 0, 1], :3].copy()).tolist() == [2, 0, 1]
