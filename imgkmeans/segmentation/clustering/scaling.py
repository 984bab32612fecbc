"""Scaling a summary's features, so that a fit does not depend on the image's range or size.

Colour gets a total variance of 1, and position and texture are weighed against that.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import Points, from_columns
from imgkmeans.features.encoding import Coloring, Encoding
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.runtime import kernel
from imgkmeans.segmentation.clustering.summary import Pixels, Summary
from imgkmeans.segmentation.options import SegmentSettings

# The weight of chroma against luma for space="auto". More follows materials rather than shading,
# until black and white end up in one class.
CHROMA_WEIGHT = 4.0
NOISY_WEIGHT = 0.5  # the same for chroma that is all noise; at 0, one-pixel patterns would be lost
_CLEAN_SHARE = 0.5  # of a band's variance; with less signal than this, its weight fades
_FAINTEST_BAND = 0.01  # the least weight that a noisy band fades to
TEXTURE_GAIN = 2.0  # so that at texture=1 a change of texture outweighs its own light and dark
_NOISE_SAMPLE = 2048


class ScaledSample(NamedTuple):
    """An encoding, and a summary's points under it, whose weights count pixels."""

    encoding: Encoding
    points: Points
    pixels: Pixels  # those of the points, unless the points are one band's histogram

    def neighbors(self, chosen: NDArray) -> NDArray[np.float32]:
        """The colours, (bands, n), of the pixels beside some of the points."""
        return self.encoding.coloring.encode(self.pixels.pairs[chosen, 1])


def scaled_features(summary: Summary, settings: SegmentSettings, keep_origin: bool) -> ScaledSample:
    """Choose the encoding, and apply it to the summary."""
    (pixels, weights), histogram = summary.weighted_pixels(), summary.histogram
    if histogram is not None:
        coloring = _linear_coloring(histogram.values[None], histogram.counts, False, keep_origin)
        points = from_columns(coloring.encode(histogram.values[:, None]), histogram.counts)
        return ScaledSample(Encoding(coloring), points, pixels)
    if summary.is_color and settings.space != "rgb":
        coloring, columns = _perceptual_coloring(pixels.pairs, settings.space, keep_origin)
    else:
        standardize = not summary.is_color and not keep_origin
        coloring = _linear_coloring(pixels.pairs[:, 0].T, None, standardize, keep_origin)
        if standardize:
            coloring = _with_noise_downweighted(coloring, pixels.pairs)
        columns = coloring.encode(pixels.pairs[:, 0])
    position_weight = texture_weight = 0.0
    if settings.spatial:
        if (columns != columns[:, :1]).any():  # position alone must not cut up a constant image
            position_weight = settings.spatial
        columns = np.concatenate([columns, pixels.places.T * position_weight], dtype=np.float32)
    spread = settings.texture and math.hypot(*(_mean_and_deviation(c)[1] for c in pixels.texture.T))
    if spread:
        texture_weight = TEXTURE_GAIN * settings.texture / spread
        columns = np.concatenate([columns, pixels.texture.T * texture_weight], dtype=np.float32)
    encoding = Encoding(coloring, pixels.places.shape[1], position_weight, texture_weight)
    return ScaledSample(encoding, from_columns(columns, weights), pixels)


def _linear_coloring(
    bands: NDArray, counts: NDArray | None, standardize: bool, keep_origin: bool
) -> Coloring:
    """Centre bands (bands, n) and scale them by one factor, or so that each weighs alike."""
    means, deviations = np.array([_mean_and_deviation(band, counts) for band in bands]).T
    if standardize:
        spreads = deviations * np.count_nonzero(deviations) ** 0.5
    else:
        spreads = np.full(len(bands), math.hypot(*deviations))
    offsets = np.zeros(len(bands)) if keep_origin else means
    return Coloring(offsets, np.divide(1, spreads, np.zeros(len(bands)), where=spreads > 0))


def _with_noise_downweighted(coloring: Coloring, pairs: NDArray) -> Coloring:
    """Weigh down the standardised bands that are mostly noise.

    Otherwise k-means gains more by halving such a band than by separating two of many clear classes
    in another. A band fades at most until its noise is as faint as that of the cleanest band.
    """
    varying = coloring.scales > 0
    if varying.sum() < 2:
        return coloring
    some = spread_sample(pairs, _NOISE_SAMPLE)
    steps = coloring.encode(some[:, 0]) - coloring.encode(some[:, 1])
    # The noise's standard deviation, as a share of the band's. It is estimated from the mean
    # absolute step between neighbours, which edges hardly raise.
    noise = abs(steps[varying]).mean(1, float) * (math.pi * varying.sum()) ** 0.5 / 2
    noise = noise.clip(1e-9, 1)
    weights = np.minimum((1 - noise**2) / _CLEAN_SHARE, 1) ** 2
    weights = np.maximum(weights, np.maximum(noise.min() / noise, _FAINTEST_BAND))
    scales = coloring.scales.copy()
    scales[varying] *= weights / np.sqrt(np.mean(weights**2))
    return replace(coloring, scales=scales)


def _perceptual_coloring(pairs: NDArray, space: str, keep_origin: bool) -> tuple[Coloring, NDArray]:
    """Stretch the values from black to white, convert them, and weigh the space's axes."""
    black, white = 0.0 if keep_origin else float(pairs.min()), float(pairs.max())
    offsets, scales = np.array([black] * 3), np.array([1 / ((white - black) or 1)] * 3)
    curve = "ycbcr" if space == "auto" else space
    both = Coloring(offsets, scales, curve).encode(pairs.reshape(-1, 3))
    colors, weights = np.empty((3, len(pairs)), np.float32), np.empty(3)
    _weigh_axes(np.ascontiguousarray(both), space == "auto" and not keep_origin, weights, colors)
    return Coloring(offsets, scales, curve, tuple(weights.tolist())), colors


@kernel
def _weigh_axes(both: NDArray, favor_chroma: bool, weights: NDArray, colors: NDArray) -> None:
    """Find weights that give a total variance of 1, and write the colours times those.

    In `both`, each colour's column is followed by its neighbour's.
    """
    count, total = colors.shape[1], 0.0
    for axis in range(3):
        line, sums, squares, steps = both[axis], 0.0, 0.0, 0.0
        for at in range(count):
            offset, step = np.float64(line[2 * at] - line[0]), line[2 * at] - line[2 * at + 1]
            sums, squares, steps = sums + offset, squares + offset**2, steps + step**2
        variance = max(squares / count - (sums / count) ** 2, 0.0)
        weights[axis] = 1.0
        if favor_chroma and axis > 0:
            noise_share = min(steps / count / 2 / max(variance, 1e-30), 1.0)
            weights[axis] = max(CHROMA_WEIGHT * (1 - noise_share) ** 2, NOISY_WEIGHT)
        total += variance * weights[axis] ** 2
    for axis in range(3):
        weights[axis] /= np.sqrt(total) if total else 1.0
        weight = np.float32(weights[axis])
        for at in range(count):
            colors[axis, at] = both[axis, 2 * at] * weight


def _mean_and_deviation(values: NDArray, counts: NDArray | None = None) -> tuple[float, float]:
    """Worked out on a range of 0 to 1, so that no offset costs digits and no square overflows."""
    values = values.astype(float)
    low, width = values.min(), np.ptp(values)
    unit = (values - low) / (width or 1)
    mean = np.average(unit, weights=counts)
    return low + mean * width, width * np.sqrt(np.average((unit - mean) ** 2, weights=counts))
