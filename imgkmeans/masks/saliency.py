"""The subject of an ordinary photo.

Four cues give each superpixel first odds of being subject. Then, in turns, the two sides' colours
are learnt and a graph cut makes the choice coherent. A last cut places the outline among pixels.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.color import SPACES, to_space
from imgkmeans.imaging.filters import Mask, box_mean, gradient_magnitude, mean_square, near_outline
from imgkmeans.imaging.graphs import escape_times, minimum_cut
from imgkmeans.masks.finding import AMBIGUOUS, Finding, Guidance
from imgkmeans.masks.mosaic import Mosaic, find_words, log_odds
from imgkmeans.masks.pixel_cut import cut_pixels

WORDS = 160  # more tell similar colours apart, and are each seen less often
CHROMA_WEIGHT = 2.0  # shading changes lightness within an object, and leaves its hue alone
TEXTURE_WEIGHT = 10.0  # CIELAB units that an e-fold change in roughness counts for

# Log-odds for a unit of each cue, from a logistic regression on 100 ECSSD photos, rounded.
PRIOR = -4.0
ENCLOSED, UNLIKE_BORDER, SCATTERED, REDDISH = 2.4, 0.7, -0.8, 0.4
BOXED_WEIGHT = 0.6  # in a box, cues and coherence count less than the colours known to be outside
BOXED_PRIOR = -0.3
HINT_WEIGHT = 12.0  # enough to outvote all other evidence where a hint spreads in full

SIDE_TRUST = np.array([1, 1, 1, 0.1])  # subjects often stand on the bottom edge
EXIT_RATE = 20.0  # how readily a walker leaves by the border
WALL = 3.0  # how much a border of average contrast slows a walker, in e-folds
LEAK = 3e-4  # the rate across even the strongest border, so that no speck is a perfect trap

ROUNDS = 3
BIASES = (-0.2, 0.8, 1.8)  # a strict, a fair and a generous cut vote, which steadies the result
COHERENCE = 5.5  # the cost of a cell's side of outline where there is no edge
LEAST_AGREEMENT = 0.5  # between the strict and the generous cut, for a result to be trusted

BAND = 0.012  # of the image's side: how far the last cut may move the outline
PIXEL_COHERENCE = 8.0  # the cost of a pixel of outline where there is no edge
LOYALTY = 1.0  # log-odds for a pixel to stay on its superpixel's side


def to_lab(colors: NDArray[np.uint8]) -> NDArray[np.float32]:
    """CIELAB planes, with chroma weighted."""
    lab = to_space(colors, SPACES["lab"])
    lab[1:] *= CHROMA_WEIGHT
    return lab


def cut_from_scenery(colors: NDArray[np.uint8], guidance: Guidance, boxed: bool) -> Finding:
    """Find the subject of a small RGB image."""
    lab = to_lab(colors)
    mosaic = Mosaic.of(colors, lab)
    roughness = TEXTURE_WEIGHT * np.log(box_mean(gradient_magnitude(lab[0]), 2) + 0.5)
    words = find_words(np.concatenate([lab, roughness[None]]), WORDS)
    bags = np.bincount((mosaic.cells * WORDS + words).ravel(), minlength=len(mosaic.areas) * WORDS)
    bags = bags.reshape(-1, WORDS) / bags.reshape(-1, WORDS).sum(1, keepdims=True)

    barred = mosaic.mean(~guidance.allowed)[0]
    odds = _first_odds(mosaic, bags, barred)
    if boxed:
        odds = BOXED_PRIOR + BOXED_WEIGHT * odds
    odds[barred > 0.5] = -np.inf
    if guidance.hints.any():
        odds += HINT_WEIGHT * mosaic.spread(guidance.hints)
        wanted, unwanted = mosaic.holding(guidance.hints > 0), mosaic.holding(guidance.hints < 0)
        odds[wanted & ~unwanted], odds[unwanted & ~wanted] = np.inf, -np.inf
    votes = _vote(mosaic, bags, odds, COHERENCE * (BOXED_WEIGHT if boxed else 1))
    chosen = votes >= np.clip(votes.max(), 1, len(BIASES) // 2 + 1)
    mask = _place_outline(chosen.take(mosaic.cells), lab, words, guidance)
    agreed = (
        mosaic.areas[votes == len(BIASES)].sum() >= LEAST_AGREEMENT * mosaic.areas[votes > 0].sum()
    )
    return Finding(mask, None if agreed else AMBIGUOUS)


def _first_odds(mosaic: Mosaic, bags: NDArray, barred: NDArray) -> NDArray:
    height, width = mosaic.cells.shape
    x, y = mosaic.mean(np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None])
    border = _weigh(SIDE_TRUST, mosaic.sides) + barred * (len(SIDE_TRUST) / max(barred.sum(), 1))
    middle = np.exp(-3 * (x**2 + y**2)) * mosaic.areas * (1 - barred)
    rates = mosaic.lengths * np.exp(-WALL * mosaic.contrasts) + LEAK
    times = escape_times(mosaic.pairs, rates, EXIT_RATE * border)

    uses = bags * mosaic.areas[:, None]
    uses /= np.maximum(uses.sum(0), 1e-9)
    scatter = np.sqrt(np.maximum(_weigh(x**2, uses) - _weigh(x, uses) ** 2, 0))
    cues = np.array(
        [
            _standard(np.log(times)),
            _evidence(bags, middle, border),
            _standard(_weigh(scatter, bags.T)),
            _standard(mosaic.colors[:, 1]),
        ]
    )
    return PRIOR + _weigh(np.array([ENCLOSED, UNLIKE_BORDER, SCATTERED, REDDISH]), cues)


def _vote(mosaic: Mosaic, bags: NDArray, odds: NDArray, coherence: float) -> NDArray:
    """For each cell, how many of the last round's cuts chose it."""
    costs = coherence * mosaic.lengths * np.exp(-mosaic.contrasts)
    belief = first_belief = (1 + np.tanh(odds + 0.5)) / 2
    for _ in range(ROUNDS):
        gains = odds + _evidence(bags, belief * mosaic.areas, (1 - belief) * mosaic.areas)
        cuts = [minimum_cut((gains + bias) * mosaic.areas, mosaic.pairs, costs) for bias in BIASES]
        belief = np.average([*cuts, first_belief], axis=0, weights=[3] * len(cuts) + [1])
    return np.sum(cuts, axis=0)


