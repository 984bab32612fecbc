"""The options of `segment`, `superpixels` and `regions`. Importing them needs no NumPy."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import imgkmeans as ik
from imgkmeans.core.registry import AlgorithmName, InitName
from imgkmeans.errors import OptionError, check_choice, check_integer, check_number
from imgkmeans.forks import cached_property
from imgkmeans.options import TaskOptions

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from imgkmeans.core.method import Method
    from imgkmeans.features.maps import FeaturesLike
    from imgkmeans.io.reading import ImageLike

Space = Literal["auto", "oklab", "lab", "rgb", "hsv", "intensity", "raw"]
FeatureKind = Literal["semantic", "own"]  # a model stores the kind, not the features themselves
COLOR_SPACES = "oklab", "lab", "rgb", "hsv"

MOST_CLASSES = 65_535
MOST_SCORED_CLASSES = 255  # with features, where every pixel gets a score for each class
MOST_WEIGHT = 1000  # of position, texture or smoothing; it keeps float32 costs from overflowing
MOST_COMPACTNESS = 1_000_000  # superpixels are plain rectangles at far lower values
MOST_CANDIDATE = 1024  # for `choose_k`, whose time grows with the square of the largest


@dataclass(frozen=True)
class SegmentSettings:
    """The settings that a model stores, checked and as plain data. `segment` describes each."""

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
        checked = vars(self)  # the fields are frozen, so their checked values are stored here
        checked.update(
            spatial=check_number("spatial", self.spatial, 0, MOST_WEIGHT),
            texture=check_number("texture", self.texture, 0, MOST_WEIGHT),
            min_size=check_integer("min_size", self.min_size, 0),
            bands=_check_bands(self.bands),
            spacing=_check_spacing(self.spacing),
            init=_check_init(self.init),
            seed=check_integer("seed", self.seed, 0),
            features=feature_kind(self.features),
        )
        if self.nodata is not None:  # NaN and infinities are left out in any case
            checked["nodata"] = float(self.nodata) if math.isfinite(self.nodata) else None
        if not _is_auto(self.classes):
            checked["classes"] = check_integer("classes", self.classes, 1, MOST_CLASSES)
        if not _is_auto(self.smooth):
            strength = float(self.smooth) if isinstance(self.smooth, bool) else self.smooth
            checked["smooth"] = check_number("smooth", strength, 0, MOST_WEIGHT)
        starts = self.method.init
        if not isinstance(starts, str) and self.classes not in ("auto", len(starts)):
            raise OptionError(f"init has {len(starts)} centres; give one for each class.")
        if self.features:
            if self.classes != "auto":
                check_integer("With features, classes", self.classes, 1, MOST_SCORED_CLASSES)
            self._refuse_k_means_options("features")

    @cached_property
    def method(self) -> "Method":
        """The algorithm and its start."""
        from imgkmeans.core.method import Method

        return Method.of(self.algorithm, self.init)

    def check_for_hints(self, classes: object = None) -> None:
        """Refuse the options that do not apply with hints, and `classes` if it was given."""
        if classes is not None or self.classes != SegmentSettings.classes:
            raise OptionError("The hints say which classes there are; leave classes out.")
        self._refuse_k_means_options("hints")

    def refuse_changes(self, **given: Any) -> None:
        """Refuse options that contradict these, which are a fitted model's. The seed may differ."""
        asked = replace(SegmentSettings("auto"), **given)  # "auto" suits an init of any length
        for name in given:
            frozen, value = getattr(self, name), getattr(asked, name)
            if value != frozen and name != "seed":
                raise OptionError(
                    f"The model was fitted with {name}={frozen!r}, not {value!r}; "
                    f"leave {name} out, or fit another."
                )

    def _refuse_k_means_options(self, cause: str) -> None:
        for name in "spatial", "texture", "algorithm", "init":
            if getattr(self, name) != getattr(SegmentSettings, name):
                raise OptionError(f"{name} does not go with {cause}; leave one of them out.")


@dataclass(frozen=True, eq=False, repr=False)
class SegmenterOptions(TaskOptions):
    """The options of `fit_segmenter`. None stands for the default, or for a given model's value."""

    classes: int | Literal["auto"] | None = None
    _: KW_ONLY
    hints: "ImageLike | Iterable[ImageLike | None] | None" = None
    features: "FeaturesLike | Iterable[ArrayLike] | None" = None
    space: Space | None = None
    spatial: float | None = None
    texture: float | None = None
    smooth: float | Literal["auto"] | None = None
    min_size: int | None = None
    bands: Sequence[int] | None = None
    spacing: Sequence[float] | None = None
    algorithm: AlgorithmName | None = None
    init: "InitName | ArrayLike | None" = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.hints is not None:
            self.settings.check_for_hints()

    @cached_property
    def settings(self) -> SegmentSettings:
        """These options with the defaults filled in."""
        from imgkmeans.io.reading import request_for

        request_for(nodata=self.nodata)  # checks it
        return SegmentSettings(**self._given(), nodata=self.nodata)

    def _given(self) -> dict[str, Any]:
        names = (field.name for field in fields(SegmentSettings) if field.name != "nodata")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SegmentOptions(SegmenterOptions):
    """The options of `segment`. A model that is given as a file is loaded here."""

    model: "ik.Segmenter | str | PathLike[str] | None" = None
    names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.model is None:
            self._store(settings=SegmentSettings(**self._given()))
            if self.hints is not None:
                self.settings.check_for_hints(self.classes)
        else:
            model = self.model
            model = model if isinstance(model, ik.Segmenter) else ik.Segmenter.load(model)
            model.settings.refuse_changes(**self._given())
            self._store(model=model, settings=model.settings)


@dataclass(frozen=True, eq=False, repr=False)
class SuperpixelOptions(TaskOptions):
    """The options of `superpixels`, which describes each."""

    count: int = 400
    _: KW_ONLY
    compactness: float = 1.0
    spacing: Sequence[float] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        self._store(
            count=check_integer("count", self.count, 1),
            compactness=check_number("compactness", self.compactness, 0, MOST_COMPACTNESS),
            spacing=_check_spacing(self.spacing),
        )


@dataclass(frozen=True, eq=False, repr=False)
class RegionOptions(TaskOptions):
    """The options of `regions`, which describes each."""

    count: int | Literal["auto"] = "auto"
    _: KW_ONLY
    features: "FeaturesLike | None" = None
    seed: int = 0

    def __post_init__(self) -> None:
        feature_kind(self.features)
        if not _is_auto(self.count):
            self._store(count=check_integer("count", self.count, 1))


def _check_spacing(spacing: object) -> tuple[float, ...] | None:
    from imgkmeans.features.position import check_spacing

    return check_spacing(spacing)


def feature_kind(features: object) -> FeatureKind | None:
    """Which kind of features these are. An unknown name is refused."""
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
