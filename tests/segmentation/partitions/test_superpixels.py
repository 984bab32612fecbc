import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.draw import disk
from skimage.measure import label

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.segmentation.partitions import superpixels

both = pytest.mark.parametrize("task", [ik.superpixels, ik.regions])


def strays(labels, truth):
    """The share of pixels that lie in another true area than most of their label."""
    table = np.zeros((labels.max() + 1, truth.max() + 1))
    np.add.at(table, (labels, truth), 1)
    return 1 - table.max(1).sum() / labels.size


def assert_connected(result, valid):
    np.testing.assert_array_equal(result.labels > 0, valid)
    assert result.labels.dtype == np.int32
    assert result.count == result.labels.max() == len(np.unique(result.labels[valid]))
    assert result.count == label(result.labels, connectivity=1).max()


@pytest.fixture(scope="module")
def shapes():
    truth = np.zeros((101, 150), int)
    truth[disk((35, 40), 22)], truth[61:90, 75:135] = 1, 2
    return truth


@pytest.fixture(scope="module")
def holes(photo):
    rows, columns = np.indices(photo.shape[:2])
    return np.sin(rows / 9) * np.sin(columns / 9) < 0.5


@both
@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 5, 17, 64])] * 2),
    count=st.sampled_from([1, 2, 7, 100, 10**12]),
    kept=st.sampled_from([0, 0.05, 0.6, 0.95, 1]),
)
def test_labels_are_connected_and_as_many_as_asked(task, shape, count, kept):
    random = np.random.default_rng(0)
    image, mask = random.integers(0, 256, (*shape, 3), np.uint8), random.random(shape) < kept
    mask[-1, -1] |= not mask.any()
    result = task(image, count, mask=mask)
    assert_connected(result, mask)
    if label(mask, connectivity=1).max() <= count:
        assert result.count == min(count, mask.sum())


@both
@pytest.mark.parametrize("gray", [False, True])
def test_the_numeric_range_does_not_matter(task, gray, photo):
    image = photo[..., 1] if gray else photo
    expected = task(image).labels
    for same in image.astype(np.uint16) * 16, image / 255, image * 8.0 - 1024, image + 1e9:
        assert strays(task(same).labels, expected) < 0.001


@both
def test_pixels_left_out_affect_nothing(task, photo, holes):
    expected = task(photo, 50, mask=holes)
    assert_connected(expected, holes)
    assert expected.count == 50
    hidden = ~holes[..., None]
    for image, options in [
        (np.where(hidden, np.nan, photo), {}),
        (np.where(hidden, -9999.0, photo), {"nodata": -9999}),
        (np.dstack([np.where(hidden, 255 - photo, photo), holes * np.uint8(255)]), {}),
    ]:
        np.testing.assert_array_equal(task(image, 50, **options).labels, expected.labels)


@both
@pytest.mark.parametrize("color", [0, (10, 200, 30)])
def test_a_constant_image_is_one_segment(task, color):
    result = task(np.full((30, 40, np.size(color)), color, np.uint8), 20)
    assert result.count == 1
    assert (result.labels == 1).all()


@both
def test_any_band_can_hold_the_shapes(task, shapes):
    bands = np.ones((9, *shapes.shape), np.uint16)
    bands[0], bands[8] = 60000 * (shapes == 1), 3 * (shapes == 2)
    assert strays(task(bands, 30, channel_axis=0).labels, shapes) < 0.001


@both
def test_progress_rises_to_one(task, photo):
    task(photo, progress=(seen := []).append)
    assert len(seen) > 1
    assert seen == sorted(seen)
    assert seen[-1] == 1


@both
@pytest.mark.parametrize("count", [0, 2.5, "many", None, True])
def test_a_bad_count_is_refused(task, count, photo):
    with pytest.raises(OptionError, match="count"):
        task(photo, count)


@pytest.mark.parametrize(
    "options",
    [{"compactness": -1}, {"compactness": np.nan}, {"spacing": (1, 0)}, {"spacing": (1, 1, 1)}],
)
def test_bad_options_are_refused(options, photo):
    with pytest.raises(OptionError, match=next(iter(options))):
        ik.superpixels(photo, **options)


