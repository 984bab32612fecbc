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
from imgkmeans.imaging.sampling import spread_positions
from imgkmeans.segmentation.clustering.summary import Sample, Summary
from imgkmeans.segmentation.options import SegmentOptions

# For space="auto": more follows materials rather than shading, until it loses black from white.
CHROMA_WEIGHT = 4.0
NOISY_WEIGHT = 0.5  # the weight of chroma that is all noise; 0 loses one-pixel patterns
_CLEAN_SHARE = 0.5  # of a band's variance; with less signal than this, its weight fades
_FAINTEST_BAND = 0.01
TEXTURE_GAIN = 2.0  # so that at texture=1 a change of texture outweighs its own light and dark
_NOISE_SAMPLE = 2048


class Features(NamedTuple):
    """An encoding, and a summary's points under it, whose weights count pixels."""

    encoding: Encoding
    points: Points
    sample: Sample  # the points' pixels, unless the points are one band's histogram

    def neighbors(self, chosen: NDArray) -> NDArray[np.float32]:
        """The colours, (bands, n), of the pixels beside some of the sample's."""
        return self.encoding.coloring.encode(self.sample.neighbors[chosen])


def scaled_features(summary: Summary, options: SegmentOptions, keep_origin: bool) -> Features:
    """Choose the encoding, and apply it to the summary."""
    (sample, weights), histogram = summary.weighted_sample(), summary.histogram
    if histogram is not None:
        coloring = _linear_coloring(histogram.values[None], histogram.counts, False, keep_origin)
        points = from_columns(coloring.encode(histogram.values[:, None]), histogram.counts)
        return Features(Encoding(coloring), points, sample)
    if summary.is_color and options.space != "rgb":
        coloring, colors = _perceptual_coloring(sample, options.space, keep_origin)
    else:
        standardize = not summary.is_color and not keep_origin
        coloring = _linear_coloring(sample.values.T, None, standardize, keep_origin)
        if standardize:
            coloring = _with_noise_downweighted(coloring, sample)
        colors = coloring.encode(sample.values)
    varies = (colors != colors[:, :1]).any()  # else position alone would cut up a constant image
    texture_spread = math.hypot(*(_mean_and_deviation(column)[1] for column in sample.texture.T))
    encoding = Encoding(
        coloring,
        axes=sample.places.shape[1],
        position_weight=options.spatial * float(varies),
        texture_weight=TEXTURE_GAIN * options.texture / texture_spread if texture_spread else 0.0,
    )
    parts = [colors, sample.places.T * encoding.position_weight]
    if encoding.texture_weight:
        parts.append(sample.texture.T * encoding.texture_weight)
    points = from_columns(np.concatenate(parts, dtype=np.float32), weights)
    return Features(encoding, points, sample)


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


def _with_noise_downweighted(coloring: Coloring, sample: Sample) -> Coloring:
    """Weigh down standardised bands that are mostly noise, at most until the cleanest has as much.

    Otherwise halving such a band gains more than parting two of many clear classes in another.
    """
    varying = coloring.scales > 0
    if varying.sum() < 2:
        return coloring
    some = spread_positions(len(sample.values), _NOISE_SAMPLE)
    steps = coloring.encode(sample.values[some]) - coloring.encode(sample.neighbors[some])
    # A normal deviation, as a share of the band's, from the mean step, which edges hardly raise.
    noise = abs(steps[varying]).mean(1, float) * (math.pi * varying.sum()) ** 0.5 / 2
    noise = noise.clip(1e-9, 1)
    weights = np.minimum((1 - noise**2) / _CLEAN_SHARE, 1) ** 2
    weights = np.maximum(weights, np.maximum(noise.min() / noise, _FAINTEST_BAND))
    scales = coloring.scales.copy()
    scales[varying] *= weights / np.sqrt(np.mean(weights**2))
    return replace(coloring, scales=scales)


def _perceptual_coloring(sample: Sample, space: str, keep_origin: bool) -> tuple[Coloring, NDArray]:
    """Stretch the values from black to white, convert them, and weigh the space's axes."""
    black, white = 0.0 if keep_origin else float(sample.values.min()), float(sample.values.max())
    curve = "ycbcr" if space == "auto" else space
    coloring = Coloring(np.full(3, black), np.full(3, 1 / ((white - black) or 1)), curve)
    colors = coloring.encode(sample.values)
    variances, weights = colors.var(1).astype(float), np.ones(3)
    if space == "auto" and not keep_origin:
        some = spread_positions(len(sample.values), _NOISE_SAMPLE)
        steps = colors[1:, some] - coloring.encode(sample.neighbors[some])[1:]
        noise_share = np.square(steps).mean(1) / 2 / np.maximum(variances[1:], 1e-30)
        weights[1:] = np.maximum(CHROMA_WEIGHT * (1 - noise_share.clip(0, 1)) ** 2, NOISY_WEIGHT)
    weights /= np.sqrt(variances @ weights**2) or 1
    colors *= weights.astype(np.float32)[:, None]
    return replace(coloring, weights=tuple(weights.tolist())), colors


def _mean_and_deviation(values: NDArray, counts: NDArray | None = None) -> tuple[float, float]:
    """Worked out on a range of 0 to 1, so that no offset costs digits and no square overflows."""
    values = values.astype(float)
    low, width = values.min(), np.ptp(values)
    unit = (values - low) / (width or 1)
    mean = np.average(unit, weights=counts)
    return low + mean * width, width * np.sqrt(np.average((unit - mean) ** 2, weights=counts))
