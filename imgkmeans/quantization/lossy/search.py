"""The search for the palette and indices that best meet a goal.

It is rate-distortion optimization. A coder chooses each pixel's index so that the file's bits (the
rate) plus a Lagrange multiplier times the weighted squared error (the distortion) are least. The
same multiplier says how many entries pay for themselves. Passes over the image adjust it until the
goal is just met. A large image is searched on a sample, and the answer confirmed on the whole.

*Plain* attempts give each pixel its nearest entry, or dither as asked, and are steered by the
number of colours. They serve where there is no coder, or where it does worse.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.lossy.alphabet import Alphabet
from imgkmeans.quantization.lossy.control import RateControl
from imgkmeans.quantization.lossy.copying import Choice, Draft
from imgkmeans.quantization.lossy.goals import Attempt, Goal, QualityGoal, best_of, last_within
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.quantization.lossy.samples import clips_of, mosaic_of
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.pipeline import Assignment
from imgkmeans.quantization.prepared import PreparedTile

MOST_CODED = 256  # entries: an index is a byte
_FIRST_BREADTH = 2  # the first pass only measures
_COUNT_SLACK = 0.15  # a number of colours this near the best is not worth another attempt


class Coder(NamedTuple):
    """How a format's indices are chosen."""

    choose: Callable[[Draft], Choice]  # one pass
    saving: float  # times the entropy of its symbols: what the format saves when entries merge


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
    coder : Coder or None
        Without one, all attempts are plain.
    most_coded : int
        The number of colours that the coder starts from.
    breadth : int
        How widely the coder searches.
    """

    image: PreparedTile
    fit: Callable[[int], Assignment]
    counts: range
    exact: np.ndarray
    encode: Callable[[Attempt], bytes]
    coder: Coder | None
    most_coded: int
    breadth: int

    @cached_property
    def original(self) -> Original:
        """The image, ready for scoring."""
        return Original(self.image, self.exact)

    def best(self, goal: Goal) -> Attempt:
        """The best attempt that meets a goal, or else the nearest to meeting it."""
        guess = self._guess(goal)
        if self.coder is None:
            return self._best_plain(goal, guess)
        found = self._best_coded(goal, guess if guess and guess.multiplier else None)
        is_enough = goal.excess(found) <= 1 and self.counts[-1] <= MOST_CODED
        # A drawn gradient's bands may pass too, and then cost less than the coder's dithering.
        if is_enough and _runs(found) <= _runs(self.plain(self.most_coded)):
            return found
        attempts = [found, self._best_plain(goal, guess)]
        is_pruned = guess is not None and guess.count < (1 - _COUNT_SLACK) * self.most_coded
        if is_pruned and goal.excess(found) > 1:
            attempts.append(self._best_coded(goal, None))  # the sample may have pruned too much
        return best_of(attempts, goal)

    def plain(self, count: int) -> Attempt:
        """The plain attempt with so many colours."""
        assignment = self.fit(count)
        entries = assignment.mapper.entries
        return Attempt(assignment.indices(self.image), entries, self.original, self.encode, count)

    def _guess(self, goal: Goal) -> Attempt | None:
        """The best attempt at a sample, if the image is large."""
        sample = mosaic_of(self.image)
        if sample is None and isinstance(goal, QualityGoal):
            sample = clips_of(self.image)
        if sample is None:
            return None
        share = sample.pixels.size / self.image.pixels.size
        return replace(self, image=sample).best(goal.for_part(share))

    def _best_coded(self, goal: Goal, guess: Attempt | None) -> Attempt:
        """Pass over the image until the goal is just met."""
        assert self.coder
        original, assignment = self.original, self.fit(self.most_coded)._replace(dither=None)
        if guess:
            assignment = assignment._replace(mapper=Mapper(guess.entries, assignment.mapper.space))
        nearest, entries = assignment.indices(self.image), assignment.mapper.entries
        fixed = np.isin(keys_of(entries), keys_of(to_depth(self.exact, entries.dtype)))
        fixed |= (entries[:, 3] == 0) | (not assignment.is_fitted)
        alphabet = unpruned = Alphabet.start(entries, fixed)
        control = RateControl(goal, original, guess.multiplier if guess else None)
        while True:
            attempt, choice = self._pass(alphabet, nearest, control)
            alphabet = alphabet.refitted(original, choice, control.multiplier)
            if best := control.review(attempt):
                return best
            unpruned = unpruned.updated(alphabet)
            if multiplier := control.pruning():
                alphabet = unpruned.pruned(original, multiplier, self.coder.saving)

    def _pass(
        self, alphabet: Alphabet, nearest: np.ndarray, control: RateControl
    ) -> tuple[Attempt, Choice]:
        assert self.coder
        original, entries = self.original, alphabet.entries
        breadth = _FIRST_BREADTH if control.is_measuring else self.breadth
        shown, nearest = original.show(entries), paint(alphabet.heirs, nearest)
        choice = self.coder.choose(
            Draft(original, shown, nearest, control.by_tile, alphabet.symbols, breadth)
        )
        attempt = Attempt(choice.indices, entries, original, self.encode, len(entries))
        attempt.multiplier, attempt.plan = control.multiplier, choice.plan
        return attempt, choice

    def _best_plain(self, goal: Goal, guess: Attempt | None) -> Attempt:
        """The fewest colours for a quality, or the most for a size."""
        # From the surest to meet the goal to the least sure.
        counts = self.counts[::-1] if isinstance(goal, QualityGoal) else self.counts
        if guess and guess.multiplier is None:
            attempt = self.plain(guess.count)
            if goal.excess(attempt) <= 1:
                return attempt
            counts = counts[: max(counts.index(guess.count), 1)]
        excess = functools.cache(lambda count: goal.excess(self.plain(count)))
        return self.plain(last_within(excess, counts, 1, _COUNT_SLACK) or counts[0])


def _runs(attempt: Attempt) -> int:
    """How often the index changes along the rows."""
    return int(np.count_nonzero(attempt.indices[..., 1:] != attempt.indices[..., :-1]))
