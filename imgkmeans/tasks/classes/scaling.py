"""Scaling the features so that a fit does not depend on the image's numeric range or size.

Colour gets a total variance of 1, and position and texture are weighed against that.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.segmenting.coloring import Coloring
from imgkmeans.features.segmenting.encoding import Encoding
from imgkmeans.tasks.classes.settings import Settings
from imgkmeans.tasks.classes.summary import Sample, Summary

# For space="auto": more follows materials rather than shading, until it loses black from white.
CHROMA_WEIGHT = 4.0
NOISY_WEIGHT = 0.5  # what that fades to for chroma that is all noise; 0 loses one-pixel patterns
TEXTURE_GAIN = 2.0  # so that at texture=1 a change of grain outweighs the grain's light and dark
_NOISE_SAMPLE = 2048


def scaled_features(
    summary: Summary, settings: Settings, keep_origin: bool
) -> tuple[Encoding, NDArray[np.float32]]:
    """Choose the encoding; return it with the summary's points, as (dimensions, n)."""
    sample, levels = summary.sample, summary.levels
    if levels is not None:
        coloring = _linear(levels.values[None], levels.counts, False, keep_origin)
        return Encoding(coloring), coloring.encode(levels.values[:, None])
    if summary.is_color and settings.space != "rgb":
        coloring, colors = _perceptual(sample, settings.space, keep_origin)
    else:
        each_alike = not summary.is_color and not keep_origin
        coloring = _linear(sample.values.T, None, each_alike, keep_origin)
        colors = coloring.encode(sample.values)
    varies = (colors != colors[:, :1]).any()  # else position alone would cut up a constant image
    grain = math.hypot(*(_mean_and_deviation(column)[1] for column in sample.texture.T))
    encoding = Encoding(
        coloring,
        axes=sample.places.shape[1],
        position_weight=settings.spatial * float(varies),
        texture_weight=TEXTURE_GAIN * settings.texture / grain if grain else 0.0,
    )
    parts = [colors, sample.places.T * encoding.position_weight]
    if encoding.texture_weight:
        parts.append(sample.texture.T * encoding.texture_weight)
    return encoding, np.concatenate(parts, dtype=np.float32)


def _linear(
    bands: NDArray, counts: NDArray | None, each_alike: bool, keep_origin: bool
) -> Coloring:
    """Centre bands (bands, n) and scale them by one factor, or so that each weighs alike."""
    means, deviations = np.array([_mean_and_deviation(band, counts) for band in bands]).T
    if each_alike:
        spreads = deviations * np.count_nonzero(deviations) ** 0.5
    else:
        spreads = np.full(len(bands), math.hypot(*deviations))
    offsets = np.zeros(len(bands)) if keep_origin else means
    return Coloring(offsets, np.divide(1, spreads, np.zeros(len(bands)), where=spreads > 0))


def _perceptual(sample: Sample, space: str, keep_origin: bool) -> tuple[Coloring, NDArray]:
    """Stretch the values from black to white, convert them, and weigh the space's axes."""
    black, white = 0.0 if keep_origin else float(sample.values.min()), float(sample.values.max())
    curve = "ycbcr" if space == "auto" else space
    coloring = Coloring(np.full(3, black), np.full(3, 1 / ((white - black) or 1)), curve)
    colors = coloring.encode(sample.values)
    variances, weights = colors.var(1).astype(float), np.ones(3)
    if space == "auto" and not keep_origin:
        some = slice(None, None, 1 + len(sample.values) // _NOISE_SAMPLE)
        steps = colors[1:, some] - coloring.encode(sample.partners[some])[1:]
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
