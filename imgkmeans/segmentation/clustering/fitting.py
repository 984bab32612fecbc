"""From a summary to classes, numbered from dark to light."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.exact import kmeans_1d
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.method import Method
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.rule import Rule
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
from imgkmeans.segmentation.clustering.scaling import Features, scaled_features
from imgkmeans.segmentation.clustering.summary import Summary
from imgkmeans.segmentation.options import SegmentOptions
from imgkmeans.segmentation.segmenter import Segmenter

# Lloyd steps on the sample, in features of variance 1: going on longer moves few pixels.
MOST_STEPS = 41
TOLERANCE = 1e-4
RELAXATION = 1.5
LEAST_SCATTER = 1e-6
_CLEAR_MARGIN = 60  # scatters between two classes, which smoothing does not override
_MARGIN_SAMPLE = 1024


def fit(summary: Summary, options: SegmentOptions, progress: Progress | None = None) -> Segmenter:
    """Find the classes: fewer than were asked for only if there are too few distinct pixels."""
    if not len(summary.sample.values):
        raise InputError("Every pixel is masked out, transparent or nodata; give some to fit on.")
    method, histogram = options.method, summary.histogram
    features = scaled_features(summary, options, method.variant.needs_origin)
    encoding, points = features.encoding, features.points
    classes, margin = _class_count(features, summary, options), np.inf

    if histogram is not None and (method.is_default or method.algorithm == "exact"):
        centers, _ = kmeans_1d(histogram.values, histogram.counts, classes)
        rule = Rule((centers - encoding.coloring.offsets) * encoding.coloring.scales)
    else:
        method = _with_start(method, encoding, points)
        rule, margin = _cluster(features, classes, method, options, summary.is_color, progress)
        rule, centers = _dark_to_light(rule, features)

    smooth = float(summary.is_color) if options.smooth == "auto" else options.smooth
    scatter = _scatter(rule, points, encoding) if smooth else LEAST_SCATTER
    scatter = max(min(scatter, margin / _CLEAR_MARGIN), LEAST_SCATTER)
    facts = summary.is_color, summary.dtype.name, summary.white
    return Segmenter(options, encoding, rule, centers, smooth, scatter, *facts)


def countable_points(features: Features, summary: Summary) -> Points:
    """The points from which to choose the number of classes."""
    return (
        features.points
        if summary.histogram
        else with_objects_emphasized(features.points, features.neighbors)
    )


def _class_count(features: Features, summary: Summary, options: SegmentOptions) -> int:
    if options.classes != "auto":
        return options.classes
    if not isinstance(options.init, str):
        return len(options.method.init)
    from imgkmeans.core.choosing import auto_k

    return auto_k(countable_points(features, summary))


def _cluster(
    features: Features,
    classes: int,
    method: Method,
    options: SegmentOptions,
    is_color: bool,
    progress: Progress | None,
) -> tuple[Rule, float]:
    """Run k-means. Also return how near a small object's class is to another, to cap smoothing."""
    points = features.points
    if (points.columns == points.columns[:, :1]).all():
        classes, method = 1, method._replace(init="auto")
    if method.is_default:
        start, ordered = split(points, min(classes, points.size))
        if not is_color and features.encoding.bands > 1:
            from imgkmeans.core.seeding.methods import cheapest

            start = cheapest(ordered, [start, split(ordered, len(start), by_gaps=True)[0]])
        centers = Lloyd(ordered, start, relaxation=RELAXATION).run(MOST_STEPS, TOLERANCE, progress)
        centers, margin = with_small_objects(points, features.neighbors, centers)
        return Rule(centers.astype(float)), margin
    from imgkmeans.core import fitting

    return fitting.fit(points, classes, method, options.seed, progress).rule, np.inf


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


def _dark_to_light(rule: Rule, features: Features) -> tuple[Rule, NDArray]:
    """Drop unused classes and sort the rest; also give their centres in the image's units."""
    encoding, points, sample = features
    labels, weights = rule.assign(points)[0], points.weights[: points.size]
    used = np.flatnonzero(points.masses(labels, len(rule.centers)))
    centers = encoding.coloring.decode(rule.centers[used, : encoding.bands])
    if centers is None:  # a curved space has no one inverse, so take each class's mean
        centers = label_means(labels, len(rule.centers), sample.values, weights)[used]
    order = centers.mean(1).argsort(kind="stable")
    return rule.reordered(used[order]), centers[order]


def _scatter(rule: Rule, points: Points, encoding: Encoding) -> float:
    """The spread of costs within classes, ignoring position. Smoothing is measured in it."""
    if encoding.axes:
        columns = points.rows().T.copy()
        places = slice(encoding.bands, encoding.bands + encoding.axes)
        columns[places] = rule.centers[:, places].T.take(rule.assign(points)[0], 1)
        points = from_columns(columns, points.weights[: points.size])
    scatter = _excess_cost(rule, points)
    if not rule.euclidean and len(rule.centers) > 1:
        # Other costs grow differently with distance, and must not yield to smoothing more easily.
        plain = Rule(rule.centers)
        exchange_rate = _margin(rule, points) / max(_margin(plain, points), LEAST_SCATTER)
        scatter = min(scatter, _excess_cost(plain, points) * exchange_rate)
    return scatter


def _excess_cost(rule: Rule, points: Points) -> float:
    costs = rule.assign(points)[1]
    return points.total(costs) / points.weights.sum(dtype=float) - float(costs.min())


def _margin(rule: Rule, points: Points) -> float:
    """The typical step from a point's lowest cost to its next."""
    some = points.take(spread_positions(points.size, _MARGIN_SAMPLE))
    lowest, following = np.partition(rule.costs(some), 1, axis=0)[:2]
    return float(np.median(following - lowest))
