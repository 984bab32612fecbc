"""Fitting a classifier: to hints by ridge regression, or to features by spherical k-means."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core import fitting as kmeans
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.method import Method
from imgkmeans.core.points import from_rows
from imgkmeans.core.rule import Rule
from imgkmeans.core.seeding.splitting import split
from imgkmeans.errors import InputError, OptionError
from imgkmeans.features import pyramid
from imgkmeans.features.encoding import Encoding
from imgkmeans.features.maps import (
    FeatureMap,
    feature_map,
    unit_vectors,
    without_position,
)
from imgkmeans.imaging.labels import label_means
from imgkmeans.imaging.sampling import image_seed
from imgkmeans.io.labels.hints import MOST_BRUSHES, Brush, Hints, number_brushes, read_hints
from imgkmeans.io.reading import ImageLike
from imgkmeans.io.sequences import each_image
from imgkmeans.io.tiles.api import open_image
from imgkmeans.io.tiles.image import TiledImage
from imgkmeans.linear import ridge_regression
from imgkmeans.segmentation.bands import read_by
from imgkmeans.segmentation.clustering.fitting import LEAST_SCATTER
from imgkmeans.segmentation.clustering.scaling import scaled_features
from imgkmeans.segmentation.clustering.summary import summarize_image
from imgkmeans.segmentation.learning.classifier import Classifier, Prototypes
from imgkmeans.segmentation.learning.examples import NO_BRUSH, ByBrush, collect, merge_examples
from imgkmeans.segmentation.options import SegmenterOptions, SegmentSettings
from imgkmeans.segmentation.segmenter import Segmenter

MOST_EXAMPLES = 32_768  # of all classes, which bounds the regression's memory
# Prototypes are shared out among the classes; more draw finer distinctions. Labelling a pixel takes
# time in proportion to prototypes times classes, so their number must not grow with the classes.
PROTOTYPES, MOST_PROTOTYPES = 128, 256
PROTOTYPES_PER_CLASS = 4, 32  # the least and the most; `MOST_PROTOTYPES` overrules the least
PROTOTYPE_STEPS = 5  # Lloyd steps; the regression makes up for rough prototypes
# The spread of the scaled features. More narrows each prototype's reach, so that borders between
# classes can bend more sharply. Beyond a few classes, it grows with the root of their number.
SPREAD, FEW_CLASSES = 0.45, 12
MOST_RELEVANCE = 100  # the most that a feature weighs, against one that is alike in all classes
# The penalties on the weights of prototypes and of a feature map. More follows the painted pixels
# less closely, and generalises more smoothly.
PROTOTYPE_RIDGE, VECTOR_RIDGE = 5e-5, 6e-4
RESTARTS = 4  # of spherical k-means, which in many dimensions often ends in a poor optimum
_LEAST_SCATTER_SHARE = 0.01  # of colour's variance; classes of one flat colour would have none
LEAST_VARIANCE = 0.02  # where colour's is 1, so that a nearly constant feature is not magnified

_Guided = tuple[TiledImage, Hints | None, FeatureMap | None]


def guided_model(
    image: TiledImage, options: SegmenterOptions, model: Segmenter | None
) -> tuple[TiledImage, Segmenter]:
    """Attach an image's hints and features to a model: the one given, or one fitted to them."""
    features = options.settings.features if options.features is None else options.features
    if options.features is None and features == "own":
        raise OptionError("The model was fitted on features of your own; pass features again.")
    image, strokes, vectors = _read_guides(image, options.hints, features)
    if model is None:
        model = _fit([(image, strokes, vectors)], options.settings)
    elif vectors and model.classifier and model.classifier.vector_weights is not None:
        vectors.require(len(model.classifier.vector_weights))
    strokes = strokes and strokes.as_classes(model.count, model.colors)
    return image, replace(model, feature_map=vectors, hints=strokes)


def train(images: Iterable[ImageLike], options: SegmenterOptions) -> Segmenter:
    """Fit one model to images with their hints, their features, or both."""
    hints, features, reading = options.hints, options.features, options.reading
    pairs: Iterable[Any] = _paired(images, hints, hints is None, "hints")
    for_all = features is None or isinstance(features, str) or callable(features)
    guided = (
        _read_guides(open_image(image, **reading), own_hints, own_features)
        for (image, own_hints), own_features in _paired(pairs, features, for_all, "features")
        if hints is None or own_hints is not None
    )
    return _fit(guided, options.settings)


