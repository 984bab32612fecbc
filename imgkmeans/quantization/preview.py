"""A sheet for judging a quantized image by eye."""

import numpy as np
from PIL import Image, ImageDraw

from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.picture import Picture
from imgkmeans.quantization.difference import Difference, ciede2000
from imgkmeans.quantization.palette import Palette, draw_strip

_SIDES = 320, 800  # a panel's least and greatest longer side
_MARGIN, _CAPTION, _STRIP, _CHECK = 12, 26, 40, 8
_BRIGHTEST_ERROR = 15
_HEAT = np.array([(0, 0, 0), (80, 20, 120), (220, 60, 60), (255, 200, 40), (255, 255, 255)])


def draw_preview(
    before: np.ndarray, after: np.ndarray, palette: Palette, error: Difference
) -> Picture:
    """Lay out two (height, width, channels) pictures, their difference and the palette."""
    height, width = before.shape[:2]
    zoom = np.clip(max(height, width), *_SIDES) / max(height, width)
    # Picking pixels, where averaging would hide the very banding and noise that are to be judged.
    rows, columns = (
        (np.arange(max(1, round(side * zoom))) / zoom).astype(int) for side in (height, width)
    )
    before, after = (to_rgba(picture[rows[:, None], columns]) for picture in (before, after))
    heat = ciede2000(before.reshape(-1, 4), after.reshape(-1, 4)).reshape(before.shape[:2])
    stops = np.linspace(0, _BRIGHTEST_ERROR, len(_HEAT))
    panels = {
        "before": before,
        f"{len(palette)} colours, PSNR {error.psnr:.1f} dB": after,
        f"CIEDE2000, mean {error.ciede2000:.2f}; white is {_BRIGHTEST_ERROR}": np.dstack(
            [np.interp(heat, stops, channel) for channel in _HEAT.T]
        ).astype(np.uint8),
    }
    pitch, strip_top = max(len(columns), _SIDES[0]) + _MARGIN, _CAPTION + len(rows) + _MARGIN
    sheet = Image.new("RGB", (3 * pitch + _MARGIN, strip_top + _STRIP + _MARGIN), "white")
    for number, (caption, panel) in enumerate(panels.items()):
        left = _MARGIN + number * pitch
        ImageDraw.Draw(sheet).text((left, _CAPTION // 5), caption, "black", font_size=14)
        sheet.paste(_over_checks(panel), (left, _CAPTION))
    sheet.paste(
        _over_checks(draw_strip(palette, _STRIP, 3 * pitch - _MARGIN)), (_MARGIN, strip_top)
    )
    return Picture.of(np.array(sheet), NO_METADATA)


def _over_checks(picture: np.ndarray) -> Image.Image:
    checks = (np.indices(picture.shape[:2]) // _CHECK).sum(0) % 2
    ground = Image.fromarray(np.where(checks, 200, 240).astype(np.uint8)).convert("RGBA")
    return Image.alpha_composite(ground, Image.fromarray(to_rgba(to_depth(picture, np.uint8))))
