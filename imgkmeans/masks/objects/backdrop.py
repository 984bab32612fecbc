"""Subjects on a plain or softly shaded backdrop.

A smooth surface is fitted to the backdrop. What has another hue is subject. What is merely darker
or lighter may be shade, so it is left to a graph cut in which only sharp edges are cheap: a shadow
fades into the backdrop and stays with it, while a white cup has an outline and is cut out. Last,
holes where the backdrop shows through are removed.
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
from imgkmeans.imaging.graphs import Constraints, cut_pixels
from imgkmeans.imaging.resizing import enlarge, enlarge_labels, shrink
from imgkmeans.masks.doubts import Estimate
from imgkmeans.masks.objects.holes import find_holes

# Colour distances are in 8-bit levels, as the root mean square over red, green and blue.
LEAST_TOLERANCE, MOST_TOLERANCE = 2.0, 8.0  # how far a backdrop may stray from a smooth surface
LEAST_BORDER = 0.6  # the share of the border that is backdrop: the rest may be subject
LEAST_BOTTOM = 0.15  # and of the bottom edge, or it is sky above land or a wall above a table
BARRIER = 0.001  # a cut this cheap blocks a path from the border, like an edge
FLAT = 0.3  # a block where cuts cost less than this on average is texture

BLEEDING = 0.4  # JPEG bleeds colour by this share of the contrast
DEEPEST_SHADE = 0.3  # of the backdrop's brightness; anything darker is subject
BRIGHTEST_GLOW = 40.0  # above the backdrop; anything lighter is subject
SHADE_TINT = 0.15  # how far shade may stray in hue, for each level that it is darker
# Shade counts as subject, edge or none, once it is this share of the image's side thick: less keeps
# more of pale subjects, and more of wide shadows.
THICKEST_SHADE = 0.2
OUTLINE_GAIN = 0.15  # for pixels across an edge from bare backdrop: it pays for closing gaps
OPEN_REACH = 16  # a pixel with this much bare backdrop all around stays out of the cut
SPECK = 1e-4  # of the image: smaller parts are dust, and smaller holes print or highlights
LONGEST_SHADOW = 0.12  # of the side: shade further from the mask may be a pale subject, lost;
UNEXPLAINED = 0.1  # the result is doubtful if there is more of it than this share of the mask
PALE = 24  # an outline with no edge and less contrast than this is a guess, as around clear glass;
UNSEEN = 0.1  # the result is doubtful if more than this share of the outline is so

_BLOCK = 4  # flat squares of this side are sampled, and cut, as one

# The surface. Each fit leaves out what lay far from the one before. High degrees follow spotlights,
# but would follow subjects and shadows too if they came first.
DEGREES = (1, 2, 2, 4, 4, 6, 6)
MARGIN = 0.1  # of each side: where the fit starts and is judged, since subjects seldom lie there
STIFFNESS = 1e-6  # keeps the surface level where nothing is known

# Edges.
NOISE_RANGE = 0.2, 1.0  # from what rounding leaves to where it may be the subject's own texture
SHARP = 3.0  # a kink of this many times the noise is an edge
STEEP = 12.0  # so is a step of this size, however gradual
HUE_WEIGHT = 0.5  # against brightness: JPEG stores hue coarsely
RINGING = 0.1  # JPEG's ripples reach this share of an edge's step,
RIPPLE_REACH = 8  # up to this many pixels from it
DOMINANT = 0.5  # a step below this share of the strongest in that reach is no edge of its own
LEAST_EDGE = 40  # pixels: shorter edges are noise
_SPAN = 3  # pixels between the steps that are compared
_PATCH = 16  # the side of the squares that noise is measured in


class _Surface(NamedTuple):
    """A fitted backdrop."""

    planes: NDArray[np.float32]
    misfit: float  # how far the backdrop typically lies from it
    reached: Mask  # the flat areas that it was fitted to


class Backdrop(NamedTuple):
    """A small image on a plain backdrop."""

    planes: NDArray[np.float32]
    surface: NDArray[np.float32]
    offsets: Plane  # each pixel's distance from the surface
    tolerance: float  # a pixel this near the surface matches it
    costs: Plane  # of cutting at each pixel, from 0 to 1
    edges: Mask
    flat: Mask  # by block: whether it holds no edge
    reached: Mask  # by block: whether flat blocks lead to it from the backdrop's border


def find_backdrop(colors: NDArray[np.uint8]) -> Backdrop | None:
    """Model the backdrop of a small RGB image, if it is plain."""
    if not _could_be_plain(colors):
        return None
    planes = np.array([smooth(colors[..., channel].astype(np.float32)) for channel in range(3)])
    edges, costs = _find_edges(planes)
    blocked = (edges | (costs < BARRIER)).astype(np.float32)
    flat = (shrink(blocked, _BLOCK) == 0) & (shrink(costs, _BLOCK) > FLAT)
    means = np.array([shrink(plane, _BLOCK) for plane in planes])
    fitted, misfit, reached = _fit_surface(means, flat)
    tolerance = max(3 * misfit, LEAST_TOLERANCE)
    plain = reached & is_shade(means, fitted, tolerance)
    too_little = border_pixels(plain).mean() < LEAST_BORDER or plain[-1].mean() < LEAST_BOTTOM
    if too_little or tolerance > MOST_TOLERANCE:
        return None
    surface = np.array([enlarge(plane, _BLOCK, edges.shape) for plane in fitted])
    offsets = rms_difference(planes, surface)
    return Backdrop(planes, surface, offsets, tolerance, costs, edges, flat, reached)


def cut_from_backdrop(
    backdrop: Backdrop, constraints: Constraints, hint_map: NDArray | None
) -> Estimate:
    """Find all that stands on a backdrop. `hint_map` is the hints, spread, from -1 to 1."""
    planes, surface, offsets, tolerance, costs, edges, flat, reached = backdrop
    same_hue = is_shade(planes, surface, tolerance)
    contrast = dilate(offsets, RIPPLE_REACH)
    shade = same_hue | (offsets < BLEEDING * contrast)
    bare = enlarge_labels(_open_backdrop(flat, reached), edges.shape) & (offsets <= tolerance)

    # The gain of taking each pixel for subject: high for another hue, and faint for shade.
    faint = np.float32(1 / (THICKEST_SHADE * edges.size**0.5))
    gains = np.where(shade, faint, np.float32(1))
    beside_bare = dilate(erode(offsets <= tolerance, 1) & dilate(bare, 2 * _BLOCK), _BLOCK + 1)
    standing_out = offsets > np.maximum(tolerance, BLEEDING * contrast)
    gains[beside_bare & dilate(edges, 2) & standing_out] += OUTLINE_GAIN
    gains[bare] = -faint
    gains[erode(bare, OPEN_REACH)] = -np.inf
    gains[erode(~shade, 1)] = np.inf
    if hint_map is not None:
        gains[dilate(hint_map < -0.5, _BLOCK)] = -1  # superpixels only roughly follow the edges
        gains[(hint_map > 0.5) & ~bare] = 1
    constraints.enforce(gains)
    numbers = np.cumsum(flat, dtype=np.int32).reshape(flat.shape) * flat
    mask = cut_pixels(gains, [costs[:, :-1], costs[:-1]], enlarge_labels(numbers, edges.shape))

    # Backdrop that shows through the subject, and dust.
    candidates = (same_hue | (offsets < BLEEDING / 2 * contrast)) & ~edges & (gains <= faint)
    mask &= ~find_holes(planes, surface, tolerance, mask, candidates, SPECK * mask.size)
    parts = find_components(mask, diagonal=True)
    mask = parts.at_least(min(SPECK * mask.size, parts.sizes[1:].max(initial=0) / 20))

    far = constraints.allowed & ~dilate(mask, int(LONGEST_SHADOW * mask.size**0.5))
    unexplained = np.count_nonzero(far & (offsets > 3 * tolerance))
    outline = mask & ~erode(mask, 1)
    unseen = outline & ~dilate(edges, 2) & (dilate(offsets, 2) < PALE)
    doubtful = unexplained > UNEXPLAINED * mask.sum() or unseen.sum() > UNSEEN * outline.sum()
    return Estimate(mask, "little contrast" if doubtful else None)


def _open_backdrop(flat: Mask, reached: Mask) -> Mask:
    """The blocks that the border reaches without squeezing through a gap in an outline."""
    components = find_components(erode(flat, 1) & reached)
    on_border = np.bincount(border_pixels(components.paint()), minlength=len(components.sizes)) > 0
    return dilate(components.paint(on_border & components.values), 1)


def _could_be_plain(colors: NDArray[np.uint8]) -> bool:
    """A quick test that spares most photos the full one: the border's colour bends slowly."""
    if min(colors.shape[:2]) < 4 * _BLOCK:
        return False
    border, stretch = border_pixels(colors), 2 * _BLOCK
    means = border[len(border) % stretch :].reshape(-1, stretch, 3).mean(1, np.float32)
    bends = rms_difference(means[:-4].T + means[4:].T, 2 * means[2:-2].T)
    return bool(np.median(bends) <= MOST_TOLERANCE / 2)


