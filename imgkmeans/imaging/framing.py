"""Resizing pictures: choosing the part that fills the new size, and resampling it with Pillow."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import OptionError, Size
from imgkmeans.imaging.depth import cast
from imgkmeans.runtime import map_tasks

Corners = tuple[int, int, int, int]  # left, top, right and bottom

_REDUCING_GAP = 3.0  # a picture is first shrunk in whole blocks, to this many times its new size


class Framing(NamedTuple):
    """The part of a picture that fills a new one. It may reach beyond the picture's sides."""

    left: float
    top: float
    right: float
    bottom: float
    width: int  # of the new picture
    height: int

    @classmethod
    def filling(cls, box: Corners, size: Size | None) -> "Framing":
        """Shrink a whole box to a longer side, or crop its middle to fill an exact size."""
        width, height = box[2] - box[0], box[3] - box[1]
        if isinstance(size, tuple):
            return cls._centered(box, size, min(width / size[0], height / size[1]))
        scale = min(size / max(width, height), 1) if size else 1
        return cls(*box, max(round(width * scale), 1), max(round(height * scale), 1))

    @classmethod
    def around(cls, box: Corners, size: tuple[int, int], margin: int) -> "Framing":
        """A box in the middle of an exact size, as large as a margin of new pixels allows."""
        check_margin(size, margin)
        across, down = (side - 2 * margin for side in size)
        return cls._centered(box, size, max((box[2] - box[0]) / across, (box[3] - box[1]) / down))

    @classmethod
    def _centered(cls, box: Corners, size: tuple[int, int], step: float) -> "Framing":
        """The sides are rounded, so that floating-point error puts none beyond the picture."""
        x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        across, down = (step * side / 2 for side in size)
        left, top, right, bottom = (
            round(at, 6) for at in (x - across, y - down, x + across, y + down)
        )
        return cls(left, top, right, bottom, *size)

    @property
    def steps(self) -> tuple[float, float]:
        """How many old pixels a new one spans, across and down."""
        return (self.right - self.left) / self.width, (self.bottom - self.top) / self.height

    def resample(self, frames: NDArray, has_alpha: bool = False) -> NDArray:
        """Resample (frames, height, width, channels) values. Beyond their sides they are 0.

        Colours are weighted by their alpha, so that what lies under clear pixels does not bleed.
        """
        if (part := self._part_of(frames)) is not None:
            return part
        if not has_alpha and frames.dtype == np.uint8 and frames.shape[-1] == 3:
            return np.stack(map_tasks(self._resample, frames))
        return np.stack([self._resample_planes(frame, has_alpha) for frame in frames])

    def resample_mask(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Resample a (frames, height, width) mask: True where it covers half of a new pixel."""
        return self.resample(mask[..., None] * np.uint8(255))[..., 0] > 127

    def _part_of(self, frames: NDArray) -> NDArray | None:
        """The pixels as they are, if the framing only crops them."""
        left, top = max(int(self.left), 0), max(int(self.top), 0)
        part = frames[:, top : top + self.height, left : left + self.width]
        is_exact = self[:4] == (left, top, left + part.shape[2], top + part.shape[1])
        return np.ascontiguousarray(part) if is_exact and self.steps == (1, 1) else None

    def _resample_planes(self, frame: NDArray, has_alpha: bool) -> NDArray:
        def resample_plane(channel: int) -> NDArray:
            if not has_alpha and frame.dtype == np.uint8:
                return self._resample(frame[..., channel])
            values = frame[..., channel].astype(np.float32)
            if has_alpha and channel < frame.shape[-1] - 1:
                values *= frame[..., -1]
            return self._resample(values)

        planes = np.stack(map_tasks(resample_plane, range(frame.shape[-1])), axis=-1)
        if has_alpha:
            planes[..., :-1] /= np.where(planes[..., -1:] > 0, planes[..., -1:], np.inf)
        return cast(planes.clip(0, frame.max()), frame.dtype)

    def _resample(self, plane: NDArray) -> NDArray:
        """Bicubic, since the wider ringing of Lanczos's filter leaves a faint halo in alpha."""
        from PIL import Image

        image, (left, top, right, bottom) = Image.fromarray(plane), self[:4]
        if min(left, top, image.width - right, image.height - bottom) < 0:
            x, y = math.floor(left), math.floor(top)
            canvas = Image.new(image.mode, (math.ceil(right) - x, math.ceil(bottom) - y))
            canvas.paste(image, (-x, -y))
            image = canvas
            left, top, right, bottom = left - x, top - y, right - x, bottom - y
        box, size = (left, top, right, bottom), (self.width, self.height)
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC, box, _REDUCING_GAP))


def check_margin(size: tuple[int, int], margin: int) -> None:
    """Refuse a margin that leaves nothing of an exact size."""
    if 2 * margin >= min(size):
        raise OptionError(
            f"A margin of {margin:,} pixels leaves no room in {size[0]:,} x {size[1]:,}; "
            "give less padding or a larger size."
        )
