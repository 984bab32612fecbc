"""Finding a photo's subject with a small network, the head, on top of DINOv2's features.

It reads four of the transformer's layers, and passes messages between patches that are near,
patches that are alike, and the whole image. Each patch then gives log-odds for a grid of points
within it. ``training/subjects.py`` fits the weights.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.dinov2 import Activations, transformer
from imgkmeans.features.learned import PATCHES, network_input
from imgkmeans.features.networks import OnnxGraph
from imgkmeans.forks import compiling
from imgkmeans.imaging.filters import Mask, Plane, border_pixels
from imgkmeans.imaging.graphs import shortest_paths
from imgkmeans.imaging.resizing import resize
from imgkmeans.masks.objects.superpixel_graph import SuperpixelGraph

WEIGHTS = Path(__file__).with_name("subjects.npz")
LAYERS = (3, 6, 9, 12)  # early ones know where edges lie, late ones what things are
POINTS = 4  # predictions along a patch's side
ROUNDS = 2  # of message passing
SELECTIVITY = 10.0  # e-folds by which a message weakens as two patches' cosine falls by 1

HINTED = 8.0  # log-odds of a hint at full strength
ALIKE = 0.5  # a hint floods freely over patches of this likeness; less takes more, and leaks
FLOOD_REACH = 0.02  # shortfall in likeness, summed along a path, that weakens the flood e-fold

_LIKENESS = f"""
likeness (float[N, 384] features) => (float[N, N] shares) <float selectivity = {{{SELECTIVITY}}}> {{
    directions = LpNormalization (features)
    cosines = Gemm <transB = 1> (directions, directions)
    scores = Mul (cosines, selectivity)
    shares = Softmax (scores)
}}"""

_ROUND = """
    near{n} = Conv <pads = [1, 1, 1, 1]> (state{n}, near_{n}_weight, near_{n}_bias)
    gathered{n} = Einsum <equation = "bcij,yxij->bcyx"> (state{n}, shares)
    alike{n} = Conv (gathered{n}, alike_{n}_weight, alike_{n}_bias)
    mean{n} = GlobalAveragePool (state{n})
    whole{n} = Conv (mean{n}, whole_{n}_weight, whole_{n}_bias)
    messages{n} = Sum (near{n}, alike{n}, whole{n})
    change{n} = Gelu (messages{n})
    state{following} = Add (state{n}, change{n})
"""

_HEAD = f"""
head (float[1, 1536, H, W] features, float[1, 7, H, W] cues, float[H, W, H, W] shares)
=> (float[1, 1, Y, X] odds) {{
    of_features = Conv (features, features_weight, features_bias)
    of_cues = Conv <pads = [1, 1, 1, 1]> (cues, cues_weight, cues_bias)
    both = Add (of_features, of_cues)
    state0 = Gelu (both)
    {"".join(_ROUND.format(n=n, following=n + 1) for n in range(ROUNDS))}
    points = Conv <pads = [1, 1, 1, 1]> (state{ROUNDS}, out_weight, out_bias)
    odds = DepthToSpace <blocksize = {POINTS}> (points)
}}"""


class Prediction(NamedTuple):
    """The head's answer for a view, and the transformer's last layer."""

    odds: Plane  # log-odds of being subject, on a coarse grid that covers the view
    features: NDArray[np.float32]  # (rows, columns, 384)


def predict_subject(
    colors: NDArray[np.uint8], visible: Mask | None, boxed: Mask | None
) -> Prediction:
    """Find the subject of an RGB image. `boxed`, at any resolution, is where it must lie."""
    seen = transformer()(network_input(colors, PATCHES, visible), LAYERS)
    return Prediction(_networks()[1](*head_inputs(seen, boxed))[0, 0], seen.layers[-1])


def head_inputs(seen: Activations, boxed: Mask | None) -> tuple[NDArray, NDArray, NDArray]:
    """The patches' features, their other cues, and the weight of each one's message to each."""
    grid = seen.layers.shape[1:3]
    return (
        seen.layers.transpose(0, 3, 1, 2).reshape(1, -1, *grid),
        head_cues(seen.attention, boxed),
        _networks()[0](seen.layers[-1].reshape(-1, 384)).reshape(*grid, *grid),
    )


def head_cues(attention: NDArray, boxed: Mask | None) -> NDArray:
    """The class token's attention, and 1 within a box, -1 around it, or 0 if there is none."""
    grid = attention.shape[1:]
    box = np.zeros(grid, np.float32) if boxed is None else 2 * resize(boxed, grid) - 1
    return np.array([[*(attention - attention.mean((1, 2), keepdims=True)) / 2, box]])


def ambiguity(odds: Plane) -> float:
    """The expected area of wrong pixels, if the odds are true, as a share of the subject's."""
    belief = (1 + np.tanh(odds / 2)) / 2
    return float(np.minimum(belief, 1 - belief).sum() + 1e-3) / float(belief.sum() + 1e-3)


def follow_hints(
    colors: NDArray[np.uint8], hints: NDArray[np.int8], odds: Plane, features: NDArray
) -> Plane:
    """Overrule the odds of a small RGB image as far as its hints spread.

    Any hint spreads to the next edge. One that contradicts the odds also floods similar patches.
    """
    graph = SuperpixelGraph.of(colors)
    hint_map = graph.spread_hints(hints)
    likeness = {
        sign: graph.mean(resize(_likeness(features, hints == sign), odds.shape))[0]
        for sign in (1, -1)
    }
    for sign, own in likeness.items():
        shortfalls = np.maximum(np.maximum(likeness[-sign], ALIKE) - own, 0)
        starts = graph.holding((hints == sign) & (sign * odds < 0))
        steps = shortfalls[graph.pairs].max(1) / FLOOD_REACH
        hint_map += sign * np.exp(-shortest_paths(graph.pairs, steps, starts))
    hint_map = hint_map.clip(-1, 1).astype(np.float32).take(graph.labels)
    return odds + HINTED * hint_map - abs(hint_map) * odds


def _likeness(features: NDArray, pixels: Mask) -> NDArray:
    """Each patch's greatest cosine with a patch under `pixels`, scaled so the border's is 0."""
    rows, columns = (
        at * count // side
        for at, count, side in zip(np.nonzero(pixels), features.shape, pixels.shape, strict=False)
    )
    hinted = np.zeros(features.shape[:2], bool)
    hinted[rows, columns] = True
    directions = features / np.linalg.norm(features, axis=-1, keepdims=True)
    cosines = np.einsum("yxc,nc->yxn", directions, directions[hinted])
    usual = np.median(border_pixels(cosines), axis=0)
    return ((cosines - usual) / (1.01 - usual)).max(-1, initial=0)


@functools.cache
def _networks() -> tuple[OnnxGraph, OnnxGraph]:
    with compiling, np.load(WEIGHTS) as weights:
        return OnnxGraph(_LIKENESS, {}), OnnxGraph(_HEAD, dict(weights))
