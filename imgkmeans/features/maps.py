"""Feature maps that come from outside the pixels: a network's, or the caller's own."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imgkmeans.core.dataset import real_array
from imgkmeans.errors import InputError, check_choice
from imgkmeans.imaging.interpolation import Grid
from imgkmeans.imaging.window import Shape
from imgkmeans.io.reading import read_image
from imgkmeans.io.source import Source
from imgkmeans.runtime import map_blocks

FeaturesLike: TypeAlias = Literal["semantic"] | ArrayLike | Callable[[NDArray], ArrayLike]

POSITION_AXES = 8  # so many principal axes hold 94% of the variance of a blank image's features
_BLOCK_VALUES = 1 << 20


class FeatureMap(NamedTuple):
    """Unit vectors, or zeros where there are none, in cells that cover an image evenly."""

    vectors: NDArray[np.float32]  # (planes, rows, columns, dimensions)
    shape: Shape  # of the image

    @property
    def dimensions(self) -> int:
        """A vector's length."""
        return self.vectors.shape[3]

    @property
    def cell_side(self) -> float:
        """A cell's longer side, in pixels."""
        return max(self.shape[1] / self.vectors.shape[1], self.shape[2] / self.vectors.shape[2])

    def require(self, dimensions: int) -> None:
        """Refuse vectors of another length than those that they are to be compared with."""
        if self.dimensions != dimensions:
            raise InputError(
                f"These features have {self.dimensions} dimensions, but the classes were fitted on "
                f"{dimensions}; use the same kind for every image."
            )

    def plane(self, number: int) -> Grid:
        """The cells of one of the image's planes."""
        planes, rows, columns, _ = self.vectors.shape
        nearest = int((number + 0.5) * planes / self.shape[0])
        return Grid(self.vectors[nearest], (rows / self.shape[1], columns / self.shape[2]))


def feature_map(features: FeaturesLike, source: Source) -> FeatureMap:
    """The map for the option ``features``, which is "semantic", a function or an array."""
    depth, height, width, _ = source.pixels.shape
    if isinstance(features, str):
        check_choice("features", features, ["semantic"])
        from imgkmeans.features.learned import describe_frames

        values = describe_frames(source)
    elif callable(features):
        values = _checked(features(np.array(read_image(source))), source)  # it may change the copy
    else:
        values = _checked(features, source)
    vectors = unit_vectors(values.reshape(-1, values.shape[-1]))
    return FeatureMap(vectors.reshape(-1, *values.shape[-3:]), (depth, height, width))


def unit_vectors(rows: NDArray) -> NDArray[np.float32]:
    """Each row at length 1. One without a direction, being 0 or not finite, becomes 0."""
    units = np.empty(rows.shape, np.float32)

    def scale(block: slice) -> None:
        wide = rows[block].astype(float)
        lengths = np.sqrt(np.einsum("ij,ij->i", wide, wide))[:, None]
        usable = np.isfinite(lengths) & (lengths > 0)
        units[block] = np.divide(wide, lengths, np.zeros_like(wide), where=usable)

    map_blocks(scale, len(rows), 1 + _BLOCK_VALUES // rows.shape[1])
    return units


def without_position(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Semantic features as unit vectors, without the part that only encodes a patch's position."""
    axes, rows = _position_axes(), vectors.reshape(-1, vectors.shape[-1])
    places = np.einsum("na,ad->nd", np.einsum("nd,ad->na", rows, axes), axes)
    return unit_vectors(rows - places).reshape(vectors.shape)


@cache
def _position_axes() -> NDArray[np.float32]:
    """The main directions in which the patches of a blank image differ."""
    from imgkmeans.features.learned import semantic

    blank = semantic(np.full((224, 224, 3), 128, np.uint8), 256)
    rows = unit_vectors(blank.reshape(-1, blank.shape[-1])).astype(float)
    axes = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:POSITION_AXES]
    return axes.round(6).astype(np.float32)


def _checked(features: Any, source: Source) -> NDArray:
    values = real_array("The features", features)
    axes = "depth, rows, columns" if source.layout.has_depth else "rows, columns"
    if values.ndim != len(source.layout.shape) + 1 or not values.size:
        raise InputError(
            f"The features of {source.metadata.name} have the shape {values.shape}; "
            f"give numbers of shape ({axes}, dimensions)."
        )
    if values.shape[-1] == 1:
        raise InputError(
            "Features are compared by direction, and one dimension has none; segment that map as "
            "an image instead."
        )
    return values
