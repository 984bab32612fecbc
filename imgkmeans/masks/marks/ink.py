"""The ink on a page, which a network finds pixel by pixel."""

from functools import partial

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, border_pixels
from imgkmeans.imaging.resizing import shrink
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.maps import (
    MARKS,
    SAMPLE,
    SECOND,
    Maps,
    choose_polarity,
    confidence_of,
    doubled,
    hysteresis,
    is_blank,
    needs_halving,
    predict_maps,
    threshold_for,
    with_doubt,
)
from imgkmeans.masks.network import LOGIT
from imgkmeans.masks.options import ForegroundOptions

GRAIN = 0.5  # a page with less confidence is mostly grain
# The logits that a stroke, one on such a page, and a box must reach somewhere.
SURE_INK, SURE_IN_GRAIN, SURE_BOX = 1.5 * LOGIT, 3 * LOGIT, 4 * LOGIT
DARK = 0.55  # of the paper's brightness
SURROUND = 0.2  # of the shorter side: a dark area that lines so much of the border is no ink
EITHER = -2 * LOGIT  # where both kinds of ink pass this, together they are likely enough


def find_ink(plane: Plane, step: float, options: ForegroundOptions) -> Estimate:
    """Find the ink in a page's brightness, which runs from 0 to 1 in steps of `step`."""
    if is_blank(plane, step):
        return Estimate(np.zeros(plane.shape, bool))
    maps, light, doubt = _maps(plane, step, options)
    confidence = confidence_of(maps[MARKS])
    sure = SURE_INK if confidence > GRAIN else SURE_IN_GRAIN
    page, cut = 1 - plane if light else plane, threshold_for(options.sensitivity)
    return with_doubt(_ink(maps[MARKS], maps[SECOND], page, cut, sure), confidence, doubt)


def _maps(plane: Plane, step: float, options: ForegroundOptions) -> tuple[Maps, bool, Doubt | None]:
    """The network's maps, at the scale that it finds right, and whether the ink is light."""
    # Mirrored padding would turn a scanner's lid into a thin line, which looks like ink.
    maps_for = partial(predict_maps, "documents.npz", "edge", plane, step, options.sensitivity)
    light = options.polarity == "light"
    first = maps_for(light)
    if needs_halving(first):
        halved, light, doubt = _maps(shrink(np.ascontiguousarray(plane), 2), step, options)
        return doubled(halved, plane.shape), light, doubt
    if options.polarity != "auto":
        return first, light, None
    return choose_polarity(first, light, maps_for)


def _ink(strokes: Maps, solid: Maps, page: Plane, cut: int, sure: float) -> Mask:
    """Strokes and solid areas, without a scanner's lid or a desk."""
    ink, seeds = strokes > cut, strokes > sure + cut
    if solid.max() > 0:
        # A blot may be taken half for a stroke and half for a solid area.
        wide = (solid > 0) | (np.minimum(strokes, solid) > EITHER)
        # A patterned desk is solid only in places, but dark all the way to the border.
        dark = wide | (page < DARK * np.percentile(spread_sample(page.reshape(-1), SAMPLE), 90))
        ink = (ink | wide) & ~(wide & _surround(dark))
        seeds |= solid > SURE_BOX
    return hysteresis(ink, seeds)


def _surround(dark: Mask) -> Mask:
    """The components that run along the border, where a headline would only cross it."""
    stretches = find_components(border_pixels(dark)[None])
    along = stretches.at_least(SURROUND * min(dark.shape))[0]
    areas = find_components(dark, diagonal=True)
    outer = np.zeros(len(areas.sizes), bool)
    outer[border_pixels(areas.paint())[along]] = True
    return areas.paint(outer)
