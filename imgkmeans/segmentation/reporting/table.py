"""Each label's size, place and mean value, under scikit-image's column names."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.labels import label_sums, run_end, summing_block
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.runtime import kernel, map_blocks
from imgkmeans.segmentation.reporting.units import Calibration

Table = dict[str, NDArray]

_FAR = np.iinfo(np.int64).max


class Extents(NamedTuple):
    """For each label from 0: its count of pixels, the sum of their positions, and their box."""

    pixels: NDArray[np.int64]
    positions: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    def merge(self, other: "Extents") -> "Extents":
        """The extents in two parts of an image together."""
        return Extents(
            self.pixels + other.pixels,
            self.positions + other.positions,
            np.minimum(self.starts, other.starts),
            np.maximum(self.stops, other.stops),
        )

    def centroids(self) -> NDArray[np.float64]:
        """The mean positions, from label 1 on; NaN for a label without pixels."""
        with np.errstate(invalid="ignore"):
            return self.positions[1:] / self.pixels[1:, None]


class Sums(NamedTuple):
    """For each label from 0, the sums of its pixels' values and areas."""

    values: NDArray[np.float64]
    counts: NDArray  # of those values; a band that was not classified may have gaps
    areas: NDArray[np.float64]  # empty unless a pixel's area varies, as it does with latitude

    def means(self) -> NDArray[np.float64]:
        """The mean of the values that each band has, from label 1 on; NaN where it has none."""
        with np.errstate(invalid="ignore"):
            return self.values[1:] / self.counts[1:]


class Totals(NamedTuple):
    """All that a table is made from. The totals of an image's tiles merge into its own."""

    extents: Extents
    sums: Sums

    def merge(self, other: "Totals") -> "Totals":
        """The totals of two parts of an image together."""
        return Totals(self.extents.merge(other.extents), Sums(*map(np.add, self.sums, other.sums)))


