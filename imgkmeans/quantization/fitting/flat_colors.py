"""The flat colours of a graphic, which people expect back exactly, and the blends at their edges.

A fill is a colour that covers flat patches. The solid colours are the fills together with the
colours of thin lines and text: all that was drawn, without what antialiasing and JPEG added.
"""

from dataclasses import replace

import numpy as np

from imgkmeans.blends import OVERSHOOT, project
from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.quantization.fitting.histogram import Histogram
from imgkmeans.quantization.keys import distinct, keys_of
from imgkmeans.runtime import inline, kernel

_MOST_FILLS, _MOST_SOLIDS = 256, 32

# Shares of the image.
_LEAST_FILL = 0.0005  # for one fill; a smaller one may as well be a run of flat JPEG blocks
_LEAST_FLAT = 0.4  # for all fills together, if the image is to count as a graphic
_MOST_BLENDS = 0.5  # more blends than this are not edges, but a gradient or a grey photo
_MOST_BANDING = 0.06  # more flat areas of blended colours than this are the steps of a gradient
_SPECKS = 0.003  # fewer unexplained pixels than this lie where three colours meet, and are blends
_LINE = 0.0005  # a colour this common that is no blend is that of thin lines or text
_SURE_LINE = 0.004  # the same, for a colour that JPEG's smearing could explain
_TEXT = 0.002  # a colour this common, with no similar ones as a photo would have, is that of text
_LETTERING = 0.015  # a cluster of similar colours this large is thin lettering with JPEG noise
_FRINGE = 0.05  # with this much in translucent edges, the image is shapes on a clear ground
_SHAPE = 0.01  # a colour this common is that of one of those shapes
_STRAYS = 0.05  # if those colours and their blends leave more unexplained, it is a photo after all

# Distances in sRGB, from 0 to 1.
_RAMP_REACH = 2.5 / 255  # two steps of an 8-bit gradient
_BLEND_REACH = 0.07  # from a blend: it allows for noise, and for blending in linear light
_ARTIFACT_REACH, _SAME = 0.1, 3.5 / 255  # from a fill: for a tiny artifact, and for any fill

_ARTIFACT_RATIO = 0.05  # a tiny artifact has less than this share of its fill's area
# An image with more than `_MANY_EXACT` exact colours is a posterized photo if under `_POSTERIZED`
# of their pixels lie in flat patches. A true fill within it has at least the share `_CLEAN` there.
_MANY_EXACT, _POSTERIZED, _CLEAN = 16, 0.3, 0.7
_LUMA = np.array(JPEG_LUMA, np.float32)


def find_fills(histogram: Histogram, least_in_all: float = 0.0) -> Histogram:
    """The distinct colours that fill flat areas, largest first; a gradient's steps do not count.

    There are none if all flat areas together weigh less than `least_in_all`.
    """
    least = _LEAST_FILL * histogram.weights.sum()
    if histogram.flat.sum() < max(least, least_in_all):
        return histogram.take(np.empty(0, np.intp))
    flat = histogram.take(np.flatnonzero(histogram.flat > 0)).grouped()
    flat = flat.take(np.argsort(-flat.flat, kind="stable")[: 2 * _MOST_FILLS])
    count = min(np.count_nonzero(flat.flat >= least), _MOST_FILLS)
    neighbors = flat.flat >= flat.flat[:count, None] / 4
    for channel in to_depth(flat.colors, np.float32).T:
        neighbors &= abs(channel - channel[:count, None]) <= _RAMP_REACH
    return flat.take(np.flatnonzero(neighbors.sum(1) < 3))  # a step has itself and one on each side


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
    """Keep only clean fills, and the black and white of captions, if the image is posterized.

    In a photo that was quantized before, as most GIFs were, every colour would pass for text.
    """
    rows = histogram.grouped()
    rows = rows.take(np.searchsorted(keys_of(rows.colors), keys_of(colors)))
    if rows.flat.sum() > _POSTERIZED * rows.weights.sum():
        return colors
    is_caption = (colors[:, :3] == 0).all(1) | (colors[:, :3] == full_scale(colors.dtype)).all(1)
    return colors[is_caption | (rows.flat >= _CLEAN * rows.weights)]


