"""Cutting a subject from a plain backdrop by colour.

Whatever has another hue than the backdrop is subject. What is merely darker or lighter may be
shade, so it is left to a graph cut in which only sharp edges are cheap: a shadow fades into the
backdrop and stays with it, while a white cup has an outline and is cut out. Last, holes where the
backdrop shows through are removed.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, border_pixels, dilate, erode, rms_difference
from imgkmeans.imaging.graphs import cut_pixels
from imgkmeans.imaging.labels import means_by_label
from imgkmeans.imaging.resizing import enlarge_labels, fill_gaps
from imgkmeans.masks.doubts import Doubt
from imgkmeans.masks.objects.backdrop import FLAT_BLOCK, RIPPLE_REACH, Backdrop, is_shade
from imgkmeans.masks.objects.superpixel_graph import SuperpixelGraph
from imgkmeans.masks.objects.views import View

BLEEDING = 0.4  # share of an edge's contrast that JPEG bleeds into the pixels beside it
# Shade counts as subject, even without an edge, once it is this share of the image's side thick.
# A lower value keeps more of pale subjects, and also more of wide shadows.
THICKEST_SHADE = 0.2
OUTLINE_GAIN = 0.15  # gain for pixels just inside an edge, so that the cut closes gaps in outlines
OPEN_REACH = 16  # a pixel with this many pixels of bare backdrop all around is never subject
SPECK = 1e-4  # share of the image below which a part is dust, and a hole is print or a highlight

LONGEST_SHADOW = 0.12  # share of the side; shade further from the mask may be a lost pale subject
MOST_UNEXPLAINED = 0.1  # the mask is doubtful if such shade covers this share of its area
PALE = 24  # levels of contrast below which an outline with no edge is a guess, as around glass
MOST_GUESSED = 0.1  # the mask is doubtful if this share of its outline is such a guess

# A hole's "miss" is its distance from the colour that the backdrop would have there. Its "wall" is
# the subject around it.
SHADOW_SLACK = 1.5  # a hole may miss by this many standard deviations of its own shading
SHADOW_TINT = 0.1  # share of that slack that may be a difference in hue
WALL_REACH = 4  # pixels from a hole's rim at which its wall is measured
WALL_CONTRAST = 1.5  # a wall must miss by this many times as much as the rim does
WALL_SHARE = 0.4  # share of the rim that must have a wall
SHARP_WALL = 0.45  # share of its full contrast that a wall must have within `WALL_REACH`
PRINT_LETTERS = 4  # an area with this many islands in it is a printed label
LEAST_LETTER = 8  # pixels that such an island must have


def cut_from_backdrop(backdrop: Backdrop, view: View) -> tuple[Mask, Doubt | None]:
    """Find everything that stands before the backdrop of a small view."""
    planes, surface, offsets, tolerance, costs, edges, flat, reached = backdrop
    same_hue = is_shade(planes, surface, tolerance)
    contrast = dilate(offsets, RIPPLE_REACH)
    shade = same_hue | (offsets < BLEEDING * contrast)
    bare = enlarge_labels(_open_backdrop(flat, reached), edges.shape) & (offsets <= tolerance)

    # The gain of taking each pixel for subject: high for another hue, and faint for shade.
    faint = np.float32(1 / (THICKEST_SHADE * edges.size**0.5))
    gains = np.where(shade, faint, np.float32(1))
    near_bare = erode(offsets <= tolerance, 1) & dilate(bare, 2 * FLAT_BLOCK)
    standing_out = offsets > np.maximum(tolerance, BLEEDING * contrast)
    gains[dilate(near_bare, FLAT_BLOCK + 1) & dilate(edges, 2) & standing_out] += OUTLINE_GAIN
    gains[bare] = -faint
    gains[erode(bare, OPEN_REACH)] = -np.inf
    gains[erode(~shade, 1)] = np.inf
    if view.signs().any():
        graph = SuperpixelGraph.of(view.colors)
        hint_map = graph.spread_hints(view.signs()).take(graph.labels)
        gains[dilate(hint_map < -0.5, FLAT_BLOCK)] = -1  # superpixels follow edges only roughly
        gains[(hint_map > 0.5) & ~bare] = 1
    view.enforce(gains)
    numbers = np.cumsum(flat, dtype=np.int32).reshape(flat.shape) * flat
    mask = cut_pixels(gains, [costs[:, :-1], costs[:-1]], enlarge_labels(numbers, edges.shape))

    # Remove backdrop that shows through the subject, and then dust.
    candidates = (same_hue | (offsets < BLEEDING / 2 * contrast)) & ~edges & (gains <= faint)
    mask &= ~_find_holes(backdrop, mask, candidates)
    parts = find_components(mask, diagonal=True)
    mask = parts.at_least(min(SPECK * mask.size, parts.sizes[1:].max(initial=0) / 20))

    far = view.allowed() & ~dilate(mask, int(LONGEST_SHADOW * mask.size**0.5))
    unexplained = np.count_nonzero(far & (offsets > 3 * tolerance))
    outline = mask & ~erode(mask, 1)
    guessed = outline & ~dilate(edges, 2) & (dilate(offsets, 2) < PALE)
    doubtful = unexplained > MOST_UNEXPLAINED * mask.sum()
    doubtful |= guessed.sum() > MOST_GUESSED * outline.sum()
    return mask, "little contrast" if doubtful else None


def _open_backdrop(flat: Mask, reached: Mask) -> Mask:
    """The blocks that the border reaches without squeezing through a gap in an outline."""
    components = find_components(erode(flat, 1) & reached)
    on_border = np.bincount(border_pixels(components.paint()), minlength=len(components.sizes)) > 0
    return dilate(components.paint(on_border & components.values), 1)


def _find_holes(backdrop: Backdrop, mask: Mask, candidates: Mask) -> Mask:
    """Which candidates, smooth areas of the backdrop's hue, are holes, as in a mug's handle.

    A hole continues the backdrop, shadows included, and has a sharp wall all around. A pale part of
    the subject has no wall, a highlight has a soft one, and a white label has print on it.
    """
    planes, surface, tolerance = backdrop.planes, backdrop.surface, backdrop.tolerance
    components = find_components(erode(candidates & mask, 1))  # eroding closes gaps in a wall
    is_hole = components.values & (components.sizes >= SPECK * mask.size)
    if not is_hole.any():
        return np.zeros_like(mask)
    labels = components.paint(np.arange(len(is_hole), dtype=np.int32) * is_hole)
    inner, outside = labels > 0, erode(~mask, WALL_REACH)
    rim = inner & ~erode(inner, 1)
    mean = partial(means_by_label, labels, len(is_hole), where=inner)

    shading = (planes.mean(0) + 1) / (surface.mean(0) + 1)
    misses = rms_difference(planes, surface * fill_gaps(shading, outside))
    np.minimum(misses, rms_difference(planes, surface), out=misses)
    variation = np.sqrt(np.maximum(mean(shading**2) - mean(shading) ** 2, 0))
    deepest_shadow = 1 - shading[outside & dilate(mask, 4 * WALL_REACH)].min(initial=1)
    slack = np.minimum(SHADOW_SLACK * variation, deepest_shadow) * surface.mean()
    is_hole &= mean(misses) <= tolerance + slack
    tints = np.array([mean(plane) for plane in planes - surface * shading])
    is_hole &= rms_difference(tints, np.zeros(1)) <= tolerance + SHADOW_TINT * slack

    walls = dilate(misses, WALL_REACH)
    is_hole &= mean(walls > WALL_CONTRAST * misses + 2 * tolerance, where=rim) > WALL_SHARE
    is_hole &= mean(walls, where=rim) >= SHARP_WALL * mean(dilate(walls, 2 * WALL_REACH), where=rim)
    is_hole &= _count_islands(components.paint(is_hole), labels, len(is_hole)) < PRINT_LETTERS
    holes = components.paint(is_hole)
    return holes | dilate(holes, WALL_REACH) & (misses < walls / 2)


def _count_islands(holes: Mask, labels: NDArray, count: int) -> NDArray:
    """For each label, how many islands of at least `LEAST_LETTER` pixels its hole encloses."""
    islands = find_components(~holes, diagonal=True)
    numbers, first_runs = np.unique(islands.owners, return_index=True)
    firsts = islands.starts[first_runs[(numbers > 0) & (islands.sizes[numbers] >= LEAST_LETTER)]]
    # The pixel before an island's first one belongs to the hole around it.
    return np.bincount(labels.reshape(-1)[firsts - 1], minlength=count)
