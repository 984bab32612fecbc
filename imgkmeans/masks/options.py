"""The options of `foreground`. Importing them needs no NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Literal

from imgkmeans.errors import OptionError, check_choice, check_number
from imgkmeans.segmentation.options import SegmentOptions

if TYPE_CHECKING:
    from imgkmeans.io.reading import ImageLike

Scene = Literal["object", "document", "cells"]
Features = Literal["semantic"]
Polarity = Literal["auto", "dark", "light"]
MARK_OPTIONS = "polarity", "bands", "sensitivity"  # those that an object has no use for


@dataclass(frozen=True)
class ForegroundOptions:
    """The options of `foreground`. The box and the hints are compared with each image later."""

    scene: Scene = "object"
    features: Features | None = None
    box: Sequence[float] | None = None
    hints: "ImageLike | None" = None
    polarity: Polarity = "auto"
    seed: int = 0
    bands: Sequence[int] | None = None
    sensitivity: float = 0.5
    min_size: int = 0
    clear_border: bool = False
    spacing: Sequence[float] | None = None

    def __post_init__(self) -> None:
        check_choice("scene", self.scene, Scene)
        if self.features is not None:
            check_choice("features", self.features, Features)
            if self.scene != "object":
                raise OptionError("features is for objects; leave it out for documents and cells.")
        check_choice("polarity", self.polarity, Polarity)
        shared = SegmentOptions(bands=self.bands, min_size=self.min_size, spacing=self.spacing)
        checked = {name: getattr(shared, name) for name in ("bands", "min_size", "spacing")} | {
            "box": None if self.box is None else _corners(self.box),
            "sensitivity": check_number("sensitivity", self.sensitivity, 0, 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        for name in MARK_OPTIONS:
            if self.scene == "object" and getattr(self, name) != getattr(ForegroundOptions, name):
                raise OptionError(f"{name} is for documents and cells; set scene, or leave it out.")


def _corners(box: object) -> tuple[float, ...]:
    corners = tuple(box) if isinstance(box, Iterable) else ()
    if len(corners) != 4 or not all(isinstance(at, Real) and isfinite(at) for at in corners):
        raise OptionError(f"box must be four numbers, (left, top, right, bottom), not {box!r}.")
    return corners
