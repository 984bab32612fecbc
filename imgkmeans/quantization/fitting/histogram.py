"""Histograms of colours: a count of every distinct one, or a row for each sampled pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import full_scale, to_depth, to_rgba
from imgkmeans.quantization.appearance import opacities_in
from imgkmeans.quantization.keys import (
    Words,
    empty_table,
    first_slot,
    key_at,
    keys_of,
    rgba_at,
    slot_of,
)
from imgkmeans.runtime import kernel, map_blocks

PATCH = 4  # a pixel is flat if its whole aligned patch, this many pixels across, is one colour
_LEAST_WEIGHT = np.float32(0.25)  # of a pixel on a sharp edge; less would lose thin lines
_COUNT_BLOCK = 1 << 20
_PROBED_ROWS = 16  # one row in so many is counted first, since a photo may begin with a plain sky
_READ_BLOCK = 1 << 14
_PREFETCHED = 256  # pixels that are fetched from memory together


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """Rows of colours with how much each weighs, and how much of that lies in flat areas."""

    colors: np.ndarray  # (n, 4) RGBA at the image's depth
    weights: np.ndarray
    flat: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Histogram"]) -> "Histogram":
        """All rows of several histograms."""
        columns = zip(*((part.colors, part.weights, part.flat) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def kinds(self) -> frozenset[int]:
        """The kinds of opacity that the colours have."""
        return opacities_in(self.colors)

    def take(self, rows: np.ndarray) -> "Histogram":
        """Some of the rows, by their numbers."""
        return Histogram(self.colors.take(rows, axis=0), self.weights[rows], self.flat[rows])

    def reweighted(self, factors: np.ndarray | float) -> "Histogram":
        """The same rows with their weights multiplied."""
        return Histogram(self.colors, self.weights * factors, self.flat * factors)

    def at_depth(self, dtype: np.dtype) -> "Histogram":
        """The same rows with their colours in another dtype."""
        return Histogram(to_depth(self.colors, dtype), self.weights, self.flat)

    def grouped(self) -> "Histogram":
        """One row for each distinct colour, in the order of their keys."""
        keys = keys_of(self.colors)
        order = keys.argsort()
        first = np.ones(len(keys), bool)
        first[1:] = np.diff(keys[order]) != 0
        groups = np.empty(len(keys), np.intp)
        groups[order] = first.cumsum() - 1
        sums = np.bincount(groups, self.weights), np.bincount(groups, self.flat)
        return Histogram(self.colors.take(order[first], axis=0), *sums)


def count_colors(pixels: np.ndarray, importance: np.ndarray | None, most: int) -> Histogram | None:
    """Count the distinct colours of (depth, height, width, channels) pixels, if there are few.

    Gives up, usually within the first rows of a photo, once there are more than `most`. Pixels of
    no importance are passed over.
    """
    depth, height, width, channels = pixels.shape
    if channels == 1 and pixels.dtype.kind == "u" and importance is None:
        histogram = _count_grays(pixels)
        return histogram if len(histogram) <= most else None
    words, strips = Words.of(pixels), -(-height // PATCH)
    if importance is None and depth * height * width > _PROBED_ROWS * most:
        seen = np.zeros(1 << (4 * most).bit_length(), np.uint8)
        if _has_more_colors(words, depth * height, width, most, seen):
            return None
    weights = None if importance is None else importance.reshape(-1)
    too_many = False

    def count_block(block: slice) -> Histogram | None:
        nonlocal too_many
        if too_many:
            return None
        room = min(most, (block.stop - block.start) * PATCH * width) + PATCH * PATCH
        table = empty_table(room)
        scratch = np.empty(len(table), np.uint32), np.empty(room, np.int64), np.empty((room, 2))
        found = _count(
            words, height, width, block.start, block.stop, weights, most, table, *scratch
        )
        if found > most:
            too_many = True
            return None
        return Histogram(read_colors(pixels, scratch[1][:found]).colors, *scratch[2][:found].T)

    block = max(1, _COUNT_BLOCK // (PATCH * width))
    parts = map_blocks(count_block, depth * strips, block)
    if too_many:
        return None
    histogram = Histogram.join([part for part in parts if part is not None]).grouped()
    return histogram if len(histogram) <= most else None


def _count_grays(pixels: np.ndarray) -> Histogram:
    """Grey levels are few enough to have a place each, with no hashing or sorting."""
    words, (height, width) = Words.of(pixels), pixels.shape[1:3]
    rows = pixels.reshape(-1, width)

    def count_block(block: slice) -> np.ndarray:
        sums = np.zeros((2, full_scale(pixels.dtype) + 1), np.uint32)
        _count_gray_levels(words, rows, height, block.start, block.stop, sums)
        return sums

    weights, flat = np.sum(map_blocks(count_block, len(rows), 1 + 4 * _COUNT_BLOCK // width), 0)
    levels = np.flatnonzero(weights)
    colors = to_rgba(levels.astype(pixels.dtype)[:, None])
    return Histogram(colors, weights[levels].astype(float), flat[levels].astype(float))


def read_colors(pixels: np.ndarray, positions: np.ndarray, masking: float = 0.0) -> Histogram:
    """One row for the pixel at each flat position.

    A row weighs 1 / sqrt(1 + (masking * contrast)²), where contrast is the range of the pixel's
    neighbours on a scale of 0..1: errors show less in busy areas.
    """
    words, size = Words.of(pixels), len(positions)
    colors, sums = np.empty((size, 4), words.values.dtype), np.empty((2, size), np.float32)
    image = words, pixels.reshape(-1), pixels.shape[1], pixels.shape[2]
    per_unit = np.float32(masking / full_scale(pixels.dtype))

    def read_block(at: slice) -> None:
        _read(*image, per_unit, positions[at], colors[at], sums[0, at], sums[1, at])

    map_blocks(read_block, size, _READ_BLOCK)
    return Histogram(colors.view(pixels.dtype), *sums)


def first_of_each_opacity(pixels: np.ndarray) -> np.ndarray:
    """The flat positions of the first clear, translucent and opaque pixel, where there is one."""
    words = Words.of(pixels)

    def search_block(block: slice) -> np.ndarray:
        firsts = np.full(3, size)
        _find_opacities(words, block.start, block.stop, firsts)
        return firsts

    size = pixels.size // pixels.shape[-1]
    firsts = np.min(map_blocks(search_block, size, _COUNT_BLOCK), axis=0)
    return firsts[firsts < size]


@kernel
def _has_more_colors(words: Words, rows: int, width: int, most: int, seen: np.ndarray) -> bool:
    """Whether a few rows alone have more than `most` colours. Hash collisions only undercount."""
    found = 0
    for row in range(0, rows, _PROBED_ROWS):
        for position in range(row * width, (row + 1) * width):
            slot = first_slot(seen, key_at(words, position))
            found += 1 - seen[slot]
            seen[slot] = 1
        if found > most:
            return True
    return False


@kernel
def _count(
    words: Words,
    height: int,
    width: int,
    first_strip: int,
    last_strip: int,
    importance: np.ndarray | None,
    most: int,
    table: np.ndarray,
    rows: np.ndarray,
    positions: np.ndarray,
    sums: np.ndarray,
) -> int:
    found, strips = 0, (height + PATCH - 1) // PATCH
    for strip in range(first_strip, last_strip):
        top = strip % strips * PATCH
        down = min(PATCH, height - top)
        for left in range(0, width, PATCH):
            corner, across = (
                (strip // strips * height + top) * width + left,
                min(PATCH, width - left),
            )
            flat = across == down == PATCH and _is_one_color(words, corner, width)
            at_once = flat and importance is None
            for y in range(1 if at_once else down):
                for x in range(1 if at_once else across):
                    position = corner + y * width + x
                    weight = float(PATCH * PATCH) if at_once else 1.0
                    if importance is not None:
                        weight = np.float64(importance[position])
                        if weight == 0:
                            continue
                    key = key_at(words, position)
                    slot = slot_of(table, key)
                    if table[slot] != key:
                        table[slot], rows[slot], positions[found] = key, found, position
                        sums[found, 0] = sums[found, 1] = 0
                        found += 1
                    sums[rows[slot], 0] += weight
                    if flat:
                        sums[rows[slot], 1] += weight
            if found > most:
                return found
    return found


@kernel
def _count_gray_levels(
    words: Words, rows: np.ndarray, height: int, first: int, last: int, sums: np.ndarray
) -> None:
    width = rows.shape[1]
    for row in range(first, last):
        for x in range(width):
            sums[0, rows[row, x]] += 1
        if row % height % PATCH == 0 and row % height + PATCH <= height:
            for x in range(0, width - PATCH + 1, PATCH):
                if _is_one_color(words, row * width + x, width):
                    sums[1, rows[row, x]] += PATCH * PATCH


@kernel
def _is_one_color(words: Words, corner: int, width: int) -> bool:
    key = key_at(words, corner)
    differences = key ^ key_at(words, corner + (PATCH - 1) * (width + 1))
    if differences:
        return False
    for y in range(PATCH):
        for x in range(PATCH):
            differences |= key ^ key_at(words, corner + y * width + x)
    return differences == 0


@kernel
def _read(
    words: Words,
    values: np.ndarray,
    height: int,
    width: int,
    masking: np.float32,
    positions: np.ndarray,
    colors: np.ndarray,
    weights: np.ndarray,
    flat: np.ndarray,
) -> None:
    per_pixel, green = 1 / width, 1 if words.channels >= 3 else 0
    for start in range(0, len(positions), _PREFETCHED):
        rows = range(np.uint64(start), np.uint64(min(start + _PREFETCHED, len(positions))))
        for row in rows:  # a short loop, so that many cache misses overlap
            weights[row] = values[np.uint64(positions[row] * words.channels + green)]
        for row in rows:
            position = positions[row]
            color = rgba_at(words, position)
            colors[row, 0], colors[row, 1], colors[row, 2], colors[row, 3] = color
            # Neighbours within the pixel's own patch, which any tile that has the pixel has too.
            x = position - int((position + 0.5) * per_pixel) * width
            first = position - x % PATCH
            last = min(first + PATCH, position - x + width) - 1
            key = key_at(words, position)
            flat[row] = (key == key_at(words, first)) & (key == key_at(words, last))
            own = weights[row]
            left = np.float32(values[np.uint64(first * words.channels + green)])
            right = np.float32(values[np.uint64(last * words.channels + green)])
            weights[row] = (max(own, left, right) - min(own, left, right)) * masking
        for row in rows:
            if flat[row]:
                y, x = positions[row] // width % height, positions[row] % width
                whole = y - y % PATCH + PATCH <= height and x - x % PATCH + PATCH <= width
                corner = positions[row] - y % PATCH * width - x % PATCH
                flat[row] = whole and _is_one_color(words, corner, width)
    for row in range(len(weights)):
        weights[row] = max(
            np.float32(1) / np.sqrt(np.float32(1) + weights[row] ** 2), _LEAST_WEIGHT
        )


@kernel
def _find_opacities(words: Words, start: int, stop: int, firsts: np.ndarray) -> None:
    clear, translucent, opaque = firsts[0], firsts[1], firsts[2]
    for position in range(start, stop):
        alpha = rgba_at(words, position)[3]
        is_clear, is_opaque = alpha == 0, alpha == np.uint64(words.opaque)
        clear = min(clear, position if is_clear else firsts[0])
        translucent = min(translucent, firsts[1] if is_clear | is_opaque else position)
        opaque = min(opaque, position if is_opaque else firsts[2])
    firsts[0], firsts[1], firsts[2] = clear, translucent, opaque
