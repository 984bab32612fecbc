"""The search for the palette and indices that best meet a goal, by rate-distortion optimization.

A coder chooses each pixel's index so that the file's bits (the rate), plus a Lagrange multiplier
times the weighted squared error (the distortion), are least. A search has three steps:

1. If the image is large, a sample of it is searched first, for a palette and a multiplier.
2. The coder passes over the image. Each pass is scored; then the multiplier is adjusted, and the
   palette is refitted and pruned, until the goal is just met.
3. If there is no coder, or if it may have done badly, *plain* attempts are tried. They give each
   pixel its nearest entry, or dither as asked, and vary only the number of colours.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.lossy.alphabet import Alphabet
from imgkmeans.quantization.lossy.coding import NARROW, Coder, CoderInput, count_runs
from imgkmeans.quantization.lossy.control import RateControl
from imgkmeans.quantization.lossy.goals import Attempt, Goal, QualityGoal, best_of, last_within
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.quantization.lossy.samples import clips_of, mosaic_of
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.pipeline import Assignment
from imgkmeans.quantization.prepared import PreparedTile

MOST_CODED = 256  # entries: a coder's index is a byte
_COUNT_SLACK = 0.15  # a number of colours within this share of the best is good enough


@dataclass
class PaletteSearch:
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
    is_gif : bool
    """

    image: PreparedTile
    fit: Callable[[int], Assignment]
    counts: range
    exact: np.ndarray
    encode: Callable[[Attempt], bytes]
    coder: Coder | None
    most_coded: int
    breadth: int
    is_gif: bool
    _plain: dict[int, Attempt] = field(default_factory=dict, init=False)

    @cached_property
    def original(self) -> Original:
        """The image, ready for coding and scoring."""
        return Original(self.image, self.exact, self.is_gif)

    def best(self, goal: Goal) -> Attempt:
        """The best attempt that meets a goal, or else the nearest to meeting it."""
        guess = self._best_on_sample(goal)
        if self.coder is None:
            return self._best_plain(goal, guess)
        coded_guess = guess if guess and guess.multiplier else None
        coded = self._best_coded(self.coder, goal, coded_guess)
        attempts, is_met = [coded], goal.usage(coded) <= 1
        # Plain attempts that lost on the sample are tried again only if it promised too much.
        plain_lost = coded_guess and (is_met or goal.usage(coded_guess) > 1)
        if not plain_lost and (not is_met or self._plain_may_win(coded)):
            attempts.append(self._best_plain(goal, guess))
        if not is_met and guess and guess.count < (1 - _COUNT_SLACK) * self.most_coded:
            # The sample may have pruned entries that the rest of the image needs.
            attempts.append(self._best_coded(self.coder, goal, None))
        return best_of(attempts, goal)

    def plain(self, count: int) -> Attempt:
        """The plain attempt with so many colours."""
        if count not in self._plain:
            assignment = self.fit(count)
            indices, entries = assignment.indices(self.image), assignment.mapper.entries
            self._plain[count] = Attempt(indices, entries, self.original, self.encode, count)
        return self._plain[count]

    def _best_on_sample(self, goal: Goal) -> Attempt | None:
        """The best attempt at a sample, if the image is large."""
        sample = mosaic_of(self.image)
        if sample is None and isinstance(goal, QualityGoal):
            sample = clips_of(self.image)
        if sample is None:
            return None
        share = sample.pixels.size / self.image.pixels.size
        return replace(self, image=sample).best(goal.for_sample(share))

    def _best_coded(self, coder: Coder, goal: Goal, guess: Attempt | None) -> Attempt:
        """Pass over the image until the goal is just met."""
        original, (alphabet, nearest) = self.original, self._start(guess)
        control = RateControl(goal, original, guess.multiplier if guess else None)
        unpruned = alphabet
        while True:
            entries, multiplier = alphabet.entries, control.multiplier
            given = CoderInput(
                original,
                original.show(entries),
                paint(alphabet.heirs, nearest),
                control.by_block,
                alphabet.symbols,
                self.breadth if control.needs_breadth else NARROW,
            )
            coded = coder.choose(given)
            attempt = Attempt(coded.indices, entries, original, self.encode, len(entries))
            attempt.multiplier, attempt.plan = multiplier, coded.plan
            if best := control.review(attempt):
                return best
            alphabet = alphabet.refitted(original, coded, multiplier)
            # Pruning always starts from all entries, so that a higher multiplier brings some back.
            unpruned = unpruned.updated(alphabet)
            if pruning := control.pruning():
                alphabet = unpruned.pruned(original, pruning, coder.saving)

    def _start(self, guess: Attempt | None) -> tuple[Alphabet, np.ndarray]:
        """The coder's first entries, and the nearest of them to each pixel."""
        assignment = self.fit(self.most_coded)
        if guess:
            assignment = assignment._replace(mapper=Mapper(guess.entries, assignment.mapper.space))
        nearest = assignment.indices(self.image) if guess else self.plain(self.most_coded).indices
        entries = assignment.mapper.entries
        is_fixed = np.isin(keys_of(entries), keys_of(to_depth(self.exact, entries.dtype)))
        is_fixed |= (entries[:, 3] == 0) | (not assignment.is_fitted)
        return Alphabet.start(entries, is_fixed), nearest

    def _plain_may_win(self, coded: Attempt) -> bool:
        """Whether more colours are allowed than a coder can use, or it dithers what was smooth.

        The bands of a drawn gradient may meet the goal too, and then cost less than dithering.
        """
        plain = self.plain(self.most_coded).indices
        return self.counts[-1] > MOST_CODED or count_runs(coded.indices) > count_runs(plain)

    def _best_plain(self, goal: Goal, guess: Attempt | None) -> Attempt:
        """The fewest colours for a quality, or the most for a size."""
        # From the surest to meet the goal to the least sure.
        counts = self.counts[::-1] if isinstance(goal, QualityGoal) else self.counts
        if guess and guess.multiplier is None:
            if goal.usage(self.plain(guess.count)) <= 1:
                return self.plain(guess.count)
            counts = counts[: max(counts.index(guess.count), 1)]
        count = last_within(lambda count: goal.usage(self.plain(count)), counts, 1, _COUNT_SLACK)
        return self.plain(count or counts[0])
