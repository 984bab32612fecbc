"""A small U-Net that turns a few channels into four maps. `training/` fits its weights.

Ronneberger, Fischer and Brox, "U-Net: convolutional networks for biomedical image segmentation",
2015. This one works at half the resolution and below, and each of its last outputs covers two by
two pixels, which is why it needs only a few thousand multiplications a pixel. A "place" is a
position in a layer's grid. Layers are computed in strips of rows, side by side.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.tiles.image import Tiling
from imgkmeans.linear import as_weights
from imgkmeans.masks.marks.contrast import Contrast
from imgkmeans.runtime import Fixed, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

MAPS = 4
LEVELS = 4  # how often the networks for pages and cells halve the grid after their first layer
LOGIT = 16  # a logit of 1, in the maps' bytes
TILE_SIDE = 1792  # larger images are taken in squares of this side, which bounds the memory
HALO = 128  # no pixel further away affects an output, so tiles with this margin have no seams

_GROUP = 6  # places that are summed at once: as many as AVX2 has registers for
_SPARE = 2 * _GROUP + 2  # columns of zeros, so that a row's last group may run past its end
_STRIP_PLACES = 1 << 12  # a strip of this many places stays in the cache between two layers


class Convolution(NamedTuple):
    """A layer's parameters. Its output channels are padded with zeros to whole vectors."""

    weights: NDArray[np.float32]  # (side, side, inputs, outputs)
    biases: NDArray[np.float32]


UNet = dict[str, Convolution]  # by the layers' names
# `write(top, out, left)` fills (rows, columns, channels) with the input's rows from `top` on,
# starting at the column `left` of `out`.
Writer = Callable[[int, NDArray[np.float32], int], None]
# `read(first, outputs)` gets a strip that starts at the row of places `first`. The outputs of the
# strip's place (y, x) are at [y + 1, x + 1], ordered as (MAPS, 2, 2) for the pixels that it covers.
Reader = Callable[[int, NDArray[np.float32]], None]


@cache
def load_network(path: Path) -> UNet:
    """Read the layers that the training script wrote."""
    with np.load(path) as file:
        arrays = {key: as_weights(file[key]) for key in file}
    names = {key.partition(".")[0] for key in arrays}
    return {
        name: Convolution(arrays[f"{name}.weights"], arrays[f"{name}.biases"]) for name in names
    }


def predict(network: UNet, contrast: Contrast) -> NDArray[np.int8]:
    """The maps as (MAPS, height, width), in units of 1 / `LOGIT`; positive means yes."""
    height, width = contrast.plane.shape
    if max(height, width) <= TILE_SIDE + 2 * HALO:
        return _predict_tile(network, contrast)
    maps = np.empty((MAPS, height, width), np.int8)
    for place in Tiling.squares((1, height, width), TILE_SIDE, HALO).places():
        part = _predict_tile(network, contrast.crop(place.read[1:]))
        maps[:, *place.own[1:]] = part[:, *place.inner[1:]]
    return maps


def run(network: UNet, shape: tuple[int, ...], write: Writer, read: Reader) -> None:
    """Pass an image through a network. The input is asked for, and the output given, in strips."""
    levels = sum(name.startswith("down") for name in network)
    values, skipped = _first_layer(network["stem"], shape, write), []
    for level in range(levels):
        skipped.append(values)
        values = _apply(network[f"encode{level}"], _apply(network[f"down{level}"], values, 2))
    for level in reversed(range(levels)):
        values = _add_enlarged(network[f"up{level}"], values, skipped.pop())
        if level:
            values = _apply(network[f"decode{level}"], values)

    def finish(first: int, end: int) -> None:
        rows, width = end - first, values.width
        decoded = _strip(network["decode0"], values.padded[first:], rows, width, rectify=True)
        read(first, _strip(network["head"], decoded, rows, width, rectify=False))

    values.map_strips(finish)


def _predict_tile(network: UNet, contrast: Contrast) -> NDArray[np.int8]:
    maps = np.empty((MAPS, *contrast.plane.shape), np.int8)

    def read(first: int, logits: NDArray[np.float32]) -> None:
        _spread(logits, first, np.empty(logits[0].size, np.int8), maps)

    run(network, contrast.plane.shape, contrast.write_channels, read)
    return maps