def _place_outline(rough: Mask, lab: NDArray, words: NDArray, guidance: Guidance) -> Mask:
    counts = np.bincount((words * 2 + rough).ravel(), minlength=2 * WORDS).reshape(-1, 2)
    band = near_outline(rough, max(1, round(BAND * rough.size**0.5)))
    gains = np.where(rough, np.float32(np.inf), np.float32(-np.inf))
    gains[band] = log_odds(counts[:, 1], counts[:, 0])[words[band]] + np.copysign(
        LOYALTY, gains[band]
    )
    guidance.enforce(gains)
    steps = [mean_square(np.diff(lab, axis=axis)) for axis in (2, 1)]
    typical = np.float32(2 * sum(step.sum() for step in steps) / (2 * rough.size) + 1e-6)
    return cut_pixels(gains, [PIXEL_COHERENCE / (1 + step / typical) for step in steps])


def _evidence(bags: NDArray, subject: NDArray, background: NDArray) -> NDArray:
    """Each cell's log-odds by its words, given how much each cell counts toward either side."""
    return _weigh(log_odds(_weigh(subject, bags), _weigh(background, bags)), bags.T)


def _weigh(weights: NDArray, rows: NDArray) -> NDArray:
    """``weights @ rows`` without BLAS, whose rounding depends on its thread count."""
    return np.einsum("i,ij->j", weights, rows)


def _standard(values: NDArray) -> NDArray:
    return (values - values.mean()) / (values.std() + 1e-6)
