"""Ink on paper that may be stained, unevenly lit or written on from behind.

Pages are turned so that ink is high and paper low.
"""

import numpy as np

from imgkmeans.imaging.filters import (
    Mask,
    Plane,
    border_pixels,
    box_mean,
    dilate,
    erode,
    gradient_magnitude,
    map_rows,
    smooth,
)
from imgkmeans.imaging.resizing import enlarge, shrink
from imgkmeans.masks.marks import (
    Marks,
    edge_heights,
    opening,
    sample,
    thickness,
    two_means,
)
from imgkmeans.masks.result import Estimate
from imgkmeans.runtime import kernel

# Radii are in stroke widths, so that the resolution does not matter.
PAPER_RADIUS = 1.5  # less removes more stains, and leaves more strokes to the search for bold ones
EDGE_RADIUS = 0.8  # less follows fading strokes, and also the grain
BLUR_RADIUS = 1 / 8  # the grain of fine scans against their hairlines
WIDEST_STROKE = 0.08  # as a radius, and a share of the page's side

STRAY_LIGHT = 0.2  # of the brightest paper: keeps the noise in black margins from counting as ink
GLARE = 0.05  # the most that a pixel can be brighter than its paper: room for noise, not for cliffs
CUT = 0.72  # of the edges' height: people see strokes a little wider than their steepest point
CRISP = 0.24  # if blurring changes ink by more than this share, as in a thumbnail, it is undone:
HAIRLINE = 0.45  # a pixel with less of its darkest neighbour's ink was only smeared
FAINTEST = 0.55  # of the typical outline's slope: show-through and stains are softer
PALEST = 0.25  # the same on clean paper, where a soft outline is grey ink:
CLEAN_PAPER = 25.0  # that is, where it is this many times steeper than the noise
SHADING = 6.0  # an outline that darkens by less than this over the page's side is uneven light,
STEEPEST_SHADING = 0.025  # unless it darkens by this in one pixel, as on a small crop
BOLD = 0.85  # of ink's darkness: less fills paler headlines, and also stains

_THUMBNAIL = 250_000  # pixels: larger pages have their strokes measured at half size
_COARSE = 4  # bold strokes are looked for at this fraction of the resolution


def find_ink(plane: Plane, light: bool, step: float) -> Estimate:
    """Find the writing in a page's brightness, from 0 to 1 in steps of `step`, and overwrite it."""
    page = plane if light else np.subtract(1, plane, out=plane)
    blurred = smooth(page)
    widest = max(WIDEST_STROKE * page.size**0.5, 4)
    width = _stroke_width(blurred, widest)
    if reach := int(BLUR_RADIUS * width):
        blurred = box_mean(blurred, reach)
    smears = abs(sample(page) - sample(blurred))

    paper = opening(blurred, PAPER_RADIUS * width, generous=True)
    coarse_paper, depths = shrink(paper, _COARSE), sample(blurred) - sample(paper)
    darkness = _darkness(blurred, paper)
    del blurred, paper  # fresh memory is much of the time
    marks, ink = _find_strokes(darkness, width, step)
    if (inked := sample(ink)).any():
        if not reach and smears[inked].mean() > CRISP * depths[inked].mean():
            unblurred = _darkness(page, opening(page, PAPER_RADIUS * width))
            ink &= unblurred > HAIRLINE * dilate(unblurred, 1)
        strength = float(np.median(sample(darkness)[inked]))
        true_paper = opening(coarse_paper, widest / _COARSE)
        if _darkness(coarse_paper, true_paper.copy()).max() > BOLD * strength:
            darkness = _darkness(smooth(page), enlarge(true_paper, _COARSE, page.shape))
            ink |= _find_bold_strokes(darkness, width, strength, marks.typical)
    return Estimate(ink, None if marks.are_clear else "little contrast")


def _stroke_width(page: Plane, widest: float) -> float:
    factor = 2 if page.size > _THUMBNAIL else 1
    small = shrink(page, factor)
    # A window well short of the widest stroke, so that headlines and stains sway it less.
    darkness = _darkness(small, opening(small, min(widest, 20 + widest / 10) / factor))
    return factor * thickness(darkness > two_means(sample(darkness)))


def _find_strokes(darkness: Plane, width: float, step: float) -> tuple[Marks, Mask]:
    slopes = gradient_magnitude(darkness)
    levels, _ = edge_heights(darkness, slopes, EDGE_RADIUS * width, CUT, step)
    marks = Marks.of(darkness > levels, slopes, 2 * step)  # dim paper magnifies steps
    faintest = np.clip(CLEAN_PAPER * marks.noise, PALEST * marks.typical, FAINTEST * marks.typical)
    shading = min(SHADING / darkness.size**0.5, STEEPEST_SHADING)
    return marks, marks.components.paint(marks.steeper_than(max(faintest, shading)))


def _find_bold_strokes(darkness: Plane, width: float, strength: float, slope: float) -> Mask:
    """Headlines and blocks, which were taken for paper but are as dark and sharp as ink."""
    reach, dark = round(PAPER_RADIUS * width), darkness > strength / 2
    cores = erode(dark, reach)
    marks = Marks.of(dilate(cores, reach), gradient_magnitude(darkness), 0)
    labels = marks.components.paint()
    deep = np.bincount(labels[cores], darkness[cores] - BOLD * strength, len(marks.slopes)) > 0
    bold = deep & (marks.slopes > FAINTEST * slope)
    bold[border_pixels(labels)] = False  # the desk around the page
    return dilate(marks.components.paint(bold), 2 * reach) & dark


def _darkness(page: Plane, paper: Plane) -> Plane:
    """The share of the paper's light that is missing, written over the paper."""
    map_rows(lambda top, end: _compare(page[top:end], paper[top:end]), page.shape)
    return paper


@kernel
def _compare(page: Plane, paper: Plane) -> None:
    for y in range(len(page)):
        for x in range(page.shape[1]):
            missing = max(page[y, x] - paper[y, x], np.float32(-GLARE))
            paper[y, x] = missing / (np.float32(1 + STRAY_LIGHT) - paper[y, x])
