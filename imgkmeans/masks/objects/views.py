"""A photo or a part of it, with the user's box and hints, and its image pyramid."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, Plane
from imgkmeans.imaging.resizing import block_maxima, enlarge_labels, fill_gaps, shrink
from imgkmeans.imaging.window import bounding_box

Box = tuple[slice, slice]  # rows and columns

# Subjects are found in a "small copy" of at most this many pixels. More keep thinner parts.
WORKING_PIXELS = 320_000
BOX_MARGIN = 0.15  # share of a box's side that is added around it, to show the background


class View(NamedTuple):
    """An RGB image, or a part of one, with the user's box and hints."""

    colors: NDArray[np.uint8]
    visible: Mask | None
    box: Box | None
    hints: NDArray[np.int8] | None  # 1 for subject and -1 for background

    def around(self, part: Box) -> Box:
        """A part of the view, widened by a margin that shows its background."""
        margin = 4 + int(BOX_MARGIN * self.colors[part][..., 0].size ** 0.5)
        return widened(part, margin, self.colors.shape)

    def searched(self) -> Box:
        """Where to look for the subject: around the box, or within any transparent margins."""
        if self.box is not None:
            return self.around(self.box)
        return np.s_[:, :] if self.visible is None else bounding_box(self.visible)

    def cropped(self, window: Box) -> "View":
        """The part of the view that lies in a window."""
        visible = None if self.visible is None else self.visible[window]
        hints = None if self.hints is None else self.hints[window]
        box = self.box and (_within(self.box[0], window[0]), _within(self.box[1], window[1]))
        return View(np.ascontiguousarray(self.colors[window]), visible, box, hints)

    def inpainted(self) -> "View":
        """The same, with hidden pixels filled from around them, so that they make no edges."""
        if self.visible is None or self.visible.all():
            return self._replace(visible=None)
        factor = working_factor(self.visible.size)
        shown, colors = ~block_maxima(~self.visible, factor), self.colors.copy()
        for channel, small in enumerate(shrink(self.colors, factor).transpose(2, 0, 1)):
            filled = np.rint(fill_gaps(small.astype(np.float32), shown)).astype(np.uint8)
            filled = enlarge_labels(filled, colors.shape) if factor > 1 else filled
            np.copyto(colors[..., channel], filled, where=~self.visible)
        return self._replace(colors=colors)

    def halved(self) -> "View":
        """The same at half the size. A hint or a hidden pixel takes its whole block."""
        visible = None if self.visible is None else ~block_maxima(~self.visible, 2)
        if (hints := self.hints) is not None:
            hints = block_maxima(hints > 0, 2).astype(np.int8) - block_maxima(hints < 0, 2)
        box = self.box and (_halved(self.box[0]), _halved(self.box[1]))
        return View(shrink(self.colors, 2), visible, box, hints)

    def pyramid(self) -> list["View"]:
        """The view at sizes that double, from the small copy up to the view itself."""
        if self.colors.size <= 3 * WORKING_PIXELS:
            return [self]
        return [*self.halved().pyramid(), self]

    def allowed(self) -> Mask:
        """The pixels that may be subject without a hint: those that are visible and in the box."""
        boxed = self.boxed()
        allowed = np.ones(self.colors.shape[:2], bool) if boxed is None else boxed
        return allowed if self.visible is None else allowed & self.visible

    def enforce(self, gains: Plane) -> None:
        """Make the gain of being subject infinite, either way, where the user has decided."""
        gains[~self.allowed() | (self.signs() < 0)] = -np.inf
        gains[self.signs() > 0] = np.inf

    def signs(self) -> NDArray[np.int8]:
        """The hints, which are all 0 if none were given."""
        return np.zeros(self.colors.shape[:2], np.int8) if self.hints is None else self.hints

    def boxed(self) -> Mask | None:
        """The pixels in the box, if there is one."""
        if self.box is None:
            return None
        inside = np.zeros(self.colors.shape[:2], bool)
        inside[self.box] = True
        return inside


def working_factor(pixels: int) -> int:
    """The power of two that shrinks an image of so many pixels to about the small copy's size."""
    return 1 << (pixels // WORKING_PIXELS).bit_length() // 2


def widened(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """A box with a margin, as far as an image of this shape reaches."""
    rows, columns = (
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, length in zip(box, shape, strict=False)
    )
    return rows, columns


def _within(side: slice, window: slice) -> slice:
    return slice(max(side.start - window.start, 0), max(side.stop - window.start, 0))


def _halved(side: slice) -> slice:
    return slice(side.start // 2, -(-side.stop // 2))
