"""Connected, object-sized regions: superpixels, merged."""

from typing import Literal, Unpack

import numpy as np

from imgkmeans.errors import InputError, check_integer
from imgkmeans.features.planes import Planes, to_planes
from imgkmeans.io.reading import ImageLike, ReadOptions, load
from imgkmeans.output.segmentation import Segmentation
from imgkmeans.runtime import Progress, map_blocks
from imgkmeans.spatial.adjacency import find_borders
from imgkmeans.spatial.merging import Graph, merge_regions
from imgkmeans.spatial.pyramid import Step, shrink
from imgkmeans.spatial.signatures import describe_cells
from imgkmeans.spatial.superpixels import grow_superpixels

CELLS, CELLS_PER_REGION = 600, 4  # at least: more find smaller objects, and know less of each
SMALLEST_CELL = 16  # pixels, unless the count asks for less
# Texture and edges are read from a copy on which a cell has at most this many pixels, so that a
# photo gives the same regions at any resolution.
WORKING_CELL = 512

_PAINT_BLOCK = 1 << 17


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
    goal = None if isinstance(count, str) and count == "auto" else check_integer("count", count, 1)
    source = load(image, **reading)
    if len(source.pixels) > 1:
        raise InputError(
            f"regions takes one flat image, but {source.metadata.name} has {len(source.pixels)} "
            "planes or frames; pick one with frame, or use superpixels or segment on a volume."
        )
    planes = to_planes(source)
    wanted = max(min(CELLS, planes.valid_size // SMALLEST_CELL), CELLS_PER_REGION * (goal or 1))
    labels, found = grow_superpixels(planes, wanted, progress=progress)
    if found > (goal or 1):
        table = 1 + merge_regions(cell_graph(labels[0], found, planes), goal)
        found = _relabel(labels.reshape(-1), np.concatenate([[0], table], dtype=np.int32))
    if progress:
        progress(1.0)
    return Segmentation(labels, found, source)


def cell_graph(labels: np.ndarray, count: int, planes: Planes) -> Graph:
    """Describe a flat image's superpixels and their borders."""
    pixels, down, across = planes.valid_size, 0, 0
    while pixels > WORKING_CELL * max(count, CELLS) << down + across:
        halved = 0, int(planes.shape[1] > 1), int(planes.shape[2] > 1)
        planes = shrink(planes, Step.down(planes.shape, halved))
        down, across = down + halved[1], across + halved[2]
    colors, textures = describe_cells(labels, count, planes, (down, across))
    return Graph.of_cells(colors, textures, find_borders(labels, count, planes, (down, across)))


def _relabel(labels: np.ndarray, table: np.ndarray) -> int:
    map_blocks(
        lambda at: table.take(labels[at], out=labels[at], mode="clip"), len(labels), _PAINT_BLOCK
    )
    return int(table.max())
