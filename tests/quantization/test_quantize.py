import io
import itertools
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from sklearn.cluster import KMeans

import imgkmeans as ik
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.scoring.difference import ciede2000


def distinct(image):
    return len(np.unique(image.reshape(-1, image.shape[-1]), axis=0))


def squared_error(image, result):
    return ((image * 1.0 - result.to_array()) ** 2).sum(-1).mean()


@settings(max_examples=150)
@given(
    seed=st.integers(0, 9999),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    form=st.sampled_from([("u1", 1), ("u1", 2), ("u1", 3), ("u1", 4), ("u2", 3), ("f8", 3)]),
    spread=st.sampled_from([0.004, 0.02, 0.3, 1.0]),
    colors=st.sampled_from([2, 3, 16, 100, 700]),
    space=st.sampled_from(["oklab", "lab", "rgb"]),
)
def test_the_palette_is_full_distinct_and_used(seed, shape, form, spread, colors, space):
    random, (dtype, channels) = np.random.default_rng(seed), form
    unit = (
        random.random(channels) * 1.2 - 0.1 + spread * random.normal(size=(*shape, channels))
    ).clip(0, 1)
    image = to_depth(unit, dtype)
    if channels % 2 == 0:
        image *= image[..., -1:] > 0
    image.flags.writeable = False

    result = ik.quantize(image, colors, space=space)
    after = result.to_array()
    assert (after.shape, after.dtype) == (image.shape, image.dtype)
    assert len(result.palette) == distinct(after) == min(colors, distinct(image))
    assert result.indices.dtype == (np.uint8 if len(result.palette) <= 256 else np.uint16)
    assert np.array_equal(after, image) or distinct(image) > colors
    if channels % 2 == 0:
        extreme = image[..., -1] % 255 == 0
        assert np.array_equal(after[extreme, -1], image[extreme, -1])


def test_a_small_busy_patch_in_a_large_plain_image_still_fills_the_palette():
    image = np.full((1500, 1500, 3), 250, np.uint8)
    image[:200, :200] = np.random.default_rng(0).integers(0, 256, (200, 200, 3))
    result = ik.quantize(image, 2000, effort="fast")
    assert len(np.unique(result.indices)) == len(result.palette) == 2000


def test_rgb_is_as_good_as_scikit_learn_and_effort_pays(photo):
    model = KMeans(16, random_state=0).fit(photo.reshape(-1, 3) * 1.0)
    fast, usual, best = (
        squared_error(photo, ik.quantize(photo, 16, space="rgb", effort=effort))
        for effort in ("fast", "default", "max")
    )
    assert best < usual < 1.04 * model.inertia_ / photo[..., 0].size
    assert best < fast


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_gets_the_exact_optimum(dtype):
    random = np.random.default_rng(1)
    levels = np.sort(random.choice(np.iinfo(dtype).max, 14, replace=False))
    gray = random.choice(levels, (30, 30), p=random.dirichlet(np.ones(14))).astype(dtype)

    def cost(cuts):
        classes = np.digitize(gray, cuts)
        groups = [gray[classes == label] * 1.0 for label in np.unique(classes)]
        return sum(((group - group.mean().round()) ** 2).sum() for group in groups)

    after = ik.quantize(gray, 4, space="rgb").to_array()
    assert ((after * 1.0 - gray) ** 2).sum() == min(map(cost, itertools.combinations(levels, 3)))


def test_threads_callers_and_forks_change_nothing(examples, monkeypatch):
    path = examples / "rocket.jpg"
    expected = ik.quantize(path, 200).to_bytes()
    for threads in "1", "7":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        with ThreadPoolExecutor(3) as callers:
            assert set(callers.map(lambda _: ik.quantize(path, 200).to_bytes(), range(3))) == {
                expected
            }
    if hasattr(os, "fork"):
        script = (
            "import os, sys, imgkmeans as ik; ik.quantize(sys.argv[1], 200)\n"
            "os.wait() if os.fork() else ik.quantize(sys.argv[1], 200).save(sys.stdout.buffer)"
        )
        done = subprocess.run(
            [sys.executable, "-c", script, path], capture_output=True, timeout=200
        )
        assert done.stdout == expected


def test_opaque_rgba_and_bgr_equal_rgb(photo):
    expected = ik.quantize(photo, 16)
    with_alpha = ik.quantize(np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)]), 16)
    assert with_alpha.to_bytes() == expected.to_bytes()
    swapped = ik.quantize(photo[..., ::-1], 16, channel_order="bgr")
    assert np.array_equal(swapped.to_array()[..., ::-1], expected.to_array())


