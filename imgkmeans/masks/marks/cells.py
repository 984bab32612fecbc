"""The cells in a micrograph, which a network finds pixel by pixel."""

from functools import partial

import numpy as np

from imgkmeans.imaging.filters import Plane, border_pixels
from imgkmeans.imaging.resizing import shrink
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.imaging.window import bounding_box
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.maps import (
    MARKS,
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
from imgkmeans.masks.marks.watershed import LEAST_CORE
from imgkmeans.masks.options import ForegroundOptions

LEAST_FIELD = 0.2  # of the image: a smaller patch on a plain ground is an object, not a field


def find_cells(
    plane: Plane, step: float, options: ForegroundOptions, depths: Maps | None = None
) -> Estimate:
    """Find the cells in an image's brightness, which runs from 0 to 1 in steps of `step`.

    `depths` is filled with how deep each pixel lies in its cell.
    """
    mask = np.zeros(plane.shape, bool)
    if is_blank(plane, step):
        return Estimate(mask)
    field = _without_padding(plane)
    maps, doubt = _maps(plane[field], step, options)
    cut = threshold_for(options.sensitivity)
    mask[field] = hysteresis(maps[MARKS] > cut, maps[SECOND] > LEAST_CORE + cut)
    if depths is not None:
        depths[field] = maps[SECOND]
    return with_doubt(mask, confidence_of(maps[MARKS]), doubt)


def _without_padding(plane: Plane) -> tuple[slice, slice]:
    """The field within margins of one value that its own edges lack, as after registration."""
    padding = plane[0, 0] if plane[0, 0] in (0, 1) else plane[-1, -1]
    filled = plane != padding
    field = bounding_box(filled)
    is_field = border_pixels(filled[field]).all() and np.ptp(plane[field]) > 0
    return field if is_field and plane[field].size > LEAST_FIELD * plane.size else np.s_[:, :]


def _maps(plane: Plane, step: float, options: ForegroundOptions) -> tuple[Maps, Doubt | None]:
    """The network's maps, at the scale and polarity that it finds right."""
    # Mirrored padding completes the cells that the edge cuts.
    maps_for = partial(predict_maps, "cells.npz", "symmetric", plane, step, options.sensitivity)
    is_auto = options.polarity == "auto"
    light = _has_long_bright_tail(plane) if is_auto else options.polarity == "light"
    first = maps_for(light)
    if needs_halving(first):
        halved, halved_doubt = _maps(shrink(np.ascontiguousarray(plane), 2), step, options)
        return doubled(halved, plane.shape), halved_doubt
    if not is_auto:
        return first, None
    maps, _, doubt = choose_polarity(first, light, maps_for)
    return maps, doubt


def _has_long_bright_tail(plane: Plane) -> bool:
    some = spread_sample(plane.reshape(-1), 2000)
    return bool(some.mean() > np.median(some))
