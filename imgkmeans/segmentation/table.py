"""Each label's size, place and mean value, under scikit-image's column names."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.runtime import Fixed, kernel, map_blocks
from imgkmeans.segmentation.units import Scale

Table = dict[str, NDArray]

BLOCK_PIXELS = 1 << 20
BLOCK_PIXELS_PER_LABEL = 256  # each block has totals of its own, which must stay small beside it
_FAR = np.iinfo(np.int64).max


class Totals(NamedTuple):
    """Sums over the pixels of each label, a row per label from 0. Tiles' totals merge."""

    pixels: NDArray[np.int64]
    positions: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    values: NDArray[np.float64]
    gaps: NDArray[np.int64]  # values that are missing, in bands that were not classified
    areas: NDArray[np.float64]  # empty unless a pixel's area varies, as it does with latitude

    def merge(self, other: "Totals") -> "Totals":
        """The totals of two parts of an image together."""
        return Totals(
            self.pixels + other.pixels,
            self.positions + other.positions,
            np.minimum(self.starts, other.starts),
            np.maximum(self.stops, other.stops),
            self.values + other.values,
            self.gaps + other.gaps,
            self.areas + other.areas,
        )

    def centroids(self) -> NDArray[np.float64]:
        """The mean positions, from label 1 on; NaN for a label without pixels."""
        with np.errstate(invalid="ignore"):
            return self.positions[1:] / self.pixels[1:, None]

    def means(self) -> NDArray[np.float64]:
        """The mean of the values that each band has, from label 1 on; NaN where it has none."""
        with np.errstate(invalid="ignore"):
            return self.values[1:] / (self.pixels[1:, None] - self.gaps[1:])


def measure(
    source: Source, labels: NDArray[np.int32], count: int, origin: Sequence[int] = (0, 0, 0)
) -> Totals:
    """Add up an image, or a tile that starts at `origin`, by labels from 1 to `count`."""
    values = source.in_srgb().pixels
    gaps = source.gaps() if source.chosen else None
    if gaps is not None:
        values = np.where(gaps, 0, values[..., : source.band_count])
    _, height, width, channels = values.shape
    value_rows = values.reshape(-1, width, channels)
    label_rows = np.ascontiguousarray(labels, np.int32).reshape(-1, width)

    def measure_block(rows: slice) -> Totals:
        totals = Totals(
            np.zeros(count + 1, np.int64),
            np.zeros((count + 1, 3), np.int64),
            np.full((count + 1, 3), _FAR),
            np.zeros((count + 1, 3), np.int64),
            np.zeros((count + 1, source.band_count)),
            np.zeros((count + 1, source.band_count), np.int64),
            np.zeros(0),
        )
        place = rows.start, height, (origin[0], origin[1], origin[2])
        if not _add_rows(label_rows[rows], value_rows[rows], Fixed(channels), *place, totals):
            raise out_of_range(count)
        if gaps is not None:
            for band, missing in enumerate(gaps.reshape(value_rows.shape)[rows].transpose(2, 0, 1)):
                totals.gaps[:, band] = np.bincount(label_rows[rows][missing], minlength=count + 1)
        return totals

    block = 1 + max(BLOCK_PIXELS, BLOCK_PIXELS_PER_LABEL * count) // width
    totals = reduce(Totals.merge, map_blocks(measure_block, len(label_rows), block))
    if (scale := Scale.of(source)).varies:
        planes = label_rows.reshape(-1, height, width)
        return totals._replace(areas=scale.sum_areas(planes, count, origin))
    return totals


def out_of_range(count: int) -> OptionError:
    """The error for labels that the caller has edited beyond their count."""
    return OptionError(f"Labels must lie from 0 to {count}; restore the ones changed.")


def region_table(totals: Totals, source: Source, spacing: Sequence[float] | None = None) -> Table:
    """Columns with a row per label. `source` is the image that was measured, or any tile of it."""
    axes = len(source.layout.shape)
    steps = np.ones(axes) if spacing is None else np.asarray(spacing, float)[-axes:]
    pixels = totals.pixels[1:]
    boxes = np.hstack([totals.starts[1:, -axes:], totals.stops[1:, -axes:]])
    means = totals.means()
    table = {
        "label": np.arange(1, len(pixels) + 1),
        "area": pixels.copy() if spacing is None else pixels * steps.prod(),
        "fraction": pixels / max(1, pixels.sum()),
        **numbered("centroid", totals.centroids()[:, -axes:] * steps),
        **numbered("bbox", boxes * (pixels > 0)[:, None]),
        **numbered("intensity_mean", means),
    }
    if source.kind == "rgb":
        table["color"] = hex_colors(means / source.white)
    return table | _real_columns(totals, Scale.of(source))


