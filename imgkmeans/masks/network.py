"""A small U-Net that turns a few channels into four maps. `training/` fits its weights.

Ronneberger, Fischer and Brox, "U-Net: convolutional networks for biomedical image segmentation",
2015. This one works at half the resolution and below, and gives the four pixels under each place at
once, which is why it needs only a few thousand multiplications a pixel.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.masks.marks.contrast import Contrast
from imgkmeans.runtime import Fixed, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

MAPS = 4
LEVELS = 4  # halvings after the first, in the networks for pages and cells
LOGIT = 16  # a logit of 1, in the maps' bytes
TILE = 1792  # larger images are taken in squares of this side, which bounds the memory
HALO = 128  # no pixel further away has a say, so tiles with this margin join without a seam

_GROUP = 6  # places that are summed at once: as many as AVX2 has registers for
_SPARE = 2 * _GROUP + 2  # columns of zeros, which a row's last group may run into
_BAND_PLACES = 1 << 12  # a band of this many stays in the cache from one layer to the next


class Layer(NamedTuple):
    """A convolution. Its outputs are padded to whole lanes."""

    weights: NDArray[np.float32]  # (side, side, inputs, outputs)
    biases: NDArray[np.float32]


Network = dict[str, Layer]
# Writes the input's rows from the given one into (rows, columns, channels), from the given column.
Writer = Callable[[int, NDArray[np.float32], int], None]
# Takes a row of places and the outputs from there on. The place (y, x) has them at [y + 1, x + 1],
# as (MAPS, 2, 2) for the pixels under it.
Reader = Callable[[int, NDArray[np.float32]], None]


@cache
def load_network(path: Path) -> Network:
    """Read the layers that the training script wrote."""

    def widened(values: NDArray) -> NDArray[np.float32]:
        out = lanes.aligned((*values.shape[:-1], lanes.padded(values.shape[-1])), np.float32)
        out[..., : values.shape[-1]], out[..., values.shape[-1] :] = values, 0
        return out

    with np.load(path) as arrays:
        names = {key.partition(".")[0] for key in arrays}
        return {
            name: Layer(*(widened(arrays[f"{name}.{part}"]) for part in Layer._fields))
            for name in names
        }


def predict(network: Network, contrast: Contrast) -> NDArray[np.int8]:
    """The maps as (MAPS, height, width), in units of 1 / `LOGIT`; positive means yes."""
    height, width = contrast.plane.shape
    if max(height, width) <= TILE + 2 * HALO:
        return _predict_tile(network, contrast)
    maps = np.empty((MAPS, height, width), np.int8)
    for top, left in product(range(0, height, TILE), range(0, width, TILE)):
        above, before = min(top, HALO), min(left, HALO)
        part = contrast.crop(top - above, top + TILE + HALO, left - before, left + TILE + HALO)
        inner = _predict_tile(network, part)[:, above : above + TILE, before : before + TILE]
        maps[:, top : top + TILE, left : left + TILE] = inner
    return maps


def run(network: Network, shape: tuple[int, ...], write: Writer, read: Reader) -> None:
    """Pass an image through a network. Its input and output come and go in bands of rows."""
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
        decoded = _band(network["decode0"], values.padded[first:], rows, width, rectify=True)
        read(first, _band(network["head"], decoded, rows, width, rectify=False))

    values.map_bands(finish)


def _predict_tile(network: Network, contrast: Contrast) -> NDArray[np.int8]:
    maps = np.empty((MAPS, *contrast.plane.shape), np.int8)

    def read(first: int, logits: NDArray[np.float32]) -> None:
        _spread(logits, first, np.empty(logits[0].size, np.int8), maps)

    run(network, contrast.plane.shape, contrast.write_channels, read)
    return maps


class _Activations(NamedTuple):
    """(height, width, channels) in a margin of zeros, which begins one place above and left."""

    padded: NDArray[np.float32]
    height: int
    width: int

    @classmethod
    def empty(cls, height: int, width: int, channels: int) -> "_Activations":
        padded = lanes.aligned((height + 2, width + _SPARE, channels), np.float32)
        padded[0] = padded[-1] = 0
        return cls(padded, height, width)

    def map_bands(self, function: Callable[[int, int], object]) -> None:
        rows = max(1, _BAND_PLACES // self.width)
        map_blocks(lambda band: function(band.start, band.stop), self.height, rows)


def _first_layer(layer: Layer, shape: tuple[int, ...], write: Writer) -> _Activations:
    (height, width), channels = shape, layer.weights.shape[2]
    out = _Activations.empty(-(-height // 2), -(-width // 2), len(layer.biases))

    def fill(first: int, end: int) -> None:
        inputs = np.zeros((2 * (end - first) + 2, width + _SPARE, channels), np.float32)
        write(2 * first - 1, inputs, 1)
        _convolve(layer, inputs, 2, True, out.width, out.padded[first + 1 : end + 1])

    out.map_bands(fill)
    return out


def _apply(layer: Layer, values: _Activations, stride: int = 1) -> _Activations:
    height, width = -(-values.height // stride), -(-values.width // stride)
    out = _Activations.empty(height, width, len(layer.biases))

    def fill(first: int, end: int) -> None:
        rows = values.padded[stride * first :]
        _convolve(layer, rows, stride, True, width, out.padded[first + 1 : end + 1])

    out.map_bands(fill)
    return out


def _add_enlarged(layer: Layer, coarse: _Activations, fine: _Activations) -> _Activations:
    """Add a layer's outputs, at twice their size, to `fine`."""

    def add(first: int, end: int) -> None:
        sums = _band(layer, coarse.padded[first:], end - first, coarse.width, rectify=False)
        _add_doubled(sums, fine.width, fine.padded[1:-1][2 * first : 2 * end])

    coarse.map_bands(add)
    return fine


