"""Printed sheets for `pages.py`: running text, and invoices and forms with tables and headers."""

import string
from itertools import pairwise

import numpy as np
from distortions import log_uniform
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

SIDE = 800
FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-ExtraLight", "Mono")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic")),
    *(f"LiberationSans-{style}" for style in ("Regular", "Bold")),
    "LiberationSerif-Regular",
)
LETTERS = list(
    4 * string.ascii_lowercase + string.ascii_uppercase + string.digits + ".,-" + 30 * " "
)

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Box = tuple[int, int, int, int]  # left, top, right, bottom


def running_text(rng: Generator) -> np.ndarray:
    """The coverage, in bytes, of lines of random letters with some rules and dots."""
    sheet = Image.new("L", (SIDE, SIDE))
    draw, top = ImageDraw.Draw(sheet), 0
    while top < SIDE:
        size = int(log_uniform(rng, 11, 48) if rng.random() < 0.85 else log_uniform(rng, 48, 240))
        font = _font(rng, size)
        for _ in range(rng.integers(1, 2 + 500 // size)):
            draw.text((0, top), "".join(rng.choice(LETTERS, 2 * SIDE // size)), 255, font)
            top += int(size * rng.uniform(1.1, 1.9))
    for _ in range(rng.integers(4)):
        x, y, radius = *rng.integers(SIDE, size=2), rng.integers(2, 16)
        draw.line([(x, y), (x, SIDE) if x % 2 else (SIDE, y)], 255, int(rng.integers(1, 6)))
        draw.circle((y, x), radius, 255)
    return np.array(sheet)


def form(rng: Generator) -> np.ndarray:
    """An invoice or a form, in four layers of bytes.

    They are its brightness, and the coverage of dark ink, of the bands that carry light text, and
    of that text.
    """
    sheet, top, body = _Form(rng), 0, log_uniform(rng, 12, 38)
    while top < SIDE:
        is_title = rng.random() < 0.2
        size = int(body * (rng.uniform(1.3, 3.5) if is_title else rng.uniform(0.85, 1.15)))
        top = sheet.add_table(top, size) + int(rng.choice([0, size * rng.uniform(0.3, 2.5)]))
    return np.dstack(sheet.layers)


def marked_note(rng: Generator) -> np.ndarray:
    """Highlighted lines of amounts, with some barcodes and rules, in the layers of `form`."""
    sheet, top = _Form(rng), 0
    size = int(log_uniform(rng, 13, 38))
    while top < SIDE:
        add = sheet.add_bars if rng.random() < 0.1 else sheet.add_marked_line
        top = add(top, size) + int(size * rng.uniform(0, 0.7))
    return np.dstack(sheet.layers)


class _Form:
    """A sheet on which tables are drawn from the top down."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.layers = [Image.new("L", (SIDE, SIDE), blank) for blank in (255, 0, 0, 0)]
        self.page, self.ink, self.bands, self.light = map(ImageDraw.Draw, self.layers)

    def add_table(self, top: int, size: int) -> int:
        """Draw a few rows, of which the first may be a header, and return where they end."""
        rng, font = self.rng, _font(self.rng, size)
        left, right = rng.integers(-100, 200), SIDE - rng.integers(-100, 200)
        count = rng.integers(1, max(2, (right - left) // (5 * size)) + 1)
        columns = np.linspace(left, right, count + 1).astype(int)
        pitch = int(size * rng.uniform(1.2, 2.3))
        rule_width, rule_tone = max(1, round(size * rng.uniform(0.03, 0.12))), rng.integers(140)
        has_rules, has_grid = rng.random() < 0.45, rng.random() < 0.5
        is_panel = rng.random() < 0.12  # every row has light text
        band_tone = int(rng.uniform(0, 110) if rng.random() < 0.5 else rng.uniform(90, 190))
        for row in range(rng.integers(1, 3 + 100 // size)):
            is_band = is_panel or (row == 0 and rng.random() < 0.5)
            is_tall = is_band and rng.random() < 0.25
            height = max(pitch, int(log_uniform(rng, 50, 280))) if is_tall else pitch
            whole = left, top, right, top + height
            ground = 255
            if is_band:
                ground = band_tone
                self.bands.rectangle(whole, 255)
                self.ink.rectangle(whole, 0)
            elif rng.random() < 0.35:
                ground = int(rng.uniform(125, 245))
            self.page.rectangle((left, top + (not is_band), right, top + height), ground)
            for start, end in pairwise(columns):
                cell = start, top, end, top + height
                if is_band or rng.random() < 0.85:
                    self._fill_cell(cell, font, size, ground, is_band)
                if has_rules and not is_band:
                    outline = cell if has_grid else (start, cell[3] - rule_width + 1, *cell[2:])
                    self.page.rectangle(outline, None, int(rule_tone * ground / 255), rule_width)
                    self.ink.rectangle(outline, None, 255, rule_width)
            top += height
        return top + 1

    def add_marked_line(self, top: int, size: int) -> int:
        """Draw a line, with a close-fitting stroke of highlighter over some of it."""
        rng, font = self.rng, _font(self.rng, size)
        bottom, left = top + int(size * rng.uniform(1.1, 1.6)), rng.integers(-100, SIDE - 200)
        if rng.random() < 0.65:
            stroke = left, top, left + rng.integers(3 * size, SIDE), bottom
            self.page.rectangle(stroke, int(rng.triangular(130, 155, 240)))
        text = " ".join(_entry(rng)[: rng.integers(8, 20)] for _ in range(12))
        for layer, fill in (self.page, int(rng.integers(50))), (self.ink, 255):
            layer.text((0, (top + bottom) // 2), text, fill, font, "lm")
        return bottom

    def add_bars(self, top: int, size: int) -> int:
        """Draw a barcode or close rules, which are ink although they resemble a book's edge."""
        rng, height = self.rng, int(size * self.rng.uniform(1.5, 6))
        upright, unit, tone = rng.random() < 0.7, rng.integers(1, 4), int(rng.integers(110))
        left, width = rng.integers(SIDE // 2), rng.integers(100, SIDE // 2)
        at, widest_gap = 0, rng.choice([4, 10])
        while (end := at + unit * rng.integers(1, 4)) < (width if upright else height):
            if upright:
                bar = left + at, top, left + end - 1, top + height
            else:
                bar = left, top + at, left + 2 * width, top + end - 1
            self.page.rectangle(bar, tone)
            self.ink.rectangle(bar, 255)
            at = end + 1 + unit * rng.integers(1, widest_gap)
        return top + height

    def _fill_cell(self, cell: Box, font: Font, size: int, ground: int, is_band: bool) -> None:
        rng, (left, top, right, bottom) = self.rng, cell
        x, y = left + size // 2, (top + bottom) // 2
        if is_band:
            tone = 255 if rng.random() < 0.8 else rng.integers((ground + 2 * 255) // 3, 255)
        else:
            tone = ground * (rng.uniform(0, 0.2) if rng.random() < 0.75 else rng.uniform(0.2, 0.55))
        text = _entry(rng)
        while text and font.getlength(text) > right - left - size:
            text = text[: len(text) * 3 // 4]
        for layer, fill in (self.page, int(tone)), (self.light if is_band else self.ink, 255):
            layer.text((x, y), text, fill, font, "lm")


def _entry(rng: Generator) -> str:
    """What a cell holds: an amount, a date, a dotted line to write on, or words."""
    words = "".join(rng.choice(LETTERS, rng.integers(4, 70))).strip()
    if (kind := rng.random()) < 0.4:
        return f"{rng.choice(['', '$', '-', 'i: '])}{log_uniform(rng, 1, 1e7):,.2f}"
    if kind < 0.5:
        return ".".join(map(str, rng.integers(1, 32, 3))) + "; " + words
    return f"{words[:8]}: {40 * rng.choice(['.', '. ', '_'])}" if kind < 0.6 else words


def _font(rng: Generator, size: int) -> Font:
    if rng.random() < 0.15:
        return ImageFont.load_default(size)
    return ImageFont.truetype(f"{rng.choice(FONTS)}.ttf", size)
