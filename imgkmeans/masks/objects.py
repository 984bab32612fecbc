"""The main subject of a photo: found in a small copy, then refined up to full size."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, dilate
from imgkmeans.imaging.graphs import Constraints
from imgkmeans.imaging.resizing import enlarge_labels, fill_gaps, shrink, shrink_mask
from imgkmeans.masks.backdrop import cut_from_backdrop, find_backdrop
from imgkmeans.masks.keying import cut_from_key
from imgkmeans.masks.matting import blur_reach, edge_contrasts, snap
from imgkmeans.masks.result import Estimate
from imgkmeans.masks.saliency import cut_salient_object, spread_hints

Box = tuple[slice, slice]  # rows and columns

WORKING_PIXELS = 320_000  # at most, in the small copy: thin parts against time
CONTEXT = 0.15  # of a box's side: the margin around it that shows what the background is like
SNAP_REACH = 2  # pixels that the outline may move at each size
NO_CONTRAST = 5  # in levels across the outline: less is the banding of a blank image
LEAST_CONTRAST = 16  # and less than this is doubtful
SLIVER = 3  # pixels of the small copy: a part this close to the frame all along is the frame's own
GAP = 0.02  # of the side: parts this near each other, such as letters, are judged together
STRAY = 0.004  # of the largest such group: smaller ones are dust


def find_object(
    colors: NDArray[np.uint8],
    visible: Mask | None,
    box: Box | None,
    hints: NDArray[np.int8] | None,
) -> Estimate:
    """Find the subject of an RGB image. Given a box, the mask has the box's shape.

    `hints` are 1 for subject and -1 for background.
    """
    if hints is None and (keyed := cut_from_key(colors)) is not None:
        return Estimate(keyed if box is None else keyed[box])
    if box is None:
        return _coarse_to_fine(colors, visible, None, hints)
    margin = 4 + int(CONTEXT * (colors[box].size / 3) ** 0.5)
    around = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)
    rows, columns = (
        slice(side.start - wider.start, side.stop - wider.start)
        for side, wider in zip(box, around, strict=True)
    )
    visible = None if visible is None else visible[around]
    hints = None if hints is None else hints[around]
    mask, doubt = _coarse_to_fine(
        np.ascontiguousarray(colors[around]), visible, (rows, columns), hints
    )
    return Estimate(mask[rows, columns], doubt)


def _coarse_to_fine(
    colors: NDArray[np.uint8],
    visible: Mask | None,
    inside: Box | None,
    hints: NDArray[np.int8] | None,
) -> Estimate:
    """Cut at the top of an image pyramid, and snap the outline to each larger level in turn."""
    pyramid = [colors]
    while pyramid[-1].size > 3 * WORKING_PIXELS:
        pyramid.append(shrink(pyramid[-1], 2))
    factor, small = 2 ** (len(pyramid) - 1), pyramid.pop()
    constraints = _shrunk_constraints(colors.shape[:2], factor, visible, inside, hints)
    if visible is not None:
        small = _inpainted(small, ~shrink_mask(~visible, factor))

    if backdrop := find_backdrop(small):
        leaning = spread_hints(small, constraints.hints) if constraints.hints.any() else None
        mask, doubt = cut_from_backdrop(backdrop, constraints, leaning)
    else:
        mask, doubt = cut_salient_object(small, constraints, boxed=inside is not None)
    contrast = edge_contrasts(small, mask)[SNAP_REACH]
    if contrast < NO_CONTRAST and not constraints.hints.any():
        mask[:] = False
    elif contrast < LEAST_CONTRAST:
        doubt = "little contrast"
    snap(small, mask, SNAP_REACH)
    mask = _without_strays(mask, constraints.hints > 0)
    for level in reversed(pyramid):
        mask = enlarge_labels(mask, level.shape)
        snap(level, mask, SNAP_REACH)
    if backdrop and (reach := blur_reach(colors, mask)) > SNAP_REACH:
        snap(colors, mask, reach)
    return Estimate(mask, doubt)


def _without_strays(mask: Mask, wanted: Mask) -> Mask:
    """Drop slivers along the frame, and specks far from the subject, unless they hold a hint."""
    parts = find_components(mask, diagonal=True)
    if len(parts.sizes) <= 2:
        return mask
    inner = np.zeros_like(mask)
    inner[SLIVER:-SLIVER, SLIVER:-SLIVER] = True
    held = np.bincount(parts.paint()[mask & (inner | wanted)], minlength=len(parts.sizes)) > 0
    mask = parts.paint(held) if held.any() else mask
    groups = find_components(dilate(mask, round(GAP / 2 * mask.size**0.5)), diagonal=True).paint()
    sizes = np.bincount(groups[mask], minlength=groups.max() + 1)
    kept = sizes >= STRAY * sizes.max()
    kept[groups[wanted]] = True
    return mask & kept.take(groups)


def _shrunk_constraints(
    shape: tuple[int, ...],
    factor: int,
    visible: Mask | None,
    inside: Box | None,
    hints: NDArray[np.int8] | None,
) -> Constraints:
    """What is known of the small copy. A hint of any size takes its whole block."""
    small = [-(-side // factor) for side in shape]
    allowed, signs = np.full(small, inside is None), np.zeros(small, np.int8)
    if inside is not None:
        allowed[*(slice(side.start // factor, -(-side.stop // factor)) for side in inside)] = True
    if visible is not None:
        allowed &= ~shrink_mask(~visible, factor)
    if hints is not None:
        signs += shrink_mask(hints > 0, factor)
        signs -= shrink_mask(hints < 0, factor)
    return Constraints(allowed, signs)


def _inpainted(colors: NDArray[np.uint8], known: Mask) -> NDArray[np.uint8]:
    """The image with its hidden parts filled from around them, so that they make no edges."""
    planes = [fill_gaps(colors[..., channel].astype(np.float32), known) for channel in range(3)]
    return np.rint(np.dstack(planes)).astype(np.uint8)
