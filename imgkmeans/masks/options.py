"""The options of `foreground`. Importing them needs no NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Literal

from imgkmeans.errors import OptionError, check_choice, check_number
from imgkmeans.options import TaskOptions
from imgkmeans.segmentation.options import SegmentSettings

if TYPE_CHECKING:
    from imgkmeans.io.reading import ImageLike

Scene = Literal["object", "document", "cells"]
Features = Literal["semantic"]
Polarity = Literal["auto", "dark", "light"]

# The options that only some scenes have a use for, with how a message names those scenes.
_FOR_SCENES = [
    (["features"], ["object"], "objects"),
    (["polarity", "bands", "sensitivity"], ["document", "cells"], "documents and cells"),
    (["diameter", "grow"], ["cells"], "cells"),
]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForegroundOptions(TaskOptions):
    """The options of `foreground`. The box and the hints are compared with each image later."""

    scene: Scene = "object"
    features: Features | None = None
    box: Sequence[float] | None = None
    hints: "ImageLike | None" = None
    polarity: Polarity = "auto"
    bands: Sequence[int] | None = None
    sensitivity: float = 0.5
    diameter: float | None = None
    grow: float = 0
    min_size: int = 0
    clear_border: bool = False
    spacing: Sequence[float] | None = None
    names: str | Sequence[str] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("scene", self.scene, Scene)
        check_choice("polarity", self.polarity, Polarity)
        if self.features is not None:
            check_choice("features", self.features, Features)
        shared = SegmentSettings(bands=self.bands, min_size=self.min_size, spacing=self.spacing)
        self._store(
            bands=shared.bands,
            min_size=shared.min_size,
            spacing=shared.spacing,
            box=None if self.box is None else _corners(self.box),
            sensitivity=check_number("sensitivity", self.sensitivity, 0, 1),
            diameter=None if self.diameter is None else check_number("diameter", self.diameter, 1),
            grow=check_number("grow", self.grow, 0),
        )
        for names, scenes, purpose in _FOR_SCENES:
            given = [name for name in names if getattr(self, name) != getattr(type(self), name)]
            if given and self.scene not in scenes:
                raise OptionError(f"{given[0]} is for {purpose}; set scene, or leave it out.")


def _corners(box: object) -> tuple[float, ...]:
    corners = tuple(box) if isinstance(box, Iterable) else ()
    if len(corners) != 4 or not all(isinstance(at, Real) and isfinite(at) for at in corners):
        raise OptionError(f"box must be four numbers, (left, top, right, bottom), not {box!r}.")
    return corners
