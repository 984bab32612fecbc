"""Outlines as a GeoJSON feature collection (RFC 7946), a feature to a line."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.outlines.rings import Outlines
from imgkmeans.io.vectors.numerals import LONGEST, put_byte, put_decimal, to_text
from imgkmeans.runtime import inline, kernel, stream_tasks

if TYPE_CHECKING:
    from imgkmeans.io.vectors.wgs84 import Projection

Properties = Callable[[NDArray[np.intp]], Mapping[str, NDArray | str]]
"""Gives some polygons' columns: numbers, plain words such as colours, or one text for all."""

_BLOCK_POINTS = 1 << 16
_POLYGON = np.frombuffer(b'{"type":"Polygon","coordinates":', np.uint8)
_OPEN, _CLOSE, _COMMA, _BRACE = b"[],}"


def encode(
    outlines: Outlines, properties: Properties, projection: "Projection | None"
) -> Iterator[bytes]:
    """The file in parts. Coordinates are longitude and latitude, or without a projection pixels."""
    yield b'{"type":"FeatureCollection","features":['
    features = partial(_features, outlines, properties, projection)
    for number, text in enumerate(stream_tasks(features, outlines.blocks(_BLOCK_POINTS))):
        yield text if number else text.removeprefix(b",")
    yield b"\n]}\n"


def _features(
    outlines: Outlines, properties: Properties, projection: "Projection | None", polygons: NDArray
) -> bytes:
    """Some polygons' features, each after a comma."""
    heads, rings = _heads(properties(polygons), len(polygons)), outlines.rings(polygons)
    plain, cut_features, decimals, reverse = np.ones(len(polygons), bool), [], 0, False
    points = rings.points
    if projection:
        rings, decimals, reverse = projection.place(rings), projection.decimals, projection.mirrors
        points = np.rint(rings.points * 10.0**decimals)
        for polygon, geometry in projection.cut_at_antimeridian(rings):
            plain[polygon] = False
            text = json.dumps(geometry, separators=(",", ":")).encode()
            cut_features.append(heads[polygon].tobytes().replace(b"\0", b"") + text + b"}")
    rings = rings._replace(points=points.astype(np.int64))
    out = np.empty(heads.size + len(heads) * len(_POLYGON) + len(points) * 2 * LONGEST, np.uint8)
    end = _put_features(heads, _POLYGON, plain, *rings, decimals, reverse, out)
    return b"".join([out[:end].data, *cut_features])


def _heads(columns: Mapping[str, NDArray | str], count: int) -> NDArray[np.uint8]:
    """Each feature's text up to its geometry, as a row with zero bytes for padding."""
    parts: list[NDArray | str] = [',\n{"type":"Feature","properties":']
    for number, (name, column) in enumerate(columns.items()):
        parts.append(f"{',' if number else '{'}{json.dumps(name)}:")
        if isinstance(column, str):
            parts.append(json.dumps(column))
        elif column.dtype.kind == "U":
            parts += ['"', column.view(np.uint32).reshape(count, -1).astype(np.uint8), '"']
        else:
            parts.append(to_text(column))
    parts.append('},"geometry":')
    rows = (np.frombuffer(p.encode(), np.uint8) if isinstance(p, str) else p for p in parts)
    return np.hstack([np.broadcast_to(row, (count, row.shape[-1])) for row in rows]).copy("C")


@kernel
def _put_features(
    heads: NDArray,
    opening: NDArray,
    chosen: NDArray,
    points: NDArray,
    starts: NDArray,
    shells: NDArray,
    decimals: int,
    reverse: bool,
    out: NDArray,
) -> int:
    at = 0
    for polygon in range(len(heads)):
        if not chosen[polygon]:
            continue
        at = _put_text(out, _put_text(out, at, heads[polygon]), opening)
        for ring in range(shells[polygon], shells[polygon + 1]):
            at = put_byte(out, at, _OPEN if ring == shells[polygon] else _COMMA)
            first, last = starts[ring], starts[ring + 1] - 1
            for step in range(last - first + 1):
                point = np.uint64(last - step if reverse else first + step)
                at = put_byte(out, put_byte(out, at, _COMMA if step else _OPEN), _OPEN)
                at = put_byte(out, put_decimal(out, at, points[point, 0], decimals), _COMMA)
                at = put_byte(out, put_decimal(out, at, points[point, 1], decimals), _CLOSE)
            at = put_byte(out, at, _CLOSE)
        at = put_byte(out, put_byte(out, put_byte(out, at, _CLOSE), _BRACE), _BRACE)
    return at


@inline
def _put_text(out: NDArray, at: int, text: NDArray) -> int:
    for byte in text:
        out[np.uint64(at)] = byte
        at += byte != 0
    return at
