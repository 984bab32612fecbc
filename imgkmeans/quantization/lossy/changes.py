"""What each frame of an animation must draw, and for how long that will then be seen."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.filters import dilate
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.formats.gif import frame_delays
from imgkmeans.quantization.keys import differing
from imgkmeans.quantization.prepared import PreparedTile
from imgkmeans.quantization.scoring.ssimulacra import MACROBLOCK

Box = tuple[slice, slice]

LONGEST_LIFE = 255  # frames
# Pixels this near a change may change too. In a dithered or noisy frame, many pixels equal the
# frame before by chance, and holding each of them would leave the coder no freedom.
_MARGIN = 2


class Changes(NamedTuple):
    """The parts of each frame that are drawn anew. All other pixels keep their entry."""

    lifetimes: np.ndarray  # (frames, height, width): frames until its next drawing; 0 if kept
    boxes: list[Box | None]  # around what is drawn
    wipes: list[Box | None]  # what is cleared before the frame is drawn
    keeps: np.ndarray  # (frames, rows, columns): whether a macroblock keeps any pixel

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
            ahead += ahead < LONGEST_LIFE
            frame *= ahead
            ahead -= frame
        tops, lefts = (np.arange(0, side, MACROBLOCK) for side in pixels.shape[1:3])
        least = np.stack([lifetimes[:, top : top + MACROBLOCK].min(axis=1) for top in tops], 1)
        return cls(lifetimes, boxes, wipes, np.minimum.reduceat(least, lefts, axis=2) == 0)

    def propagated(self, multipliers: np.ndarray) -> np.ndarray:
        """Raise each macroblock's multiplier to that of any later frame that still shows it."""
        multipliers = multipliers.copy()
        for frame in range(len(multipliers) - 1, 0, -1):
            before = multipliers[frame - 1]
            np.maximum(before, multipliers[frame], out=before, where=self.keeps[frame])
        return multipliers


def as_gif_shows(image: PreparedTile, has_soft_edges: bool) -> PreparedTile:
    """An animation as a GIF shows it: with hard edges, and without frames that are too brief.

    Each such frame is replaced by a repeat of the one before.
    """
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
