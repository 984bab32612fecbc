"""What is known of an image besides its pixels."""

from typing import Any, NamedTuple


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

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """A volume's voxel size. Without a step between planes, only a pixel's proportions."""
        if self.pixel_size is None:
            return None
        if self.plane_step:
            return self.plane_step, *self.pixel_size
        return tuple(side / min(self.pixel_size) for side in self.pixel_size)


NO_METADATA = Metadata()
