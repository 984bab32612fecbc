"""Lay out captioned panels on a sheet as wide as a page of the manual."""

from io import BytesIO
from pathlib import Path

import numpy as np
import resvg_py
from PIL import Image, ImageDraw

ROOT = Path(__file__).resolve().parents[2]
WIDTH, GAP, CAPTION_HEIGHT, FONT_SIZE = 880, 8, 30, 17  # in pixels
INK = "#24292f"

Panel = Image.Image | np.ndarray | Path | str
Row = list[tuple[Panel, str]]  # panels with their captions


def picture(panel: Panel) -> Image.Image:
    """An image, an array or a file as RGB, over checks where it is transparent."""
    if isinstance(panel, np.ndarray):
        panel = Image.fromarray(panel)
    elif not isinstance(panel, Image.Image):
        panel = Image.open(BytesIO(Path(panel).read_bytes()))
    squares = (np.indices(panel.size[::-1]) // max(1, panel.height // 16)).sum(0) % 2
    checks = Image.fromarray(np.uint8([[110, 150, 150, 255], [135, 175, 175, 255]])[squares])
    return Image.alpha_composite(checks, panel.convert("RGBA")).convert("RGB")


def sheet(*rows: Row) -> Image.Image:
    """Rows of panels. The panels of a row get the one height at which they fill the width."""
    return stacked([_draw_row(row) for row in rows])


def columns(*panels: Row) -> Image.Image:
    """A sheet that is given column by column."""
    return sheet(*map(list, zip(*panels, strict=True)))


def _draw_row(row: Row) -> Image.Image:
    pictures = [picture(panel) for panel, _ in row]
    room = WIDTH - GAP * (len(row) - 1)
    aspects = np.array([each.width / each.height for each in pictures])
    height = round(room / aspects.sum())
    widths = np.round(room * aspects / aspects.sum()).astype(int)
    below = CAPTION_HEIGHT if any(caption for _, caption in row) else 0
    drawn = Image.new("RGB", (WIDTH, height + below), "white")
    left = 0
    for each, width, (_, caption) in zip(pictures, widths.tolist(), row, strict=True):
        drawn.paste(each.resize((width, height), Image.Resampling.LANCZOS), (left, 0))
        baseline = left + width // 2, height + FONT_SIZE + 4
        ImageDraw.Draw(drawn).text(baseline, caption, INK, anchor="ms", font_size=FONT_SIZE)
        left += width + GAP
    return drawn


def stacked(panels: list[Panel]) -> Image.Image:
    """Panels of one width, one above another."""
    padded = [
        np.pad(picture(panel), ((0, GAP), (0, 0), (0, 0)), constant_values=255) for panel in panels
    ]
    return Image.fromarray(np.vstack(padded)[:-GAP])


def grid(panels: list[Panel]) -> Image.Image:
    """Four panels of one size, two by two."""
    gap = np.full((picture(panels[0]).height, GAP, 3), 255, np.uint8)
    pairs = panels[:2], panels[2:]
    return stacked([np.hstack([picture(left), gap, picture(right)]) for left, right in pairs])


def framed(panel: Panel) -> Image.Image:
    """A panel with a grey line around it, which sets a white one off from the sheet."""
    drawn = picture(panel)
    corners = 0, 0, drawn.width - 1, drawn.height - 1
    ImageDraw.Draw(drawn).rectangle(corners, outline="#c8ccd0", width=1 + drawn.width // 400)
    return drawn


def enlarged(panel: Panel, times: int) -> np.ndarray:
    """A panel whose pixels are squares, and not blurred."""
    return np.array(picture(panel)).repeat(times, 0).repeat(times, 1)


def swatches(colors: np.ndarray, width: int, height: int) -> np.ndarray:
    """A palette as a strip, from dark to light."""
    ordered = colors[np.argsort(colors @ [0.3, 0.6, 0.1])]
    return ordered[np.arange(width) * len(colors) // width][None].repeat(height, 0)


def rendered(svg: str, width: int) -> Image.Image:
    """An SVG file, drawn at a width."""
    return Image.open(BytesIO(bytes(resvg_py.svg_to_bytes(svg_path=svg, width=width))))


def kilobytes(file: Path | str | bytes) -> str:
    size = len(file) if isinstance(file, bytes) else Path(file).stat().st_size
    return f"{size / 1000:.{int(size < 10_000)}f} kB"
