"""What a search aims at, a score or a size, and how far an attempt is from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.io.encoding import Packing
from imgkmeans.quantization.lossy.original import Losses, Original

# At quality 80 an image may lose 20 points. Then no macroblock may lose more than 2.5 times that,
# which is 50, and no frame more than 21.4.
_WORST_BLOCK, _WORST_FRAME = 2.5, 1.07
_TYPICAL_MULTIPLIER = 4.5e4  # of a photo at quality 80, where it takes 0.3 bytes a pixel
_SAMPLE_MARGIN = 0.07  # the share of the allowed loss that a sample leaves unused
_TINY = 1e-6


@dataclass(eq=False)
class Attempt:
    """One way to store an image. It is scored and encoded only if a goal asks."""

    indices: np.ndarray  # (frames, height, width)
    entries: np.ndarray  # (k, 4)
    original: Original
    encode: Callable[["Attempt"], bytes]
    count: int  # the colours asked of the fit
    multiplier: float | None = None  # the coder's Lagrange multiplier; None for a plain attempt
    packing: Packing = "tight"
    plan: np.ndarray | None = None

    @cached_property
    def losses(self) -> Losses:
        """The points that it loses, by frame and by macroblock."""
        return self.original.losses(self.indices, self.entries)

    @cached_property
    def data(self) -> bytes:
        """The file."""
        return self.encode(self)

    @cached_property
    def whole_loss(self) -> float:
        """The frames' mean loss in points, or the worst frame's, scaled to the same limit."""
        frames = self.losses.frames
        return max(float(frames.mean()), float(frames.max()) / _WORST_FRAME, _TINY)

    @cached_property
    def loss(self) -> float:
        """`whole_loss`, or the worst macroblock's loss, scaled to the same limit."""
        return max(self.whole_loss, float(self.losses.blocks.max()) / _WORST_BLOCK)


@dataclass(frozen=True)
class QualityGoal:
    """The smallest file with at least this score."""

    quality: float
    slope: ClassVar = -0.32  # of `whole_usage` against the multiplier, on logarithmic axes
    tolerance: ClassVar = 0.09  # how much of the allowance may go unused
    first_gain: ClassVar = 0.93  # the factor by which the palette's first refit lowers the loss

    def usage(self, attempt: Attempt) -> float:
        """The share of the allowance that an attempt uses. At most 1 meets the goal."""
        return attempt.loss / max(100 - self.quality, _TINY)

    def whole_usage(self, attempt: Attempt) -> float:
        """`usage` without regard to single macroblocks, which have multipliers of their own."""
        return attempt.whole_loss / max(100 - self.quality, _TINY)

    def rank(self, attempt: Attempt) -> float:
        """Lower for the better of two attempts that meet the goal."""
        return len(attempt.data)

    def slope_at(self, multiplier: float, usage: float) -> float:
        """The slope to expect. At a high multiplier, what limits the score is the palette."""
        return self.slope * (0.4 if usage > 1 and multiplier >= _TYPICAL_MULTIPLIER else 1)

    def first_multiplier(self, pixels: int) -> float:
        """A guess that suits a typical photo."""
        return _TYPICAL_MULTIPLIER * (max(100 - self.quality, 1) / 20) ** (1 / self.slope)

    @property
    def smooth_multiplier(self) -> float:
        """The least multiplier in a smooth area, which a lower one would shade with stripes."""
        return min(self.first_multiplier(0), _TYPICAL_MULTIPLIER)

    def for_sample(self, share: float) -> "QualityGoal":
        """The goal for a sample that is this share of the image, with a margin for chance."""
        return QualityGoal(100 - (100 - self.quality) * (1 - _SAMPLE_MARGIN))


@dataclass(frozen=True)
class SizeGoal:
    """The best picture in at most so many bytes. The methods are those of `QualityGoal`."""

    max_bytes: float
    slope: ClassVar = 0.27
    tolerance: ClassVar = 0.03
    first_gain: ClassVar = 1.0
    smooth_multiplier: ClassVar = 0.0

    def usage(self, attempt: Attempt) -> float:
        return len(attempt.data) / self.max_bytes

    whole_usage = usage

    def rank(self, attempt: Attempt) -> float:
        return attempt.loss

    def slope_at(self, multiplier: float, usage: float) -> float:
        return self.slope

    def first_multiplier(self, pixels: int) -> float:
        return _TYPICAL_MULTIPLIER * (self.max_bytes / pixels / 0.3) ** (1 / self.slope)

    def for_sample(self, share: float) -> "SizeGoal":
        return SizeGoal(self.max_bytes * share * (1 - self.tolerance))


Goal = QualityGoal | SizeGoal


def best_of(attempts: list[Attempt], goal: Goal) -> Attempt:
    """The best attempt that meets a goal, or else the nearest to meeting it."""
    good = [attempt for attempt in attempts if goal.usage(attempt) <= 1]
    if len(good) == 1:
        return good[0]
    return min(good, key=goal.rank) if good else min(attempts, key=goal.usage)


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
