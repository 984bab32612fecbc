"""Pages to learn from: scans with their ink marked by hand, and print that is made up here.

The maps are ink, solid dark areas (a box, a scanner's lid), ink that is lighter than its ground,
and writing of either kind that is too large for the network to judge well.
"""

import string
from pathlib import Path

import cv2
import numpy as np
from distortions import (
    Example,
    blur,
    clouds,
    grain,
    lighting,
    log_uniform,
    ramp,
    rectangle,
    stored,
    view,
)
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

SIDE = 480
HELD_OUT = ("DIBCO2011", "DIBCO2016")
FONTS = ("Sans", "Sans-Bold", "Sans-ExtraLight", "SansMono", "Serif", "Serif-Bold", "Serif-Italic")
SOLID_WIDTH = 21  # pixels from which a dark area is solid
OVERSIZE = 10, 15  # the mean width of strokes from which they may be, and are, too large
LETTERS = list(
    4 * string.ascii_lowercase + string.ascii_uppercase + string.digits + ".,-" + 30 * " "
)


class Pages:
    """Endless random examples from a folder of `images` and `truth`."""

    TURNED = 0.12  # seldom, since writing that leans backward is likely to be show-through

    def __init__(self, folder: Path, rng: Generator, hold_out: bool) -> None:
        self.rng, self.scans, shares = rng, [], []
        for number, path in enumerate(sorted((folder / "images").iterdir())):
            if not (hold_out and self.is_held_out(number, path)):
                grey = np.array(Image.open(path).convert("L"))
                ink = np.array(Image.open(folder / "truth" / f"{path.stem}.png").convert("L")) < 128
                solid = _solid(ink)
                self.scans.append(np.dstack([grey, ink * np.uint8(255), solid * np.uint8(255)]))
                shares.append(3 if path.name.startswith("DIBCO") else 1)  # the most varied
        self.shares = np.array(shares) / sum(shares)
        self.sheets = [_sheet(rng) for _ in range(80)]

    @staticmethod
    def is_held_out(number: int, path: Path) -> bool:
        """Whole collections are, since the pages of one are alike."""
        return path.name.startswith(HELD_OUT)

    def example(self) -> Example:
        """A page, perhaps with boxes, on a desk, in poor light, or with its tones reversed."""
        rng = self.rng
        printed = rng.random() < 0.27
        page, ink, solid = self._print() if printed else self._scan()
        opposite, oversize = np.zeros_like(ink), ink * ramp(_stroke_width(ink), *OVERSIZE)
        if rng.random() < 0.1:
            page, ink, solid, opposite = _reversed(rng, page, ink)
        elif rng.random() < (0.3 if printed else 0.04):
            box = rectangle(rng, SIDE, 0.1, 0.6)
            paper, light = np.median(page[::8, ::8]), self._text() * (rng.random() < 0.3)
            page += box * (paper * np.maximum(rng.uniform(0, 0.3), light) - page)
            ink, oversize, opposite = ink * (1 - box), oversize * (1 - box), box * light
            solid = np.maximum(solid * (1 - box), box - opposite)
        if rng.random() < 0.16:
            sheet, tone = rectangle(rng, SIDE, 0.65, 1.1), rng.choice([0.25, 1.0]) * rng.random()
            texture = log_uniform(rng, 0.01, 0.2) * clouds(rng, SIDE, log_uniform(rng, 2, 60))
            dark = tone < 0.4 * np.median(page[::8, ::8])
            page += (1 - sheet) * (tone * (1 + texture) - page)
            ink, solid, opposite = ink * sheet, solid * sheet + dark * (1 - sheet), opposite * sheet
            oversize *= sheet
        if rng.random() < (0.3 if ink.any() else 0.6):
            page *= lighting(rng, SIDE)
        if rng.random() < (0.8 if printed else 0.3):
            contrast = np.ptp(page[::4, ::4]) if (ink + opposite).any() else 2
            page += contrast * log_uniform(rng, 0.003, 0.06) * grain(rng, SIDE)
        page, step = stored(rng, page, 0.3 if printed else 0.12)
        return Example(1 - page, step, [ink, solid, opposite, oversize])

    def _scan(self) -> tuple[np.ndarray, ...]:
        rng = self.rng
        scan = self.scans[rng.choice(len(self.scans), p=self.shares)]
        if rng.random() < 0.3:
            layers = view(rng, scan, SIDE, 1, 0)
        else:
            scale = log_uniform(rng, *((0.7, 1.5) if rng.random() < 0.65 else (0.4, 6)))
            layers = view(rng, scan, SIDE, scale, rng.normal(0, 8))
        page, ink, solid = cv2.split(layers)
        page **= log_uniform(rng, 0.7, 1.4)
        paper = np.median(page[::8, ::8])
        if rng.random() < 0.2:  # ink that fades from place to place
            fading = (0.75 + 0.25 * clouds(rng, SIDE, log_uniform(rng, 40, 300))).clip(0.35, 1)
            page += (1 - solid) * (1 - fading) * (paper - page)
        if rng.random() < 0.2:
            page *= self._show_through(1 - (page * ink).sum() / (paper * ink.sum() + 1e-6))
        if rng.random() < 0.15:
            page *= _stains(rng)
        if rng.random() < 0.1:
            page = blur(page, rng.uniform(0.5, 1.2))
        if rng.random() < 0.2:  # a pale exposure, or chalk that has been reversed
            page = 1 - (1 - page) * rng.uniform(0.4, 1)
            solid *= page < 0.4 * np.median(page[::8, ::8])
        return page, ink, solid

    def _print(self) -> tuple[np.ndarray, ...]:
        rng = self.rng
        ink = self._text()
        if (kind := rng.random()) < 0.2:
            ink[:] = 0
        elif kind < 0.4:
            ink *= rectangle(rng, SIDE, 0.08, 0.7) > 0.5
        darkness = np.full_like(ink, strongest := rng.choice([1, *rng.uniform(0.3, 1, 2)]))
        if (greys := rng.random() < 0.5) and strongest > 0.6:
            darkness[rectangle(rng, SIDE, 0.3, 0.9) > 0.5] = rng.uniform(0.2, 0.6)
        laid = blur(ink, rng.uniform(0.3, 1)) if rng.random() < 0.7 else ink
        if rng.random() < 0.15:  # chalk and pencil
            laid = laid * (0.8 + 0.2 * grain(rng, SIDE)).clip(0.2, 1)
        page = rng.choice([1, *rng.uniform(0.5, 1, 2)]).astype(np.float32) * (1 - darkness * laid)
        if rng.random() < 0.25 and strongest > 0.5 and ink.any():  # ruling is ink unless faint
            lines, strength = _ruling(rng), rng.choice([0.06, 0.3]) * rng.uniform(0.7, 1.5)
            page *= 1 - strength * blur(lines, rng.uniform(0.4, 1.3))
            ink = np.maximum(ink, lines) if strength > 0.2 else ink
        if rng.random() < 0.3:
            page *= _stains(rng)
        if not greys and ink.any() and rng.random() < 0.4:
            page *= self._show_through(0.7 * strongest)
        if rng.random() < 0.25:
            page *= 1 + rng.uniform(0, 0.05) * strongest * clouds(
                rng, SIDE, log_uniform(rng, 2, 30)
            )
        # A hairline that covers less than half of any pixel must not vanish.
        peaks = cv2.dilate(ink, np.ones((3, 3), np.uint8)).clip(0.5, 1)
        ink = ((ink / peaks - 0.48) * 4 + 0.5).clip(0, 1)
        return page, ink, _solid(ink * darkness > 0.6).astype(np.float32)

    def _text(self) -> np.ndarray:
        rng = self.rng
        sheet = self.sheets[rng.integers(len(self.sheets))]
        if rng.random() < 0.4:
            return view(rng, sheet, SIDE, 1, 0)
        return view(rng, sheet, SIDE, log_uniform(rng, 0.5, 1.2), rng.normal(0, 4))

    def _show_through(self, darkness: float) -> np.ndarray:
        rng = self.rng
        scan = self.scans[rng.integers(len(self.scans))]
        behind = view(rng, scan, SIDE, log_uniform(rng, 0.7, 1.6), 0)[:, ::-1, 1]
        strength = rng.uniform(0.15, 0.55) * np.clip(darkness, 0, 1)
        patches = (0.8 + 0.2 * clouds(rng, SIDE, log_uniform(rng, 4, 60))).clip(0, 1)
        return 1 - np.float32(strength) * patches * blur(behind, rng.uniform(1, 3))


