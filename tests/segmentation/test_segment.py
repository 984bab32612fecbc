import itertools

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from skimage.filters import threshold_multiotsu
from skimage.measure import label as label_pieces

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError

ROWS, COLUMNS = np.indices((64, 96))
HALVES = (COLUMNS > 45) + 1


def noisy(truth, colors, deviation):
    clean = np.array(colors, float)[truth - 1]
    return (
        (clean + np.random.default_rng(0).normal(0, deviation, clean.shape))
        .clip(0, 255)
        .astype("u1")
    )


def agreement(labels, halves):
    return max((labels == halves).mean(), (labels == 3 - halves).mean())


def error(values, labels):
    return sum(
        values[labels == label].var() * (labels == label).sum() for label in np.unique(labels)
    )


@given(st.lists(st.integers(0, 40), min_size=1, max_size=9), st.integers(1, 4))
def test_one_band_equals_brute_force(numbers, classes):
    values = np.array([numbers]) / 7
    result = ik.segment(values, classes)
    distinct = np.unique(values)
    cuts = itertools.combinations(distinct[1:], min(classes, len(distinct)) - 1)
    least = min(error(values, np.digitize(values, cut)) for cut in cuts)
    assert result.count == min(classes, len(distinct))
    assert error(values, result.labels) == pytest.approx(least, abs=1e-9)


def test_one_band_is_no_worse_than_multi_otsu(photo):
    gray = photo[..., 1]
    theirs = np.digitize(gray, threshold_multiotsu(gray, 3), right=True)
    assert error(gray, ik.segment(gray, 3).labels) <= error(gray, theirs) * (1 + 1e-12)


@pytest.mark.parametrize("classes", [4, 100])
@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("u2", 16, 0), ("i2", 8, -1024), ("f8", 1e200, 0), ("f8", 1, 1e9)]
)
def test_one_band_is_the_same_in_any_units(photo, classes, dtype, gain, offset):
    plain = ik.segment(photo[..., 1], classes)
    values = (photo[..., 1].astype(float) * gain + offset).astype(dtype)
    result = ik.segment(values, classes)
    assert np.array_equal(result.labels, plain.labels)
    assert np.array_equal(result.labels, 1 + np.digitize(values, result.thresholds, right=True))
    np.testing.assert_allclose(result.thresholds, plain.thresholds * gain + offset, rtol=1e-12)


@pytest.mark.parametrize("space", ["auto", "oklab", "lab", "rgb", "hsv", "raw"])
def test_colour_is_the_same_in_any_units(photo, space):
    plain, result = (ik.segment(image, 4, space=space) for image in (photo, photo * 16.0 - 1000))
    assert (result.labels == plain.labels).mean() > 0.999
    np.testing.assert_allclose(result.centers, plain.centers * 16 - 1000, atol=2)


def test_without_smoothing_each_pixel_has_its_nearest_centre(photo):
    result = ik.segment(photo, 6, space="rgb", smooth=0)
    distances = np.square(photo[..., None, :] - result.centers).sum(-1)
    chosen = np.take_along_axis(distances, result.labels[..., None] - 1, -1)[..., 0]
    np.testing.assert_allclose(chosen, distances.min(-1), rtol=1e-4)


def test_classes_run_from_dark_to_light_whatever_the_seed(photo):
    results = [ik.segment(photo, 3, seed=seed) for seed in (0, 1)]
    assert results[0].labels.dtype == np.int32
    assert (np.diff(results[0].centers.mean(1)) > 0).all()
    assert (results[0].labels == results[1].labels).mean() > 0.95


@pytest.mark.parametrize("colors", [[[100] * 3, [150] * 3], [[150, 90, 90], [90, 120, 150]]])
def test_smoothing_clears_noise_and_keeps_the_edge(colors):
    image = noisy(HALVES, colors, 25)
    wrong = ik.segment(image, 2).labels != HALVES
    assert not wrong[abs(COLUMNS - 45.5) > 3].any()
    assert wrong.mean() < (ik.segment(image, 2, smooth=0).labels != HALVES).mean() / 4


def test_smoothing_keeps_clear_lines_of_one_pixel():
    truth = np.where((ROWS == COLUMNS) | (ROWS == 40), 1, 2)
    assert np.array_equal(ik.segment(noisy(truth, [[0] * 3, [255] * 3], 8), 2).labels, truth)


def test_a_photo_comes_out_in_areas(photo):
    smooth, plain = (label_pieces(ik.segment(photo, smooth=s).labels).max() for s in ("auto", 0))
    assert smooth < plain / 4


def test_min_size_leaves_no_smaller_piece(photo):
    labels = ik.segment(photo, smooth=0, min_size=50).labels
    assert np.bincount(label_pieces(labels, connectivity=1).ravel())[1:].min() >= 50
    assert (labels == ik.segment(photo, smooth=0).labels).mean() > 0.85


