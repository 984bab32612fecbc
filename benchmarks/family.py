"""The k-means variants beside each other and beside their peers, on photos' pixels.

python benchmarks/family.py PHOTOS [algorithms] [peers] [lloyd] [embeddings] [auto] [--photo N]

The peers are scikit-learn, faiss-cpu, SuperKMeans, scikit-fuzzy and kmedoids. The embeddings
need the semantic extra.
"""

import warnings
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from skimage.color import rgb2lab
from timing import images_in, parse_arguments, print_table, race, versus, versus_fastest

import imgkmeans as ik
from imgkmeans.core.fitting import fastest_algorithm
from imgkmeans.core.registry import ALGORITHMS

PHOTOS = 2  # for the table of algorithms; most others use the first
WIDE = 128  # dimensions, from which SuperKMeans is in the race
POSITION_WEIGHT = 0.05  # CIELAB units per pixel


def pixel_points(photo):
    """Colour and position: five dimensions."""
    positions = np.indices(photo.shape[:2]).reshape(2, -1).T * POSITION_WEIGHT
    return np.hstack([rgb2lab(photo).reshape(-1, 3), positions]).astype(np.float32)


def patch_points(photo, side, count):
    windows = np.lib.stride_tricks.sliding_window_view(photo[..., 1], (side, side))
    corners = np.random.default_rng(0).integers(windows.shape[:2], size=(count, 2))
    return windows[*corners.T].reshape(count, -1).astype(np.float32)


def some_of(points, count):
    return points[np.random.default_rng(0).choice(len(points), count, replace=False)]


def inertia(points, centers):
    return cdist(points, centers, "sqeuclidean").min(1).sum()


def data_sets(photo):
    return {
        "pixels": pixel_points(photo),
        "4 x 4 patches": patch_points(photo, 4, 50_000),
        "8 x 8 patches": patch_points(photo, 8, 30_000),
        "16 x 16 patches": patch_points(photo, 16, 20_000),
    }


