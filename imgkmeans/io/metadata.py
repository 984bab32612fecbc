"""What is known of an image besides its pixels."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Names = tuple[str, ...] | None
Length = tuple[float, str]
UNKNOWN: Length = 0, ""

# Each unit's symbol, as OME spells it, with its metres and its other names.
_UNITS: dict[str, tuple[float, str, *tuple[str, ...]]] = {
    "pm": (1e-12, "picometer"),
    "Å": (1e-10, "angstrom", "å", "a"),
    "nm": (1e-9, "nanometer"),
    "µm": (1e-6, "micrometer", "micron", "um", "\N{GREEK SMALL LETTER MU}m"),
    "mm": (1e-3, "millimeter"),
    "cm": (1e-2, "centimeter"),
    "dm": (1e-1, "decimeter"),
    "m": (1.0, "meter"),
    "km": (1e3, "kilometer"),
    "in": (0.0254, "inch", "inches"),
    "ft": (0.3048, "foot", "feet"),
}
_SYMBOLS = {name: symbol for symbol, (_, *names) in _UNITS.items() for name in names}

_ASSOCIATED = re.compile(r"(thumbnail|label|macro|overview|map|probability)( image)?", re.I)


class Metadata(NamedTuple):
    """The facts that results carry from an input on to ``save()``.

    Attributes
    ----------
    name : str
        What messages call the image: its path, if it has one.
    format : str or None
        The file's format in lower case, such as ``"png"``, ``"jpeg"`` or ``"tiff"``.
    dpi : (float, float) or None
        Pixels per inch, across and down.
    profile : bytes or None
        The ICC profile of the stored numbers, unless they are sRGB.
    georeferencing : tuple
        GeoTIFF tags, as tifffile's ``extratags`` takes them.
    pixel_size : (float, float) or None
        A pixel's physical height and width.
    plane_step : float or None
        The physical distance between a volume's planes. It is known only with ``pixel_size``.
    unit : str
        The unit of both: a symbol such as ``"µm"``, or else the file's own word.
    durations : tuple of float or None
        An animation's milliseconds per frame.
    loop : int
        How many times an animation plays; 0 is for ever.
    is_retimed : bool
        Whether the caller gave the durations. In a file, browsers lengthen those of 10 ms or less.
    channel_names : tuple of str or None
        The file's name for each channel, alpha included, with ``""`` for a channel that has none.
    is_time_series : bool
        Whether a TIFF file states that its frames are points in time, and not slices.
    """

    name: str = "the image"
    format: str | None = None
    dpi: tuple[float, float] | None = None
    profile: bytes | None = None
    georeferencing: tuple[tuple[Any, ...], ...] = ()
    pixel_size: tuple[float, float] | None = None
    plane_step: float | None = None
    unit: str = "pixel"
    durations: tuple[float, ...] | None = None
    loop: int = 0
    is_retimed: bool = False
    channel_names: Names = None
    is_time_series: bool = False

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """A volume's voxel size. Without a step between planes, only a pixel's proportions."""
        if self.pixel_size is None:
            return None
        if self.plane_step:
            return self.plane_step, *self.pixel_size
        return tuple(side / min(self.pixel_size) for side in self.pixel_size)


NO_METADATA = Metadata()


def calibration(depth: Length, height: Length, width: Length) -> dict[str, Any]:
    """Return a voxel's sides as `Metadata` facts, in the unit of its width.

    A side that is zero or not finite, or cannot be converted to that unit, is unknown.
    """
    unit = _symbol(width[1])
    step, down, across = (_in_unit(length, unit) for length in (depth, height, width))
    if not (down and across) or (unit == "pixel" and {step or 1, down, across} == {1}):
        return {}
    return {"pixel_size": (down, across), "plane_step": step, "unit": unit}


def channel_names(stated: Sequence[str], channels: int, bgr: bool = False) -> Names:
    """Return a file's names in the order of `Source.pixels`, if there is one for each channel."""
    if len(stated) != channels or not any(stated):
        return None
    return (*stated[2::-1], *stated[3:]) if bgr and channels in (3, 4) else tuple(stated)


def unit_name(symbol: str) -> str:
    """Spell a unit out, as OME-Zarr does."""
    return _UNITS[symbol][1] if symbol in _UNITS else symbol


def _symbol(unit: str) -> str:
    name = unit.strip().lower().replace("metre", "meter")
    if name in ("", "pixel", "pixels"):
        return "pixel"
    return _SYMBOLS.get(name) or _SYMBOLS.get(name.removesuffix("s"), unit.strip())


def _in_unit(length: Length, unit: str) -> float | None:
    size, own = abs(float(length[0])), _symbol(length[1])
    if own != unit:
        if own not in _UNITS or unit not in _UNITS:
            return None
        size = float(f"{size * _UNITS[own][0] / _UNITS[unit][0]:.14g}")  # 500 nm are 0.5 µm exactly
    return size if 0 < size < math.inf else None


def is_associated_image(name: str) -> bool:
    """Whether an image's name is that of a slide's thumbnail, label or macro photo."""
    return _ASSOCIATED.fullmatch(name) is not None
