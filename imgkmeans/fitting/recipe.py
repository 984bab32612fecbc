"""How a palette is to be fitted."""

from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.method import Method
from imgkmeans.errors import check_choice, check_integer
from imgkmeans.features.appearance import WORKING_SPACES
from imgkmeans.features.color import ColorSpace
from imgkmeans.io.depth import to_depth
from imgkmeans.output.palette import listed_colors

MOST_COLORS = 1 << 16
_MOST_AUTOMATIC = 32
# Lower ratios save more small things, at a cost to everything else. Those who ask for RGB want a
# low squared error, so there only glaring cases count.
_ACCENT_RATIO, _PLAIN_ACCENT_RATIO = 6.0, 12.0


class Effort(NamedTuple):
    """What each `effort` trades time for."""

    thoroughness: float  # scales the sample of pixels
    fineness: float  # of the bins that k-means sees
    steps: int  # of Lloyd's algorithm
    rounds: int  # of breathing k-means, each from the best so far


EFFORTS = {
    "fast": Effort(0.25, 0.8, 3, rounds=0),
    "default": Effort(1.0, 1.9, 8, rounds=0),
    "max": Effort(16.0, 4.0, 20, rounds=3),
}


class Recipe(NamedTuple):
    """Checked options, the same for an image, its tiles or a folder."""

    colors: int
    space_name: str
    effort: Effort
    keep: np.ndarray  # (n, 4) at any depth
    method: Method  # an array as its start holds RGBA colours
    seed: int
    automatic: bool  # whether `colors` is only a limit, and the count is to be chosen
    accent_ratio: float  # times the typical error, beyond which a small thing gets an entry

    @classmethod
    def checked(
        cls,
        colors: object,
        space: str,
        effort: str,
        keep: Any,
        algorithm: str,
        init: Any,
        seed: int,
    ) -> "Recipe":
        """Check the options as users give them."""
        check_choice("space", space, WORKING_SPACES)
        check_choice("effort", effort, EFFORTS)
        automatic = isinstance(colors, str) and colors == "auto"
        count = _MOST_AUTOMATIC if automatic else check_integer("colors", colors, 1, MOST_COLORS)
        start = init if isinstance(init, str) else to_depth(listed_colors(init), np.float64)
        method = Method.of(algorithm, start)
        ratio = _PLAIN_ACCENT_RATIO if space == "rgb" else _ACCENT_RATIO
        seed = check_integer("seed", seed, 0)
        return cls(
            count, space, EFFORTS[effort], listed_colors(keep), method, seed, automatic, ratio
        )

    @property
    def space(self) -> ColorSpace:
        """The working space."""
        return WORKING_SPACES[self.space_name]
