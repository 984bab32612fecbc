"""A mask's soft edge, and the subject lifted off its background."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import cast, full_scale, to_depth, to_rgba
from imgkmeans.imaging.filters import Mask, dilate
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.source import Source
from imgkmeans.masks.matting import Matte, blur_reach, unmix
from imgkmeans.runtime import map_blocks

FRINGE = 0.06  # alphas this near 0 or 1 are noise: more gives a cleaner and harder edge
_ALMOST_HALF = 0.49
_BLOCK = 1 << 16  # pixels, whose steps then stay in the cache


def soft_edge(source: Source, mask: Mask) -> Matte:
    """The mixed pixels of all frames. Those in the mask are at least half subject, others less."""
    mattes = []
    for frame, (colors, plane) in enumerate(zip(to_rgb8(source), mask, strict=True)):
        reach = blur_reach(colors, plane)
        matte = unmix(colors, plane, reach)
        if source.visible is not None:  # beside hidden pixels there is no background to take out
            clear = ~dilate(~source.visible[frame], reach).reshape(-1)[matte.positions]
            matte = Matte(*(column[clear] for column in matte))
        mattes.append(matte._replace(positions=matte.positions + frame * plane.size))
    positions, alphas, corrections = map(np.concatenate, zip(*mattes, strict=True))
    alphas = (alphas - FRINGE) / (1 - 2 * FRINGE)
    inside = mask.reshape(-1)[positions]
    alphas = np.where(inside, alphas.clip(0.5, 1), alphas.clip(0, _ALMOST_HALF))
    return Matte(positions, alphas, corrections)


def opacity(source: Source, mask: Mask, edge: Matte) -> NDArray[np.float32]:
    """How much of each pixel is subject, times the image's own alpha."""
    alpha = mask.astype(np.float32)
    alpha.reshape(-1)[edge.positions] = edge.alphas
    if source.visible is not None:
        alpha *= source.visible
    if source.has_alpha:
        alpha *= np.nan_to_num(source.pixels[..., -1] / np.float32(source.white)).clip(0, 1)
    return alpha


def lift(source: Source, alpha: NDArray[np.float32], edge: Matte) -> NDArray:
    """RGBA at the image's depth, unmixed along the edge and black where it is transparent."""
    pixels = source.srgb()
    colors, alphas = pixels.reshape(alpha.size, -1), alpha.reshape(-1)
    rgba, white = np.empty((alpha.size, 4), colors.dtype), full_scale(colors.dtype)

    def lift_block(at: slice) -> None:
        block = to_rgba(colors[at])
        block[:, 3] = to_depth(alphas[at], block.dtype)
        start, stop = edge.positions.searchsorted([at.start, at.stop])
        mixed = edge.positions[start:stop] - at.start
        unmixed = block[mixed, :3] + edge.corrections[start:stop] * (white / 255)
        block[mixed, :3] = cast(unmixed.clip(0, white), block.dtype)
        block.view(f"V{4 * block.itemsize}")[block[:, 3:] == 0] = bytes(4 * block.itemsize)
        rgba[at] = block

    map_blocks(lift_block, len(rgba), _BLOCK)
    return rgba.reshape(*pixels.shape[:-1], 4)


def lay_over(rgba: NDArray, color: NDArray) -> NDArray:
    """RGBA on an opaque colour, as RGB."""
    white, fill = full_scale(rgba.dtype), to_depth(color, rgba.dtype)
    rows = rgba.reshape(-1, 4)
    rgb = np.empty((len(rows), 3), rgba.dtype)

    def lay_block(at: slice) -> None:
        block, alpha = rgb[at], rows[at, 3].copy()
        for channel in range(3):
            block[:, channel] = np.where(alpha == 0, fill[channel], rows[at, channel])
        mixed = np.flatnonzero((alpha > 0) & (alpha < white))
        shares = alpha[mixed, None] / white
        block[mixed] = cast(shares * block[mixed] + (1 - shares) * fill, rgb.dtype)

    map_blocks(lay_block, len(rgb), _BLOCK)
    return rgb.reshape(*rgba.shape[:-1], 3)
