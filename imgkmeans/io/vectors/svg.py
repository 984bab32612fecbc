"""A label map as SVG: filled paths in named groups, which Inkscape shows as layers."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.outlines.borders import DECIMALS, Curves, fit_borders
from imgkmeans.imaging.outlines.rings import Outlines, Rings, trace_outlines
from imgkmeans.imaging.unmixing import Blends
from imgkmeans.io.vectors.numerals import put_byte, put_decimal
from imgkmeans.runtime import inline, kernel, stream_tasks

ViewBox = tuple[int, int, int, int]
"""Left, top, right and bottom."""

# The most points, and the most seams, in one path. XML parsers refuse attributes of many megabytes,
# but editors slow down on many small paths.
_PATH_POINTS = 1 << 15
_PATH_SEAMS = 1 << 10
_BYTES_PER_POINT = 32
_MOVE, _LINE, _ACROSS, _DOWN, _CURVE, _END, _SPACE = b"Mlhvcz "
_HAIRLINE = b'vector-effect="non-scaling-stroke"'  # one screen pixel wide at any zoom
_NAMESPACES = (
    'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
    'xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape"'
)


class Layer(NamedTuple):
    """A named group of the shapes of some labels."""

    name: str
    labels: Sequence[int]


class _Drawing(NamedTuple):
    outlines: Outlines
    curves: Curves | None

    def paths(self, polygons: NDArray[np.intp]) -> list[tuple[int, bytes]]:
        """Each label with its path data, for polygons that are grouped by label."""
        rings = (self.curves or self.outlines).rings(polygons)
        text, offsets = _path_data(rings, is_curved=bool(self.curves), is_closed=True)
        labels = self.outlines.labels[polygons]
        firsts = np.flatnonzero(np.diff(labels, prepend=0, append=0))
        spans = pairwise(offsets[rings.shells[firsts]].tolist())
        return [
            (label, text[start:end])
            for label, (start, end) in zip(labels[firsts[:-1]].tolist(), spans, strict=True)
        ]

    def paths_by_label(self, labels: list[int], count: int) -> Iterator[Iterator[bytes]]:
        """The path data of each of these labels in turn. Small labels share a block of work."""
        ranks = np.zeros(count, np.intp)
        ranks[labels] = 1 + np.arange(len(labels))
        ranks = ranks[self.outlines.labels]
        polygons = np.argsort(ranks, kind="stable")[np.count_nonzero(ranks == 0) :]
        blocks = stream_tasks(self.paths, self.outlines.blocks(_PATH_POINTS, polygons))
        for _, own in groupby(chain.from_iterable(blocks), itemgetter(0)):
            yield (data for _, data in own)


def encode(
    labels: NDArray[np.int32],
    rgba: NDArray[np.uint8],
    layers: Sequence[Layer],
    tolerance: float = 0,
    box: ViewBox | None = None,
    blends: Blends | None = None,
) -> Iterator[bytes]:
    """The file in parts. `rgba` has a row for each label from 0, which itself is not drawn.

    Where two antialiased shapes meet, a viewer lets the background through as a hairline. So shapes
    that follow the pixels are not antialiased, and curves get thin strokes, "seams", under them.
    """
    labels = np.ascontiguousarray(labels, np.int32)
    outlines = trace_outlines(labels)
    curves = fit_borders(labels, outlines, tolerance, blends) if tolerance else None
    drawing = _Drawing(outlines, curves)
    is_drawn = np.bincount(outlines.labels, minlength=len(rgba)) > 0
    layers = [Layer(name, [label for label in own if is_drawn[label]]) for name, own in layers]
    layers = [layer for layer in layers if layer.labels]

    left, top, right, bottom = box or (0, 0, labels.shape[1], labels.shape[0])
    width, height = right - left, bottom - top
    yield (
        f'<svg {_NAMESPACES} width="{width}" height="{height}" '
        f'viewBox="{left} {top} {width} {height}"'
        + (">\n" if tolerance else ' shape-rendering="crispEdges">\n')
    ).encode()
    seams = list(_seams(curves, rgba)) if curves else []
    if seams:
        yield from (_group("seams", "seams", ' stroke-linejoin="round"'), *seams, b"</g>\n")
    effect = _HAIRLINE if seams else b""
    paths = drawing.paths_by_label([label for _, own in layers for label in own], len(rgba))
    for number, (name, own) in enumerate(layers, 1):
        if len(own) > 1:
            yield _group(f"layer-{number}", name)
        for label in own:
            fill = f' fill="{_hex(rgba[label])}"'
            fill += f' fill-opacity="{rgba[label, 3] / 255:.3g}"' * bool(rgba[label, 3] < 255)
            yield _group(f"label-{label}", name if len(own) == 1 else None, fill)
            yield from (b'<path %b d="%b"/>\n' % (effect, data) for data in next(paths))
            yield b"</g>\n"
        yield b"</g>\n" * (len(own) > 1)
    yield b"</svg>\n"


def _seams(curves: Curves, rgba: NDArray[np.uint8]) -> Iterator[bytes]:
    """Strokes along the borders between opaque shapes.

    Reusing whole shapes as strokes makes the smallest file, but only if all are opaque: beside
    anything clear the stroke would show.
    """
    sides = curves.sides[curves.sides[:, 1] >= 0]
    is_opaque = ((rgba[sides, 3] == 255) & (sides > 0)).all(1)
    if is_opaque.all():
        for label in np.unique(sides).tolist():
            yield f'<use xlink:href="#label-{label}" stroke="{_hex(rgba[label])}"/>\n'.encode()
        return
    borders = np.flatnonzero(curves.sides[:, 1] >= 0)[is_opaque]
    for label, run in groupby(
        sorted(zip(sides[is_opaque].max(1).tolist(), borders.tolist(), strict=True)), itemgetter(0)
    ):
        own, color = np.array([border for _, border in run]), _hex(rgba[label]).encode()
        for first in range(0, len(own), _PATH_SEAMS):
            lines = curves.lines(own[first : first + _PATH_SEAMS])
            text, _ = _path_data(lines, is_curved=True, is_closed=False)
            yield b'<path %b fill="none" stroke="%b" d="%b"/>\n' % (_HAIRLINE, color, text)


def _group(id: str, layer: str | None, attributes: str = "") -> bytes:
    named = f' inkscape:groupmode="layer" inkscape:label="{escape(layer)}"' if layer else ""
    return f'<g id="{id}"{named}{attributes}>\n'.encode()


def _hex(color: NDArray[np.uint8]) -> str:
    return f"#{color[:3].tobytes().hex()}"


def _path_data(rings: Rings, is_curved: bool, is_closed: bool) -> tuple[bytes, NDArray[np.int64]]:
    """Path data for rings of pixel corners or control points, and each ring's offset in it."""
    out = np.empty(len(rings.points) * _BYTES_PER_POINT, np.uint8)
    offsets = np.zeros(len(rings.starts), np.int64)
    _put_rings(rings.points, rings.starts, is_curved, is_closed, out, offsets)
    return out[: offsets[-1]].tobytes(), offsets


