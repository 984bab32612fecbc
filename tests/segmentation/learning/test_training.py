import io
import json
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.segmentation.learning import prediction
from imgkmeans.segmentation.learning.classifier import Prototypes


def textured(seed, shape=(96, 160)):
    """Three upright bands of one mean, which are smooth, grainy and striped; and their hints."""
    rng, (rows, columns) = np.random.default_rng(seed), np.indices(shape)
    truth = rng.permutation([2, 5, 3])[3 * columns // shape[1]]
    image = rng.normal(128, np.where(truth == 5, 30, 3)) + (truth == 3) * 40 * np.sin(rows * 1.3)
    strokes = (rows % 40 == 20) & (abs(columns % (shape[1] / 3) - shape[1] / 6) < shape[1] / 8)
    return image.clip(0, 255).astype("u1"), truth * strokes, truth


def two_sided():
    """A disc that coarse features know roughly, and a bar of its colour that they tell apart."""
    rows, columns = np.indices((120, 180))
    disc = np.hypot(rows - 60, columns - 55) < 37
    image = np.where((disc | (columns > 150))[..., None], [200, 60, 40], [40, 90, 160]).astype("u1")
    share = disc.reshape(10, 12, 15, 12).mean((1, 3))
    return image, np.stack([share, 1 - share], -1), disc


def stored(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def test_likeness_matches_the_formula():
    rng = np.random.default_rng(0)
    offsets, scales, centers = rng.random(7), rng.random(7), rng.random((19, 7))
    rows = rng.random((10, 7), np.float32)
    expected = 1 / (1 + np.square(((rows - offsets) * scales)[:, None] - centers).sum(2))
    np.testing.assert_allclose(
        Prototypes(offsets, scales, centers).similarity(rows), expected, 1e-5
    )


def test_strokes_teach_textures_and_classes_keep_their_numbers():
    images, hints, _ = zip(textured(0), textured(1), strict=True)
    model = ik.fit_segmenter([*images, "never read"], hints=[*hints, None])
    image, _, truth = textured(4)
    result = ik.segment(image, model=model)
    assert (result.labels == truth).mean() > 0.93
    assert result.count == 5
    assert result.thresholds is None
    assert np.isnan(result.centers[:, 0]).tolist() == [True, False, False, True, False]
    assert result.table()["area"][[0, 3]].tolist() == [0, 0]


@pytest.mark.parametrize("options", [{}, {"smooth": 0}, {"min_size": 50}])
def test_hinted_pixels_are_obeyed(options):
    image, hints, truth = textured(0)
    hints[70, 20] = 2 if truth[70, 20] != 2 else 3
    model = ik.fit_segmenter(image, hints=hints, **options)
    labels = ik.segment(image, hints=hints, **options).labels
    np.testing.assert_array_equal(labels[hints > 0], hints[hints > 0])
    np.testing.assert_array_equal(ik.segment(image, hints=hints, model=model).labels, labels)


def test_many_classes_need_no_more_prototypes_and_are_told_apart():
    random, cells = np.random.default_rng(0), 1 + np.arange(255).reshape(15, 17)
    truth = cells.repeat(12, 0).repeat(12, 1)
    image = random.normal(random.uniform(20, 235, (256, 3))[truth], 3).astype("u1")
    model = ik.fit_segmenter(image, hints=truth * (np.indices(truth.shape)[0] % 4 == 1))
    assert len(model.classifier.prototypes.centers) == 255
    assert (ik.segment(image, model=model).labels == truth).mean() > 0.9


def test_thin_lines_survive_smoothing():
    truth = np.ones((90, 120), int)
    truth[10::20], truth[:, 15::30] = 2, 2
    image = np.random.default_rng(0).normal(np.where(truth == 2, 60, 200), 8)
    hints = np.zeros_like(truth)
    hints[8:13, 20:100] = truth[8:13, 20:100]
    assert (ik.segment(image, hints=hints).labels == truth).mean() > 0.995


def test_bands_in_any_units_and_volumes():
    rng = np.random.default_rng(0)
    truth = 1 + (np.linalg.norm(np.indices((24, 40, 40)).T - [12, 20, 20], axis=-1).T < 13)
    hints = np.zeros_like(truth)
    hints[12, 20], hints[12, :, 20] = truth[12, 20], truth[12, :, 20]
    volume = rng.normal(truth * 1e-4 + 5, 5e-5)
    assert (ik.segment(volume, hints=hints, channel_axis=None).labels == truth).mean() > 0.95
    bands = rng.normal(0, 1, (40, 40, 7)) * 10.0 ** np.arange(7)
    bands[..., 0] += 4 * truth[12]
    assert (ik.segment(bands, hints=hints[12], channel_axis=-1).labels == truth[12]).mean() > 0.9
    with pytest.raises(InputError, match="own size"):
        ik.segment(volume, hints=hints[12], channel_axis=None)


def test_left_out_pixels_affect_nothing():
    image, hints, _ = textured(0)
    mask = np.ones(image.shape, bool)
    mask[10:50, 30:70] = False
    labels = ik.segment(image / 255, hints=hints, mask=mask).labels
    np.testing.assert_array_equal(labels > 0, mask)
    gaps = np.where(mask, image / 255, np.nan)
    np.testing.assert_array_equal(ik.segment(gaps, hints=hints).labels, labels)


def test_a_class_whose_strokes_are_all_masked_is_empty():
    image, hints, truth = textured(0)
    colors = np.zeros((6, 3), "u1")
    colors[[2, 3, 5]] = (200, 0, 0), (0, 220, 0), (250, 250, 0)
    for strokes, numbers in (hints, [2, 3, 5]), (colors[hints], [1, 2, 3]):
        for hidden, number in zip([2, 3, 5], numbers, strict=True):
            result = ik.segment(image, hints=strokes, mask=truth != hidden)
            assert result.count == numbers[-1]
            assert set(np.unique(result.labels)) == {0, *numbers} - {number}
    with pytest.raises(InputError, match="all classes but one lie on pixels that are masked"):
        ik.segment(image, hints=hints, mask=truth == 2)


def test_pictures_at_other_depths_share_a_model():
    (first, one, _), (second, other, _) = textured(0), textured(1)
    plain = ik.fit_segmenter([first, second], hints=[one, other])
    mixed = ik.fit_segmenter([first, second.astype("u2") * 257], hints=[one, other])
    np.testing.assert_allclose(mixed.centers, plain.centers)
    labels = ik.segment(first, model=plain).labels
    assert (ik.segment(first / 255, model=mixed).labels == labels).mean() > 0.995


def test_tiles_pieces_and_threads_change_nothing(monkeypatch):
    image, hints, _ = textured(0, (70, 900))
    expected, model = ik.segment(image, hints=hints).labels, ik.fit_segmenter(image, hints=hints)
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 256)
    monkeypatch.setattr(prediction, "_CHUNK_VALUES", 1)
    monkeypatch.setenv("IMGKMEANS_THREADS", "3")
    lazy = da.from_array(image, 100)
    assert stored(ik.fit_segmenter(lazy, hints=hints)) == stored(model)
    labels = ik.segment(lazy, hints=hints).labels
    assert isinstance(labels, da.Array)
    np.testing.assert_array_equal(labels, expected)


def test_memory_does_not_grow_with_the_images():
    image, _, truth = textured(0)

    def peak(count):
        tracemalloc.start()
        ik.fit_segmenter([image] * count, hints=[truth] * count)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1)
    assert peak(24) < 1.5 * peak(3)


