"""What a search aims at, a score or a size, and how far an attempt is from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.io.encoding import Packing
from imgkmeans.quantization.lossy.original import Losses, Original

_WORST_TILE = 2.5  # times the points that the whole may lose: at quality 80, a tile may lose 50
_WORST_FRAME = 1.07  # the same for a frame: 68 is the least at quality 70
_TYPICAL_MULTIPLIER = 4.5e4  # of a photo at quality 80, where it takes 0.3 bytes a pixel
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
    multiplier: float | None = None  # if the indices were chosen for their bits
    packing: Packing = "tight"
    plan: np.ndarray | None = None

    @cached_property
    def losses(self) -> Losses:
        """The points that it loses, by frame and by tile."""
        return self.original.losses(self.indices, self.entries)

    @cached_property
    def data(self) -> bytes:
        """The file."""
        return self.encode(self)

    @property
    def whole_loss(self) -> float:
        """The points below 100, for the frames' mean or in proportion for the worst frame."""
        frames = self.losses.frames
        return max(float(frames.mean()), float(frames.max()) / _WORST_FRAME, _TINY)

    @property
    def loss(self) -> float:
        """The points below 100, for the whole or in proportion for the worst tile."""
        return max(self.whole_loss, float(self.losses.tiles.max()) / _WORST_TILE)


@dataclass(frozen=True)
class QualityGoal:
    """The smallest file with at least this score."""

    quality: float
    slope: ClassVar = -0.32  # of `whole_excess` against the multiplier, on logarithmic axes
    tolerance: ClassVar = 0.08  # how much of the allowance may go unused
    first_gain: ClassVar = 0.93  # what the first refit of the palette does to `whole_excess`

    def excess(self, attempt: Attempt) -> float:
        """An attempt's part of what is allowed; at most 1 meets the goal."""
        return attempt.loss / max(100 - self.quality, _TINY)

    def whole_excess(self, attempt: Attempt) -> float:
        """`excess` without regard to single tiles, which have multipliers of their own."""
        return attempt.whole_loss / max(100 - self.quality, _TINY)

    def rank(self, attempt: Attempt) -> float:
        """Lower for the better of two attempts that meet the goal."""
        return len(replace(attempt, packing="quick").data)

    def slope_at(self, multiplier: float, excess: float) -> float:
        """The slope ahead. At a high multiplier mostly colours are lacking, and gains are slow."""
        return self.slope * (0.4 if excess > 1 and multiplier >= _TYPICAL_MULTIPLIER else 1)

    def first_multiplier(self, pixels: int) -> float:
        """A guess that suits a typical photo."""
        return _TYPICAL_MULTIPLIER * (max(100 - self.quality, 1) / 20) ** (1 / self.slope)

    @property
    def smooth_multiplier(self) -> float:
        """The least for a smooth area, which a lower one would shade with stripes."""
        return min(self.first_multiplier(0), _TYPICAL_MULTIPLIER)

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
    smooth_multiplier: ClassVar = 0.0

    def excess(self, attempt: Attempt) -> float:
        return len(attempt.data) / self.max_bytes

    whole_excess = excess

    def rank(self, attempt: Attempt) -> float:
        return attempt.loss

    def slope_at(self, multiplier: float, excess: float) -> float:
        return self.slope

    def first_multiplier(self, pixels: int) -> float:
        return _TYPICAL_MULTIPLIER * (self.max_bytes / pixels / 0.3) ** (1 / self.slope)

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