def measure(
    source: Source, labels: NDArray[np.int32], count: int, origin: Sequence[int] = (0, 0, 0)
) -> Totals:
    """Add up an image, or a tile that starts at `origin`, by labels from 1 to `count`."""
    _, height, width, _ = source.pixels.shape
    lines = np.ascontiguousarray(labels, np.int32).reshape(-1, width)

    def measure_block(rows: slice) -> Extents:
        positions, starts, stops = (np.full((count + 1, 3), at, np.int64) for at in (0, _FAR, 0))
        extents = Extents(np.zeros(count + 1, np.int64), positions, starts, stops)
        if not _add_runs(lines[rows], rows.start, height, np.array(origin), extents):
            raise out_of_range(count)
        return extents

    blocks = map_blocks(measure_block, len(lines), 1 + summing_block(count) // width)
    extents = reduce(Extents.merge, blocks)
    return Totals(extents, sum_labels(source, lines, extents.pixels, origin))


def sum_labels(
    source: Source, labels: NDArray, pixels: NDArray, origin: Sequence[int] = (0, 0, 0)
) -> Sums:
    """Sum the bands and areas of labels, given how many `pixels` each has."""
    values, counts = source.in_srgb().pixels, pixels[:, None]
    labels, calibration = labels.reshape(values.shape[:-1]), Calibration.of(source)
    if source.chosen:
        gaps = source.gaps()
        values = np.where(gaps, 0, values[..., : source.band_count])
        counts = counts - label_sums(labels, len(pixels), gaps.view(np.uint8))
    areas = (
        calibration.sum_areas(labels, len(pixels) - 1, origin)
        if calibration.varies
        else np.zeros(0)
    )
    return Sums(label_sums(labels, len(pixels), values)[:, : source.band_count], counts, areas)


def out_of_range(count: int) -> OptionError:
    """The error for labels that the caller has edited beyond their count."""
    return OptionError(f"Labels must lie from 0 to {count}; restore the ones changed.")


def region_table(totals: Totals, source: Source, spacing: Sequence[float] | None = None) -> Table:
    """Columns with a row per label. `source` is the image that was measured, or any tile of it."""
    extents, axes = totals.extents, len(source.layout.shape)
    steps, pixels, means = _steps(spacing, axes), extents.pixels[1:], totals.sums.means()
    boxes = np.hstack([extents.starts[1:, -axes:], extents.stops[1:, -axes:]])
    table = {
        "label": np.arange(1, len(pixels) + 1),
        "area": pixels.copy() if spacing is None else pixels * steps.prod(),
        "fraction": pixels / max(1, pixels.sum()),
        **numbered("centroid", extents.centroids()[:, -axes:] * steps),
        **numbered("bbox", boxes * (pixels > 0)[:, None]),
        **band_columns("intensity_mean", means, source),
    }
    if source.kind == "rgb":
        table["color"] = hex_colors(means / source.apparent_white)
    return table | _real_columns(totals, Calibration.of(source))


def _steps(spacing: Sequence[float] | None, axes: int) -> NDArray[np.float64]:
    """A pixel's size along each axis. A model's spacing may have more or fewer axes than that."""
    return np.array((1.0, 1.0, 1.0, *(spacing or ()))[-axes:])


def _real_columns(totals: Totals, calibration: Calibration) -> Table:
    """Areas and centroids in the units that the file states."""
    table, pixels, centroids = {}, totals.extents.pixels[1:], totals.extents.centroids()
    if calibration.unit:
        areas = calibration.areas(pixels, totals.sums.areas[1:])
        table = {"physical_area": areas, "area_unit": np.full(len(pixels), calibration.unit)}
    if calibration.place:
        table["map_x"], table["map_y"] = calibration.place.to_map(*(centroids[:, :0:-1].T + 0.5))
    elif calibration.sides:
        first = 3 - len(calibration.sides)
        table |= numbered("physical_centroid", centroids[:, first:] * calibration.sides)
    return table


def more_columns(
    labels: NDArray, count: int, spacing: Sequence[float] | None, source: Source, properties: list
) -> Table:
    """Any of scikit-image's region properties, with a row per label and NaN for an absent one."""
    bands = source.in_srgb().bands
    bands = bands.reshape(labels.shape if source.kind == "gray" else (*labels.shape, -1))
    steps = None if spacing is None else tuple(_steps(spacing, labels.ndim))
    table = _region_properties(labels, count, bands, properties, steps)
    of_values = value_properties(properties)
    if of_values and source.chosen:  # a band with missing values is measured again without them
        gaps = source.gaps().reshape(*labels.shape, -1) & (labels > 0)[..., None]
        for band in np.flatnonzero(gaps.reshape(labels.size, -1).any(0)):
            known = _region_properties(labels * ~gaps[..., band], count, bands, of_values, steps)
            table |= {name: known[name] for name in known if name.endswith(f"-{band}")}
    return _with_channel_names(table, source)


def value_properties(properties: Sequence[str]) -> list[str]:
    """Those that depend on the pixels' values, and so have a column for each band."""
    return [name for name in properties if "intensity" in name or "weighted" in name]


def _region_properties(
    labels: NDArray, count: int, bands: NDArray, properties: Sequence[str], steps: tuple | None
) -> Table:
    from skimage.measure import regionprops_table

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


def band_columns(name: str, columns: NDArray, source: Source) -> Table:
    """An array with a column for each of an image's bands, as a table."""
    return _with_channel_names(numbered(name, columns), source)


def _with_channel_names(table: Table, source: Source) -> Table:
    """Turn ``intensity_max-1`` into ``intensity_max-GFP``, unless two bands would share a name."""
    stated = (source.metadata.channel_names or ())[: source.band_count]
    names = {str(band): name or str(band) for band, name in enumerate(stated)}
    if not 1 < len(set(names.values())) == source.band_count:
        return table
    renamed = {}
    for column, values in table.items():
        stem, _, band = column.rpartition("-")
        renamed[f"{stem}-{names[band]}" if value_properties([stem]) else column] = values
    return renamed


def hex_colors(colors: NDArray) -> NDArray:
    """Colours in 0..1 as text, which is empty for a row that is no colour."""
    is_color = (np.abs(colors - 0.5) <= 0.5 + OVERSHOOT).all(1)
    levels = to_depth(np.where(is_color[:, None], colors, 0), np.uint8)
    text = np.frombuffer(f"#{levels.tobytes().hex('#', 3)}".encode("utf-32-le"), "<U7", len(levels))
    return np.where(is_color, text, "")


@kernel
def _add_runs(
    labels: NDArray, first_row: int, height: int, origin: NDArray, extents: Extents
) -> bool:
    """Add each run of equal labels to the extents; False on meeting a label that has no row."""
    width = labels.shape[1]
    for row in range(len(labels)):
        z = origin[0] + (first_row + row) // height
        y = origin[1] + (first_row + row) % height
        line, stop = labels[row], 0
        while stop < width:
            start, stop, label = stop, run_end(line, stop), line[stop]
            if not 0 <= label < len(extents.pixels):
                return False
            length = stop - start
            extents.pixels[label] += length
            lows, highs = (z, y, origin[2] + start), (z + 1, y + 1, origin[2] + stop)
            for axis in range(3):
                extents.positions[label, axis] += length * (lows[axis] + highs[axis] - 1) // 2
                extents.starts[label, axis] = min(extents.starts[label, axis], lows[axis])
                extents.stops[label, axis] = max(extents.stops[label, axis], highs[axis])
    return True
