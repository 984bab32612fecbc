"""Hints: label images, and strokes that someone painted on a clear or black ground."""

from collections.abc import Iterable
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.blends import project
from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.filters import dilate
from imgkmeans.io.files import file_name, is_file
from imgkmeans.io.maps import MapImage, indices_of, open_map
from imgkmeans.io.source import Layout, Source
from imgkmeans.runtime import inline, kernel, map_blocks

Color = tuple[int, int, int]

MOST_BRUSHES = 255
MOST_NUMBER = 65_535
TOLERANCE = 12  # 8-bit levels by which rounding and colour management may move a brush's colour
_DARKEST = 32  # a darker grey is too dark to paint with on black, so it is a class's number
_FEWEST_PIXELS = 4  # that make a brush, for a stroke that is too thin to have a flat inside
_BLACK = 0.0, 0.0, 0.0
_BLOCK_PIXELS = 1 << 20


class Brush(NamedTuple):
    """The number or colour that marks a class. An indexed or grey picture gives both."""

    number: int | None
    color: Color | None


class Hints(NamedTuple):
    """One image's hints."""

    strokes: NDArray[np.uint8]  # (depth, height, width): each pixel's brush from 1, or 0
    brushes: list[Brush]
    name: str

    def as_classes(self, count: int, colors: list[Color] | None) -> "Hints":
        """These hints, with each brush numbered as one of a model's classes."""
        numbers = [
            nearest_color(brush.color, colors) if colors and brush.color else brush.number or 0
            for brush in self.brushes
        ]
        for number, brush in zip(numbers, self.brushes, strict=True):
            if not 1 <= number <= count:
                mark = brush.number or f"the colour {brush.color}"
                raise InputError(
                    f"{self.name} has {mark}, which is none of the model's classes; "
                    "use the model's own, or fit another."
                )
        return self._replace(brushes=[Brush(number, None) for number in numbers])

    def impose(self, labels: NDArray[np.int32], region: tuple[slice, ...] = ()) -> None:
        """Give a region's hinted pixels their brush's number, unless they are left out."""
        strokes = self.strokes[region].reshape(labels.shape)
        hinted = (strokes > 0) & (labels > 0)
        numbers = np.array([0, *(brush.number for brush in self.brushes)], np.int32)
        labels[hinted] = numbers[strokes[hinted]]


def read_hints(hints: Any, layout: Layout) -> Hints:
    """Read an array or a picture of the image's size."""
    name = file_name(hints) if is_file(hints) else "hints"
    with open_map(hints, name, prod(layout.shape)) as given:
        return hints_in(given, layout, name)


def hints_in(given: NDArray | MapImage, layout: Layout, name: str) -> Hints:
    """The hints in an open map."""
    if not isinstance(given, MapImage):
        strokes, brushes = _from_array(given, layout, name)
    elif given.is_lossy and given.source.metadata.format is not None:
        raise InputError(
            f"{name} is stored with lossy compression, which blurs its colours; save it as PNG."
        )
    else:
        strokes, brushes = _from_picture(given.source, given.indexed, name)
    if strokes.shape not in (layout.shape, (1, *layout.shape)):
        raise InputError(
            f"{name} has shape {strokes.shape[strokes.shape[:1] == (1,) :]} but its image has "
            f"{layout.shape}; paint on a layer of the image's own size."
        )
    for number, brush in enumerate(brushes, 1):
        is_white = nearest_color(brush.color, [(255, 255, 255)])
        if is_white and np.count_nonzero(strokes == number) > strokes.size / 2:
            raise InputError(
                f"{name} is mostly white, which would be a class; paint on a clear or black ground."
            )
    return Hints(strokes.reshape(layout.canonical_shape), brushes, name)


def number_brushes(brushes: Iterable[Brush]) -> tuple[dict[Brush, int], list[Color] | None]:
    """The class of each brush in a set of hints, and the classes' colours if those decide.

    The brushes keep their numbers if all have one, and the images' palettes agree on each number's
    colour. Otherwise the colours are numbered from dark to light.
    """
    brushes = set(brushes)
    pairs = {brush for brush in brushes if brush.color and brush.color != (brush.number,) * 3}
    one_to_one = len(pairs) == len({b.number for b in pairs}) == len({b.color for b in pairs})
    if one_to_one and all(brush.number for brush in brushes):
        return {brush: brush.number or 0 for brush in brushes}, None
    if not all(brush.color for brush in brushes):
        raise InputError("Some hints are numbers and others are colours; give all in one way.")
    colors: list[Color] = []
    for color in sorted({b.color for b in brushes if b.color}, key=lambda rgb: (sum(rgb), rgb)):
        if not nearest_color(color, colors):
            colors.append(color)
    return {brush: nearest_color(brush.color, colors) for brush in brushes}, colors


def nearest_color(color: Color | None, colors: Iterable[Color]) -> int:
    """The number, from 1, of the nearest colour within `TOLERANCE`; 0 if there is none."""
    if color is None:
        return 0
    gaps = [max(abs(a - b) for a, b in zip(color, other, strict=True)) for other in colors]
    return 1 + gaps.index(min(gaps)) if gaps and min(gaps) <= TOLERANCE else 0


