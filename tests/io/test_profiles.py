import struct
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

import imgkmeans as ik
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.formats import png
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.reading import load

ORANGE = np.full((8, 8, 3), (200, 100, 50), np.uint8)
ORANGE_FROM_P3 = (215, 93, 31)


def png_with(saved, pixels, **chunks):
    extra = PngImagePlugin.PngInfo()
    for kind, body in chunks.items():
        extra.add(kind.encode(), body)
    return saved(pixels, "png", pnginfo=extra)


@pytest.mark.parametrize("format", ["png", "jpeg", "webp", "tiff", "avif"])
def test_a_profile_is_applied_but_the_stored_numbers_stay(saved, display_p3, format):
    file = saved(ORANGE, format, icc_profile=display_p3, quality=100, lossless=True)
    source = load(file)
    for colors in ik.read_image(file), ik.read_image(Image.open(file)), source.srgb():
        assert np.allclose(colors, ORANGE_FROM_P3, atol=2)
    assert np.allclose(source.pixels, ORANGE, atol=1)
    assert source.srgb(keep_profile=True) is source.pixels


@pytest.mark.parametrize("dtype", ["u2", "f4", "f8"])
def test_depth_and_alpha_survive_the_conversion(tiff, display_p3, dtype):
    rgba = to_depth(np.dstack([ORANGE, ORANGE[..., 1]]), dtype)
    converted = ik.read_image(tiff(rgba, photometric="rgb", iccprofile=display_p3))
    assert converted.dtype == dtype
    assert np.array_equal(converted[..., 3], rgba[..., 3])
    assert np.allclose(to_depth(converted[..., :3], "u1"), ORANGE_FROM_P3, atol=1)


def test_a_kept_profile_goes_with_the_pillow_image(saved, display_p3):
    file = saved(ORANGE, "png", icc_profile=display_p3)
    assert "icc_profile" not in ik.quantize(file).to_pil().info
    kept = ik.quantize(file, keep_profile=True).to_pil()
    assert np.array_equal(ik.read_image(kept), ik.read_image(file))


def test_bright_floats_are_not_clipped(tiff, display_p3):
    bright = np.full((2, 2, 3), 4, np.float32)
    assert np.allclose(
        ik.read_image(tiff(bright, photometric="rgb", iccprofile=display_p3)), 4, atol=0.1
    )


def test_linear_light_goes_on_above_white(tiff, linear_gray):
    assert ik.read_image(tiff(np.float32([[4]]), iccprofile=linear_gray)) == pytest.approx(
        1.825, 0.01
    )


def test_grey_stays_grey(saved, tiff, linear_gray):
    assert ik.read_image(
        saved(np.uint8([[0, 55, 255]]), "png", icc_profile=linear_gray)
    ).tolist() == [[0, 128, 255]]
    assert np.allclose(
        ik.read_image(tiff(np.float32([[0.214]]), iccprofile=linear_gray)), 0.5, atol=0.01
    )


def test_nodata_is_a_stored_number(saved, display_p3):
    file = saved(np.uint8([[[90] * 3, [200, 100, 50]]]), "png", icc_profile=display_p3)
    assert load(file, nodata=90).in_srgb().valid.ravel().tolist() == [False, True]


def test_profiles_without_effect_cost_nothing(saved, display_p3, linear_gray):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in srgb, linear_gray, display_p3[:200], b"junk":
        source = load(saved(ORANGE, "jpeg", icc_profile=profile))
        assert source.srgb() is source.pixels


def test_png_gamma_and_its_overrides(saved):
    gray, linear = np.uint8([[55]]), struct.pack(">I", 100_000)
    assert ik.read_image(png_with(saved, gray, gAMA=linear)) == 128
    assert ik.read_image(png_with(saved, gray, gAMA=linear, sRGB=b"\0")) == 55
    assert ik.read_image(png_with(saved, np.uint8([[9]]), gAMA=struct.pack(">I", 45455))) == 9


def test_png_primaries(saved):
    p3 = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    for file in (
        png_with(saved, ORANGE, cHRM=p3),
        png_with(saved, ORANGE, cICP=bytes([12, 13, 0, 1])),
    ):
        assert np.allclose(ik.read_image(file), ORANGE_FROM_P3, atol=1)


@pytest.mark.parametrize(("transfer", "paper_white"), [(16, 148), (18, 191)])
def test_hdr_is_shown_like_a_print(saved, transfer, paper_white):
    ramp = np.uint8([[[0] * 3, [paper_white] * 3, [255] * 3]])
    shown = ik.read_image(png_with(saved, ramp, cICP=bytes([9, transfer, 0, 1])))
    assert np.allclose(shown[0, :, 1], [0, 219, 254], atol=2)


def test_a_camera_states_adobe_rgb_in_exif(saved):
    def folder(tag, value):
        return struct.pack(">HHHI4sI", 1, tag, 4, 1, value, 0)

    folders = (
        folder(34665, (26).to_bytes(4)) + folder(40965, (44).to_bytes(4)) + folder(1, b"R03\0")
    )
    stated = saved(ORANGE, "jpeg", exif=b"Exif\0\0MM\0*\0\0\0\x08" + folders)
    embedded = saved(ORANGE, "jpeg", icc_profile=imagecodecs.cms_profile("adobergb"))
    assert np.array_equal(ik.read_image(stated), ik.read_image(embedded))
    assert ik.read_image(stated)[0, 0, 0] > 220


def test_avif_code_points():
    data = bytes(imagecodecs.avif_encode(ORANGE, 100))
    start = data.index(b"colrnclx") + 8
    file = BytesIO(data[:start] + struct.pack(">HH", 12, 13) + data[start + 4 :])
    assert np.allclose(ik.read_image(file), ORANGE_FROM_P3, atol=1)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("transfer", [13, 8, 16])
def test_a_narrow_range_png_looks_like_its_full_range_twin(dtype, channels, transfer):
    def shown(levels, is_full):
        frames = np.array(levels, dtype).reshape(1, 1, -1, 1).repeat(channels, -1)
        header, *rest = png.read_chunks(png.encode(frames, NO_METADATA))
        data = png.join([header, (b"cICP", bytes([1, transfer, 0, is_full])), *rest])
        return ik.read_image(BytesIO(data)) / np.iinfo(dtype).max

    step, white = (1, 255) if dtype == "u1" else (256, 65535)
    narrow = shown(np.array([0, 16, 89, 162, 235, 255]) * step, False)
    full = shown(np.array([0, 0, 1, 2, 3, 3]) * white // 3, True)
    np.testing.assert_allclose(narrow, full, atol=0.005)


def test_a_profile_that_is_made_here_does_not_tell_the_time(saved):
    profile = load(png_with(saved, ORANGE, gAMA=struct.pack(">I", 10**5))).metadata.profile
    assert ImageCms.ImageCmsProfile(BytesIO(profile)).profile.creation_date.year <= 2000
