"""Ink and cells: many marks on an uneven ground, which a network finds pixel by pixel.

A network looks for marks of one polarity and of moderate size. Besides those it maps the marks that
are of the other polarity or too large, so a wrong first guess at either is seen and corrected.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, border_pixels
from imgkmeans.imaging.resizing import enlarge, shrink
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.imaging.window import bounding_box
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.contrast import Contrast
from imgkmeans.masks.marks.watershed import LEAST_CORE
from imgkmeans.masks.network import LEVELS, LOGIT, load_network, predict
from imgkmeans.masks.options import ForegroundOptions

Maps = NDArray[np.int8]

# A network's maps. The second is solid dark areas on a page, and the depth within a cell.
MARKS, SECOND, OPPOSITE, OVERSIZE = range(4)

RETRY_POLARITY = 0.25  # with this many opposite marks for each one found, both polarities are tried
CLOSE_CALL = 0.6  # and with this many for each one that is kept, the choice is doubtful
MOST_OVERSIZE = 0.6  # with this share of the marks too large, the image is halved
LEAST_CONFIDENCE = 0.88  # the F-measure that the network must expect of itself
GRAIN = 0.5  # a page with less is mostly grain
# The logits that a stroke, one on such a page, and a box must reach somewhere.
SURE_INK, SURE_IN_GRAIN, SURE_BOX = 1.5 * LOGIT, 3 * LOGIT, 4 * LOGIT
DARK = 0.55  # of the paper's brightness
SURROUND = 0.2  # of the shorter side: a dark area that lines so much of the border is no ink
EITHER = -2 * LOGIT  # where both kinds of ink pass this, together they are likely enough
LEAST_FIELD = 0.2  # of the image: a smaller patch on a plain ground is an object, not a field
LEAST_STEPS = 2  # an image that spans no more of its levels is blank
SENSITIVE_GAIN = 3.0  # at the highest sensitivity, marks are shown this many times as strong
SENSITIVE_BIAS = 1.5  # and their logits are raised by this

_LEAST_HALVED = 64  # pixels along the shorter side
_NEGLIGIBLE = -2 * LOGIT  # or a wide margin would outweigh a few words
_SAMPLE = 1 << 13  # pixels that the confidence is taken from
_WEIGHTS = {"document": "documents.npz", "cells": "cells.npz"}


def find_marks(
    plane: Plane, step: float, options: ForegroundOptions, depths: Maps | None = None
) -> Estimate:
    """Find ink or cells in an image's brightness, from 0 to 1 in steps of `step`.

    `depths` is filled with how deep each pixel lies in its cell.
    """
    mask = np.zeros(plane.shape, bool)
    if np.ptp(plane) <= LEAST_STEPS * step:
        return Estimate(mask)
    field = _without_padding(plane) if options.scene == "cells" else np.s_[:, :]
    maps, light, doubt = _maps(plane[field], step, options)
    marks, second = maps[MARKS], maps[SECOND]
    confidence = _confidence(marks)
    cut = round(SENSITIVE_BIAS * LOGIT * (1 - 2 * options.sensitivity))
    if options.scene == "cells":
        mask[field] = _hysteresis(marks > cut, second > LEAST_CORE + cut)
    else:
        sure = SURE_INK if confidence > GRAIN else SURE_IN_GRAIN
        mask = _ink(marks, second, 1 - plane if light else plane, cut, sure)
    if depths is not None:
        depths[field] = second
    if not mask.any():  # a blank page or plane casts no doubt on the rest of a stack
        return Estimate(mask)
    return Estimate(mask, doubt if confidence > LEAST_CONFIDENCE else "little contrast")


def _without_padding(plane: Plane) -> tuple[slice, slice]:
    """The field within margins of one value that its own edges lack, as after registration."""
    padding = plane[0, 0] if plane[0, 0] in (0, 1) else plane[-1, -1]
    filled = plane != padding
    field = bounding_box(filled)
    is_field = border_pixels(filled[field]).all() and np.ptp(plane[field]) > 0
    return field if is_field and plane[field].size > LEAST_FIELD * plane.size else np.s_[:, :]


def _ink(strokes: Maps, solid: Maps, page: Plane, cut: int, sure: float) -> Mask:
    """Strokes and solid areas, without a scanner's lid or a desk."""
    ink, seeds = strokes > cut, strokes > sure + cut
    if solid.max() > 0:
        # A blot may be taken half for a stroke and half for a solid area.
        wide = (solid > 0) | (np.minimum(strokes, solid) > EITHER)
        # A patterned desk is solid only in places, but dark all the way to the border.
        dark = wide | (page < DARK * np.percentile(spread_sample(page.reshape(-1), _SAMPLE), 90))
        ink = (ink | wide) & ~(wide & _surround(dark))
        seeds |= solid > SURE_BOX
    return _hysteresis(ink, seeds)


