"""The frames that a search is to match: what an error costs in them, and an attempt's losses."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.filters import dilate
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.lossy.changes import Box, Changes
from imgkmeans.quantization.lossy.distortion import EXACT, Strip, coordinates
from imgkmeans.quantization.prepared import PreparedTile
from imgkmeans.quantization.scoring import visibility
from imgkmeans.quantization.scoring.ssimulacra import (
    MACROBLOCK,
    B,
    Comparison,
    Reference,
    Y,
    has_transparency,
)
from imgkmeans.quantization.scoring.visibility import BLUE, HUE, LIGHTNESS, points_lost
from imgkmeans.runtime import map_tasks

_RUN = 16  # frames for a thread at a time: the first is scored whole, the others where they change
_MOST_CACHED = 1 << 22  # pixels in the strips that are kept between passes, at 28 bytes each
_SMOOTHNESS_POWER = 16  # of visibility, so that grain of two levels halves a block's smoothness
_OUTLINE_HUE = 4  # times the weight of hue beside an exact colour, so that text gets no fringe
_SMALL_BLUE_FEEDBACK = 0.35  # in a small picture, the score minds the grain that feedback adds to B
_IMPORTANCE = 0.05, 20.0  # the range within which weights and masks count


class Losses(NamedTuple):
    """The points below 100 that an attempt loses, with the frames along the first axis."""

    ssimulacra2: np.ndarray  # of each frame without its blank macroblocks
    visible: np.ndarray  # the visible error of each frame
    blocks: np.ndarray  # the visible error of each macroblock

    @property
    def frames(self) -> np.ndarray:
        """What each frame loses by the stricter measure."""
        return np.maximum(self.ssimulacra2, self.visible)


class Original:
    """Frames to be matched, prepared for any number of attempts.

    Parameters
    ----------
    image : PreparedTile
        Pixels of importance 0 are not scored.
    exact : ndarray of shape (n, 4)
        Colours whose pixels keep their nearest entry, as clear pixels do.
    is_gif : bool
        Whether frames replace each other as in a GIF, or else as in an APNG.

    Attributes
    ----------
    channels : int
        4 if any pixel is not opaque, and otherwise 3.
    smoothness : ndarray of shape (frames, rows, columns)
        For each macroblock, 1 if it is a plain gradient, falling to 0 as soon as it has any detail.
    """

    def __init__(self, image: PreparedTile, exact: np.ndarray, is_gif: bool = False) -> None:
        self.pixels, self.importance, self.show = image.pixels, image.importance, image.show
        self._shown, self._exact, self.is_gif = image.show(image.pixels), exact, is_gif
        self.channels = 3 + has_transparency(self._shown)
        self._strips: dict[tuple[int, ...], Strip] = {}
        self._cached_pixels = 0
        frames, height, width = self.pixels.shape[:3]
        self._runs = [range(frames)[first : first + _RUN] for first in range(0, frames, _RUN)]
        self._is_changed = _changed_rows(self.pixels)
        if self.importance is not None:
            self._is_changed |= _changed_rows(self.importance > 0)
        self._still = Reference(self._shown[0]) if frames == 1 else None
        blocks = -(-height // MACROBLOCK), -(-width // MACROBLOCK)
        self.smoothness = np.empty((frames, *blocks), np.float32)
        # By frame and row of macroblocks. Frames share the rows in which they are alike.
        self._visibility: list[dict[int, np.ndarray]] = [{} for _ in range(frames)]
        map_tasks(self._measure_visibility, self._runs)

    @cached_property
    def changes(self) -> Changes:
        """What each frame must draw."""
        return Changes.of(self.pixels, self.is_gif)

    def strip(self, frame: int, box: Box) -> Strip:
        """Part of a frame, with the weights of its errors."""
        key = frame, box[0].start, box[0].stop, box[1].start, box[1].stop
        if (strip := self._strips.get(key)) is None:
            strip = self._weighed(frame, box)
            self._cached_pixels += strip.colors[0].size
            if self._cached_pixels <= _MOST_CACHED:
                self._strips[key] = strip
        return strip

    def losses(self, indices: np.ndarray, entries: np.ndarray) -> Losses:
        """Score an attempt. With transparency, each loss is that on the worse ground."""
        colors, is_changed = self.show(entries), self._is_changed | _changed_rows(indices)
        runs = map_tasks(lambda run: [*self._losses(run, indices, colors, is_changed)], self._runs)
        return Losses(*map(np.array, zip(*(frame for run in runs for frame in run), strict=True)))

    def _references(
        self, run: range, is_changed: np.ndarray
    ) -> Iterator[tuple[int, Reference, slice | None]]:
        """Each frame, a reference that is updated to it, and the rows that changed if any did."""
        reference = self._still or Reference(self._shown[run[0]], self.channels == 3)
        yield run[0], reference, slice(0, reference.height)
        for frame in run[1:]:
            rows, tops = None, np.flatnonzero(is_changed[frame]) // MACROBLOCK * MACROBLOCK
            if len(tops):
                rows = slice(int(tops[0]), int(tops[-1]) + MACROBLOCK)
                reference.update(self._shown[frame], rows)
            yield frame, reference, rows

    def _measure_visibility(self, run: range) -> None:
        width, dtype = self.pixels.shape[2], np.float32 if self._still else np.float16
        lefts = np.arange(0, width, MACROBLOCK)
        for frame, reference, rows in self._references(run, self._is_changed):

            def measure(part: slice, frame: int = frame, reference: Reference = reference) -> None:
                planes = visibility.visibility(reference, part)
                for y in range(0, planes.shape[1], MACROBLOCK):
                    row, values = (part.start + y) // MACROBLOCK, planes[:, y : y + MACROBLOCK]
                    self._visibility[frame][row] = values.astype(dtype, copy=False)
                    least = np.minimum.reduceat(values[LIGHTNESS].min(axis=0)[:width], lefts)
                    self.smoothness[frame, row] = least**_SMOOTHNESS_POWER

            if frame != run[0]:
                self._visibility[frame].update(self._visibility[frame - 1])
                self.smoothness[frame] = self.smoothness[frame - 1]
            if rows:
                reference.map_rows(measure, _with_reach(rows))

    def _visible(self, frame: int, rows: slice) -> np.ndarray:
        """The planes of visibility in some rows."""
        numbers = range(rows.start // MACROBLOCK, -(-rows.stop // MACROBLOCK))
        parts = [self._visibility[frame][number] for number in numbers]
        planes = np.concatenate(parts, axis=1, dtype=np.float32)
        return planes[:, rows.start % MACROBLOCK :][:, : rows.stop - rows.start]

    def _losses(
        self, run: range, indices: np.ndarray, colors: np.ndarray, is_changed: np.ndarray
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """The fields of `Losses` for each of some frames."""
        errors = np.empty((2, *self.smoothness.shape[1:]))  # by ground and macroblock
        for frame, reference, rows in self._references(run, is_changed):
            if rows:
                picture = paint(colors, indices[frame])
                if frame == run[0]:
                    is_opaque = not (has_transparency(colors) and has_transparency(picture))
                    comparison = Comparison(reference, is_opaque)
                counted = None if self.importance is None else self.importance[frame] > 0
                comparison.update(picture, counted, rows)
                losses = self._frame_losses(frame, comparison, rows, errors)
            yield losses

    def _frame_losses(
        self, frame: int, comparison: Comparison, rows: slice, errors: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Update the macroblocks' `errors` around some rows, and sum up the frame."""
        reference, by_ground = comparison.reference, []

        def measure(part: slice) -> None:
            planes = self._visible(frame, part)
            for (grey, after), sums in zip(comparison.pyramids.items(), errors, strict=False):
                before = comparison.original(grey)
                visibility.sum_errors(before, after, planes, part.start, reference.width, sums)

        reference.map_rows(measure, _with_reach(rows))
        for grey, sums in zip(comparison.pyramids, errors, strict=False):
            share = max(int(np.count_nonzero(sums)), 1) / sums.size  # blank blocks do not count
            whole = points_lost(sums.sum(), share * reference.width * reference.height)
            loss = 100 - comparison.score(grey, share)
            by_ground.append((loss, whole, points_lost(sums, MACROBLOCK**2)))
        return tuple(np.max(losses, axis=0) for losses in zip(*by_ground, strict=True))

    def _weighed(self, frame: int, box: Box) -> Strip:
        visible = self._visible(frame, box[0])[..., box[1]]
        weights = np.stack([visible[HUE], visible[LIGHTNESS], visible[HUE]])
        pixels = np.ascontiguousarray(self.pixels[frame][box])
        is_exact = np.zeros(pixels.shape[:2], bool)
        if len(self._exact):
            look_up(pixels, self._exact, np.ones(len(self._exact)), is_exact.view(np.uint8))
        if self.channels == 4:
            is_exact |= pixels[..., -1] == 0
        if is_exact.any():
            weights[::2] *= dilate(is_exact, 2) * np.float32(_OUTLINE_HUE - 1) + 1
        if is_small := len(visible) > BLUE:
            weights[B] += visible[BLUE]
        if self.importance is not None:
            weights *= np.clip(self.importance[frame][box], *_IMPORTANCE, dtype=np.float32)
        np.copyto(weights[Y], np.float32(EXACT), where=is_exact)
        colors = coordinates(self._shown[frame][box], self.channels)
        return Strip(colors, weights, _SMALL_BLUE_FEEDBACK if is_small else 1.0)


def _changed_rows(frames: np.ndarray) -> np.ndarray:
    """Whether each row of each frame differs from the frame before."""
    rows = frames.reshape(*frames.shape[:2], -1)
    is_changed = np.ones(rows.shape[:2], bool)
    for frame in range(1, len(rows)):
        is_changed[frame] = (rows[frame] != rows[frame - 1]).any(axis=1)
    return is_changed


def _with_reach(rows: slice) -> slice:
    return slice(max(rows.start - visibility.REACH, 0), rows.stop + visibility.REACH)
