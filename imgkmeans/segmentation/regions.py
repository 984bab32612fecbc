"""Connected, object-sized regions: superpixels, merged."""

from typing import Literal, Unpack

import numpy as np

from imgkmeans.errors import InputError, check_integer
from imgkmeans.features.planes import to_planes
from imgkmeans.imaging.labels import paint
from imgkmeans.io.reading import ImageLike, ReadOptions, load
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.merging import merge_regions
from imgkmeans.segmentation.result import Segmentation
from imgkmeans.segmentation.signatures import describe_cells
from imgkmeans.segmentation.superpixels import grow_superpixels

CELLS, CELLS_PER_REGION = 600, 4  # at least: more find smaller objects, and know less of each
SMALLEST_CELL = 16  # pixels, unless the count asks for less
# The log-odds from which "auto" keeps a border. A line too many is easier to mend than one too
# few, and without hue every line shows less.
KEEP_IN_COLOR, KEEP_IN_GRAY = -0.25, -0.7


def regions(
    image: ImageLike,
    count: int | Literal["auto"] = "auto",
    *,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Segmentation:
    """Split an image into connected, object-sized regions, by colour, texture and edges.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        One flat image: grey, colour or any number of bands, in any numeric range.
    count : int or "auto"
        How many regions. With ``"auto"``, merging stops where people would likely draw a line.
        A number is met exactly, unless the image is constant, has fewer pixels, or has a mask
        with more separate islands.
    seed : int
        Has no effect, since nothing is random; it lets every task be called alike.
    progress : callable, optional
        Called with the fraction done.
    **reading
        The options of `read_image`, such as ``mask``, ``nodata`` and ``frame``.

    Returns
    -------
    Segmentation
        Labels from 1, each one connected piece; 0 marks pixels left out.
    """
    automatic = isinstance(count, str) and count == "auto"
    fewest = 1 if automatic else check_integer("count", count, 1)
    source = load(image, **reading).require_pixels()
    if len(source.pixels) > 1:
        raise InputError(
            f"regions takes one flat image, but {source.metadata.name} has {len(source.pixels)} "
            "planes or frames; pick one with frame, or use superpixels or segment on a volume."
        )
    planes = to_planes(source)
    wanted = max(min(CELLS, planes.valid_size // SMALLEST_CELL), CELLS_PER_REGION * fewest)
    labels, found = grow_superpixels(planes, wanted, progress=progress)
    if found > fewest:
        limit = (KEEP_IN_GRAY if planes.monochrome else KEEP_IN_COLOR) if automatic else np.inf
        merged = merge_regions(describe_cells(labels[0], found, planes), fewest, limit)
        found = _relabel(labels.reshape(-1), merged)
    if progress:
        progress(1.0)
    return Segmentation(labels, found, source)


def _relabel(labels: np.ndarray, regions: np.ndarray) -> int:
    """Turn cells' labels into their regions', in place; return how many there are."""
    table = np.concatenate([[0], regions + 1], dtype=np.int32)
    paint(table, labels, out=labels)
    return int(table.max())
