"""From rough odds to an outline among pixels, by graph cuts in a band at each size of a pyramid.

Lombaert, Sun, Grady and Xu, "A multilevel banded graph cuts method for fast image segmentation",
2005. Only the band's pixels enter a cut, so the work follows the outline's length.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import (
    Mask,
    Plane,
    border_pixels,
    box_mean,
    dilate,
    erode,
    mean_square,
    near_outline,
)
from imgkmeans.imaging.graphs import Constraints, minimum_cut
from imgkmeans.imaging.resizing import enlarge_labels
from imgkmeans.masks.matting import unmix
from imgkmeans.masks.superpixel_graph import weighted_lab

SURE = 4.0  # log-odds from which a pixel keeps its side, unless it is within
BAND = 0.009  # this share of the image's side from the outline
SAMPLED = 1.5  # log-odds from which a pixel shows what its side looks like
SAMPLE_REACH = 0.015  # of the side: how near those samples lie
NOISE = 3.0  # in CIELAB units, the least spread of a side's colours
MOST_EVIDENCE = 2.0  # log-odds that a colour may add
COHERENCE = 16.0  # the cost of a pixel of outline where there is no edge
EDGE = 0.02  # of the band's mean squared step: a step this large halves that cost
RIM_CONTRAST = 32  # levels: a hole's rim is faint below this and half the outline's usual,
FAINT_RIM = 0.25  # and a true hole has no more than this share of that

FINE_REACH = 2  # pixels that the outline may move at each larger size
MIXTURE_WEIGHT = 6.0  # log-odds, there, between a pixel of pure background and one of pure subject
FINE_COHERENCE = 8.0

_STEPS = (0, 1), (1, 0), (1, 1), (1, -1)  # to half of a pixel's eight neighbours


def cut_by_odds(colors: NDArray[np.uint8], odds: Plane, constraints: Constraints) -> Mask:
    """Cut a small RGB image where the odds, its colours nearby and its edges agree best."""
    gains = odds + _color_evidence(colors, odds)
    constraints.enforce(gains)
    fixed = np.isinf(gains)
    mask = np.where(fixed, gains, odds) > 0
    unsure = near_outline(mask, max(1, round(BAND * mask.size**0.5))) | (abs(odds) < SURE)
    band = np.flatnonzero(unsure & ~fixed)
    _cut_band(colors, mask, band, gains.reshape(-1)[band], COHERENCE)
    return mask | _false_holes(colors, mask, ~fixed)


def cut_doubled(colors: NDArray[np.uint8], mask: Mask) -> Mask:
    """Carry a mask over to an image of twice its size."""
    mask = enlarge_labels(mask, colors.shape)
    band, alphas, _ = unmix(colors, mask, FINE_REACH)
    _cut_band(colors, mask, band, MIXTURE_WEIGHT * (alphas - 0.5), FINE_COHERENCE)
    return mask


def _false_holes(colors: NDArray[np.uint8], mask: Mask, free: Mask) -> Mask:
    """The holes that lack an edge along much of their rim: those are shade on the subject."""
    gaps = find_components(~mask)
    labels, rim = gaps.paint(), ~mask & dilate(mask, 1)
    spread = np.max([dilate(c, 2) - erode(c, 2) for c in colors.transpose(2, 0, 1).copy()], axis=0)
    weak = spread < min(RIM_CONTRAST, np.median(spread[rim]) / 2 if rim.any() else 0)
    faint, length = (
        np.bincount(labels[part], minlength=len(gaps.sizes)) for part in (rim & weak, rim)
    )
    false = faint > FAINT_RIM * length
    false[border_pixels(labels)] = false[labels[~free]] = False
    return gaps.paint(false)


def _color_evidence(colors: NDArray[np.uint8], odds: Plane) -> Plane:
    """Log-odds by colour. Near each pixel, either side's colours follow a Student distribution."""
    lab = weighted_lab(colors)
    radius, squares = max(1, round(SAMPLE_REACH * odds.size**0.5)), mean_square(lab)

    def log_likelihood(samples: Mask) -> tuple[Plane, Mask]:
        """Also where there are any samples."""
        weights = samples.astype(np.float32)
        planes = weights, weights * squares, *(weights * lab)
        total, *sums = (box_mean(box_mean(plane, radius), radius) for plane in planes)
        moments = np.array(sums) / (total + 1e-4)
        variance = np.maximum(moments[0] - mean_square(moments[1:]), 0) + NOISE**2
        distance = 3 * mean_square(lab - moments[1:]) / variance
        return -2.5 * np.log1p(distance / 2) - 1.5 * np.log(variance), total > 1e-3

    subject, has_subject = log_likelihood(odds > SAMPLED)
    background, has_background = log_likelihood(odds < -SAMPLED)
    return (subject - background).clip(-MOST_EVIDENCE, MOST_EVIDENCE) * has_subject * has_background


def _cut_band(
    colors: NDArray[np.uint8], mask: Mask, band: NDArray[np.intp], gains: NDArray, coherence: float
) -> None:
    """Decide the pixels at ascending flat positions anew. The others keep their side of `mask`."""
    if not len(band):
        return
    height, width = mask.shape
    rows, columns = np.divmod(band, width)
    pixels, sides = colors.reshape(-1, 3), mask.reshape(-1)
    own = pixels[band].astype(np.float32)
    gains, pairs, costs = gains.astype(np.float32), [], []
    for down, across in _STEPS:
        for sign in 1, -1:
            y, x = rows + sign * down, columns + sign * across
            nodes = np.flatnonzero((y >= 0) & (y < height) & (x >= 0) & (x < width))
            neighbors = (y * width + x)[nodes]
            steps = mean_square((own[nodes] - pixels[neighbors]).T)
            typical = EDGE * steps.sum() / max(len(steps), 1) + 1
            cost = coherence / 2 / np.hypot(down, across) / (1 + steps / typical)
            others = band.searchsorted(neighbors).clip(max=len(band) - 1)
            free = band[others] == neighbors
            gains[nodes] += np.where(free, 0, np.where(sides[neighbors], cost, -cost))
            if sign == 1:
                pairs.append(np.column_stack([nodes[free], others[free]]).astype(np.int32))
                costs.append(cost[free].astype(np.float32))
    sides[band] = minimum_cut(gains, np.concatenate(pairs), np.concatenate(costs))
