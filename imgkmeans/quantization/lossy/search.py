"""The search for the palette and indices that best meet a goal.

Two kinds of attempt compete. *Plain* ones give each pixel its nearest entry, or dither as asked,
and are steered by the number of colours; they suit line art. *Coded* ones weigh error against the
file's bits, and are steered by their strictness, the bits that a squared error is worth; they suit
everything else. A large image is searched on a sample of its tiles, and the answer confirmed.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.window import Window
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.lossy.copying import Choice, Draft
from imgkmeans.quantization.lossy.distortion import Original, refit
from imgkmeans.quantization.lossy.goals import Attempt, Goal, best_of, last_within
from imgkmeans.quantization.pipeline import Assignment
from imgkmeans.quantization.prepared import PreparedTile

Coder = Callable[[Draft], Choice]
"""One pass of choosing indices for a format."""

MOST_CODED = 256  # entries: an index is a byte
_STRICTNESS = 10.0, 1e7  # from a smear to plain error diffusion
_DITHERING = 4e4  # from this strictness on, most further bytes go to dithering
_FIRST_BREADTH = 2  # the first pass only measures
_PASSES, _MOST_PASSES = 4, 9  # after the former, a pass that meets the goal loosely will do
_HELPED_FROM = 2.0  # times the whole's loss: a tile that loses more is treated more strictly
_LEAST_HELP, _MOST_HELP = 0.2, 300.0
_COUNT_SLACK = 0.15
_LEAST_PHOTO = 1 << 18  # pixels: in fewer, a full palette's own bytes may not pay
_SAMPLED_FROM = 3_000_000  # pixels
_CLIPS, _CLIP_FRAMES = 4, 4
_CLIPPED_FROM = 10_000_000  # pixels
_SAMPLE_SIDE, _SAMPLE_SQUARES = 128, 64  # a palette refitted to fewer would suit only them


@dataclass
class Search:
    """The attempts that can be made at one image.

    Attributes
    ----------
    image : PreparedTile
    fit : callable
        Gives the palette for a number of colours.
    counts : range
        The numbers of colours to choose from.
    exact : ndarray of shape (n, 4)
        Colours that are in every palette, and whose pixels must not change.
    encode : callable
        Gives an attempt's file.
    coder : callable or None
        Without one, all attempts are plain.
    breadth : int
        How widely the coder searches.
    is_graphic : bool
        Whether the image has flat areas enough for few colours to be worth trying.
    most_coded : int
        The most colours that the coder should get.
    lavishness : float
        The coder also tries a count this far from a plain attempt's toward the most.
    """

    image: PreparedTile
    fit: Callable[[int], Assignment]
    counts: range
    exact: np.ndarray
    encode: Callable[[Attempt], bytes]
    coder: Coder | None
    breadth: int
    is_graphic: bool
    most_coded: int = MOST_CODED
    lavishness: float = 0.5

    @cached_property
    def original(self) -> Original:
        """The image, ready for scoring."""
        return Original(self.image.pixels, self.image.importance, self.exact)

    def best(self, goal: Goal) -> Attempt:
        """The best attempt that meets a goal, or else the nearest to meeting it."""
        sample = _sample(self.image) or (_clips(self.image) if goal.slope < 0 else None)
        if sample is None:
            return self._searched(goal)
        share = sample.pixels.size / self.image.pixels.size
        guess = replace(self, image=sample).best(goal.for_part(share))
        if guess.strictness is not None:
            found = self.coded(guess.count, goal, guess.strictness, guess.entries)
        else:
            found = self._plain_from(guess.count, goal)
        if goal.excess(found) <= 1 or (guess.strictness and guess.count == self.counts[-1]):
            return found
        return best_of([found, self._searched(goal)], goal)  # the sample missed something

    def plain(self, count: int) -> Attempt:
        """The attempt with so many colours."""
        assignment = self.fit(count)
        entries = assignment.mapper.entries
        return Attempt(assignment.indices(self.image), entries, self.original, self.encode, count)

    def coded(
        self, count: int, goal: Goal, guess: float | None = None, start: np.ndarray | None = None
    ) -> Attempt:
        """Pass over the image until a strictness just meets the goal.

        Each pass also refits the palette, learns the symbols' costs, and helps the worst tiles.
        An earlier search may give a `guess` at the strictness, and entries to `start` from.
        """
        assert self.coder
        assignment = self.fit(count)._replace(dither=None)
        nearest, entries = assignment.indices(self.image), assignment.mapper.entries
        fixed = np.isin(keys_of(entries), keys_of(to_depth(self.exact, entries.dtype)))
        fixed |= not assignment.is_fitted
        shares = np.full(len(entries), 0.5 / len(entries))
        helps = np.ones_like(self.original.smoothness)
        strictness, tolerance = guess or goal.first_strictness(nearest.size), goal.tolerance
        if start is not None:
            entries, tolerance = start, 2 * tolerance
        floor = goal.smooth_strictness * self.original.smoothness
        best, earlier = None, None
        for number in range(int(start is not None), _MOST_PASSES):
            strictness = min(max(strictness, _STRICTNESS[0]), _STRICTNESS[1])
            breadth = self.breadth if number else _FIRST_BREADTH
            by_tile = np.maximum(helps * strictness, floor)
            choice = self.coder(Draft(self.original, entries, nearest, by_tile, shares, breadth))
            attempt = Attempt(
                choice.indices,
                entries,
                self.original,
                self.encode,
                count,
                strictness,
                plan=choice.plan,
            )
            is_met, drift = goal.excess(attempt) <= 1, goal.drift(attempt)
            if number:
                best = attempt if best is None else _closer(best, attempt, goal)
                if is_met and drift >= 1 - tolerance:
                    break
                patience = _PASSES + 2 * (goal.drift(best) < 1 - 3 * tolerance)
                if goal.excess(best) <= 1 and number + 1 >= patience:
                    break
                if earlier and earlier[0] == strictness and drift > 0.99 * earlier[1]:
                    break  # at the end of the range, and refitting gains no more
            drift *= 1 if number else goal.first_gain
            aim = 1 - tolerance / 2 * max(1, number - _PASSES + 2)
            slope = _slope(goal.slope_at(strictness, drift), earlier, (strictness, drift))
            earlier = strictness, drift
            step = min(max(aim / drift, 1e-3) ** (1 / slope), 30)
            if strictness >= _DITHERING and number < _PASSES - 1 and drift < 1.5:
                step = min(step, 2)  # refitting may yet close the gap, and costs no bytes
            # While only a part fails, easing the whole would undo the help that it gets.
            strictness *= max(step, 1) if not is_met and drift <= 1 else step
            entries, shares = refit(entries, choice.pulls, fixed), choice.shares
            helps = _helped(helps, attempt, goal)
        assert best
        return best

    def _searched(self, goal: Goal) -> Attempt:
        most = min(self.counts[-1], max(self.most_coded, self.counts[0]))
        if self.coder is None or most not in self.counts:
            return self._best_plain(goal)
        found = self.coded(most, goal)
        is_photo = not self.is_graphic and found.indices.size >= _LEAST_PHOTO
        if goal.excess(found) <= 1 and (is_photo or _clips(self.image)):
            return found
        plain = self._best_plain(goal)
        attempts = [found, plain]
        between = round(plain.count * (most / plain.count) ** self.lavishness)
        if goal.excess(plain) <= 1 and between < 0.6 * most:
            attempts.append(self.coded(between, goal, found.strictness))
        return best_of(attempts, goal)

    def _best_plain(self, goal: Goal) -> Attempt:
        """The fewest colours for a quality, or the most for a size."""
        counts = self.counts if goal.slope > 0 else self.counts[::-1]
        excess = functools.cache(lambda count: goal.excess(self.plain(count)))
        return self.plain(last_within(excess, counts, 1, _COUNT_SLACK) or counts[0])

    def _plain_from(self, count: int, goal: Goal) -> Attempt:
        """The first attempt that meets the goal, going from a guessed count to safer ones."""
        step = 0.8 if goal.slope > 0 else 1.25
        while True:
            attempt = self.plain(count)
            safer = math.floor(count * step) if step < 1 else math.ceil(count * step)
            safer = min(max(safer, self.counts[0]), self.counts[-1])
            if goal.excess(attempt) <= 1 or safer == count:
                return attempt
            count, step = safer, step**1.5


def _closer(first: Attempt, second: Attempt, goal: Goal) -> Attempt:
    """Of two passes, the one that meets the goal more narrowly, or misses it by less."""
    if max(goal.excess(first), goal.excess(second)) <= 1:
        return max(second, first, key=goal.drift)
    return min(second, first, key=goal.excess)


def _slope(usual: float, earlier: tuple[float, float] | None, later: tuple[float, float]) -> float:
    """How drift follows strictness: as two passes show, if that is near the usual."""
    if earlier is None or abs(math.log(later[0] / earlier[0])) < 0.3:
        return usual
    seen = math.log(later[1] / earlier[1]) / math.log(later[0] / earlier[0])
    return usual * min(max(seen / usual, 0.5), 1.5)


def _helped(helps: np.ndarray, attempt: Attempt, goal: Goal) -> np.ndarray:
    """Even out the frames, and raise the strictness of the tiles far worse than the whole."""
    whole = attempt.whole_loss
    by_frame = (100 - np.array(attempt.score.frames) + 1e-6) / (whole + 1e-6)
    helps = np.maximum(helps * by_frame.clip(0.7)[:, None, None] ** 2, _LEAST_HELP)
    if goal.slope < 0:  # with points to spare, no tile needs to be better than the goal asks
        whole = max(whole, 0.7 * whole / goal.drift(attempt))
    ratios = (100 - attempt.score.tiles) / (_HELPED_FROM * whole + 1e-6)
    return np.minimum(helps * ratios.clip(1, 2) ** 4, _MOST_HELP).astype(np.float32)


def _sample(image: PreparedTile) -> PreparedTile | None:
    """A mosaic of a large still's squares, evenly from the plainest to the busiest.

    It is as wide as the image, so that copies reach as many rows up.
    """
    side = _SAMPLE_SIDE
    frames, height, width = image.pixels.shape[:3]
    rows, columns = height // side, width // side
    if frames > 1 or rows * columns * side**2 < _SAMPLED_FROM:
        return None

    def squares(values: np.ndarray) -> np.ndarray:
        cropped = values[0, : rows * side, : columns * side]
        return cropped.reshape(rows, side, columns, side, -1).swapaxes(1, 2)

    probes = squares(image.pixels)[:, :, ::8, ::8].astype(np.float32)
    order = np.argsort(np.abs(np.diff(probes, axis=3)).mean(axis=(2, 3, 4)), None, kind="stable")
    across = min(columns, _SAMPLE_SQUARES)
    down = max(round(_SAMPLE_SQUARES / across), 2)
    picks = order[(np.arange(across * down) * 2 + 1) * len(order) // (2 * across * down)]
    picks = np.divmod(np.sort(picks), columns)

    def mosaic(values: np.ndarray) -> np.ndarray:
        picked = squares(values)[picks].reshape(down, across, side, side, -1)
        return picked.swapaxes(1, 2).reshape(1, down * side, across * side, *values.shape[3:])

    pixels = mosaic(image.pixels)
    importance = None if image.importance is None else mosaic(image.importance)
    return image._replace(pixels=pixels, importance=importance, window=Window.of(pixels.shape))


def _clips(image: PreparedTile) -> PreparedTile | None:
    """A few runs of a long animation's frames. They tell its score, though not its size."""
    frames = len(image.pixels)
    if frames < 3 * _CLIPS * _CLIP_FRAMES or image.pixels[..., 0].size < _CLIPPED_FROM:
        return None
    starts = (2 * np.arange(_CLIPS) + 1) * frames // (2 * _CLIPS)
    picks = np.add.outer(starts, np.arange(_CLIP_FRAMES)).ravel()
    pixels = image.pixels[picks]
    importance = None if image.importance is None else image.importance[picks]
    return image._replace(pixels=pixels, importance=importance, window=Window.of(pixels.shape))
