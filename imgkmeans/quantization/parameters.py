"""What the options mean for a fit: the numbers behind each effort, and what is minimised."""

from typing import Literal, NamedTuple

import numpy as np

from imgkmeans.core.method import Method
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.options import FitOptions, Space
from imgkmeans.quantization.palette import listed_colors

_MOST_AUTOMATIC = 32  # colours that "auto" may choose
# A short run of breathing k-means mends a palette that started badly. It is left out above so
# many colours, where one misplaced centre hardly matters, and below so many megapixels, where its
# millisecond would be a large part of the job.
_MOST_BREATHING_COLORS = 64
_LEAST_BREATHING_MEGAPIXELS = 2

Freedom = Literal["none", "colors", "count"]
"""What tracing an SVG may change: nothing, the palette's colours, or also their number."""


class EffortLevel(NamedTuple):
    """What each `effort` trades time for."""

    sample_scale: float  # a factor on the number of pixels that are sampled
    fineness: float  # colours are pooled into bins before k-means; higher makes them smaller
    steps: int  # of Lloyd's algorithm; large palettes take up to two more
    rounds: int  # full runs of breathing k-means, each starting from the best so far
    breadth: int  # how widely a lossy coder searches: the places to copy from, or LZW's beam


EFFORTS = {
    "fast": EffortLevel(0.25, 0.8, 2, rounds=0, breadth=4),
    "default": EffortLevel(1.0, 1.9, 5, rounds=0, breadth=12),
    "max": EffortLevel(16.0, 4.0, 20, rounds=3, breadth=128),
}


class Objective(NamedTuple):
    """What a palette is fitted for, as departures from the least squared error."""

    accent_ratio: float  # a small object gets an entry if its error is this many times the typical
    masking: float  # how strongly to discount busy areas, where errors are harder to see
    weight_power: float  # each colour's weight is raised to this; below 1 favours rare colours
    sampling: float = 1.0  # a further factor on the sample, where the last percent of error counts


PERCEPTUAL = Objective(6.0, 20.0, 1.0)
DITHERED = Objective(6.0, 20.0, 0.75)  # dithering can mix only what lies between the entries
CODED = Objective(6.0, 50.0, 1.0)  # for `quality`, whose coder hides error in busy areas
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
    method: Method  # if its `init` is an array, the rows are RGBA colours
    seed: int
    megapixels: float = 0.0  # of the picture; 0 when one palette is fitted to several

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
    def breathes_briefly(self) -> bool:
        """Whether to try moving the least useful centres to where the error is greatest."""
        is_large = self.megapixels >= _LEAST_BREATHING_MEGAPIXELS
        is_default = self.effort == EFFORTS["default"]
        return is_large and is_default and self.colors <= _MOST_BREATHING_COLORS

    @property
    def space(self) -> ColorSpace:
        """The working space."""
        return WORKING_SPACES[self.space_name]