def test_position_parts_equal_colours_at_any_size():
    stripes = np.repeat(np.array([[[200] * 3, [40] * 3, [200] * 3]], "u1"), 10, 1).repeat(8, 0)
    for image in stripes, stripes.repeat(8, 0).repeat(8, 1):
        assert ik.segment(image, 3).count == 2
        assert (
            len(set(ik.segment(image, 3, spatial=1).labels[0, [0, image.shape[1] // 2, -1]])) == 3
        )


@pytest.mark.parametrize(
    ("left", "right"), [(0.5, (ROWS + COLUMNS) % 2), (ROWS // 2 % 2, COLUMNS // 2 % 2)]
)
def test_texture_parts_areas_of_one_mean(left, right):
    image = (100 + 60 * np.where(HALVES == 1, left, right)).astype("u1")
    assert agreement(ik.segment(image, 2, texture=1).labels, HALVES) > 0.97
    assert agreement(ik.segment(image, 2).labels, HALVES) < 0.8


def test_hue_is_an_angle():
    image = np.array([[[255, 0, 10], [255, 10, 0], [255, 160, 0]]], "u1")
    assert ik.segment(image, 2, space="hsv", smooth=0).labels.tolist() == [[1, 1, 2]]


def test_raw_bands_weigh_alike_and_none_is_alpha():
    image = np.random.default_rng(0).normal(0, 1, (*HALVES.shape, 4)) * [1000, 0, 0.01, 0.01]
    image[..., 2:] += HALVES[..., None] - 2
    assert agreement(ik.segment(image, 2, space="raw").labels, HALVES) == 1
    one = ik.segment(image, 2, bands=[3])
    assert one.thresholds == pytest.approx([-0.5], abs=0.01)


@pytest.mark.parametrize("options", [{}, {"space": "intensity"}, {"space": "raw"}])
def test_pixels_left_out_get_0_and_affect_nothing(photo, options):
    hole = np.zeros(photo.shape[:2], bool)
    hole[30:90, 51:122] = hole[::7, ::5] = True
    expected = ik.segment(photo.astype(float), mask=~hole, **options)
    assert np.array_equal(expected.labels == 0, hole)
    for filler, reading in (np.nan, {}), (-9999, {"nodata": -9999}), (1e30, {"mask": ~hole}):
        result = ik.segment(np.where(hole[..., None], filler, photo * 1.0), **options, **reading)
        assert np.array_equal(result.labels, expected.labels)
        assert np.array_equal(result.centers, expected.centers)


def test_a_profile_counts_for_colour_but_not_for_measurements(tmp_path):
    stored, linear = np.array([[[40] * 3, [100] * 3]], "u1"), PngInfo()
    linear.add(b"gAMA", (100_000).to_bytes(4))
    Image.fromarray(stored).save(path := tmp_path / "linear.png", pnginfo=linear)
    assert ik.segment(path, 2).centers[:, 0] == pytest.approx([110, 168], abs=1)
    for space in "intensity", "raw":
        result = ik.segment(path, 2, space=space)
        assert result.centers[:, 0] == pytest.approx([40, 100])
        assert result.table()["intensity_mean-0"].tolist() == [40, 100]


def test_transparent_pixels_are_left_out():
    image = np.array([[[10, 255], [20, 26], [240, 25], [250, 0]]], "u1")
    for pixels in image, image.astype("u2") * 257, image / 255:
        assert ik.segment(pixels, 2).labels.tolist() == [[1, 2, 0, 0]]
    assert ik.fit_segmenter([image], 2).centers.ravel().tolist() == [10, 20]
    assert ik.segment(image, hints=[[1, 2, 2, 0]]).centers.ravel().tolist() == [10, 20]


def test_faint_pixels_are_judged_by_the_whole_image(monkeypatch):
    image = np.full((20, 600, 2), 3, "u1")
    image[..., 0] = np.arange(600) // 3
    assert ik.segment(image, 2).labels.all()
    image[:, 550:, 1] = 255
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 256)
    for pixels in image, da.from_array(image, (20, 256, 2)):
        np.testing.assert_array_equal(ik.segment(pixels, 2).labels > 0, image[..., 1] == 255)


def test_a_tiny_mask_on_a_large_image_is_fitted_in_full():
    image, mask = np.zeros((1000, 1000, 3), "u1"), np.zeros((1000, 1000), bool)
    image[5, 5:8], mask[5, 5:8] = [[0, 0, 90], [0, 150, 0], [250, 0, 0]], True
    assert ik.segment(image, 3, mask=mask, smooth=0).labels[5, 4:9].tolist() == [0, 1, 2, 3, 0]


@pytest.mark.parametrize("shape", [(1, 1), (20, 30), (1, 1, 3), (20, 30, 3)])
def test_a_constant_image_is_one_segment(shape):
    result = ik.segment(np.full(shape, 77, "u1"), spatial=0.5 * (len(shape) == 3))
    assert result.count == 1
    assert (result.labels == 1).all()
    np.testing.assert_allclose(result.centers, 77)


def test_spacing_decides_which_axis_of_a_volume_is_long():
    volume = np.random.default_rng(0).integers(0, 255, (12, 12, 12), "u1")
    for axis, spacing in enumerate(1 + 4 * np.eye(3)):
        labels = ik.segment(volume, 2, spatial=5, spacing=spacing, channel_axis=None).labels
        assert agreement(labels, (np.indices(volume.shape)[axis] > 5) + 1) == 1


def test_smoothing_reaches_between_planes_unless_they_lie_far_apart():
    volume = noisy(np.broadcast_to(HALVES, (7, *HALVES.shape)), [[100] * 3, [150] * 3], 25)
    volume[3, 16:40, :24] = 150
    near, far = (ik.segment(volume, 2, spacing=(z, 1, 1)).labels for z in (1, 10_000))
    assert (near[3, 20:36, :20] == 1).all()
    assert (far[3, 20:36, :20] == 2).mean() > 0.5


def test_a_variant_assigns_pixels_by_its_own_rule():
    shading = np.linspace(0.15, 1, len(ROWS))[:, None, None]
    image = (np.array([[220, 160, 140], [190, 190, 200]])[HALVES - 1] * shading).astype("u1")
    assert agreement(ik.segment(image, 2, space="rgb", smooth=0).labels, HALVES) < 0.7
    labels = ik.segment(image, 2, space="rgb", smooth=0, algorithm="spherical").labels
    assert agreement(labels, HALVES) == 1


def test_a_soft_variant_gives_memberships(photo, tmp_path):
    mask = np.indices(photo.shape[:2])[0] > 9
    result = ik.segment(photo, 3, algorithm="fuzzy", smooth=0, mask=mask)
    shares = result.memberships
    assert np.isnan(shares[~mask]).all()
    np.testing.assert_allclose(shares[mask].sum(1), 1, atol=1e-5)
    assert (shares[mask].argmax(1) + 1 == result.labels[mask]).mean() > 0.9999
    result.save_memberships(tmp_path / "shares.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "shares.npy"), shares)
    assert ik.segment(photo, 3).memberships is None


def test_starting_centres_are_in_the_images_units():
    values = np.array([[0, 0, 10, 10, 20, 20]]) * 100.0
    assert ik.segment(values, 2, init=[0, 1400]).centers.ravel() == pytest.approx(
        [0, 1500], abs=0.01
    )
    assert ik.segment(values, 2, init=[600, 2000]).centers.ravel() == pytest.approx([500, 2000])


def test_an_automatic_count_finds_flat_colours():
    colors = [[200, 30, 30], [30, 160, 60], [40, 60, 200], [240, 240, 230]]
    assert ik.segment(noisy(COLUMNS // 24 + 1, colors, 3), "auto").count == 4


def test_threads_change_nothing_and_progress_only_rises(photo, monkeypatch):
    image, results, reports = np.tile(photo, (4, 3, 1)), [], []
    for threads in "51":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        reports.clear()
        results.append(ik.segment(image, spatial=0.3, progress=reports.append).labels)
        assert reports == sorted(reports)
        assert reports[0] < reports[-1] == 1
    assert np.array_equal(*results)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"classes": 0}, OptionError, "classes"),
        ({"classes": 2.5}, OptionError, "classes"),
        ({"space": "xyz"}, OptionError, "space"),
        ({"spatial": -1}, OptionError, "spatial"),
        ({"texture": np.nan}, OptionError, "texture"),
        ({"smooth": "lots"}, OptionError, "smooth"),
        ({"min_size": -1}, OptionError, "min_size"),
        ({"bands": []}, OptionError, "empty"),
        ({"bands": [3]}, InputError, "no band 3"),
        ({"bands": [0, 1], "space": "lab"}, InputError, "not colour"),
        ({"spacing": (1, 0)}, OptionError, "positive"),
        ({"spacing": (1, 1, 1)}, OptionError, "2 axes"),
        ({"algorithm": "exact"}, OptionError, "dimension"),
        ({"init": [[0, 0, 0]]}, OptionError, "one for each class"),
        ({"classes": 2, "init": [0, 1]}, OptionError, "one for each band"),
    ],
)
def test_bad_options_are_named(photo, options, kind, message):
    with pytest.raises(kind, match=message):
        ik.segment(photo, **options)
