import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

import imgkmeans as ik
from imgkmeans.transforms import Foreground, Quantize, Regions, Segment, Superpixels

CASES = [
    (Quantize(4), lambda image: ik.quantize(image, 4).to_array()),
    (Quantize(palette="red blue"), lambda image: ik.quantize(image, palette="red blue").to_array()),
    (Segment(3), lambda image: ik.segment(image, 3).labels),
    (Segment(3, output="colors"), lambda image: ik.segment(image, 3).to_array()),
    (Superpixels(30), lambda image: ik.superpixels(image, 30).labels),
    (Regions(4, output="colors"), lambda image: ik.regions(image, 4).to_array()),
    (Foreground(), lambda image: ik.foreground(image).mask),
]


@pytest.mark.parametrize(("transform", "task"), CASES)
def test_arrays_and_pillow_images_come_back_as_such(photo, transform, task):
    transform, expected = pickle.loads(pickle.dumps(transform)), task(photo)
    assert_array_equal(transform(photo), expected, strict=True)
    image = transform(Image.fromarray(photo))
    assert isinstance(image, Image.Image)
    assert_array_equal(image, expected)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
def test_a_pillow_image_keeps_its_mode(photo, mode):
    image = Image.fromarray(photo).convert("L").convert(mode)
    assert Quantize(4)(image).mode == mode


def test_the_layout_is_kept(photo):
    planar = np.moveaxis(photo, -1, 0) / np.float32(255)
    result = Quantize(4, channel_axis=0)(planar)
    assert (result.shape, result.dtype) == (planar.shape, planar.dtype)


@pytest.mark.parametrize(("transform", "task"), CASES)
def test_targets_are_passed_on_and_keywords_ignored(photo, transform, task):
    photo, boxes = photo[:60, :80], {"boxes": [1, 2]}
    image, target, label = transform(photo, boxes, 7)
    assert (target, label) == (boxes, 7)
    sample = transform({"image": photo} | boxes)
    assert list(sample) == ["image", "boxes"]
    for result in image, sample["image"], transform(photo, shape=photo.shape):
        assert_array_equal(result, task(photo))


@pytest.mark.parametrize("transform", [Quantize(4, size=20), Foreground(size=20)])
def test_a_size_that_would_part_an_image_from_its_boxes_is_refused(photo, transform):
    with pytest.raises(ik.OptionError, match="boxes"):
        transform(photo, {"boxes": [1, 2]})


@pytest.mark.parametrize(
    "options", [{"quality": 70}, {"dither": True}, {"size": 30}, {"nodata": 0}]
)
def test_quantize_gives_what_the_function_gives(photo, options):
    photo = np.pad(photo[:60, :80], [(2, 2), (2, 2), (0, 0)])
    expected = ik.quantize(photo, 8, **options).to_array()
    assert_array_equal(Quantize(8, **options)(photo), expected, strict=True)


def test_a_model_file_is_read_once(photo, tmp_path):
    ik.fit_segmenter(photo, 3).save(path := tmp_path / "model.json")
    transform = Segment(model=path)
    path.unlink()
    assert transform(photo).max() == 3


@pytest.mark.parametrize(
    ("transform", "options", "cause"),
    [
        (Quantize, {"colours": 4}, "no option colours"),
        (Quantize, {"colors": 0}, "colors"),
        (Quantize, {"dither": "dots"}, "dither"),
        (Quantize, {"algorithm": "guess"}, "algorithm"),
        (Quantize, {"keep": "blurple"}, "blurple"),
        (Quantize, {"channel_order": "grb"}, "channel_order"),
        (Segment, {"space": "xyz"}, "space"),
        (Segment, {"algorithm": "guess"}, "algorithm"),
        (Segment, {"output": "masks"}, "output"),
        (Superpixels, {"count": None}, "count"),
        (Superpixels, {"compactness": -1}, "compactness"),
        (Regions, {"count": 0}, "count"),
        (Foreground, {"scene": "street"}, "scene"),
        (Segment, {"classes": 4, "hints": [[1, 2]]}, "leave classes out"),
        (Segment, {"model": 3}, "give its file"),
    ],
)
def test_a_wrong_option_is_refused_when_the_transform_is_made(transform, options, cause):
    with pytest.raises(ik.Error, match=cause):
        transform(**options)


def test_a_transform_shows_how_it_was_made():
    assert repr(Segment(4, smooth=0, output="colors")) == "Segment(4, smooth=0, output='colors')"


def test_a_positional_option_is_checked_too():
    with pytest.raises(ik.Error, match="classes"):
        Segment(0)


def test_an_option_that_contradicts_the_model_is_refused_at_once(photo):
    with pytest.raises(ik.Error, match="fitted with"):
        Segment(4, model=ik.fit_segmenter(photo, 3))


def test_a_pillow_image_is_not_turned_by_its_exif(photo):
    image, exif = Image.fromarray(photo), Image.Exif()
    exif[274] = 6
    image.info["exif"] = exif.tobytes()
    assert_array_equal(Segment(3)(image), ik.segment(photo, 3).labels)
    assert Quantize(4)(image).getexif()[274] == image.getexif()[274] == 6


def test_each_frame_of_a_pillow_loop_is_taken_alone(tmp_path):
    frames = [Image.new("RGB", (5, 4), color) for color in ("red", "lime", "blue")]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    with Image.open(tmp_path / "a.gif") as image:
        assert_array_equal(Quantize(4, frame=2)(image), frames[2])
        for frame, expected in zip(ImageSequence.Iterator(image), frames, strict=True):
            assert_array_equal(Quantize(4)(frame), expected)
