"""How often each value of one band occurs, in bounded memory, for any dtype."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.labels import count_labels
from imgkmeans.imaging.window import mask_rows
from imgkmeans.runtime import map_tasks, thread_count

MOST_EXACT = 1 << 20  # distinct values are kept as they are up to here; more cost memory and time
MOST_ROUNDED = 1 << 17  # beyond that, low bits are dropped until this many values remain
_BLOCK = 1 << 20


class BandHistogram(NamedTuple):
    """Ascending float64 values with their counts. The lowest `dropped` bits are rounded away.

    The result of merging does not depend on how an image was cut, nor on the order of its parts.
    """

    values: NDArray[np.float64]
    counts: NDArray[np.int64]
    dropped: int = 0

    def merge(self, other: "BandHistogram") -> "BandHistogram":
        """The histogram of two sets of pixels together."""
        values = np.concatenate([self.values, other.values])
        order = values.argsort(kind="stable")
        counts = np.concatenate([self.counts, other.counts])[order]
        return _bounded(values[order], counts, max(self.dropped, other.dropped))


def band_histogram(band: NDArray, visible: NDArray | None) -> BandHistogram:
    """Count the visible values of a band."""
    values, shown = np.ascontiguousarray(band).reshape(-1), mask_rows(visible).reshape(-1)
    if values.itemsize <= 2:
        return _count_in_table(values, visible)

    def count_block(start: int) -> BandHistogram:
        block = values[start : start + _BLOCK]
        ordered = np.sort(block[shown[start : start + _BLOCK]] if len(shown) else block)
        ordered = np.add(ordered, 0, dtype=np.float64)  # adding turns -0 into 0
        return _bounded(ordered, None, histogram.dropped)

    histogram = BandHistogram(np.empty(0), np.empty(0, np.int64))
    starts, at_once = range(0, len(values), _BLOCK), min(thread_count(), 4)
    for first in range(0, len(starts), at_once):
        parts = map_tasks(count_block, starts[first : first + at_once])
        histogram = reduce(BandHistogram.merge, [histogram, *parts] if first else parts)
    return histogram


def _count_in_table(values: NDArray, visible: NDArray | None) -> BandHistogram:
    counts = count_labels(values.view(f"u{values.itemsize}"), 1 << 8 * values.itemsize, visible)
    lowest = np.iinfo(values.dtype).min
    counts = np.roll(counts, lowest) if lowest else counts
    present = np.flatnonzero(counts)
    return BandHistogram((present + lowest).astype(float), counts[present])


def _bounded(values: NDArray, counts: NDArray | None, dropped: int) -> BandHistogram:
    """Join equal neighbours among ascending values, dropping further bits if too many differ."""
    if not len(values):
        return BandHistogram(values, np.empty(0, np.int64), dropped)
    bits = values.view(np.uint64)
    changes = bits[1:] ^ bits[:-1]
    differs = changes >= 1 << dropped
    if np.count_nonzero(differs) >= (MOST_ROUNDED if dropped else MOST_EXACT):
        dropped = int(np.partition(changes[differs], -MOST_ROUNDED)[-MOST_ROUNDED]).bit_length()
        differs = changes >= 1 << dropped
    starts = np.flatnonzero(np.concatenate([[True], differs]))
    middles = bits[starts] >> dropped << dropped | (1 << dropped >> 1)
    if counts is None:
        return BandHistogram(middles.view(np.float64), np.diff(starts, append=len(values)), dropped)
    return BandHistogram(middles.view(np.float64), np.add.reduceat(counts, starts), dropped)
