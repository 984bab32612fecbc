"""From a summary to classes, numbered from dark to light."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.method import Method
from imgkmeans.core.one_dimension import kmeans_1d
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.rule import Clusters, Rule
from imgkmeans.core.seeding.splitting import split
from imgkmeans.errors import InputError, OptionError
from imgkmeans.features.encoding import Encoding
from imgkmeans.imaging.labels import label_means
from imgkmeans.imaging.sampling import spread_positions
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.clustering.rare_classes import (
    with_objects_emphasized,
    with_small_objects,
)
from imgkmeans.segmentation.clustering.scaling import ScaledSample, scaled_features
from imgkmeans.segmentation.clustering.summary import SAMPLES_PER_CLASS, Summary
from imgkmeans.segmentation.options import SegmentSettings
from imgkmeans.segmentation.segmenter import Segmenter

# These end Lloyd's algorithm on the sample, whose variance is 1. More steps would move few pixels.
MOST_STEPS, TOLERANCE = 41, 1e-4
RELAXATION = 1.5  # each step overshoots the means by half, which converges sooner
# A small image is sampled densely, to find small objects. K-means needs only part of that sample.
_LEAST_CLUSTERED, _PIXELS_PER_CLUSTERED = 3000, 16
LEAST_SCATTER = 1e-6
# Smoothing leaves two classes apart if their squared distance is this many times the scatter. The
# scatter is capped so that this holds for the class of a small object.
_CLEAR_MARGIN = 60
_MARGIN_SAMPLE = 1024


def fit(summary: Summary, settings: SegmentSettings, progress: Progress | None = None) -> Segmenter:
    """Find the classes: fewer than were asked for only if there are too few distinct pixels."""
    if summary.is_empty:
        raise InputError("Every pixel is masked out, transparent or nodata; give some to fit on.")
    method, histogram = settings.method, summary.histogram
    features = scaled_features(summary, settings, method.variant.needs_origin)
    encoding, points, _ = features
    classes, margin = _class_count(features, summary, settings), np.inf
    smooth = float(summary.is_color) if settings.smooth == "auto" else settings.smooth

    if histogram is not None and (method.is_default or method.algorithm == "exact"):
        centers, _ = kmeans_1d(histogram.values, histogram.counts, classes)
        rule = Rule((centers - encoding.coloring.offsets) * encoding.coloring.scales)
        clusters, iterations = Clusters.of(points, rule), None
    else:
        rule, iterations = _cluster(features, classes, settings, summary.is_color, progress)
        clusters = Clusters.of(points, rule)
        if method.is_default:
            clusters, margin = with_small_objects(points, features.neighbors, clusters)
        order, centers = _dark_to_light(clusters, features)
        plain = clusters.centers.take(order, 0).astype(float)
        rule = Rule(plain) if method.is_default else rule.reordered(order)

    inertia = clusters.error
    scatter = _scatter(rule, features, inertia - float(clusters.costs.min())) if smooth else 0.0
    scatter = max(min(scatter, margin / _CLEAR_MARGIN), LEAST_SCATTER)
    facts = summary.is_color, summary.dtype, summary.white, iterations, inertia
    return Segmenter(settings, encoding, rule, centers, smooth, scatter, *facts)


def countable_points(features: ScaledSample, summary: Summary) -> Points:
    """The points from which to choose the number of classes."""
    return (
        features.points
        if summary.histogram
        else with_objects_emphasized(features.points, features.neighbors)
    )


def _class_count(features: ScaledSample, summary: Summary, settings: SegmentSettings) -> int:
    if settings.classes != "auto":
        return settings.classes
    if not isinstance(settings.init, str):
        return len(settings.method.init)
    from imgkmeans.core.choosing import auto_k

    return auto_k(countable_points(features, summary))


def _cluster(
    features: ScaledSample,
    classes: int,
    settings: SegmentSettings,
    is_color: bool,
    progress: Progress | None,
) -> tuple[Rule, int]:
    """Run k-means, and say how many steps it took."""
    encoding, points, _ = features
    method = _with_start(settings.method, encoding, points)
    if not method.is_default:
        if (points.columns == points.columns[:, :1]).all():
            classes, method = 1, method._replace(init="auto")
        from imgkmeans.core import fitting

        return fitting.fit(points, classes, method, settings.seed, progress)[:2]
    start, ordered = _split_enough(points, min(classes, points.size))
    if not is_color and encoding.bands > 1:
        from imgkmeans.core.seeding.methods import cheapest

        start = cheapest(ordered, [start, split(ordered, len(start), by_gaps=True)[0]])
    steps = Lloyd(ordered, start, relaxation=RELAXATION)
    return Rule(steps.run(MOST_STEPS, TOLERANCE, progress)), steps.iterations


def _with_start(method: Method, encoding: Encoding, points: Points) -> Method:
    """Turn starting centres in the image's units into points, at the mean place and texture."""
    if isinstance(method.init, str):
        return method
    if method.init.shape[1] != encoding.bands:
        raise OptionError(
            f"init has {method.init.shape[1]} values for each class; give {encoding.bands}, "
            "one for each band."
        )
    start = np.tile(points.rows().mean(0, float), (len(method.init), 1))
    start[:, : encoding.bands] = encoding.coloring.encode(method.init).T
    return method._replace(init=start)


