"""A photo or a part of it, with the user's box and hints, and its image pyramid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask
from imgkmeans.imaging.graphs import Constraints
from imgkmeans.imaging.resizing import block_maxima, fill_gaps, shrink

Box = tuple[slice, slice]  # rows and columns

WORKING_PIXELS = 320_000  # at most, in the small copy: thin parts against time
CONTEXT = 0.15  # of a box's side: the margin around it that shows what the background is like


class View(NamedTuple):
    """An RGB image, or a part of one, and what the user says of it."""

    colors: NDArray[np.uint8]
    visible: Mask | None
    box: Box | None
    hints: NDArray[np.int8] | None  # 1 for subject and -1 for background

    def around(self, part: Box) -> Box:
        """A part with a margin of context."""
        margin = 4 + int(CONTEXT * self.colors[part][..., 0].size ** 0.5)
        return widened(part, margin, self.colors.shape)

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


def widened(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """A box with a margin, as far as an image of this shape reaches."""
    rows, columns = (
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, length in zip(box, shape, strict=False)
    )
    return rows, columns


def _within(side: slice, window: slice) -> slice:
    return slice(max(side.start - window.start, 0), max(side.stop - window.start, 0))


def _inpainted(colors: NDArray[np.uint8], known: Mask) -> NDArray[np.uint8]:
    """The image with its hidden parts filled from around them, so that they make no edges."""
    planes = [fill_gaps(colors[..., channel].astype(np.float32), known) for channel in range(3)]
    return np.rint(np.dstack(planes)).astype(np.uint8)
