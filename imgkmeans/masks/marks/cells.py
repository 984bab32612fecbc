"""The cells in a micrograph, which a network finds pixel by pixel.

The network works on cells of up to about 55 pixels across. It overlooks larger ones, or takes their
speckles for cells. So unless it is sure of what it sees, the cells are measured in a small copy of
the image, which is then shrunk as far as their size calls for. Stained tissue has a network of its
own, and is always measured first.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, border_pixels, box_mean, erode
from imgkmeans.imaging.resizing import fill_gaps, shrink
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.imaging.window import bounding_box
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.maps import (
    LEAST_CONFIDENCE,
    MARKS,
    MOST_OVERSIZE,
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

Outcome = tuple[Maps, Doubt | None]  # of running the network on a plane

# Sizes are the radii of discs with the cells' areas, in pixels.
USUAL_RADIUS = 10  # an image is shrunk by the whole factor that brings its cells nearest to this
STAINED_RADIUS = 6  # the same for nuclei in tissue, whose finer detail is mostly chromatin
UNSHRUNK_RADIUS = 28  # outside tissue, smaller cells lose more detail by shrinking than they gain
CORE_RADIUS = 0.65  # of a cell's radius: where its predicted depth passes a half
FIRST_FACTOR = 4  # of the first small copy: at more, clumps would be taken for large cells
SURE_CELL = 3 * LOGIT  # a piece without a core must reach this logit, or it is taken for debris
MOST_SPECKLES, LEAST_PIECE = 1 / 6, 1 / 4  # of large cells' area, and of their radius
GLARE = 6  # a cell this many times as bright as the typical one hides dim ones beside it
LEAST_SIDE = 32  # no image is shrunk to fewer pixels along a side, or mirrored padding misleads
LEAST_FIELD = 0.2  # of the image: a smaller patch within plain margins is a cell, not a field
# A single smooth object is a dish if it has this radius and covers this share of the image.
DISH_RADIUS, DISH_SHARE = 200, 0.25
DISH_OUTLINE = 5  # the most places where rows cross its outline, in radii; a disc has 4
RIM = 0.05  # of a dish's radius: less counts glints on the rim, and more loses colonies beside it
NUCLEAR_DAB = 0.85  # the network's confidence from which the brown objects count as nuclei


def find_cells(
    planes: Sequence[Plane], step: float, options: ForegroundOptions, stained: bool
) -> Estimate:
    """Find the cells in a frame's brightness, which runs from 0 to 1 in steps of `step`.

    There is one plane, unless the frame is `stained` and these show it with one stain each.
    """
    found = _estimate(planes, step, options, stained)
    if options.diameter or not _is_dish(found.mask):
        return found
    inside = erode(found.mask, round(RIM * np.sqrt(np.count_nonzero(found.mask) / np.pi)))
    colonies = _estimate([fill_gaps(plane, inside) for plane in planes], step, options, stained)
    return colonies._replace(mask=colonies.mask & inside)


def _estimate(
    planes: Sequence[Plane], step: float, options: ForegroundOptions, stained: bool
) -> Estimate:
    mask, depths = np.zeros(planes[0].shape, bool), np.zeros(planes[0].shape, np.int8)
    if all(is_blank(plane, step) for plane in planes):
        return Estimate(mask, depths=depths)
    field = _without_padding(planes[0])
    first, *others = (np.ascontiguousarray(plane[field]) for plane in planes)
    look = partial(_look, step=step, options=options, stained=stained)
    factor, (maps, doubt) = _find_scale(first, look, options.diameter, stained)
    if not stained and (dimmed := _dimmed(shrink(first, factor), maps[MARKS] > 0)) is not None:
        maps, doubt = look(dimmed)
    for plane in others:
        # DAB hides the haematoxylin of the nuclei that it marks, as for Ki-67. In other assays it
        # marks cytoplasm or membranes, in which the network finds nothing with confidence.
        positive, _ = look(shrink(plane, factor))
        if confidence_of(positive[MARKS]) > NUCLEAR_DAB:
            maps = np.maximum(maps, positive)
    marks, depths[field] = enlarged(maps, factor, first.shape)
    cut = threshold_for(options.sensitivity)
    seeds = (depths[field] > cut) | (marks > SURE_CELL + cut)
    mask[field] = hysteresis(marks > cut, seeds)
    return with_doubt(mask, confidence_of(maps[MARKS]), doubt)._replace(depths=depths)


def _without_padding(plane: Plane) -> tuple[slice, slice]:
    """The field of view inside any black or white margins, such as registration leaves."""
    padding = plane[0, 0] if plane[0, 0] in (0, 1) else plane[-1, -1]
    filled = plane != padding
    field = bounding_box(filled)
    is_field = border_pixels(filled[field]).all() and np.ptp(plane[field]) > 0
    return field if is_field and plane[field].size > LEAST_FIELD * plane.size else np.s_[:, :]


def _dimmed(plane: Plane, cells: Mask) -> Plane | None:
    """The plane on a logarithmic scale, if some cells are bright enough to hide dim neighbours."""
    values, is_cell = (spread_sample(layer.reshape(-1), SAMPLE) for layer in (plane, cells))
    if is_cell.all() or not is_cell.any():
        return None
    background = _median(values[~is_cell])
    typical = _median(values[is_cell]) - background
    if typical <= 0 or values.max() - background < GLARE * typical:
        return None
    knee = 0.7 * typical  # the scale is about linear up to here
    return background + knee * np.arcsinh((plane - background) / knee)


def _is_dish(mask: Mask) -> bool:
    """Whether a mask is of one huge smooth object, such as a dish or a well, and not of cells."""
    area = np.count_nonzero(mask)
    radius = np.sqrt(area / np.pi)
    is_huge = radius > DISH_RADIUS and area > DISH_SHARE * mask.size
    return bool(is_huge and np.count_nonzero(np.diff(mask)) < DISH_OUTLINE * radius)


def _find_scale(
    plane: Plane, look: Callable[[Plane], Outcome], diameter: float | None, stained: bool
) -> tuple[int, Outcome]:
    """The factor by which to shrink a plane, and what the network sees at that scale."""
    most = max(1, min(plane.shape) // LEAST_SIDE)

    def factor_for(radius: float) -> int:
        if not stained and radius <= UNSHRUNK_RADIUS:
            return 1
        return min(max(1, round(radius / (STAINED_RADIUS if stained else USUAL_RADIUS))), most)

    if diameter:
        return factor_for(diameter / 2), look(shrink(plane, factor_for(diameter / 2)))
    tried, confidence = {}, 0.0
    if not stained:  # in tissue, the network is as sure of clumps of chromatin as of nuclei
        maps, _ = tried[1] = look(plane)
        is_too_large = _is_flagged(maps) or _typical_radius(maps) > UNSHRUNK_RADIUS
        confidence = 0 if is_too_large else confidence_of(maps[MARKS])
    factor = 1 if confidence > LEAST_CONFIDENCE else min(FIRST_FACTOR, most)
    while factor not in tried:
        maps, _ = tried[factor] = look(shrink(plane, factor))
        if factor > 1:  # unless they showed at full size, cells may show at half the factor
            radius = max(_typical_radius(maps), UNSHRUNK_RADIUS * _is_flagged(maps))
            factor = max(factor_for(factor * radius), 1 if confidence else factor // 2)
    if factor > 1 and confidence and not _are_parts(tried[1][0], tried[factor][0], factor):
        factor = 1
    if not stained and _is_flagged(tried[factor][0]):  # only uneven light is too large at any size
        factor = 1
    return factor, tried[factor]


def _are_parts(small: Maps, large: Maps, factor: int) -> bool:
    """Whether the cells at full size are noise, or speckles or pieces of those in a smaller copy.

    Otherwise the large ones are glands or clumps, of which the network can be just as sure.
    """
    within = small[MARKS, ::factor, ::factor][large[MARKS] > 0]
    are_few = count_pixels(within) < MOST_SPECKLES * within.size
    are_pieces = _typical_radius(small) > LEAST_PIECE * _typical_radius(large) * factor
    return (are_few or are_pieces) and confidence_of(large[MARKS]) > confidence_of(small[MARKS])


def _is_flagged(maps: Maps) -> bool:
    """Whether the network itself calls the cells too large."""
    return count_pixels(maps[OVERSIZE]) > MOST_OVERSIZE * count_pixels(maps[MARKS])


def _look(plane: Plane, step: float, options: ForegroundOptions, stained: bool) -> Outcome:
    """The network's maps of a plane, for the polarity that it finds right."""
    # Mirrored padding completes the cells that the image's edge cuts.
    if stained:
        # Without the first blur chromatin is taken for outlines, and without the second the maps'
        # noise breaks faint nuclei into pieces.
        maps = predict_maps(
            "tissue.npz", "symmetric", blurred(plane), step, options.sensitivity, False
        )
        for logits in maps[: SECOND + 1]:
            logits[:] = np.rint(blurred(logits.astype(np.float32)))
        return maps, None
    maps_for = partial(predict_maps, "cells.npz", "symmetric", plane, step, options.sensitivity)
    if options.polarity != "auto":
        return maps_for(options.polarity == "light"), None
    light = has_long_bright_tail(plane)
    maps, _, doubt = choose_polarity(maps_for(light), light, maps_for)
    return maps, doubt


def _typical_radius(maps: Maps) -> float:
    """The cells' median radius, or 0. It is taken from their cores, since those do not touch."""
    areas = find_components(maps[SECOND] > 0, diagonal=True).sizes[1:]
    radii = np.sqrt(np.sort(areas) / np.pi) / CORE_RADIUS
    # Each cell has as many votes as its radius, so that neither specks nor one giant can win.
    return float(radii[radii.cumsum().searchsorted(radii.sum() / 2)]) if radii.size else 0


def blurred(plane: Plane) -> Plane:
    """About a Gaussian blur with a sigma of 1.2 pixels."""
    return box_mean(box_mean(plane, 1), 1)


def has_long_bright_tail(plane: Plane) -> bool:
    """A first guess at whether the cells are lighter than their background."""
    some = spread_sample(plane.reshape(-1), 2000)
    return bool(some.mean() > _median(some))


def _median(values: Plane) -> np.float32:
    """For a small sample, sorting is several times as fast as `np.median`."""
    return np.sort(values)[len(values) // 2]
