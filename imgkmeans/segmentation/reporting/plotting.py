"""A line chart of the scores of `choose_k`."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_WIDTH, _HEIGHT = 720, 440
_LEFT, _TOP, _RIGHT, _BOTTOM = 84, 64, _WIDTH - 32, _HEIGHT - 64  # the edges of the plot itself
_ZOOM = 3  # drawn larger and then reduced, since Pillow's lines are jagged
_MOST_TICKS = 16, 6  # on the horizontal and the vertical axis
_INK, _GRID, _CURVE, _CHOSEN = "#222222", "#e4e4e4", "#2b6cb0", "#d9480f"


def plot_scores(candidates: dict[int, float], chosen: int, title: str) -> NDArray[np.uint8]:
    """Draw each candidate's score in RGB, and mark the chosen one."""
    scores = {k: score for k, score in candidates.items() if np.isfinite(score)}
    counts = _ticks(min(candidates), max(candidates), _MOST_TICKS[0], least_step=1)
    values = list(scores.values()) or [0.0]
    levels = _ticks(min(values), max(values), _MOST_TICKS[1])
    image = Image.new("RGB", (_ZOOM * _WIDTH, _ZOOM * _HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14 * _ZOOM)

    def across(k: float) -> float:
        return float(np.interp(k, counts[[0, -1]], [_LEFT, _RIGHT]))

    def up(score: float) -> float:
        return float(np.interp(score, levels[[0, -1]], [_BOTTOM, _TOP]))

    def write(x: float, y: float, text: str, anchor: str) -> None:
        draw.text((_ZOOM * x, _ZOOM * y), text, _INK, font, anchor)

    def join(places: list[tuple[float, float]], color: str, width: int) -> None:
        draw.line([(_ZOOM * x, _ZOOM * y) for x, y in places], color, _ZOOM * width)

    write(_LEFT, _TOP / 2, title, "lm")
    write((_LEFT + _RIGHT) / 2, _BOTTOM + 44, "clusters", "mm")
    for level in levels:
        join([(_LEFT, up(level)), (_RIGHT, up(level))], _GRID, 1)
        write(_LEFT - 12, up(level), f"{level:.6g}", "rm")
    for count in counts:
        write(across(count), _BOTTOM + 18, f"{count:.0f}", "mm")
    join([(across(chosen), _TOP), (across(chosen), _BOTTOM)], _CHOSEN, 1)
    join([(across(k), up(score)) for k, score in scores.items()], _CURVE, 2)
    for k, score in scores.items():
        radius, color = (6, _CHOSEN) if k == chosen else (3, _CURVE)
        draw.circle((_ZOOM * across(k), _ZOOM * up(score)), _ZOOM * radius, color)
    return np.array(image.reduce(_ZOOM))


def _ticks(low: float, high: float, most: int, least_step: float = 0.0) -> NDArray:
    """Round numbers that span a range."""
    if low == high:
        margin = max(1, abs(low) / 1000)
        low, high = low - margin, high + margin
    rough = max((high - low) / most, least_step)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = steps[np.argmax(steps >= rough)]
    return np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step + 0.0  # no "-0"
