"""A mask's soft edge: the pixels that are partly subject, and their colours without background."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, dilate, near_outline
from imgkmeans.imaging.resizing import enlarge_labels, fill_gaps, shrink
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.source import Source
from imgkmeans.masks.objects import refiner
from imgkmeans.masks.objects.mixtures import Colors, Opacity, subject_colors
from imgkmeans.masks.objects.refiner import FULL_OPACITY, opacity_of
from imgkmeans.masks.objects.views import View
from imgkmeans.runtime import map_tasks

INK_FRINGE = 0.06  # alphas of ink this near 0 or 1 are noise: more gives a cleaner and harder edge
EDGE_REACH = 3  # pixels around a part that go with it when it is dropped from the mask

_ALMOST_HALF = 0.49  # the highest alpha outside the mask
_PAPER_BLOCK = 8  # pixels along the side of the blocks that the paper's colour is taken from


class Matte(NamedTuple):
    """The pixels near an outline."""

    positions: NDArray[np.intp]  # in the flattened image
    alphas: NDArray[np.float32]  # how much of each is subject
    corrections: NDArray[np.float32]  # (n, 3) levels to add, to take the background out


def soft_edge(source: Source, mask: Mask, opacity: Opacity | None, ink: bool) -> Matte:
    """The mixed pixels of all frames. Alpha is at least a half in the mask, and less outside.

    `opacity` is the alpha that was found together with the mask, if any was.
    """
    mattes = []
    for frame, (colors, plane) in enumerate(zip(to_rgb8(source), mask, strict=True)):
        visible = None if source.visible is None else source.visible[frame]
        if ink:
            matte = _unmix_ink(colors, plane)
        else:
            view = View(colors, visible, None, None).inpainted()
            if opacity is None:
                found = refiner.refine(view, opacity_of(plane), refiner.TIGHT, np.zeros_like(plane))
            else:
                found = opacity[frame]
            matte = _unmix(view.colors, _without_dropped_parts(found, plane))
        if visible is not None:  # beside hidden pixels there is no background to take out
            clear = ~dilate(~visible, 1).reshape(-1)[matte.positions]
            matte = Matte(*(column[clear] for column in matte))
        mattes.append(matte._replace(positions=matte.positions + frame * plane.size))
    positions, alphas, corrections = map(np.concatenate, zip(*mattes, strict=True))
    inside = mask.reshape(-1)[positions]
    alphas = np.where(inside, alphas.clip(0.5, 1), alphas.clip(0, _ALMOST_HALF))
    return Matte(positions, alphas, corrections)


def _without_dropped_parts(opacity: Opacity, mask: Mask) -> Opacity:
    """Clear the soft edges of what the mask no longer holds, as after `Foreground.largest`."""
    dropped = (opacity > FULL_OPACITY // 2) & ~mask
    if not dropped.any():
        return opacity
    orphaned = dilate(dropped, EDGE_REACH) & ~dilate(mask, 1)
    parts = find_components((opacity > 0) & ~orphaned, diagonal=True)
    return opacity * parts.paint(parts.holding(mask))


def _unmix(colors: Colors, opacity: Opacity) -> Matte:
    """Take the background out of the colours of the pixels that are partly opaque."""
    mixed = (opacity > 0) & (opacity < FULL_OPACITY)
    positions = np.flatnonzero(mixed)
    corrections = np.empty((len(positions), 3), np.float32)

    def unmix_window(window: refiner.Stretch) -> None:
        box, part = window.box, colors[window.box].copy()
        inner = np.flatnonzero(mixed[box] & enlarge_labels(window.own, part.shape))
        rows, columns = np.divmod(inner, part.shape[1])
        outer = (rows + box[0].start) * mixed.shape[1] + columns + box[1].start
        unmixed = subject_colors(part, opacity[box].copy(), inner)
        corrections[positions.searchsorted(outer)] = unmixed - part[rows, columns]

    map_tasks(unmix_window, refiner.outline_windows(opacity))
    return Matte(positions, np.divide(opacity[mixed], FULL_OPACITY, dtype=np.float32), corrections)


def _unmix_ink(colors: NDArray[np.uint8], mask: Mask) -> Matte:
    """Find the alphas along strokes, which are too thin to have pure pixels to sample.

    Only the paper is taken out of a pixel, so each ink keeps its hue and a stroke's middle is kept.
    """
    positions, inked = np.flatnonzero(near_outline(mask, 1)), dilate(mask, 1)
    rows, columns = np.divmod(positions, mask.shape[1])
    shares = shrink((~inked).astype(np.float32), _PAPER_BLOCK)
    means = shrink(colors * ~inked[..., None], _PAPER_BLOCK) / shares.clip(0.25)[..., None]
    paper = np.dstack([fill_gaps(means[..., channel], shares >= 0.25) for channel in range(3)])
    tints = colors[rows, columns] - paper[rows // _PAPER_BLOCK, columns // _PAPER_BLOCK]
    strengths = np.zeros(mask.shape, np.uint8)
    strengths[rows, columns] = own = abs(tints).max(1).clip(0, 255)
    alphas = (own / dilate(strengths, 1)[rows, columns].clip(1)).clip(0, 1)
    shown = np.where(mask[rows, columns], alphas.clip(0.5), alphas.clip(INK_FRINGE, _ALMOST_HALF))
    alphas = (alphas - INK_FRINGE) / (1 - 2 * INK_FRINGE)
    return Matte(positions, alphas, tints * (1 / shown - 1)[:, None])
