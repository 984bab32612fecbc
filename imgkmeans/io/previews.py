"""The sheet of ``preview()``: captioned pictures side by side, above a strip of colours."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.picture import Picture

# All in pixels.
_SIDES = 320, 800  # the least and the most that a panel's longer side may be
_MARGIN, _CAPTION_HEIGHT, _STRIP_HEIGHT, _CHECK_SIDE = 12, 26, 40, 8


def fitted(picture: NDArray) -> NDArray:
    """Resize a picture to a panel by nearest neighbour. Averaging would hide banding and noise."""
    longer = max(picture.shape[:2])
    zoom = np.clip(longer, *_SIDES) / longer
    rows, columns = (
        (np.arange(max(1, round(side * zoom))) / zoom).astype(int) for side in picture.shape[:2]
    )
    return picture[rows[:, None], columns]


def draw_sheet(panels: Mapping[str, NDArray], colors: NDArray, shares: NDArray) -> Picture:
    """Lay out `fitted` pictures of one size under their captions, and the colours below them."""
    height, width = next(iter(panels.values())).shape[:2]
    pitch, strip_top = max(width, _SIDES[0]) + _MARGIN, _CAPTION_HEIGHT + height + _MARGIN
    size = len(panels) * pitch + _MARGIN, strip_top + _STRIP_HEIGHT + _MARGIN
    sheet = Image.new("RGB", size, "white")
    for number, (caption, panel) in enumerate(panels.items()):
        left = _MARGIN + number * pitch
        ImageDraw.Draw(sheet).text((left, _CAPTION_HEIGHT // 5), caption, "black", font_size=14)
        sheet.paste(_over_checks(panel), (left, _CAPTION_HEIGHT))
    strip = draw_strip(colors, shares, _STRIP_HEIGHT, sheet.width - 2 * _MARGIN)
    sheet.paste(_over_checks(strip), (_MARGIN, strip_top))
    return Picture.of(np.array(sheet), NO_METADATA)


def draw_strip(colors: NDArray, shares: NDArray, height: int, width: int) -> NDArray:
    """The colours side by side. Half of the width is divided by their shares, and half equally."""
    edges = np.cumsum(shares + 1 / len(colors)) / 2 * width
    columns = np.searchsorted(edges, np.arange(width) + 0.5).clip(max=len(colors) - 1)
    return np.repeat(colors[columns][None], height, axis=0)


def _over_checks(picture: NDArray) -> Image.Image:
    checks = (np.indices(picture.shape[:2]) // _CHECK_SIDE).sum(0) % 2
    ground = Image.fromarray(np.where(checks, 200, 240).astype(np.uint8)).convert("RGBA")
    return Image.alpha_composite(ground, Image.fromarray(to_rgba(to_depth(picture, np.uint8))))
