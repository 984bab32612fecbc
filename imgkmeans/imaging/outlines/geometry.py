"""What kernels need of outlines' geometry: pixel corners as (x, y), and vectors as x + iy."""

import math

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline

_OUTSIDE = -1  # the label beyond the image's edge


@inline
def ring_point(ring: NDArray, index: int) -> tuple[int, int]:
    """A ring's point. The index may go around the ring once more."""
    at = np.uint64(index - len(ring) if index >= len(ring) else index)
    return np.int64(ring[at, 0]), np.int64(ring[at, 1])  # type: ignore[return-value]


@inline
def is_node(labels: NDArray, x: int, y: int) -> bool:
    """Whether three or four borders meet at a pixel corner, or it is a corner of the image."""
    if (x == 0 or x == labels.shape[1]) and (y == 0 or y == labels.shape[0]):
        return True
    a, b = label_at(labels, x - 1, y - 1), label_at(labels, x, y - 1)
    c, d = label_at(labels, x, y), label_at(labels, x - 1, y)
    return (a != b) + (b != c) + (c != d) + (d != a) > 2


@inline
def label_at(labels: NDArray, x: int, y: int) -> int:
    inside = 0 <= x < labels.shape[1] and 0 <= y < labels.shape[0]
    return labels[np.uint64(y), np.uint64(x)] if inside else _OUTSIDE


@inline
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline
def norm(a: complex) -> float:
    return math.sqrt(dot(a, a))


@inline
def unit(a: complex) -> complex:
    return a * (1 / (norm(a) + 1e-12))


@inline
def within(a: complex, reach: float) -> complex:
    """A vector, shortened if it is longer than `reach`."""
    return a * (reach / max(norm(a), reach))


@inline
def from_segment(point: complex, start: complex, end: complex) -> float:
    """The squared distance from a straight segment. Pixel corners that are equally far tie."""
    chord, offset = end - start, point - start
    along, across, squared_length = dot(offset, chord), dot(offset, 1j * chord), dot(chord, chord)
    if squared_length < 1e-12:
        return dot(offset, offset)
    return (across**2 + max(-along, along - squared_length, 0.0) ** 2) * (1 / squared_length)
