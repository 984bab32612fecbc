import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from scipy.stats import norm
from sklearn.datasets import make_blobs
from sklearn.metrics import silhouette_score

import imgkmeans as ik
from imgkmeans.core.choosing.criteria import non_normality, silhouettes
from imgkmeans.core.points import from_rows
from imgkmeans.core.registry import CRITERIA
from imgkmeans.core.rule import Clusters, Rule
from imgkmeans.errors import InputError, OptionError

each_method = pytest.mark.parametrize("method", CRITERIA)


@pytest.fixture(scope="module")
def blobs():
    rows = make_blobs(700, 3, centers=7, cluster_std=0.4, center_box=(-20, 20), random_state=3)[0]
    return rows.astype(np.float32)


def graphic(softening):
    image = Image.new("RGB", (600, 400), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((30, 30, 290, 290), "#d62828")
    draw.rectangle((330, 40, 560, 170), "#1d3557")
    draw.polygon([(300, 380), (440, 200), (580, 380)], "#fcbf49")
    draw.ellipse((40, 300, 120, 380), "#2a9d8f")
    image = image.resize((300, 200), Image.Resampling.LANCZOS)
    if softening == "jpeg":
        image.save(file := io.BytesIO(), "jpeg", quality=85)
        return Image.open(file).convert("RGB")
    return image.filter(ImageFilter.GaussianBlur(softening))


@each_method
def test_seven_clear_clusters(method, blobs):
    choice = ik.choose_k(blobs, range(2, 13), method=method)
    assert list(choice.scores) == list(range(2, 13))
    assert choice.k == 7 or (method == "xmeans-aic" and choice.k > 7)  # the AIC is lenient


@pytest.mark.parametrize("method", ["xmeans", "gmeans"])
def test_one_gaussian_is_one_cluster(method):
    rows = np.random.default_rng(0).standard_normal((20_000, 3), np.float32)
    assert ik.choose_k(rows, range(1, 5), method=method).k == 1


@pytest.mark.parametrize("added", [np.ones_like, np.copy])
def test_xmeans_is_not_misled_by_constant_or_repeated_columns(added, blobs):
    assert ik.choose_k(np.hstack([blobs, added(blobs)]), range(2, 13), method="xmeans").k == 7


def test_a_lone_huge_score_can_be_plotted(blobs):
    assert ik.choose_k(blobs * 1e9, [1], method="elbow").plot().shape == (440, 720, 3)


def test_silhouettes_equal_those_of_scikit_learn(blobs):
    points = from_rows(np.vstack([blobs, np.full((1, 3), 99, np.float32)]))
    candidates = [Clusters.of(points, Rule(points.rows()[-k:])) for k in (3, 10)]
    expected = [silhouette_score(points.rows(), each.labels) for each in candidates]
    np.testing.assert_allclose(silhouettes(points, candidates), expected, rtol=1e-5)


def test_abnormality_is_the_anderson_darling_statistic():
    values = np.sort(np.random.default_rng(0).exponential(size=200))
    points = from_rows(np.outer(values, [1, 2, 3]).astype(np.float32))
    below = norm.cdf((values - values.mean()) / values.std(ddof=1))
    plain = -200 - np.mean(np.arange(1, 400, 2) * np.log(below * (1 - below[::-1])))
    found = non_normality(points, Clusters.of(points, Rule(points.rows()[:1])))
    assert found == pytest.approx(plain * (1 + 4 / 200 - 25 / 200**2), rel=1e-4)


@pytest.mark.parametrize("softening", [0, 1.5, 4, "jpeg"])
def test_five_flat_colours_with_soft_edges_give_five(softening):
    image = graphic(softening)
    assert [ik.choose_k(image, method=method).k for method in CRITERIA] == [5] * len(CRITERIA)
    assert ik.segment(image, "auto").count == 5
    assert len(ik.extract_palette(image, "auto")) == 5


@pytest.mark.parametrize("name", ["coffee.png", "chelsea.png", "rocket.jpg", "ihc.png"])
def test_photos_get_a_modest_number(name, examples):
    k = ik.choose_k(examples / name).k
    assert 3 <= k <= 12
    assert ik.segment(examples / name, "auto", smooth=0).count == k


@pytest.mark.parametrize("count", [2, 3, 6])
def test_noisy_grey_levels_are_counted(count):
    random = np.random.default_rng(0)
    image = random.integers(count, size=(100, 100)) + random.normal(0, 0.15, (100, 100))
    assert ik.choose_k(image, channel_axis=None).k == count


@each_method
def test_one_colour_gives_one(method):
    assert ik.choose_k(np.full((9, 9, 3), 7, np.uint8), method=method).k == 1
    assert ik.choose_k(np.ones((40, 3), np.float32), range(1, 5), method=method).k == 1


@each_method
def test_candidates_beyond_the_points_are_skipped_and_the_rest_plotted(method, blobs, tmp_path):
    choice = pickle.loads(pickle.dumps(ik.choose_k(blobs[:3], [9, 3, 2, 2], method=method)))
    assert list(choice.scores) == [2, 3]
    choice.plot().save(tmp_path / "scores.png")
    np.testing.assert_array_equal(ik.read_image(tmp_path / "scores.png"), choice.plot())
    assert choice._repr_png_().startswith(b"\x89PNG")


def test_the_plot_marks_the_choice(blobs):
    def marked_column(candidates):
        red, green, _ = np.moveaxis(ik.choose_k(blobs, candidates).plot().astype(int), -1, 0)
        return (red - green > 100).sum(0).argmax()

    assert marked_column(range(7, 12)) < marked_column(range(5, 10)) < marked_column(range(3, 8))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"candidates": []}, OptionError, "such as range"),
        ({"candidates": 5}, OptionError, "such as range"),
        ({"candidates": [0, 1]}, OptionError, "Each candidate"),
        ({"candidates": range(1, 10**12)}, OptionError, "Each candidate"),
        ({"candidates": [800]}, InputError, "700 points"),
        ({"method": "guess"}, OptionError, "one of silhouette"),
        ({"space": "lab"}, OptionError, "channel_axis=None"),
        ({"data": [[1.0], [np.nan]]}, InputError, "NaN"),
        ({"data": np.zeros((4, 4, 4), np.uint8)}, InputError, "transparent"),
    ],
)
def test_bad_input(options, error, message, blobs):
    with pytest.raises(error, match=message):
        ik.choose_k(**{"data": blobs} | options)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f4"])
def test_a_grey_image_is_not_taken_for_points(dtype):
    noise = np.random.default_rng(0).integers(0, 4, (40, 90))
    image = (np.repeat([20, 120, 220], 30) + noise).astype(dtype)
    with pytest.raises(ik.Error, match="channel_axis=None"):
        ik.choose_k(image)
    assert ik.choose_k(image, channel_axis=None).k == 3
    assert ik.choose_k(image.T, range(2, 5), points=True).k == 3


def test_wide_rows_are_points():
    random = np.random.default_rng(0)
    rows = np.repeat(random.normal(0, 9, (3, 32)), 40, 0) + random.normal(size=(120, 32))
    assert ik.choose_k(rows, range(2, 5)).k == 3
