"""The flat fills of a graphic, which people expect back exactly, and the blends at their edges."""

from dataclasses import replace

import numpy as np

from imgkmeans.blends import nearest_blends
from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.quantization.fitting.histogram import Histogram
from imgkmeans.quantization.keys import distinct, keys_of

_LEAST_SHARE = 0.0005  # of the image, in flat patches; less is as likely a run of JPEG blocks
_RAMP_REACH = 2.5 / 255  # two steps of an 8-bit gradient
_MOST_FILLS = 256

# Shares of the image.
_FLAT = 0.4  # in flat fills, for it to count as a graphic
_MOST_BLENDS = 0.5  # more is no edge, but a gradient or a grey photo
_BANDS = 0.06  # in flat areas of no solid colour: the mark of a gradient
_SPECKS = 0.003  # left over only where three colours meet
_LINE = 0.0005  # of one exact colour that is no blend: thin lines or text
_SURE_LINE = 0.004  # the same, for a colour that a JPEG could have smeared
_MANY_EXACT = 16
_POSTERIZED, _CLEAN = 0.3, 0.7  # of a colour's pixels, in flat patches: in a photo, and in a fill
_TEXT = 0.002  # of one exact colour, with none beside it as a photo would have
_LETTERING = 0.015  # of nearly one colour that is no straight blend: a JPEG's thin shapes
_FRINGE = 0.05  # in translucent edges, for it to be taken as shapes on a clear ground
_SHAPE = 0.01  # of one exact colour, in such shapes
_STRAYS = 0.05  # neither near those colours nor a blend of them; more is a photo or a gradient

# Distances in sRGB, from 0 to 1.
_BLEND_REACH = 0.07  # allows for noise, and for blending in linear light
_ARTIFACT_REACH, _SAME = 0.1, 3.5 / 255

_ARTIFACT_RATIO = 0.05  # an artifact's size beside the fill that it comes from
_MOST_SOLIDS = 32
_LUMA = np.array(JPEG_LUMA, np.float32)


def find_fills(histogram: Histogram, least_in_all: float = 0.0) -> Histogram:
    """The distinct colours that fill flat areas, largest first; a gradient's bands do not count.

    There are none if all flat areas together weigh less than `least_in_all`.
    """
    least = _LEAST_SHARE * histogram.weights.sum()
    if histogram.flat.sum() < max(least, least_in_all):
        return histogram.take(np.empty(0, np.intp))
    flat = histogram.take(np.flatnonzero(histogram.flat > 0)).grouped()
    flat = flat.take(np.argsort(-flat.flat, kind="stable")[: 2 * _MOST_FILLS])
    count = min(np.count_nonzero(flat.flat >= least), _MOST_FILLS)
    neighbors = flat.flat >= flat.flat[:count, None] / 4
    for channel in to_depth(flat.colors, np.float32).T:
        neighbors &= abs(channel - channel[:count, None]) <= _RAMP_REACH
    return flat.take(np.flatnonzero(neighbors.sum(1) < 3))  # a band has itself and one on each side


def exact_colors(histogram: Histogram) -> np.ndarray:
    """The visible colours of flat fills and of the text and lines on them, the largest first."""
    groups = [find_fills(histogram).colors]
    if len(groups[0]):
        spikes = find_fills(replace(histogram, flat=histogram.weights))
        groups.append(spikes.colors[spikes.weights >= _TEXT * histogram.weights.sum()])
        if is_graphic(solids := solid_colors(histogram)):
            groups.append(solids.colors[np.isin(keys_of(solids.colors), keys_of(histogram.colors))])
    colors = distinct(*groups)
    if len(colors) > _MANY_EXACT:
        colors = _without_posterization(colors, histogram)
    return colors[colors[:, 3] > 0]


def _without_posterization(colors: np.ndarray, histogram: Histogram) -> np.ndarray:
    """In a photo that was quantized before, as most GIFs were, every entry looks like text.

    There only clean fills count, and the black and white of captions.
    """
    rows = histogram.grouped()
    rows = rows.take(np.searchsorted(keys_of(rows.colors), keys_of(colors)))
    if rows.flat.sum() > _POSTERIZED * rows.weights.sum():
        return colors
    is_caption = (colors[:, :3] == 0).all(1) | (colors[:, :3] == full_scale(colors.dtype)).all(1)
    return colors[is_caption | (rows.flat >= _CLEAN * rows.weights)]


def solid_colors(histogram: Histogram) -> Histogram:
    """The colours without alpha, weighed by how much shows; in a graphic, not its edges."""
    opacities = histogram.colors[:, 3] / full_scale(histogram.colors.dtype)
    fringe = (opacities * (histogram.weights - histogram.flat))[opacities < 1].sum()
    if (opacities < 1).any():
        histogram = replace(histogram, colors=to_rgba(histogram.colors[:, :3]))
        histogram = histogram.reweighted(opacities).take(np.flatnonzero(opacities))
    if len(histogram) == 0:
        return histogram
    shapes = _without_fringes(histogram) if fringe > _FRINGE * histogram.weights.sum() else None
    return shapes or _without_blends(histogram)


def solid_fills(histogram: Histogram) -> Histogram:
    """The fills that are no artifacts of others, largest first."""
    return _without_artifacts(find_fills(histogram), histogram.weights.sum())


def is_graphic(solids: Histogram) -> bool:
    """Whether `solid_colors` left only a few."""
    return len(solids) <= _MOST_SOLIDS


