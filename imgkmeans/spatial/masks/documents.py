"""Ink on paper that may be stained, unevenly lit or written on from behind."""

import numpy as np

from imgkmeans.spatial.filters import Mask, Plane, box_mean, enlarge, shrink, smooth, steepness
from imgkmeans.spatial.masks.finding import LOW_CONTRAST, Finding
from imgkmeans.spatial.masks.marks import (
    CLEAR_MARGIN,
    NOISE_MARGIN,
    Marks,
    edge_heights,
    ground_under,
    sample,
    thickness,
    two_means,
)

# Radii are in stroke widths, so that the resolution does not matter.
PAPER_RADIUS = 1.5  # less removes more stains, and leaves more strokes to the search for bold ones
EDGE_RADIUS = 0.8  # less follows fading strokes, and also the grain
WIDEST_STROKE = 0.08  # of the page's side, as a radius

STRAY_LIGHT = 0.2  # of the brightest paper: keeps noise in black margins from counting as ink
CUT = 0.72  # of the edges' height: people draw strokes a little wider than their steepest point
DOUBT = 0.03
FAINTEST = 0.55  # of the typical outline's slope; show-through and stains are softer
CLEAN_PAPER = 25.0  # times the noise: an outline this steep is pale ink, not show-through
PALE = 0.25


BOLD = 0.75  # of ink's darkness and slope: less fills paler headlines, and also stains
_COARSE = 4


def find_ink(plane: Plane, light: bool, step: float) -> Finding:
    """Find the writing in a page's brightness, from 0 to 1 in steps of `step`."""
    page = smooth(plane)
    if not light:
        np.subtract(1, page, out=page)
    if page.min() == page.max():
        return Finding(np.zeros(page.shape, bool))
    widest = max(WIDEST_STROKE * page.size**0.5, 4)
    width = _stroke_width(page, widest)
    if width > 8:
        page = box_mean(page, int(width / 8))

    paper = ground_under(page, PAPER_RADIUS * width)
    darkness = _darkness(page, paper)
    slopes = steepness(darkness)
    floor = np.quantile(sample(darkness), 0.3)
    levels, _ = edge_heights(darkness, slopes, EDGE_RADIUS * width, DOUBT)
    levels *= CUT
    levels += (1 - CUT) * floor
    marks = Marks.of(darkness > levels, slopes, step / 4)
    least = np.clip(CLEAN_PAPER * marks.noise, PALE * marks.typical, FAINTEST * marks.typical)
    ink = marks.pieces.paint(marks.slopes > max(least, NOISE_MARGIN * marks.noise))
    if ink.any():
        strength = float(np.median(sample(darkness)[sample(ink)])) if sample(ink).any() else 1.0
        _add_bold_strokes(ink, page, paper, widest, strength, marks.typical)
    return Finding(ink, LOW_CONTRAST if marks.typical < CLEAR_MARGIN * marks.noise else None)


def _add_bold_strokes(
    ink: Mask, page: Plane, paper: Plane, widest: float, strength: float, slope: float
) -> None:
    """Fill headlines and blocks, which were taken for paper: they are as dark and sharp as ink."""
    small = shrink(paper, _COARSE)
    wide = ground_under(small, widest / _COARSE)
    if _darkness(small, wide).max() < BOLD * strength:
        return
    wide = enlarge(wide, _COARSE, page.shape)
    darkness = _darkness(page, wide)
    marks = Marks.of(darkness > BOLD * strength, steepness(darkness), 0)
    ink |= marks.pieces.paint(marks.slopes > BOLD * slope)


def _darkness(page: Plane, paper: Plane) -> Plane:
    """The share of the paper's light that is missing."""
    darkness = page - paper
    darkness /= (1 + STRAY_LIGHT) - paper
    return darkness


def _stroke_width(page: Plane, widest: float) -> float:
    darkness = _darkness(page, ground_under(page, min(widest, 20 + widest / 10)))
    return thickness(darkness > two_means(sample(darkness)))