@pytest.mark.parametrize("palette", [[100, 140, 60], [(200, 200, 190), (200, 40, 40), (0, 0, 90)]])
@pytest.mark.parametrize("noise", [0, 8])
def test_one_compactness_follows_edges_in_grey_and_colour(palette, noise, shapes):
    image = np.array(palette)[shapes]
    image = image + np.random.default_rng(0).normal(0, noise, image.shape)
    assert strays(ik.superpixels(image, 60).labels, shapes) < 0.002


def test_a_hot_pixel_costs_no_contrast(shapes):
    image = shapes + np.random.default_rng(0).normal(0, 0.05, shapes.shape)
    image[3, 3] = 1e30
    assert strays(ik.superpixels(image, 60).labels, shapes) < 0.002


def test_compactness_shortens_borders(photo):
    labels = [ik.superpixels(photo, 100, compactness=c).labels for c in (0, 1, 10, 1000)]
    lengths = [np.count_nonzero(np.diff(cells)) for cells in labels]
    assert lengths == sorted(set(lengths), reverse=True)


@both
def test_islands_beyond_the_count_leave_the_mainland_its_labels(task, photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[:100], mask[110::4, ::4] = True, True
    result = task(photo, 50, mask=mask)
    assert_connected(result, mask)
    assert 30 < len(np.unique(result.labels[:100])) < 70


def test_a_volume_is_cut_along_its_surfaces():
    ball = (np.linalg.norm(np.indices((24, 30, 33)) - 13.0, axis=0) < 9).astype(int)
    volume = ball + np.random.default_rng(0).normal(0, 0.1, ball.shape)
    result = ik.superpixels(volume, 60, channel_axis=None)
    assert_connected(result, np.ones(ball.shape, bool))
    assert result.count == 60
    assert strays(result.labels, ball) < 0.001


@pytest.mark.parametrize(
    ("spacing", "sides"),
    [((1, 1, 1), (8, 8, 8)), ((8, 1, 1), (2, 16, 16)), ((1e300, 1e-300, 1e-300), (1, 23, 23))],
)
def test_cells_are_cubes_in_the_spacing_s_units(spacing, sides):
    volume = np.random.default_rng(0).random((16, 64, 64))
    options = {"spacing": spacing, "compactness": 300, "channel_axis": None}
    labels = ik.superpixels(volume, 128, **options).labels
    extents = [np.ptp(np.nonzero(labels == cell), axis=1) + 1 for cell in range(1, 129)]
    np.testing.assert_allclose(np.median(extents, axis=0), sides, rtol=0.25)


@pytest.mark.parametrize("shape", [(200, 300, 3), (10, 60, 100, 3), (20000, 3, 3)])
def test_threads_do_not_change_the_result(shape, photo, monkeypatch):
    monkeypatch.setattr(superpixels, "_STRIP_PIXELS", 500)
    results = []
    for threads in "1", "5":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        results.append(ik.superpixels(photo.reshape(shape), 90).labels)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("count", ["auto", 3])
@pytest.mark.parametrize("noise", [0, 10])
def test_regions_are_the_shapes(count, noise, shapes):
    image = np.array([(200, 200, 190), (200, 40, 40), (30, 60, 160)])[shapes]
    result = ik.regions(image + np.random.default_rng(0).normal(0, noise, image.shape), count)
    assert result.count == 3
    assert strays(result.labels, shapes) < 0.001


@pytest.mark.parametrize("period", [2, 4, 7])
def test_regions_part_textures_of_one_mean(period):
    rows, columns = np.indices((200, 300))
    truth = (columns > 137).astype(int)
    image = np.cos(np.where(truth, columns, rows) * 2 * np.pi / period + 0.3)
    image += np.random.default_rng(0).normal(0, 0.07, image.shape)
    assert strays(ik.regions(image, 2).labels, truth) < 0.03


@pytest.mark.parametrize("zoom", [1, 4])
def test_regions_find_each_coin_at_any_resolution(zoom, examples):
    coins = ik.read_image(examples / "coins.png").repeat(zoom, 0).repeat(zoom, 1)
    areas = ik.regions(coins).table()["area"] / zoom**2
    assert np.count_nonzero((areas > 900) & (areas < 3500)) == 24
    assert len(areas) <= 28


def test_regions_refuse_a_volume():
    with pytest.raises(InputError, match="frame"):
        ik.regions(np.zeros((3, 8, 8)), channel_axis=None)
