"""Telling a graphic's own colours from the blends along its edges."""

import itertools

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
_BANDS = 0.06  # the share in flat areas of no solid colour that marks a gradient
_ECHO_REACH, _ECHO_RATIO, _SAME = 0.1, 0.05, 3.5 / 255
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # JPEG's
_MOST_BLENDS = 0.5  # more than this share is no edge, but a gradient or a grey photo


def without_soft_edges(tally: Tally) -> Tally:
    """Count each blend of two solid colours as the nearer one. Photos come back as they are."""
    total, fills = tally.weights.sum(), find_fills(tally)
    solids = _without_echoes(fills, total)
    if fills.flat.sum() < _FLAT_SHARE * total or len(solids) > _MOST_SOLIDS:
        return tally
    tally = tally.grouped()
    unit = to_depth(tally.colors[:, :3], np.float32)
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

    strays = np.flatnonzero(gaps > _BLEND_REACH)
    for first, second in itertools.combinations(rows, 2):
        strays = strays[_from_smear(unit[strays], unit[first], unit[second]) > _BLEND_REACH]
    blends = np.ones(len(unit), bool)
    blends[strays] = tally.weights[strays].sum() < _SPECKS * total
    blends[rows] = False
    bands = blends & (tally.flat > 0)
    if tally.flat[bands].sum() > _BANDS * total:
        blends &= ~bands
    if tally.weights[blends].sum() > _MOST_BLENDS * total:
        return tally
    nearer = np.argmin([np.square(unit[blends] - unit[row]).sum(1) for row in rows], axis=0)
    weights = tally.weights.copy()
    weights[rows] += np.bincount(nearer, weights[blends], len(rows))
    return Tally(tally.colors, weights, tally.flat).take(np.flatnonzero(~blends))


def _without_echoes(fills: Tally, total: float) -> Tally:
    """Drop the fills that JPEG or ringing leave: all but equal to a larger one, or near and tiny."""
    unit = to_depth(fills.colors, np.float32)
    gaps = abs(unit[:, None] - unit).max(2, initial=0)
    tiny = fills.flat[:, None] < _ECHO_RATIO * np.minimum(fills.flat, 0.1 * total)
    echoes = np.tril((gaps <= _SAME) | (gaps <= _ECHO_REACH) & tiny, -1).any(1)
    return fills.take(np.flatnonzero(~echoes))


def _from_segment(colors: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Each colour's distance from the nearest blend of two."""
    offsets, direction = colors - start, end - start
    along = (offsets * direction).sum(1) / max(np.square(direction).sum(), 1e-12)
    blends = (start + along.clip(-_RINGING, 1 + _RINGING)[:, None] * direction).clip(0, 1)
    return np.sqrt(np.square(colors - blends).sum(1))


def _from_smear(colors: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The same for an edge in a JPEG, which blends hue more widely than brightness."""
    lumas, ends = colors @ _LUMA, np.array([start, end]) @ _LUMA
    hues, direction = colors - lumas[:, None] - (start - ends[0]), end - start - (ends[1] - ends[0])
    along = (hues @ direction / max(direction @ direction, 1e-12)).clip(0, 1)
    smears = start - ends[0] + along[:, None] * direction + lumas.clip(*sorted(ends))[:, None]
    return np.sqrt(np.square(colors - smears.clip(0, 1)).sum(1))
