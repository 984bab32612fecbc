"""Areas and places in real units, for images that are calibrated or georeferenced."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.georeference import Georeference
from imgkmeans.io.source import Source

_BLOCK_PIXELS = 1 << 20
# A unit may be the file's own word, and a spreadsheet must not take it for a formula.
_PLAIN_UNIT = re.compile(r"\w[\w /.]*")


class Calibration(NamedTuple):
    """How large an image's pixels really are, and where on Earth they lie."""

    unit: str | None = None  # of areas or volumes, if they are known
    pixel_area: float | None = None  # None if it is unknown, or differs from pixel to pixel
    sides: tuple[float, ...] = ()  # a pixel's size along the last axes
    place: Georeference | None = None

    @classmethod
    def of(cls, source: Source) -> "Calibration":
        """Read it from the metadata of an image, or of any of its tiles."""
        metadata = source.metadata
        if place := Georeference.of(metadata):
            if place.pixel_area_varies:
                return cls("m²", place=place)
            area = place.pixel_area()
            return cls("m²" if area else None, area, place=place)
        if (
            metadata.pixel_size
            and metadata.unit != "pixel"
            and _PLAIN_UNIT.fullmatch(metadata.unit)
        ):
            step = metadata.plane_step if source.layout.has_depth else None
            sides = (step, *metadata.pixel_size) if step else metadata.pixel_size
            return cls(metadata.unit + ("³" if step else "²"), float(np.prod(sides)), sides)
        return cls()

    @property
    def varies(self) -> bool:
        """Whether areas must be summed pixel by pixel."""
        return self.unit is not None and self.pixel_area is None

    def areas(self, pixels: NDArray, summed: NDArray) -> NDArray:
        """Each label's area from its count of `pixels`, or as `summed` if their area `varies`."""
        return summed.copy() if self.pixel_area is None else pixels * self.pixel_area

    def sum_areas(self, labels: NDArray, count: int, origin: Sequence[int] = (0, 0)) -> NDArray:
        """The area of each label from 0, where it `varies`, in a tile that starts at `origin`."""
        assert self.place
        (top, left), (height, width) = origin[-2:], labels.shape[-2:]
        areas, step = np.zeros(count + 1), 1 + max(_BLOCK_PIXELS, count) // width
        for plane in labels.reshape(-1, height, width):
            for first in range(0, height, step):
                block = plane[first : first + step]
                rows = range(top + first, top + first + len(block))
                weights = self.place.pixel_areas(rows, range(left, left + width))
                areas += np.bincount(block.ravel(), weights.ravel(), count + 1)
        return areas
