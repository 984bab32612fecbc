"""Ink on paper that may be stained, unevenly lit or written on from behind.

Pages are turned so that ink is high and paper low.
"""

import numpy as np

from imgkmeans.spatial.filters import (
    Mask,
    Plane,
    box_mean,
    dilate,
    enlarge,
    shrink,
    smooth,
    steepness,
)
from imgkmeans.spatial.masks.finding import LOW_CONTRAST, Finding
from imgkmeans.spatial.masks.marks import (
    Marks,
    edge_heights,
    ground_under,
    sample,
    thickness,
    two_means,
)
from imgkmeans.spatial.masks.surface import border_of

# Radii are in stroke widths, so that the resolution does not matter.
PAPER_RADIUS = 1.5  # less removes more stains, and leaves more strokes to the search for bold ones
EDGE_RADIUS = 0.8  # less follows fading strokes, and also the grain
BLUR_RADIUS = 1 / 8  # the grain of fine scans against their hairlines
WIDEST_STROKE = 0.08  # as a radius, and a share of the page's side

STRAY_LIGHT = 0.2  # of the brightest paper: keeps the noise in black margins from counting as ink
CUT = 0.72  # of the edges' height: people see strokes a little wider than their steepest point
HAIRLINE = 0.28  # a pixel with less of its darkest neighbour's ink was only smeared by the blur
FAINTEST = 0.55  # of the typical outline's slope: show-through and stains are softer
PALEST = 0.25  # the same on clean paper, where a soft outline is grey ink:
CLEAN_PAPER = 25.0  # that is, where it is this many times steeper than the noise
BOLD = 0.85  # of ink's darkness and slope: less fills paler headlines, and also stains

GEN = True
_COARSE = 4  # bold strokes are looked for at this fraction of the resolution


def find_ink(plane: Plane, light: bool, step: float) -> Finding:
    """Find the writing in a page's brightness, which runs from 0 to 1 in steps of `step`."""
    crisp = plane if light else 1 - plane
    page = smooth(crisp)
    widest = max(WIDEST_STROKE * page.size**0.5, 4)
    width = _stroke_width(page, widest)
    if blur := int(BLUR_RADIUS * width):
        page = box_mean(page, blur)

    paper = ground_under(page, PAPER_RADIUS * width, generous=GEN)
    darkness = _darkness(page, paper)
    slopes = steepness(darkness)
    levels, _ = edge_heights(darkness, slopes, EDGE_RADIUS * width, CUT, step)
    levels += (1 - CUT) * np.quantile(sample(darkness), 0.3)
    marks = Marks.of(darkness > levels, slopes, step)
    faintest = np.clip(CLEAN_PAPER * marks.noise, PALEST * marks.typical, FAINTEST * marks.typical)
    ink = marks.pieces.paint(marks.steeper_than(faintest))
    strengths = sample(darkness)[sample(ink)]
    del darkness, slopes, levels

    if not blur:
        unblurred = crisp - paper
        ink &= unblurred > HAIRLINE * dilate(unblurred, 1)
    if strengths.size:
        _add_bold_strokes(ink, page, paper, widest, np.median(strengths), marks.typical)
    return Finding(ink, None if marks.are_clear else LOW_CONTRAST)


def _darkness(page: Plane, paper: Plane) -> Plane:
    """The share of the paper's light that is missing."""
    darkness = page - paper
    darkness /= (1 + STRAY_LIGHT) - paper
    return darkness


def _stroke_width(page: Plane, widest: float) -> float:
    # A window well short of the widest stroke, so that headlines and stains sway it less.
    darkness = _darkness(page, ground_under(page, min(widest, 20 + widest / 10)))
    return thickness(darkness > two_means(sample(darkness)))


def _add_bold_strokes(
    ink: Mask, page: Plane, paper: Plane, widest: float, strength: float, slope: float
) -> None:
    """Fill headlines and blocks, which were taken for paper but are as dark and sharp as ink."""
    small = shrink(paper, _COARSE)
    wide = ground_under(small, widest / _COARSE)
    if _darkness(small, wide).max() < BOLD * strength:
        return
    darkness = _darkness(page, enlarge(wide, _COARSE, page.shape))
    marks = Marks.of(darkness > BOLD * strength, dilate(steepness(darkness), 1), 0)
    bold = marks.steeper_than(BOLD * slope)
    bold[border_of(marks.pieces.paint())] = False  # the desk around the page
    ink |= marks.pieces.paint(bold)
