"""Fitted classes, which label any image in the same way."""

from dataclasses import dataclass, field
from os import PathLike
from typing import IO, TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.rule import Rule
from imgkmeans.features.encoding import Encoding
from imgkmeans.forks import cached_property
from imgkmeans.segmentation.options import Settings

if TYPE_CHECKING:
    from imgkmeans.io.files import Destination


@dataclass(frozen=True, eq=False)
class Segmenter:
    """Classes fitted by `fit_segmenter`. Pass it to `segment` as ``model``.

    It holds the scaling and every option, so a class has one number and meaning in all images.

    Attributes
    ----------
    centers : ndarray of shape (count, bands)
        Each class's centre, from dark to light, in the units of the images it was fitted on.
    settings : Settings
        The options that it was fitted with.
    """

    settings: Settings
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

    def save(self, file: "Destination", *, overwrite: bool = True) -> None:
        """Write the model as JSON, to a path or a binary file."""
        from imgkmeans.segmentation.storage import write_model

        write_model(self, file, overwrite)

    @classmethod
    def load(cls, file: str | PathLike[str] | IO[bytes]) -> Self:
        """Read a model that `save` wrote. The file is data only: reading it runs no code."""
        from imgkmeans.segmentation.storage import read_model

        return cls(**read_model(file))