def test_features_decide_and_colour_places_the_borders():
    image, features, disc = two_sided()
    labels = ik.segment(image, 2, features=features).labels
    np.testing.assert_array_equal(labels == labels[60, 55], disc)
    lengths = np.random.default_rng(0).uniform(1e-3, 1e3, (10, 15, 1))
    np.testing.assert_array_equal(ik.segment(image, 2, features=features * lengths).labels, labels)
    np.testing.assert_array_equal(
        ik.transforms.Segment(2, features=lambda _: features)(image), labels
    )
    rough = ik.segment(image, 2, features=features, smooth=0).labels
    assert 0.95 < (rough == labels).mean() < 1


@pytest.mark.parametrize("cells", [(2, 2), (40, 60), (97, 131)])
def test_features_come_at_any_resolution(cells):
    features = np.eye(2)[(np.indices(cells)[1] >= cells[1] / 2).astype(int)]
    labels = ik.segment(np.zeros((40, 60)), 2, features=features).labels
    assert (labels[:, :29] == labels[0, 0]).all()
    assert (labels[:, 31:] == 3 - labels[0, 0]).all()


def test_features_with_hints_in_regions_and_in_volumes():
    image, features, disc = two_sided()
    hints = np.zeros(disc.shape, int)
    hints[60, 30:80], hints[5], hints[:, 165] = 4, 1, 1
    labels = ik.segment(image, hints=hints, features=features).labels
    assert ((labels == 4) == disc).mean() > 0.995
    grain = np.random.default_rng(0).normal(128, 5, disc.shape)
    found = ik.regions(grain, 2, features=features).labels
    assert ((found == found[60, 55]) == disc).mean() > 0.95
    stack = ik.segment(np.stack([image] * 4), 2, features=np.stack([features] * 2)).labels
    assert ((stack == stack[0, 60, 55]) == disc).mean() > 0.9998


