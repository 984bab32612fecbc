"""Telling a graphic's own colours from the blends along its edges."""

import numpy as np

from imgkmeans.features.quantizing.keys import keys_of
from imgkmeans.features.quantizing.tally import Tally
from imgkmeans.fitting.flats import find_fills
from imgkmeans.io.depth import to_depth

# Shares of the image.
_FLAT = 0.4  # in flat fills, for it to count as a graphic
_MOST_BLENDS = 0.5  # more is no edge, but a gradient or a grey photo
_BANDS = 0.06  # in flat areas of no solid colour: the mark of a gradient
_SPECKS = 0.003  # left over only where three colours meet
_LINE = 0.0005  # of one exact colour that is no blend: thin lines or text
_SURE_LINE = 0.004  # the same, for a colour that a JPEG could have smeared

# Distances in sRGB, from 0 to 1.
_BLEND_REACH = 0.07  # allows for noise, and for blending in linear light
_ECHO_REACH, _SAME = 0.1, 3.5 / 255

_ECHO_RATIO = 0.05  # an echo's size beside its source
_RINGING = 0.2  # how far past either colour a sharpened edge may swing
_MOST_SOLIDS = 32
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # as JPEG has it


def without_soft_edges(tally: Tally) -> Tally:
    """Count each blend of two solid colours as the nearer one. Photos come back as they are."""
    total, fills = tally.weights.sum(), find_fills(tally)
    areas = _without_echoes(fills, total)
    if fills.flat.sum() < _FLAT * total or len(areas) > _MOST_SOLIDS:
        return tally
    rows = tally.grouped()
    unit, shares = to_depth(rows.colors[:, :3], np.float32), rows.weights / total
    known = np.searchsorted(keys_of(rows.colors), keys_of(areas.colors))
    solids, blends = _solids_and_blends(unit, shares, known.tolist())
    blends |= shares[~blends].sum() < _SPECKS
    blends[solids] = False
    bands = blends & (rows.flat > 0)
    if rows.flat[bands].sum() > _BANDS * total:
        blends &= ~bands
    if shares[blends].sum() > _MOST_BLENDS:
        return tally
    nearer = np.argmin([np.square(unit[blends] - unit[row]).sum(1) for row in solids], axis=0)
    rows.weights[solids] += np.bincount(nearer, rows.weights[blends], len(solids))
    return rows.take(np.flatnonzero(~blends))


def _solids_and_blends(
    colors: np.ndarray, shares: np.ndarray, waiting: list[int]
) -> tuple[list[int], np.ndarray]:
    """Add the colours of thin lines to those of areas, and mark all that lie between two."""
    solids: list[int] = []
    gaps = np.full((2, len(colors)), np.inf, np.float32)
    while waiting and len(solids) < _MOST_SOLIDS:
        solids.append(waiting.pop())
        open_rows = np.flatnonzero((gaps[1] > _BLEND_REACH) | (shares >= _SURE_LINE))
        for other in solids:
            found = _from_edge(colors[open_rows], colors[solids[-1]], colors[other])
            gaps[:, open_rows] = np.minimum(gaps[:, open_rows], found)
        lines = ((gaps > _BLEND_REACH) & (shares >= np.array([[_SURE_LINE], [_LINE]]))).any(0)
        if not waiting and lines.any():
            waiting.append(int((lines * shares * gaps[0]).argmax()))
    return solids, gaps[1] <= _BLEND_REACH


def _without_echoes(fills: Tally, total: float) -> Tally:
    """Drop the fills that JPEG or ringing leave: the same as a larger one, or near and tiny."""
    unit = to_depth(fills.colors, np.float32)
    gaps = abs(unit[:, None] - unit).max(2, initial=0)
    tiny = fills.flat[:, None] < _ECHO_RATIO * np.minimum(fills.flat, 0.1 * total)
    echoes = np.tril((gaps <= _SAME) | (gaps <= _ECHO_REACH) & tiny, -1).any(1)
    return fills.take(np.flatnonzero(~echoes))


def _from_edge(colors: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Each colour's distance from a blend of two, and from a JPEG's, which blends luma apart."""
    offsets, direction = colors - start, end - start
    lumas, rise = offsets @ _LUMA, direction @ _LUMA
    hue = direction - rise
    straight = _along(offsets, direction)
    smeared = _along(offsets - lumas[:, None], hue) + _along(lumas[:, None], rise[None])
    errors = colors - (start + np.stack([straight, smeared])).clip(0, 1)
    return np.minimum.accumulate(np.sqrt(np.square(errors).sum(2)))


def _along(offsets: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The nearest points on a segment from the origin, lengthened for ringing."""
    parts = (offsets * direction).sum(1) / max(np.square(direction).sum(), 1e-12)
    return parts.clip(-_RINGING, 1 + _RINGING)[:, None] * direction
