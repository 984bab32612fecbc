"""The salient object of an ordinary photo.

The image becomes a graph of superpixels, each a bag of visual words. Four cues give each superpixel
its saliency, chiefly the time that a random walk takes to be absorbed at the border (Jiang and
others, 2013). Then, as in GrabCut (Rother and others, 2004), learning the two sides' words takes
turns with a graph cut.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import from_columns
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.splitting import split
from imgkmeans.imaging.filters import Mask, box_mean, gradient_magnitude
from imgkmeans.imaging.graphs import escape_times, minimum_cut
from imgkmeans.imaging.labels import label_histograms
from imgkmeans.masks.doubts import Cues, regression
from imgkmeans.masks.objects.superpixel_graph import SuperpixelGraph
from imgkmeans.masks.objects.views import View

WORD_SAMPLE = 5000  # pixels that the words are clustered from
UNSEEN = 0.05  # probability that is kept for unseen words; more weakens the evidence of rare ones
WORDS = 160  # more tell similar colours apart, but each is then seen less often
TEXTURE_WEIGHT = 10.0  # CIELAB units that an e-fold change in roughness counts for

BOXED_WEIGHT = 0.6  # scales cues and coherence in a box, where the colours outside it say more
BOXED_PRIOR = -0.3  # log-odds that are added in a box
HINT_WEIGHT = 12.0  # log-odds of a hint at full strength, which outvote all other evidence

SIDE_TRUST = np.array([1, 1, 1, 0.1])  # top, left, right, bottom: subjects often touch the last
EXIT_RATE = 20.0  # how readily a walker leaves by the image's border
RESISTANCE = 3.0  # e-folds by which a border of average contrast slows a walker
LEAK = 3e-4  # the rate across even the strongest border, so that no speck is a perfect trap

ROUNDS = 3  # of learning and cutting
BIASES = (-0.2, 0.8, 1.8)  # log-odds of a strict, a fair and a generous cut, whose vote is steadier
COHERENCE = 5.5  # the cost of an outline as long as a superpixel, where there is no edge


def cut_salient_object(view: View) -> tuple[Mask, Cues]:
    """Find the subject of a small view, and the cues that tell whether to doubt it."""
    graph, boxed = SuperpixelGraph.of(view.colors), view.box is not None
    allowed, hints = view.allowed(), view.signs()
    roughness = TEXTURE_WEIGHT * np.log(box_mean(gradient_magnitude(graph.lab[0]), 2) + 0.5)
    words = _visual_words(np.concatenate([graph.lab, roughness[None]]))
    counts = label_histograms(graph.labels, len(graph.areas), words, WORDS)
    bags = counts / counts.sum(1, keepdims=True)

    excluded = graph.mean(~allowed)[0]
    weights, cues = regression("saliency"), saliency_cues(graph, bags, excluded)
    odds = weights["bias"] + np.sum([weights[name] * cue for name, cue in cues.items()], axis=0)
    if boxed:
        odds = BOXED_PRIOR + BOXED_WEIGHT * odds
    odds[excluded > 0.5] = -np.inf
    if hints.any():
        odds += HINT_WEIGHT * graph.spread_hints(hints)
        wanted, unwanted = (graph.holding(hints == sign) for sign in (1, -1))
        odds[wanted & ~unwanted], odds[unwanted & ~wanted] = np.inf, -np.inf
    votes = _vote(graph, bags, odds, COHERENCE * (BOXED_WEIGHT if boxed else 1))
    chosen = votes >= np.clip(votes.max(), 1, len(BIASES) // 2 + 1)
    mask = chosen.take(graph.labels) & allowed
    strict, generous = graph.areas[votes == len(BIASES)].sum(), graph.areas[votes > 0].sum()
    shares = [counts[side].sum(0) / max(counts[side].sum(), 1) for side in (chosen, ~chosen)]
    return mask, {
        "agreement": strict / max(generous, 1),
        "shared words": np.minimum(*shares).sum(),
        "boxed": boxed,
    }


def saliency_cues(graph: SuperpixelGraph, bags: NDArray, excluded: NDArray) -> dict[str, NDArray]:
    """The cues that each superpixel is subject. `excluded` is its share of known background.

    The cues are how long a random walker takes to reach the border, how much its words belong to
    the middle rather than the border, how widely they are scattered, and how red it is.
    """
    height, width = graph.labels.shape
    x, y = graph.mean(np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None])
    border = _weighted_sum(SIDE_TRUST, graph.sides)
    border += excluded * (len(SIDE_TRUST) / max(excluded.sum(), 1))
    middle = np.exp(-3 * (x**2 + y**2)) * graph.areas * (1 - excluded)
    rates = graph.lengths * np.exp(-RESISTANCE * graph.contrasts) + LEAK
    times = escape_times(graph.pairs, rates, EXIT_RATE * border)

    uses = bags * graph.areas[:, None]
    uses /= np.maximum(uses.sum(0), 1e-9)
    scatter = np.sqrt(np.maximum(_weighted_sum(x**2, uses) - _weighted_sum(x, uses) ** 2, 0))
    return {
        "enclosed": _standardized(np.log(times)),
        "unlike border": _evidence(bags, middle, border),
        "scattered": _standardized(_weighted_sum(scatter, bags.T)),
        "reddish": _standardized(graph.colors[:, 1]),
    }


def _vote(graph: SuperpixelGraph, bags: NDArray, odds: NDArray, coherence: float) -> NDArray:
    """For each superpixel, how many of the last round's cuts chose it."""
    costs = coherence * graph.lengths * np.exp(-graph.contrasts)
    belief = first_belief = (1 + np.tanh(odds + 0.5)) / 2
    for _ in range(ROUNDS):
        gains = odds + _evidence(bags, belief * graph.areas, (1 - belief) * graph.areas)
        cuts = [minimum_cut((gains + bias) * graph.areas, graph.pairs, costs) for bias in BIASES]
        belief = np.average([*cuts, first_belief], axis=0, weights=[3] * len(cuts) + [1])
    return np.sum(cuts, axis=0)


def _evidence(bags: NDArray, subject: NDArray, background: NDArray) -> NDArray:
    """Each superpixel's log-odds by its words, given how much each counts toward either side."""
    counts = _weighted_sum(subject, bags), _weighted_sum(background, bags)
    inside, outside = (side / max(side.sum(), 1e-9) + UNSEEN / WORDS for side in counts)
    return _weighted_sum(np.log(inside / outside), bags.T)


def _weighted_sum(weights: NDArray, rows: NDArray) -> NDArray:
    """``weights @ rows`` without BLAS, whose rounding depends on its thread count."""
    return np.einsum("i,ij->j", weights, rows)


def _standardized(values: NDArray) -> NDArray:
    return (values - values.mean()) / (values.std() + 1e-6)


def _visual_words(features: NDArray[np.float32]) -> NDArray[np.int32]:
    """Each pixel's visual word: its cluster among the features ``(n, height, width)``."""
    columns = features.reshape(len(features), -1)
    skip = max(1, round((columns.shape[1] / WORD_SAMPLE) ** 0.5))
    centers, _ = split(from_columns(features[:, ::skip, ::skip].reshape(len(features), -1)), WORDS)
    return nearest(from_columns(columns), centers)[0].reshape(features.shape[1:])
