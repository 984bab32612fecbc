"""What each frame of an animation must draw, and for how long that will then be seen."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.filters import dilate
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.formats.gif import frame_delays
from imgkmeans.quantization.keys import differing
from imgkmeans.quantization.lossy.copying import Draft
from imgkmeans.quantization.lossy.distortion import EXACT, Box, Strip, strip_of
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.quantization.prepared import PreparedTile
from imgkmeans.quantization.scoring.ssimulacra import TILE
from imgkmeans.runtime import map_tasks

Result = TypeVar("Result")

_MARGIN = 2  # pixels around a change that may change too; with none, chance would pin many
_LONGEST = 255  # frames
_POWER = 0.8  # an error that lasts counts in each frame, but some of it is soon covered
_LASTING = (np.arange(_LONGEST + 1) ** _POWER).astype(np.float32)  # an error's weight by lifetime
_KNOWN: "WeakKeyDictionary[Original, Changes]" = WeakKeyDictionary()  # from pass to pass


class Changes(NamedTuple):
    """The parts of each frame that are drawn anew. All other pixels keep their entry."""

    lifetimes: np.ndarray  # (frames, height, width): until a pixel is next drawn; 0 if it is kept
    boxes: list[Box | None]  # around what is drawn
    wipes: list[Box | None]  # what is cleared before the frame is drawn
    keeps: np.ndarray  # (frames, rows, columns): whether a tile keeps any pixel

    @classmethod
    def of(cls, pixels: np.ndarray, is_gif: bool) -> "Changes":
        """Compare (frames, height, width, channels) pixels.

        Drawing over a pixel cannot make it less opaque. For that, a GIF clears the rectangle of the
        frame before, and an APNG replaces all of the frame's own.
        """
        lifetimes = np.ones(pixels.shape[:3], np.uint8)
        boxes: list[Box | None] = []
        wipes: list[Box | None] = []
        has_alpha, wipe = pixels.shape[-1] % 2 == 0, None
        for number, (frame, drawn) in enumerate(zip(pixels, lifetimes.view(bool), strict=True)):
            changed = differing(frame, pixels[number - 1]) if number else drawn
            drawn[:] = dilate(changed, _MARGIN)
            if has_alpha and not is_gif:
                fades = (frame[..., -1][changed] < full_scale(frame.dtype)).any()
                wipe = bounding_box(drawn) if fades else None
            if wipe:
                drawn[wipe] = True
            wipes.append(wipe)
            covered, wipe = drawn, None
            if has_alpha and is_gif:
                is_shown = frame[..., -1] > 0
                erased = is_shown & (pixels[(number + 1) % len(pixels), ..., -1] == 0)
                covered = drawn & is_shown | erased if number else drawn
                wipe = bounding_box(covered) if erased.any() else None
            boxes.append(bounding_box(covered) if covered.any() else None)
        ahead = np.zeros(pixels.shape[1:3], np.uint8)
        for frame in lifetimes[::-1]:
            ahead += ahead < _LONGEST
            frame *= ahead
            ahead -= frame
        tops, lefts = (np.arange(0, side, TILE) for side in pixels.shape[1:3])
        least = np.minimum.reduceat(np.minimum.reduceat(lifetimes, tops, axis=1), lefts, axis=2)
        return cls(lifetimes, boxes, wipes, least == 0)

    def foresee(self, multipliers: np.ndarray) -> np.ndarray:
        """Raise each tile's multiplier to that of any later frame that keeps some of it."""
        multipliers = multipliers.copy()
        for frame in range(len(multipliers) - 1, 0, -1):
            before = multipliers[frame - 1]
            np.maximum(before, multipliers[frame], out=before, where=self.keeps[frame])
        return multipliers

    def strip(self, draft: Draft, frame: int, box: Box, before: np.ndarray) -> Strip:
        """Part of a frame, given the entries that were there before."""
        strip = strip_of(draft.original, frame, box, draft.nearest, draft.multipliers)
        lifetimes = self.lifetimes[frame][box]
        lasting, is_kept = _LASTING[lifetimes], lifetimes == 0
        weights = np.minimum(strip.weights * lasting, np.float32(EXACT))
        weights[is_kept] = EXACT
        nearest = np.where(is_kept, before, strip.nearest)
        reds, blues = strip.red_weights * lasting, strip.blue_weights * lasting
        return strip._replace(
            nearest=nearest, weights=weights, red_weights=reds, blue_weights=blues
        )


class Part(NamedTuple):
    """Some rows of a frame's rectangle, for a coder to draw."""

    frame: int
    strip: Strip
    shown: np.ndarray  # the entries of the frame before, which the coder replaces
    plan: np.ndarray  # which the coder fills in
    is_wiped: bool
    rows_below: int  # in the rectangle


def draw_frames(
    draft: Draft, is_gif: bool, rows: int, draw: Callable[[Part], Result]
) -> tuple[np.ndarray, np.ndarray, list[Result]]:
    """Have a coder draw all changes, so many rows at a time. Give indices, a plan, its results.

    A part needs only the one above it and the one before it, so diagonals run side by side.
    """
    frames, height, _ = draft.nearest.shape
    if draft.original not in _KNOWN:
        _KNOWN[draft.original] = Changes.of(draft.original.pixels, is_gif)
    changes, tops = _KNOWN[draft.original], range(0, height, rows)
    draft = draft._replace(multipliers=changes.foresee(draft.multipliers))
    indices, plan = np.empty_like(draft.nearest), np.zeros(draft.nearest.shape, np.uint8)

    def draw_band(place: tuple[int, int]) -> list[Result]:
        frame, band = place[0], slice(place[1], place[1] + rows)
        screen, box, wipe = indices[frame], changes.boxes[frame], changes.wipes[frame]
        screen[band] = indices[frame - 1, band] if frame else draft.nearest[0, band]
        if is_gif and (wiped := _within(wipe, band)):
            screen[wiped] = draft.entries[:, 3].argmin()
        if not box or not (inner := _within(box, band)):
            return []
        shown = screen[inner].copy()
        strip, flags = changes.strip(draft, frame, inner, shown), np.empty_like(shown)
        result = draw(Part(frame, strip, shown, flags, bool(wipe), box[0].stop - inner[0].stop))
        screen[inner], plan[frame][inner] = shown, flags
        return [result]

    results = []
    for turn in range(frames + len(tops) - 1):
        places = [(turn - band, top) for band, top in enumerate(tops) if 0 <= turn - band < frames]
        results += [result for some in map_tasks(draw_band, places) for result in some]
    return indices, plan, results


def as_gif_shows(image: PreparedTile, has_soft_edges: bool) -> PreparedTile:
    """An animation with hard edges, in which frames too brief for a GIF repeat another."""
    pixels, metadata = image.pixels, image.source.metadata
    shown = list(frame_delays(metadata.durations or (), metadata.is_retimed))
    if len(shown) < len(pixels) or has_soft_edges:
        pixels = pixels[
            np.take(shown, np.searchsorted(shown, range(len(pixels)), "right") - 1, mode="clip")
        ]
    if has_soft_edges:
        full = full_scale(pixels.dtype)
        pixels[..., -1] = np.where(pixels[..., -1] >= full / 2, pixels.dtype.type(full), 0)
    return image._replace(pixels=pixels)


def _within(box: Box | None, rows: slice) -> Box | None:
    """The part of a box that is in some rows."""
    if box and (top := max(box[0].start, rows.start)) < (bottom := min(box[0].stop, rows.stop)):
        return slice(top, bottom), box[1]
    return None
