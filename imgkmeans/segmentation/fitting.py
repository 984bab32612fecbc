"""From a summary to classes, numbered from dark to light.

Features are first scaled so that the fit does not depend on the image's numeric range or size:
colour gets a total variance of 1, and position and texture are weighed against that.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.exact import kmeans_1d
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.method import Method
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.rule import Rule
from imgkmeans.core.splitting import split
from imgkmeans.errors import InputError, OptionError
from imgkmeans.features.encoding import Coloring, Encoding
from imgkmeans.imaging.labels import label_means
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.options import SegmentOptions
from imgkmeans.segmentation.rare_classes import with_objects_emphasized, with_small_objects
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.summary import Sample, Summary

# Lloyd steps on the sample, in features of variance 1: going on longer moves few pixels.
MOST_STEPS = 41
TOLERANCE = 1e-4
RELAXATION = 1.5
LEAST_SCATTER = 1e-6
_CLEAR_MARGIN = 60  # scatters between two classes, which smoothing does not override
_MARGIN_SAMPLE = 1024

# For space="auto": more follows materials rather than shading, until it loses black from white.
CHROMA_WEIGHT = 4.0
NOISY_WEIGHT = 0.5  # the weight of chroma that is all noise; 0 loses one-pixel patterns
_CLEAN_SHARE = 0.5  # of a band's variance; with less signal than this, its weight fades
_FAINTEST_BAND = 0.01
TEXTURE_GAIN = 2.0  # so that at texture=1 a change of texture outweighs its own light and dark
_NOISE_SAMPLE = 2048


class Features(NamedTuple):
    """An encoding, and a summary's points under it, whose weights count pixels."""

    encoding: Encoding
    points: Points
    sample: Sample  # the points' pixels, unless the points are one band's histogram

    def neighbors(self, chosen: NDArray) -> NDArray[np.float32]:
        """The colours, (bands, n), of the pixels beside some of the sample's."""
        return self.encoding.coloring.encode(self.sample.neighbors[chosen])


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
            from imgkmeans.core.seeding import cheapest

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
    some = points.take(np.arange(0, points.size, 1 + points.size // _MARGIN_SAMPLE))
    lowest, following = np.partition(rule.costs(some), 1, axis=0)[:2]
    return float(np.median(following - lowest))


def scaled_features(summary: Summary, options: SegmentOptions, keep_origin: bool) -> Features:
    """Choose the encoding, and apply it to the summary."""
    (sample, weights), histogram = summary.weighted_sample(), summary.histogram
    if histogram is not None:
        coloring = _linear_coloring(histogram.values[None], histogram.counts, False, keep_origin)
        points = from_columns(coloring.encode(histogram.values[:, None]), histogram.counts)
        return Features(Encoding(coloring), points, sample)
    if summary.is_color and options.space != "rgb":
        coloring, colors = _perceptual_coloring(sample, options.space, keep_origin)
    else:
        standardize = not summary.is_color and not keep_origin
        coloring = _linear_coloring(sample.values.T, None, standardize, keep_origin)
        if standardize:
            coloring = _with_noise_downweighted(coloring, sample)
        colors = coloring.encode(sample.values)
    varies = (colors != colors[:, :1]).any()  # else position alone would cut up a constant image
    texture_spread = math.hypot(*(_mean_and_deviation(column)[1] for column in sample.texture.T))
    encoding = Encoding(
        coloring,
        axes=sample.places.shape[1],
        position_weight=options.spatial * float(varies),
        texture_weight=TEXTURE_GAIN * options.texture / texture_spread if texture_spread else 0.0,
    )
    parts = [colors, sample.places.T * encoding.position_weight]
    if encoding.texture_weight:
        parts.append(sample.texture.T * encoding.texture_weight)
    points = from_columns(np.concatenate(parts, dtype=np.float32), weights)
    return Features(encoding, points, sample)


def _linear_coloring(
    bands: NDArray, counts: NDArray | None, standardize: bool, keep_origin: bool
) -> Coloring:
    """Centre bands (bands, n) and scale them by one factor, or so that each weighs alike."""
    means, deviations = np.array([_mean_and_deviation(band, counts) for band in bands]).T
    if standardize:
        spreads = deviations * np.count_nonzero(deviations) ** 0.5
    else:
        spreads = np.full(len(bands), math.hypot(*deviations))
    offsets = np.zeros(len(bands)) if keep_origin else means
    return Coloring(offsets, np.divide(1, spreads, np.zeros(len(bands)), where=spreads > 0))


def _with_noise_downweighted(coloring: Coloring, sample: Sample) -> Coloring:
    """Weigh down standardised bands that are mostly noise, at most until the cleanest has as much.

    Otherwise halving such a band gains more than parting two of many clear classes in another.
    """
    varying = coloring.scales > 0
    if varying.sum() < 2:
        return coloring
    some = slice(None, None, 1 + len(sample.values) // _NOISE_SAMPLE)
    steps = coloring.encode(sample.values[some]) - coloring.encode(sample.neighbors[some])
    # A normal deviation, as a share of the band's, from the mean step, which edges hardly raise.
    noise = (abs(steps[varying]).mean(1, float) * (math.pi * varying.sum()) ** 0.5 / 2).clip(
        1e-9, 1
    )
    weights = np.minimum((1 - noise**2) / _CLEAN_SHARE, 1) ** 2
    weights = np.maximum(weights, np.maximum(noise.min() / noise, _FAINTEST_BAND))
    scales = coloring.scales.copy()
    scales[varying] *= weights / np.sqrt(np.mean(weights**2))
    return replace(coloring, scales=scales)


def _perceptual_coloring(sample: Sample, space: str, keep_origin: bool) -> tuple[Coloring, NDArray]:
    """Stretch the values from black to white, convert them, and weigh the space's axes."""
    black, white = 0.0 if keep_origin else float(sample.values.min()), float(sample.values.max())
    curve = "ycbcr" if space == "auto" else space
    coloring = Coloring(np.full(3, black), np.full(3, 1 / ((white - black) or 1)), curve)
    colors = coloring.encode(sample.values)
    variances, weights = colors.var(1).astype(float), np.ones(3)
    if space == "auto" and not keep_origin:
        some = slice(None, None, 1 + len(sample.values) // _NOISE_SAMPLE)
        steps = colors[1:, some] - coloring.encode(sample.neighbors[some])[1:]
        noise_share = np.square(steps).mean(1) / 2 / np.maximum(variances[1:], 1e-30)
        weights[1:] = np.maximum(CHROMA_WEIGHT * (1 - noise_share.clip(0, 1)) ** 2, NOISY_WEIGHT)
    weights /= np.sqrt(variances @ weights**2) or 1
    colors *= weights.astype(np.float32)[:, None]
    return replace(coloring, weights=tuple(weights.tolist())), colors


def _mean_and_deviation(values: NDArray, counts: NDArray | None = None) -> tuple[float, float]:
    """Worked out on a range of 0 to 1, so that no offset costs digits and no square overflows."""
    values = values.astype(float)
    low, width = values.min(), np.ptp(values)
    unit = (values - low) / (width or 1)
    mean = np.average(unit, weights=counts)
    return low + mean * width, width * np.sqrt(np.average((unit - mean) ** 2, weights=counts))
