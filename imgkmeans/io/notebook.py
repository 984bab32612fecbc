"""Results that show themselves as pictures in a notebook."""

from numpy.typing import NDArray

LONGEST_SIDE = 1024  # larger pictures show more detail and bloat the notebook's file


class ShownAsPicture:
    """A mixin for results: define `_picture`, and notebooks display it."""

    def _picture(self) -> NDArray:
        """The uint8 picture to show, as (height, width, channels) or a stack of those."""
        raise NotImplementedError

    def _repr_png_(self) -> bytes | None:
        from io import BytesIO

        from PIL import Image

        picture = self._picture()
        if picture.ndim == 4:
            picture = picture[len(picture) // 2]
        image = Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture)
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        image.save(file := BytesIO(), "png", compress_level=1)
        return file.getvalue()
