"""Outlines as a GeoJSON feature collection (RFC 7946), a feature to a line."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.outlines.rings import Outlines
from imgkmeans.io.vectors.numerals import LONGEST, put_byte, put_decimal, to_text
from imgkmeans.runtime import inline, kernel, stream_tasks

if TYPE_CHECKING:
    from imgkmeans.io.vectors.wgs84 import Projection

Properties = Callable[[NDArray[np.intp]], Mapping[str, Any]]
"""Gives the properties of some polygons. Each is one text for all, a dict of numeric columns, or a
column of numbers, of ASCII words or of bytes that are JSON already."""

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


def _heads(columns: Mapping[str, Any], count: int) -> NDArray[np.uint8]:
    """Each feature's text up to its geometry, as a row with zero bytes for padding."""
    parts = [_row(',\n{"type":"Feature","properties":'), *_object(columns), _row(',"geometry":')]
    heads = np.empty((count, sum(part.shape[-1] for part in parts)), np.uint8)
    return np.concatenate([np.broadcast_to(p, (count, p.shape[-1])) for p in parts], 1, out=heads)


def _object(columns: Mapping[str, Any], is_nested: bool = False) -> Iterator[NDArray[np.uint8]]:
    """The parts of a JSON object's text: each is one row for all features, or a row for each."""
    for number, (name, column) in enumerate(columns.items()):
        key = _row(f"{',' if number else '{'}{json.dumps(name)}:")
        if isinstance(column, str):
            yield from (key, _row(json.dumps(column)))
        elif isinstance(column, dict):
            yield from (key, *_object(column, is_nested=True))
        elif column.dtype.kind == "S":
            yield from (key, column[:, None].view(np.uint8))
        elif column.dtype.kind == "U":
            yield from (key, _row('"'), column[:, None].view(np.uint32).astype(np.uint8), _row('"'))
        elif is_nested:  # QuPath's measurements cannot be null, so a missing one is blanked out
            yield from (part * np.isfinite(column)[:, None] for part in (key, to_text(column)))
        else:
            yield from (key, to_text(column))
    yield _row("}")


def _row(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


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
    """Write the chosen polygons' heads and coordinates; return where the text ends."""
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
