"""What each variant of k-means is for, shown on images through the tasks."""

from inspect import signature

import numpy as np
import pytest
import tifffile
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import imgkmeans as ik
from imgkmeans.core.points import from_columns
from imgkmeans.core.registry import ALGORITHMS, INITS
from imgkmeans.errors import OptionError
from imgkmeans.features.encoding import encode_rows
from imgkmeans.integrations.sklearn import KMeans
from imgkmeans.io.tiles.api import open_image
from imgkmeans.segmentation.bands import prepare

COLORS = np.array([[200, 40, 40], [40, 160, 60], [50, 70, 200]])
STRIPES = np.repeat(np.arange(3), 20)[None].repeat(60, 0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def stripes(random):
    return (COLORS[STRIPES] + random.normal(0, 2, (60, 60, 3))).astype(np.uint8)


def recovers(labels, truth=STRIPES):
    return adjusted_rand_score(truth.ravel(), labels.ravel()) > 0.97


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_task_takes_every_algorithm(algorithm, stripes, tmp_path):
    image, options = stripes[..., 1] if algorithm == "exact" else stripes, {"algorithm": algorithm}
    image = COLORS[STRIPES].astype(np.uint8) if algorithm == "modes" else image
    assert recovers(ik.quantize(image, 3, **options).indices)
    np.testing.assert_allclose(ik.extract_palette(image, 3, **options).shares, 1 / 3, atol=0.02)
    labels = ik.segment(image, 3, **options).labels
    assert recovers(labels)
    ik.fit_segmenter(image, 3, **options).save(tmp_path / "model.json")
    np.testing.assert_array_equal(ik.segment(image, model=tmp_path / "model.json").labels, labels)


@pytest.mark.parametrize("algorithm", sorted(set(ALGORITHMS) - {"exact"}))
def test_segment_labels_by_the_rule_that_the_algorithm_fitted(algorithm, random):
    image = 32 * random.integers(8, size=(40, 48, 3), dtype=np.uint8)
    result = ik.segment(image, 4, algorithm=algorithm, smooth=0)
    prepared = prepare(result.model, open_image(image).template)
    expected, _ = result.model.rule.assign(from_columns(encode_rows(prepared, slice(0, 40))))
    assert (result.labels.ravel() == expected + 1).mean() > 0.999


@pytest.mark.parametrize("algorithm", [name for name, entry in ALGORITHMS.items() if entry.start])
def test_a_given_start_does_not_widen_the_centres(algorithm, random):
    points = random.integers(9, size=(200, 3)).astype(np.float32)
    seeded = ik.kmeans(points, 3, algorithm=algorithm)
    started = ik.kmeans(points, 3, algorithm=algorithm, init=points[:3].astype(float))
    assert started.centers.dtype == seeded.centers.dtype


def test_every_algorithms_options_can_be_given():
    own = {option for entry in ALGORITHMS.values() for option in entry.options}
    for function in ik.kmeans, KMeans:
        assert own <= signature(function).parameters.keys()


@pytest.mark.parametrize("init", INITS)
def test_every_task_takes_every_init(init, stripes):
    two = stripes[:, :40]  # from which any start finds its way
    assert recovers(ik.quantize(two, 2, init=init).indices, STRIPES[:, :40])
    assert recovers(ik.segment(two, 2, init=init).labels, STRIPES[:, :40])


@pytest.mark.parametrize("task", [ik.quantize, ik.extract_palette, ik.segment])
def test_exact_refuses_many_colours(task, stripes):
    with pytest.raises(OptionError, match="one dimension"):
        task(stripes, 3, algorithm="exact")


def test_medians_give_a_palette_unmoved_by_salt_and_pepper(photo, random):
    noisy, luck = photo.copy(), random.random(photo.shape[:2])
    noisy[luck < 0.05], noisy[luck > 0.95] = 0, 255

    def shift(algorithm):
        palettes = (ik.extract_palette(image, 4, algorithm=algorithm) for image in (noisy, photo))
        return cdist(*(palette.colors for palette in palettes)).min(1).max()

    assert shift("medians") < 6 < 30 < shift("lloyd")


def test_medoids_give_colours_that_occur(photo):
    present = set(map(tuple, photo.reshape(-1, 3)))
    assert set(map(tuple, ik.extract_palette(photo, 8, algorithm="medoids").colors)) <= present
    assert set(map(tuple, ik.quantize(photo, 16, algorithm="medoids").palette.colors)) <= present


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_modes_find_the_histories_in_a_stack_of_label_maps(dtype, random):
    histories, shape = random.integers(9, size=(3, 16)), (60, 60, 16)
    stack = np.where(random.random(shape) < 0.3, random.integers(9, size=shape), histories[STRIPES])
    found = ik.segment(stack.astype(dtype), 3, algorithm="modes", channel_axis=-1)
    assert adjusted_rand_score(STRIPES.ravel(), found.labels.ravel()) > 0.998
    assert sorted(found.centers.round().tolist()) == sorted(histories.tolist())


def test_spherical_classes_ignore_shading(stripes):
    shaded = (stripes * np.linspace(0.15, 1, 60)[:, None, None]).astype(np.uint8)
    assert recovers(ik.segment(shaded, 3, algorithm="spherical").labels)
    assert not recovers(ik.segment(shaded, 3, space="rgb").labels)


def test_spherical_goes_by_spectral_angle(random):
    cube = random.uniform(100, 900, (3, 9))[STRIPES] * random.uniform(0.1, 2, (60, 60, 1))
    assert recovers(ik.segment(cube, 3, algorithm="spherical", channel_axis=-1).labels)
    assert not recovers(ik.kmeans(cube.reshape(-1, 9), 3).labels)


def test_minkowski_sees_past_noise_bands(random):
    cube = random.integers(256, size=(60, 60, 3), dtype=np.uint8)
    cube[..., 1] = random.normal(50 + 70 * STRIPES, 7)
    assert recovers(ik.segment(cube, 3, space="raw", algorithm="minkowski").labels)
    assert not recovers(ik.kmeans(cube.reshape(-1, 3), 3).labels)


@pytest.mark.parametrize("algorithm", [name for name, entry in ALGORITHMS.items() if entry.soft])
def test_soft_variants_give_membership_maps(algorithm, stripes, tmp_path):
    result = ik.segment(stripes, 3, algorithm=algorithm, smooth=0)
    assert result.memberships.shape == (60, 60, 3)
    np.testing.assert_allclose(result.memberships.sum(-1), 1, rtol=1e-5)
    np.testing.assert_array_equal(result.memberships.argmax(-1) + 1, result.labels)
    for name, read in ("maps.npy", np.load), ("maps.tif", tifffile.imread):
        result.save_memberships(tmp_path / name)
        saved = read(tmp_path / name)
        np.testing.assert_array_equal(
            np.moveaxis(saved, saved.shape.index(3), -1), result.memberships
        )


def test_a_mixture_finds_a_small_class_beside_a_broad_one(random):
    truth = np.zeros((60, 60), int)
    truth[:20, :20] = 1
    means, spreads = np.array([[110], [145]])[truth], np.array([[15], [1.5]])[truth]
    image = random.normal(means, spreads, (60, 60, 3)).astype(np.uint8)
    assert recovers(ik.segment(image, 2, space="raw", algorithm="gmm").labels, truth)
    assert not recovers(ik.kmeans(image.reshape(-1, 3), 2).labels, truth)
