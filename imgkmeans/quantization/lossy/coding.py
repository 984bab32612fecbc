"""What a coder is given and gives back, and how it is led through the frames of an animation."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from imgkmeans.imaging.filters import box_mean
from imgkmeans.quantization.lossy.changes import LONGEST_LIFE, Box
from imgkmeans.quantization.lossy.distortion import ALPHA, EXACT, Strip
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.quantization.scoring.ssimulacra import MACROBLOCK, Y
from imgkmeans.runtime import map_tasks

Result = TypeVar("Result")

NARROW = 2  # the breadth of a pass that only measures, or that is too exact to copy much

# An error's weight by the number of frames that show it. It grows less than in proportion, since
# some of what lasts is soon covered.
_LASTING = (np.arange(LONGEST_LIFE + 1) ** 0.8).astype(np.float32)
# Screen recorders dither even flat areas. Pixels count as such grain where they stay within about
# three levels of their local mean, and where that distance is worth less than a bit.
_GRAIN_RADIUS, _MOST_GRAIN, _GRAIN_BITS = 2, 0.011, 0.6


class CoderInput(NamedTuple):
    """What one pass of choosing indices starts from."""

    original: Original
    entries: np.ndarray  # (k, 4) in sRGB, at most 256
    nearest: np.ndarray  # (frames, height, width): an entry that is close to each pixel
    multipliers: np.ndarray  # (frames, rows, columns): each macroblock's Lagrange multiplier
    symbols: np.ndarray  # the counts of the last pass, from which each literal gets its price
    breadth: int  # how widely to search

    def strip(self, frame: int, box: Box) -> Strip:
        """Part of a frame, ready for this pass."""
        rows = slice(box[0].start // MACROBLOCK, -(-box[0].stop // MACROBLOCK))
        multipliers = self.multipliers[frame, rows].repeat(MACROBLOCK, axis=1)[:, box[1]]
        return self.original.strip(frame, box)._replace(
            nearest=np.ascontiguousarray(self.nearest[frame][box]),
            multipliers=np.ascontiguousarray(multipliers),
            top=box[0].start % MACROBLOCK,
        )


class CoderOutput(NamedTuple):
    """What a pass gives."""

    indices: np.ndarray
    error_sums: np.ndarray  # see `Row`
    symbols: np.ndarray  # (k + 1,): how often it paid for each entry, and lastly for a copy
    plan: np.ndarray | None = None  # for the writer, as in `io.formats.plans`


class Coder(NamedTuple):
    """How a format's indices are chosen."""

    choose: Callable[[CoderInput], CoderOutput]  # one pass
    saving: float  # the share of two entries' entropy that the format saves when they merge


class Patch(NamedTuple):
    """Some rows of a frame's rectangle, for a coder to draw."""

    frame: int
    strip: Strip
    shown: np.ndarray  # the entries of the frame before, which the coder replaces
    plan: np.ndarray  # which the coder fills in
    is_wiped: bool
    rows_below: int  # in the rectangle


def draw_frames(
    given: CoderInput, rows: int, draw: Callable[[Patch], Result]
) -> tuple[np.ndarray, np.ndarray, list[Result]]:
    """Have a coder draw all changes, so many rows at a time. Give indices, a plan and its results.

    A patch depends only on the one above it and on the one in the frame before. So the threads
    share each diagonal of patches.
    """
    (frames, height, _), changes = given.nearest.shape, given.original.changes
    given = given._replace(multipliers=changes.propagated(given.multipliers))
    indices, plan = np.empty_like(given.nearest), np.zeros(given.nearest.shape, np.uint8)

    def draw_rows(place: tuple[int, int]) -> list[Result]:
        frame, span = place[0], slice(place[1], place[1] + rows)
        screen, box, wipe = indices[frame], changes.boxes[frame], changes.wipes[frame]
        screen[span] = indices[frame - 1, span] if frame else given.nearest[0, span]
        if given.original.is_gif and (wiped := _within(wipe, span)):
            screen[wiped] = given.entries[:, 3].argmin()
        if not box or not (inner := _within(box, span)):
            return []
        shown = screen[inner].copy()
        strip = _lasting(given.strip(frame, inner), changes.lifetimes[frame][inner], shown)
        strip = _without_grain(strip) if frames > 1 else strip
        flags = np.empty_like(shown)
        result = draw(Patch(frame, strip, shown, flags, bool(wipe), box[0].stop - inner[0].stop))
        screen[inner], plan[frame][inner] = shown, flags
        return [result]

    results, tops = [], range(0, height, rows)
    for turn in range(frames + len(tops) - 1):
        places = [(turn - at, top) for at, top in enumerate(tops) if 0 <= turn - at < frames]
        results += [result for some in map_tasks(draw_rows, places) for result in some]
    return indices, plan, results


def count_runs(indices: np.ndarray) -> int:
    """How often the index changes along the rows: a rough measure of the rate."""
    return int(np.count_nonzero(indices[..., 1:] != indices[..., :-1]))


def _lasting(strip: Strip, lifetimes: np.ndarray, before: np.ndarray) -> Strip:
    """Weigh errors by how long they are shown, and hold undrawn pixels to their entries."""
    weights, is_kept = strip.weights * _LASTING[lifetimes], lifetimes == 0
    np.copyto(weights[Y], np.float32(EXACT), where=is_kept)
    return strip._replace(weights=weights, nearest=np.where(is_kept, before, strip.nearest))


def _without_grain(strip: Strip) -> Strip:
    """Replace faint dithering and noise by their local mean, so that no bits go into them."""
    means = np.stack([box_mean(plane, _GRAIN_RADIUS) for plane in strip.colors])
    limit = min(_MOST_GRAIN**2, _GRAIN_BITS / strip.multipliers.min())
    is_grain = box_mean(np.square(means - strip.colors).sum(axis=0), _GRAIN_RADIUS) < limit
    means[ALPHA:] = strip.colors[ALPHA:]
    return strip._replace(colors=np.where(is_grain, means, strip.colors))


def _within(box: Box | None, rows: slice) -> Box | None:
    """The part of a box that is in some rows."""
    if box and (top := max(box[0].start, rows.start)) < (bottom := min(box[0].stop, rows.stop)):
        return slice(top, bottom), box[1]
    return None
