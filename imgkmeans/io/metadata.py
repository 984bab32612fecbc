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
    spacing : tuple of float or None
        A volume's voxel size along depth, height and width.
    spacing_unit : str
        The unit of that size, as the file names it.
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
    spacing: tuple[float, ...] | None = None
    spacing_unit: str = "pixel"
    durations: tuple[float, ...] | None = None
    loop: int = 0


NO_METADATA = Metadata()
