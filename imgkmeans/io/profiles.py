"""Colour management: ICC profiles to sRGB, through Little CMS."""

import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import DTypeLike, NDArray

from imgkmeans.imaging.color import to_linear
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.runtime import map_blocks

# Chromaticities (x, y) of white, red, green and blue.
SRGB_PRIMARIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_CODED_PRIMARIES = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI P3
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
_CODED_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_PQ, _HLG = 16, 18  # the codes of the two HDR transfer functions of ITU-R BT.2100
_CREATED = slice(24, 36)  # where a profile has the date and time of its making
_FIXED_DATE = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)
# Pixels per task. Each builds its own transform, which takes a few milliseconds.
BLOCK = 1 << 20


def space_of(profile: bytes | None) -> str:
    """Return the kind of pixels that a profile describes, such as gray, rgb or cmyk."""
    return (profile or b"")[16:20].decode("latin-1").strip().lower()


@lru_cache(maxsize=32)
def effective_profile(profile: bytes, color_channels: int) -> bytes | None:
    """Return the profile, or None if it is sRGB, broken, or for another kind of pixels."""
    if space_of(profile) != {1: "gray", 3: "rgb"}.get(color_channels):
        return None
    levels = np.array([0, 8, 24, 64, 128, 192, 255], np.uint8)
    probe = np.stack(np.meshgrid(*[levels] * color_channels), axis=-1).reshape(-1, color_channels)
    try:
        converted = _transform(probe, profile, np.uint8, exact=True)
    except imagecodecs.CmsError:
        return None
    return profile if np.abs(converted.astype(int) - probe).max() > 1 else None


def to_srgb(pixels: NDArray, profile: bytes) -> NDArray:
    """Convert the leading grey or RGB channels of uint8, uint16 or float pixels."""
    converted = pixels.copy()
    flat = converted.reshape(-1, pixels.shape[-1])
    channels = 1 if space_of(profile) == "gray" else 3
    table = None
    if channels == 1 and pixels.dtype.kind == "u":
        levels = np.arange(full_scale(pixels.dtype) + 1, dtype=pixels.dtype)
        table = _transform(levels[:, None], profile, pixels.dtype, exact=True)[:, 1]

    def convert(block: slice) -> None:
        colors = flat[block, :channels]
        if table is None:
            colors[:] = _transform(colors, profile, pixels.dtype)[:, :channels]
        else:
            colors[:] = table[colors]

    map_blocks(convert, len(flat), BLOCK)
    if pixels.dtype.kind == "f" and _ends_at_white(profile, channels):
        stored = pixels[..., :channels]
        converted[..., :channels] += stored - stored.clip(0, 1)
    return converted


def cmyk_to_srgb(inks: NDArray, profile: bytes | None) -> NDArray:
    """Convert inks by their profile; without one, each ink simply absorbs its share."""
    flat = inks.reshape(-1, 4)
    rgb = np.empty((len(flat), 3), inks.dtype)

    def convert(block: slice) -> None:
        if profile and space_of(profile) == "cmyk" and inks.dtype.kind == "u":
            rgb[block] = _transform(flat[block], profile, inks.dtype)
        else:
            light = 1 - to_depth(flat[block], np.float32)
            rgb[block] = to_depth(light[:, :3] * light[:, 3:], inks.dtype)

    map_blocks(convert, len(flat), BLOCK)
    return rgb.reshape(*inks.shape[:-1], 3)


def lab_to_srgb(lab: NDArray, dtype: DTypeLike) -> NDArray:
    """Convert CIELAB under D50, with lightness up to 100."""
    flat, profile = lab.reshape(-1, 3), imagecodecs.cms_profile("lab4")
    blocks = map_blocks(lambda block: _transform(flat[block], profile, dtype), len(flat), BLOCK)
    return np.concatenate(blocks).reshape(lab.shape)


def new_profile(name: str, **description: Any) -> bytes:
    """A profile from Little CMS, with a fixed date, so that every run writes the same file."""
    profile = imagecodecs.cms_profile(name, **description)
    return profile[: _CREATED.start] + _FIXED_DATE + profile[_CREATED.stop :]


def make_profile(gray: bool, primaries: Sequence[float], curve: float | NDArray | None) -> bytes:
    """Describe a space by its primaries and its gamma or table of light; None is sRGB's curve."""
    white, *corners = ((x, y, 1.0) for x, y in zip(primaries[::2], primaries[1::2], strict=True))
    if curve is None:
        signal = np.linspace(0, 1, 4096)
        curve = to_linear(signal)
    return new_profile(
        "gray" if gray else "rgb",
        whitepoint=white,
        primaries=None if gray else [part for corner in corners for part in corner],
        gamma=curve if isinstance(curve, float) else None,
        transferfunction=to_depth(curve, np.uint16) if isinstance(curve, np.ndarray) else None,
    )


def coded_profile(gray: bool, primaries: int, transfer: int, narrow_bits: int = 0) -> bytes | None:
    """Describe a space that AVIF, HEIC or PNG names by the code points of ITU-T H.273.

    Given ``narrow_bits``, values of that depth have video's narrow range: 16 to 235 at 8 bits.
    """
    signal = np.linspace(0, 1, 4096)
    curve: float | NDArray | None = _CODED_GAMMAS.get(transfer)
    if narrow_bits:
        levels = signal * 256 * (1 - 0.5**narrow_bits)
        signal = ((levels - 16) / 219).clip(0, 1)
        curve = to_linear(signal) if curve is None else signal**curve
    if transfer in (_PQ, _HLG):
        curve = _hdr_curve(transfer, signal)
    if curve is None and primaries not in _CODED_PRIMARIES:
        return None
    return make_profile(gray, _CODED_PRIMARIES.get(primaries, SRGB_PRIMARIES), curve)


def _hdr_curve(transfer: int, signal: NDArray) -> NDArray:
    """Light relative to paper white, with the highlights rolled off to fit below it."""
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal > 0.5, bright, signal**2 / 3) ** 1.2
    light = nits / 203
    return light / np.hypot(1, light)


def _ends_at_white(profile: bytes, channels: int) -> bool:
    """Whether the profile clips values beyond 0..1, as one with a tabulated curve does."""
    return _transform(np.full((1, channels), 2, np.float32), profile, np.float32).max() < 1.1


@cache
def _srgb() -> bytes:
    return imagecodecs.cms_profile("srgb")


def _transform(colors: NDArray, profile: bytes, dtype: DTypeLike, exact: bool = False) -> NDArray:
    """Convert (count, channels) colours to (count, 3) sRGB."""
    space = space_of(profile)
    # Above 8 bits Little CMS speeds RGB up with a coarse table, which bands in the shadows.
    exact = exact or (space == "rgb" and colors.itemsize > 1)
    return imagecodecs.cms_transform(
        colors.T if space == "gray" else colors[None],
        profile,
        _srgb(),
        colorspace=space,
        outcolorspace="rgb",
        planar=False,
        outdtype=dtype,
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE if exact else 0,
    )[0]
