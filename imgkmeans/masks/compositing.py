"""A subject cut out along its matte, and laid over its own shadow or on a new background."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.depth import cast, full_scale, to_depth, to_rgba
from imgkmeans.imaging.filters import Mask, Plane, dilate, smooth
from imgkmeans.imaging.framing import Framing
from imgkmeans.imaging.resizing import block_maxima, enlarge, fill_gaps, shrink
from imgkmeans.io.encoding import without_hidden_color
from imgkmeans.io.source import Source
from imgkmeans.masks.matting import Matte
from imgkmeans.masks.objects.backdrop import find_backdrop, is_shade
from imgkmeans.masks.objects.views import View, working_factor
from imgkmeans.runtime import map_blocks

_BLOCK_PIXELS = 1 << 16  # few enough that the intermediate arrays stay in the cache
_SPILL = 2  # pixels of the small copy around the subject, which have some of its colour
_DEEPEST = 0.05  # share of the backdrop's brightness that the darkest shadow keeps
_FADE = 0.06  # share of the picture's side over which a shadow fades out
_LEAST_LIGHT = 8.0  # levels; on a darker backdrop no shadow shows


def alpha_of(source: Source, mask: Mask, matte: Matte) -> NDArray[np.float32]:
    """How much of each pixel is subject, times the image's own alpha."""
    alpha = mask.astype(np.float32)
    alpha.reshape(-1)[matte.positions] = matte.alphas
    if source.visible is not None:
        alpha *= source.visible
    if source.has_alpha:
        alpha *= np.nan_to_num(source.pixels[..., -1] / np.float32(source.white)).clip(0, 1)
    return alpha


def cut_out(source: Source, alpha: NDArray[np.float32], matte: Matte) -> NDArray:
    """RGBA at the image's depth, unmixed along the edge and black where it is transparent."""
    pixels = source.srgb()
    colors, alphas = pixels.reshape(alpha.size, -1), alpha.reshape(-1)
    rgba, white = np.empty((alpha.size, 4), colors.dtype), full_scale(colors.dtype)

    def cut_block(at: slice) -> None:
        block = to_rgba(colors[at])
        block[:, 3] = to_depth(alphas[at], block.dtype)
        start, stop = matte.positions.searchsorted([at.start, at.stop])
        mixed = matte.positions[start:stop] - at.start
        unmixed = block[mixed, :3] + matte.corrections[start:stop] * (white / 255)
        block[mixed, :3] = cast(unmixed.clip(0, white), block.dtype)
        rgba[at] = without_hidden_color(block)

    map_blocks(cut_block, len(rgba), _BLOCK_PIXELS)
    return rgba.reshape(*pixels.shape[:-1], 4)


def composite(rgba: NDArray, color: NDArray) -> NDArray:
    """RGBA on an opaque colour, as RGB."""
    white, fill = full_scale(rgba.dtype), to_depth(color, rgba.dtype)
    rows = rgba.reshape(-1, 4)
    rgb = np.empty((len(rows), 3), rgba.dtype)

    def composite_block(at: slice) -> None:
        block, alpha = rgb[at], rows[at, 3].copy()
        for channel in range(3):
            block[:, channel] = np.where(alpha == 0, fill[channel], rows[at, channel])
        mixed = np.flatnonzero((alpha > 0) & (alpha < white))
        shares = alpha[mixed, None] / white
        block[mixed] = cast(shares * block[mixed] + (1 - shares) * fill, rgb.dtype)

    map_blocks(composite_block, len(rgb), _BLOCK_PIXELS)
    return rgb.reshape(*rgba.shape[:-1], 3)


def with_shadow(
    cutout: NDArray, colors: NDArray, mask: Mask, shown: Mask, framing: Framing
) -> NDArray:
    """Lay an RGBA cut-out over its shadow in the RGB photo, as translucent black.

    The shadow fades toward the sides of the photo and of the `framing`, or it would end in a line.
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
    start, stop = max(start, 0), min(stop, length)
    places = np.arange(length, dtype=np.float32) + 0.5
    inside = (np.minimum(places - start, stop - places) / (_FADE * (stop - start))).clip(0, 1)
    return inside * inside * (3 - 2 * inside)


def _shade(colors: NDArray[np.uint8], mask: Mask) -> Plane | None:
    """The share of the backdrop's light that is missing at each pixel; None if it is not plain."""
    factor = working_factor(mask.size)
    backdrop = find_backdrop(shrink(np.ascontiguousarray(colors), factor))
    if backdrop is None:
        return None
    planes, surface, tolerance = backdrop.planes, backdrop.surface, backdrop.tolerance
    subject = dilate(block_maxima(mask, factor), _SPILL)
    is_ground = ~subject & is_shade(planes, surface, tolerance, _DEEPEST)
    if not is_ground.any():
        return None
    light = np.maximum(surface.mean(axis=0), _LEAST_LIGHT)
    missing = light - planes.mean(axis=0)
    # Shade no deeper than the backdrop's own unevenness fades to 0, so the rest is transparent.
    missing *= (missing / tolerance - 1).clip(0, 1)
    parts = find_components(subject | (missing > 0), diagonal=True)
    shade = np.where(parts.paint(parts.holding(subject)), missing / light, 0).astype(np.float32)
    return enlarge(smooth(fill_gaps(shade, is_ground)), factor, mask.shape).clip(0, 1)