@pytest.mark.parametrize("hinted", [False, True])
def test_a_stored_model_needs_its_features_again(hinted):
    image, features, disc = two_sided()
    model = ik.fit_segmenter([image], features=[features], hints=[disc + 2] if hinted else None)
    loaded = ik.Segmenter.load(io.BytesIO(stored(model)))
    assert json.loads(stored(model), parse_constant=pytest.fail)["version"] == 2
    assert stored(loaded) == stored(pickle.loads(pickle.dumps(model)))
    first, second = (ik.segment(image, model=m, features=features).labels for m in (model, loaded))
    np.testing.assert_array_equal(first, second)
    with pytest.raises(OptionError, match="pass features again"):
        ik.segment(image, model=loaded)
    with pytest.raises(OptionError, match="features='own', not 'semantic'"):
        ik.segment(image, model=loaded, features="semantic")
    with pytest.raises(InputError, match="4 dimensions"):
        ik.segment(image, model=loaded, features=np.tile(features, 2))


def test_the_first_version_still_opens(photo):
    model = ik.fit_segmenter(photo, 3)
    fields = json.loads(stored(model)) | {"version": 1}
    del fields["settings"]["features"]
    assert stored(ik.Segmenter.load(io.BytesIO(json.dumps(fields).encode()))) == stored(model)


@pytest.mark.parametrize(
    "change",
    [
        {"numbers": [2, 3, 6]},
        {"biases": [0]},
        {"prototypes": None},
        {"prototype_weights": [[1, 2, 3]]},
        {"vector_weights": [[1, 2, 3]]},
        {"prototypes": {"offsets": [0], "scales": [1], "centers": [[0]]}},
    ],
)
def test_a_damaged_classifier_is_refused(change):
    image, hints, _ = textured(0)
    fields = json.loads(stored(ik.fit_segmenter(image, hints=hints)))
    fields["classifier"] |= change
    with pytest.raises(InputError, match="damaged"):
        ik.Segmenter.load(io.BytesIO(json.dumps(fields).encode()))


def test_wrong_hints_and_features_are_explained():
    image, hints, _ = textured(0)
    for options, message in [
        ({"hints": hints, "classes": 5}, "leave classes out"),
        ({"hints": hints, "texture": 1}, "texture does not go with hints"),
        ({"hints": hints * 0}, "no pixel to learn from"),
        ({"hints": hints == 2}, "only one class"),
        ({"hints": hints, "model": ik.fit_segmenter(image, 3)}, "none of the model's classes"),
        ({"features": "semantic", "classes": 256}, "255"),
        ({"features": "dino"}, "semantic"),
        ({"features": "semantic", "algorithm": "gmm"}, "does not go with features"),
        ({"features": np.ones((4, 4))}, "rows, columns, dimensions"),
        ({"features": np.ones((4, 4, 1))}, "one dimension"),
        ({"features": np.full((4, 4, 2), np.nan)}, "all zero or not finite"),
    ]:
        with pytest.raises(ik.Error, match=message):
            ik.segment(image, **options)
    for count in 1, 3:
        with pytest.raises(InputError, match="differ in number"):
            ik.fit_segmenter([image] * 2, hints=[hints] * count)


@pytest.mark.usefixtures("semantic_extra")
def test_semantic_classes_are_things_whatever_the_light(examples):
    cat, cup = (
        ik.read_image(examples / name)[:300, :450] for name in ("chelsea.png", "coffee.png")
    )
    model = ik.Segmenter.load(
        io.BytesIO(stored(ik.fit_segmenter([cat, cup], 2, features="semantic")))
    )
    labels = ik.segment(np.hstack([cup, cat // 2]), model=model).labels
    of_cat = ik.segment(cat, model=model).labels[150, 225]
    assert (labels[:, 450:800] == of_cat).mean() > 0.99
    assert (labels[:, :450] != of_cat).mean() > 0.99
    assert 1 < ik.regions(cup, features="semantic").count < 30
