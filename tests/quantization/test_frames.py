"""`size`, and several images as the frames of an animation."""

from io import BytesIO

import dask.array as da
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imgkmeans as ik
from imgkmeans.quantization.frames import load_for

sides = st.integers(1, 60)


def jpeg_of(pixels, **options):
    Image.fromarray(pixels).save(file := BytesIO(), "jpeg", quality=95, **options)
    return file


@pytest.mark.parametrize(("size", "shape"), [(150, (100, 150)), (999, (200, 300)), (1, (1, 1))])
def test_one_number_limits_the_longer_side(photo, size, shape):
    assert ik.quantize(photo, 8, size=size).indices.shape == shape


@given(sides, sides, sides, sides, st.integers(1, 4), st.sampled_from(["u1", "u2", "f4"]))
def test_any_flat_picture_fills_any_exact_size(height, width, down, across, channels, dtype):
    value = {"u1": 200, "u2": 50_000, "f4": 0.75}[dtype]
    image = np.full((height, width, channels), value, dtype)
    after = ik.quantize(image, 4, size=(across, down)).to_array()
    assert (after.shape, after.dtype) == ((down, across, channels), dtype)
    assert after == pytest.approx(value, rel=1e-5)


def test_an_exact_size_takes_the_middle_as_pillow_resamples_it(photo):
    expected = Image.fromarray(photo).resize((80, 80), Image.BICUBIC, (50, 0, 250, 200))
    assert (ik.quantize(photo, 10_000, size=(80, 80)).to_array() == expected).all()


def test_hidden_colour_does_not_bleed_and_whole_alphas_stay():
    image = np.full((90, 90, 4), (0, 255, 0, 0), np.uint8)
    image[20:70, 20:70] = 200, 0, 0, 255
    after = ik.quantize(image, 64, size=32).to_array()
    assert (after[after[..., 3] > 0, :3] == (200, 0, 0)).all()
    assert (after[10:22, 10:22, 3] == 255).all()
    assert not after[:5].any()


@pytest.mark.parametrize(("dtype", "gap"), [("f4", np.nan), ("f4", -9999), ("i2", -9999)])
def test_missing_pixels_stay_missing_and_do_not_bleed(dtype, gap):
    value = 0.5 if dtype == "f4" else 120
    image = np.full((40, 60), value, dtype)
    image[:, :20] = gap
    after = ik.quantize(image, 4, size=30, nodata=None if np.isnan(gap) else gap).to_array()
    np.testing.assert_allclose(after[:, :10], gap)
    np.testing.assert_allclose(after[:, 10:], value, rtol=1e-5)


def test_a_mask_and_weights_have_the_size_of_the_original():
    image = np.repeat([[0, 40, 200, 255]], 30, 1).repeat(40, 0).astype(np.uint8)
    left = np.tile(np.arange(120) < 55, (40, 1))
    for guide in {"mask": left}, {"weights": left * 1.0}:
        assert ik.quantize(image, 2, size=60, **guide).palette.colors.max() < 60


def test_chunks_channels_first_and_transforms_take_a_size(photo):
    expected = ik.quantize(photo, 8, size=60).to_array()
    assert (ik.quantize(da.from_array(photo, (64, 64, 3)), 8, size=60).to_array() == expected).all()
    planes = ik.quantize(photo.transpose(2, 0, 1), 8, size=60, channel_axis=0).to_array()
    assert (planes.transpose(1, 2, 0) == expected).all()
    assert (
        np.asarray(ik.transforms.Quantize(8, size=60)(Image.fromarray(photo))) == expected
    ).all()


def test_a_large_jpeg_is_decoded_small_but_never_too_small(photo):
    large = np.asarray(Image.fromarray(photo).resize((1800, 1200), Image.BICUBIC))
    assert load_for(jpeg_of(large), 100).layout.shape == (150, 225)
    assert load_for(jpeg_of(large[:160]), (100, 100)).layout.shape == (160, 1800)
    result = ik.quantize(jpeg_of(large, dpi=(600, 600)), 20_000, size=150)
    assert abs(result.to_array() * 1.0 - Image.fromarray(large).reduce(12)).mean() < 2
    assert Image.open(BytesIO(result.to_bytes())).info["dpi"] == pytest.approx((50, 50), abs=0.1)


@pytest.mark.parametrize("kind", ["Area", "Point"])
@pytest.mark.parametrize("turn", [0, 20])
def test_a_map_stays_in_its_place(tmp_path, photo, kind, turn):
    place = rasterio.Affine(10, 0, 500_000, 0, -10, 4e6) @ rasterio.Affine.rotation(turn)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 300, 200, 3, "EPSG:32633", place, "uint8"
    ) as file:
        file.update_tags(AREA_OR_POINT=kind)
        file.write(photo.transpose(2, 0, 1))
    ik.quantize(tmp_path / "a.tif", 8, size=(50, 50)).save(tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as file:
        assert file.transform @ (0, 0) == pytest.approx(place @ (50, 0), abs=1e-3)
        assert file.transform @ (50, 50) == pytest.approx(place @ (250, 200), abs=1e-3)


@pytest.mark.parametrize("size", [0, 2.5, "800", (5,), (5, 0), (5, 5, 5), (10**6, 10**6)])
def test_a_bad_size_is_refused(photo, size):
    with pytest.raises(ik.OptionError, match="size"):
        ik.quantize(photo, size=size)


def test_images_of_unlike_kinds_become_frames():
    gray, clear = np.full((8, 12), 50, np.uint8), np.zeros((8, 12, 4), np.uint8)
    red = Image.new("RGB", (12, 8), "red")
    result = ik.quantize(iter([gray, red, clear]), durations=[40, 60, 80], size=6)
    assert result.durations == (40, 60, 80)
    assert result.to_array().shape == (3, 4, 6, 4)
    assert result.to_array()[:, 0, 0].tolist() == [[50, 50, 50, 255], [255, 0, 0, 255], [0] * 4]


def test_frames_count_together_against_the_limit(photo):
    with pytest.raises(ik.TooLargeError, match="The animation"):
        ik.quantize([photo] * 3, durations=40, max_pixels=150_000)


def test_a_range_yields_to_max_bytes_as_far_as_its_lower_end(photo):
    small = photo[:80, :120]
    limit = len(ik.quantize(small, quality=65).to_bytes())
    result = ik.quantize(small, quality=(50, 85), max_bytes=limit)
    assert len(result.to_bytes()) <= limit
    assert result.error().ssimulacra2 >= 50
    with pytest.raises(ik.BudgetError):
        ik.quantize(small, quality=(80, 85), max_bytes=limit)


def test_a_range_accepts_the_best_picture_and_a_doubt_names_it(photo):
    small = photo[:80, :120]
    doubt = ik.quantize(small, 16, quality=95).doubt
    least = int(doubt.partition("a range of ")[2].partition("-95")[0])
    assert ik.quantize(small, 16, quality=(least, 95)).doubt is None
    assert "out of reach" in ik.quantize(small, 16, quality=(least + 20, 95)).doubt
    reachable = (ik.quantize(small, quality=each).to_bytes() for each in (70, (40, 70)))
    assert len(set(reachable)) == 1
