"""The coder's palette, or reproduction alphabet: which entries are worth their bits, and where."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.labels import label_sums
from imgkmeans.quantization.appearance import OPAQUE, TRANSLUCENT, opacity
from imgkmeans.quantization.lossy.coding import CoderOutput
from imgkmeans.quantization.lossy.distortion import ALPHA, EXACT, FEEDBACK, coordinates
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

# How far a refit moves an entry, as a share of its pixels' mean error. Error diffusion adds an
# entry's offset up from pixel to pixel, so moving by the whole error would overshoot.
_REFIT_STEPS = 2.4 * (1 - FEEDBACK)
_PROBE = 1 / 256  # the change of a channel by which its effect on an entry's looks is measured
_DAMPING = 1e-6  # keeps a channel in place if it has next to no effect
_TINY = 1e-9
_ENTRY_BITS = 28.0  # what an entry takes in the palette, the transparency table and the codes
_MERGED_ERROR = 0.6  # the share of a merge's error that is left after the coder has diffused it
# An entry is merged only into one that ranks as high, so that opaque pixels keep an opaque one.
_ABSENT, _TRANSLUCENT, _OPAQUE, _FIXED = range(4)


class _Clusters(NamedTuple):
    """The entries that `_merge` works on, padded with absent ones to whole lanes."""

    points: np.ndarray  # (channels, k)
    weights: np.ndarray  # (channels, k): the bits that their pixels' squared errors are worth
    uses: np.ndarray  # (k,): how often each is paid for, times the coder's saving
    ranks: np.ndarray  # (k,)


class Alphabet(NamedTuple):
    """The entries that a pass may choose from, and what the pass before found out about them."""

    entries: np.ndarray  # (k, 4)
    fixed: np.ndarray  # (k,): whether an entry must stay as it is
    heirs: np.ndarray  # for each entry that the search began with, the one it was merged into
    symbols: np.ndarray  # as in a `CoderOutput`
    weights: np.ndarray  # (k, channels): of the squared errors of each entry's pixels

    @classmethod
    def start(cls, entries: np.ndarray, fixed: np.ndarray) -> "Alphabet":
        """Before any pass, assume that half of all symbols are copies, and all entries equal."""
        count = len(entries)
        symbols = np.append(np.ones(count), count)
        return cls(entries, fixed, np.arange(count, dtype=np.uint8), symbols, np.zeros((count, 1)))

    def refitted(self, original: Original, coded: CoderOutput, multiplier: float) -> "Alphabet":
        """Move each entry that is not fixed toward the aims of the pixels that chose it.

        With the choice of indices, this is entropy-constrained k-means (Chou, Lookabaugh and Gray,
        1989).
        """
        errors, weights = coded.error_sums[..., : original.channels].swapaxes(0, 1)
        steps = _REFIT_STEPS[: original.channels] * errors / np.maximum(weights, _TINY)
        entries = _moved(original, self.entries, -steps, self.fixed)
        return self._replace(entries=entries, symbols=coded.symbols, weights=weights / multiplier)

    def updated(self, pruned: "Alphabet") -> "Alphabet":
        """Take over what later passes found out about the entries that no merge touched."""
        heirs = pruned.heirs
        is_alone = (np.bincount(heirs) == 1)[heirs]
        entries = np.where(is_alone[:, None], pruned.entries[heirs], self.entries)
        weights = np.where(is_alone[:, None], pruned.weights[heirs], self.weights)
        uses = np.where(is_alone, pruned.symbols[heirs], self.symbols[:-1])
        symbols = np.append(uses, pruned.symbols[-1])
        return self._replace(entries=entries, weights=weights, symbols=symbols)

    def pruned(self, original: Original, multiplier: float, saving: float) -> "Alphabet":
        """Merge entries for as long as that saves more bits than the added error is worth.

        This is Ward's agglomerative clustering, with each merge's cost set against its saving.
        `saving` is the part of two symbols' entropy that the format saves when they become one.
        Entries that no pixel chose are kept, since the pixels may have been only a sample.
        """
        entries, is_opaque = self.entries, opacity(self.entries) == OPAQUE
        points, count = coordinates(original.show(entries), original.channels), len(entries)
        ranks = np.where(is_opaque, _OPAQUE, _TRANSLUCENT)
        ranks[~self.weights.any(axis=1)] = _ABSENT
        ranks[self.fixed] = _FIXED
        weights = self.weights.T * (multiplier * _MERGED_ERROR) + _TINY
        weights[ALPHA:, is_opaque] = EXACT
        table = np.zeros((2 * len(points) + 2, lanes.padded(count)), np.float32)
        table[:, :count] = np.vstack([points, weights, self.symbols[:-1] * saving, ranks])
        clusters = _Clusters(table[: len(points)], table[len(points) : -2], *table[-2:])
        heirs = np.arange(count)
        _merge(clusters, np.empty(count, np.float32), np.empty(count, int), heirs)
        kept, heirs = np.unique(heirs, return_inverse=True)
        steps, fixed = (clusters.points[:, kept] - points[:, kept]).T, self.fixed[kept]
        return Alphabet(
            _moved(original, entries[kept], steps, fixed),
            fixed,
            heirs.astype(np.uint8)[self.heirs],
            np.append(np.bincount(heirs, self.symbols[:-1]), self.symbols[-1]),
            label_sums(heirs, len(kept), self.weights),
        )


def _moved(
    original: Original, entries: np.ndarray, steps: np.ndarray, stays: np.ndarray
) -> np.ndarray:
    """Entries whose `coordinates` have moved by (k, channels) steps, as far as they can.

    One Gauss-Newton step finds the stored values, whatever their colour profile.
    Opaque and clear entries keep their alpha, and a grey palette stays grey.
    """
    values = entries / full_scale(entries.dtype)
    is_gray = (entries[:, :2] == entries[:, 1:3]).all()
    directions = np.array([[1, 1, 1, 0], [0, 0, 0, 1]]) if is_gray else np.eye(4)
    probes = directions[:, None] * np.where(values > 0.5, -_PROBE, _PROBE)
    probes[-1, opacity(entries) != TRANSLUCENT] = 0
    tried = np.concatenate([values[None], values + probes], dtype=np.float32)
    located = coordinates(original.show(tried), steps.shape[1]).T.astype(float)
    effects = located[:, 1:] - located[:, :1]  # (k, directions, channels)
    normal = effects @ effects.swapaxes(1, 2) + _DAMPING * _PROBE**2 * np.eye(len(directions))
    amounts = np.linalg.solve(normal, effects @ steps[..., None])
    moved = (values + (amounts * probes.swapaxes(0, 1)).sum(axis=1)).clip(0, 1)
    soft = opacity(entries) == TRANSLUCENT
    moved[soft, 3] = moved[soft, 3].clip(1 / 255, 254 / 255)
    return np.where(stays[:, None], entries, to_depth(moved, entries.dtype))


@kernel
def _merge(
    clusters: _Clusters, prices: np.ndarray, partners: np.ndarray, heirs: np.ndarray
) -> None:
    """Merge the cheapest pair again and again. Each entry's price and partner are kept current."""
    points, weights, uses, ranks = clusters
    for entry in range(len(heirs)):
        prices[entry], partners[entry] = _cheapest(entry, clusters)
    while True:
        gone, least = 0, prices[0]
        for entry, price in enumerate(prices):
            gone, least = (entry, price) if price < least else (gone, least)
        if least >= 1:
            return
        heir = partners[gone]
        for channel in range(len(points)):
            weights[channel, heir] += weights[channel, gone]
            if ranks[heir] != _FIXED:
                share = weights[channel, gone] / weights[channel, heir]
                points[channel, heir] += share * (points[channel, gone] - points[channel, heir])
        uses[heir] += uses[gone]
        ranks[gone] = _ABSENT
        for entry in range(len(heirs)):
            heirs[entry] = heir if heirs[entry] == gone else heirs[entry]
            if entry in (gone, heir) or partners[entry] in (gone, heir):
                prices[entry], partners[entry] = _cheapest(entry, clusters)


