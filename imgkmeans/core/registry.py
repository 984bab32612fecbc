"""Every algorithm and way to start: one table for the options, the tests and the docs.

It imports nothing heavy, and a variant's module is loaded only when the variant runs.
"""

from importlib import import_module
from typing import Any, Literal, NamedTuple

AlgorithmName = Literal[
    "auto", "lloyd", "elkan", "tiled-elkan", "yinyang", "hamerly", "filtering",
    "macqueen", "hartigan-wong", "bisecting", "swap", "breathing", "harmonic", "exact",
    "minibatch", "coreset",
    "medians", "medoids", "spherical", "minkowski", "modes",
    "fuzzy", "gmm",
]  # fmt: skip
InitName = Literal[
    "auto", "split", "k-means++", "forgy", "random-partition", "maximin", "bradley-fayyad"
]
CriterionName = Literal["silhouette", "xmeans", "xmeans-aic", "gmeans", "elbow"]
MetricName = Literal[
    "euclidean", "sqeuclidean", "manhattan", "cityblock",
    # Those of SciPy's that depend on the two points alone.
    "braycurtis", "canberra", "chebyshev", "correlation", "cosine",
    "dice", "hamming", "jaccard", "jensenshannon",
]  # fmt: skip


class Algorithm(NamedTuple):
    """A variant of k-means. Its `Steps` are built as ``steps(points, centers, **options)``."""

    path: str  # the module in this package, and the name in it
    # "lloyd" takes Lloyd's own steps, and "search" lowers the same error in another way. With
    # "beyond memory", the steps are given a `Dataset` by `kmeans`, instead of `Points`.
    kind: Literal["lloyd", "search", "beyond memory", "objective", "soft"]
    options: tuple[str, ...] = ()  # the keywords of `kmeans` that are its own
    # The seeder behind init="auto". With None, the steps are built from k instead of centres.
    start: str | None = "seeding.methods.best_of_trials"
    random: bool = False  # takes a NumPy generator, as the keyword `random`
    local_search: bool = False  # gets points sorted for searching, and Lloyd steps finish its work
    picks_points: bool = False  # its centres are some of the points
    needs_origin: bool = False  # shifting the points changes the clusters

    @property
    def soft(self) -> bool:
        """Whether points belong to clusters by degrees."""
        return self.kind == "soft"

    @property
    def streams(self) -> bool:
        """Whether it reads the points a part at a time."""
        return self.kind == "beyond memory"

    def load(self) -> Any:
        """The class or function that builds its steps."""
        return _load(self.path)

    def load_seeder(self, init: str) -> Any:
        """The function behind a name in `INITS`."""
        return _load(INITS[init] or self.start or "")


ALGORITHMS = {
    "auto": Algorithm("fitting.fastest_lloyd", "lloyd"),
    "lloyd": Algorithm("lloyd.Lloyd", "lloyd"),
    "elkan": Algorithm("variants.elkan.Elkan", "lloyd"),
    "tiled-elkan": Algorithm("variants.tiled_elkan.TiledElkan", "lloyd"),
    "yinyang": Algorithm("variants.yinyang.Yinyang", "lloyd"),
    "hamerly": Algorithm("variants.hamerly.Hamerly", "lloyd"),
    "filtering": Algorithm("variants.filtering.Filtering", "lloyd"),
    "macqueen": Algorithm("variants.transfers.MacQueen", "search"),
    "hartigan-wong": Algorithm("variants.transfers.HartiganWong", "search"),
    "bisecting": Algorithm("variants.bisecting.Bisecting", "search", start=None),
    "swap": Algorithm("variants.swap.RandomSwap", "search", random=True, local_search=True),
    "breathing": Algorithm("seeding.breathing.thorough", "search", random=True, local_search=True),
    "harmonic": Algorithm("variants.harmonic.Harmonic", "search", local_search=True),
    "exact": Algorithm("variants.optimum.Exact", "search", start=None),
    "minibatch": Algorithm(
        "variants.streaming.MiniBatch", "beyond memory", options=("batch_size",), random=True
    ),
    "coreset": Algorithm(
        "variants.streaming.coreset_steps", "beyond memory", options=("sample_size",), random=True
    ),
    "medians": Algorithm(
        "variants.robust.Medians", "objective", start="variants.robust.medians_start"
    ),
    "medoids": Algorithm(
        "variants.robust.Medoids",
        "objective",
        options=("metric", "sample_size"),
        random=True,
        picks_points=True,
    ),
    "spherical": Algorithm(
        "variants.spherical.Spherical",
        "objective",
        start="variants.spherical.start",
        needs_origin=True,
    ),
    "minkowski": Algorithm(
        "variants.minkowski.Minkowski",
        "objective",
        options=("power",),
        start="variants.minkowski.start",
    ),
    "modes": Algorithm(
        "variants.categorical.Modes", "objective", start="variants.categorical.start"
    ),
    "fuzzy": Algorithm("variants.soft.Fuzzy", "soft", options=("fuzziness",)),
    "gmm": Algorithm("variants.soft.Mixture", "soft"),
}

# Each is called as ``seeder(points, k, random)`` and returns centres.
INITS = {
    "auto": None,
    "split": "seeding.methods.split_widest",
    "k-means++": "seeding.methods.plus_plus",
    "forgy": "seeding.methods.forgy",
    "random-partition": "seeding.methods.random_partition",
    "maximin": "seeding.methods.maximin",
    "bradley-fayyad": "seeding.methods.bradley_fayyad",
}

# The ways to choose k, and what their scores are.
CRITERIA = {
    "silhouette": "higher is better",
    "xmeans": "likelihood less the BIC's charge, higher is better",
    "xmeans-aic": "likelihood less the AIC's charge, higher is better",
    "gmeans": "the least Gaussian cluster, which passes below 1.87",
    "elbow": "mean squared error",
}


def _load(path: str) -> Any:
    """Import what a dotted name, such as ``"lloyd.Lloyd"``, stands for in this package."""
    module, name = path.rsplit(".", 1)
    return getattr(import_module(f"{__package__}.{module}"), name)