def is_shade(
    planes: NDArray, surface: NDArray, tolerance: float, deepest: float = DEEPEST_SHADE
) -> Mask:
    """Which pixels could be the backdrop, in its own or in other light."""
    light = surface + 20  # stray light, which also gives black a hue to compare with
    offsets = planes - surface
    squares, strength = mean_square(offsets), mean_square(light)
    change = (offsets * light).mean(0) / strength
    same_hue = squares - change**2 * strength <= 4 * tolerance**2 + SHADE_TINT**2 * squares
    return same_hue & (change > deepest - 1) & ((change < 0) | (squares < BRIGHTEST_GLOW**2))


def _fit_surface(planes: NDArray[np.float32], flat: Mask) -> _Surface:
    """Fit the flat area that takes most of the border, and others on the border that agree."""
    components = find_components(flat)
    areas, count = components.paint(), len(components.sizes)
    contact = np.bincount(border_pixels(areas), minlength=count) * components.values
    reached = flat & (areas == contact.argmax())
    margin = np.ones_like(flat)
    rows, columns = (1 + int(MARGIN * side) for side in flat.shape)
    margin[rows:-rows, columns:-columns] = False
    used = reached & margin
    fitted, misfit = np.zeros_like(planes), np.inf
    for degree in DEGREES:
        if not (used & margin).any():
            break
        fitted = _fit_polynomial(planes, used, degree)
        errors = rms_difference(planes, fitted)
        misfit = 1.5 * float(np.median(errors[used & margin]))
        close = errors <= max(2.5 * misfit, 1)
        agreeing = 2 * np.bincount(areas[close], minlength=count) > components.sizes
        reached = reached | (agreeing & (contact > 0)).take(areas)
        used = reached & close
    return _Surface(fitted, misfit, reached)


