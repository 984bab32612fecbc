"""The main subject of a photo: found in a small copy, then refined up to full size."""

from itertools import pairwise, takewhile
from math import log

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, box_mean, dilate, erode, rms_difference
from imgkmeans.imaging.resizing import resize
from imgkmeans.masks.doubts import Cues, Doubt, Estimate, edge_contrast, is_doubtful, mask_cues
from imgkmeans.masks.objects.backdrop import Backdrop, find_backdrop
from imgkmeans.masks.objects.backdrop_cut import cut_from_backdrop
from imgkmeans.masks.objects.backdrop_priors import (
    backdrop_prior,
    color_suffices,
    is_see_through,
    with_pale_parts,
)
from imgkmeans.masks.objects.keying import cut_from_key
from imgkmeans.masks.objects.mixtures import Opacity
from imgkmeans.masks.objects.refiner import FULL_OPACITY, ROUGH, TIGHT, opacity_of, refine_pyramid
from imgkmeans.masks.objects.saliency import cut_salient_object
from imgkmeans.masks.objects.subjects import Prediction, ambiguity, follow_hints, predict_subject
from imgkmeans.masks.objects.views import WORKING_PIXELS, Box, View

TRIMAP_BAND = 5  # a trimap leaves at most this many unknown pixels for each hint of either kind
NO_CONTRAST = 5  # with fewer levels across the outline, the "subject" is banding in a blank image
LEAST_CONTRAST = 16  # with fewer levels across the outline, the mask is doubtful
GAP = 0.02  # parts within this share of the side of each other, such as letters, form a group
DEBRIS = 0.004  # a group below this share of the largest one's area is dust

# Distances and areas are in pixels of the small copy.
SLIVER = 3  # a part that lies wholly this near to the image's border is a strip of its frame
MARGIN = 2  # the refiner may change pixels this far inside a mask's outline
GAP_DEPTH = 10  # it may also open spots of the backdrop's colour up to this far inside
LEAST_GAP = 4  # the least area of such a spot
VAGUE_REACH = 8  # further than this from the subject, weak odds are ignored
SETTLED = 0.93  # a blurred edge ends where its contrast reaches this share of the next wider one

SURE = 4.0  # near the outline, the refiner may change whatever has lower log-odds
SURE_GAP = -3.0  # a hole deep inside the subject must have lower log-odds somewhere
POSSIBLE = -1.0  # the close-up takes in everything that has higher log-odds
CLEAR_ENOUGH = 0.07  # a small photo whose odds have less `ambiguity` needs no close-up