def _paired(images: Iterable[Any], given: Any, for_all: bool, name: str) -> Iterator[tuple]:
    """Pair each image with its own item of `given`, or with all of `given` if that is `for_all`."""
    others, missing = repeat(given) if for_all else each_image(given), object()
    mismatch = InputError(f"The images and the {name} differ in number; give one for each image.")
    for image in images:
        if (other := next(others, missing)) is missing:
            raise mismatch
        yield image, other
    if not for_all and next(others, missing) is not missing:
        raise mismatch


def _read_guides(image: TiledImage, hints: Any, features: Any) -> _Guided:
    """Read an image's hints and work out its features, for which it must be in memory."""
    strokes = None if hints is None else read_hints(hints, image.layout)
    if features is None:
        return image, strokes, None
    image = image.loaded("features")
    return image, strokes, feature_map(features, image.template.source)


def _fit(images: Iterable[_Guided], settings: SegmentSettings) -> Segmenter:
    """Sample the images one at a time, and fit a model to the samples.

    The first image that has any pixels settles how bands are read and scaled.
    """
    first, dimensions, used = None, 0, 0
    examples: ByBrush = {}
    brushes: set[Brush] = set()  # also those that lie only on left-out pixels
    for image, hints, features in images:
        brushes.update(hints.brushes if hints else ())
        if not (first := first or _reader_for(image, settings)):
            continue
        if features:
            dimensions = dimensions or features.dimensions
            features.require(dimensions)
        tiles, reader = read_by(first, image)
        seed, used = image_seed(settings.seed, used), used + 1
        of_tile = partial(collect, reader=reader, hints=hints, features=features, seed=seed)
        found = tiles.reduce(of_tile, merge_examples, pyramid.REACH)
        for sample in found.values():  # its values go into the units of the first image
            sample.tables[0][:] *= (first.white or 1) / (reader.white or 1)
        examples = merge_examples(examples, found)
        if len(examples) > 4 * MOST_BRUSHES:  # fail early, before the samples fill the memory
            _check_classes(len(examples))
    if not first or not examples:
        raise InputError(
            "There is no pixel to learn from; check that the hints are not empty, and that "
            "pixels are not all masked out, transparent or nodata."
        )
    if NO_BRUSH in examples:
        return _fit_to_features(first, examples)
    return _fit_to_hints(first, examples, brushes)


def _reader_for(image: TiledImage, settings: SegmentSettings) -> Segmenter | None:
    """A model with no classes yet, only a scaling that suits an image; None if it has no pixels."""
    summary = summarize_image(image, settings)
    if summary.is_empty:
        return None
    coloring = scaled_features(summary, settings, False).encoding.coloring
    # A band that is constant here may not be so in the next image.
    scales = np.where(coloring.scales > 0, coloring.scales, 1 / (summary.white or 1))
    none, smooth = np.empty((0, len(scales))), 1.0 if settings.smooth == "auto" else settings.smooth
    facts = summary.is_color, summary.dtype, summary.white
    encoding = Encoding(replace(coloring, scales=scales))
    return Segmenter(settings, encoding, Rule(none), none, smooth, LEAST_SCATTER, *facts)