def _without_fringes(histogram: Histogram) -> Histogram | None:
    """The colours of shapes on a clear ground, whose edges rounding or resizing has tinted."""
    rows, total = histogram.grouped(), histogram.weights.sum()
    unit, areas = to_depth(rows.colors[:, :3], np.float32), solid_fills(rows)
    solids = np.searchsorted(keys_of(rows.colors), keys_of(areas.colors)).tolist()
    common = np.flatnonzero(rows.weights >= _SHAPE * total)
    for row in common[np.argsort(-rows.weights[common], kind="stable")]:
        if _distances(unit[[row]], unit[solids]).min(initial=1) > _ARTIFACT_REACH:
            solids.append(row)
    if not 0 < len(solids) <= _MOST_SOLIDS:
        return None
    gaps = _distances(unit[solids], unit)
    apart = rows.weights / total * (gaps.min(0) > _ARTIFACT_REACH)
    strays = apart * ~_solids_and_blends(unit, np.zeros(len(unit)), solids.copy())[1]
    if apart.sum() > _MOST_BLENDS / 2 or strays.sum() > _STRAYS or strays.max() > _SURE_LINE:
        return None
    return replace(rows.take(np.array(solids)), weights=np.bincount(gaps.argmin(0), rows.weights))


def _without_blends(histogram: Histogram) -> Histogram:
    """Count each blend of two solid colours as the nearer one. Photos come back as they are."""
    total, fills = histogram.weights.sum(), find_fills(histogram)
    areas = _without_artifacts(fills, total)
    if fills.flat.sum() < _FLAT * total or len(areas) > _MOST_SOLIDS:
        return histogram
    rows = histogram.grouped()
    unit, shares = to_depth(rows.colors[:, :3], np.float32), rows.weights / total
    known = np.searchsorted(keys_of(rows.colors), keys_of(areas.colors))
    solids, blends = _solids_and_blends(unit, shares, known.tolist())
    blends |= shares[~blends].sum() < _SPECKS
    blends[solids] = False
    bands = blends & (rows.flat > 0)
    if rows.flat[bands].sum() > _BANDS * total:
        blends &= ~bands
    if shares[blends].sum() > _MOST_BLENDS:
        return histogram
    nearer = np.argmin([np.square(unit[blends] - unit[row]).sum(1) for row in solids], axis=0)
    rows.weights[solids] += np.bincount(nearer, rows.weights[blends], len(solids))
    return rows.take(np.flatnonzero(~blends))


def _solids_and_blends(
    colors: np.ndarray, shares: np.ndarray, pending: list[int]
) -> tuple[list[int], np.ndarray]:
    """The solid colours' rows, and which colours are blends of two of them.

    The solid colours are the `pending` rows, and those of thin lines that no blend explains.
    """
    solids: list[int] = []
    gaps = np.full((2, len(colors)), np.inf, np.float32)
    while pending and len(solids) < _MOST_SOLIDS:
        solids.append(pending.pop())
        open_rows = np.flatnonzero(gaps[0] > _BLEND_REACH)
        for other in solids:
            found = _distance_from_blend(colors[open_rows], colors[solids[-1]], colors[other])
            gaps[:, open_rows] = np.minimum(gaps[:, open_rows], found)
        lines = ((gaps > _BLEND_REACH) & (shares >= np.array([[_SURE_LINE], [_LINE]]))).any(0)
        if not pending and lines.any():
            pending.append(int((lines * shares * gaps[0]).argmax()))
        pending = pending or _lettering(colors, shares * (gaps[0] > _BLEND_REACH))
    return solids, gaps[1] <= _BLEND_REACH


def _lettering(colors: np.ndarray, shares: np.ndarray) -> list[int]:
    """The mode of the colours, if it is heavy: thin lettering whose colour JPEG noise scatters."""
    rows = np.flatnonzero(shares)
    likely = rows[np.argsort(-shares[rows], kind="stable")[:_MOST_SOLIDS]]
    densities = (_distances(colors[likely], colors[rows]) <= _BLEND_REACH) @ shares[rows]
    return [int(likely[densities.argmax()])] if densities.max(initial=0) >= _LETTERING else []


def _distances(few: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """How far each of a few colours is from each of the others, in the most different channel."""
    gaps = np.zeros((len(few), len(colors)), np.float32)
    for own, other in zip(few.T, colors.T, strict=True):
        np.maximum(gaps, abs(own[:, None] - other), out=gaps)
    return gaps


def _without_artifacts(fills: Histogram, total: float) -> Histogram:
    """Drop the fills that are JPEG or ringing artifacts: tiny near, or equal to, a larger one."""
    unit = to_depth(fills.colors, np.float32)
    gaps = _distances(unit, unit)
    tiny = fills.flat[:, None] < _ARTIFACT_RATIO * np.minimum(fills.flat, 0.1 * total)
    artifacts = np.tril((gaps <= _SAME) | (gaps <= _ARTIFACT_REACH) & tiny, -1).any(1)
    return fills.take(np.flatnonzero(~artifacts))


def _distance_from_blend(colors: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Each colour's distance from a blend of two, and from a JPEG's, which blends luma apart."""
    parts = colors, start, end
    lumas = [(part @ _LUMA)[..., None] for part in parts]
    hues = [part - luma for part, luma in zip(parts, lumas, strict=True)]
    blends = np.stack([nearest_blends(*parts), nearest_blends(*hues) + nearest_blends(*lumas)])
    return np.minimum.accumulate(np.sqrt(np.square(colors - blends.clip(0, 1)).sum(2)))
