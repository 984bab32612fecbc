"""The frames that a search is to match, and the scoring of an attempt at them."""

from typing import NamedTuple

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.prepared import PreparedTile
from imgkmeans.quantization.scoring.ssimulacra import TILE, Reference
from imgkmeans.quantization.scoring.visibility import (
    PLANES,
    Visibility,
    points_lost,
    visible_errors,
)
from imgkmeans.runtime import map_tasks

_SMOOTHNESS_POWER = 16  # of visibility: grain of two levels halves a tile's smoothness
_MOST_PREPARED = 30_000_000  # pixels: a longer animation is prepared anew for each score


class Losses(NamedTuple):
    """The points below 100 that an attempt loses, with the frames along the first axis."""

    ssimulacra2: np.ndarray  # of each frame without its blank tiles
    visible: np.ndarray  # the visible error of each frame
    tiles: np.ndarray  # the visible error of each tile

    @property
    def frames(self) -> np.ndarray:
        """What each frame loses by the stricter measure."""
        return np.maximum(self.ssimulacra2, self.visible)


class Original:
    """Frames to be matched, prepared for scoring any number of attempts.

    Parameters
    ----------
    image : PreparedTile
        Pixels of importance 0 are not scored.
    exact : ndarray of shape (n, 4)
        Colours whose pixels keep their nearest entry, as clear pixels do.

    Attributes
    ----------
    shown : ndarray of shape (frames, height, width, channels)
        The pixels in sRGB.
    visibilities : tuple of Visibility
    channels : int
        4 if any pixel is not opaque, and otherwise 3.
    """

    def __init__(self, image: PreparedTile, exact: np.ndarray) -> None:
        self.pixels, self.importance, self.exact = image.pixels, image.importance, exact
        self.show, self.shown = image.show, image.show(image.pixels)
        is_short = len(self.pixels) == 1 or self.pixels[..., 0].size <= _MOST_PREPARED

        def prepare(frame: int) -> tuple[Reference | None, Visibility, bool]:
            reference = Reference(self.shown[frame], PLANES)
            visibility = Visibility.of(reference, np.float32 if is_short else np.float16)
            return reference if is_short else None, visibility, reference.has_transparency

        # Recordings often stand still. A frame that repeats shares the work on the one before.
        self._repeats = [False, *map(np.array_equal, self.pixels[1:], self.pixels[:-1])]
        prepared = map_tasks(prepare, np.flatnonzero(np.logical_not(self._repeats)).tolist())
        by_frame = (prepared[at] for at in np.cumsum(np.logical_not(self._repeats)) - 1)
        self._references, self.visibilities, transparent = zip(*by_frame, strict=True)
        self.channels = 3 + any(transparent)

    @cached_property
    def smoothness(self) -> np.ndarray:
        """For each tile, 1 if it is a plain gradient, falling to 0 as soon as it has any detail."""
        height, width = self.pixels.shape[1:3]
        tops, lefts = np.arange(0, height, TILE), np.arange(0, width, TILE)
        least = [
            np.minimum.reduceat(np.minimum.reduceat(each[:height, :width], tops), lefts, axis=1)
            for each, *_ in self.visibilities
        ]
        return np.stack(least, dtype=np.float32) ** _SMOOTHNESS_POWER

    def losses(self, indices: np.ndarray, entries: np.ndarray) -> Losses:
        """Score an attempt. With transparency, each loss is that on the worse ground."""
        colors = self.show(entries)
        is_new = [
            not repeats
            or self.importance is not None
            or not np.array_equal(*indices[at - 1 : at + 1])
            for at, repeats in enumerate(self._repeats)
        ]
        found = map_tasks(
            lambda frame: self._frame_losses(frame, paint(colors, indices[frame])),
            np.flatnonzero(is_new).tolist(),
        )
        by_frame = (found[at] for at in np.cumsum(is_new) - 1)
        return Losses(*map(np.array, zip(*by_frame, strict=True)))

    def _frame_losses(self, frame: int, picture: np.ndarray) -> tuple[np.ndarray, ...]:
        reference = self._references[frame] or Reference(self.shown[frame], PLANES)
        counted = None if self.importance is None else self.importance[frame] > 0
        by_ground = []
        for comparison in reference.compare(picture, counted):
            errors = visible_errors(comparison, self.visibilities[frame], reference.width)
            share = max(int(np.count_nonzero(errors)), 1) / errors.size  # blank tiles do not count
            whole = points_lost(errors.sum(), share * reference.width * reference.height)
            by_ground.append((100 - comparison.score(share), whole, points_lost(errors, TILE**2)))
        return tuple(np.max(losses, axis=0) for losses in zip(*by_ground, strict=True))
