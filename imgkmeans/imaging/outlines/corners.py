"""Pixel corners as (x, y): those of a ring, and the labels that meet at one."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline

_OUTSIDE = -1  # the label beyond the image's edge


@inline
def ring_point(ring: NDArray, index: int) -> tuple[int, int]:
    """A ring's point, by an index that may be on its second lap."""
    at = np.uint64(index - len(ring) if index >= len(ring) else index)
    return np.int64(ring[at, 0]), np.int64(ring[at, 1])  # type: ignore[return-value]


@inline
def is_node(labels: NDArray, x: int, y: int) -> bool:
    """Whether a pixel corner must stay: three or four borders meet there, or the image's edges."""
    if (x == 0 or x == labels.shape[1]) and (y == 0 or y == labels.shape[0]):
        return True
    a, b = label_at(labels, x - 1, y - 1), label_at(labels, x, y - 1)
    c, d = label_at(labels, x, y), label_at(labels, x - 1, y)
    return (a != b) + (b != c) + (c != d) + (d != a) > 2


@inline
def label_at(labels: NDArray, x: int, y: int) -> int:
    inside = 0 <= x < labels.shape[1] and 0 <= y < labels.shape[0]
    return labels[np.uint64(y), np.uint64(x)] if inside else _OUTSIDE
