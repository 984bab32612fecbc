"""Keeping greys off a given palette's colours: by distance alone, mid grey is nearest to red."""

from collections.abc import Callable

import numpy as np

from imgkmeans.imaging.color import SPACES, ColorSpace, to_space
from imgkmeans.quantization.appearance import OPAQUE, opacity

MOST_INKS = 8  # so few entries are a display's inks, and not the tones of some picture

# An entry may stand for a grey up to this chroma, in Oklab. The first is for inks, since measured
# paper and black are a little tinted. The second is for larger palettes, where a muted tone of the
# right lightness looks better than a true grey of the wrong one.
_TINTED, _MUTED = 0.03, 0.1
_DARK, _LIGHT = 0.45, 0.65  # lightnesses in Oklab
_NOISE = 5 / 255  # how far a channel of a photographed or compressed grey strays
_STRETCHES = 1.1 ** np.arange(32)  # the factors on chroma that are tried in turn

_TINTS = _NOISE * np.vstack([np.eye(3), -np.eye(3)])
GREYS = (np.linspace(0, 1, 52)[:, None, None] + _TINTS).reshape(-1, 3).clip(0, 1).astype("f4")


def neutral_entries(entries: np.ndarray) -> np.ndarray | None:
    """Which of (k, 4) entries are opaque and neutral; None without both a dark and a light one."""
    lightness, a, b = to_space(entries, SPACES["oklab"])
    opaque = opacity(entries) == OPAQUE
    neutral = opaque & (np.hypot(a, b) <= (_TINTED if opaque.sum() <= MOST_INKS else _MUTED))
    spans = (lightness[neutral] < _DARK).any() and (lightness[neutral] > _LIGHT).any()
    return neutral if spans else None


def chroma_stretch(entries: np.ndarray, locate: Callable[[np.ndarray], np.ndarray]) -> float:
    """The least factor on chroma at which every grey is nearest to a neutral entry.

    `locate` takes sRGB colours to rows of coordinates: lightness, and then those of chroma.
    """
    neutral = neutral_entries(entries)
    if neutral is None or not (colored := (opacity(entries) == OPAQUE) & ~neutral).any():
        return 1.0
    # A thousand entries are enough to tell, however large the palette.
    step = len(entries) // 1024 + 1
    greys, kinds = locate(GREYS)[..., None], (entries[neutral][::step], entries[colored][::step])
    squares = [np.square(greys - locate(kind)[:, None]) for kind in kinds]
    for stretch in _STRETCHES:
        to_neutral, to_color = ((part[0] + stretch**2 * part[1:].sum(0)).min(1) for part in squares)
        if (to_neutral < to_color).all():
            break
    return float(stretch)


def keeping_greys(space: ColorSpace, entries: np.ndarray) -> ColorSpace:
    """An opponent space in which chroma counts so much that greys get neutral entries."""
    maps = space.maps.copy()
    maps[1, 1:] *= chroma_stretch(entries, lambda colors: to_space(colors, space))
    return space._replace(maps=maps)
