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

FULL_OPACITY = 255
# The network is told which kind of guess it gets. A rough one is vague and lacks detail, a tight
# one is a hard mask that is right to within a pixel or two, and a refined one is its own answer.
ROUGH, TIGHT, REFINED = -1.0, 0.0, 1.0

FRINGE = 0.02  # alphas this near 0 or 1 are noise; more gives a cleaner and harder edge
WEAKEST_LINK = 10  # the least opacity, out of `FULL_OPACITY`, that joins a part to the subject
POLISHED = 1_300_000  # up to this many pixels, a second pass over the last level is worth its time
BLOCK = 8  # pixels along the side of the squares that windows are made of
REACH = 1  # blocks from the guess's outline in which strands and holes are looked for
CONTEXT = 16  # further pixels that the network is shown around those blocks
LARGEST_WINDOW = 1 << 19  # pixels, which bounds the memory
OVERHEAD = 6000  # the fixed cost of a window, as the number of pixels that take as long


class Stretch(NamedTuple):
    """A window on a stretch of an outline, with some context around it."""

    box: Box
    own: Mask  # by block: whether it is this window's to refine, or only context


def opacity_of(mask: Mask) -> Opacity:
    """A hard mask as alpha."""
    return mask.view(np.uint8) * np.uint8(FULL_OPACITY)


def refine_pyramid(
    levels: list[View], guess: Opacity, kind: float, core: Mask, polish: bool = True
) -> Opacity:
    """Turn a guess at the smallest level's opacity into the opacity of the largest.

    The `core` stays opaque, because within a small window chrome and highlights look like holes.
    """
    opacity = refine(levels[0], guess, kind, core)
    # Specks of the subject's colour in the background are not joined to it, as real strands are.
    parts = find_components(opacity > WEAKEST_LINK, diagonal=True)
    opacity *= dilate(parts.paint(parts.holding(guess > FULL_OPACITY // 2)), 2)
    for level in levels[1:]:
        core, opacity = (enlarge_labels(of, level.colors.shape) for of in (core, opacity))
        opacity = refine(level, opacity, REFINED, core, blocky=True)
    if polish and opacity.size <= POLISHED:
        opacity = refine(levels[-1], opacity, REFINED, core)
    return opacity


def refine(view: View, guess: Opacity, kind: float, core: Mask, blocky: bool = False) -> Opacity:
    """Run the network once along a guess's outline. A `blocky` guess has repeated pixels."""
    hints, boxed = view.signs() | core, view.boxed()  # a hint of -1 overrules the core
    free = hints == 0 if boxed is None else (hints == 0) & boxed
    guess = np.where(free, guess, opacity_of(hints > 0))
    opacity, counts = guess.copy(), color_counts(view.colors, guess)

    def refine_window(window: Stretch) -> tuple[Box, Opacity, Plane]:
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


def outline_windows(opacity: Opacity, reach: int = 0, free: Mask | None = None) -> list[Stretch]:
    """Windows over the blocks within `reach` of an opacity's edge, if they hold a `free` pixel."""
    some_subject, some_background = (block_maxima(side, BLOCK) > 0 for side in (opacity, ~opacity))
    blocks, windows = dilate(some_subject, reach) & dilate(some_background, reach), []
    if free is not None:
        blocks &= block_maxima(free, BLOCK)
    for part in _cover(blocks, 0, 0):
        around, own = widened(part, CONTEXT // BLOCK, blocks.shape), np.zeros_like(blocks)
        own[part] = blocks[part]
        rows, columns = (slice(side.start * BLOCK, side.stop * BLOCK) for side in around)
        windows.append(Stretch((rows, columns), own[around].copy()))
    return windows


def _cover(blocks: Mask, top: int, left: int) -> list[Box]:
    """Cover the true blocks with one box, or with boxes for each half if those cost less."""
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
    """Make alpha from the guess, plus map 0, plus maps 1 to 3 times input channels 0 to 2.

    The products carry fine detail from the image into alpha, which convolutions alone cannot do.
    """
    height, width = opacity.shape
    for y in range(2 * first, min(2 * (first + len(maps) - 1), height)):
        for x in range(width):
            place, pixel = maps[y // 2 - first + 1, x // 2 + 1], 2 * (y % 2) + x % 2
            signed = channels[y, x, 0] + place[pixel]
            for at in range(1, MAPS):
                signed += place[4 * at + pixel] * channels[y, x, at - 1]
            alpha = 0.5 + signed / (2 - 4 * FRINGE)
            opacity[y, x] = min(max(alpha, 0), 1) * FULL_OPACITY + 0.5
