"""Pages to learn from: scans with their published ink masks, and generated print and forms.

The maps are ink, solid areas (a black box, a scanner's lid, a band that carries light text), ink
that is lighter than its ground, and writing of either kind that is too large for the network to
judge well. Highlighter, shaded cells, show-through and the edge of a book are in none of them.
"""

from functools import cached_property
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
from PIL import Image
from typesetting import form, marked_note, running_text

SIDE = 480
HELD_OUT = ("DIBCO2011", "DIBCO2016")
SOLID_WIDTH = 21  # pixels from which a dark area is solid
OVERSIZE = 10, 15  # the mean width of strokes from which they may be, and are, too large

Maps = list[np.ndarray]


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
        self.sheets = [running_text(rng) for _ in range(80)]
        self.forms = [form(rng) for _ in range(120)]

    @staticmethod
    def is_held_out(number: int, path: Path) -> bool:
        """Whole collections are, since the pages of one are alike."""
        return path.name.startswith(HELD_OUT)

    def example(self) -> Example:
        """A page, perhaps with boxes, on a desk, in poor light, or with its tones reversed."""
        rng = self.rng
        kind = rng.choice(["scan", "print", "form"], p=[0.63, 0.18, 0.19])
        printed = kind != "scan"
        if kind == "form":
            page, ink, solid, opposite = self._form(self.forms)
        else:
            page, ink, solid = self._print() if printed else self._scan()
            opposite = np.zeros_like(ink)
        oversize = ink * ramp(_stroke_width(ink), *OVERSIZE)
        if rng.random() < (0.3 if printed else 0.06):
            page *= 1 - _highlighter(rng) * (1 - np.maximum(solid, opposite))
        if kind != "form" and rng.random() < 0.11:
            page, ink, solid, opposite = _reversed(rng, page, ink)
        elif rng.random() < {"scan": 0.04, "print": 0.3, "form": 0}[kind]:
            box = rectangle(rng, SIDE, 0.1, 0.6)
            paper, light = np.median(page[::8, ::8]), self._text() * (rng.random() < 0.3)
            page += box * (paper * np.maximum(rng.uniform(0, 0.3), light) - page)
            ink, oversize, opposite = ink * (1 - box), oversize * (1 - box), box * light
            solid = np.maximum(solid * (1 - box), box - opposite)
        elif kind != "form" and rng.random() < 0.13:
            maps = [ink, solid, opposite, oversize]
            page, (ink, solid, opposite, oversize) = _in_book(rng, page, maps)
        maps = [ink, solid, opposite, oversize]
        if rng.random() < 0.14:
            page, maps = _on_desk(rng, page, maps, roughest=0.2)
        return self._digitized(page, maps, printed)

    def plain_example(self) -> Example:
        """A scan, a form or a marked note without boxes or reversed tones, for refining."""
        rng = self.rng
        if printed := rng.random() < 0.42:
            sheets = self.notes if rng.random() < 0.6 else self.forms
            page, ink, solid, opposite = self._form(sheets)
            if rng.random() < 0.15:  # print shows through
                behind = blur(self._text()[:, ::-1], rng.uniform(1.3, 2.5))
                page *= 1 - rng.uniform(0.2, 0.55) * behind
        else:
            page, ink, solid = self._scan()
            opposite = np.zeros_like(ink)
        maps = [ink, solid, opposite, ink * ramp(_stroke_width(ink), *OVERSIZE)]
        if (setting := rng.random()) < 0.2:
            page, maps = _in_book(rng, page, maps)
        elif setting < 0.27:
            page, maps = _on_desk(rng, page, maps, roughest=0.6)
        return self._digitized(page, maps, printed)

    @cached_property
    def notes(self) -> list[np.ndarray]:
        """Sheets with highlighter and barcodes, which only refining uses."""
        return [marked_note(self.rng) for _ in range(60)]

    def _digitized(self, page: np.ndarray, maps: Maps, printed: bool) -> Example:
        """A page in uneven light, with noise, and stored in 8 bits."""
        rng, (ink, _, opposite, _) = self.rng, maps
        if rng.random() < (0.3 if ink.any() else 0.6):
            page *= lighting(rng, SIDE)
        if rng.random() < (0.8 if printed else 0.3):
            contrast = np.ptp(page[::4, ::4]) if (ink + opposite).any() else 2
            page += contrast * log_uniform(rng, 0.003, 0.06) * grain(rng, SIDE)
        page, step = stored(rng, page, 0.3 if printed else 0.12)
        return Example(1 - page, step, maps)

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
        elif rng.random() < 0.12:  # a paler ink, which must not be taken for show-through
            paler = rng.uniform(0.45, 0.75) * blur(rectangle(rng, SIDE, 0.4, 0.9), 4)
            page += (1 - solid) * paler * (paper - page)
        if rng.random() < 0.3:
            darkness = 1 - (page * ink).sum() / (paper * ink.sum() + 1e-6)
            if rng.random() < 0.3:  # a margin, where there is only show-through
                written = rectangle(rng, SIDE, 0.5, 1)
                page += (1 - written) * (paper - page)
                ink, solid = ink * written, solid * written
            page *= self._show_through(darkness, scan if rng.random() < 0.6 else None)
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
        ink = _sharpened(ink)
        return page, ink, _solid(ink * darkness > 0.6).astype(np.float32)

    def _form(self, sheets: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        rng = self.rng
        sheet = sheets[rng.integers(len(sheets))]
        if rng.random() < 0.4:
            layers = view(rng, sheet, SIDE, 1, 0)
        else:
            layers = view(rng, sheet, SIDE, log_uniform(rng, 0.65, 1.4), rng.normal(0, 2))
        page, ink, bands, light = cv2.split(layers)
        if rng.random() < 0.25:  # filled in by hand
            scan = self.scans[rng.integers(len(self.scans))]
            pen = view(rng, scan, SIDE, log_uniform(rng, 0.5, 1), 0)[..., 1]
            pen *= rectangle(rng, SIDE, 0.2, 0.7) * (1 - bands)
            page, ink = page * (1 - rng.uniform(0.5, 0.9) * pen), np.maximum(ink, pen)
        if rng.random() < 0.7:
            page = blur(page, rng.uniform(0.3, 1))
        black, white = rng.choice([0, rng.uniform(0, 0.2)]), rng.choice([1, rng.uniform(0.6, 1)])
        page = np.float32(black) + np.float32(white - black) * page
        if rng.random() < 0.15:
            page *= self._show_through(0.3)
        light = _sharpened(light)
        return page, _sharpened(ink), bands * (1 - light), light

    def _text(self) -> np.ndarray:
        rng = self.rng
        sheet = self.sheets[rng.integers(len(self.sheets))]
        if rng.random() < 0.4:
            return view(rng, sheet, SIDE, 1, 0)
        return view(rng, sheet, SIDE, log_uniform(rng, 0.5, 1.2), rng.normal(0, 4))

    def _show_through(self, darkness: float, scan: np.ndarray | None = None) -> np.ndarray:
        """The light that is left by mirrored writing, in the hand of `scan` if that is given."""
        rng = self.rng
        if scan is None:
            scan = self.scans[rng.integers(len(self.scans))]
        angle = rng.choice([0, 90, -90], p=[0.8, 0.1, 0.1])  # letters were folded and addressed
        behind = view(rng, scan, SIDE, log_uniform(rng, 0.7, 1.6), angle)[:, ::-1, 1]
        strength = rng.uniform(0.15, 0.75)  # as a share of the darkness of the writing
        # What is nearly as dark as the writing can be told from it only by its softer edges.
        behind = blur(behind, log_uniform(rng, 0.7 + ramp(strength, 0.45, 0.75), 3))
        patches = 0.8 + rng.uniform(0.1, 0.3) * clouds(rng, SIDE, log_uniform(rng, 3, 60))
        behind *= patches.clip(0, 1) / max(behind.max(), 0.5)
        return 1 - np.float32(strength * np.clip(darkness, 0, 1)) * behind


def _sharpened(coverage: np.ndarray) -> np.ndarray:
    """Coverage as a target, in which a hairline that covers less than half a pixel is kept."""
    peaks = cv2.dilate(coverage, np.ones((3, 3), np.uint8)).clip(0.5, 1)
    return ((coverage / peaks - 0.48) * 4 + 0.5).clip(0, 1)


def _highlighter(rng: Generator) -> np.ndarray:
    """The share of the light that strokes of a marker take. Yellow takes 0.1, and pink 0.4."""
    left_over = np.ones((SIDE, SIDE), np.float32)
    height, strength = log_uniform(rng, 14, 70), rng.uniform(0.08, 0.48)
    for _ in range(rng.integers(2, 4 + 150 // height)):
        size = log_uniform(rng, 2 * height, SIDE), height
        corners = cv2.boxPoints((tuple(rng.uniform(0, SIDE, 2)), size, rng.normal(0, 1.5)))
        stroke = cv2.fillConvexPoly(np.zeros_like(left_over), corners.astype(np.int32), 1)
        left_over *= 1 - strength * stroke
    taken = np.minimum(1 - left_over, min(1.4 * strength, 0.52))  # strokes darken where they cross
    streaks = cv2.resize(clouds(rng, SIDE, 4)[:, :24], (SIDE, SIDE))
    return blur(taken, rng.uniform(0.5, 1.8)) * (1 + rng.uniform(0, 0.1) * streaks)


def _in_book(rng: Generator, page: np.ndarray, maps: Maps) -> tuple[np.ndarray, Maps]:
    sheet, beyond, dark = _book_edge(rng)
    return _framed(page, maps, sheet, np.median(page[::8, ::8]) * beyond, dark)


def _on_desk(
    rng: Generator, page: np.ndarray, maps: Maps, roughest: float
) -> tuple[np.ndarray, Maps]:
    """The page on a desk whose texture varies by up to `roughest`, as a share of its tone."""
    sheet, tone = rectangle(rng, SIDE, 0.65, 1.1), rng.choice([0.25, 1.0]) * rng.random()
    texture = log_uniform(rng, 0.01, roughest) * clouds(rng, SIDE, log_uniform(rng, 2, 60))
    dark = tone < 0.4 * np.median(page[::8, ::8])
    return _framed(page, maps, sheet, tone * (1 + texture), dark * (1 - sheet))


def _framed(
    page: np.ndarray, maps: Maps, sheet: np.ndarray, around: np.ndarray, dark: np.ndarray
) -> tuple[np.ndarray, Maps]:
    """Keep the page where `sheet` covers it, and put `around` elsewhere, solid where `dark`."""
    ink, solid, opposite, oversize = (each * sheet for each in maps)
    return np.float32(page + (1 - sheet) * (around - page)), [ink, solid + dark, opposite, oversize]


def _book_edge(rng: Generator) -> tuple[np.ndarray, ...]:
    """The edges of the leaves under a page, and beyond them a cover or the facing page.

    Returns the page's coverage, the brightness beside it as a share of the paper's, and where that
    is solid.
    """
    y, x = np.indices((SIDE, SIDE), np.float32)
    beyond = x - rng.uniform(0.55, 0.93) * SIDE + rng.normal(0, 0.02) * y  # pixels from the page
    bend = log_uniform(rng, 25, 200)
    beyond += log_uniform(rng, 0.005, 0.05) * bend * clouds(rng, SIDE, bend)
    width = log_uniform(rng, 10, 160)
    # Noise that is stretched along the edge gives lines that fade in and out.
    shape = int(log_uniform(rng, 3, 40)), int(SIDE / log_uniform(rng, 1.5, 7))
    noise = rng.standard_normal(shape, np.float32)
    noise += rng.random() * rng.standard_normal(shape[1], np.float32)
    lines = cv2.remap(cv2.resize(noise, (SIDE, SIDE)), beyond, y, cv2.INTER_LINEAR)
    leaves = rng.uniform(0.4, 1) * (1 - rng.uniform(0.1, 0.45) * lines.clip(-0.6, 2))
    leaves *= 1 + rng.uniform(0, 0.1) * grain(rng, SIDE)
    leaves *= 1 - rng.uniform(0, 0.5) * (beyond / width).clip(0, 1)
    leaves *= 1 - rng.uniform(0, 0.7) * np.exp(-np.square(beyond / log_uniform(rng, 1.5, 10)))
    tone = rng.uniform(0.03, 0.35) if rng.random() < 0.6 else rng.uniform(0.6, 1.1)
    outside = ((beyond - width) / rng.uniform(1, 5)).clip(0, 1)
    layers = (-beyond).clip(0, 1), leaves + outside * (tone - leaves), outside * (tone < 0.4)
    turns = rng.choice(4, p=[0.38, 0.12, 0.38, 0.12])
    return tuple(np.rot90(layer, turns).astype(np.float32) for layer in layers)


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
