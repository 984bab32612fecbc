"""Where RGBA colours lie for quantizing: as they look, with alpha over black and over white."""

import numpy as np

from imgkmeans.imaging.color import SPACES, ColorSpace, from_space, to_space
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.runtime import kernel

CLEAR, TRANSLUCENT, OPAQUE = range(3)

# Plain Oklab spends entries on near-blacks that no screen tells apart, and too few on colour.
# Raising either correction improves CIEDE2000, but beyond these values worsens SSIMULACRA2.
_FLARE = 0.006  # stray light, added to the cones' responses
_WEIGHTS = np.array([1, 1.15, 1.45])  # of lightness, a and b
_STRETCH = 1 / ((1 + _FLARE) ** (1 / 3) - _FLARE ** (1 / 3))


def _adjusted(space: ColorSpace, scales: np.ndarray, flare: float = 0.0) -> ColorSpace:
    maps = space.maps.copy()
    maps[0, :, 3] += flare
    maps[1] *= scales[:, None]
    return ColorSpace(space.curve, maps)


# In each, black and white are about 1 apart.
WORKING_SPACES = {
    "oklab": _adjusted(SPACES["oklab"], _STRETCH * _WEIGHTS, _FLARE),
    "lab": _adjusted(SPACES["lab"], np.full(3, 0.01)),
    "rgb": SPACES["rgb"],
}


def opacity(colors: np.ndarray) -> np.ndarray:
    """`CLEAR`, `TRANSLUCENT` or `OPAQUE` for each of (n, 4) colours."""
    alpha = colors[:, 3]
    return (alpha > 0).view(np.uint8) + (alpha == full_scale(colors.dtype))


def opacities_in(colors: np.ndarray) -> frozenset[int]:
    """Which of `CLEAR`, `TRANSLUCENT` and `OPAQUE` occur among (n, 4) colours."""
    if len(colors) and not np.count_nonzero(colors[:, 3] != full_scale(colors.dtype)):
        return frozenset([OPAQUE])
    return frozenset(np.flatnonzero(np.bincount(opacity(colors))).tolist())


def over_black_and_white(colors: np.ndarray) -> np.ndarray:
    """Blend (n, 4) colours as browsers do, into float32 (2, n, 3)."""
    blends = np.empty((2, len(colors), 3), np.float32)
    _blend(np.ascontiguousarray(to_depth(colors, np.float32)), blends[0], blends[1])
    return blends


def locate(colors: np.ndarray, space: ColorSpace, with_alpha: bool) -> np.ndarray:
    """The coordinates of (n, 4) colours as columns: 3 rows, or 6 with alpha."""
    if not with_alpha:
        return to_space(colors, space)
    return to_space(over_black_and_white(colors), space).swapaxes(0, 1).reshape(6, -1)


def colors_at(centers: np.ndarray, space: ColorSpace) -> np.ndarray:
    """The RGBA floats that look most like (k, 3) or (k, 6) coordinates."""
    colors = np.ones((len(centers), 4))
    colors[:, :3] = over_black = from_space(centers[:, :3], space)
    if centers.shape[1] > 3:
        over_white = from_space(centers[:, 3:6], space)
        colors[:, 3] = alpha = (1 - (over_white - over_black).mean(1)).clip(1e-6, 1)
        straight = (over_black + over_white - (1 - alpha)[:, None]) / (2 * alpha[:, None])
        colors[:, :3] = straight.clip(0, 1)
    return colors


@kernel
def _blend(colors: np.ndarray, over_black: np.ndarray, over_white: np.ndarray) -> None:
    for color in range(len(colors)):
        alpha = colors[color, 3]
        for channel in range(3):
            over_black[color, channel] = shown = colors[color, channel] * alpha
            over_white[color, channel] = shown + (np.float32(1) - alpha)
