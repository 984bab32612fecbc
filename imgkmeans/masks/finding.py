"""What every method returns, and what the caller may tell it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask

LOW_CONTRAST = "little contrast"
AMBIGUOUS = "no clear subject"


class Finding(NamedTuple):
    """A mask, and the reason to distrust it if there is one."""

    mask: Mask
    doubt: str | None = None


class Guidance(NamedTuple):
    """What is known of an image's pixels beforehand."""

    allowed: Mask  # visible and within the box
    hints: NDArray[np.int8]  # 1 subject, -1 background, 0 unknown

    def enforce(self, gains: NDArray[np.float32]) -> None:
        """Make the gains of the known pixels infinite."""
        gains[~self.allowed | (self.hints < 0)] = -np.inf
        gains[self.hints > 0] = np.inf
