"""Rate control: steering the Lagrange multiplier, from pass to pass, until a goal is just met.

On logarithmic axes, both loss and size are nearly straight lines against the multiplier. So each
step follows a typical slope, corrected by that between the last two passes.
"""

import math

import numpy as np

from imgkmeans.quantization.lossy.goals import Attempt, Goal, QualityGoal
from imgkmeans.quantization.lossy.original import Original

# Multipliers, in bits per squared error.
_LEAST, _MOST = 10.0, 1e7  # from a smear to plain error diffusion
_DITHERING = 4e4  # from here on, most further bytes go to dithering
_SATURATED = 1.5e5  # from here on, the score hardly rises
_COPYLESS = 8e5  # from here on, hardly any copy is near enough to be chosen

# Factors of the multiplier.
_LONGEST_STEP = 30
_LAST_RESORT = 4  # the step when a few macroblocks still fail in the last passes
_OUTGROWN = 1.3  # the palette is pruned anew when the multiplier has moved this far
_LEAST_BOOST, _MOST_BOOST = 0.2, 300.0  # a macroblock's own multiplier over the image's

_BOOSTED_FROM = 1.2  # times the image's loss: a macroblock that loses more is boosted
_PASSES, _MOST_PASSES = 4, 9  # from `_PASSES` on, a pass may meet the goal with more to spare

# The first step down also prunes the palette, and so has a curve of its own. Its logarithm is
# ``-factor * abs(gap) ** power``. These are (factor, power) for a still and for an animation.
_FIRST_STEPS = (2.0, 0.8), (1.6, 1.0)


class RateControl:
    """The multipliers for the next pass, given the passes so far.

    Without a guess, the first pass only measures: it tells where to start, and is never the result.

    Attributes
    ----------
    multiplier : float
        The bits that a squared error is worth, in the image as a whole.
    """

    def __init__(self, goal: Goal, original: Original, guess: float | None) -> None:
        self._goal = goal
        self.multiplier = _within_range(
            guess or goal.first_multiplier(original.pixels[..., 0].size)
        )
        self._passes = 0 if guess is None else 1
        self._tolerance = goal.tolerance * (1 if guess is None else 2)
        self._floors = goal.smooth_multiplier * original.smoothness
        self._boosts = np.ones_like(original.smoothness)
        self._first_factor, self._first_power = _FIRST_STEPS[len(original.pixels) > 1]
        self._pruned_for = 0.0
        self._best: Attempt | None = None
        self._last: tuple[float, float] | None = None  # a multiplier and its usage

    @property
    def by_block(self) -> np.ndarray:
        """Each macroblock's multiplier."""
        return np.maximum(self._boosts * self.multiplier, self._floors)

    @property
    def needs_breadth(self) -> bool:
        """Whether a wide search would make the result smaller."""
        return self._passes > 0 and self.multiplier < _COPYLESS

    def pruning(self) -> float | None:
        """The multiplier for which to prune the palette anew after a pass, if that is due."""
        wanted = self.multiplier
        if self._passes > _PASSES and not self._has_met and isinstance(self._goal, QualityGoal):
            wanted = max(wanted, _OUTGROWN**4 * self._pruned_for)  # some part may lack its colours
        if wanted / _OUTGROWN < self._pruned_for < wanted * _OUTGROWN:
            return None
        self._pruned_for = wanted
        return wanted

    def review(self, attempt: Attempt) -> Attempt | None:
        """Take in a pass. Give the best of all if no further one is needed."""
        goal = self._goal
        usage, is_met = goal.whole_usage(attempt), goal.usage(attempt) <= 1
        if self._passes == 0:
            usage *= goal.first_gain
        else:
            self._best = _better(self._best or attempt, attempt, goal)
            if self._is_done(self._best, usage):
                return self._best
        step = self._step(usage)
        if not is_met and usage <= 1:  # only some macroblocks fail, so their boosts come first
            step = 1 if self._passes < _MOST_PASSES - 3 else _LAST_RESORT
        self._last = self.multiplier, usage
        self.multiplier = _within_range(self.multiplier * step)
        self._boosts = _boosted(self._boosts, attempt, goal)
        self._passes += 1
        return None

    @property
    def _has_met(self) -> bool:
        return self._best is not None and self._goal.usage(self._best) <= 1

    def _is_done(self, best: Attempt, usage: float) -> bool:
        passes, unused = self._passes + 1, 1 - self._goal.whole_usage(best)
        patience = _PASSES + 2 * (unused > 3 * self._tolerance)
        if self._has_met and (unused <= self._tolerance or passes >= patience):
            return True
        if self._last and (self._last[0] == self.multiplier == _LEAST or self._is_saturated(usage)):
            # Little but refitting is left to try. Stop unless it gains fast enough.
            gain = usage / self._last[1]
            if gain > 0.99 or usage * gain ** (_MOST_PASSES - passes) > 1:
                return True
        return passes == _MOST_PASSES

    def _is_saturated(self, usage: float) -> bool:
        """Whether a higher multiplier would hardly help, since the palette limits the score."""
        assert self._last
        is_stuck = usage > 1 and not self._has_met and _SATURATED <= self._last[0] < self.multiplier
        return is_stuck or self._last[0] == self.multiplier == _MOST

    def _step(self, usage: float) -> float:
        """The factor by which to change the multiplier. Late passes aim further inside the goal."""
        aim = 1 - self._tolerance / 2 * max(1, self._passes - _PASSES + 2)
        slope = self._goal.slope_at(self.multiplier, usage)
        if self._last and self._passes > 1 and abs(math.log(self.multiplier / self._last[0])) > 0.3:
            seen = math.log(usage / self._last[1]) / math.log(self.multiplier / self._last[0])
            slope *= min(max(seen / slope, 0.7), 2)
        gap = math.log(max(aim / usage, 1e-3))
        step = math.exp(min(gap / slope, math.log(_LONGEST_STEP)))
        if self._passes == 0 and step < 1:
            step = math.exp(-self._first_factor * abs(gap) ** self._first_power)
        if self.multiplier >= _DITHERING and self._passes < _PASSES - 1 and usage < 1.5:
            return min(step, 2)  # refitting may yet close the gap, and costs no bytes
        return max(step, 1 / _LONGEST_STEP)


def _within_range(multiplier: float) -> float:
    return min(max(multiplier, _LEAST), _MOST)


def _better(earlier: Attempt, later: Attempt, goal: Goal) -> Attempt:
    """Of two passes, the one that goes further within the goal, or misses it by less."""
    if max(goal.usage(earlier), goal.usage(later)) > 1:
        return min(later, earlier, key=goal.usage)
    if isinstance(goal, QualityGoal):  # the lower multiplier gives the lower rate
        return min(later, earlier, key=lambda attempt: attempt.multiplier or 0)
    return max(later, earlier, key=goal.usage)


def _boosted(boosts: np.ndarray, attempt: Attempt, goal: Goal) -> np.ndarray:
    """Even out the frames, and raise the multipliers of macroblocks far worse than the image."""
    whole = attempt.whole_loss
    by_frame = (attempt.losses.frames / whole).clip(0.7)
    if attempt.losses.frames.any():
        boosts = np.maximum(boosts * by_frame[:, None, None] ** 2, _LEAST_BOOST)
    if isinstance(goal, QualityGoal):  # with points to spare, no part need be better than asked
        whole = max(whole, 0.7 * (100 - goal.quality))
    ratios = attempt.losses.blocks / (_BOOSTED_FROM * whole)
    return np.minimum(boosts * ratios.clip(1, 2) ** 4, _MOST_BOOST).astype(np.float32)
