"""What a search aims at, a score or a size, and how far an attempt is from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.io.encoding import Packing
from imgkmeans.quantization.lossy.distortion import Original
from imgkmeans.quantization.ssimulacra import Score

# A tile may lose this many times the points that the whole may: 50 is the least at quality 80.
# In a photo the worst tile loses about twice as many; a subject on a blank page, far more.
WORST_PART = 2.5
_WORST_FRAME = 1.07  # the same for a frame: 68 is the least at quality 70
_TYPICAL_STRICTNESS = 4.5e4  # of a photo at quality 80, where it takes 0.3 bytes a pixel
_SAMPLE_MARGIN = 0.07  # of the points that may be lost
_TINY = 1e-6


@dataclass(eq=False)
class Attempt:
    """One way to store an image. It is scored and encoded only if a goal asks."""

    indices: np.ndarray  # (frames, height, width)
    entries: np.ndarray  # (k, 4)
    original: Original
    encode: Callable[["Attempt"], bytes]
    count: int  # the colours asked of the fit
    strictness: float | None = None  # if the indices were chosen for their bits
    packing: Packing = "tight"
    plan: np.ndarray | None = None

    @cached_property
    def score(self) -> Score:
        """SSIMULACRA2, of the whole and by tile."""
        return self.original.score(self.indices, self.entries)

    @cached_property
    def data(self) -> bytes:
        """The file."""
        return self.encode(self)

    @property
    def whole_loss(self) -> float:
        """The points below 100, for the frames' mean or in proportion for the worst frame."""
        return max(100 - self.score.whole, (100 - min(self.score.frames)) / _WORST_FRAME)

    @property
    def loss(self) -> float:
        """The points below 100, for the whole or in proportion for the worst part."""
        return max(self.whole_loss, (100 - float(self.score.tiles.min())) / WORST_PART)


@dataclass(frozen=True)
class QualityGoal:
    """The smallest file with at least this score."""

    quality: float
    slope: ClassVar = -0.32  # of the logarithm of `drift` against that of strictness
    tolerance: ClassVar = 0.08  # how much of the allowance may go unused
    first_gain: ClassVar = 0.93  # what the first refit of the palette does to `drift`

    def excess(self, attempt: Attempt) -> float:
        """An attempt's part of what is allowed; at most 1 meets the goal."""
        return max(attempt.loss, _TINY) / max(100 - self.quality, _TINY)

    def drift(self, attempt: Attempt) -> float:
        """The part of `excess` that the strictness of the whole image answers for."""
        return max(attempt.whole_loss, _TINY) / max(100 - self.quality, _TINY)

    def rank(self, attempt: Attempt) -> float:
        """Lower for the better of two attempts that meet the goal."""
        return len(replace(attempt, packing="quick").data)

    def slope_at(self, strictness: float, drift: float) -> float:
        """The slope ahead. A strict pass lacks mostly colours, and so gains slowly."""
        return self.slope * (0.4 if drift > 1 and strictness >= _TYPICAL_STRICTNESS else 1)

    def first_strictness(self, pixels: int) -> float:
        """A guess that suits a typical photo."""
        return _TYPICAL_STRICTNESS * (max(100 - self.quality, 1) / 20) ** (1 / self.slope)

    @property
    def smooth_strictness(self) -> float:
        """The least for a smooth area, which a laxer one would shade with stripes."""
        return min(self.first_strictness(0), _TYPICAL_STRICTNESS)

    def for_part(self, share: float) -> "QualityGoal":
        """The goal for a sample that is this share of the image, with a margin for its luck."""
        return QualityGoal(100 - (100 - self.quality) * (1 - _SAMPLE_MARGIN))


@dataclass(frozen=True)
class SizeGoal:
    """The best picture in at most so many bytes. The methods are those of `QualityGoal`."""

    max_bytes: float
    slope: ClassVar = 0.27
    tolerance: ClassVar = 0.03
    first_gain: ClassVar = 1.0
    smooth_strictness: ClassVar = 0.0

    def excess(self, attempt: Attempt) -> float:
        return len(attempt.data) / self.max_bytes

    drift = excess

    def rank(self, attempt: Attempt) -> float:
        return attempt.loss

    def slope_at(self, strictness: float, drift: float) -> float:
        return self.slope

    def first_strictness(self, pixels: int) -> float:
        return _TYPICAL_STRICTNESS * (self.max_bytes / pixels / 0.3) ** (1 / self.slope)

    def for_part(self, share: float) -> "SizeGoal":
        return SizeGoal(self.max_bytes * share * (1 - self.tolerance))


Goal = QualityGoal | SizeGoal


def best_of(attempts: list[Attempt], goal: Goal) -> Attempt:
    """The best attempt that meets a goal, or else the nearest to meeting it."""
    good = [attempt for attempt in attempts if goal.excess(attempt) <= 1]
    if len(good) == 1:
        return good[0]
    return min(good, key=goal.rank) if good else min(attempts, key=goal.excess)


def last_within(
    measure: Callable[[int], float], counts: range, limit: float, slack: float = 0.0
) -> int | None:
    """The last count whose measure is within the limit, given that measures rise along the range.

    It may fall short by a share of `slack`. Both error and size are nearly straight lines against
    the count on logarithmic axes.
    """
    good, bad = counts[0], counts[-1]
    if measure(good) > limit:
        return None
    if measure(bad) <= limit:
        return bad
    guesses = 0
    while abs(bad - good) > max(1, slack * good):
        guesses += 1
        part = 0.5
        if guesses % 3 and measure(good) > 1e-3 * limit:
            part = math.log(limit / measure(good)) / math.log(measure(bad) / measure(good))
        guess = round(good * (bad / good) ** part)
        guess = min(max(guess, min(good, bad) + 1), max(good, bad) - 1)
        good, bad = (guess, bad) if measure(guess) <= limit else (good, guess)
    return good
