"""Pictures that save themselves and show in a notebook."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.encoding import encode_picture
from imgkmeans.io.files import Destination, save
from imgkmeans.io.metadata import NO_METADATA, Metadata

LONGEST_SIDE = 1024  # larger pictures show more detail and bloat the notebook's file


class ShownAsPicture:
    """A mixin for results: define `_picture`, and notebooks display it."""

    def _picture(self) -> NDArray:
        """The uint8 picture to show, as (height, width, channels) or a stack of those."""
        raise NotImplementedError

    def _repr_png_(self) -> bytes | None:
        from imgkmeans.io.formats.pillow import to_image

        picture = self._picture()
        if picture.ndim == 4:
            picture = picture[len(picture) // 2]
        image = to_image(picture)
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        image.save(file := BytesIO(), "png", compress_level=1)
        return file.getvalue()


class Picture(ShownAsPicture, np.ndarray):
    """An sRGB(A) array, (height, width, channels) or a stack of those, with a `save` method."""

    metadata = NO_METADATA  # slices and copies get none, as their place on a map may differ

    @classmethod
    def of(cls, pixels: NDArray, metadata: Metadata) -> "Picture":
        """View pixels as a picture whose files take over the metadata."""
        picture = pixels.view(cls)
        picture.metadata = metadata
        return picture

    def save(self, file: Destination, format: str | None = None, *, overwrite: bool = True) -> None:
        """Write the picture, in the format that the file's suffix names unless one is given."""
        pixels, metadata = np.asarray(self), self.metadata
        save(file, lambda format: encode_picture(pixels, format, metadata), format, overwrite)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays and numbers."""
        return np.asarray(array)[()]

    def _picture(self) -> NDArray:
        return to_depth(np.asarray(self), np.uint8)

    def _repr_png_(self) -> bytes | None:
        is_picture = self.ndim >= 3 and self.shape[-1] <= 4 and self.size > 0
        return super()._repr_png_() if is_picture else None
