"""The main subject of a photo: found in a small copy, then refined up to full size."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, dilate, erode, rms_difference
from imgkmeans.imaging.graphs import Constraints
from imgkmeans.imaging.resizing import block_maxima, enlarge_labels, fill_gaps, resize, shrink
from imgkmeans.masks.backdrop import cut_from_backdrop, find_backdrop
from imgkmeans.masks.doubts import Cues, is_doubtful, mask_cues
from imgkmeans.masks.keying import cut_from_key
from imgkmeans.masks.matting import blur_reach, edge_contrasts, snap
from imgkmeans.masks.refining import cut_by_odds, cut_larger
from imgkmeans.masks.result import Doubt, Estimate
from imgkmeans.masks.saliency import cut_salient_object, spread_hints
from imgkmeans.masks.subjects import Look, ambiguity, follow_hints, look_at

Box = tuple[slice, slice]  # rows and columns

WORKING_PIXELS = 320_000  # at most, in the small copy: thin parts against time
CONTEXT = 0.15  # of a box's side: the margin around it that shows what the background is like
SNAP_REACH = 2  # pixels that the outline may move at each size
NO_CONTRAST = 5  # in levels across the outline: less is the banding of a blank image
LEAST_CONTRAST = 16  # and less than this is doubtful
SLIVER = 3  # pixels of the small copy: a part this close to the frame all along is the frame's own
GAP = 0.02  # of the side: parts this near each other, such as letters, are judged together
STRAY = 0.004  # of the largest such group: smaller ones are dust

CLEAR_ENOUGH = 0.07  # a small photo whose odds are less ambiguous is spared the second look
POSSIBLE = -1.0  # the second look takes in all that has higher log-odds
LIFT = 2.0  # log-odds for standing out from a plain backdrop: more keeps pale parts, and shadows
WIRE_LIFT = 20.0  # and for a part too thin for the networks to see
WIRE_RADIUS, LEAST_WIRE = 3, 30  # pixels of the small copy: its most half-width, and least area
WIRE_CONTRAST = 30  # levels: a fainter line is a crease or a shadow


class View(NamedTuple):
    """An RGB image, or a part of one, and what the user says of it."""

    colors: NDArray[np.uint8]
    visible: Mask | None
    box: Box | None
    hints: NDArray[np.int8] | None  # 1 for subject and -1 for background

    def around(self, part: Box) -> Box:
        """A part with a margin of context."""
        margin = 4 + int(CONTEXT * self.colors[part][..., 0].size ** 0.5)
        rows, columns = (
            slice(max(side.start - margin, 0), min(side.stop + margin, length))
            for side, length in zip(part, self.colors.shape, strict=False)
        )
        return rows, columns

    def cropped(self, window: Box) -> "View":
        """What lies in a window."""
        visible = None if self.visible is None else self.visible[window]
        hints = None if self.hints is None else self.hints[window]
        box = self.box and (_within(self.box[0], window[0]), _within(self.box[1], window[1]))
        return View(np.ascontiguousarray(self.colors[window]), visible, box, hints)

    def pyramid(self) -> tuple[NDArray[np.uint8], Constraints, list[NDArray[np.uint8]]]:
        """The small copy, what is known of it, and the larger copies in rising order."""
        levels = [self.colors]
        while levels[-1].size > 3 * WORKING_PIXELS:
            levels.append(shrink(levels[-1], 2))
        factor, small = 2 ** (len(levels) - 1), levels.pop()
        allowed = np.full(small.shape[:2], self.box is None)
        signs = np.zeros(allowed.shape, np.int8)
        if self.box is not None:
            allowed[*(slice(s.start // factor, -(-s.stop // factor)) for s in self.box)] = True
        if self.visible is not None:
            shown = ~block_maxima(~self.visible, factor)
            small, allowed = _inpainted(small, shown), allowed & shown
        if self.hints is not None:  # a hint of any size takes its whole block
            signs += block_maxima(self.hints > 0, factor)
            signs -= block_maxima(self.hints < 0, factor)
        return small, Constraints(allowed, signs), levels[::-1]

    def boxed(self) -> Mask | None:
        """The pixels in the box, if there is one."""
        if self.box is None:
            return None
        inside = np.zeros(self.colors.shape[:2], bool)
        inside[self.box] = True
        return inside


def find_object(view: View, semantic: bool) -> Estimate:
    """Find a view's subject. Given a box, the mask has the box's shape."""
    if view.hints is None and (keyed := cut_from_key(view.colors)) is not None:
        return Estimate(keyed[view.box or ...])
    if view.box is not None:
        view = view.cropped(view.around(view.box))
    mask, doubt = _by_meaning(view) if semantic else _by_color(view)
    return Estimate(mask[view.box or ...], doubt)


def _by_color(view: View) -> Estimate:
    """Cut at the top of an image pyramid, and snap the outline to each larger level in turn."""
    small, constraints, larger = view.pyramid()
    if backdrop := find_backdrop(small):
        leaning = spread_hints(small, constraints.hints) if constraints.hints.any() else None
        mask, doubt = cut_from_backdrop(backdrop, constraints, leaning)
        doubt = doubt or _doubt("backdrop", mask_cues(small, mask))
    else:
        mask, cues = cut_salient_object(small, constraints, boxed=view.box is not None)
        doubt = _doubt("saliency", cues | mask_cues(small, mask))
    contrast = edge_contrasts(small, mask)[SNAP_REACH]
    if contrast < NO_CONTRAST and not constraints.hints.any():
        mask[:] = False
    elif contrast < LEAST_CONTRAST:
        doubt = "little contrast"
    snap(small, mask, SNAP_REACH)
    mask = _without_strays(mask, constraints.hints > 0)
    for level in larger:
        mask = enlarge_labels(mask, level.shape)
        snap(level, mask, SNAP_REACH)
    if backdrop and (reach := blur_reach(view.colors, mask)) > SNAP_REACH:
        snap(view.colors, mask, reach)
    return Estimate(mask, doubt)


def _by_meaning(view: View) -> Estimate:
    """Cut by the networks' odds at the top of an image pyramid, and again at each larger level."""
    shape = view.colors.shape[:2]
    first = look_at(view.colors, view.visible, view.boxed())
    lift = _lift_from_backdrop(view, first.odds)
    if view.colors.size <= 3 * WORKING_PIXELS and ambiguity(first.odds) < CLEAR_ENOUGH:
        window, look, disagreement = np.s_[0 : shape[0], 0 : shape[1]], first, 0.0
    else:
        window = view.around(_extent(resize(first.odds, lift.shape) + lift > POSSIBLE, view))
        look, disagreement = _look_closer(view, window, first)

    small, constraints, larger = view.cropped(window).pyramid()
    odds = resize(look.odds, small.shape) + resize(lift, small.shape, _fractions(window, shape))
    if hinted := constraints.hints.any():
        odds = follow_hints(small, constraints.hints, odds, look.features)
    found = _without_strays(cut_by_odds(small, odds, constraints), constraints.hints > 0)
    if not hinted and edge_contrasts(small, found)[SNAP_REACH] < NO_CONTRAST:
        mask, doubt = _by_color(view)  # nothing was recognised, or something in a blank image
        return Estimate(mask, doubt or "no clear subject")
    cues = {"disagreement": disagreement, "ambiguity": log(ambiguity(odds))}
    doubt = _doubt("semantic", cues | mask_cues(small, found))
    for level in larger:
        found = cut_larger(level, found)
    mask = np.zeros(shape, bool)
    mask[window] = found
    return Estimate(mask, doubt)