def _real_columns(totals: Totals, scale: Scale) -> Table:
    """Areas and centroids in the units that the file states."""
    table, pixels, centroids = {}, totals.pixels[1:], totals.centroids()
    if scale.unit:
        areas = scale.areas(pixels, totals.areas[1:])
        table = {"physical_area": areas, "area_unit": np.full(len(pixels), scale.unit)}
    if scale.place:
        table["map_x"], table["map_y"] = scale.place.to_map(*(centroids[:, :0:-1].T + 0.5))
    elif scale.sides:
        first = 3 - len(scale.sides)
        table |= numbered("physical_centroid", centroids[:, first:] * scale.sides)
    return table


def more_columns(
    source: Source,
    labels: NDArray[np.int32],
    count: int,
    properties: Sequence[str],
    spacing: Sequence[float] | None = None,
) -> Table:
    """Any of scikit-image's region properties, with a row per label and NaN for an absent one."""
    from skimage.measure import regionprops_table

    bands = source.in_srgb().bands
    bands = bands.reshape(labels.shape if source.kind == "gray" else (*labels.shape, -1))
    steps = None if spacing is None else tuple(spacing[-labels.ndim :])
    try:
        found = regionprops_table(labels, bands, ["label", *properties], spacing=steps)
    except (AttributeError, KeyError, NotImplementedError) as error:
        raise OptionError(
            f"Cannot measure {', '.join(properties)} ({error}); name properties that "
            "skimage.measure.regionprops has for an image like this."
        ) from error
    rows = found.pop("label") - 1
    if len(rows) == count:
        return found
    table = {name: np.full(count, np.nan, np.result_type(found[name], float)) for name in found}
    for name, column in found.items():
        table[name][rows] = column
    return table


def numbered(name: str, columns: NDArray) -> Table:
    """An array's columns, as ``name-0``, ``name-1``..., or as ``name`` if there is one."""
    if columns.shape[1] == 1:
        return {name: columns[:, 0]}
    return {f"{name}-{number}": column for number, column in enumerate(columns.T.copy())}


def hex_colors(colors: NDArray) -> NDArray:
    """Colours in 0..1 as text, which is empty for a row that is no colour."""
    is_color = (np.abs(colors - 0.5) <= 0.5 + OVERSHOOT).all(1)
    levels = to_depth(np.where(is_color[:, None], colors, 0), np.uint8)
    text = np.frombuffer(f"#{levels.tobytes().hex('#', 3)}".encode("utf-32-le"), "<U7", len(levels))
    return np.where(is_color, text, "")


@kernel
def _add_rows(
    labels: NDArray,
    values: NDArray,
    channels: int,
    first_row: int,
    height: int,
    origin: tuple[int, int, int],
    totals: Totals,
) -> bool:
    """Add each run of equal labels to the totals; False on meeting a label that has no row."""
    width = labels.shape[1]
    for row in range(len(labels)):
        z = origin[0] + (first_row + row) // height
        y = origin[1] + (first_row + row) % height
        line, flat = labels[row], values[row].flat
        stop = 0
        while stop < width:
            start, label = stop, line[stop]
            while stop < width and line[stop] == label:
                stop += 1
            if not 0 <= label < len(totals.pixels):
                return False
            length = stop - start
            totals.pixels[label] += length
            lows, highs = (z, y, origin[2] + start), (z + 1, y + 1, origin[2] + stop)
            for axis in range(3):
                totals.positions[label, axis] += length * (lows[axis] + highs[axis] - 1) // 2
                totals.starts[label, axis] = min(totals.starts[label, axis], lows[axis])
                totals.stops[label, axis] = max(totals.stops[label, axis], highs[axis])
            for band in range(totals.values.shape[1]):
                run = 0.0
                for x in range(start, stop):
                    run += flat[x * channels + band]
                totals.values[label, band] += run
    return True
