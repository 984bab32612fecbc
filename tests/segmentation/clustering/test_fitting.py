"""Classes that plain k-means on a plain sample would miss."""

from functools import reduce

import dask.array as da
import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.core.points import from_rows
from imgkmeans.core.rule import Clusters, Rule
from imgkmeans.io.reading import load
from imgkmeans.io.tiles.api import open_image
from imgkmeans.io.tiles.image import Tile, Tiling
from imgkmeans.segmentation.clustering import rare_classes
from imgkmeans.segmentation.clustering.summary import merge, summarize, summarize_image
from imgkmeans.segmentation.options import SegmentSettings


def stepped_band(bands, widths, seed=0):
    truth = np.tile(np.repeat(np.arange(len(widths)), widths), (100, 1))
    image = np.random.default_rng(seed).normal(1000, 30, (*truth.shape, bands))
    image[..., seed % bands] += 2700 * truth
    return image, truth + 1


def frame_with_square(noise=0, shading=0, seed=0, color=(255, 0, 0), shape=(720, 1280)):
    random = np.random.default_rng(seed)
    image = random.standard_normal((*shape, len(color)), np.float32) * noise + 4 * noise
    image += np.linspace(0, shading, shape[1])[:, None]
    top, left = random.integers(0, min(shape) - 14, 2)
    square = np.zeros(shape, bool)
    square[top : top + 14, left : left + 14] = True
    image[square] += color - image[square].mean(0)
    return image.clip(0, 255).astype("u1"), square


def is_a_class(labels, square):
    return np.array_equal(labels == np.median(labels[square]), square)


@pytest.mark.parametrize("bands", [2, 8, 30])
@pytest.mark.parametrize("widths", [(100, 100), (197, 3), (20, 150, 30), (25,) * 8, (5, 9, 90, 40)])
def test_steps_in_one_band_beat_noise_in_the_others(bands, widths):
    for seed in range(3):
        image, truth = stepped_band(bands, widths, seed)
        result = ik.segment(image, len(widths), channel_axis=-1, space="raw")
        assert np.array_equal(result.labels, truth)


def test_steps_in_one_band_are_counted():
    image, truth = stepped_band(8, (50, 120, 30))
    assert ik.choose_k(image, channel_axis=-1).k == 3
    assert np.array_equal(ik.segment(image, "auto", channel_axis=-1).labels, truth)


@pytest.mark.parametrize("share", [0.5, 0.05])
def test_standardised_points_are_split_at_their_gap(share):
    for seed in range(10):
        random = np.random.default_rng(seed)
        rows, truth = random.normal(size=(4000, 16)), random.random(4000) < share
        rows[:, seed] += 90 * truth
        labels = ik.kmeans((rows - rows.mean(0)) / rows.std(0), 2).labels
        assert is_a_class(labels, truth)
        labels = ik.segment(rows.reshape(40, 100, 16), 2, channel_axis=-1).labels
        assert is_a_class(labels.ravel(), truth)


@pytest.mark.parametrize(("noise", "shading"), [(0, 0), (5, 0), (0, 200), (4, 100)])
@pytest.mark.parametrize("classes", [2, 4, "auto"])
def test_a_small_square_gets_a_class(noise, shading, classes):
    for seed in range(3):
        image, square = frame_with_square(noise, shading, seed)
        assert is_a_class(ik.segment(image, classes).labels, square)


@pytest.mark.parametrize("options", [{"space": "lab"}, {"space": "raw"}, {"spatial": 0.3}])
def test_a_small_square_gets_a_class_under_other_options(options):
    image, square = frame_with_square(4, 40)
    assert is_a_class(ik.segment(image, 2, **options).labels, square)


def test_a_small_square_in_one_of_many_bands():
    image, square = frame_with_square(2, color=(8, 8, 8, 8, 200, 8), shape=(600, 700))
    assert is_a_class(ik.segment(image, 2, channel_axis=-1).labels, square)


@pytest.mark.parametrize("dimensions", [1, 3, 10])
def test_whitening_inverts_the_covariance_within_classes(dimensions):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(300, dimensions)) @ random.normal(size=(dimensions,) * 2)).astype(
        "f4"
    )
    points = from_rows(rows, random.uniform(1, 5, 300))
    clusters = Clusters.of(points, Rule(rows[:2]))
    system, chosen = np.zeros((dimensions, 2 * dimensions)), np.arange(300)
    is_large = rare_classes._are_large(clusters)
    rare_classes._invert_covariance(
        points, points.dimensions, clusters, is_large, chosen, np.inf, system
    )
    offsets, weights = rows - rows[clusters.labels], points.weights[:300]
    covariance = (offsets.T * weights) @ offsets / weights.sum()
    covariance += np.eye(dimensions) * 0.01 * covariance.diagonal().max()
    expected = np.linalg.inv(np.linalg.cholesky(covariance))
    np.testing.assert_allclose(system[:, dimensions:], expected, atol=1e-4)


