"""What each format can hold. Anything more is refused, never cut."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.profiles import space_of

_LONGEST_SIDE = {"gif": 65535, "jpeg": 65500, "webp": 16383}
# Half a step at 16 bits: floats this near an 8-bit level came from it.
_SAME_LEVEL = 0.5 / 65535


def refusal(format: str, what: str, instead: str) -> InputError:
    """Return the error for something that a format cannot hold."""
    return InputError(f"{format.upper()} cannot hold {what}; save as {instead} instead.")


def check_shape(shape: tuple[int, ...], format: str, metadata: Metadata) -> None:
    """Refuse (frames, height, width, ...) that are too many or too large for the format."""
    frames, height, width = shape[:3]
    if frames > 1 and format not in ("tiff", "npy"):
        if metadata.durations is None:
            raise refusal(format, f"a stack of {frames} images", "TIFF or .npy")
        if format not in ("png", "gif", "webp"):
            raise refusal(format, "an animation", "PNG or WebP")
    longest = _LONGEST_SIDE.get(format)
    if longest and max(height, width) > longest:
        raise refusal(format, f"a side of more than {longest:,} pixels", "PNG or TIFF")


def carried(metadata: Metadata, format: str, embed_profile: bool) -> Metadata:
    """Return the metadata for an output: with the profile only if the pixels are still in it."""
    if metadata.profile is None or not embed_profile:
        return metadata._replace(profile=None)
    if format in ("gif", "bmp") or (format == "webp" and has_gray_profile(metadata)):
        raise refusal(format, "this colour profile", "PNG or TIFF")
    return metadata


def has_gray_profile(metadata: Metadata) -> bool:
    """Whether the profile is one that only grey pixels may carry."""
    return space_of(metadata.profile) == "gray"


def narrowed(colors: NDArray) -> NDArray:
    """Return the colours as uint8 if that loses nothing, and otherwise as they are."""
    if colors.dtype == np.uint8:
        return colors
    narrow = to_depth(colors, np.uint8)
    error = np.abs(narrow / np.float32(255) - colors / np.float32(full_scale(colors.dtype)))
    return narrow if error.max() < _SAME_LEVEL else colors