@kernel
def _put_rings(
    points: NDArray,
    starts: NDArray,
    is_curved: bool,
    is_closed: bool,
    out: NDArray,
    offsets: NDArray,
) -> None:
    """Write path data. All points of a ring but its first are relative."""
    at, (step, decimals) = 0, (3, DECIMALS) if is_curved else (1, 0)
    for number in range(len(starts) - 1):
        ring = points[starts[number] : starts[number + 1]]
        at = _put_pair(out, at, _MOVE, ring[0, 0], ring[0, 1], decimals)
        for end in range(step, len(ring), step):
            x, y = ring[end - step, 0], ring[end - step, 1]
            dx, dy = ring[end, 0] - x, ring[end, 1] - y
            if is_curved and (ring[end - 2, 0] != x or ring[end - 2, 1] != y):
                for point in range(end - 2, end + 1):
                    lead = _CURVE if point == end - 2 else _SPACE
                    at = _put_pair(out, at, lead, ring[point, 0] - x, ring[point, 1] - y, decimals)
            elif is_closed and end == len(ring) - 1:
                break  # closing the path draws this line
            elif dx and dy:
                at = _put_pair(out, at, _LINE, dx, dy, decimals)
            else:
                at = put_decimal(
                    out, put_byte(out, at, _ACROSS if dx else _DOWN), dx + dy, decimals
                )
        at = offsets[number + 1] = put_byte(out, at, _END) if is_closed else at


@inline
def _put_pair(out: NDArray, at: int, command: int, x: int, y: int, decimals: int) -> int:
    at = put_decimal(out, put_byte(out, at, command), x, decimals)
    return put_decimal(out, put_byte(out, at, _SPACE), y, decimals)
