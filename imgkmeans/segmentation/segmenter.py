"""Fitted classes, which label any image in the same way, and their JSON form."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from types import NoneType
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.rule import Rule
from imgkmeans.errors import check_choice, check_integer, check_number
from imgkmeans.features.encoding import CURVES, Coloring, Encoding
from imgkmeans.forks import cached_property
from imgkmeans.io.documents import Document, finite_numbers
from imgkmeans.io.files import Destination
from imgkmeans.segmentation.options import SegmentSettings

if TYPE_CHECKING:
    from imgkmeans.features.maps import FeatureMap
    from imgkmeans.io.labels.hints import Color, Hints
    from imgkmeans.segmentation.learning.classifier import Classifier

_DOCUMENT = Document("segmenter", version=2)  # version 1 is the same, without hints or features


@dataclass(frozen=True, eq=False)
class Segmenter:
    """Classes fitted by `fit_segmenter`. Pass it to `segment` as ``model``.

    It holds the scaling and every option, so a class has one number and meaning in all images.

    Attributes
    ----------
    centers : ndarray of shape (count, bands)
        Each class's centre, from dark to light, in the units of the images it was fitted on.
        Hinted classes are in the order of their numbers, with NaN for a number that none has.
    colors : list of (red, green, blue), or None
        If the hints were coloured strokes, each class's colour.
    settings : SegmentSettings
        The options that it was fitted with.
    iterations : int or None
        How many steps k-means took. None for an exact solution, hints, features or a loaded model.
    inertia : float or None
        The mean cost of a pixel in its class: for plain k-means, the share of colour's variance
        that the classes leave unexplained. None for hints, features or a loaded model.
    """

    settings: SegmentSettings
    encoding: Encoding = field(repr=False)
    rule: Rule = field(repr=False)
    centers: NDArray[np.float64] = field(repr=False)
    smooth: float = field(repr=False)
    scatter: float = field(repr=False)  # of costs within a class: the unit of smoothing
    is_color: bool = field(repr=False)
    dtype: np.dtype = field(repr=False)
    white: int | None = field(repr=False)
    iterations: int | None = field(default_factory=NoneType, repr=False)
    inertia: float | None = field(default_factory=NoneType, repr=False)
    # Hints or features give a classifier, which then assigns the pixels instead of the rule.
    classifier: "Classifier | None" = field(default_factory=NoneType, repr=False)
    colors: "list[Color] | None" = field(default_factory=NoneType, repr=False)
    # These two belong to the image that is being labelled, and are never saved.
    feature_map: "FeatureMap | None" = field(default_factory=NoneType, repr=False)
    hints: "Hints | None" = field(default_factory=NoneType, repr=False)

    @property
    def count(self) -> int:
        """The number of classes."""
        return len(self.centers)

    @cached_property
    def thresholds(self) -> NDArray[np.float64] | None:
        """If one band alone decides, the highest value of each class but the last."""
        if self.classifier or self.encoding.dimensions > 1 or not self.rule.euclidean:
            return None
        lower, upper = self.centers[:-1, 0], self.centers[1:, 0]
        return np.minimum(lower + (upper - lower) / 2, np.nextafter(upper, lower))

    def save(self, file: Destination, *, overwrite: bool = True) -> None:
        """Write the model as JSON, to a path or a binary file."""
        plain = "centers", "smooth", "scatter", "is_color", "white"
        fields = {name: getattr(self, name) for name in plain} | {
            "dtype": self.dtype.name,
            "settings": asdict(self.settings),
            "encoding": asdict(self.encoding),
            "rule": self.rule.to_json(),
        }
        if self.classifier:
            centers = np.nan_to_num(self.centers)  # JSON has no NaN
            fields.update(centers=centers, colors=self.colors, classifier=asdict(self.classifier))
        _DOCUMENT.write(file, fields, overwrite)

    @classmethod
    def load(cls, file: str | PathLike[str] | IO[bytes]) -> Self:
        """Read a model that `save` wrote. The file is data only: reading it runs no code."""
        return cls(**_DOCUMENT.read(file, _checked_fields))


def _checked_fields(stored: dict[str, Any]) -> dict[str, Any]:
    """Check a stored model, since kernels take the shapes of its arrays for granted."""
    rule, scaling = Rule.from_json(stored["rule"]), stored["encoding"]
    colors = scaling["coloring"]
    bands = len(colors["offsets"])
    check_choice("curve", colors["curve"], CURVES if bands == 3 else ["linear"])
    encoding = Encoding(
        Coloring(
            finite_numbers(colors["offsets"], (bands,)),
            finite_numbers(colors["scales"], (bands,)),
            colors["curve"],
            tuple(finite_numbers(colors["weights"], (3,)).tolist()),
        ),
        check_integer("axes", scaling["axes"], 0, 3),
        check_number("position_weight", scaling["position_weight"], 0),
        check_number("texture_weight", scaling["texture_weight"], 0),
    )
    finite_numbers(rule.centers, (len(rule.centers), encoding.dimensions))
    fields: dict[str, Any] = {
        "settings": SegmentSettings(**stored["settings"]),
        "encoding": encoding,
        "rule": rule,
        "centers": finite_numbers(stored["centers"], (len(rule.centers), bands)),
        "smooth": check_number("smooth", stored["smooth"], 0),
        "scatter": check_number("scatter", stored["scatter"], float(np.finfo(np.float32).tiny)),
        "is_color": bool(stored["is_color"]) and bands == 3,
        "dtype": np.dtype(stored["dtype"]),
        "white": None if stored["white"] is None else check_integer("white", stored["white"], 1),
    }
    if fields["settings"].features or "classifier" in stored:
        fields |= _checked_classifier(stored, **fields)
    return fields


def _checked_classifier(
    stored: dict[str, Any],
    settings: SegmentSettings,
    encoding: Encoding,
    centers: NDArray,
    **_: Any,
) -> dict[str, Any]:
    from imgkmeans.segmentation.learning.classifier import Classifier

    classifier = Classifier.from_json(stored["classifier"], encoding.bands, len(centers))
    takes_vectors = classifier.vector_weights is not None
    if takes_vectors != bool(settings.features) or encoding.dimensions != encoding.bands:
        raise ValueError("the classifier takes other features")
    is_used = np.isin(np.arange(1, len(centers) + 1), classifier.numbers)
    fields = {"classifier": classifier, "centers": np.where(is_used[:, None], centers, np.nan)}
    if stored["colors"] is not None:
        colors = finite_numbers(stored["colors"], (len(centers), 3)).clip(0, 255).astype(int)
        fields["colors"] = list(map(tuple, colors.tolist()))
    return fields
