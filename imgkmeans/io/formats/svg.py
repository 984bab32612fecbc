"""A label map as SVG: filled paths in named groups, which Inkscape shows as layers."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.corners import ring_point
from imgkmeans.imaging.curves import ROUND, curve_ends, find_round_corners
from imgkmeans.imaging.outlines import Outlines, trace_outlines
from imgkmeans.io.formats.numerals import put_byte, put_decimal
from imgkmeans.runtime import inline, kernel, stream_tasks

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""

# Per path. XML parsers refuse attributes of many megabytes, and editors slow down on many paths.
_PATH_POINTS = 1 << 15
# Pixel corners stand this far off the edge that they sample. Following them makes curves wobble.
_STAIR_DEPTH = 0.5
_BYTES_PER_POINT = 96
_DECIMALS, _STEPS = 1, 10  # of the points where curves start and end; steps per pixel
_MOVE, _LINE, _ACROSS, _DOWN, _CURVE, _END, _SPACE = b"Mlhvqz "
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
    tolerance: float
    corners: NDArray[np.uint8]  # empty without a tolerance

    def paths(self, polygons: NDArray[np.intp]) -> list[tuple[int, bytes]]:
        """Each label with its path data, for polygons that are grouped by label."""
        rings, labels = self.outlines.rings(polygons), self.outlines.labels[polygons]
        out = np.empty(len(rings.points) * _BYTES_PER_POINT, np.uint8)
        offsets = np.zeros(len(rings.starts), np.int64)
        _put_rings(rings.points, rings.starts, self.corners, self.tolerance, out, offsets)
        firsts = np.flatnonzero(np.diff(labels, prepend=0, append=0))
        spans = pairwise(offsets[rings.shells[firsts]].tolist())
        return [
            (label, out[start:end].tobytes())
            for label, (start, end) in zip(labels[firsts[:-1]].tolist(), spans, strict=True)
        ]

    def paths_by_label(self, labels: list[int], count: int) -> Iterator[Iterator[bytes]]:
        """The path data of each of these labels in turn. Small ones are worked on together."""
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
    box: Box | None = None,
) -> Iterator[bytes]:
    """The file in parts. `rgba` has a row for each label from 0, which itself is not drawn.

    Where two antialiased shapes meet, a viewer lets the background through as a hairline. So pixel
    edges are not antialiased, and under curves lies a clone of each layer with a thin stroke.
    """
    outlines = trace_outlines(labels, tolerance and tolerance + _STAIR_DEPTH)
    corners = find_round_corners(labels, outlines, tolerance) if tolerance else rgba[:0].copy()
    drawing = _Drawing(outlines, float(tolerance), corners)
    is_drawn = np.bincount(outlines.labels, minlength=len(rgba)) > 0
    layers = [Layer(name, [label for label in own if is_drawn[label]]) for name, own in layers]
    layers = [layer for layer in layers if layer.labels]
    has_seams = tolerance > 0 and is_drawn.sum() > 1

    left, top, right, bottom = box or (0, 0, labels.shape[1], labels.shape[0])
    width, height = right - left, bottom - top
    yield (
        f'<svg {_NAMESPACES} width="{width}" height="{height}" '
        f'viewBox="{left} {top} {width} {height}"'
        + (">\n" if tolerance else ' shape-rendering="crispEdges">\n')
    ).encode()
    if has_seams:
        yield _group("seams", "seams", ' stroke-linejoin="round"')
        for _, own in layers:
            for label in own:
                if rgba[label, 3] == 255:
                    color = _hex(rgba[label])
                    yield f'<use xlink:href="#label-{label}" stroke="{color}"/>\n'.encode()
        yield b"</g>\n"
    # The stroke stays one screen pixel wide at any zoom.
    effect = b'vector-effect="non-scaling-stroke"' if has_seams else b""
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


def _group(id: str, layer: str | None, attributes: str = "") -> bytes:
    named = f' inkscape:groupmode="layer" inkscape:label="{escape(layer)}"' if layer else ""
    return f'<g id="{id}"{named}{attributes}>\n'.encode()


def _hex(color: NDArray[np.uint8]) -> str:
    return f"#{color[:3].tobytes().hex()}"


@kernel
def _put_rings(
    points: NDArray,
    starts: NDArray,
    corners: NDArray,
    tolerance: float,
    out: NDArray,
    offsets: NDArray,
) -> None:
    """Write path data, and where each ring's ends. All points but its first are relative."""
    at = 0
    for number in range(len(starts) - 1):
        ring = points[starts[number] : starts[number + 1] - 1]
        pen_x, pen_y = 0, 0
        for index in range(len(ring)):
            x, y = ring_point(ring, index)
            x0, y0, x1, y1 = 0, 0, 0, 0
            if len(corners) and corners[y, x] == ROUND:
                before, after = ring_point(ring, index + len(ring) - 1), ring_point(ring, index + 1)
                ends = curve_ends(before, (x, y), after, tolerance)
                x0, y0 = round(ends[0] * _STEPS), round(ends[1] * _STEPS)
                x1, y1 = round(ends[2] * _STEPS), round(ends[3] * _STEPS)
            dx, dy = x * _STEPS + x0 - pen_x, y * _STEPS + y0 - pen_y
            if index == 0 or (dx and dy):
                at = _put_pair(out, at, _LINE if index else _MOVE, dx, dy)
            elif dx or dy:
                at = put_decimal(
                    out, put_byte(out, at, _ACROSS if dx else _DOWN), dx + dy, _DECIMALS
                )
            if x0 or y0 or x1 or y1:
                at = _put_pair(out, _put_pair(out, at, _CURVE, -x0, -y0), _SPACE, x1 - x0, y1 - y0)
            pen_x, pen_y = x * _STEPS + x1, y * _STEPS + y1
        at = offsets[number + 1] = put_byte(out, at, _END)


@inline
def _put_pair(out: NDArray, at: int, command: int, x: int, y: int) -> int:
    at = put_decimal(out, put_byte(out, at, command), x, _DECIMALS)
    return put_decimal(out, put_byte(out, at, _SPACE), y, _DECIMALS)