def _split_enough(points: Points, classes: int) -> tuple[NDArray, Points]:
    """Seed by `split` on a subsample, or on all points if that gives too few centres."""
    pixels = int(points.weights.sum())
    enough = max(_LEAST_CLUSTERED, pixels // _PIXELS_PER_CLUSTERED, SAMPLES_PER_CLASS * classes)
    if points.size > 1.5 * enough:  # picking them would cost more than a smaller saving
        start, ordered = split(points.take(spread_positions(points.size, enough)), classes)
        if len(start) == classes:
            return start, ordered
    return split(points, classes)


def _dark_to_light(clusters: Clusters, features: ScaledSample) -> tuple[NDArray, NDArray]:
    """The clusters that have points, darkest first, and their centres in the image's units."""
    encoding, points, pixels = features
    centers = encoding.coloring.decode(clusters.centers[:, : encoding.bands])
    if centers is None:  # a curved space has no single inverse, so take each class's mean
        values, weights = pixels.pairs[:, 0], points.weights[: points.size]
        centers = label_means(clusters.labels, len(clusters.centers), values, weights)
    order = centers.sum(1).argsort(kind="stable")
    order = order[clusters.masses[order] > 0]
    return order, centers.take(order, 0)


def _scatter(rule: Rule, features: ScaledSample, scatter: float) -> float:
    """The unit of smoothing: the mean cost above the least, but without position's part in it."""
    encoding, points, _ = features
    if encoding.axes:
        columns = points.rows().T.copy()
        places = slice(encoding.bands, encoding.bands + encoding.axes)
        columns[places] = rule.centers[:, places].T.take(rule.assign(points)[0], 1)
        points = from_columns(columns, points.weights[: points.size])
        scatter = _excess_cost(rule, points)
    if not rule.euclidean and len(rule.centers) > 1:
        # Other costs grow differently with distance. They are smoothed no more than squared
        # distances would be, converted by the ratio of the two costs' typical leads.
        plain = Rule(rule.centers)
        ratio = _typical_lead(rule, points) / max(_typical_lead(plain, points), LEAST_SCATTER)
        scatter = min(scatter, _excess_cost(plain, points) * ratio)
    return scatter


def _excess_cost(rule: Rule, points: Points) -> float:
    clusters = Clusters.of(points, rule)
    return clusters.error - float(clusters.costs.min())


def _typical_lead(rule: Rule, points: Points) -> float:
    """The median difference between a point's lowest cost and its next."""
    some = points.take(spread_positions(points.size, _MARGIN_SAMPLE))
    lowest, following = np.partition(rule.costs(some), 1, axis=0)[:2]
    return float(np.median(following - lowest))