def _band(layer: Layer, rows: NDArray, height: int, width: int, rectify: bool) -> NDArray:
    """Some rows of a layer's outputs, after one row that stands for the margin."""
    out = lanes.aligned((height + 1, width + _SPARE, len(layer.biases)), np.float32)
    _convolve(layer, rows, 1, rectify, width, out[1:])
    return out


def _convolve(
    layer: Layer, rows: NDArray, stride: int, rectify: bool, width: int, out: NDArray
) -> None:
    """Fill `out` from padded rows. Windows of 3 or 4 begin in the margin, smaller ones after it."""
    pitch, channels = rows[0].size, rows.shape[2]
    values = rows.reshape(-1)[(pitch + channels) * (len(layer.weights) < 3) :]
    floor = np.float32(0 if rectify else -np.inf)
    _sum_windows(layer, values, pitch, stride, Fixed(stride * channels), floor, width, out)


@kernel
def _sum_windows(
    layer: Layer,
    values: np.ndarray,
    pitch: int,
    stride: int,
    step: int,
    floor: np.float32,
    width: int,
    out: np.ndarray,
) -> None:
    """Sum sixteen outputs at each of six places, whose windows lie `step` numbers apart."""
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
def _add_doubled(band: np.ndarray, width: int, out: np.ndarray) -> None:
    """Add each place of a band to the four that lie under it."""
    channels = out.shape[2]
    for y in range(len(out)):
        for x in range(width):
            source = ((y // 2 + 1) * band.shape[1] + x // 2 + 1) * channels
            place = (y * out.shape[1] + x + 1) * channels
            for at in range(0, channels, WIDTH):
                sums = lanes.load(out, place + at) + lanes.load(band, source + at)
                lanes.store(out, place + at, sums)


@kernel
def _spread(band: np.ndarray, first: int, line: np.ndarray, maps: np.ndarray) -> None:
    """Round the logits of a band's places, and lay each place's out as four pixels of each map."""
    _, height, width = maps.shape
    for y in range(len(band) - 1):
        for at in range(0, len(line), WIDTH):
            scaled = lanes.load(band, (y + 1) * len(line) + at) * LOGIT + 128.5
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