def _look_closer(view: View, window: Box, first: Look) -> tuple[Look, float]:
    """What a look at a window and the first one make of it together, and how far they disagree."""
    close = view.cropped(window)
    # A mirror image leads to other mistakes, which helps even if the window is the whole.
    visible, boxed = (m if m is None else m[:, ::-1] for m in (close.visible, close.boxed()))
    second = look_at(close.colors[:, ::-1], visible, boxed).mirrored()
    earlier = resize(first.odds, second.odds.shape, _fractions(window, view.colors.shape))
    weight = np.float32(close.colors.size / view.colors.size)  # the first look saw less detail
    one, other = earlier > 0, second.odds > 0
    look = second._replace(odds=second.odds + weight / (1 + weight) * (earlier - second.odds))
    return look, (one ^ other).sum() / max((one | other).sum(), 1)


def _lift_from_backdrop(view: View, odds: Plane) -> Plane:
    """Log-odds to add for what stands on a plain backdrop, most for the subject's wires."""
    small, constraints, _ = view.pyramid()
    if not (backdrop := find_backdrop(small)):
        return np.zeros_like(odds)
    standing, subject = (
        cut_from_backdrop(backdrop, constraints, None).mask,
        resize(odds, small.shape) > 0,
    )
    thick = dilate(erode(standing, WIRE_RADIUS), WIRE_RADIUS + 1)
    thin = find_components(standing & ~thick, diagonal=True)
    attached = (
        np.bincount(thin.paint()[dilate(subject, WIRE_RADIUS)], minlength=len(thin.sizes)) > 0
    )
    wires = thin.paint(thin.values & attached & (thin.sizes >= LEAST_WIRE))
    wires &= rms_difference(backdrop.planes, backdrop.surface) > WIRE_CONTRAST
    return np.where(wires, np.float32(WIRE_LIFT), np.float32(LIFT) * erode(standing, 1))


def _within(side: slice, window: slice) -> slice:
    return slice(max(side.start - window.start, 0), max(side.stop - window.start, 0))


def _fractions(window: Box, shape: tuple[int, ...]) -> list[tuple[float, float]]:
    return [(side.start / n, side.stop / n) for side, n in zip(window, shape, strict=False)]


def _doubt(method: str, cues: Cues) -> Doubt | None:
    return "no clear subject" if is_doubtful(method, cues) else None


def _extent(points: Mask, view: View) -> Box:
    """The pixels that the true points of a coarse grid span, and the hints; or all, if none is."""
    sides = []
    for axis, length in enumerate(view.colors.shape[:2]):
        taken = points.max(1 - axis)[np.arange(length) * points.shape[axis] // length]
        if view.hints is not None:
            taken |= view.hints.max(1 - axis) > 0
        sides.append(slice(int(taken.argmax()), length - int(taken[::-1].argmax())))
    return sides[0], sides[1]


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


def _inpainted(colors: NDArray[np.uint8], known: Mask) -> NDArray[np.uint8]:
    """The image with its hidden parts filled from around them, so that they make no edges."""
    planes = [fill_gaps(colors[..., channel].astype(np.float32), known) for channel in range(3)]
    return np.rint(np.dstack(planes)).astype(np.uint8)
