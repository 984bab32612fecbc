"""Fitted classes, which label any image in the same way, and their JSON form."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.rule import Rule
from imgkmeans.errors import check_choice, check_integer, check_number
from imgkmeans.features.encoding import CURVES, Coloring, Encoding
from imgkmeans.forks import cached_property
from imgkmeans.io.documents import Document
from imgkmeans.io.files import Destination
from imgkmeans.segmentation.options import SegmentOptions

_DOCUMENT = Document("segmenter", version=1)


@dataclass(frozen=True, eq=False)
class Segmenter:
    """Classes fitted by `fit_segmenter`. Pass it to `segment` as ``model``.

    It holds the scaling and every option, so a class has one number and meaning in all images.

    Attributes
    ----------
    centers : ndarray of shape (count, bands)
        Each class's centre, from dark to light, in the units of the images it was fitted on.
    settings : SegmentOptions
        The options that it was fitted with.
    """

    settings: SegmentOptions
    encoding: Encoding = field(repr=False)
    rule: Rule = field(repr=False)
    centers: NDArray[np.float64] = field(repr=False)
    smooth: float = field(repr=False)
    scatter: float = field(repr=False)  # of costs within a class: the unit of smoothing
    is_color: bool = field(repr=False)
    dtype: str = field(repr=False)
    white: int | None = field(repr=False)

    @property
    def count(self) -> int:
        """The number of classes."""
        return len(self.centers)

    @cached_property
    def thresholds(self) -> NDArray[np.float64] | None:
        """If one band alone decides, the highest value of each class but the last."""
        if self.encoding.dimensions > 1 or not self.rule.euclidean:
            return None
        lower, upper = self.centers[:-1, 0], self.centers[1:, 0]
        return np.minimum(lower + (upper - lower) / 2, np.nextafter(upper, lower))

    def save(self, file: Destination, *, overwrite: bool = True) -> None:
        """Write the model as JSON, to a path or a binary file."""
        plain = "centers", "smooth", "scatter", "is_color", "dtype", "white"
        fields = {name: getattr(self, name) for name in plain} | {
            "settings": asdict(self.settings),
            "encoding": asdict(self.encoding),
            "rule": self.rule.to_json(),
        }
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
            _numbers(colors["offsets"], (bands,)),
            _numbers(colors["scales"], (bands,)),
            colors["curve"],
            tuple(_numbers(colors["weights"], (3,)).tolist()),
        ),
        check_integer("axes", scaling["axes"], 0, 3),
        check_number("position_weight", scaling["position_weight"], 0),
        check_number("texture_weight", scaling["texture_weight"], 0),
    )
    _numbers(rule.centers, (len(rule.centers), encoding.dimensions))
    return {
        "settings": SegmentOptions(**stored["settings"]),
        "encoding": encoding,
        "rule": rule,
        "centers": _numbers(stored["centers"], (len(rule.centers), bands)),
        "smooth": check_number("smooth", stored["smooth"], 0),
        "scatter": check_number("scatter", stored["scatter"], float(np.finfo(np.float32).tiny)),
        "is_color": bool(stored["is_color"]) and bands == 3,
        "dtype": np.dtype(stored["dtype"]).name,
        "white": None if stored["white"] is None else check_integer("white", stored["white"], 1),
    }


def _numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape != shape or not array.size or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array