def solid_colors(histogram: Histogram) -> Histogram:
    """The colours without alpha, weighted by their opacity. A graphic's blends are left out."""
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
    if fills.flat.sum() < _LEAST_FLAT * total or len(areas) > _MOST_SOLIDS:
        return histogram
    rows = histogram.grouped()
    unit, shares = to_depth(rows.colors[:, :3], np.float32), rows.weights / total
    known = np.searchsorted(keys_of(rows.colors), keys_of(areas.colors))
    solids, blends = _solids_and_blends(unit, shares, known.tolist())
    blends |= shares[~blends].sum() < _SPECKS
    blends[solids] = False
    banding = blends & (rows.flat > 0)
    if rows.flat[banding].sum() > _MOST_BANDING * total:
        blends &= ~banding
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
    # Each colour's distance from the nearest plain blend, and from the nearest of either kind.
    gaps = np.full((2, len(colors)), np.inf)
    lumas = (colors @ _LUMA)[:, None]
    parts = np.hstack([colors, colors - lumas, lumas], dtype=float)
    while pending and len(solids) < _MOST_SOLIDS:
        solids.append(pending.pop())
        _measure_blends(parts, parts[solids], gaps)
        lines = ((gaps > _BLEND_REACH) & (shares >= np.array([[_SURE_LINE], [_LINE]]))).any(0)
        if not pending and lines.any():
            pending.append(int((lines * shares * gaps[0]).argmax()))
        pending = pending or _lettering(colors, shares * (gaps[0] > _BLEND_REACH))
    return solids, gaps[1] <= _BLEND_REACH


def _lettering(colors: np.ndarray, shares: np.ndarray) -> list[int]:
    """The row of the densest colour, if it is common: thin lettering that JPEG noise scatters."""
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
    """Drop the fills that JPEG or ringing made: nearly equal to a larger one, or tiny and alike."""
    unit = to_depth(fills.colors, np.float32)
    gaps = _distances(unit, unit)
    tiny = fills.flat[:, None] < _ARTIFACT_RATIO * np.minimum(fills.flat, 0.1 * total)
    artifacts = np.tril((gaps <= _SAME) | (gaps <= _ARTIFACT_REACH) & tiny, -1).any(1)
    return fills.take(np.flatnonzero(~artifacts))


@kernel
def _measure_blends(parts: np.ndarray, solids: np.ndarray, gaps: np.ndarray) -> None:
    """Lower the gaps of the unexplained colours, by the last solid colour's blends with the others.

    A row has RGB, RGB less its luma, and luma, since JPEG blends chroma and luma in different
    shares.
    """
    start = solids[-1]
    for row in range(len(parts)):
        for end in solids[: len(solids) if gaps[0, row] > _BLEND_REACH else 0]:
            color, plain, smeared = parts[row], 0.0, 0.0
            share = _share(color[:3], start[:3], end[:3])
            of_chroma = _share(color[3:6], start[3:6], end[3:6])
            luma = start[6] + _share(color[6:], start[6:], end[6:]) * (end[6] - start[6])
            for channel in range(3):
                blend = start[channel] + share * (end[channel] - start[channel])
                chroma = start[3 + channel] + of_chroma * (end[3 + channel] - start[3 + channel])
                plain += (color[channel] - min(max(blend, 0.0), 1.0)) ** 2
                smeared += (color[channel] - min(max(chroma + luma, 0.0), 1.0)) ** 2
            gaps[0, row] = min(gaps[0, row], np.sqrt(plain))
            gaps[1, row] = min(gaps[1, row], np.sqrt(min(plain, smeared)))


@inline
def _share(color: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    return project(color, start, end, -OVERSHOOT, 1 + OVERSHOOT)[0]
