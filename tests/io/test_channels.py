"""Alpha against measured bands, missing values, wide integers, and images with nothing in them."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import imgkmeans as ik
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.channels import ChannelSample
from imgkmeans.io.reading import load

MEASURED = [
    ("f4", -15, 1),
    ("f8", 0.3, 0.02),
    ("i2", 900, 40),
    ("u2", 3000, 90),
    ("u2", 40000, 900),
]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 32)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(("dtype", "mean", "noise"), MEASURED)
def test_a_measured_last_band_is_classified(rng, tmp_path, count, dtype, mean, noise):
    image = rng.normal(mean, noise, (40, 60, count))
    image[:, 30:, -1] += 20 * noise
    np.save(tmp_path / "bands.npy", image := image.astype(dtype))
    for given in image, tmp_path / "bands.npy":
        assert not load(given).has_alpha
    assert ik.segment(image, 2).centers.shape == (2, count)


def test_a_tiff_that_calls_decibels_alpha_is_bands(rng, tiff):
    radar = rng.normal(-15, 3, (20, 20, 4)).astype("f4")
    assert ik.segment(tiff(radar, photometric="rgb"), 2).labels.all()


@pytest.mark.parametrize("dtype", ["f2", "f4", "u2", "u4", "i8"])
def test_alpha_stays_alpha_at_every_depth(rng, dtype):
    rgba = rng.integers(0, 256, (20, 30, 4), np.uint8)
    assert load(to_depth(rgba, dtype)).has_alpha
    rgba[:10, :, 3], rgba[10:, :, 3] = 0, 255
    assert load(rgba.astype(dtype)).visible.sum() == 300


def test_a_doubtful_channel_is_alpha_to_quantize(rng):
    assert ik.quantize(rng.random((20, 20, 4)), 8).to_pil().has_transparency_data


def test_the_surveys_of_tiles_merge_into_the_whole(rng):
    image = rng.integers(0, 3, (300, 200, 2)).astype("u4")
    top, bottom = (
        ChannelSample.of(load(image[at : at + 160]), (0, at, 0), (1, 300, 200)) for at in (0, 160)
    )
    for merged, whole in zip(top.merge(bottom), ChannelSample.of(load(image)), strict=True):
        assert_array_equal(merged, whole)


def test_tiles_agree_on_alpha_and_depth(rng, small_tiles):
    radar = rng.normal(-15, 3, (64, 64, 2)).astype("f4")
    radar[:32, :32] = 1
    assert_array_equal(ik.segment(da.from_array(radar), 3).labels, ik.segment(radar, 3).labels)
    deep = rng.integers(0, 60000, (64, 64, 3), np.uint32)
    deep[:32] //= 256
    assert_array_equal(
        ik.quantize(da.from_array(deep), 4).to_array(), ik.quantize(deep, 4).to_array()
    )


@pytest.mark.parametrize("gap", [np.nan, -9999, np.ma.masked])
def test_only_chosen_bands_leave_pixels_out(rng, gap):
    image = np.ma.array(rng.normal(100, 5, (10, 12, 5)))
    image[..., 1] = image[0, :, 2] = gap
    result = ik.segment(image, 2, channel_axis=-1, bands=[0, 2], nodata=-9999)
    assert (result.labels > 0).all(1).tolist() == [False] + [True] * 9
    assert result.overlay()[1:].mean() > 50


@pytest.mark.parametrize(
    ("dtype", "count", "nodata"), [("u2", 6, 0), ("f4", 3, -9999), ("i2", 3, 0)]
)
def test_nodata_in_one_measured_band_leaves_the_pixel_out(dtype, count, nodata):
    image = np.full((1, 2, count), 500, dtype)
    image[0, 0, 1] = nodata
    assert load(image, channel_axis=-1, nodata=nodata).valid.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("dead", [0, 3])
def test_a_dead_band_of_four_is_ignored(rng, dead):
    image = rng.normal(-15, 3, (10, 12, 4))
    image[..., dead] = np.nan
    assert ik.segment(image, 2, bands=[1, 2]).labels.all()


def test_wide_integers_that_would_be_black_are_refused(rgb):
    with pytest.raises(ik.Error, match=r"uint32 values .* not colour"):
        ik.quantize(rgb * np.uint32(1000))


def test_a_pure_colour_is_not_nodata():
    assert load(np.uint8([[[255, 0, 0], [0, 0, 0]]]), nodata=0).valid.ravel().tolist() == [1, 0]


@pytest.mark.parametrize("name", ["segment", "superpixels", "regions", "foreground", "quantize"])
def test_no_valid_pixel_is_an_error(name, rgb):
    task = getattr(ik, name)
    for attempt in (
        partial(task, np.full((8, 8), np.nan)),
        partial(task, 0 * rgb, nodata=0),
        partial(task, rgb, mask=np.zeros(rgb.shape[:2])),
    ):
        with pytest.raises(ik.Error, match="Every pixel"):
            attempt()


def test_a_clear_picture_quantizes():
    assert not ik.quantize(np.zeros((4, 4, 4), np.uint8), nodata=0).to_array().any()


def test_an_empty_tile_is_fine_and_an_empty_image_is_not(rng, small_tiles):
    image = rng.random((64, 64))
    model = ik.fit_segmenter(image, 2)
    image[:32] = np.nan
    assert ik.segment(da.from_array(image), model=model).labels[32:].all()
    for task in ik.quantize, ik.segment, partial(ik.segment, model=model):
        with pytest.raises(ik.Error, match="Every pixel"):
            task(da.from_array(image * np.nan))


@pytest.mark.parametrize("wide", ["u4", ">u4", "u8"])
@pytest.mark.parametrize("narrow", ["u1", "u2"])
def test_wide_integers_holding_a_narrower_picture(rgb, wide, narrow):
    picture = to_depth(rgb, narrow)
    image = picture.astype(wide)
    expected = ik.quantize(picture, 4).to_array().astype(wide)
    assert_array_equal(ik.quantize(image, 4).to_array(), expected, strict=True)
    assert ik.extract_palette(image, 3).hex == ik.extract_palette(picture, 3).hex
    assert "#000000" not in ik.segment(image, 2).table()["color"]


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
@pytest.mark.parametrize("shape", ["vignette", "faded cut-out"])
def test_drawn_alpha_is_alpha_without_being_opaque(shape, dtype):
    radius = np.hypot(*np.mgrid[-30:30, -30:30])
    alpha = np.exp(-(radius**2) / 300) if shape == "vignette" else np.clip(20 - radius, 0, 1) * 0.8
    image = np.dstack([np.random.default_rng(0).random((60, 60, 3)), alpha])
    image = (image * (65535 if dtype == np.uint16 else 1)).astype(dtype)
    assert ik.segment(image, 2).centers.shape == (2, 3)


def test_a_faint_shadow_in_floats_can_be_quantized():
    shadow = np.zeros((60, 60, 4), np.float32)
    shadow[..., 3] = 0.2 * np.exp(-np.square(np.mgrid[-30:30, -30:30]).sum(0) / 300)
    np.testing.assert_allclose(ik.quantize(shadow, 64).to_array(), shadow, atol=0.01)


def test_near_infrared_in_bytes_is_a_band(photo, small_tiles):
    bands = np.dstack([photo[:96, :96], photo[100:196, 200:296, 0].clip(1, 200)])
    bands[:20, :, 3] = 0
    result = ik.segment(bands, 3)
    assert result.labels.all()
    assert result.centers.shape == (3, 4)
    assert_array_equal(ik.segment(da.from_array(bands), 3).labels, result.labels)
    assert load(Image.fromarray(bands)).has_alpha


def test_drawn_alpha_in_bytes_is_alpha(photo):
    radius = np.hypot(*np.mgrid[-48:48, -48:48])
    for alpha in 0 * radius + 128, 200 * np.exp(-(radius**2) / 900), (40 - radius).clip(0, 1) * 255:
        assert load(np.dstack([photo[:96, :96], alpha.astype("u1")])).has_alpha


@pytest.mark.parametrize("nodata", [-9999, -3.4e38, 0.1])
def test_nodata_is_rounded_like_half_floats(rng, nodata, small_tiles):
    image = rng.uniform(1, 2, (40, 40)).astype("f2")
    with np.errstate(over="ignore"):
        image[:5] = nodata
    for given in image, da.from_array(image):
        labels = np.asarray(ik.segment(given, 2, nodata=nodata).labels)
        assert labels.any(1).tolist() == [False] * 5 + [True] * 35


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_colour_of_fewer_bits_than_its_type_is_named_as_it_looks(bits):
    colors = np.array([[250, 128, 10], [20, 60, 200], [20, 60, 200]])
    image = np.rint(colors / 255 * (2**bits - 1)).astype("u2")[None].repeat(20, 0).repeat(20, 1)
    assert ik.extract_palette(image).hex == ["#143cc8", "#fa800a"]
    assert load(image).sensor_white == 2**bits - 1
    assert_array_equal(ik.quantize(image).to_array(), image)


def test_a_dark_picture_widened_to_16_bits_stays_dark():
    assert ik.extract_palette(np.full((9, 9, 3), 257 * 9, "u2")).hex == ["#090909"]