def test_soft_edges_look_right_on_black_and_white_and_hidden_colour_is_gone(photo):
    y, x = np.indices(photo.shape[:2])
    alpha = (12 * (90 - np.hypot(y - 100, x - 150))).clip(0, 255).astype(np.uint8)
    result = ik.quantize(np.dstack([photo, alpha]), 64)
    after, soft = result.to_array() * 1.0, (alpha > 0) & (alpha < 255)
    assert not after[alpha == 0].any()
    for ground in 0, 255:
        shown = (after[..., :3] - ground) * after[..., 3:] - (photo * 1.0 - ground) * alpha[
            ..., None
        ]
        assert abs(shown[soft]).mean() / 255 < 14


def test_a_shadow_gets_its_share_of_the_entries():
    shadow = np.zeros((40, 256, 4), np.uint8)
    shadow[..., 3] = np.arange(256)
    after = ik.quantize(shadow, 32).to_array()
    assert after[..., :3].max() <= 1
    assert abs(after[..., 3] * 1.0 - shadow[..., 3]).mean() < 2.6


def test_one_opaque_and_one_clear_pixel_are_not_missed_by_the_sample():
    image = np.random.default_rng(0).integers(1, 255, (500, 500, 4), np.uint8)
    image[123, 45, 3], image[321, 54, 3] = 255, 0
    after = ik.quantize(image, 8).to_array()
    assert (after[123, 45, 3], after[321, 54, 3]) == (255, 0)


@pytest.mark.parametrize("colors", [8, 64])
def test_large_flat_colours_are_kept_exactly(photo, colors):
    page = np.full((400, 400, 3), 255, np.uint8)
    page[:200, :300], page[210:260], page[270:330, :200] = photo, (246, 248, 250), (0, 82, 204)
    after = ik.quantize(page, colors).to_array()
    assert np.array_equal(after[200:], page[200:])


@pytest.mark.parametrize(
    ("ground", "noise", "thing", "place"),
    [
        ((150, 150, 150), (40, 0), (220, 30, 30), np.s_[300:308, 200:208]),
        ((60, 120, 40), (15, 6), (250, 220, 30), np.s_[100:110, 500:510]),
        ((200, 200, 205), (12, 2), (20, 60, 230), np.s_[250, 100:400]),
    ],
)
def test_small_distinct_things_survive(ground, noise, thing, place):
    random = np.random.default_rng(0)
    grain = random.normal(0, noise[0], (600, 800, 1)) + random.normal(0, noise[1], (600, 800, 3))
    image = (ground + grain).clip(0, 255).astype(np.uint8)
    image[place] = thing
    assert abs(ik.quantize(image, 8).to_array()[place] * 1.0 - thing).max() <= 12


def test_a_large_image_spends_an_entry_on_a_marker_but_not_on_a_glint():
    grain = np.random.default_rng(0).normal(0, (12, 3, 3), (500, 500, 3)).cumsum(2)
    image = np.tile((128 + grain).clip(0, 255).astype(np.uint8), (4, 6, 1))
    marker, glint = np.s_[300:320, 200:220], np.s_[900:912, 1500:1512]
    image[marker], image[glint] = (220, 30, 30), (60, 150, 150)
    after = ik.quantize(image, 16).to_array()
    assert abs(after[marker] * 1.0 - image[marker]).max() <= 12
    assert abs(after[glint] * 1.0 - image[glint]).max() > 12


@pytest.mark.parametrize("channels", [3, 4])
def test_reseating_keeps_fixed_entries_and_lowers_the_error(photo, channels, monkeypatch):
    image = np.dstack([photo, np.maximum(photo[..., 0], 200)])[..., :channels]

    def error(colors):
        result = ik.quantize(image, colors, space="rgb", keep="#ff00ff")
        assert len(result.palette) == colors
        assert result.palette.hex.count("#ff00ff") == 1
        return np.square(result.to_array() * 1.0 - image).mean()

    before = sum(map(error, range(2, 20, 3)))
    monkeypatch.setattr("imgkmeans.quantization.parameters._LEAST_BREATHING_MEGAPIXELS", 0)
    assert sum(map(error, range(2, 20, 3))) < before


def test_a_given_palette_keeps_its_entries_and_gains_a_clear_one(photo):
    given = ["#ff00ff", "#000000", "#ffffff", "#000000"]
    result = ik.quantize(photo, palette=given)
    assert result.palette.hex == given
    assert set(np.unique(result.indices)) <= {0, 1, 2}
    assert result.palette.shares == pytest.approx(
        np.bincount(result.indices.ravel(), minlength=4) / 60000
    )
    holed = np.dstack([photo, 255 * (photo[..., 0] > 99).astype(np.uint8)])
    result = ik.quantize(holed, palette=given)
    assert result.palette.hex == [*given, "#00000000"]
    assert np.array_equal(result.indices == 4, holed[..., 3] == 0)