def test_a_small_square_is_counted():
    assert ik.choose_k(frame_with_square(3)[0]).k == 2


def test_a_small_square_takes_no_class_from_clear_ones():
    image, square = frame_with_square(3)
    image[:, 1000:] += 150
    labels = ik.segment(image, 2).labels
    assert (labels[:, 1000:] == 2).all()
    assert (labels[:, :1000][~square[:, :1000]] == 1).all()
    assert is_a_class(ik.segment(image, 3).labels, square)


def test_hot_pixels_get_no_class():
    image = frame_with_square(2, 100, color=(50, 50, 50))[0]
    image[::44, ::52] = 255, 0, 0
    assert ik.segment(image, 2).table()["fraction"].min() > 0.4


def test_a_model_keeps_a_square_that_one_of_many_images_has():
    image, square = frame_with_square(3, shape=(400, 500))
    empty = np.where(square[..., None], image[0, 0], image)
    model = ik.fit_segmenter([empty] * 5 + [image] + [empty] * 60, 2)
    assert is_a_class(ik.segment(image, model=model).labels, square)


def test_chunks_find_the_square_too():
    image, square = frame_with_square(3)
    assert is_a_class(ik.segment(da.from_array(image, (256, 256, 3)), 2).labels.compute(), square)


@pytest.mark.parametrize("color", [(255, 0, 0), (0, 0, 0, 0, 255)])
def test_strata_of_tiles_merge_into_those_of_the_whole(color):
    image = frame_with_square(2, 90, color=color, shape=(530, 610))[0] * 0.37 - 11
    image[:260, :300] = np.nan
    settings = SegmentSettings(2, spatial=0.2)
    places = Tiling(([0, 1], [0, 256, 512, 530], [0, 256, 512, 610]), (0,) * 3).places()
    tiles = [Tile(load(image[place.read[1:]], channel_axis=-1), place) for place in places]
    parts = [summarize(tile, settings) for tile in tiles]
    whole = summarize_image(open_image(image, channel_axis=-1), settings)
    for ordered in parts, parts[::-1]:
        np.testing.assert_equal(reduce(merge, ordered).strata, whole.strata)


@pytest.mark.parametrize(
    "option", [{"classes": 5}, {"space": "auto"}, {"spatial": 0}, {"smooth": "auto"}]
)
def test_a_model_refuses_a_default_that_is_not_its_own(option):
    image = np.random.default_rng(0).integers(0, 255, (40, 40, 3), "u1")
    own = {"classes": 4, "space": "lab", "spatial": 0.5, "smooth": 0}
    model = ik.fit_segmenter(image, **own)
    assert ik.segment(image, model=model, **own).count == 4
    for each in image, da.from_array(image):
        with pytest.raises(ik.Error, match=f"fitted with {next(iter(option))}="):
            ik.segment(each, model=model, **option)
    with pytest.raises(ik.Error, match="fitted with"):
        ik.transforms.Segment(model=model, **option)(image)


def test_noise_is_judged_in_every_column():
    image = np.random.default_rng(0).integers(100, 156, (120, 128, 3), "u1")
    image[:, 1::8] = image[:, ::8]  # a stride of 8 would see only these pairs, and no noise
    luma, *chroma = ik.fit_segmenter(image, 2).encoding.coloring.weights
    assert max(chroma) < luma


def test_a_small_image_keeps_its_rarest_colour_and_its_small_objects():
    for seed in range(10):
        random = np.random.default_rng(seed)
        flat = np.zeros((100, 100, 3), np.uint8)
        flat[:50], flat[*random.integers(100, size=2)] = 200, (0, 0, 40)
        assert ik.segment(flat, 3, smooth=0).count == 3

        noisy = random.normal((120, 130, 110), 4, (224, 224, 3)).astype(np.uint8)
        top, left = random.integers(200, size=2)
        noisy[top : top + 8, left : left + 8] = 230, 30, 30
        labels = ik.segment(noisy, 2).labels
        assert np.count_nonzero(labels == labels[top + 4, left + 4]) < 100
