"""Encoding label maps and memberships, and the name and colour that each label has in a file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError
from imgkmeans.io.encoding import check_shape
from imgkmeans.io.formats import MEMBERSHIP_FORMATS, check_format, module_for, refusal
from imgkmeans.io.metadata import NO_METADATA, Metadata

# The first labels' colours are Okabe and Ito's, which colour-blind readers can tell apart.
_FIRST_COLORS = "000000 0072b2 e69f00 009e73 cc79a7 56b4e9 d55e00 f0e442"
# In turns of the colour wheel. Stepping by it keeps the hues of consecutive labels far apart.
_GOLDEN_ANGLE = 0.381966
MEMBERSHIP_MEANING = {"color": False, "nodata": np.nan}  # as keywords of `tiff_options`


class Legend(NamedTuple):
    """What the labels up to `highest` mean: each is a class, or an object of one `category`."""

    highest: int
    category: str | None = None
    names: Sequence[str] | None = None  # the user's, one for each class

    def class_names(self) -> Sequence[str]:
        """The user's names, or else the category, or else the labels' numbers."""
        if self.names:
            return self.names
        return [self.category] if self.category else list(map(str, range(1, self.highest + 1)))


def check_names(names: Any, classes: int, image: str) -> tuple[str, ...] | None:
    """Return a name for each class. ``"folders"`` stands for the name of the image's folder."""
    if names is None:
        return None
    if isinstance(names, str) and names == "folders":
        if not Path(image).exists():
            raise OptionError(f"names='folders' needs a file's path, which {image} lacks.")
        names = Path(os.path.normpath(Path(image).absolute())).parent.name
    given = tuple(np.array(names, object).ravel())
    if not all(isinstance(name, str) and name.strip() and name.isprintable() for name in given):
        raise OptionError(f"names must be words such as 'water', not {names!r}.")
    if len(set(given)) < max(len(given), classes):  # an image may have fewer classes than asked
        raise OptionError(f"names must give each of {classes} classes its own name, not {names!r}.")
    return given[:classes]


def encode_labels(
    labels: NDArray, format: str, metadata: Metadata = NO_METADATA, gray: bool = False
) -> bytes:
    """Encode (height, width) or (depth, height, width) labels in a type that holds them all.

    Up to 255 labels get distinct colours in a PNG or TIFF, unless ``gray`` asks for plain numbers.
    """
    if format == "npy":
        return module_for(format).encode_array(labels)
    planes = labels.reshape(-1, *labels.shape[-2:])
    metadata = metadata._replace(profile=None)
    highest = int(labels.max())
    planes = planes.astype(np.min_scalar_type(highest))
    if format == "tiff":
        return module_for(format).encode(
            planes[..., None], metadata, **label_meaning(highest, gray)
        )

    check_shape(planes.shape, format, metadata)
    if planes.itemsize > 2:
        raise refusal(format, f"labels up to {highest:,}", "TIFF or .npy")
    if gray or highest > 255:
        return module_for(format).encode(planes[..., None], metadata, smooth=False)
    # A full palette makes the file 8-bit, the only indexed depth that all data loaders read.
    rgba = np.full((256, 4), 255, np.uint8)
    rgba[:, :3] = label_colors(255)
    return module_for(format).encode_indexed(planes, rgba, metadata, thorough=False)


def label_meaning(highest: int, gray: bool) -> dict[str, Any]:
    """The keywords of `tiff_options` for a label map: its nodata value and colour table."""
    return {"nodata": 0, "lookup": None if gray or highest > 255 else label_colors(255)}


def label_colors(count: int) -> NDArray[np.uint8]:
    """Return black for label 0, then well-separated RGB colours for labels 1 to ``count``."""
    steps = np.arange(-1, count)[:, None]
    hue = (0.58 + steps * _GOLDEN_ANGLE) % 1
    saturation = np.array([0.75, 0.5, 0.9])[steps // 5 % 3]
    brightness = np.array([0.95, 0.7])[steps // 8 % 2]
    pure = np.clip(np.abs((6 * hue + [0, 4, 2]) % 6 - 3) - 1, 0, 1)
    colors = np.rint(255 * brightness * (1 - saturation * (1 - pure))).astype(np.uint8)
    first = np.frombuffer(bytes.fromhex(_FIRST_COLORS), np.uint8).reshape(-1, 3)
    colors[: len(first)] = first[: len(colors)]
    return colors


def encode_memberships(
    memberships: NDArray, format: str, metadata: Metadata = NO_METADATA
) -> bytes:
    """Encode ([depth,] height, width, classes) shares as float32, a band per class."""
    check_format(format, MEMBERSHIP_FORMATS, "memberships")
    memberships = memberships.astype(np.float32, copy=False)
    if format == "npy":
        return module_for(format).encode_array(memberships)
    pages = memberships.reshape(-1, *memberships.shape[-3:])
    return module_for(format).encode(pages, metadata._replace(profile=None), **MEMBERSHIP_MEANING)