def _fit_polynomial(planes: NDArray, used: Mask, degree: int) -> NDArray[np.float32]:
    """Least squares. A term is a power of y times one of x, so sums go one axis at a time."""
    down, across = np.array([(i, j) for i in range(degree + 1) for j in range(degree + 1 - i)]).T
    rows, columns = (
        np.vander(np.linspace(-1, 1, side), 2 * degree + 1, increasing=True).T.copy()
        for side in used.shape
    )
    by_row = np.einsum("cyx,jx->cjy", np.array([used, *(planes * used)], float), columns)
    moments = np.einsum("cjy,iy->cij", by_row, rows)
    normal = moments[0, down[:, None] + down, across[:, None] + across]
    normal += np.diag(STIFFNESS * used.sum() * (down + across))
    weights = np.zeros((len(planes), degree + 1, degree + 1))
    weights[:, down, across] = np.linalg.solve(normal, moments[1:, down, across].T).T
    by_row = np.einsum("cij,iy->cyj", weights, rows[: degree + 1])
    fitted = np.einsum("cyj,jx->cyx", by_row, columns[: degree + 1])
    return fitted.clip(0, 255).astype(np.float32, order="C")


def _find_edges(planes: NDArray[np.float32]) -> tuple[Mask, Plane]:
    """The pixels at edges, and the cost, from 0 to 1, of cutting to the right of or below each.

    A shadow can be steeper than the outline of a white cup, so the gradient alone does not tell
    them apart. An outline is a kink: a step unlike the steps a little before and after it.
    """
    muted = HUE_WEIGHT * planes + (1 - HUE_WEIGHT) * planes.mean(0)
    steps, kinks = np.zeros((2, *planes.shape[1:]), np.float32)
    _add_steps_and_kinks(muted, steps, kinks)
    _add_steps_and_kinks(muted.swapaxes(1, 2), steps.T, kinks.T)
    strongest = dilate(steps, RIPPLE_REACH)
    ripples = RINGING**2 * strongest
    sharpness = kinks / ((SHARP * _noise_level(planes[1], kinks)) ** 2 + ripples)
    sharpness += steps / (STEEP**2 + ripples)
    sharp = (sharpness > 1) & (steps > DOMINANT**2 * strongest)
    edges = find_components(sharp, diagonal=True).at_least(LEAST_EDGE)
    return edges, 1 / np.square(1 + np.square(sharpness))


def _add_steps_and_kinks(planes: NDArray[np.float32], steps: Plane, kinks: Plane) -> None:
    """Both squared, from each pixel to the one below."""
    slopes = np.diff(planes, axis=1)
    squares, changes = mean_square(slopes), mean_square(slopes[:, _SPAN:] - slopes[:, :-_SPAN])
    least = squares.copy("K")
    for part in least[:-_SPAN], least[_SPAN:]:
        np.minimum(part, changes, out=part)
    steps[:-1] += squares
    kinks[:-1] += np.square(least) / (squares + 1e-6)


def _noise_level(brightness: Plane, kinks: Plane) -> float:
    """The usual kink in the flatter patches, other than those burnt out to pure white or black."""
    levels = shrink(brightness, _PATCH)
    exposed = shrink(kinks, _PATCH)[(levels > 2) & (levels < 253)]
    return float(np.clip(np.quantile(exposed, 0.3) ** 0.5 if exposed.size else 0, *NOISE_RANGE))
