"""Combining semantic features with the cut by colour, for a subject on a plain backdrop.

The networks tell a product from its shadow, but they miss wires, and may take the picture on a box
for the subject. Whatever ends at a crisp outline against the backdrop is therefore left to colour.
Below, `standing` is the mask that `cut_from_backdrop` found, and `odds` are the networks' log-odds.
"""

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, border_pixels, dilate, erode
from imgkmeans.imaging.labels import means_by_label
from imgkmeans.imaging.resizing import fill_gaps
from imgkmeans.masks.doubts import FAINT
from imgkmeans.masks.objects.backdrop import RIPPLE_REACH, Backdrop, is_shade

STANDING = 2.0  # log-odds added within `standing`; more keeps pale parts, and also shadows
DISTINCT = 20.0  # log-odds added for a wire, or a crisp part in a colour that no shadow has
WIRE_RADIUS, LEAST_PART = 3, 30  # pixels: a wire's greatest half-width, and any part's least area
WIRE_CONTRAST = 30  # levels of contrast below which a line is a crease or a shadow

SURE_BACKGROUND = -10.0  # log-odds below which a grey shape is a hard shadow or writing on the wall
LEAST_CRISP = 0.95  # share of the outline that must be crisp for colour to decide alone
MOST_DISPUTED = 0.02  # share of the subject's area on which the networks may then disagree

UNDECIDED = 3.0  # log-odds nearer to 0 than this are undecided
MOST_UNDECIDED = 0.03  # the mask is doubtful if they cover this share of the subject's area

SURE_FILL = 4.0  # mean log-odds above which a hole is really a part in the backdrop's colour
OUTLINED_FILL = -7.0  # the same for a hole that a thin line surrounds, as in a cartoon
LINE_CONTRAST = 80  # levels of contrast that such a line must have
LARGEST_LETTER = 0.2  # parts below this share of the subject keep their holes, as an "o" must


def backdrop_prior(backdrop: Backdrop, standing: Mask, odds: Plane) -> Plane:
    """The log-odds that colour adds to those of the networks."""
    solid = standing & ~_shade(backdrop)
    outline, crisp = _outline(backdrop, solid)
    solid &= fill_gaps(crisp.astype(np.float32), outline) > 0.8  # a reflection fades out
    parts = find_components(_wires(backdrop, standing) | solid, diagonal=True)
    attached = parts.holding(dilate(odds > 0, WIRE_RADIUS)) & (parts.sizes >= LEAST_PART)
    usual = np.float32(STANDING) * erode(standing, 1)
    return np.where(parts.paint(attached), np.float32(DISTINCT), usual)


def color_suffices(backdrop: Backdrop, standing: Mask, odds: Plane) -> bool:
    """Whether the picture is crisp shapes on bare backdrop, as a logo or a retouched photo is."""
    outline, crisp = _outline(backdrop, standing)
    crisp &= dilate(backdrop.offsets, 2) > 3 * erode(backdrop.offsets, 2)  # no shadow adjoins it
    missed = (odds > 0) & ~dilate(standing, RIPPLE_REACH // 2)
    missed &= backdrop.offsets > backdrop.tolerance
    rejected = erode(standing & _shade(backdrop), 1) & (odds < SURE_BACKGROUND)
    disputed = np.count_nonzero(missed | rejected)
    return crisp.sum() > LEAST_CRISP * outline.sum() and disputed < MOST_DISPUTED * standing.sum()


def with_pale_parts(backdrop: Backdrop, standing: Mask, odds: Plane) -> Mask:
    """Fill the holes that are really parts of the subject in the backdrop's own colour."""
    gaps = find_components(~standing)
    labels, count = gaps.paint(), len(gaps.sizes)
    enclosed = np.ones(count, bool)
    enclosed[border_pixels(labels)] = False
    shapes = find_components(standing | gaps.paint(enclosed), diagonal=True)
    large = shapes.at_least(LARGEST_LETTER * shapes.sizes[1:].sum())
    lines = _wires(backdrop, standing) & (backdrop.offsets > LINE_CONTRAST)
    outlined = means_by_label(labels, count, dilate(lines, 3), dilate(standing, 1)) > 0.5
    least_odds = np.where(outlined, OUTLINED_FILL, SURE_FILL)
    pale = means_by_label(labels, count, odds, ~standing) > least_odds
    return standing | (gaps.paint(enclosed & pale) & large)


def is_see_through(backdrop: Backdrop, odds: Plane) -> bool:
    """Whether the networks cannot decide on a wide area that looks like backdrop, as glass does."""
    undecided = erode((abs(odds) < UNDECIDED) & (backdrop.offsets < FAINT), WIRE_RADIUS)
    return bool(undecided.sum() > MOST_UNDECIDED * (odds > 0).sum())


def _wires(backdrop: Backdrop, standing: Mask) -> Mask:
    thick = dilate(erode(standing, WIRE_RADIUS), WIRE_RADIUS + 1)
    return standing & ~thick & (backdrop.offsets > WIRE_CONTRAST)


def _shade(backdrop: Backdrop) -> Mask:
    return is_shade(backdrop.planes, backdrop.surface, backdrop.tolerance, deepest=0)


def _outline(backdrop: Backdrop, mask: Mask) -> tuple[Mask, Mask]:
    """The mask's outermost pixels, and those of them at a strong edge."""
    outline, offsets = mask & ~erode(mask, 1), backdrop.offsets
    strong = dilate(offsets, 2) > erode(offsets, 2) + FAINT
    return outline, outline & strong & dilate(backdrop.edges, 2)