@pytest.mark.parametrize("channels", [slice(3), 1])
@pytest.mark.parametrize("keep", [["#00ffff", "#808080"], ["#000000", "#fefefe"]])
def test_kept_colours_are_there_and_the_rest_is_fitted(photo, channels, keep):
    image = photo[..., channels]
    result = ik.quantize(image, 10, keep=keep)
    assert len(set(result.palette.hex) - set(keep)) == 8
    assert len(result.palette) == 10
    assert result.error().psnr > ik.quantize(image, 7).error().psnr


def test_weights_and_masks_steer_the_palette(photo):
    corner = np.zeros(photo.shape[:2], bool)
    corner[60:110, 110:180] = True
    errors = [
        abs(ik.quantize(photo, 8, **options).to_array() * 1.0 - photo)[corner].mean()
        for options in ({}, {"weights": 1 + 30.0 * corner}, {"mask": corner})
    ]
    assert errors[0] > errors[1] > errors[2]


def test_missing_pixels_stay_missing(photo):
    image = photo / np.float32(255)
    image[:10] = np.nan
    result = ik.quantize(image, 8)
    assert np.array_equal(np.isnan(result.to_array()), np.isnan(image))
    assert "#00000000" in result.palette.hex
    image = photo.clip(1, 255)
    image[:10] = 0
    assert np.array_equal(ik.quantize(image, 8, nodata=0).to_array().any(-1), image.any(-1))


def test_depth_gives_an_indexed_file_from_a_deep_image(photo):
    deep = photo.astype(np.uint16) * 257
    assert ik.quantize(deep, 16).palette.entries.dtype == np.uint16
    assert ik.quantize(deep, 16, depth=8).to_bytes() == ik.quantize(photo, 16).to_bytes()


@pytest.mark.parametrize(("dither", "alpha"), [(False, 128), (True, 250)])
def test_a_far_palette_punches_no_holes(photo, dither, alpha):
    image = np.dstack([photo, np.full(photo.shape[:2], alpha, np.uint8)])
    image[:10, :, 3] = 0
    result = ik.quantize(image, palette="red blue", dither=dither)
    assert np.array_equal(result.indices == 2, image[..., 3] == 0)


def test_a_mask_over_clear_pixels_alone_is_an_error():
    image = np.array([[[0, 0, 0, 0], [255, 0, 0, 128], [0, 0, 255, 255]]], np.uint8)
    with pytest.raises(ik.Error, match="mask leaves no pixel"):
        ik.quantize(image, mask=np.array([[True, False, False]]))
    assert ik.quantize(image[:, :1]).palette.hex == ["#00000000"]


@pytest.mark.parametrize(("format", "colors"), [("png", None), ("gif", None), ("gif", 256)])
def test_a_full_palette_still_stores_only_what_changes(photo, format, colors):
    frames = np.stack([photo[:80, :90]] * 6)
    for number, frame in enumerate(frames):
        frame[0, number] = frame[-1, -1 - number] = 255
    first, *others = map(Image.fromarray, frames)
    first.save(file := io.BytesIO(), "png", save_all=True, append_images=others, duration=50)
    result = ik.quantize(file, colors)
    data = result.to_bytes(format)
    assert len(data) < 1.5 * len(ik.quantize(first).to_bytes(format))
    assert np.array_equal(ik.read_image(io.BytesIO(data))[..., :3], result.to_array())


@pytest.mark.parametrize("convert", [lambda photo: photo / 255, lambda photo: photo.astype(int)])
def test_pixels_outside_a_mask_are_mapped_in_any_dtype(photo, convert):
    mask = np.zeros(photo.shape[:2], bool)
    mask[:50] = True
    plain = ik.quantize(photo, palette="black red white").indices
    masked = ik.quantize(convert(photo), palette="black red white", mask=mask).indices
    assert np.array_equal(masked, plain)


@pytest.mark.parametrize("dither", [False, True])
def test_quantizing_a_result_again_gives_the_same_bytes(photo, dither):
    image = np.dstack([photo, photo[..., 0]])
    image[:, ::2, :3] = 0  # a shadow, whose entries differ in alpha alone
    once = ik.quantize(image, 64, dither=dither).to_bytes()
    assert ik.quantize(io.BytesIO(once), 64, dither=dither).to_bytes() == once


@pytest.mark.parametrize("dither", [True, "floyd-steinberg", "atkinson"])
def test_diffusion_uses_every_fitted_entry(dither):
    noise = np.random.default_rng(2).integers(0, 256, (20, 20, 3), np.uint8)
    assert ik.quantize(noise, 256, dither=dither).palette.shares.all()


