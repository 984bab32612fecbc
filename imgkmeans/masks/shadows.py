"""The shadow that a subject casts on a plain backdrop, as black that lets light through."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.depth import cast, full_scale, to_depth
from imgkmeans.imaging.filters import Mask, Plane, dilate, smooth
from imgkmeans.imaging.framing import Framing
from imgkmeans.imaging.resizing import block_maxima, enlarge, fill_gaps, shrink
from imgkmeans.masks.objects.backdrop import find_backdrop, is_shade
from imgkmeans.masks.objects.views import View, working_factor

_FRINGE = 2  # pixels of the small copy around the subject, which have some of its colour
_DEEPEST = 0.05  # of the backdrop's brightness: where the subject stands, its shadow is near black
_FADE = 0.06  # of a side
_LEAST_LIGHT = 8.0  # levels; on a darker backdrop no shadow shows


def with_shadow(
    cutout: NDArray, colors: NDArray, mask: Mask, shown: Mask, framing: Framing
) -> NDArray:
    """Lay an RGBA cut-out over the shadow in the original's RGB colours, before it is framed.

    The shadow fades toward the sides of the photo and of the framing, where it would end in a line.
    Pixels that are not `shown` cast none.
    """
    shade = _shade(View(to_depth(colors, np.uint8), shown, None, None).inpainted().colors, mask)
    if shade is None:
        return cutout
    height, width = mask.shape
    shade *= shown
    shade *= _fading(height, framing.top, framing.bottom)[:, None]
    shade *= _fading(width, framing.left, framing.right)
    white = full_scale(cutout.dtype)
    own = cutout[..., 3] / np.float32(white)
    alpha = own + (1 - own) * shade
    shaded = np.empty_like(cutout)
    kept = np.divide(own, alpha, out=np.zeros_like(own), where=alpha > 0)
    shaded[..., :3] = cast(cutout[..., :3] * kept[..., None], cutout.dtype)
    shaded[..., 3] = to_depth(alpha, cutout.dtype)
    return shaded


def _fading(length: int, start: float, stop: float) -> Plane:
    """Along a side of the photo: 0 at the ends of the part that is shown, rising smoothly to 1."""
    start, stop, places = (
        max(start, 0),
        min(stop, length),
        np.arange(length, dtype=np.float32) + 0.5,
    )
    inside = (np.minimum(places - start, stop - places) / (_FADE * (stop - start))).clip(0, 1)
    return inside * inside * (3 - 2 * inside)


def _shade(colors: NDArray[np.uint8], mask: Mask) -> Plane | None:
    """The share of the backdrop's light that is missing at each pixel; None if it is not plain."""
    factor = working_factor(mask.size)
    backdrop = find_backdrop(shrink(np.ascontiguousarray(colors), factor))
    if backdrop is None:
        return None
    planes, surface, tolerance = backdrop.planes, backdrop.surface, backdrop.tolerance
    subject = dilate(block_maxima(mask, factor), _FRINGE)
    is_ground = ~subject & is_shade(planes, surface, tolerance, _DEEPEST)
    if not is_ground.any():
        return None
    light = np.maximum(surface.mean(axis=0), _LEAST_LIGHT)
    missing = light - planes.mean(axis=0)
    # Within the backdrop's own unevenness a shadow fades out, so that the rest is wholly clear.
    missing *= (missing / tolerance - 1).clip(0, 1)
    parts = find_components(subject | (missing > 0), diagonal=True)
    shade = np.where(parts.paint(parts.holding(subject)), missing / light, 0).astype(np.float32)
    return enlarge(smooth(fill_gaps(shade, is_ground)), factor, mask.shape).clip(0, 1)
