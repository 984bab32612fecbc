"""What the options mean for a fit: the numbers behind each effort, and what is minimised."""

from typing import Literal, NamedTuple

import numpy as np

from imgkmeans.core.method import Method
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.options import FitOptions, Space
from imgkmeans.quantization.palette import listed_colors

_MOST_AUTOMATIC = 32
# A few centres can settle badly, by luck of the start. Among many the luck evens out.
_MOST_RESEATED = 64
_RESEATING_MEGAPIXELS = 2  # from here on, its millisecond is little beside the mapping

Freedom = Literal["none", "colors", "count"]
"""What tracing may choose anew: nothing, the colours up to their count, or also how many."""


class EffortLevel(NamedTuple):
    """What each `effort` trades time for."""

    sample_scale: float  # scales the sample of pixels
    fineness: float  # of the bins that k-means sees
    steps: int  # of Lloyd's algorithm, for a few colours
    rounds: int  # of breathing k-means, each from the best so far
    breadth: int  # of the search for earlier pixels to copy, in groups of sixteen


EFFORTS = {
    "fast": EffortLevel(0.25, 0.8, 2, rounds=0, breadth=4),
    "default": EffortLevel(1.0, 1.9, 5, rounds=0, breadth=12),
    "max": EffortLevel(16.0, 4.0, 20, rounds=3, breadth=128),
}


class Objective(NamedTuple):
    """How a palette departs from the least squared error."""

    accent_ratio: float  # times the typical error, beyond which a small thing gets an entry
    masking: float  # how much less busy areas count, where errors hide, than smooth ones
    weight_power: float  # of a colour's weight; below 1, entries spread toward rare colours
    sampling: float = 1.0  # scales the sample; the last percent of squared error does not show


PERCEPTUAL = Objective(6.0, 20.0, 1.0)
DITHERED = Objective(6.0, 20.0, 0.75)  # dithering can mix only what lies between the entries
CODED = Objective(6.0, 50.0, 1.0)  # copying moves the error from smooth areas to busy ones
LEAST_SQUARES = Objective(12.0, 0.0, 1.0, sampling=2.0)
DOMINANT = Objective(np.inf, 0.0, 1.0)


class FitParameters(NamedTuple):
    """The options as numbers, the same for an image, its tiles or a folder."""

    colors: int
    automatic: bool  # whether `colors` is only a limit, and the count is to be chosen
    space_name: Space
    effort: EffortLevel
    objective: Objective
    keep: np.ndarray  # (n, 4) at any depth
    method: Method  # an array as its start holds RGBA colours
    seed: int
    megapixels: float = 0.0  # of one picture; 0 for a pool of several

    @classmethod
    def of(cls, options: FitOptions, objective: Objective) -> "FitParameters":
        """Read the colours that the options name, and look up what the others stand for."""
        count, init = 256 if options.colors is None else options.colors, options.init
        start = init if isinstance(init, str) else to_depth(listed_colors(init), np.float64)
        return cls(
            _MOST_AUTOMATIC if options.is_automatic else int(count),
            options.is_automatic,
            options.space,
            EFFORTS[options.effort],
            objective,
            listed_colors(options.keep),
            Method.of(options.algorithm, start),
            int(options.seed),
        )

    @property
    def steps(self) -> int:
        """How many Lloyd steps to take; many centres take longer to settle."""
        return self.effort.steps + min(self.colors // 64, 2)

    @property
    def reseats(self) -> bool:
        """Whether to try moving the least useful centres to where the error is."""
        is_worth_it = self.colors <= _MOST_RESEATED and self.megapixels >= _RESEATING_MEGAPIXELS
        return is_worth_it and self.effort == EFFORTS["default"]

    @property
    def space(self) -> ColorSpace:
        """The working space."""
        return WORKING_SPACES[self.space_name]