def test_a_deep_palette_leaves_an_8_bit_image_indexed(photo):
    palette = ik.fit_palette(photo / 255, 4)
    for result in (
        ik.quantize(photo, palette=palette),
        ik.quantize(photo / 255, palette=palette, depth=8),
    ):
        assert Image.open(io.BytesIO(result.to_bytes())).mode == "P"
        assert result.palette.hex == palette.hex
    with pytest.raises(ik.Error, match="depth=8"):
        ik.quantize(photo / 255, palette=palette).to_bytes("gif")


def test_max_error_takes_the_fewest_colours(photo):
    result = ik.quantize(photo, max_error=3)
    assert (
        result.error().ciede2000
        <= 3
        < ik.quantize(photo, len(result.palette) - 1).error().ciede2000
    )
    assert len(ik.quantize(photo[:1, :1], max_error=0).palette) == 1
    with pytest.raises(ik.Error, match=r"With 4 colours .* still \d"):
        ik.quantize(photo, 4, max_error=1)


def test_a_blank_page_buys_no_error_for_what_is_on_it(photo):
    page = np.full((600, 600, 3), 255, np.uint8)
    page[:60, :60] = photo[:60, :60]
    shown = ik.quantize(page, max_error=2).to_array()
    assert (
        1.5 < ciede2000(page[:60, :60].reshape(-1, 3), shown[:60, :60].reshape(-1, 3)).mean() <= 2
    )


@pytest.mark.parametrize(("dither", "format"), [(False, "png"), (True, "png"), (False, "gif")])
def test_max_bytes_uses_its_budget(photo, dither, format):
    result = ik.quantize(photo, max_bytes=20_000, dither=dither, format=format)
    assert 18_500 < len(result.to_bytes(format)) <= 20_000
    assert result.to_bytes() == result.to_bytes(format)
    with pytest.raises(ik.Error, match="format='bmp'"):
        result.to_bytes("bmp")
    with pytest.raises(ik.Error, match=r"takes [\d,]+ bytes"):
        ik.quantize(photo, max_bytes=100, dither=dither, format=format)


@pytest.mark.parametrize("format", ["gif", "png", "webp"])
def test_an_animation_keeps_its_timing_and_is_still_where_it_was(photo, format):
    frames = np.stack([photo[:80, :90]] * 3)
    for number, frame in enumerate(frames):
        frame[5:15, 20 * number : 20 * number + 10] = 0, 200, 255
    first, *others = map(Image.fromarray, frames)
    first.save(
        file := io.BytesIO(),
        "png",
        save_all=True,
        append_images=others,
        duration=[50, 100, 200],
        loop=2,
    )
    result = ik.quantize(io.BytesIO(file.getvalue()), 16, dither=True)
    assert (result.indices[:, 15:] == result.indices[0, 15:]).all()
    assert result.durations == (50, 100, 200)
    saved = [
        frame.convert("RGB")
        for frame in ImageSequence.Iterator(Image.open(io.BytesIO(result.to_bytes(format))))
    ]
    assert np.array_equal(saved, result.to_array())
    assert [frame.info["duration"] for frame in saved] == [50, 100, 200]


def test_a_result_pickles_and_shows_itself(photo):
    fractions = []
    result = pickle.loads(pickle.dumps(ik.quantize(photo, 5, progress=fractions.append)))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert np.array_equal(Image.open(io.BytesIO(result._repr_png_())), result.to_array())
    assert np.array_equal(result.to_pil().convert("RGB"), result.to_array())
    assert result.preview().shape[1] > 3 * photo.shape[1]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"colors": 0}, "colors"),
        ({"colors": 2.5}, "colors"),
        ({"colors": 65537}, "colors"),
        ({"space": "hsv"}, "space"),
        ({"effort": "most"}, "effort"),
        ({"dither": "yes"}, "dither"),
        ({"dither_strength": 2}, "dither_strength"),
        ({"colors": 4, "palette": "red"}, "palette"),
        ({"colors": 1, "keep": "red blue"}, "2 entries"),
        ({"weights": np.full((200, 300), -1)}, "weights"),
        ({"weights": np.ones((2, 3))}, "weights"),
        ({"mask": np.zeros((200, 300))}, "mask"),
        ({"max_error": float("nan")}, "max_error"),
        ({"depth": 12}, "depth"),
    ],
)
def test_bad_options_are_named(photo, options, named):
    with pytest.raises(ik.Error, match=named) as caught:
        ik.quantize(photo, **options)
    assert isinstance(caught.value, ValueError)