def _reversed(rng: Generator, page: np.ndarray, ink: np.ndarray) -> tuple[np.ndarray, ...]:
    black = rng.uniform(0, 0.4)
    return black + (1 - black) * (page.max() - page), 0 * ink, 0 * ink, ink


def _stroke_width(ink: np.ndarray) -> float:
    """Twice the area over the outline's length."""
    crossings = sum(abs(np.diff(ink, axis=axis)).sum() for axis in (0, 1))
    return float(8 / np.pi * ink.sum() / (crossings + 1))


def _solid(dark: np.ndarray) -> np.ndarray:
    square = np.ones((SOLID_WIDTH, SOLID_WIDTH), np.uint8)
    return cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_OPEN, square)


def _ruling(rng: Generator) -> np.ndarray:
    """The coverage of lined or squared paper."""
    rows = np.arange(SIDE, dtype=np.float32)[:, None] + np.linspace(0, rng.normal(0, 4), SIDE)
    pitch, width = rng.uniform(20, 90), rng.uniform(1.5, 5)
    lines = np.float32((width + 1) / 2 - abs(rows % pitch - pitch / 2)).clip(0, 1)
    return np.maximum(lines, lines.T) if rng.random() < 0.3 else lines


def _stains(rng: Generator) -> np.ndarray:
    shape = clouds(rng, SIDE, log_uniform(rng, 40, 200)) + 0.1 * clouds(rng, SIDE, 12)
    return 1 - rng.uniform(0.05, 0.4) * ((shape - 0.7) * log_uniform(rng, 1, 10)).clip(0, 1)


def _sheet(rng: Generator, side: int = 800) -> np.ndarray:
    """Lines of random letters in one or more fonts, with some rules and dots."""
    sheet = Image.new("L", (side, side))
    draw, top = ImageDraw.Draw(sheet), 0
    while top < side:
        size = int(log_uniform(rng, 11, 48) if rng.random() < 0.85 else log_uniform(rng, 48, 240))
        name = f"DejaVu{rng.choice(FONTS)}.ttf"
        font = (
            ImageFont.truetype(name, size) if rng.random() < 0.8 else ImageFont.load_default(size)
        )
        for _ in range(rng.integers(1, 2 + 500 // size)):
            draw.text((0, top), "".join(rng.choice(LETTERS, 2 * side // size)), 255, font)
            top += int(size * rng.uniform(1.1, 1.9))
    for _ in range(rng.integers(4)):
        x, y, radius = *rng.integers(side, size=2), rng.integers(2, 16)
        draw.line([(x, y), (x, side) if x % 2 else (side, y)], 255, int(rng.integers(1, 6)))
        draw.circle((y, x), radius, 255)
    return np.array(sheet)
