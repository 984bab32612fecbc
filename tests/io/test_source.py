import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.imaging.depth import cast, to_depth
from imgkmeans.io.maps import load_map
from imgkmeans.io.reading import load

DTYPES = ["?", "u1", "i1", "<u2", ">u2", ">i2", "u4", "i8", "u8", "f2", "<f4", ">f4", "f8", "g"]


@given(
    st.lists(st.integers(1, 5), min_size=2, max_size=3),
    st.integers(1, 6),
    st.sampled_from(DTYPES),
    st.sampled_from([1, 2, -1]),
    st.sampled_from(["rgb", "bgr"]),
    st.data(),
)
def test_any_array_is_canonical_and_comes_back(shape, channels, dtype, step, order, data):
    axis = data.draw(st.integers(0, len(shape)))
    values = np.random.default_rng(0).integers(0, 100, (*shape, channels)).astype(dtype)
    array = np.moveaxis(values, -1, axis)[::step, ::step]
    array.flags.writeable = False
    source = load(array, channel_axis=axis, channel_order=order)
    assert source.pixels.ndim == 4
    assert source.pixels.flags.c_contiguous
    assert source.pixels.dtype.isnative
    restored = pickle.loads(pickle.dumps(source.layout)).restore_values(source.pixels)
    assert restored.dtype == array.dtype
    assert np.array_equal(restored, array)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "u4", "u8", "i8", "f2", "f4", "f8"])
def test_colours_mean_the_same_at_every_depth(rgb, dtype):
    source = load(to_depth(rgb, dtype))
    assert np.array_equal(to_depth(source.srgb()[0], np.uint8), rgb)
    assert np.array_equal(to_depth(source.layout.restore_colors(rgb[None]), np.uint8), rgb)


def test_a_plain_array_is_not_copied_and_a_source_passes_through(rgb):
    source = load(rgb)
    assert np.shares_memory(source.srgb(), rgb)
    assert source.valid is None
    assert source.visible is None
    assert load(source) is source


def test_opencv_order():
    assert ik.read_image(np.uint8([[[1, 2, 3, 4]]]), channel_order="bgr").tolist() == [
        [[3, 2, 1, 4]]
    ]


def test_a_file_can_be_read_for_opencv(rgb, saved):
    assert np.array_equal(ik.read_image(saved(rgb, "png"), channel_order="bgr"), rgb[..., ::-1])


def test_a_tensor_is_anything_with_an_array(rgb):
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return rgb.transpose(2, 0, 1)

    assert np.array_equal(ik.read_image(Tensor(), channel_axis=0), rgb)
    with pytest.raises(InputError, match="channel_axis"):
        load(Tensor())


def test_kinds():
    kinds = [load(np.zeros((2, 2, n)), channel_axis=-1) for n in range(1, 6)]
    assert [source.kind for source in kinds] == ["gray", "gray", "rgb", "rgb", "bands"]
    assert [source.has_alpha for source in kinds] == [False, True, False, True, False]
    assert load(np.zeros((7, 8, 3)), channel_axis=None).pixels.shape == (7, 8, 3, 1)
    with pytest.raises(InputError, match="not declared as colour"):
        kinds[-1].srgb()


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_one_frame_of_an_array(rng, axis):
    frames = rng.integers(0, 256, (2, 5, 6, 3), np.uint8)
    picked = ik.read_image(np.moveaxis(frames, -1, axis), channel_axis=axis, frame=1)
    assert np.array_equal(picked, frames[1])


@pytest.mark.parametrize(
    "image", [None, 3, [1, 2], [[1], [1, 2]], np.zeros((0, 4)), np.ones((2, 2), complex), [["a"]]]
)
def test_what_is_no_image_is_refused(image):
    with pytest.raises(InputError):
        load(image)


@pytest.mark.parametrize(
    "option",
    [{"channel_order": "grb"}, {"channel_axis": 3}, {"frame": -1}, {"frame": 1}, {"nodata": "x"}],
)
def test_bad_options(rgb, option):
    with pytest.raises(OptionError, match=next(iter(option))):
        load(rgb, **option)


def test_a_misspelt_option_is_named(rgb):
    with pytest.raises(TypeError, match="colours"):
        load(rgb, colours=3)


def test_overshoot_is_clipped_and_other_ranges_are_explained():
    assert load([[-0.05, 1.1]]).srgb().ravel().tolist() == [0, 1]
    for values in [[0.0, 255.0]], [[-1.0, 1.0]], np.int16([[-1000, 400]]):
        with pytest.raises(InputError, match="range from"):
            load(values).srgb()


def test_what_is_left_out():
    pixels = np.full((1, 6, 4), 0.5)
    pixels[0, 1, 2], pixels[0, 2], pixels[0, 3, 0], pixels[0, 4, 3] = np.nan, -9999, -9999, 0
    source = load(pixels, nodata=-9999, mask=[[1, 1, 1, 1, 1, 0]])
    assert source.valid.ravel().tolist() == [1, 0, 0, 0, 1, 0]
    assert source.visible.ravel().tolist() == [1, 0, 0, 0, 0, 0]


def test_left_out_pixels_do_not_count_for_the_range():
    assert load([[0.5, -9999, np.nan]], nodata=-9999).srgb().ravel().tolist() == [0.5, 0, 0]


def test_a_masked_array_brings_its_mask():
    assert load(np.ma.masked_equal([[1, 7, 3]], 7)).valid.ravel().tolist() == [1, 0, 1]


def test_masks_from_pictures(rng, saved):
    mask = rng.random((4, 6)).repeat(4, 0).repeat(4, 1) > 0.5
    gray = mask * np.uint8(255)
    painted = np.dstack([0 * gray] * 3 + [gray])
    for picture in (
        Image.fromarray(mask),
        saved(gray, "png"),
        saved(np.dstack([0 * gray, gray, 0 * gray]), "bmp"),
        saved(painted, "png"),
        saved(gray, "jpeg"),
    ):
        assert np.array_equal(load(gray, mask=picture).valid[0], mask)


def test_maps_fit_stacks_and_keep_indices(saved, tmp_path):
    layout = load(np.zeros((2, 1, 5)), channel_axis=None).layout
    hints = Image.fromarray(np.uint8([[0, 1, 2, 1, 0]]))
    hints.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    np.save(tmp_path / "hints.npy", [[[0, 1, 2, 1, 0]]] * 2)
    for given_as in hints, saved(hints, "png"), tmp_path / "hints.npy":
        assert load_map(given_as, layout, "labels").tolist() == [[[0, 1, 2, 1, 0]]] * 2
    with pytest.raises(InputError, match=r"weights has shape \(5, 1\)"):
        load_map(np.ones((5, 1)), layout, "weights")


def test_casting_rounds_and_never_wraps():
    assert cast(np.float32([-3, 1.6, 300]), np.uint8).tolist() == [0, 2, 255]
    assert cast(np.float32([3e9]), np.int32) > 0
    assert to_depth(np.float16([1]), np.uint16) == 65535
