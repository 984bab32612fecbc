import io
import json
import pickle
from functools import reduce

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.io.reading import load
from imgkmeans.io.tiles.api import open_image
from imgkmeans.io.tiles.image import Tile, Tiling
from imgkmeans.segmentation.assignment import assign, assign_halo
from imgkmeans.segmentation.clustering.fitting import fit
from imgkmeans.segmentation.clustering.summary import (
    merge,
    summarize,
    summarize_image,
    summary_halo,
)
from imgkmeans.segmentation.options import SegmentSettings


def stored(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def tiles(image, mask, side, halo):
    edges = [0, 1], *([*range(0, length, side), length] for length in mask.shape)
    for place in Tiling(edges, (halo,) * 3).places():
        yield Tile(load(image[place.read[1:]], mask=mask[place.read[1:]]), place)


@pytest.mark.parametrize(
    ("channels", "options"),
    [(slice(3), {}), (slice(3), {"spatial": 0.4}), (1, {}), (1, {"texture": 1.0})],
)
def test_tiles_give_the_whole_images_model_and_labels(photo, channels, options):
    image = np.tile(photo, (2, 2, 1))[:-5, :-3, channels]
    mask = np.random.default_rng(0).random(image.shape[:2]) > 0.1
    mask[:130, :140] = False
    settings, whole = SegmentSettings(4, **options), (1, *mask.shape)
    parts = [summarize(tile, settings) for tile in tiles(image, mask, 128, summary_halo(settings))]
    model = fit(reduce(merge, parts[::-1]), settings)
    assert stored(model) == stored(ik.fit_segmenter(image, 4, mask=mask, **options))
    expected = ik.segment(image, 4, mask=mask, **options).labels
    for tile in tiles(image, mask, 128, assign_halo(model, whole)[1]):
        assert np.array_equal(assign(model, tile)[0], expected[tile.place.own[1:]])


@pytest.mark.parametrize("options", [{}, {"space": "intensity"}, {"spatial": 0.3, "min_size": 30}])
def test_a_model_survives_json_and_pickle(photo, tmp_path, options):
    expected = ik.segment(photo, 4, **options)
    model = ik.fit_segmenter([photo], 4, **options)
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2
    for copy in model, tmp_path / "model.json", pickle.loads(pickle.dumps(model)):
        result = ik.segment(photo, model=copy)
        assert np.array_equal(result.labels, expected.labels)
        assert np.array_equal(result.centers, expected.centers)


@pytest.mark.parametrize("space", ["auto", "oklab", "raw", "intensity"])
def test_a_brighter_image_comes_out_brighter(photo, space):
    gray = np.repeat(photo[..., 1:2] // 3, 3, -1)
    model = ik.fit_segmenter(gray, 4, space=space)
    assert (ik.segment(gray + 100, model=model).labels == 4).all()


def test_a_class_keeps_its_number_in_an_image_that_lacks_others():
    images = [np.full((6, 6), level, "u1") for level in (200, 10, 90)]
    model = ik.fit_segmenter(iter(images), 3)
    assert [ik.segment(image, model=model).labels[0, 0] for image in images] == [3, 1, 2]
    assert ik.segment(images[2], model=model).table()["area"].tolist() == [0, 36, 0]


def test_many_images_are_sampled_at_different_places():
    summaries = [
        summarize_image(open_image(np.zeros((400, 400, 3), "u1")), SegmentSettings(), n)
        for n in range(9)
    ]
    order = reduce(merge, summaries).sample.positions
    assert len(order) <= 128_000
    assert len(np.unique(order)) > len(order) / 2


def test_one_picture_at_any_depth_is_the_same_picture(photo):
    gray = photo[..., 1]
    depths = gray, gray * np.uint16(257), gray / 255
    expected = ik.segment(gray, 3)
    for images in [gray], depths, depths[::-1]:
        model = ik.fit_segmenter(images, 3)
        for image in depths:
            assert np.array_equal(ik.segment(image, model=model).labels, expected.labels)
        assert ik.segment(gray, model=model).thresholds == pytest.approx(expected.thresholds)


def test_measurements_keep_their_units_in_another_dtype(photo):
    scan = photo[..., 1].astype("i2") * 8 - 1024
    model = ik.fit_segmenter([scan, scan.astype(float)], 3)
    assert np.array_equal(ik.segment(scan * 1.0, model=model).labels, ik.segment(scan, 3).labels)


def test_grey_and_colour_share_a_model(photo):
    gray = photo[..., 1]
    model = ik.fit_segmenter([gray, photo, gray], 4)
    as_color = ik.segment(np.dstack([gray] * 3), model=model)
    assert np.array_equal(ik.segment(gray, model=model).labels, as_color.labels)


def test_a_fit_reports_its_steps_and_its_error(photo):
    small = photo[:40, :50]
    model = ik.fit_segmenter(small, 3, space="rgb")
    errors = np.square(small[..., None, :] - model.centers).sum(-1).min(-1)
    assert model.inertia == pytest.approx(errors.mean() / small.var((0, 1)).sum(), rel=1e-3)
    assert 1 < model.iterations <= 41
    assert ik.fit_segmenter(small[..., 0], 3).iterations is None
    assert ik.segment(small, 2, names=["dark", "light"]).names == ("dark", "light")


def test_the_model_keeps_nodata():
    image = np.array([[0, 5, 9]], "u1")
    model = ik.Segmenter.load(io.BytesIO(stored(ik.fit_segmenter(image, 2, nodata=0))))
    assert ik.segment(image, model=model).labels.tolist() == [[0, 1, 2]]


def test_images_and_options_that_do_not_fit_are_refused(photo):
    model, six = ik.fit_segmenter(photo, 3, spatial=0.3), np.dstack([photo, photo])
    with pytest.raises(OptionError, match="fitted with classes=3, not 4"):
        ik.segment(photo, 4, model=model)
    with pytest.raises(InputError, match="fitted on 3 bands"):
        ik.segment(six, model=model, channel_axis=-1)
    with pytest.raises(InputError, match="positions along 2 axes"):
        ik.segment(np.stack([photo, photo]), model=model)
    with pytest.raises(InputError, match="has 6 bands"):
        ik.fit_segmenter([photo, six], channel_axis=-1)
    with pytest.raises(InputError, match="no images"):
        ik.fit_segmenter([])
    with pytest.raises(InputError, match="Every pixel"):
        ik.fit_segmenter(np.full((3, 3), np.nan))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3"),
        ({"format": "palette"}, "not a segmenter"),
        ({"centers": [[1, 2]]}, "damaged"),
        ({"rule": {"rule": "nearest", "centers": [[0], [1], [2]]}}, "damaged"),
        ({"encoding": None}, "damaged"),
        ({"scatter": 0}, "damaged"),
    ],
)
def test_a_wrong_file_is_refused(photo, change, message):
    text = json.dumps(json.loads(stored(ik.fit_segmenter(photo, 3))) | change)
    with pytest.raises(InputError, match=message):
        ik.Segmenter.load(io.BytesIO(text.encode()))


def test_a_pickle_or_a_missing_file_is_no_model(tmp_path):
    with pytest.raises(InputError, match="not a segmenter"):
        ik.Segmenter.load(io.BytesIO(pickle.dumps({})))
    with pytest.raises(FileNotFoundError, match="check the path"):
        ik.Segmenter.load(tmp_path / "absent.json")


def test_nodata_is_checked_before_a_model_keeps_it():
    with pytest.raises(ik.Error, match="nodata must be a number"):
        ik.fit_segmenter([[0, 9]], 2, nodata="none")
