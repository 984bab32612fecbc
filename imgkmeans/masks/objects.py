"""The main subject of a photo: found in a small copy, then refined up to full size."""

from math import log

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, dilate, erode, rms_difference
from imgkmeans.imaging.resizing import enlarge_labels, resize
from imgkmeans.masks.backdrop import cut_from_backdrop, find_backdrop
from imgkmeans.masks.banded_cuts import cut_by_odds, cut_doubled
from imgkmeans.masks.doubts import Cues, Doubt, Estimate, is_doubtful, mask_cues
from imgkmeans.masks.edge_profiles import blur_reach, edge_contrasts
from imgkmeans.masks.keying import cut_from_key
from imgkmeans.masks.matting import snap
from imgkmeans.masks.saliency import cut_salient_object
from imgkmeans.masks.subjects import Prediction, ambiguity, follow_hints, predict_subject
from imgkmeans.masks.superpixel_graph import spread_hints
from imgkmeans.masks.views import WORKING_PIXELS, Box, View

SNAP_REACH = 2  # pixels that the outline may move at each size
NO_CONTRAST = 5  # in levels across the outline: less is the banding of a blank image
LEAST_CONTRAST = 16  # and less than this is doubtful
SLIVER = 3  # pixels of the small copy: a part this close to the frame all along is the frame's own
GAP = 0.02  # of the side: parts this near each other, such as letters, are judged together
DEBRIS = 0.004  # of the largest such group: smaller ones are dust

CLEAR_ENOUGH = 0.07  # a small photo whose odds are less ambiguous needs no close-up
POSSIBLE = -1.0  # the close-up takes in all that has higher log-odds
BACKDROP_PRIOR = 2.0  # log-odds for standing on a backdrop: more keeps pale parts, and shadows
WIRE_PRIOR = 20.0  # and for a part too thin for the networks to see
WIRE_RADIUS, LEAST_WIRE = 3, 30  # pixels of the small copy: its most half-width, and least area
WIRE_CONTRAST = 30  # levels: a fainter line is a crease or a shadow


def find_object(view: View, semantic: bool) -> Estimate:
    """Find a view's subject. Given a box, the mask has the box's shape."""
    if view.hints is None and (keyed := cut_from_key(view.colors)) is not None:
        return Estimate(keyed[view.box or ...])
    if view.box is not None:
        view = view.cropped(view.around(view.box))
    mask, doubt = _by_semantic_features(view) if semantic else _by_color(view)
    return Estimate(mask[view.box or ...], doubt)


def _by_color(view: View) -> Estimate:
    """Cut at the top of an image pyramid, and snap the outline to each larger level in turn."""
    small, constraints, larger = view.pyramid()
    if backdrop := find_backdrop(small):
        hint_map = spread_hints(small, constraints.hints) if constraints.hints.any() else None
        mask, doubt = cut_from_backdrop(backdrop, constraints, hint_map)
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
    mask = _remove_debris(mask, constraints.hints > 0)
    for level in larger:
        mask = enlarge_labels(mask, level.shape)
        snap(level, mask, SNAP_REACH)
    if backdrop and (reach := blur_reach(view.colors, mask)) > SNAP_REACH:
        snap(view.colors, mask, reach)
    return Estimate(mask, doubt)


def _by_semantic_features(view: View) -> Estimate:
    """Cut by the networks' odds at the top of an image pyramid, and again at each larger level."""
    shape = view.colors.shape[:2]
    first = predict_subject(view.colors, view.visible, view.boxed())
    prior = _backdrop_prior(view, first.odds)
    if view.colors.size <= 3 * WORKING_PIXELS and ambiguity(first.odds) < CLEAR_ENOUGH:
        window, prediction, disagreement = np.s_[0 : shape[0], 0 : shape[1]], first, 0.0
    else:
        window = view.around(_extent(resize(first.odds, prior.shape) + prior > POSSIBLE, view))
        prediction, disagreement = _predict_close_up(view, window, first)

    small, constraints, larger = view.cropped(window).pyramid()
    odds = resize(prediction.odds, small.shape)
    odds += resize(prior, small.shape, _fractions(window, shape))
    if hinted := constraints.hints.any():
        odds = follow_hints(small, constraints.hints, odds, prediction.features)
    found = _remove_debris(cut_by_odds(small, odds, constraints), constraints.hints > 0)
    if not hinted and edge_contrasts(small, found)[SNAP_REACH] < NO_CONTRAST:
        mask, doubt = _by_color(view)  # nothing was recognised, or something in a blank image
        return Estimate(mask, doubt or "no clear subject")
    cues = {"disagreement": disagreement, "ambiguity": log(ambiguity(odds))}
    doubt = _doubt("semantic", cues | mask_cues(small, found))
    for level in larger:
        found = cut_doubled(level, found)
    mask = np.zeros(shape, bool)
    mask[window] = found
    return Estimate(mask, doubt)


def _predict_close_up(view: View, window: Box, first: Prediction) -> tuple[Prediction, float]:
    """The first prediction blended with one for a window, and how far the two disagree."""
    close = view.cropped(window)
    # A mirror image leads to other mistakes, which helps even if the window is the whole.
    visible, boxed = (m if m is None else m[:, ::-1] for m in (close.visible, close.boxed()))
    second = predict_subject(close.colors[:, ::-1], visible, boxed).mirrored()
    earlier = resize(first.odds, second.odds.shape, _fractions(window, view.colors.shape))
    weight = np.float32(close.colors.size / view.colors.size)  # the first saw less detail
    one, other = earlier > 0, second.odds > 0
    prediction = second._replace(odds=second.odds + weight / (1 + weight) * (earlier - second.odds))
    return prediction, (one ^ other).sum() / max((one | other).sum(), 1)


def _backdrop_prior(view: View, odds: Plane) -> Plane:
    """Log-odds to add for what stands on a plain backdrop, most for the subject's wires."""
    small, constraints, _ = view.pyramid()
    if not (backdrop := find_backdrop(small)):
        return np.zeros_like(odds)
    standing = cut_from_backdrop(backdrop, constraints, None).mask
    thick = dilate(erode(standing, WIRE_RADIUS), WIRE_RADIUS + 1)
    thin = find_components(standing & ~thick, diagonal=True)
    attached = thin.holding(dilate(resize(odds, small.shape) > 0, WIRE_RADIUS))
    wires = thin.paint(attached & (thin.sizes >= LEAST_WIRE))
    wires &= rms_difference(backdrop.planes, backdrop.surface) > WIRE_CONTRAST
    return np.where(wires, np.float32(WIRE_PRIOR), np.float32(BACKDROP_PRIOR) * erode(standing, 1))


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


def _remove_debris(mask: Mask, wanted: Mask) -> Mask:
    """Drop slivers along the frame, and specks far from the subject, unless they hold a hint."""
    parts = find_components(mask, diagonal=True)
    if len(parts.sizes) <= 2:
        return mask
    inner = np.zeros_like(mask)
    inner[SLIVER:-SLIVER, SLIVER:-SLIVER] = True
    held = parts.holding(inner | wanted)
    mask = parts.paint(held) if held.any() else mask
    groups = find_components(dilate(mask, round(GAP / 2 * mask.size**0.5)), diagonal=True).paint()
    sizes = np.bincount(groups[mask], minlength=groups.max() + 1)
    kept = sizes >= DEBRIS * sizes.max()
    kept[groups[wanted]] = True
    return mask & kept.take(groups)