def _surround(dark: Mask) -> Mask:
    """The components that run along the border, where a headline would only cross it."""
    stretches = find_components(border_pixels(dark)[None])
    along = stretches.at_least(SURROUND * min(dark.shape))[0]
    areas = find_components(dark, diagonal=True)
    outer = np.zeros(len(areas.sizes), bool)
    outer[border_pixels(areas.paint())[along]] = True
    return areas.paint(outer)


def _maps(plane: Plane, step: float, options: ForegroundOptions) -> tuple[Maps, bool, Doubt | None]:
    """The network's maps, at the scale that it finds right, and whether the marks are light."""
    network = load_network(Path(__file__).with_name(_WEIGHTS[options.scene]))
    gain = SENSITIVE_GAIN ** (2 * options.sensitivity - 1)
    # The networks learned on whole blocks. A mirror completes a cut cell, but would thin a lid.
    margins = [(0, -side % (2 << LEVELS)) for side in plane.shape]
    padded = np.pad(plane, margins, "symmetric" if options.scene == "cells" else "edge")

    def maps_for(light: bool) -> Maps:
        contrast = Contrast.of(padded if light else 1 - padded, step).amplified(gain)
        return predict(network, contrast)[:, : len(plane), : plane.shape[1]]

    light = options.polarity == "light"
    if options.polarity == "auto" and options.scene == "cells":
        light = _has_long_bright_tail(plane)
    first = maps_for(light)
    found, opposite, oversize = (_count(first[kind]) for kind in (MARKS, OPPOSITE, OVERSIZE))
    if oversize > MOST_OVERSIZE * max(found, opposite) and min(plane.shape) >= _LEAST_HALVED:
        halved, light, halved_doubt = _maps(shrink(np.ascontiguousarray(plane), 2), step, options)
        return _doubled(halved[: SECOND + 1], plane.shape), light, halved_doubt
    if options.polarity != "auto" or opposite < RETRY_POLARITY * found:
        return first, light, None
    second = maps_for(not light)
    votes = found + _count(second[OPPOSITE]), opposite + _count(second[MARKS])
    doubt: Doubt | None = "unclear polarity" if min(votes) > CLOSE_CALL * max(votes) else None
    return (first, light, doubt) if votes[0] >= votes[1] else (second, not light, doubt)


def _doubled(maps: Maps, shape: tuple[int, ...]) -> Maps:
    planes = (enlarge(logits.astype(np.float32), 2, shape) for logits in maps)
    return np.array([np.rint(plane, out=plane).astype(np.int8) for plane in planes])


def _has_long_bright_tail(plane: Plane) -> bool:
    some = spread_sample(plane.reshape(-1), 2000)
    return bool(some.mean() > np.median(some))


def _count(logits: Maps) -> int:
    return int(np.count_nonzero(logits > 0))


def _confidence(logits: Maps) -> float:
    """The F-measure of the mask, if each pixel were a mark with the chance that its logit gives."""
    some = spread_sample(logits[logits > _NEGLIGIBLE], _SAMPLE)
    chances = 1 / (1 + np.exp(some * np.float32(-1 / LOGIT)))
    chosen = chances[some > 0]
    return float(2 * chosen.sum() / (chosen.size + chances.sum() + 1e-9))


def _hysteresis(mask: Mask, seeds: Mask) -> Mask:
    """Hysteresis thresholding: the components that hold a seed."""
    found = find_components(mask, diagonal=True)
    return found.paint(found.holding(seeds))
