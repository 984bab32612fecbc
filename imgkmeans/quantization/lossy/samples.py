"""Samples of a large image, on which a search finds its settings cheaply."""

import numpy as np

from imgkmeans.imaging.window import Window
from imgkmeans.quantization.prepared import PreparedTile

_SAMPLED_FROM = 3_000_000  # pixels
_SAMPLE_SIDE = 128  # pixels
_SAMPLE_SQUARES = 64  # a palette that was refitted to fewer would not suit the rest
_CLIPS, _CLIP_FRAMES = 4, 4  # an animation's sample is so many runs of so many frames
_CLIPPED_FROM = 10_000_000  # pixels


def mosaic_of(image: PreparedTile) -> PreparedTile | None:
    """A mosaic of squares from a large still, picked evenly from the plainest to the busiest.

    It is as wide as the image, so that deflate's window covers as many rows as it will there.
    """
    side = _SAMPLE_SIDE
    frames, height, width = image.pixels.shape[:3]
    rows, columns = height // side, width // side
    if frames > 1 or rows * columns * side**2 < _SAMPLED_FROM:
        return None

    def squares(values: np.ndarray) -> np.ndarray:
        cropped = values[0, : rows * side, : columns * side]
        return cropped.reshape(rows, side, columns, side, -1).swapaxes(1, 2)

    probes = squares(image.pixels)[:, :, ::8, ::8].astype(np.float32)
    order = np.argsort(np.abs(np.diff(probes, axis=3)).mean(axis=(2, 3, 4)), None, kind="stable")
    across = min(columns, _SAMPLE_SQUARES)
    down = max(round(_SAMPLE_SQUARES / across), 2)
    picks = order[(np.arange(across * down) * 2 + 1) * len(order) // (2 * across * down)]
    picks = np.divmod(np.sort(picks), columns)

    def mosaic(values: np.ndarray) -> np.ndarray:
        picked = squares(values)[picks].reshape(down, across, side, side, -1)
        return picked.swapaxes(1, 2).reshape(1, down * side, across * side, *values.shape[3:])

    pixels = mosaic(image.pixels)
    importance = None if image.importance is None else mosaic(image.importance)
    return image._replace(pixels=pixels, importance=importance, window=Window.of(pixels.shape))


def clips_of(image: PreparedTile) -> PreparedTile | None:
    """A few runs of a long animation's frames. They tell its score, though not its size."""
    frames = len(image.pixels)
    if frames < 3 * _CLIPS * _CLIP_FRAMES or image.pixels[..., 0].size < _CLIPPED_FROM:
        return None
    starts = (2 * np.arange(_CLIPS) + 1) * frames // (2 * _CLIPS)
    picks = np.add.outer(starts, np.arange(_CLIP_FRAMES)).ravel()
    pixels = image.pixels[picks]
    importance = None if image.importance is None else image.importance[picks]
    return image._replace(pixels=pixels, importance=importance, window=Window.of(pixels.shape))
