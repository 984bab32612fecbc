"""Telling a graphic's own colours from the blends along its edges."""

from dataclasses import replace

import numpy as np

from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.quantization.flats import find_fills
from imgkmeans.quantization.histogram import Tally
from imgkmeans.quantization.keys import keys_of

# Shares of the image.
_FLAT = 0.4  # in flat fills, for it to count as a graphic
_MOST_BLENDS = 0.5  # more is no edge, but a gradient or a grey photo
_BANDS = 0.06  # in flat areas of no solid colour: the mark of a gradient
_SPECKS = 0.003  # left over only where three colours meet
_LINE = 0.0005  # of one exact colour that is no blend: thin lines or text
_SURE_LINE = 0.004  # the same, for a colour that a JPEG could have smeared
_LETTERING = 0.015  # of nearly one colour that is no straight blend: a JPEG's thin shapes
_FRINGE = 0.05  # in translucent edges, for it to be taken as shapes on a clear ground
_SHAPE = 0.01  # of one exact colour, in such shapes
_STRAYS = 0.05  # neither near those colours nor a blend of them; more is a photo or a gradient

# Distances in sRGB, from 0 to 1.
_BLEND_REACH = 0.07  # allows for noise, and for blending in linear light
_ECHO_REACH, _SAME = 0.1, 3.5 / 255

_ECHO_RATIO = 0.05  # an echo's size beside its source
_RINGING = 0.2  # how far past either colour a sharpened edge may swing
_MOST_SOLIDS = 32
_LUMA = np.array(JPEG_LUMA, np.float32)


def solid_colors(tally: Tally) -> Tally:
    """The colours without alpha, weighed by how much shows; in a graphic, not its edges."""
    opacities = tally.colors[:, 3] / full_scale(tally.colors.dtype)
    fringe = (opacities * (tally.weights - tally.flat))[opacities < 1].sum()
    if (opacities < 1).any():
        tally = replace(tally, colors=to_rgba(tally.colors[:, :3]))
        tally = tally.reweighted(opacities).take(np.flatnonzero(opacities))
    if len(tally) == 0:
        return tally
    shapes = _without_fringes(tally) if fringe > _FRINGE * tally.weights.sum() else None
    return shapes or _without_blends(tally)


def is_graphic(solids: Tally) -> bool:
    """Whether `solid_colors` left only a few."""
    return len(solids) <= _MOST_SOLIDS


def _without_fringes(tally: Tally) -> Tally | None:
    """The colours of shapes on a clear ground, whose edges rounding or resizing has tinted."""
    rows, total = tally.grouped(), tally.weights.sum()
    unit, areas = to_depth(rows.colors[:, :3], np.float32), _without_echoes(find_fills(rows), total)
    solids = np.searchsorted(keys_of(rows.colors), keys_of(areas.colors)).tolist()
    common = np.flatnonzero(rows.weights >= _SHAPE * total)
    for row in common[np.argsort(-rows.weights[common], kind="stable")]:
        if _gaps(unit[[row]], unit[solids]).min(initial=1) > _ECHO_REACH:
            solids.append(row)
    if not 0 < len(solids) <= _MOST_SOLIDS:
        return None
    gaps = _gaps(unit[solids], unit)
    apart = rows.weights / total * (gaps.min(0) > _ECHO_REACH)
    strays = apart * ~_solids_and_blends(unit, np.zeros(len(unit)), solids.copy())[1]
    if apart.sum() > _MOST_BLENDS / 2 or strays.sum() > _STRAYS or strays.max() > _SURE_LINE:
        return None
    return replace(rows.take(np.array(solids)), weights=np.bincount(gaps.argmin(0), rows.weights))


def _without_blends(tally: Tally) -> Tally:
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
        open_rows = np.flatnonzero(gaps[0] > _BLEND_REACH)
        for other in solids:
            found = _from_edge(colors[open_rows], colors[solids[-1]], colors[other])
            gaps[:, open_rows] = np.minimum(gaps[:, open_rows], found)
        lines = ((gaps > _BLEND_REACH) & (shares >= np.array([[_SURE_LINE], [_LINE]]))).any(0)
        if not waiting and lines.any():
            waiting.append(int((lines * shares * gaps[0]).argmax()))
        waiting = waiting or _lettering(colors, shares * (gaps[0] > _BLEND_REACH))
    return solids, gaps[1] <= _BLEND_REACH


def _lettering(colors: np.ndarray, shares: np.ndarray) -> list[int]:
    """The row at the heart of the densest crowd of colours, if that is large; noise spreads it."""
    rows = np.flatnonzero(shares)
    likely = rows[np.argsort(-shares[rows], kind="stable")[:_MOST_SOLIDS]]
    crowds = (_gaps(colors[likely], colors[rows]) <= _BLEND_REACH) @ shares[rows]
    return [int(likely[crowds.argmax()])] if crowds.max(initial=0) >= _LETTERING else []


def _gaps(few: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """How far each of a few colours is from each of the others, in the most different channel."""
    gaps = np.zeros((len(few), len(colors)), np.float32)
    for own, other in zip(few.T, colors.T, strict=True):
        np.maximum(gaps, abs(own[:, None] - other), out=gaps)
    return gaps


def _without_echoes(fills: Tally, total: float) -> Tally:
    """Drop the fills that JPEG or ringing leave: the same as a larger one, or near and tiny."""
    unit = to_depth(fills.colors, np.float32)
    gaps = _gaps(unit, unit)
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
