"""Subjects on a plain or softly shaded backdrop.

A smooth surface is fitted to the backdrop. What has another hue is subject. What is merely darker
or lighter may be shade, so it is left to a graph cut in which only sharp edges are cheap: a shadow
fades into the backdrop and stays with it, while a white cup has an outline and comes away.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import (
    Mask,
    Plane,
    border_pixels,
    dilate,
    erode,
    mean_square,
    rms_difference,
    smooth,
)
from imgkmeans.imaging.resizing import enlarge, enlarge_labels, shrink
from imgkmeans.masks.edges import RIPPLE_REACH, find_edges
from imgkmeans.masks.finding import LOW_CONTRAST, Finding, Guidance
from imgkmeans.masks.holes import find_holes
from imgkmeans.masks.pixel_cut import cut_pixels
from imgkmeans.masks.surface import fit_surface

# Colour rms_difference are in 8-bit levels, as the root mean square over red, green and blue.
LEAST_TOLERANCE, MOST_TOLERANCE = 2.0, 8.0  # how far a backdrop may stray from a smooth surface
LEAST_BORDER = 0.6  # the share of the border that is backdrop: the rest may be subject
LEAST_BOTTOM = 0.15  # and of the bottom edge, or it is sky above land or a wall above a table
BARRIER = 0.001  # a cut this cheap parts the backdrop, even beside a stronger edge
CALM = 0.3  # a block where cuts cost less than this on average is texture

BLEEDING = 0.4  # JPEG bleeds colour by this share of the contrast
DEEPEST_SHADE = 0.3  # of the backdrop's brightness; anything darker is subject
BRIGHTEST_GLOW = 40.0  # above the backdrop; anything lighter is subject
SHADE_TINT = 0.15  # how far shade may stray in hue, for each level that it is darker
# Shade comes away, edge or none, once it is this share of the image's side thick: less keeps more
# of pale subjects, and more of wide shadows.
THICKEST_SHADE = 0.2
OUTLINE_GAIN = 0.15  # for pixels across an edge from bare backdrop: it pays for closing gaps
OPEN_REACH = 16  # pixels of bare backdrop all around settle a pixel, which saves time
SPECK = 1e-4  # of the image: smaller pieces are dust, and smaller holes print or highlights
LONGEST_SHADOW = 0.12  # of the side: shade further from the mask may be a pale subject, lost;
UNEXPLAINED = 0.1  # the result is doubtful if there is more of it than this share of the mask

_BLOCK = 4  # calm squares of this side are sampled, and cut, as one


class Backdrop(NamedTuple):
    """A small image on a plain backdrop."""

    planes: NDArray[np.float32]
    surface: NDArray[np.float32]
    tolerance: float  # a pixel this near the surface matches it
    costs: Plane  # of cutting at each pixel, from 0 to 1
    edges: Mask
    calm: Mask  # by block: whether it holds no edge
    reached: Mask  # by block: whether calm blocks lead to it from the backdrop's border


def find_backdrop(colors: NDArray[np.uint8]) -> Backdrop | None:
    """Model the backdrop of a small RGB image, if it is plain."""
    if not _could_be_plain(colors):
        return None
    planes = np.array([smooth(colors[..., channel].astype(np.float32)) for channel in range(3)])
    edges, costs = find_edges(planes)
    blocked = (edges | (costs < BARRIER)).astype(np.float32)
    calm = (shrink(blocked, _BLOCK) == 0) & (shrink(costs, _BLOCK) > CALM)
    means = np.array([shrink(plane, _BLOCK) for plane in planes])
    fitted, misfit, reached = fit_surface(means, calm)
    tolerance = max(3 * misfit, LEAST_TOLERANCE)
    plain = reached & _is_shade(means, fitted, tolerance)
    too_little = border_pixels(plain).mean() < LEAST_BORDER or plain[-1].mean() < LEAST_BOTTOM
    if too_little or tolerance > MOST_TOLERANCE:
        return None
    surface = np.array([enlarge(plane, _BLOCK, edges.shape) for plane in fitted])
    return Backdrop(planes, surface, tolerance, costs, edges, calm, reached)


def cut_from_backdrop(backdrop: Backdrop, guidance: Guidance, leaning: NDArray | None) -> Finding:
    """Find all that stands on a backdrop. `leaning`, from -1 to 1, is what hints add to a pixel."""
    planes, surface, tolerance, costs, edges, calm, reached = backdrop
    offsets = rms_difference(planes, surface)
    same_hue = _is_shade(planes, surface, tolerance)
    contrast = dilate(offsets, RIPPLE_REACH)
    shade = same_hue | (offsets < BLEEDING * contrast)
    bare = enlarge_labels(_open_ground(calm, reached), edges.shape) & (offsets <= tolerance)

    faint = np.float32(1 / (THICKEST_SHADE * edges.size**0.5))
    gains = np.where(shade, faint, np.float32(1))
    beside_bare = dilate(erode(offsets <= tolerance, 1) & dilate(bare, 2 * _BLOCK), _BLOCK + 1)
    standing_out = offsets > np.maximum(tolerance, BLEEDING * contrast)
    gains[beside_bare & dilate(edges, 2) & standing_out] += OUTLINE_GAIN
    gains[bare] = -faint
    gains[erode(bare, OPEN_REACH)] = -np.inf
    gains[erode(~shade, 1)] = np.inf
    if leaning is not None:
        gains[dilate(leaning < -0.5, _BLOCK)] = -1  # superpixels only roughly follow the edges
        gains[(leaning > 0.5) & ~bare] = 1
    guidance.enforce(gains)
    numbers = np.cumsum(calm, dtype=np.int32).reshape(calm.shape) * calm
    mask = cut_pixels(gains, [costs[:, :-1], costs[:-1]], enlarge_labels(numbers, edges.shape))

    candidates = (same_hue | (offsets < BLEEDING / 2 * contrast)) & ~edges & (gains <= faint)
    mask &= ~find_holes(planes, surface, tolerance, mask, candidates, SPECK * mask.size)
    pieces = find_components(mask, diagonal=True)
    least = min(SPECK * mask.size, pieces.sizes[1:].max(initial=0) / 20)
    mask = pieces.paint(pieces.values & (pieces.sizes >= least))
    far = guidance.allowed & ~dilate(mask, int(LONGEST_SHADOW * mask.size**0.5))
    unexplained = np.count_nonzero(far & (offsets > 3 * tolerance))
    return Finding(mask, LOW_CONTRAST if unexplained > UNEXPLAINED * mask.sum() else None)


def _open_ground(calm: Mask, reached: Mask) -> Mask:
    """The blocks that the border reaches without squeezing through a gap in an outline."""
    pieces = find_components(erode(calm, 1) & reached)
    on_border = np.bincount(border_pixels(pieces.paint()), minlength=len(pieces.sizes)) > 0
    return dilate(pieces.paint(on_border & pieces.values), 1)


def _could_be_plain(colors: NDArray[np.uint8]) -> bool:
    """A quick test that spares most photos the full one: the border's colour bends slowly."""
    if min(colors.shape[:2]) < 4 * _BLOCK:
        return False
    border, stretch = border_pixels(colors), 2 * _BLOCK
    means = border[len(border) % stretch :].reshape(-1, stretch, 3).mean(1, np.float32)
    bends = rms_difference(means[:-4].T + means[4:].T, 2 * means[2:-2].T)
    return bool(np.median(bends) <= MOST_TOLERANCE / 2)


def _is_shade(planes: NDArray, surface: NDArray, tolerance: float) -> Mask:
    """Which pixels could be the backdrop, in its own or in other light."""
    light = surface + 20  # stray light, which also gives black a hue to compare with
    offsets = planes - surface
    squares, strength = mean_square(offsets), mean_square(light)
    change = (offsets * light).mean(0) / strength
    same_hue = squares - change**2 * strength <= 4 * tolerance**2 + SHADE_TINT**2 * squares
    return same_hue & (change > DEEPEST_SHADE - 1) & ((change < 0) | (squares < BRIGHTEST_GLOW**2))
