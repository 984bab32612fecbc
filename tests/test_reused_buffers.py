from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageSequence

import imgkmeans as ik
from imgkmeans.io.reading import load
from imgkmeans.io.source import Snapshot

FRAMES = np.random.default_rng(0).integers(0, 256, (8, 6, 6, 3), np.uint8).repeat(4, 1).repeat(4, 2)
ANSWERS = {
    "error": (ik.quantize, {"colors": 4}, lambda result: result.error().psnr),
    "preview": (ik.quantize, {"colors": 4}, lambda result: result.preview()),
    "means": (ik.superpixels, {"count": 4}, lambda result: result.centers),
    "memberships": (ik.segment, {"algorithm": "fuzzy"}, lambda result: result.memberships),
    "cutout": (ik.foreground, {}, lambda result: result.inverted().cutout()),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_result_answers_for_its_own_picture_or_not_at_all(name, monkeypatch):
    task, options, answer = ANSWERS[name]
    expected, buffer = answer(task(FRAMES[0], **options)), FRAMES[0].copy()
    view = buffer.view()
    view.flags.writeable = False
    copied = task(view, **options)
    monkeypatch.setattr("imgkmeans.io.source.MOST_COPIED", 0)
    np.testing.assert_array_equal(answer(task(buffer, **options)), expected)
    checked = task(buffer, **options)
    buffer[5, 7, 1] ^= 1
    with pytest.raises(ik.Error, match="has changed"):
        answer(checked)
    buffer[:] = FRAMES[1]
    np.testing.assert_array_equal(answer(copied), expected)


def test_pixels_that_are_ours_are_not_copied():
    for source in load(Image.fromarray(FRAMES[0])), load(FRAMES[0], channel_order="bgr"):
        assert Snapshot(source).checked() is source


def arrays():
    buffer = np.empty_like(FRAMES[0])
    for frame in FRAMES:
        buffer[:] = frame
        yield buffer


def files():
    file = BytesIO()
    for frame in FRAMES:
        file.seek(0)
        Image.fromarray(frame).save(file, "bmp")
        yield file


def animation(file):
    first, *others = map(Image.fromarray, FRAMES)
    first.save(file, "gif", save_all=True, append_images=others)
    return file


def pillow_loop():
    yield from ImageSequence.Iterator(Image.open(animation(BytesIO())))


def tensors():
    return map(pytest.importorskip("torch").from_numpy, arrays())


@pytest.mark.parametrize("video", [arrays, files, pillow_loop, tensors])
def test_many_images_may_share_one_buffer(video):
    np.testing.assert_array_equal(list(ik.batch.map(ik.read_image, video())), FRAMES)
    assert ik.extract_palette(video()) == ik.extract_palette(list(FRAMES))
    fitted, expected = ik.fit_segmenter(video()), ik.fit_segmenter(list(FRAMES))
    np.testing.assert_array_equal(fitted.centers, expected.centers)


def test_a_buffer_may_come_with_its_number():
    pairs = list(ik.batch.map(lambda pair: pair, enumerate(arrays())))
    np.testing.assert_array_equal([frame for _, frame in pairs], FRAMES)


def test_animations_that_are_not_moved_on_stay_whole(tmp_path):
    def opened():
        for name in "ab":
            with Image.open(animation(tmp_path / name)) as image:
                yield image

    np.testing.assert_array_equal(list(ik.batch.map(ik.read_image, opened())), [FRAMES] * 2)


def test_an_image_that_cannot_be_copied_is_one_error():
    data = next(files()).getvalue()
    images = (Image.open(BytesIO(part)) for part in (data[:200], data))
    broken, whole = ik.batch.map(ik.read_image, images, errors="return")
    assert isinstance(broken, ik.Error)
    np.testing.assert_array_equal(whole, FRAMES[0])


def test_a_clustering_keeps_nothing_of_its_arguments():
    points, start = FRAMES[0].reshape(-1, 3) / 255, np.eye(3)
    result = ik.kmeans(points, 3, init=start, algorithm="fuzzy")
    centers, memberships = result.centers.copy(), result.memberships.copy()
    points[:], start[:] = 0, 0
    np.testing.assert_array_equal(result.centers, centers)
    np.testing.assert_array_equal(result.memberships, memberships)
