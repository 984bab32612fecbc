import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from imgkmeans.core import points
from imgkmeans.integrations.sklearn import KMeans

ROWS, TRUTH = make_blobs(300, 9, centers=4, random_state=0)


def test_scikit_learns_own_checks(monkeypatch):
    monkeypatch.setattr(points, "_MOST_UNROLLED", 0)  # one build for the checks' many shapes
    check = "check_sample_weight_equivalence_on_{}_data"
    excused = {check.format(kind): "its own KMeans fails this too" for kind in ("dense", "sparse")}
    results = check_estimator(KMeans(), expected_failed_checks=excused, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_it_stands_in_for_their_kmeans():
    ours, theirs = (kind(4, init=ROWS[:4], n_init=1).fit(ROWS) for kind in (KMeans, cluster.KMeans))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(ROWS), theirs.transform(ROWS))
    assert ours.score(ROWS, sample_weight=TRUTH) == pytest.approx(
        theirs.score(ROWS, sample_weight=TRUTH)
    )
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
    assert KMeans(4, init="random", n_init=20, random_state=None).fit(ROWS).inertia_ < 3000


def test_in_a_pipeline_under_a_search():
    pipeline = make_pipeline(StandardScaler(), KMeans(), LogisticRegression())
    grid = {"kmeans__n_clusters": [1, 4], "kmeans__algorithm": ["auto", "breathing"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(ROWS, TRUTH)
    assert search.best_params_["kmeans__n_clusters"] == 4
    assert search.best_score_ == 1


def test_only_soft_variants_have_probabilities():
    assert not hasattr(KMeans(), "predict_proba")
    fitted = KMeans(4, algorithm="fuzzy").fit(ROWS.astype(np.float32))
    probabilities = fitted.predict_proba(ROWS.astype(np.float32))
    np.testing.assert_array_equal(probabilities.argmax(1), fitted.labels_)


@pytest.mark.parametrize(
    "options",
    [
        {"verbose": 1, "copy_x": False},
        {"init": lambda X, k, random_state: ROWS[random_state.permutation(300)[:k]]},
        {"init": ROWS[:4].tolist(), "n_init": 3, "tol": 0, "algorithm": "elkan"},
        {"init": "k-means++", "random_state": 2**32 - 1, "max_iter": np.int64(50)},
    ],
)
@pytest.mark.filterwarnings("ignore:Explicit initial center")
def test_it_takes_what_their_kmeans_takes(options):
    assert cluster.KMeans().get_params().keys() <= KMeans().get_params().keys()
    options = {"random_state": 0} | options
    ours, theirs = (
        kind(4, **options).fit(csr_array(ROWS), sample_weight=2.5)
        for kind in (KMeans, cluster.KMeans)
    )
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.score(ROWS, sample_weight=2) == pytest.approx(theirs.score(ROWS, sample_weight=2))


def test_a_sparse_matrix_too_large_to_be_dense_is_refused():
    with pytest.raises(ValueError, match="TruncatedSVD"):
        KMeans().fit(csr_array((10**5, 10**5)))
