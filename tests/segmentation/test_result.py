import io
import pickle

import numpy as np
import pytest
from PIL import Image
from skimage.measure import regionprops_table

import imgkmeans as ik
from imgkmeans.errors import OptionError
from imgkmeans.io.reading import load
from imgkmeans.segmentation.reporting.table import measure

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(0, 250, (20, 30, 3), "u1")
LABELS = RANDOM.integers(0, 4, (20, 10), "i4").repeat(3, 1)
HALVES = np.array([[1, 1, 1, 2, 2, 2]] * 4, "i4")


def segmentation(image=IMAGE, labels=LABELS, count=3, spacing=None, **reading):
    return ik.Segmentation(labels, count, load(image, **reading), spacing=spacing)


@pytest.mark.parametrize(
    ("image", "labels", "options"),
    [
        (IMAGE, LABELS, {}),
        (IMAGE[..., 0] / 7, LABELS, {"spacing": (2, 0.5)}),
        (IMAGE[..., 0].reshape(4, 5, 30) / 7, LABELS.reshape(4, 5, 30), {"channel_axis": None}),
    ],
)
def test_the_table_equals_regionprops(image, labels, options):
    table = segmentation(image, labels, **options).table()
    properties = "label", "area", "centroid", "bbox", "intensity_mean"
    expected = regionprops_table(labels, image, properties, spacing=options.get("spacing"))
    assert table.keys() - expected.keys() == {"fraction", "color"} - (
        {"color"} if image is not IMAGE else set()
    )
    for name, column in expected.items():
        np.testing.assert_allclose(table[name], column, err_msg=name)
    np.testing.assert_allclose(table["fraction"], expected["area"] / expected["area"].sum())


def test_an_absent_label_has_a_zero_row():
    table = segmentation(np.full((4, 6, 3), [255, 0, 16], "u1"), HALVES * 2 - 1).table(
        ["perimeter"]
    )
    assert table["area"].tolist() == [12, 0, 12]
    assert table["color"].tolist() == ["#ff0010", "", "#ff0010"]
    np.testing.assert_array_equal(table["perimeter"], [10, np.nan, 10])
    with pytest.raises(OptionError, match="girth"):
        segmentation().table(["girth"])


def test_the_totals_of_tiles_merge():
    left = measure(load(IMAGE[:, :11]), LABELS[:, :11], 3)
    right = measure(load(IMAGE[:, 11:]), LABELS[:, 11:], 3, (0, 0, 11))
    np.testing.assert_equal(left.merge(right), measure(load(IMAGE), LABELS, 3))


def test_to_array_paints_means_in_the_inputs_own_layout():
    planar = np.moveaxis(IMAGE, -1, 0)
    painted = segmentation(planar, channel_axis=0, channel_order="bgr").to_array()
    assert (painted.shape, painted.dtype) == (planar.shape, planar.dtype)
    assert np.array_equal(painted[:, LABELS == 0], planar[:, LABELS == 0])
    assert (IMAGE[LABELS == 2].mean(0).round() == painted[:, LABELS == 2].T).all()


@pytest.mark.parametrize(("width", "columns"), [(None, [2]), (2, [2, 3]), (9, [])])
def test_the_overlay_changes_only_the_boundary(width, columns):
    image = IMAGE[:4, :6]
    expected = image.copy()
    expected[:, columns] = 255, 0, 0
    assert np.array_equal(segmentation(image, HALVES, 2).overlay("red", width), expected)


def test_the_overlay_stretches_measurements_and_saves(tmp_path):
    scan = np.array([[-1000, -1000, 0, -500, np.nan, 1000]] * 4)
    overlay = segmentation(scan, HALVES, 2).overlay()
    assert overlay[0, :, 2].tolist() == [0, 0, 0, 64, 0, 255]
    overlay.save(tmp_path / "overlay.png")
    assert np.array_equal(ik.read_image(tmp_path / "overlay.png"), overlay)
    assert type(overlay.max()) is np.uint8


@pytest.mark.parametrize(("gray", "mode"), [(False, "P"), (True, "L")])
def test_a_png_holds_the_labels(tmp_path, gray, mode):
    segmentation().save(tmp_path / "labels.png", gray=gray)
    with pytest.raises(FileExistsError):
        segmentation(labels=LABELS // 2).save(tmp_path / "labels.png", overwrite=False)
    with Image.open(tmp_path / "labels.png") as image:
        assert image.mode == mode
        assert np.array_equal(image, LABELS)


def test_it_pickles_and_shows_itself():
    copy = pickle.loads(pickle.dumps(segmentation()))
    with Image.open(io.BytesIO(copy._repr_png_())) as image:
        assert np.array_equal(image, segmentation().overlay())


def test_a_stray_label_is_not_measured():
    frame, labels = IMAGE.copy(), LABELS.copy()
    result = segmentation(frame, labels)
    labels[0, 0] = 4
    with pytest.raises(OptionError, match="from 0 to 3"):
        result.table()


@pytest.mark.parametrize("gap", [np.nan, np.inf, -9999, np.ma.masked])
def test_a_gap_in_a_band_that_is_left_out_does_not_enter_its_mean(gap):
    image = np.ma.array(np.full((8, 8, 5), 7, np.float32))
    image[:, 4:, 0] = 50
    image[:2, :, 3] = image[:, :4, 4] = gap
    table = ik.segment(image, 2, channel_axis=-1, bands=[0], nodata=-9999).table()
    assert table["area"].tolist() == [32, 32]
    assert table["intensity_mean-3"].tolist() == [7, 7]
    np.testing.assert_array_equal(table["intensity_mean-4"], [np.nan, 7])


@pytest.fixture
def with_gaps():
    image = np.dstack([HALVES * 100, HALVES * 10 + np.arange(4)[:, None], HALVES]).astype("i2")
    image[0, :, 1] = image[:, :3, 2] = -9999
    return ik.segment(image, 2, bands=[0], nodata=-9999)


def test_further_properties_skip_the_gaps_in_a_band(with_gaps):
    table = with_gaps.table(np.array(["intensity_mean", "intensity_min", "area"]))
    np.testing.assert_array_equal(table["intensity_mean-1"], [12, 22])
    np.testing.assert_array_equal(table["intensity_min-1"], [11, 21])
    np.testing.assert_array_equal(table["intensity_min-2"], [np.nan, 2])
    np.testing.assert_array_equal(table["area"], [12, 12])


def test_painting_invents_no_values_for_gaps(with_gaps):
    painted = with_gaps.to_array()
    assert painted[:2, 0].tolist() == [[100, -9999, -9999], [100, 12, -9999]]


def test_a_stray_label_gets_no_further_properties():
    with pytest.raises(OptionError, match="Labels must lie"):
        segmentation(count=2).table(["perimeter"])


def test_a_flat_models_spacing_serves_a_stack():
    model = ik.fit_segmenter(HALVES, 2, spacing=(2, 3))
    table = ik.segment(np.stack([HALVES] * 2), model=model, channel_axis=None).table()
    np.testing.assert_array_equal(table["area"], [144, 144])
