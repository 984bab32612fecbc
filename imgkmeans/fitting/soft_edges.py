"""Telling a graphic's own colours from the blends along its edges."""

import numpy as np

from imgkmeans.features.keys import keys_of
from imgkmeans.features.tally import Tally
from imgkmeans.fitting.flats import find_fills
from imgkmeans.io.depth import to_depth

_FLAT_SHARE = 0.4  # of an image in flat fills, for it to count as a graphic
_MOST_SOLIDS = 32
_BLEND_REACH = 0.07  # in sRGB: allows for noise, and for blending in linear light
_RINGING = 0.2  # how far past either colour a sharpened edge may swing
_REPEATED = 0.0005  # the share of one exact colour that marks thin lines or text
_SPECKS = 0.003  # the share left over that is only where three colours meet
_MOST_BLENDS = 0.5  # more than this share is no edge, but a gradient or a grey photo


def without_soft_edges(tally: Tally) -> Tally:
    """Count each blend of two solid colours as the nearer one. Photos come back as they are."""
    total, solids = tally.weights.sum(), find_fills(tally)
    if solids.flat.sum() < _FLAT_SHARE * total or len(solids) > _MOST_SOLIDS:
        return tally
    tally = tally.grouped()
    unit = to_depth(tally.colors[:, :3], np.float32)
    # Fills of a gradient's band are not solids, but no blends either.
    in_areas = tally.flat > tally.weights / 2
    rows: list[int] = []
    gaps = np.full(len(unit), np.inf, np.float32)
    waiting = list(np.searchsorted(keys_of(tally.colors), keys_of(solids.colors)))
    while waiting and len(rows) < _MOST_SOLIDS:
        rows.append(waiting.pop())
        for other in rows:
            gaps = np.minimum(gaps, _from_segment(unit, unit[rows[-1]], unit[other]))
        lines = (
            gaps * tally.weights * ((gaps > _BLEND_REACH) & (tally.weights >= _REPEATED * total))
        )
        if not waiting and lines.max() > 0:
            waiting.append(lines.argmax())

    blends = (gaps <= _BLEND_REACH) & ~in_areas
    if tally.weights[~blends & ~in_areas].sum() < _SPECKS * total:
        blends = ~in_areas
    blends[rows] = False
    if tally.weights[blends].sum() > _MOST_BLENDS * total:
        return tally
    nearer = np.argmin([np.square(unit[blends] - unit[row]).sum(1) for row in rows], axis=0)
    weights = tally.weights.copy()
    weights[rows] += np.bincount(nearer, weights[blends], len(rows))
    return Tally(tally.colors, weights, tally.flat).take(np.flatnonzero(~blends))


def _from_segment(colors: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Each colour's distance from the nearest blend of two."""
    offsets, direction = colors - start, end - start
    along = (offsets * direction).sum(1) / max(np.square(direction).sum(), 1e-12)
    blends = (start + along.clip(-_RINGING, 1 + _RINGING)[:, None] * direction).clip(0, 1)
    return np.sqrt(np.square(colors - blends).sum(1))
