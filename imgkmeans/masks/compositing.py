"""A subject cut out along its matte, and laid on a new background."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import cast, full_scale, to_depth, to_rgba
from imgkmeans.imaging.filters import Mask
from imgkmeans.io.encoding import without_hidden_color
from imgkmeans.io.source import Source
from imgkmeans.masks.matting import Matte
from imgkmeans.runtime import map_blocks

_BLOCK_PIXELS = 1 << 16  # whose steps then stay in the cache


def opacity(source: Source, mask: Mask, matte: Matte) -> NDArray[np.float32]:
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