def _fit_to_hints(reader: Segmenter, by_brush: ByBrush, painted: set[Brush]) -> Segmenter:
    """Regress each class's indicator on the similarity to prototypes, and on any vectors."""
    number_of, colors = number_brushes(painted)
    brushes = sorted(by_brush, key=lambda brush: (number_of[brush], repr(brush)))
    parts = [by_brush[brush].thinned(MOST_EXAMPLES // len(brushes)) for brush in brushes]
    values, features, vectors = (np.concatenate([p.tables[n] for p in parts]) for n in range(3))
    sizes = [len(part.positions) for part in parts]
    weights = np.repeat([part.weight for part in parts], sizes)
    labels = np.repeat([number_of[brush] for brush in brushes], sizes)
    numbers, classes = np.unique(labels, return_inverse=True)
    _check_classes(len(set(number_of.values())))
    if len(numbers) < 2:
        raise InputError(
            "The hints of all classes but one lie on pixels that are masked out, transparent or "
            "nodata; paint another class on pixels that count."
        )
    prototypes = _prototypes(features, classes, weights)
    inputs = np.hstack([prototypes.similarity(features), vectors])
    indicators = np.eye(len(numbers), dtype=np.float32)[classes]
    size = len(prototypes.centers)
    ridges = np.where(np.arange(inputs.shape[1]) < size, PROTOTYPE_RIDGE, VECTOR_RIDGE)
    slopes, biases = ridge_regression(inputs, indicators, weights, ridges)
    of_vectors = slopes[size:] if vectors.size else None
    classifier = Classifier(numbers.astype(np.int32), biases, prototypes, slopes[:size], of_vectors)
    settings = replace(reader.settings, classes="auto")
    model = replace(reader, settings=settings, classifier=classifier, colors=colors)
    return _with_centers(model, max(number_of.values()), labels, values, weights)


def _check_classes(count: int) -> None:
    if count < 2:
        raise InputError(
            "The hints mark only one class; mark at least one more, such as the background."
        )
    if count > MOST_BRUSHES:
        raise InputError(
            f"The hints mark more than {MOST_BRUSHES} classes; use one number or colour for a "
            "class in all images."
        )


def _prototypes(features: NDArray, classes: NDArray, weights: NDArray) -> Prototypes:
    """Scale each feature by how well it tells the classes apart, and run k-means in each class."""
    means, count = np.average(features, 0, weights), 1 + classes.max()
    total, within = (
        np.maximum(np.average((features - middle) ** 2, 0, weights), LEAST_VARIANCE)
        for middle in (means, label_means(classes, count, features, weights)[classes])
    )
    relevance = np.minimum(total / within, MOST_RELEVANCE)
    spread = SPREAD * max(count / FEW_CLASSES, 1) ** 0.5
    scales = spread * relevance / np.sqrt(total * np.square(relevance).sum())
    scaled = ((features - means) * scales).astype(np.float32)
    each = int(min(np.clip(PROTOTYPES // count, *PROTOTYPES_PER_CLASS), MOST_PROTOTYPES // count))
    centers = []
    for number in range(count):
        points = from_rows(scaled[classes == number], weights[classes == number])
        start, ordered = split(points, min(each, points.size))
        centers.append(Lloyd(ordered, start).run(PROTOTYPE_STEPS, 0.0))
    return Prototypes(means, scales, np.concatenate(centers, dtype=float))


def _fit_to_features(reader: Segmenter, by_brush: ByBrush) -> Segmenter:
    """Cluster the vectors by cosine, and number the classes from dark to light."""
    (values, _, vectors), options = by_brush[NO_BRUSH].tables, reader.settings
    # Centres that are fitted without position also ignore it later, in any vector that they score.
    to_units = without_position if options.features == "semantic" else unit_vectors
    vectors = to_units(vectors)
    if not (usable := vectors.any(1)).any():
        raise InputError("The features are all zero or not finite; give each cell a direction.")
    points, values = from_rows(vectors[usable]), values[usable]
    if (count := options.classes) == "auto":
        from imgkmeans.core.choosing import auto_k

        count = auto_k(points)
    method = Method.of("spherical", "auto")._replace(restarts=RESTARTS)
    rule = kmeans.fit(points, count, method, options.seed).rule
    used, classes = np.unique(rule.assign(points)[0], return_inverse=True)
    order = (np.bincount(classes, values.mean(1)) / np.bincount(classes)).argsort(kind="stable")
    directions = unit_vectors(rule.centers[used[order]]).T.astype(float)
    numbers = np.arange(1, len(used) + 1, dtype=np.int32)
    classifier = Classifier(numbers, np.zeros(len(used)), vector_weights=directions)
    labels = numbers[order.argsort()][classes]
    return _with_centers(
        replace(reader, classifier=classifier), len(used), labels, values, np.ones(len(values))
    )


def _with_centers(
    model: Segmenter, count: int, labels: NDArray, values: NDArray, weights: NDArray
) -> Segmenter:
    """Add each class's mean bands, and the scatter of colour around them."""
    colors = model.encoding.coloring.encode(values).T
    encoded = np.nan_to_num(label_means(labels - 1, count, colors, weights))
    within, total = (
        float(np.average(np.square(colors - middle).sum(1), weights=weights))
        for middle in (encoded[labels - 1], np.average(colors, 0, weights))
    )
    scatter = max(within, _LEAST_SCATTER_SHARE * total, LEAST_SCATTER)
    centers = label_means(labels - 1, count, values, weights)
    return replace(model, rule=Rule(encoded), centers=centers, scatter=scatter)
