"""An array of pixels that can save and show itself."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.metadata import NO_METADATA, Metadata
from imgkmeans.io.notebook import ShownAsPicture

if TYPE_CHECKING:
    from imgkmeans.io.writing import Destination


class Picture(ShownAsPicture, np.ndarray):
    """An sRGB(A) array, (height, width, channels) or a stack of those, with a `save` method."""

    metadata = NO_METADATA  # a slice or a copy may lie elsewhere on the map, so it starts afresh

    @classmethod
    def of(cls, pixels: NDArray, metadata: Metadata) -> "Picture":
        """View pixels as a picture whose files take over the metadata."""
        picture = pixels.view(cls)
        picture.metadata = metadata
        return picture

    def save(
        self, file: "Destination", format: str | None = None, *, overwrite: bool = True
    ) -> None:
        """Write the picture, in the format that the file's suffix names unless one is given."""
        from imgkmeans.io.pictures import encode_picture
        from imgkmeans.io.writing import save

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
