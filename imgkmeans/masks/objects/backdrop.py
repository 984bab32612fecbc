"""A model of a plain or softly shaded backdrop: a polynomial surface, and the edges before it.

Colour distances are in 8-bit levels, as the root mean square over red, green and blue.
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
    mean_square,
    rms_difference,
    smooth,
)
from imgkmeans.imaging.resizing import enlarge, shrink

FLAT_BLOCK = 4  # pixels along the side of the blocks that the backdrop is fitted to
LEAST_TOLERANCE, MOST_TOLERANCE = 2.0, 8.0  # levels by which a backdrop may stray from the surface
LEAST_BORDER = 0.6  # share of the border that must be backdrop; the subject may take the rest
LEAST_BOTTOM = 0.15  # the same for the bottom edge, which rules out sky and walls
BARRIER = 0.001  # a pixel that costs less to cut counts as an edge
FLAT_COST = 0.3  # a block whose pixels cost less to cut, on average, is textured

DEEPEST_SHADE = 0.3  # share of the backdrop's brightness below which a pixel is subject
BRIGHTEST_GLOW = 40.0  # levels above the backdrop beyond which a pixel is subject
SHADE_TINT = 0.15  # levels by which shade may differ in hue, for each level that it is darker

# The surface is fitted repeatedly, each time without the outliers of the last fit. High degrees
# follow spotlights, but would follow subjects and shadows too if they came first.
DEGREES = (1, 2, 2, 4, 4, 6, 6)
FIT_MARGIN = 0.1  # share of each side where the fit starts and is judged; subjects are seldom there
STIFFNESS = 1e-6  # ridge penalty, which keeps the surface level behind the subject

NOISE_RANGE = 0.2, 1.0  # levels: rounding gives the first, and above the second it may be texture
SHARP = 3.0  # a kink of this many times the noise is an edge
STEEP = 12.0  # a step of this many levels is an edge, even without a kink
HUE_WEIGHT = 0.5  # hue counts for less than brightness, because JPEG stores it coarsely
RINGING = 0.1  # share of an edge's step that JPEG's ripples reach
RIPPLE_REACH = 8  # pixels from an edge that those ripples reach
DOMINANT = 0.5  # a step below this share of the strongest one nearby is a ripple
LEAST_EDGE = 40  # an edge of fewer pixels is noise
_SPAN = 3  # pixels between the steps that are compared to find a kink
_PATCH = 16  # pixels along the side of the squares that noise is measured in


class Backdrop(NamedTuple):
    """A small image on a plain backdrop."""

    planes: NDArray[np.float32]
    surface: NDArray[np.float32]
    offsets: Plane  # each pixel's distance from the surface
    tolerance: float  # a pixel this near the surface matches it
    costs: Plane  # of cutting at each pixel, from 0 to 1
    edges: Mask
    flat: Mask  # by block: whether it holds no edge
    reached: Mask  # by block: whether it is in a flat area that the surface was fitted to


def find_backdrop(colors: NDArray[np.uint8]) -> Backdrop | None:
    """Model the backdrop of a small RGB image, if it is plain."""
    if not _could_be_plain(colors):
        return None
    planes = np.array([smooth(colors[..., channel].astype(np.float32)) for channel in range(3)])
    edges, costs = _find_edges(planes)
    blocked = (edges | (costs < BARRIER)).astype(np.float32)
    flat = (shrink(blocked, FLAT_BLOCK) == 0) & (shrink(costs, FLAT_BLOCK) > FLAT_COST)
    means = np.array([shrink(plane, FLAT_BLOCK) for plane in planes])
    fitted, misfit, reached = _fit_surface(means, flat)
    tolerance = max(3 * misfit, LEAST_TOLERANCE)
    plain = reached & is_shade(means, fitted, tolerance)
    too_little = border_pixels(plain).mean() < LEAST_BORDER or plain[-1].mean() < LEAST_BOTTOM
    if too_little or tolerance > MOST_TOLERANCE:
        return None
    surface = np.array([enlarge(plane, FLAT_BLOCK, edges.shape) for plane in fitted])
    offsets = rms_difference(planes, surface)
    return Backdrop(planes, surface, offsets, tolerance, costs, edges, flat, reached)


def _could_be_plain(colors: NDArray[np.uint8]) -> bool:
    """Whether the colour changes smoothly along the border. This quickly rules out most photos."""
    if min(colors.shape[:2]) < 4 * FLAT_BLOCK:
        return False
    border, stretch = border_pixels(colors), 2 * FLAT_BLOCK
    means = border[len(border) % stretch :].reshape(-1, stretch, 3).mean(1, np.float32)
    bends = rms_difference(means[:-4].T + means[4:].T, 2 * means[2:-2].T)
    return bool(np.median(bends) <= MOST_TOLERANCE / 2)


def is_shade(
    planes: NDArray, surface: NDArray, tolerance: float, deepest: float = DEEPEST_SHADE
) -> Mask:
    """Which pixels have the backdrop's hue, and so could be backdrop in more or less light."""
    light = surface + 20  # the offset stands for stray light, and gives a black backdrop a hue
    offsets = planes - surface
    squares, strength = mean_square(offsets), mean_square(light)
    change = (offsets * light).mean(0) / strength
    same_hue = squares - change**2 * strength <= 4 * tolerance**2 + SHADE_TINT**2 * squares
    return same_hue & (change > deepest - 1) & ((change < 0) | (squares < BRIGHTEST_GLOW**2))


def _fit_surface(planes: NDArray[np.float32], flat: Mask) -> tuple[NDArray, float, Mask]:
    """Fit the flat area that takes most of the border, and others on the border that agree with it.

    Returns the surface, the backdrop's typical distance from it, and the areas that were used.
    """
    components = find_components(flat)
    areas, count = components.paint(), len(components.sizes)
    contact = np.bincount(border_pixels(areas), minlength=count) * components.values
    reached = flat & (areas == contact.argmax())
    margin = np.ones_like(flat)
    rows, columns = (1 + int(FIT_MARGIN * side) for side in flat.shape)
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
    return fitted, misfit, reached


def _fit_polynomial(planes: NDArray, used: Mask, degree: int) -> NDArray[np.float32]:
    """Fit the `used` pixels by least squares. The terms are separable, which makes sums cheap."""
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
    """Add the squared step and the squared kink between each pixel and the one below it."""
    slopes = np.diff(planes, axis=1)
    squares, changes = mean_square(slopes), mean_square(slopes[:, _SPAN:] - slopes[:, :-_SPAN])
    least = squares.copy("K")
    for part in least[:-_SPAN], least[_SPAN:]:
        np.minimum(part, changes, out=part)
    steps[:-1] += squares
    kinks[:-1] += np.square(least) / (squares + 1e-6)


def _noise_level(brightness: Plane, kinks: Plane) -> float:
    """The typical kink in the flatter patches, except those clipped to pure white or black."""
    levels = shrink(brightness, _PATCH)
    exposed = shrink(kinks, _PATCH)[(levels > 2) & (levels < 253)]
    return float(np.clip(np.quantile(exposed, 0.3) ** 0.5 if exposed.size else 0, *NOISE_RANGE))