class _Activations(NamedTuple):
    """A layer's outputs as (height, width, channels), with zeros around them from index 0."""

    padded: NDArray[np.float32]
    height: int
    width: int

    @classmethod
    def empty(cls, height: int, width: int, channels: int) -> "_Activations":
        padded = lanes.aligned((height + 2, width + _SPARE, channels), np.float32)
        padded[0] = padded[-1] = 0
        return cls(padded, height, width)

    def map_strips(self, function: Callable[[int, int], object]) -> None:
        rows = max(1, _STRIP_PLACES // self.width)
        map_blocks(lambda strip: function(strip.start, strip.stop), self.height, rows)


def _first_layer(layer: Convolution, shape: tuple[int, ...], write: Writer) -> _Activations:
    (height, width), channels = shape, layer.weights.shape[2]
    out = _Activations.empty(-(-height // 2), -(-width // 2), len(layer.biases))

    def fill(first: int, end: int) -> None:
        inputs = np.zeros((2 * (end - first) + 2, width + _SPARE, channels), np.float32)
        write(2 * first - 1, inputs, 1)
        _convolve(layer, inputs, 2, True, out.width, out.padded[first + 1 : end + 1])

    out.map_strips(fill)
    return out


def _apply(layer: Convolution, values: _Activations, stride: int = 1) -> _Activations:
    height, width = -(-values.height // stride), -(-values.width // stride)
    out = _Activations.empty(height, width, len(layer.biases))

    def fill(first: int, end: int) -> None:
        rows = values.padded[stride * first :]
        _convolve(layer, rows, stride, True, width, out.padded[first + 1 : end + 1])

    out.map_strips(fill)
    return out


def _add_enlarged(layer: Convolution, coarse: _Activations, fine: _Activations) -> _Activations:
    """Add a layer's outputs, at twice their size, to `fine`."""

    def add(first: int, end: int) -> None:
        sums = _strip(layer, coarse.padded[first:], end - first, coarse.width, rectify=False)
        _add_doubled(sums, fine.width, fine.padded[1:-1][2 * first : 2 * end])

    coarse.map_strips(add)
    return fine


def _strip(layer: Convolution, rows: NDArray, height: int, width: int, rectify: bool) -> NDArray:
    """A strip of a layer's outputs. Like `_Activations`, it starts at row and column 1."""
    out = lanes.aligned((height + 1, width + _SPARE, len(layer.biases)), np.float32)
    _convolve(layer, rows, 1, rectify, width, out[1:])
    return out


def _convolve(
    layer: Convolution, rows: NDArray, stride: int, rectify: bool, width: int, out: NDArray
) -> None:
    """Fill `out` from padded rows. Only kernels of side 3 or 4 read the padding."""
    pitch, channels = rows[0].size, rows.shape[2]
    values = rows.reshape(-1)[(pitch + channels) * (len(layer.weights) < 3) :]
    floor = np.float32(0 if rectify else -np.inf)
    _sum_windows(layer, values, pitch, stride, Fixed(stride * channels), floor, width, out)


@kernel
def _sum_windows(
    layer: Convolution,
    values: np.ndarray,
    pitch: int,
    stride: int,
    step: int,
    floor: np.float32,
    width: int,
    out: np.ndarray,
) -> None:
    """Convolve, summing sixteen output channels at each of six places at once.

    In `values`, rows are `pitch` numbers apart and the windows of two places `step` numbers.
    """
    side, _, inputs, outputs = layer.weights.shape
    for y in range(len(out)):
        for x in range(0, width, _GROUP):
            for channel in range(0, outputs, WIDTH):
                a = b = c = d = e = f = lanes.load(layer.biases, channel)
                for line in range(side):
                    window = values[(y * stride + line) * pitch + x * step :]
                    for at in range(side * inputs):
                        tap = line * side * inputs + at
                        weights = lanes.load(layer.weights, tap * outputs + channel)
                        a += weights * window[np.uint64(at)]
                        b += weights * window[np.uint64(at + step)]
                        c += weights * window[np.uint64(at + 2 * step)]
                        d += weights * window[np.uint64(at + 3 * step)]
                        e += weights * window[np.uint64(at + 4 * step)]
                        f += weights * window[np.uint64(at + 5 * step)]
                place = (y * out.shape[1] + x + 1) * outputs + channel
                for sums in (a, b, c, d, e, f):
                    lanes.store(out, place, lanes.maximum(sums, floor))
                    place += outputs
        out[y, 0] = 0
        out[y, width + 1 :] = 0


@kernel
def _add_doubled(strip: np.ndarray, width: int, out: np.ndarray) -> None:
    """Add each place of a strip to the two by two places of `out` that it covers."""
    channels = out.shape[2]
    for y in range(len(out)):
        for x in range(width):
            source = ((y // 2 + 1) * strip.shape[1] + x // 2 + 1) * channels
            place = (y * out.shape[1] + x + 1) * channels
            for at in range(0, channels, WIDTH):
                sums = lanes.load(out, place + at) + lanes.load(strip, source + at)
                lanes.store(out, place + at, sums)


@kernel
def _spread(strip: np.ndarray, first: int, line: np.ndarray, maps: np.ndarray) -> None:
    """Round a strip's logits to bytes, and write each place's as two by two pixels of each map."""
    _, height, width = maps.shape
    for y in range(len(strip) - 1):
        for at in range(0, len(line), WIDTH):
            scaled = lanes.load(strip, (y + 1) * len(line) + at) * LOGIT + 128.5
            whole = lanes.convert(lanes.minimum(lanes.maximum(scaled, 1), 255), np.int32)
            lanes.store(line, at, whole - 128)
        for row in range(2 * (first + y), min(2 * (first + y + 1), height)):
            for kind in range(MAPS):
                pairs, out = line[WIDTH + 4 * kind + 2 * (row % 2) :], maps[kind, row]
                for x in range(width // 2):
                    out[np.uint64(2 * x)] = pairs[np.uint64(x * WIDTH)]
                    out[np.uint64(2 * x + 1)] = pairs[np.uint64(x * WIDTH + 1)]
                if width % 2:
                    out[width - 1] = pairs[width // 2 * WIDTH]