def find_object(view: View, semantic: bool) -> Estimate:
    """Find a view's subject, with its opacity. If the view has a box, both cover only that."""
    if view.hints is None and (keyed := cut_from_key(view.colors)) is not None:
        opacity, doubt = opacity_of(keyed), None
    else:
        window, opacity = view.searched(), np.zeros(view.colors.shape[:2], np.uint8)
        method = _by_semantic_features if semantic else _by_color
        method = _by_trimap if _is_trimap(view) else method
        opacity[window], doubt = method(view.cropped(window).inpainted())
    opacity = opacity[view.box or ...]
    return Estimate(opacity > FULL_OPACITY // 2, doubt, opacity)


def _is_trimap(view: View) -> bool:
    """Whether the hints leave only a band between subject and background to be decided."""
    if view.hints is None:
        return False
    subject, background = np.count_nonzero(view.hints > 0), np.count_nonzero(view.hints < 0)
    unknown = view.hints.size - subject - background
    return bool(
        unknown <= min(subject + background, TRIMAP_BAND * subject, TRIMAP_BAND * background)
    )


def _by_trimap(view: View) -> tuple[Opacity, Doubt | None]:
    """Let the refiner decide the unknown pixels, starting from an alpha of one half."""
    levels = view.pyramid()
    if len(levels) == 1:
        levels.insert(0, view.halved())
    guess = np.array([0, FULL_OPACITY // 2, FULL_OPACITY], np.uint8)[levels[0].signs() + 1]
    return refine_pyramid(levels, guess, ROUGH, guess == FULL_OPACITY), None


def _by_color(view: View) -> tuple[Opacity, Doubt | None]:
    """Cut the small copy from its backdrop, or else by saliency, and refine that mask."""
    levels = view.pyramid()
    small = levels[0].colors
    if backdrop := find_backdrop(small):
        mask, doubt = cut_from_backdrop(backdrop, levels[0])
        doubt = doubt or _doubt("backdrop", mask_cues(small, mask))
        opacity = _refine_cut(levels, backdrop, _remove_debris(mask, levels[0]))
    else:
        mask, cues = cut_salient_object(levels[0])
        mask = _remove_debris(mask, levels[0])
        guess = (FULL_OPACITY * box_mean(mask.astype(np.float32), 2)).round().astype(np.uint8)
        opacity = refine_pyramid(levels, guess, ROUGH, erode(mask, MARGIN), polish=False)
        mask = _small_mask(levels, opacity)
        doubt = _doubt("saliency", cues | mask_cues(small, mask))
    contrast = edge_contrast(small, mask)
    if contrast < NO_CONTRAST and not levels[0].signs().any():
        return np.zeros_like(opacity), doubt
    return opacity, "little contrast" if contrast < LEAST_CONTRAST else doubt


def _small_mask(levels: list[View], opacity: Opacity) -> Mask:
    """Threshold a full-size opacity, at the size of the small copy."""
    step = 2 ** (len(levels) - 1)
    return opacity[::step, ::step] > FULL_OPACITY // 2


def _refine_cut(levels: list[View], backdrop: Backdrop, mask: Mask) -> Opacity:
    """Refine a mask cut from a backdrop, which is too wide at blurred edges and lacks holes."""
    small = levels[0].colors
    offsets = rms_difference(small.transpose(2, 0, 1), backdrop.surface)
    steps = pairwise(edge_contrast(small, mask, gap) for gap in range(MARGIN, GAP_DEPTH))
    blur = MARGIN + len(list(takewhile(lambda step: step[0] < SETTLED * step[1], steps)))
    gaps, deep = find_components(mask & (offsets <= backdrop.tolerance)), erode(mask, GAP_DEPTH)
    shallow = gaps.paint((gaps.sizes >= LEAST_GAP) & gaps.values & ~gaps.holding(deep))
    core = erode(mask, blur + 1) & ~dilate(shallow, MARGIN + 1)
    mostly_subject = 2 * offsets > dilate(offsets, blur)
    for _ in range(1 + blur // 2):  # peel from outside, as a dark line may enclose a pale part
        mask = mask & (erode(mask, 1) | mostly_subject)
    return refine_pyramid(levels, opacity_of(mask), TIGHT, core)


def _by_semantic_features(view: View) -> tuple[Opacity, Doubt | None]:
    """Find the subject with the networks, helped by colour if the backdrop is plain."""
    first, levels = predict_subject(view.colors, view.visible, view.boxed()), view.pyramid()
    if not (backdrop := find_backdrop(levels[0].colors)):
        return _by_odds(view, first, np.zeros_like(first.odds))
    standing, doubt = cut_from_backdrop(backdrop, levels[0])
    standing = _remove_debris(standing, levels[0])
    odds = resize(first.odds, standing.shape)
    if color_suffices(backdrop, standing, odds):
        return _refine_cut(levels, backdrop, with_pale_parts(backdrop, standing, odds)), doubt
    opacity, doubt = _by_odds(view, first, backdrop_prior(backdrop, standing, odds))
    return opacity, doubt or ("little contrast" if is_see_through(backdrop, odds) else None)


def _by_odds(view: View, first: Prediction, prior: Plane) -> tuple[Opacity, Doubt | None]:
    """Refine a prediction. Unless it is clear, first predict again on a close-up."""
    shape = view.colors.shape[:2]
    if view.colors.size <= 3 * WORKING_PIXELS and ambiguity(first.odds) < CLEAR_ENOUGH:
        window, prediction, disagreement = np.s_[0 : shape[0], 0 : shape[1]], first, 0.0
    else:
        window = view.around(_extent(resize(first.odds, prior.shape) + prior > POSSIBLE, view))
        prediction, disagreement = _predict_close_up(view, window, first)

    levels = view.cropped(window).pyramid()
    small, hints = levels[0].colors, levels[0].signs()
    odds = resize(prediction.odds, small.shape)
    odds += resize(prior, small.shape, _fractions(window, shape))
    if hinted := hints.any():
        odds = follow_hints(small, hints, odds, prediction.features)
    opacity = np.zeros(shape, np.uint8)
    opacity[window] = _refine_odds(levels, odds)
    found = _small_mask(levels, opacity[window])
    if not hinted and edge_contrast(small, found) < NO_CONTRAST:
        opacity, doubt = _by_color(view)  # the networks found nothing that has a visible outline
        return opacity, doubt or "no clear subject"
    cues = {"disagreement": disagreement, "ambiguity": log(ambiguity(odds))}
    return opacity, _doubt("semantic", cues | mask_cues(small, found))


def _refine_odds(levels: list[View], odds: Plane) -> Opacity:
    """Refine the networks' log-odds for the small copy."""
    odds = odds.copy()
    levels[0].enforce(odds)
    mask = _remove_debris(odds > 0, levels[0])
    belief = (1 + np.tanh(odds / 2)) / 2 * dilate(mask, VAGUE_REACH)
    guess = (FULL_OPACITY * belief).round().astype(np.uint8)
    # Deep inside, a dark crease is no hole, however like the background's shadows it is.
    gaps = find_components(~mask)
    solid = ~gaps.paint(gaps.holding(odds < SURE_GAP) & gaps.values)
    core = erode(mask & (odds > SURE), MARGIN) | erode(solid, GAP_DEPTH)
    return refine_pyramid(levels, guess, ROUGH, core)


def _predict_close_up(view: View, window: Box, first: Prediction) -> tuple[Prediction, float]:
    """The first prediction blended with one for a window, and how far the two disagree."""
    close = view.cropped(window)
    # A mirror image leads to other mistakes, so this helps even if the window is the whole view.
    visible, boxed = (m if m is None else m[:, ::-1] for m in (close.visible, close.boxed()))
    mirrored = predict_subject(close.colors[:, ::-1], visible, boxed)
    odds, features = mirrored.odds[:, ::-1], mirrored.features[:, ::-1]
    earlier = resize(first.odds, odds.shape, _fractions(window, view.colors.shape))
    weight = np.float32(close.colors.size / view.colors.size)  # the first saw less detail
    one, other = earlier > 0, odds > 0
    prediction = Prediction(odds + weight / (1 + weight) * (earlier - odds), features)
    return prediction, (one ^ other).sum() / max((one | other).sum(), 1)


def _fractions(window: Box, shape: tuple[int, ...]) -> list[tuple[float, float]]:
    return [(side.start / n, side.stop / n) for side, n in zip(window, shape, strict=False)]


def _doubt(method: str, cues: Cues) -> Doubt | None:
    return "no clear subject" if is_doubtful(method, cues) else None


def _extent(points: Mask, view: View) -> Box:
    """The box around a coarse grid's true points and the hints, or the whole view if empty."""
    sides = []
    for axis, length in enumerate(view.colors.shape[:2]):
        taken = points.max(1 - axis)[np.arange(length) * points.shape[axis] // length]
        if view.hints is not None:
            taken |= view.hints.max(1 - axis) > 0
        sides.append(slice(int(taken.argmax()), length - int(taken[::-1].argmax())))
    return sides[0], sides[1]


def _remove_debris(mask: Mask, view: View) -> Mask:
    """Drop slivers along the frame, and specks far from the subject, unless they hold a hint."""
    parts = find_components(mask, diagonal=True)
    if len(parts.sizes) <= 2:
        return mask
    wanted, inner = view.signs() > 0, np.zeros_like(mask)
    inner[SLIVER:-SLIVER, SLIVER:-SLIVER] = True
    held = parts.holding(inner | wanted)
    mask = parts.paint(held) if held.any() else mask
    groups = find_components(dilate(mask, round(GAP / 2 * mask.size**0.5)), diagonal=True).paint()
    sizes = np.bincount(groups[mask], minlength=groups.max() + 1)
    kept = sizes >= DEBRIS * sizes.max()
    kept[groups[wanted]] = True
    return mask & kept.take(groups)