def algorithms(photos):
    """The table of docs/clustering.md: means over the photos."""
    samples, k = [some_of(pixel_points(photo), 100_000) for photo in photos[:PHOTOS]], 32

    def measure(name, points):
        rows = {"exact": points[:, :1], "modes": points // 8}.get(name, points)
        job = partial(ik.kmeans, rows, k, algorithm=name)
        return job().inertia / ik.kmeans(rows, k).inertia, race({name: job})[name]

    def row(name, entry):
        error, time = np.mean([measure(name, points) for points in samples], axis=0)
        return f"`{name}`", entry.kind, f"{1e3 * time:,.0f}", f"{error:.3f}"

    header = "algorithm", "kind", "ms", "inertia"
    print_table(header, (row(*item) for item in ALGORITHMS.items()))


def peers(photos):
    """Each variant beside the package that specialises in it."""
    import kmedoids
    import skfuzzy
    from sklearn import cluster, mixture

    points = some_of(pixel_points(photos[0]), 50_000).astype(float)
    few = points[:4000]

    def fuzzy_cost(rows, centers):
        return (1 / (1 / (cdist(rows, centers, "sqeuclidean") + 1e-12)).sum(1)).sum()

    def distance_sum(rows, centers):
        return cdist(rows, centers).min(1).sum()

    def centers_by(kind, **options):
        return lambda: kind(32, random_state=0, **options).fit(points).cluster_centers_

    def fasterpam():
        return few[kmedoids.fasterpam(cdist(few, few), 8, random_state=0).medoids]

    def c_means():
        return skfuzzy.cmeans(points.T, 8, 2, 0.01, 100, seed=0)[0]

    def row(name, rows, k, cost, peer, theirs):
        ours = partial(ik.kmeans, rows, k, algorithm=name)
        ratio = cost(rows, ours().centers) / cost(rows, theirs())
        mine, other = race({name: ours, peer: theirs}).values()
        return f"`{name}`", peer, versus(mine, other), f"{ratio:.3f}"

    def mixture_row():
        ours = partial(ik.kmeans, points, 8, algorithm="gmm", max_iter=20, tol=0)
        theirs = mixture.GaussianMixture(8, max_iter=20, tol=0, random_state=0)
        mine, other = race({"gmm": ours, "peer": lambda: theirs.fit(points)}).values()
        ratio = ours().cost / -theirs.score(points) / len(points)
        return "`gmm`, 20 steps", "GaussianMixture", versus(mine, other), f"{ratio:.3f}"

    races = [
        ("auto", points, 32, inertia, "KMeans", centers_by(cluster.KMeans)),
        (
            "breathing",
            points,
            32,
            inertia,
            "KMeans, 10 runs",
            centers_by(cluster.KMeans, n_init=10),
        ),
        ("minibatch", points, 32, inertia, "MiniBatchKMeans", centers_by(cluster.MiniBatchKMeans)),
        ("bisecting", points, 32, inertia, "BisectingKMeans", centers_by(cluster.BisectingKMeans)),
        ("fuzzy", points, 8, fuzzy_cost, "scikit-fuzzy", c_means),
        ("medoids", few, 8, distance_sum, "kmedoids", fasterpam),
    ]
    header = "algorithm", "peer", "ms", "cost over the peer's"
    print_table(header, [*(row(*each) for each in races), mixture_row()])


def race_steps(points, k, steps):
    """Exact steps from the same centres, beside the fastest peer. SuperKMeans picks its own."""
    import faiss
    from sklearn.cluster import KMeans
    from superkmeans import SuperKMeans

    start, width = some_of(points, k), points.shape[1]
    with_faiss = faiss.Kmeans(width, k, niter=steps, max_points_per_centroid=10**8)
    jobs = {
        "ours": lambda: ik.kmeans(points, k, init=start, max_iter=steps, tol=0),
        "sklearn": lambda: KMeans(k, init=start, n_init=1, max_iter=steps, tol=0).fit(points),
        "faiss": lambda: with_faiss.train(points, init_centroids=start),
    }
    if width >= WIDE:
        options = {"iters": steps, "sampling_fraction": 1.0, "early_termination": False}
        jobs["SuperKMeans"] = lambda: SuperKMeans(k, width, **options).train(points)
    return versus_fastest([race(jobs)])


def lloyd(photos):
    """Twenty steps on pixels and patches."""
    _table_by_k(data_sets(photos[0]), partial(race_steps, steps=20))


def embeddings(photos):
    """Ten steps on the semantic features of the photos and their mirror images."""
    maps = [ik.features.semantic(photo[:, ::way]) for photo in photos for way in (1, -1)]
    points = np.vstack([features.reshape(-1, features.shape[-1]) for features in maps])
    _table_by_k({"semantic features": points}, partial(race_steps, steps=10), (16, 256, 1024))


def auto(photos, steps=50):
    """Milliseconds by each exact algorithm, with the one that `auto` takes in bold."""

    def cell(points, k):
        dimensions = points.shape[1]
        names = "lloyd", "hamerly", "tiled-elkan", "filtering" if dimensions < 12 else "elkan"
        names += ("yinyang",) * (dimensions >= 32)
        options = {"init": some_of(points, k), "max_iter": steps, "tol": 0}
        jobs = {name: partial(ik.kmeans, points, k, algorithm=name, **options) for name in names}
        taken, times = fastest_algorithm(len(points), dimensions, k), race(jobs)
        marks = {name: "**" * (name == taken) for name in names}
        return ", ".join(f"{marks[n]}{n} {1e3 * times[n]:.0f}{marks[n]}" for n in names)

    _table_by_k(data_sets(photos[0]), cell)


def _table_by_k(sets, cell, counts=(8, 64, 256)):
    rows = (
        [name, "{:,} x {}".format(*points.shape), *(cell(points, k) for k in counts)]
        for name, points in sets.items()
    )
    print_table(["points", "shape", *(f"k = {k:,}" for k in counts)], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (algorithms, peers, lloyd, embeddings, auto)}
    first = {"type": int, "default": 0, "help": "which of the folder's images"}
    asked = parse_arguments(__doc__, tables, photo=first)
    warnings.filterwarnings("ignore", "Best performing initialization did not converge")
    photos = [ik.read_image(path)[..., :3] for path in images_in(asked.folder)]
    for name in asked.tables:
        tables[name](photos[asked.photo :] + photos[: asked.photo])