def _from_array(values: NDArray, layout: Layout, name: str) -> tuple[NDArray, list[Brush]]:
    if values.shape[:-1] == layout.shape and values.shape[-1] <= 4:
        return _from_picture(Source.from_array(values, -1, layout.bgr), None, name)
    strokes, numbers = _from_numbers(values, name)
    return strokes, [Brush(number, None) for number in numbers]


def _from_numbers(values: NDArray, name: str) -> tuple[NDArray[np.uint8], list[int]]:
    numbers = np.unique(values[values != 0])
    if ((numbers < 0) | (numbers > MOST_NUMBER) | (numbers != numbers.astype(float).round())).any():
        raise InputError(
            f"{name} must hold whole numbers up to {MOST_NUMBER:,}; use 0 for unknown pixels."
        )
    _check_count(len(numbers), name)
    table = np.zeros(MOST_NUMBER + 1, np.uint8)
    table[numbers.astype(int)] = 1 + np.arange(len(numbers))
    return table[values.astype(np.uint16)], numbers.astype(int).tolist()


def _from_picture(source: Source, indexed: Any, name: str) -> tuple[NDArray, list[Brush]]:
    """Read a picture as class numbers if it could be a label image, and otherwise as paint."""
    if source.kind == "bands":
        raise InputError(f"{name} has {source.band_count} bands; give labels, or RGB strokes.")
    bands = np.moveaxis(source.bands, -1, 0)
    levels = reduce(np.maximum, bands) * (True if source.visible is None else source.visible)
    is_gray = all(np.array_equal(band, bands[0]) for band in bands[1:])
    if (indexed or is_gray) and not _is_painted(source, levels):
        if indexed:
            indices = indices_of(indexed)
            if np.array_equal(indices == 0, levels[0] == 0):
                return _from_indices(indices, _rgba(source), name)
            if levels.all():
                raise InputError(
                    f"In {name}, index 0 could mean unknown or a colour; make it black or clear, "
                    "or save the file as RGB."
                )
        if is_gray:
            strokes, numbers = _from_numbers(levels, name)
            can_be_paint = levels.dtype == np.uint8 and levels.max() >= _DARKEST
            return strokes, [Brush(n, (n, n, n) if can_be_paint else None) for n in numbers]
    strokes, colors = _from_paint(_rgba(source), name)
    return strokes, [Brush(None, color) for color in colors]


def _from_indices(indices: NDArray, rgba: NDArray, name: str) -> tuple[NDArray, list[Brush]]:
    strokes, numbers = _from_numbers(indices, name)
    palette = np.zeros((256, 3), np.uint8)
    palette[indices] = rgba[0, ..., :3]
    return strokes, [Brush(number, tuple(palette[number].tolist())) for number in numbers]


def _is_painted(source: Source, levels: NDArray) -> bool:
    """Whether a picture cannot be labels, since it has black paint, soft edges or grain."""
    if source.has_alpha:
        alpha = source.pixels[..., -1]
        if ((alpha > 0) & ((alpha < alpha.max()) | ((levels == 0) & (alpha.min() == 0)))).any():
            return True
    if levels.dtype not in (np.uint8, np.uint16) or levels.max() < source.white * _DARKEST / 255:
        return False
    rim = fading = 0
    for plane in levels:
        beside_ground = (plane > 0) & dilate(plane == 0, 1)
        rim += int(np.count_nonzero(beside_ground))
        fading += int(np.count_nonzero(beside_ground & (dilate(plane, 1) > plane)))
    changes = int(np.count_nonzero(levels[..., 1:] != levels[..., :-1]))
    return fading > rim / 2 or (changes > levels.size / 2 and len(np.unique(levels)) > _DARKEST)


def _rgba(source: Source) -> NDArray[np.uint8]:
    """The stored colours, with alpha. In an opaque picture, black becomes clear."""
    rgba = to_rgba(to_depth(source.srgb(keep_profile=True), np.uint8))
    if not source.has_alpha or rgba[..., 3].min() > 0:
        brightest = np.maximum(np.maximum(rgba[..., 0], rgba[..., 1]), rgba[..., 2])
        rgba[..., 3] = (brightest >= _DARKEST) * np.uint8(255)
    return rgba


