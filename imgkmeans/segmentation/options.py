"""The options of `segment`, checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from imgkmeans.core.method import Method
from imgkmeans.errors import OptionError, check_choice, check_integer, check_number
from imgkmeans.features.position import check_spacing

COLOR_SPACES = "oklab", "lab", "rgb", "hsv"
SPACES = "auto", *COLOR_SPACES, "intensity", "raw"
MOST_CLASSES = 65_535
MOST_WEIGHT = 1000  # far past any use, and far short of overflowing a float32


@dataclass(frozen=True)
class Settings:
    """What to fit and how to label; `segment` describes each option. All values are plain data."""

    classes: int | Literal["auto"] = 5
    space: str = "auto"
    spatial: float = 0.0
    texture: float = 0.0
    smooth: float | Literal["auto"] = "auto"
    min_size: int = 0
    bands: Sequence[int] | None = None
    spacing: Sequence[float] | None = None
    algorithm: str = "auto"
    init: Any = "auto"
    seed: int = 0
    nodata: float | None = None

    def __post_init__(self) -> None:
        check_choice("space", self.space, SPACES)
        checked: dict[str, object] = {
            "spatial": check_number("spatial", self.spatial, 0, MOST_WEIGHT),
            "texture": check_number("texture", self.texture, 0, MOST_WEIGHT),
            "min_size": check_integer("min_size", self.min_size, 0),
            "bands": _check_bands(self.bands),
            "spacing": check_spacing(self.spacing),
            "init": _check_init(self.init),
            "seed": check_integer("seed", self.seed, 0),
        }
        if self.nodata is not None:  # NaN and infinities are left out in any case
            checked["nodata"] = float(self.nodata) if math.isfinite(self.nodata) else None
        if not _is_auto(self.classes):
            checked["classes"] = check_integer("classes", self.classes, 1, MOST_CLASSES)
        if not _is_auto(self.smooth):
            strength = float(self.smooth) if isinstance(self.smooth, bool) else self.smooth
            checked["smooth"] = check_number("smooth", strength, 0, MOST_WEIGHT)
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        starts = self.method.init
        if not isinstance(starts, str) and self.classes not in ("auto", len(starts)):
            raise OptionError(f"init has {len(starts)} centres; give one for each class.")

    @property
    def method(self) -> Method:
        """The algorithm and its start."""
        return Method.of(self.algorithm, self.init)

    @classmethod
    def of(cls, *arguments: Any, **options: Any) -> "Settings":
        """The settings for options of which those that are None were left out."""
        return cls(**_given(arguments, options))

    def refuse_changes(self, *arguments: Any, **options: Any) -> None:
        """Refuse options, as for `of`, that contradict a fitted model's. A seed does not matter."""
        given = _given(arguments, options)
        asked = replace(Settings("auto"), **given)  # "auto" suits an init of any length
        for name in given:
            frozen, value = getattr(self, name), getattr(asked, name)
            if value != frozen and name != "seed":
                raise OptionError(
                    f"The model was fitted with {name}={frozen!r}, not {value!r}; "
                    f"leave {name} out, or fit another."
                )


def _given(arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    named = dict(zip(Settings.__match_args__, arguments, strict=False), **options)
    return {name: value for name, value in named.items() if value is not None}


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _check_bands(bands: Any) -> tuple[int, ...] | None:
    if bands is None:
        return None
    numbers = tuple(check_integer("A band", band, 0) for band in np.ravel(np.array(bands, object)))
    if not numbers:
        raise OptionError("bands is empty; name at least one band, counting from 0.")
    return numbers


def _check_init(init: Any) -> str | tuple[tuple[float, ...], ...]:
    if isinstance(init, str):
        return init
    try:
        centers = np.asarray(init, float)
    except (TypeError, ValueError):
        centers = np.empty(0)
    if centers.ndim not in (1, 2) or not centers.size or not np.isfinite(centers).all():
        raise OptionError("init must be a method's name, or finite centres with a row per class.")
    return tuple(map(tuple, centers.reshape(len(centers), -1).tolist()))
