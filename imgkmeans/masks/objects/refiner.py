"""The refiner: a small U-Net that turns a guess at a subject's opacity into alpha.

It runs once on each level of an image pyramid, from the smallest up, and each answer is the next
level's guess. Only windows along the outline go through it, so the work follows the outline's
length. ``training/refiner.py`` fits the weights, on generated composites.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, dilate, smooth
from imgkmeans.imaging.resizing import block_maxima, enlarge, enlarge_labels
from imgkmeans.imaging.window import bounding_box
from imgkmeans.masks.network import MAPS, load_network, run
from imgkmeans.masks.objects.mixtures import Opacity, color_counts, input_channels
from imgkmeans.masks.objects.views import Box, View, widened
from imgkmeans.runtime import kernel, stream_tasks

OPAQUE = 255
# The kinds of guess, as the network is told them: vague and without detail; a hard mask that has
# every part, to within a pixel or two; and the network's own answer.
ROUGH, TIGHT, REFINED = -1.0, 0.0, 1.0

FRINGE = 0.02  # alphas this near 0 or 1 are noise: more gives a cleaner and harder edge
FAINT = 10  # of `OPAQUE`: a link between two parts that is fainter does not join them
POLISHED = 1_300_000  # pixels: up to this size, a second pass over the last level is worth its time
BLOCK = 8  # pixels along the side of the squares that windows are made of
REACH = 1  # blocks from the guess's outline in which strands and holes are looked for
CONTEXT = 16  # pixels further that the network is shown
LARGEST_WINDOW = 1 << 19  # pixels: this bounds the memory
OVERHEAD = 6000  # the calls for one window take as long as this many pixels


class Window(NamedTuple):
    """A part of an image along an outline, with some context."""

    box: Box
    own: Mask  # by block: whether this window answers for it


def opacity_of(mask: Mask) -> Opacity:
    """A hard mask as alpha."""
    return mask.view(np.uint8) * np.uint8(OPAQUE)


def refine_pyramid(
    levels: list[View], guess: Opacity, kind: float, core: Mask, polish: bool = True
) -> Opacity:
    """Carry a guess for the first level up to alpha for the last.

    The `core` stays opaque: from close by, chrome and highlights cannot be told from holes.
    """
    opacity = refine(_with_core(levels[0], core), guess, kind)
    opacity = _without_specks(opacity, guess)
    for level in levels[1:]:
        core, opacity = (enlarge_labels(of, level.colors.shape) for of in (core, opacity))
        opacity = refine(_with_core(level, core), opacity, REFINED, blocky=True)
    if polish and opacity.size <= POLISHED:
        opacity = refine(_with_core(levels[-1], core), opacity, REFINED)
    return opacity


def _with_core(view: View, core: Mask) -> View:
    """The view with hints at its core, except where there are others."""
    return view._replace(hints=core.view(np.int8) if view.hints is None else view.hints | core)


def _without_specks(opacity: Opacity, guess: Opacity) -> Opacity:
    """Clear what is like the subject but not joined to it: strands grow from somewhere."""
    parts = find_components(opacity > FAINT, diagonal=True)
    return opacity * dilate(parts.paint(parts.holding(guess > OPAQUE // 2)), 2)


def refine(view: View, guess: Opacity, kind: float, blocky: bool = False) -> Opacity:
    """One pass over a view. A `blocky` guess was enlarged by repeating its pixels."""
    hints, boxed = view.signs(), view.boxed()
    free = hints == 0 if boxed is None else (hints == 0) & boxed
    guess = np.where(free, guess, opacity_of(hints > 0))
    opacity, counts = guess.copy(), color_counts(view.colors, guess)

    def refine_window(window: Window) -> tuple[Box, Opacity, Plane]:
        box = window.box
        colors, start, signs = view.colors[box].copy(), guess[box].copy(), hints[box].copy()
        if blocky or kind == TIGHT:
            start = (smooth(start.astype(np.float32)) + 0.5).astype(np.uint8)
        # Neighbouring windows may disagree, so each fades out over its context.
        weights = enlarge(dilate(window.own, 1).astype(np.float32), BLOCK, start.shape)
        answer = _predict(input_channels(colors, start, signs, counts, kind))
        return box, answer, weights * free[box]

    windows = outline_windows(guess, REACH, free)
    for box, answer, weights in stream_tasks(refine_window, windows):
        opacity[box] = opacity[box] + weights * (answer.astype(np.float32) - opacity[box]) + 0.5
    return opacity


def outline_windows(opacity: Opacity, reach: int = 0, free: Mask | None = None) -> list[Window]:
    """Windows over the blocks within `reach` of an opacity's edge, if they hold a `free` pixel."""
    some_subject, some_background = (block_maxima(side, BLOCK) > 0 for side in (opacity, ~opacity))
    blocks, windows = dilate(some_subject, reach) & dilate(some_background, reach), []
    if free is not None:
        blocks &= block_maxima(free, BLOCK)
    for part in _cover(blocks, 0, 0):
        around, own = widened(part, CONTEXT // BLOCK, blocks.shape), np.zeros_like(blocks)
        own[part] = blocks[part]
        rows, columns = (slice(side.start * BLOCK, side.stop * BLOCK) for side in around)
        windows.append(Window((rows, columns), own[around].copy()))
    return windows


def _cover(blocks: Mask, top: int, left: int) -> list[Box]:
    """Boxes that hold all true blocks: one, or those of each half if that is less work."""
    if not blocks.any():
        return []
    rows, columns = bounding_box(blocks)
    blocks, top, left = blocks[rows, columns], top + rows.start, left + columns.start
    height, width = blocks.shape
    whole = [np.s_[top : top + height, left : left + width]]
    if blocks.size * BLOCK**2 <= OVERHEAD:
        return whole
    down, across = (height // 2, 0) if height > width else (0, width // 2)
    halves = _cover(blocks[: down or None, : across or None], top, left)
    halves += _cover(blocks[down:, across:], top + down, left + across)
    return whole if _cost(whole) <= min(_cost(halves), LARGEST_WINDOW) else halves


def _cost(boxes: list[Box]) -> int:
    """What some boxes of blocks cost, in pixels through the network."""
    sides = ([(side.stop - side.start) * BLOCK + 2 * CONTEXT for side in box] for box in boxes)
    return sum(OVERHEAD + height * width for height, width in sides)


def _predict(channels: NDArray[np.float32]) -> Opacity:
    height, width, _ = channels.shape
    opacity = np.empty((height, width), np.uint8)

    def write(top: int, out: NDArray[np.float32], left: int) -> None:
        rows = channels[max(top, 0) : top + len(out)]
        out[max(-top, 0) :][: len(rows), left : left + width] = rows

    network = load_network(Path(__file__).with_name("refiner.npz"))
    run(network, opacity.shape, write, lambda first, maps: _combine(maps, first, channels, opacity))
    return opacity


@kernel
def _combine(maps: np.ndarray, first: int, channels: np.ndarray, opacity: Opacity) -> None:
    """Add to the guess the first map, and the first three input channels weighted by the others.

    So fine detail passes from the image to alpha by a product, which convolutions cannot form.
    """
    height, width = opacity.shape
    for y in range(2 * first, min(2 * (first + len(maps) - 1), height)):
        for x in range(width):
            place, pixel = maps[y // 2 - first + 1, x // 2 + 1], 2 * (y % 2) + x % 2
            signed = channels[y, x, 0] + place[pixel]
            for at in range(1, MAPS):
                signed += place[4 * at + pixel] * channels[y, x, at - 1]
            alpha = 0.5 + signed / (2 - 4 * FRINGE)
            opacity[y, x] = min(max(alpha, 0), 1) * OPAQUE + 0.5
