"""Rate control: steering the Lagrange multiplier, from pass to pass, until a goal is just met."""

import math

import numpy as np

from imgkmeans.quantization.lossy.goals import Attempt, Goal, QualityGoal
from imgkmeans.quantization.lossy.original import Original

_LEAST, _MOST = 10.0, 1e7  # bits per squared error: from a smear to plain error diffusion
_DITHERING = 4e4  # from this multiplier on, most further bytes go to dithering
_LONGEST_STEP = 30  # times the multiplier
_LAST_RESORT = 4  # times the multiplier, when boosts alone do not mend a tile
_PASSES, _MOST_PASSES = 4, 9  # after the former, a pass that meets the goal loosely will do
_BOOSTED_FROM = 1.2  # times the whole's loss: a tile that loses more gets a higher multiplier
_LEAST_BOOST, _MOST_BOOST = 0.2, 300.0
_PRUNED_SLOPE = 1.7  # times the usual: with the multiplier, the number of entries falls too
_OUTGROWN = 1.3  # a palette is pruned anew when the multiplier has moved by this factor


class RateControl:
    """The multipliers for the next pass, given the passes so far.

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
        self._passes = 0 if guess is None else 1  # a guess saves the pass that only measures
        self._tolerance = goal.tolerance * (1 if guess is None else 2)
        self._floors = goal.smooth_multiplier * original.smoothness
        self._boosts = np.ones_like(original.smoothness)
        self._pruned_for = 0.0
        self._best: Attempt | None = None
        self._last: tuple[float, float] | None = None  # a multiplier and its excess

    @property
    def by_tile(self) -> np.ndarray:
        """Each tile's multiplier."""
        return np.maximum(self._boosts * self.multiplier, self._floors)

    @property
    def is_measuring(self) -> bool:
        """Whether the next pass only tells where to start."""
        return self._passes == 0

    def pruning(self) -> float | None:
        """The multiplier for which to prune the palette anew after a pass, if that is due."""
        wanted = self.multiplier
        if self._passes > _PASSES and not self._has_met and isinstance(self._goal, QualityGoal):
            wanted = max(wanted, _OUTGROWN**4 * self._pruned_for)  # a tile may lack its colours
        if wanted / _OUTGROWN < self._pruned_for < wanted * _OUTGROWN:
            return None
        self._pruned_for = wanted
        return wanted

    def review(self, attempt: Attempt) -> Attempt | None:
        """Take in a pass. Give the best of all if no further one is needed."""
        goal = self._goal
        excess, is_met = goal.whole_excess(attempt), goal.excess(attempt) <= 1
        if self.is_measuring:
            excess *= goal.first_gain
        else:
            self._best = _closer(self._best or attempt, attempt, goal)
            if self._is_done(excess):
                return self._best
        step = self._step(excess)
        if not is_met and excess <= 1:  # only some tiles fail, and their boosts come first
            step = 1 if self._passes < _MOST_PASSES - 3 else _LAST_RESORT
        self._last = self.multiplier, excess
        self.multiplier = _within_range(self.multiplier * step)
        self._boosts = _boosted(self._boosts, attempt, goal)
        self._passes += 1
        return None

    @property
    def _has_met(self) -> bool:
        return self._best is not None and self._goal.excess(self._best) <= 1

    def _is_done(self, excess: float) -> bool:
        assert self._best
        passes, unused = self._passes + 1, 1 - self._goal.whole_excess(self._best)
        patience = _PASSES + 2 * (unused > 3 * self._tolerance)
        if self._has_met and (unused <= self._tolerance or passes >= patience):
            return True
        # At an end of the range, only refitting is left, and it may gain no more.
        multiplier, before = self._last or (None, math.inf)
        is_stuck = multiplier == self.multiplier in (_LEAST, _MOST) and excess > 0.99 * before
        return is_stuck or passes == _MOST_PASSES

    def _step(self, excess: float) -> float:
        """The factor by which to change the multiplier. Late passes aim further inside the goal."""
        aim = 1 - self._tolerance / 2 * max(1, self._passes - _PASSES + 2)
        slope = self._goal.slope_at(self.multiplier, excess)
        if self.is_measuring and (excess - 1) * slope > 0:
            slope *= _PRUNED_SLOPE
        if self._last and abs(moved := math.log(self.multiplier / self._last[0])) > 0.3:
            seen = math.log(excess / self._last[1]) / moved
            slope *= min(max(seen / slope, 0.5), 2)
        step = min(max(aim / excess, 1e-3) ** (1 / slope), _LONGEST_STEP)
        if self.multiplier >= _DITHERING and self._passes < _PASSES - 1 and excess < 1.5:
            return min(step, 2)  # refitting may yet close the gap, and costs no bytes
        return max(step, 1 / _LONGEST_STEP)


def _within_range(multiplier: float) -> float:
    return min(max(multiplier, _LEAST), _MOST)


def _closer(first: Attempt, second: Attempt, goal: Goal) -> Attempt:
    """Of two passes, the one that meets the goal more narrowly, or misses it by less."""
    if max(goal.excess(first), goal.excess(second)) <= 1:
        return max(second, first, key=goal.whole_excess)
    return min(second, first, key=goal.excess)


def _boosted(boosts: np.ndarray, attempt: Attempt, goal: Goal) -> np.ndarray:
    """Even out the frames, and raise the multipliers of the tiles far worse than the whole."""
    whole = attempt.whole_loss
    by_frame = (attempt.losses.frames / whole).clip(0.7)
    if attempt.losses.frames.any():
        boosts = np.maximum(boosts * by_frame[:, None, None] ** 2, _LEAST_BOOST)
    if isinstance(goal, QualityGoal):  # with points to spare, no tile need be better than asked
        whole = max(whole, 0.7 * (100 - goal.quality))
    ratios = attempt.losses.tiles / (_BOOSTED_FROM * whole)
    return np.minimum(boosts * ratios.clip(1, 2) ** 4, _MOST_BOOST).astype(np.float32)
