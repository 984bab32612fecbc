"""The options of `foreground`. Importing them needs no NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Literal

from imgkmeans.errors import OptionError, check_choice

if TYPE_CHECKING:
    from imgkmeans.io.reading import ImageLike

Scene = Literal["object", "document", "cells"]
Polarity = Literal["auto", "dark", "light"]


@dataclass(frozen=True)
class ForegroundOptions:
    """The options of `foreground`. The box and the hints are compared with each image later."""

    scene: Scene = "object"
    box: Sequence[float] | None = None
    hints: "ImageLike | None" = None
    polarity: Polarity = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("scene", self.scene, Scene)
        check_choice("polarity", self.polarity, Polarity)
        if self.scene == "object" and self.polarity != "auto":
            raise OptionError("polarity is for documents and cells; set scene, or leave it out.")
        if self.box is not None:
            object.__setattr__(self, "box", _corners(self.box))


def _corners(box: object) -> tuple[float, ...]:
    corners = tuple(box) if isinstance(box, Iterable) else ()
    if len(corners) != 4 or not all(isinstance(at, Real) and isfinite(at) for at in corners):
        raise OptionError(f"box must be four numbers, (left, top, right, bottom), not {box!r}.")
    return corners
