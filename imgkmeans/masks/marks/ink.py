"""The ink on a page, which a network finds pixel by pixel.

The network maps strokes, solid areas, and light lettering. A solid area is a black box, a desk or
the band behind light lettering. Such a band counts as ink, and its letters are holes in it, so
that they stay legible when the ink is put on white.
"""

from functools import partial

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, border_pixels, dilate
from imgkmeans.imaging.labels import means_by_label
from imgkmeans.imaging.resizing import shrink
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.maps import (
    MARKS,
    MOST_OVERSIZE,
    OPPOSITE,
    OVERSIZE,
    SAMPLE,
    SECOND,
    Maps,
    choose_polarity,
    confidence_of,
    count_pixels,
    enlarged,
    hysteresis,
    is_blank,
    predict_maps,
    threshold_for,
    with_doubt,
)
from imgkmeans.masks.network import LOGIT
from imgkmeans.masks.options import ForegroundOptions

GAIN_SHARE = 0.6  # of sensitivity's range that scales the contrast; more turns grain into ink
LEAST_HALVED = 64  # pixels along the shorter side, below which a page is not halved

# A connected mark is kept only if its logit reaches one of these somewhere.
SURE_INK, SURE_BOX = 1.5 * LOGIT, 4 * LOGIT
SURE_IN_GRAIN = 3 * LOGIT  # replaces `SURE_INK` on a page that is mostly grain
GRAIN = 0.5  # a page is mostly grain if the network expects a lower F-measure of it
EITHER = -2 * LOGIT  # a pixel is ink if its logits as stroke and as solid area both pass this
MAYBE_SOLID = -3 * LOGIT  # the logit of a band or a desk may fall to this in places

DARK = 0.55  # share of the paper's brightness below which a pixel may be part of a desk or a box
DARKEST_PAPER = 0.4  # share of it that some pixel must reach, in an area that is paper
SURROUND = 0.2  # a dark area is a desk if it runs along the border for this share of a side

LETTERING_MARGIN = 0.02  # share of the shorter side around light letters that is thresholded
SURE_LETTERING = 1.5 * LOGIT  # the least logit of a light letter's pixels
LEAST_LETTERING = 15  # fewer such pixels on a band are a glint or a fleck
BESIDE = 4  # pixels from a letter at which its ground is measured
ENCLOSED = 0.7  # share of that ground that must be dark; paper beside a desk has about half
SOLID_GROUND = -1 * LOGIT  # the least mean logit, as a solid area, of the ground beside lettering


def find_ink(plane: Plane, step: float, options: ForegroundOptions) -> Estimate:
    """Find the ink in a page's brightness, which runs from 0 to 1 in steps of `step`."""
    if is_blank(plane, step):
        return Estimate(np.zeros(plane.shape, bool))
    maps, light, doubt = _maps(plane, step, options)
    confidence = confidence_of(maps[MARKS])
    sure = SURE_INK if confidence > GRAIN else SURE_IN_GRAIN
    page, cut = 1 - plane if light else plane, threshold_for(options.sensitivity)
    return with_doubt(_ink(maps, page, cut, sure), confidence, doubt)


def _maps(plane: Plane, step: float, options: ForegroundOptions) -> tuple[Maps, bool, Doubt | None]:
    """The network's maps, at the scale that it finds right, and whether the ink is light."""
    sensitivity = 0.5 + GAIN_SHARE * (options.sensitivity - 0.5)
    # Mirrored padding would turn a scanner's lid into a thin line, which looks like ink.
    maps_for = partial(predict_maps, "documents.npz", "edge", plane, step, sensitivity)
    light = options.polarity == "light"
    first = maps_for(light)
    found, opposite, oversize = (count_pixels(first[kind]) for kind in (MARKS, OPPOSITE, OVERSIZE))
    if oversize > MOST_OVERSIZE * max(found, opposite) and min(plane.shape) >= LEAST_HALVED:
        halved, light, doubt = _maps(shrink(np.ascontiguousarray(plane), 2), step, options)
        return enlarged(halved, 2, plane.shape, OPPOSITE + 1), light, doubt
    if options.polarity != "auto":
        return first, light, None
    return choose_polarity(first, light, maps_for)


def _ink(maps: Maps, page: Plane, cut: int, sure: float) -> Mask:
    """Strokes and solid areas, without a scanner's lid or a desk."""
    strokes, solid = maps[MARKS], maps[SECOND]
    ink, seeds = strokes > cut, strokes > sure + cut
    if solid.max() > 0:
        # A blot may be taken half for a stroke and half for a solid area.
        wide = (solid > 0) | (np.minimum(strokes, solid) > EITHER)
        # A patterned desk is solid only beside the page, but dark all the way to the border.
        brightness = np.percentile(spread_sample(page.reshape(-1), SAMPLE), 90)
        dark = page < DARK * brightness
        desk = _surround(wide | dark)
        ink |= wide
        if desk.any():  # writing in a shadow is dark too, but no solid area parts it from the paper
            ink &= ~desk | hysteresis(solid < MAYBE_SOLID, page > DARKEST_PAPER * brightness)
        seeds |= dark & (solid > SURE_BOX)
        letters = maps[OPPOSITE] > SURE_LETTERING
        if np.count_nonzero(letters) >= LEAST_LETTERING:
            band, lighter = _threshold_bands(letters, solid, desk, page)
            ink = (ink | band) & ~(lighter & wide) & ~letters
            seeds |= band
    return hysteresis(ink, seeds)


def _threshold_bands(letters: Mask, solid: Maps, desk: Mask, page: Plane) -> tuple[Mask, Mask]:
    """The bands that carry light `letters`, and the pixels in and near them that are lighter.

    Each band gets a threshold between its own brightness and its letters', which draws both more
    exactly than the network does. A header that reaches the page's edge cannot be told from a desk,
    so only a margin around its words is kept.
    """
    margin = BESIDE + round(LETTERING_MARGIN * min(page.shape))
    bands = (solid > MAYBE_SOLID) & ~dilate(desk, 2 * margin)
    groups = find_components(dilate(letters, margin) | bands)
    labels, count = groups.paint(), len(groups.sizes)
    beside = dilate(letters, BESIDE) & ~dilate(letters, BESIDE // 2)
    mean = partial(means_by_label, labels, count)
    middles = ((mean(page, letters) + mean(page, beside)) / 2).astype(np.float32)
    is_text = np.bincount(labels[letters], minlength=count) >= LEAST_LETTERING
    is_text &= mean(solid, beside) > SOLID_GROUND
    is_text &= mean(page < middles[labels], beside) > ENCLOSED
    thresholds = np.where(is_text, middles, np.float32(np.nan))[labels]
    return hysteresis(page < thresholds, beside), page >= thresholds


def _surround(dark: Mask) -> Mask:
    """The components that run along the border. A headline that is cut off only crosses it."""
    stretches = find_components(border_pixels(dark)[None])
    along = stretches.at_least(SURROUND * min(dark.shape))[0]
    areas = find_components(dark, diagonal=True)
    outer = np.zeros(len(areas.sizes), bool)
    outer[border_pixels(areas.paint())[along]] = True
    return areas.paint(outer)
