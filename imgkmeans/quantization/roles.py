"""Names for a palette's colours, by the parts that they can play in a theme."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import SPACES, to_space
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.io.palettes.notation import to_hex


class Role(NamedTuple):
    """A colour as ``#rrggbb``, and black or white, whichever reads better on it."""

    color: str
    text: str


class _Ideal(NamedTuple):
    """What a role asks for, in Oklab."""

    is_vibrant: bool
    darkest: float
    lightness: float
    lightest: float


_IDEALS = {
    "vibrant": _Ideal(True, 0.42, 0.65, 1.0),
    "dark-vibrant": _Ideal(True, 0.0, 0.38, 0.55),
    "light-vibrant": _Ideal(True, 0.68, 0.85, 1.0),
    "muted": _Ideal(False, 0.42, 0.6, 0.76),
    "dark-muted": _Ideal(False, -1.0, 0.28, 0.5),
    "light-muted": _Ideal(False, 0.7, 0.9, 2.0),
}
_VIBRANT = 0.075  # the least chroma
_CHROMA_WEIGHT, _SHARE_WEIGHT = 4.0, 0.2  # against the distance from a role's lightness

# The CIELAB lightness at which black and white have the same WCAG contrast: 4.58, where AA is 4.5.
_EVEN_CONTRAST = 116 * (np.sqrt(1.05 * 0.05) - 0.05) ** (1 / 3) - 16


def assign_roles(colors: np.ndarray, shares: np.ndarray) -> dict[str, Role]:
    """Give each role the opaque 8-bit colour that suits it best, and no colour two roles."""
    lightness, a, b = to_space(colors, SPACES["oklab"])
    chroma, is_free = np.hypot(a, b), to_rgba(colors)[:, 3] == 255
    is_dark = to_space(colors, SPACES["lab"])[0] < _EVEN_CONTRAST
    roles = {}
    for name, ideal in _IDEALS.items():
        fits = is_free & ((chroma >= _VIBRANT) == ideal.is_vibrant)
        fits &= (ideal.darkest <= lightness) & (lightness <= ideal.lightest)
        if fits.any():
            scores = _CHROMA_WEIGHT * ideal.is_vibrant * chroma + _SHARE_WEIGHT * shares
            best = np.where(fits, scores - abs(lightness - ideal.lightness), -np.inf).argmax()
            text = "#ffffff" if is_dark[best] else "#000000"
            roles[name], is_free[best] = Role(to_hex(colors[[best], :3])[0], text), False
    return roles
