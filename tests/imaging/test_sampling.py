import numpy as np
import pytest

from imgkmeans.imaging.sampling import sample_by_priority, spread_positions, visible_positions
from imgkmeans.imaging.window import Window


def drawn(shape, *arguments):
    return sample_by_priority(Window.of(shape), *arguments).positions


@pytest.mark.parametrize("shape", [(1, 610, 987), (64, 64, 64), (1, 1, 300_000), (1, 300_000, 1)])
def test_a_draw_is_bounded_and_even_along_every_axis(shape):
    positions = drawn(shape, None, 0, 20_000)
    assert 9_000 < len(positions) <= 20_000
    assert (np.diff(positions) > 0).all()
    for place, length in zip(np.unravel_index(positions, shape), shape, strict=True):
        for parts in (place % 8, place * 8 // length) if length > 1 else ():
            np.testing.assert_allclose(np.bincount(parts), len(positions) / 8, rtol=0.12)


def test_the_samples_of_tiles_merge_into_that_of_the_whole():
    whole, tiles = (1, 90, 200), []
    for left, width in (130, 70), (0, 130):
        window = Window((1, 90, width), (0, 0, left), whole)
        sample = sample_by_priority(window, None, 3, 500)
        positions = window.in_whole(sample.positions)
        tiles.append(sample._replace(positions=positions, tables=(positions[:, None],)))
    merged = tiles[0].merged(tiles[1], 500)
    assert np.array_equal(merged.positions, drawn(whole, None, 3, 500))
    assert np.array_equal(merged.tables[0][:, 0], merged.positions)
    assert merged.weight * len(merged.positions) == pytest.approx(90 * 200, rel=0.15)


def test_seeds_draw_different_pixels():
    first, second = (drawn((1, 300, 300), None, s, 3000) for s in (0, 1))
    assert len(np.intersect1d(first, second)) < len(first) / 10


def test_few_visible_pixels_are_all_drawn():
    visible = np.random.default_rng(0).random((1, 500, 500)) < 0.002
    assert np.array_equal(drawn(visible.shape, visible, 0, 1000), np.flatnonzero(visible))


@pytest.mark.parametrize("shape", [(4096, 512), (8192, 256), (4181, 640), (512, 4097), (64, 128)])
def test_spread_positions_follow_no_column_or_stripe(shape):
    positions = spread_positions(shape[0] * shape[1], 4096)
    assert (np.diff(positions) > 0).all()
    for place, length in zip(np.unravel_index(positions, shape), shape, strict=True):
        for parts in place % 4, place * 4 // length:
            np.testing.assert_allclose(np.bincount(parts), 1024, rtol=0.12)


@pytest.mark.parametrize("count", [0, 1, 100])
def test_few_positions_are_all_taken(count):
    assert spread_positions(count, 100).tolist() == list(range(count))


def test_a_few_visible_pixels_are_all_found():
    visible = np.isin(np.arange(1_000_000), [7, 500_001])
    assert visible_positions(visible.size, visible, 4096).tolist() == [7, 500_001]
