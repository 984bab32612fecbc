"""The range of an image's numbers, whatever their type and units."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.source import Source

RANGE_SAMPLE = 4096  # pixels: more find the extremes better and take longer


def value_range(source: Source, clipped: float = 0.0) -> tuple[NDArray, NDArray]:
    """Each band's low and high value, as float64, from a sample of the visible pixels.

    The share `clipped` of the sample may lie beyond each end, unless that would leave no range.
    """
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    chosen = _spread(len(rows))
    if source.visible is not None:
        visible = source.visible.reshape(-1)
        chosen = chosen[visible[chosen]]
        if len(chosen) < RANGE_SAMPLE // 8:
            chosen = np.flatnonzero(visible)
            chosen = chosen[_spread(len(chosen))]
    bands = rows.take(chosen, axis=0).T[: source.band_count].astype(float, order="C")
    if not bands.size:
        return np.zeros(len(bands)), np.zeros(len(bands))
    if source.chosen:  # the other bands may have gaps where the pixel is visible
        known = np.isfinite(bands) & (bands != source.nodata)
        bands = np.where(known, bands, bands[source.chosen[0]])
    if skipped := int(clipped * len(chosen)):
        bands.sort()
        if (bands[:, skipped] < bands[:, -1 - skipped]).any():
            return bands[:, skipped], bands[:, -1 - skipped]
    return bands.min(1), bands.max(1)


def _spread(count: int) -> NDArray:
    """Positions in golden-ratio steps, which fall in with no stripe or column."""
    if count <= RANGE_SAMPLE:
        return np.arange(count)
    turns = np.arange(RANGE_SAMPLE) * ((5**0.5 - 1) / 2)
    return ((turns - np.floor(turns)) * count).astype(np.intp)
