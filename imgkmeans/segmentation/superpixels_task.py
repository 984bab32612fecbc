"""Small connected cells that follow an image's edges."""

from collections.abc import Sequence
from typing import Unpack

from imgkmeans.errors import check_integer, check_number
from imgkmeans.features.planes import to_planes
from imgkmeans.features.position import check_spacing, voxel_size
from imgkmeans.io.reading import ImageLike, ReadOptions, load
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.result import Segmentation
from imgkmeans.segmentation.superpixels import grow_superpixels

MOST_COMPACT = 1_000_000  # cells are plain bricks long before


def superpixels(
    image: ImageLike,
    count: int = 400,
    *,
    compactness: float = 1.0,
    spacing: Sequence[float] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Segmentation:
    """Cut an image or a volume into small connected cells, by k-means in colour and position.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        Grey, colour or any number of bands, in any numeric range.
    count : int
        How many cells. It is met exactly, unless the image is constant, has fewer pixels, or
        has a mask with more separate islands.
    compactness : float
        Above 1, cells are more regular; below, they follow the colours more closely.
    spacing : sequence of float, optional
        A pixel's size along each axis. By default the file's, or the same along all.
    seed : int
        Has no effect, since nothing is random; it lets every task be called alike.
    progress : callable, optional
        Called with the fraction done.
    **reading
        The options of `read_image`, such as ``mask``, ``nodata`` and ``channel_axis``.

    Returns
    -------
    Segmentation
        Labels from 1, each one connected piece; 0 marks pixels left out.
    """
    count = check_integer("count", count, 1)
    compactness = check_number("compactness", compactness, 0, MOST_COMPACT)
    spacing = check_spacing(spacing)
    source = load(image, **reading).require_pixels()
    steps = voxel_size(source, spacing)
    labels, count = grow_superpixels(to_planes(source), count, compactness, steps, progress)
    if progress:
        progress(1.0)
    return Segmentation(labels, count, source, spacing=spacing)