def _from_paint(rgba: NDArray[np.uint8], name: str) -> tuple[NDArray[np.uint8], list[Color]]:
    codes, equals = np.empty(rgba.shape[:-1], np.int32), np.empty(rgba.shape[:-1], np.uint8)
    least_alpha = max(int(rgba[..., 3].max()) // 3, 1)  # a layer may be translucent as a whole
    map_blocks(
        lambda rows: _find_strokes(rgba, least_alpha, rows.start, rows.stop, codes, equals),
        prod(rgba.shape[:2]),
        1 + _BLOCK_PIXELS // rgba.shape[2],
    )
    painted, inside = np.count_nonzero(rgba[..., 3] >= least_alpha), codes > 0
    if painted > codes.size / 2 and np.count_nonzero(equals == 9) < painted / 2:
        raise InputError(
            f"{name} looks like a picture rather than strokes; save the painted layer alone."
        )
    # Where edges fade to black, a hairline may show as little as half of its colour.
    faintest = 0.5 if np.count_nonzero(inside) < painted else 1.0
    colors = _brush_colors(codes, equals >= 4, faintest)
    _check_count(len(colors), name)
    seen, strokes = np.unique(codes[inside]), np.zeros(codes.shape, np.uint8)
    strokes[inside] = _brush_of(_unpacked(seen), colors, faintest)[seen.searchsorted(codes[inside])]
    return strokes, colors


def _brush_colors(codes: NDArray, flat: NDArray[np.bool_], faintest: float) -> list[Color]:
    """The colours of flat areas, commonest first, and then of thin strokes away from those."""
    colors: list[Color] = []
    seen, counts = np.unique(codes[flat], return_counts=True)
    for red, green, blue in _unpacked(seen[np.argsort(-counts, kind="stable")]).tolist():
        if len(colors) <= MOST_BRUSHES and not nearest_color((red, green, blue), colors):
            colors.append((red, green, blue))
    beside = np.array([dilate(plane, 4) for plane in flat])  # blends lie along flat areas
    thin, counts = np.unique(codes[(codes > 0) & ~beside], return_counts=True)
    unknown = _brush_of(_unpacked(thin), colors, faintest) == 0
    left, counts = _unpacked(thin[unknown]), counts[unknown]
    while len(left) and len(colors) <= MOST_BRUSHES:
        red, green, blue = left[left.sum(1).argmax()].tolist()
        alike = _brush_of(left, [(red, green, blue)], faintest) > 0
        if counts[alike].sum() >= _FEWEST_PIXELS:
            colors.append((red, green, blue))
        left, counts = left[~alike], counts[~alike]
    return colors


def _brush_of(pixels: NDArray, colors: list[Color], faintest: float) -> NDArray[np.uint8]:
    """Each pixel's brush from 1, if it is that colour or some share of it on black; else 0."""
    found = np.zeros(len(pixels), np.uint8)
    _match_brushes(pixels, np.array(colors[:MOST_BRUSHES], float).reshape(-1, 3), faintest, found)
    return found


def _unpacked(codes: NDArray) -> NDArray:
    return codes[:, None] >> np.array([16, 8, 0]) & 0xFF


def _check_count(count: int, name: str) -> None:
    if count > MOST_BRUSHES:
        raise InputError(
            f"{name} has more than {MOST_BRUSHES} classes; give one number or flat colour to each "
            "class, and save the painted layer alone."
        )


@kernel
def _find_strokes(
    rgba: NDArray, least_alpha: int, first: int, end: int, codes: NDArray, equals: NDArray
) -> None:
    """Pack the colours inside strokes, and count how many of the nine pixels there are equal.

    The soft edges of a stroke get 0. They are the faint pixels, and those that are a blend of
    black with a neighbour.
    """
    _, height, width, _ = rgba.shape
    for row in range(first, end):
        plane, y = divmod(row, height)
        for x in range(width):
            here = rgba[plane, y, x]
            is_inside, count = here[3] >= least_alpha, 0
            for near_y in range(max(y - 1, 0), min(y + 2, height) * is_inside):
                for near_x in range(max(x - 1, 0), min(x + 2, width)):
                    near = rgba[plane, near_y, near_x]
                    if near[3] >= least_alpha:
                        count += _packed(near) == _packed(here)
                        is_inside &= not _is_shade_of(here, near)
            codes[plane, y, x] = _packed(here) * is_inside
            equals[plane, y, x] = count * is_inside


@kernel
def _match_brushes(pixels: NDArray, colors: NDArray, faintest: float, found: NDArray) -> None:
    """Of the brushes that a pixel could be a blend of with black, take the nearest."""
    for row, pixel in enumerate(pixels):
        least = np.inf
        for number, color in enumerate(colors):
            share, error, gap = project(pixel, _BLACK, color, faintest, 1.0)[0], 0.0, 0.0
            for channel in range(3):
                error = max(error, abs(pixel[channel] - share * color[channel]))
                gap = max(gap, abs(pixel[channel] - color[channel]))
            if error <= TOLERANCE and gap < least:
                found[row], least = number + 1, gap


@inline
def _packed(pixel: NDArray) -> int:
    return 1 << 24 | int(pixel[0]) << 16 | int(pixel[1]) << 8 | int(pixel[2])


@inline
def _is_shade_of(pixel: NDArray, other: NDArray) -> bool:
    if max(other[0], other[1], other[2]) <= max(pixel[0], pixel[1], pixel[2]):
        return False
    return project(pixel[:3], _BLACK, other, 0.0, 1.0)[1] <= (TOLERANCE / 4) ** 2
