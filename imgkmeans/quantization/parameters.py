"""What the options mean for a fit: the numbers behind each effort, and what is minimised."""

from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.method import Method
from imgkmeans.errors import check_choice, check_integer
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.palettes.notation import MOST_ENTRIES
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.palette import listed_colors

_MOST_AUTOMATIC = 32


class EffortLevel(NamedTuple):
    """What each `effort` trades time for."""

    sample_scale: float  # scales the sample of pixels
    fineness: float  # of the bins that k-means sees
    steps: int  # of Lloyd's algorithm, for a few colours
    rounds: int  # of breathing k-means, each from the best so far


EFFORTS = {
    "fast": EffortLevel(0.25, 0.8, 2, rounds=0),
    "default": EffortLevel(1.0, 1.9, 5, rounds=0),
    "max": EffortLevel(16.0, 4.0, 20, rounds=3),
}


class Objective(NamedTuple):
    """How a palette departs from the least squared error."""

    accent_ratio: float  # times the typical error, beyond which a small thing gets an entry
    masking: float  # how much less busy areas count, where errors hide, than smooth ones
    weight_power: (
        float  # the power of a colour's weight; below 1, entries spread toward rare colours
    )
    sampling: float = 1.0  # scales the sample; the last percent of squared error does not show


PERCEPTUAL = Objective(6.0, 20.0, 1.0)
DITHERED = Objective(6.0, 20.0, 0.75)  # dithering can mix only what lies between the entries
LEAST_SQUARES = Objective(12.0, 0.0, 1.0, sampling=2.0)
DOMINANT = Objective(np.inf, 0.0, 1.0)


class FitParameters(NamedTuple):
    """Checked options, the same for an image, its tiles or a folder."""

    colors: int
    automatic: bool  # whether `colors` is only a limit, and the count is to be chosen
    space_name: str
    effort: EffortLevel
    objective: Objective
    keep: np.ndarray  # (n, 4) at any depth
    method: Method  # an array as its start holds RGBA colours
    seed: int

    @classmethod
    def checked(
        cls, count: object, space: str, effort: str, keep: Any, algorithm: str, init: Any, seed: int
    ) -> "FitParameters":
        """Check the options as users give them."""
        check_choice("space", space, WORKING_SPACES)
        check_choice("effort", effort, EFFORTS)
        automatic = isinstance(count, str) and count == "auto"
        start = init if isinstance(init, str) else to_depth(listed_colors(init), np.float64)
        return cls(
            _MOST_AUTOMATIC if automatic else check_integer("colors", count, 1, MOST_ENTRIES),
            automatic,
            space,
            EFFORTS[effort],
            LEAST_SQUARES if space == "rgb" else PERCEPTUAL,
            listed_colors(keep),
            Method.of(algorithm, start),
            check_integer("seed", seed, 0),
        )

    @property
    def steps(self) -> int:
        """How many Lloyd steps to take; many centres take longer to settle."""
        return self.effort.steps + min(self.colors // 64, 2)

    @property
    def space(self) -> ColorSpace:
        """The working space."""
        return WORKING_SPACES[self.space_name]
