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
    kind: Literal["exact", "search", "beyond memory", "objective", "soft"]
    use: str  # what to use it for, as the docs say
    options: tuple[str, ...] = ()  # the keywords of `kmeans` that are its own
    start: str | None = (
        "seeding.methods.best_of_trials"  # for init="auto"; None if it takes k instead
    )
    random: bool = False  # takes a generator, as `random`
    local_search: bool = False  # only finds the way: points are sorted first, and Lloyd steps end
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
        """What builds its steps."""
        return _load(self.path)

    def load_seeder(self, init: str) -> Any:
        """The function behind a name in `INITS`."""
        return _load(INITS[init] or self.start or "")


ALGORITHMS = {
    "auto": Algorithm("fitting.fastest_lloyd", "exact", "the fastest of the next six"),
    "lloyd": Algorithm("lloyd.Lloyd", "exact", "few clusters"),
    "elkan": Algorithm("variants.elkan.Elkan", "exact", "hundreds of dimensions"),
    "tiled-elkan": Algorithm(
        "variants.tiled_elkan.TiledElkan", "exact", "tens of dimensions, many clusters"
    ),
    "yinyang": Algorithm("variants.yinyang.Yinyang", "exact", "embeddings and other wide points"),
    "hamerly": Algorithm(
        "variants.hamerly.Hamerly", "exact", "long runs, with no copy of the points"
    ),
    "filtering": Algorithm(
        "variants.filtering.Filtering", "exact", "many points in few dimensions"
    ),
    "macqueen": Algorithm("variants.transfers.MacQueen", "search", "fewer passes over the points"),
    "hartigan-wong": Algorithm(
        "variants.transfers.HartiganWong",
        "search",
        "small clusters: ends where no single move helps",
    ),
    "bisecting": Algorithm(
        "variants.bisecting.Bisecting", "search", "a quick answer without a start", start=None
    ),
    "swap": Algorithm(
        "variants.swap.RandomSwap",
        "search",
        "a low error, given time",
        random=True,
        local_search=True,
    ),
    "breathing": Algorithm(
        "seeding.breathing.thorough",
        "search",
        "a lower error than restarts",
        random=True,
        local_search=True,
    ),
    "harmonic": Algorithm(
        "variants.harmonic.Harmonic", "search", "recovery from a poor start", local_search=True
    ),
    "exact": Algorithm(
        "exact.Exact", "search", "the optimum, in one dimension or of a small set", start=None
    ),
    "minibatch": Algorithm(
        "variants.streaming.MiniBatch",
        "beyond memory",
        "a memory-mapped array, read at random",
        options=("batch_size",),
        random=True,
    ),
    "coreset": Algorithm(
        "variants.streaming.coreset_steps",
        "beyond memory",
        "a memory-mapped array, read in order",
        options=("sample_size",),
        random=True,
    ),
    "medians": Algorithm(
        "variants.robust.Medians",
        "objective",
        "outliers, such as salt-and-pepper noise",
        start="variants.robust.medians_start",
    ),
    "medoids": Algorithm(
        "variants.robust.Medoids",
        "objective",
        "colours that occur in the image; any distance",
        options=("metric", "sample_size"),
        random=True,
        picks_points=True,
    ),
    "spherical": Algorithm(
        "variants.spherical.Spherical",
        "objective",
        "classes that ignore shading; spectral angle",
        start="variants.spherical.start",
        needs_origin=True,
    ),
    "minkowski": Algorithm(
        "variants.minkowski.Minkowski",
        "objective",
        "bands of which some are noise",
        options=("power",),
        start="variants.minkowski.start",
    ),
    "modes": Algorithm(
        "variants.categorical.Modes",
        "objective",
        "categories, such as label maps over time",
        start="variants.categorical.start",
    ),
    "fuzzy": Algorithm(
        "variants.soft.Fuzzy",
        "soft",
        "memberships, such as partial volumes",
        options=("fuzziness",),
    ),
    "gmm": Algorithm("variants.soft.Mixture", "soft", "clusters of unequal size or shape"),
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