@inline
def _cheapest(entry: int, clusters: _Clusters) -> tuple[float, int]:
    """The least ratio of distortion added to bits saved by merging an entry, and its partner."""
    points, weights, uses, ranks = clusters
    least, best = lanes.splat(np.float32(np.inf)), lanes.splat(np.int32(-1))
    for first in range(0, len(ranks) if _ABSENT < ranks[entry] < _FIXED else 0, WIDTH):
        heirs, their_ranks = lanes.numbers() + first, lanes.load(ranks, first)
        distortions = lanes.splat(np.float32(0))
        for channel in range(len(points)):
            own, theirs = weights[channel, entry], lanes.load(weights[channel], first)
            offsets = lanes.load(points[channel], first) - points[channel, entry]
            shares = lanes.where(their_ranks == _FIXED, 1, theirs / (theirs + own))
            distortions += shares * own * offsets * offsets
        # Twice the geometric mean of two counts is close to the entropy of telling them apart.
        prices = distortions / (lanes.sqrt(lanes.load(uses, first) * uses[entry]) * 2 + _ENTRY_BITS)
        is_better = (prices < least) & (heirs != entry) & (their_ranks >= ranks[entry])
        least, best = lanes.where(is_better, prices, least), lanes.where(is_better, heirs, best)
    price = lanes.smallest(least)
    return price, lanes.largest(lanes.where(least == price, best, -1))
