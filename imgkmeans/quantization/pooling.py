"""The colours of any number of images as one tally of bounded size, each weighing the same."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.appearance import WORKING_SPACES, locate
from imgkmeans.quantization.bins import binned
from imgkmeans.quantization.histogram import Tally

_IMAGE_WEIGHT = 250_000  # pixels that each image stands for, when judging what is a speck
_KEPT_ROWS, _KEPT_FILLS = 1 << 17, 1 << 12


def pool(tallies: Iterable[Tally]) -> Tally | None:
    """Merge tallies, at the greatest depth among them; None if none has a row."""
    parts: list[Tally] = []
    for tally in tallies:
        if len(tally):
            parts.append(tally.reweighted(_IMAGE_WEIGHT / tally.weights.sum()))
        if len(parts) > 1024 or sum(len(part) for part in parts) > 4 * _KEPT_ROWS:
            parts = [_thinned(_merged(parts))]
    return _merged(parts) if parts else None


def _merged(parts: list[Tally]) -> Tally:
    depth = np.result_type(*{part.colors.dtype for part in parts})
    return Tally.join([at_depth(part, depth) for part in parts]).grouped()


def at_depth(tally: Tally, depth: np.dtype) -> Tally:
    """The same tally with its colours in another dtype."""
    return replace(tally, colors=to_depth(tally.colors, depth))


def _thinned(tally: Tally) -> Tally:
    """The flattest colours as they are, and of the others one for each small cell."""
    order = np.argsort(-tally.flat, kind="stable")
    if len(order) <= _KEPT_ROWS:
        return tally
    flattest, others = tally.take(order[:_KEPT_FILLS]), tally.take(order[_KEPT_FILLS:])
    columns = locate(others.colors, WORKING_SPACES["rgb"], with_alpha=True)
    cells, members = binned(columns, others.weights, _KEPT_ROWS // 64, 1.0)
    weights = cells.weights[: cells.size]
    return Tally.join([flattest, Tally(others.colors[members], weights, np.zeros_like(weights))])
