"""Scaling the features so that a fit does not depend on the image's numeric range or size.

Colour gets a total variance of 1, and position and texture are weighed against that.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.coloring import Coloring
from imgkmeans.features.encoding import Encoding
from imgkmeans.tasks.classes.settings import Settings
from imgkmeans.tasks.classes.summary import Sample, Summary

# For space="auto": more follows materials rather than shading, until it loses black from white.
CHROMA_WEIGHT = 4.0
NOISY_WEIGHT = 0.5  # what that fades to for chroma that is all noise; 0 loses one-pixel patterns
TEXTURE_GAIN = 2.0  # so that at texture=1 a change of grain outweighs the grain's light and dark
_NOISE_SAMPLE = 4096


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
        bands = np.array(sample.values.T, float, order="C")
        coloring = _linear(bands, None, not summary.is_color and not keep_origin, keep_origin)
        colors = coloring.encode(sample.values)
    varies = (colors != colors[:, :1]).any()  # else position alone would cut up a constant image
    grain = _spread(np.ascontiguousarray(sample.texture.T)) if settings.texture else 0.0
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
    lows = bands.min(1)
    ranges = bands.max(1) - lows
    unit = (bands - lows[:, None]) / np.where(ranges > 0, ranges, 1)[:, None]  # squares stay finite
    means = np.average(unit, 1, counts)
    deviations = ranges * np.sqrt(np.average((unit - means[:, None]) ** 2, 1, counts))
    if each_alike:
        spreads = deviations * np.count_nonzero(deviations) ** 0.5
    else:
        spreads = np.full(len(bands), np.hypot.reduce(deviations))
    offsets = np.zeros(len(bands)) if keep_origin else lows + means * ranges
    return Coloring(offsets, np.divide(1, spreads, np.zeros(len(bands)), where=spreads > 0))


def _perceptual(sample: Sample, space: str, keep_origin: bool) -> tuple[Coloring, NDArray]:
    """Stretch the values from black to white, convert them, and weigh the space's axes."""
    black, white = 0.0 if keep_origin else float(sample.values.min()), float(sample.values.max())
    curve = "ycbcr" if space == "auto" else space
    coloring = Coloring(np.full(3, black), np.full(3, 1 / ((white - black) or 1)), curve)
    colors = coloring.encode(sample.values)
    variances, weights = colors.var(1, dtype=float), np.ones(3)
    if space == "auto" and not keep_origin:
        some = slice(None, None, 1 + len(sample.values) // _NOISE_SAMPLE)
        steps = colors[1:, some] - coloring.encode(sample.partners[some])[1:]
        noise_share = np.square(steps).mean(1) / 2 / np.maximum(variances[1:], 1e-30)
        weights[1:] = np.maximum(CHROMA_WEIGHT * (1 - noise_share.clip(0, 1)) ** 2, NOISY_WEIGHT)
    weights /= np.sqrt(variances @ weights**2) or 1
    colors *= weights.astype(np.float32)[:, None]
    return replace(coloring, weights=tuple(weights.tolist())), colors


def _spread(columns: NDArray) -> float:
    """The root of the rows' total variance."""
    unit = columns.max() or 1
    return float(unit * np.sqrt((columns / unit).var(1).sum()))
