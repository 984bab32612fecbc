"""Fitting a palette for rate and distortion: which entries are worth their bits, and where."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.labels import label_sums
from imgkmeans.quantization.appearance import OPAQUE, TRANSLUCENT, opacity
from imgkmeans.quantization.lossy.copying import Choice
from imgkmeans.quantization.lossy.distortion import EXACT, FEEDBACK, coordinates
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.runtime import inline, kernel

# Feedback multiplies an entry's offset, so a whole step toward the aims would overshoot.
_REFIT_STEPS = 2.4 * (1 - FEEDBACK)
_PROBE = 1 / 256  # the change of a channel by which its effect on an entry's looks is measured
_DAMPING = 1e-6  # keeps a channel in place if it has next to no effect
_TINY = 1e-9
_ENTRY_BITS = 28.0  # in the palette, its transparency table, and the Huffman code's lengths
_MERGED_ERROR = 0.6  # of the error that a merge adds: the coder makes up for the rest
# An entry is merged only into one that ranks as high, so that opaque pixels keep an opaque one.
_ABSENT, _TRANSLUCENT, _OPAQUE, _FIXED = range(4)


class _Clusters(NamedTuple):
    """The entries that `_merge` works on."""

    points: np.ndarray  # (k, channels)
    weights: np.ndarray  # (k, channels): the bits that their pixels' squared errors are worth
    uses: np.ndarray  # (k,): the bits that grow with their number
    ranks: np.ndarray  # (k,)


class Alphabet(NamedTuple):
    """The entries that a pass may choose from, and what the pass before found out about them."""

    entries: np.ndarray  # (k, 4)
    fixed: np.ndarray  # (k,): whether an entry must stay as it is
    heirs: np.ndarray  # for each entry that the search began with, the one that stands for it now
    symbols: np.ndarray  # as in a `Choice`
    weights: np.ndarray  # (k, channels): of the squared errors of each entry's pixels

    @classmethod
    def start(cls, entries: np.ndarray, fixed: np.ndarray) -> "Alphabet":
        """Before any pass, half of all symbols are taken to be copies, and the rest to be even."""
        count = len(entries)
        symbols = np.append(np.ones(count), count)
        return cls(entries, fixed, np.arange(count, dtype=np.uint8), symbols, np.zeros((count, 1)))

    def refitted(self, original: Original, choice: Choice, multiplier: float) -> "Alphabet":
        """Move each entry that is not fixed toward the aims of the pixels that chose it.

        With the choice of indices, this is entropy-constrained k-means (Chou, Lookabaugh and Gray,
        1989).
        """
        errors, weights = choice.error_sums[..., : original.channels].swapaxes(0, 1)
        steps = _REFIT_STEPS[: original.channels] * errors / np.maximum(weights, _TINY)
        entries = _moved(original, self.entries, -steps, self.fixed)
        return self._replace(entries=entries, symbols=choice.symbols, weights=weights / multiplier)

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
        Entries that no pixel chose stay, since the pixels may have been a sample.
        """
        entries, is_opaque = self.entries, opacity(self.entries) == OPAQUE
        points = coordinates(original.show(entries), original.channels).T.astype(float, "C")
        ranks = np.where(is_opaque, _OPAQUE, _TRANSLUCENT)
        ranks[~self.weights.any(axis=1)] = _ABSENT
        ranks[self.fixed] = _FIXED
        weights = self.weights * (multiplier * _MERGED_ERROR) + _TINY
        weights[is_opaque, 3:] = EXACT
        clusters = _Clusters(points.copy(), weights, self.symbols[:-1] * saving, ranks)
        heirs, partners = np.arange(len(entries)), np.empty(len(entries), int)
        _merge(clusters, np.empty(len(entries)), partners, heirs)
        kept, heirs = np.unique(heirs, return_inverse=True)
        steps, fixed = (clusters.points - points)[kept], self.fixed[kept]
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

    One step of Gauss and Newton's method finds the stored values, whatever their colour profile.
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
    for entry in range(len(points)):
        prices[entry], partners[entry] = _cheapest(entry, clusters)
    while True:
        gone = 0
        for entry in range(len(points)):
            gone = entry if prices[entry] < prices[gone] else gone
        if prices[gone] >= 1:
            return
        heir = partners[gone]
        for channel in range(points.shape[1]):
            weights[heir, channel] += weights[gone, channel]
            if ranks[heir] != _FIXED:
                part = weights[gone, channel] / weights[heir, channel]
                points[heir, channel] += part * (points[gone, channel] - points[heir, channel])
        uses[heir] += uses[gone]
        ranks[gone] = _ABSENT
        for entry in range(len(points)):
            heirs[entry] = heir if heirs[entry] == gone else heirs[entry]
            if entry in (gone, heir) or partners[entry] in (gone, heir):
                prices[entry], partners[entry] = _cheapest(entry, clusters)


@inline
def _cheapest(entry: int, clusters: _Clusters) -> tuple[float, int]:
    """The cost over the saving of merging an entry into its best heir, and that heir."""
    points, weights, uses, ranks = clusters
    least, best = np.inf, -1
    for heir in range(len(points) if _ABSENT < ranks[entry] < _FIXED else 0):
        if heir == entry or ranks[heir] < ranks[entry]:
            continue
        distortion = 0.0
        for channel in range(points.shape[1]):
            weight = weights[entry, channel]
            if ranks[heir] != _FIXED:
                weight *= weights[heir, channel] / (weight + weights[heir, channel])
            distortion += weight * (points[entry, channel] - points[heir, channel]) ** 2
        # Twice the geometric mean is close to the entropy of telling the two apart.
        price = distortion / (_ENTRY_BITS + 2 * np.sqrt(uses[entry] * uses[heir]))
        if price < least:
            least, best = price, heir
    return least, best
