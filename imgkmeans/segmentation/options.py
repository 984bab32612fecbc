"""The options of `segment`, `superpixels` and `regions`. Importing them needs no NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from imgkmeans.core.registry import AlgorithmName, InitName
from imgkmeans.errors import OptionError, check_choice, check_integer, check_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from imgkmeans.core.method import Method

Space = Literal["auto", "oklab", "lab", "rgb", "hsv", "intensity", "raw"]
FeatureKind = Literal["semantic", "own"]  # all that options and models keep of `features`
COLOR_SPACES = "oklab", "lab", "rgb", "hsv"

MOST_CLASSES = 65_535
MOST_SCORED_CLASSES = 255  # from features, since each class has a map of scores
MOST_WEIGHT = 1000  # far past any use, and far short of overflowing a float32
MOST_COMPACTNESS = 1_000_000  # superpixels are plain rectangles long before
MOST_CANDIDATE = 1024  # for `choose_k`, whose time grows with the square of the largest

_FOR_PLAIN_K_MEANS = "spatial", "texture", "algorithm", "init"


@dataclass(frozen=True)
class SegmentOptions:
    """What to fit and how to label; `segment` describes each. A model stores them as they are."""

    classes: int | Literal["auto"] = 5
    space: Space = "auto"
    spatial: float = 0.0
    texture: float = 0.0
    smooth: float | Literal["auto"] = "auto"
    min_size: int = 0
    bands: Sequence[int] | None = None
    spacing: Sequence[float] | None = None
    algorithm: AlgorithmName = "auto"
    init: "InitName | ArrayLike" = "auto"
    seed: int = 0
    nodata: float | None = None
    features: FeatureKind | None = None

    def __post_init__(self) -> None:
        check_choice("space", self.space, Space)
        checked: dict[str, object] = {
            "spatial": check_number("spatial", self.spatial, 0, MOST_WEIGHT),
            "texture": check_number("texture", self.texture, 0, MOST_WEIGHT),
            "min_size": check_integer("min_size", self.min_size, 0),
            "bands": _check_bands(self.bands),
            "spacing": _check_spacing(self.spacing),
            "init": _check_init(self.init),
            "seed": check_integer("seed", self.seed, 0),
            "features": feature_kind(self.features),
        }
        if self.nodata is not None:  # NaN and infinities are left out in any case
            checked["nodata"] = float(self.nodata) if math.isfinite(self.nodata) else None
        if not _is_auto(self.classes):
            checked["classes"] = check_integer("classes", self.classes, 1, MOST_CLASSES)
        if not _is_auto(self.smooth):
            strength = float(self.smooth) if isinstance(self.smooth, bool) else self.smooth
            checked["smooth"] = check_number("smooth", strength, 0, MOST_WEIGHT)
        _store(self, checked)
        starts = self.method.init
        if not isinstance(starts, str) and self.classes not in ("auto", len(starts)):
            raise OptionError(f"init has {len(starts)} centres; give one for each class.")
        if self.features:
            if self.classes != "auto":
                check_integer("With features, classes", self.classes, 1, MOST_SCORED_CLASSES)
            self._refuse_beside("features", _FOR_PLAIN_K_MEANS)

    def check_for_hints(self, classes: object = None) -> None:
        """Refuse the options that hints leave no room for, and `classes` if it was given."""
        if classes is not None or self.classes != SegmentOptions.classes:
            raise OptionError("The hints say which classes there are; leave classes out.")
        self._refuse_beside("hints", _FOR_PLAIN_K_MEANS)

    def _refuse_beside(self, cause: str, names: Sequence[str]) -> None:
        for name in names:
            if getattr(self, name) != getattr(SegmentOptions, name):
                raise OptionError(f"{name} does not go with {cause}; leave one of them out.")

    @property
    def method(self) -> "Method":
        """The algorithm and its start."""
        from imgkmeans.core.method import Method

        return Method.of(self.algorithm, self.init)

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Take the default for each option that is None."""
        return cls(**_given(options))

    def refuse_changes(self, **options: Any) -> None:
        """Refuse options that contradict a fitted model's. None, and any seed, do not."""
        given = _given(options)
        asked = replace(SegmentOptions("auto"), **given)  # "auto" suits an init of any length
        for name in given:
            frozen, value = getattr(self, name), getattr(asked, name)
            if value != frozen and name != "seed":
                raise OptionError(
                    f"The model was fitted with {name}={frozen!r}, not {value!r}; "
                    f"leave {name} out, or fit another."
                )


@dataclass(frozen=True)
class SuperpixelOptions:
    """The options of `superpixels`, which describes each."""

    count: int = 400
    compactness: float = 1.0
    spacing: Sequence[float] | None = None

    def __post_init__(self) -> None:
        checked = {
            "count": check_integer("count", self.count, 1),
            "compactness": check_number("compactness", self.compactness, 0, MOST_COMPACTNESS),
            "spacing": _check_spacing(self.spacing),
        }
        _store(self, checked)


@dataclass(frozen=True)
class RegionOptions:
    """The options of `regions`, which describes each."""

    count: int | Literal["auto"] = "auto"
    features: FeatureKind | None = None

    def __post_init__(self) -> None:
        _store(self, {"features": feature_kind(self.features)})
        if not _is_auto(self.count):
            _store(self, {"count": check_integer("count", self.count, 1)})


def _store(options: object, checked: dict[str, Any]) -> None:
    """Replace a frozen dataclass's fields by their checked values, which are plain data."""
    for name, value in checked.items():
        object.__setattr__(options, name, value)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _check_spacing(spacing: object) -> tuple[float, ...] | None:
    from imgkmeans.features.position import check_spacing

    return check_spacing(spacing)


def feature_kind(features: object) -> FeatureKind | None:
    """Which kind of features these are."""
    if not isinstance(features, str) or features == "own":
        return None if features is None else "own"
    check_choice("features", features, ["semantic"])
    return "semantic"


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _check_bands(bands: Any) -> tuple[int, ...] | None:
    import numpy as np

    if bands is None:
        return None
    numbers = tuple(check_integer("A band", band, 0) for band in np.ravel(np.array(bands, object)))
    if not numbers:
        raise OptionError("bands is empty; name at least one band, counting from 0.")
    return numbers


def _check_init(init: Any) -> str | tuple[tuple[float, ...], ...]:
    import numpy as np

    if isinstance(init, str):
        return init
    try:
        centers = np.asarray(init, float)
    except (TypeError, ValueError):
        centers = np.empty(0)
    if centers.ndim not in (1, 2) or not centers.size or not np.isfinite(centers).all():
        raise OptionError("init must be a method's name, or finite centres with a row per class.")
    return tuple(map(tuple, centers.reshape(len(centers), -1).tolist()))
