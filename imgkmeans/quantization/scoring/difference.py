"""How far a quantized image is from its original, in numbers and as a sheet to judge by eye."""

import math
from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import SPACES, to_space
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.labels import paint
from imgkmeans.io.picture import Picture
from imgkmeans.quantization.appearance import over_black_and_white
from imgkmeans.quantization.palette import Palette
from imgkmeans.quantization.scoring.ssimulacra import MACROBLOCK, Reference
from imgkmeans.runtime import inline, kernel, lanes, map_blocks, map_tasks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_BLOCK = 1 << 15  # pixels for a thread at a time
# A macroblock's mean error is taken over at least the area of a checkbox, so that a few stray
# pixels cannot decide it.
_LEAST_PART = 100  # pixels
# CIEDE2000's weight of hue, as factors of the cosine and sine of one to four times the hue.
_HUE_TERMS = tuple(
    (weight * math.cos(math.radians(phase)), -weight * math.sin(math.radians(phase)))
    for weight, phase in ((-0.17, -30), (0.24, 0), (0.32, 6), (-0.20, -63))
)
_BLUE = math.cos(math.radians(275)), math.sin(math.radians(275))  # where its ellipses are turned

_BRIGHTEST_ERROR = 15  # the CIEDE2000 that a preview draws as white
_HEAT = np.array([(0, 0, 0), (80, 20, 120), (220, 60, 60), (255, 200, 40), (255, 255, 255)])


class Difference(NamedTuple):
    """An image's error. With transparency, the first two are measured over black and over white.

    Attributes
    ----------
    psnr : float
        The peak signal-to-noise ratio in sRGB, in decibels; infinite if nothing changed.
    ciede2000 : float
        The mean CIEDE2000 colour difference; about 1 is just visible side by side.
    ssimulacra2 : float
        How alike the pictures look: 100 is the same, 90 visually lossless, 70 high quality. It is
        the lower over a dark and a light grey, and the mean of an animation's frames.
    """

    psnr: float
    ciede2000: float
    ssimulacra2: float


def measure_difference(
    pixels: np.ndarray, indices: np.ndarray, entries: np.ndarray, valid: np.ndarray | None = None
) -> Difference:
    """Compare valid sRGB pixels (frames, height, width, channels) with their entries."""
    indices = indices.reshape(pixels.shape[:3])

    def score_frame(frame: int) -> float:
        counted = None if valid is None else valid[frame]
        return Reference(pixels[frame]).score(paint(entries, indices[frame]), counted)

    score = float(np.mean(map_tasks(score_frame, range(len(pixels)))))
    return Difference(*mean_errors(pixels, indices, entries, valid), score)


def worst_block_error(
    pixels: np.ndarray, indices: np.ndarray, entries: np.ndarray, valid: np.ndarray | None = None
) -> float:
    """The greatest mean CIEDE2000 of the valid pixels in any macroblock of any frame."""
    frames, height, width, channels = pixels.shape
    indices, lefts = indices.reshape(pixels.shape[:3]), np.arange(0, width, MACROBLOCK)

    def measure_strip(strip: tuple[int, slice]) -> float:
        errors = ciede2000(pixels[strip].reshape(-1, channels), entries[indices[strip].ravel()])
        counted = np.ones(indices[strip].shape, bool) if valid is None else valid[strip]
        columns = (errors.reshape(-1, width) * counted).sum(0), counted.sum(0)
        sums, counts = np.add.reduceat(columns, lefts, axis=1)
        return float((sums / np.maximum(counts, _LEAST_PART)).max())

    tops = range(0, height, MACROBLOCK)
    strips = [(frame, slice(top, top + MACROBLOCK)) for frame in range(frames) for top in tops]
    return max(map_tasks(measure_strip, strips))


def mean_errors(
    pixels: np.ndarray, indices: np.ndarray, entries: np.ndarray, valid: np.ndarray | None = None
) -> tuple[float, float]:
    """The PSNR and mean CIEDE2000 of valid sRGB pixels ``(..., channels)`` as (k, 4) entries."""
    rows, chosen = pixels.reshape(-1, pixels.shape[-1]), indices.reshape(-1)
    blended = _needs_backgrounds(rows, entries)
    shown = _views(entries, blended)
    shown_lab = to_space(shown, SPACES["lab"])

    def measure_block(block: slice) -> tuple[float, float, int]:
        colors, labels = rows[block], chosen[block].astype(np.intp)
        if valid is not None:
            kept = valid.reshape(-1)[block]
            colors, labels = colors.compress(kept, axis=0), labels[kept]
        before = _views(colors, blended)
        offsets = before - shown.take(labels, axis=1)
        squared = np.square(offsets, out=offsets).sum(dtype=float) / (3 * len(before))
        perceived = _ciede2000(to_space(before, SPACES["lab"]), shown_lab.take(labels, axis=2))
        return squared, perceived.sum(dtype=float), len(labels)

    squared, perceived, count = np.sum(map_blocks(measure_block, len(rows), _BLOCK), axis=0)
    psnr = -10 * math.log10(squared / count) if squared else math.inf
    return psnr, float(perceived / max(count, 1))


def ciede2000(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The difference between each pair of sRGB colours ``(n, channels)``."""
    blended = _needs_backgrounds(first, second)
    return _ciede2000(*(to_space(_views(side, blended), SPACES["lab"]) for side in (first, second)))


def _needs_backgrounds(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first colours have alpha, or any of the second is not opaque."""
    see_through = second.shape[1] % 2 == 0 and (to_depth(second[:, -1], "f4") != 1).any()
    return bool(first.shape[1] % 2 == 0 or see_through)


def _views(colors: np.ndarray, blended: bool) -> np.ndarray:
    """Colours as (backgrounds, n, 3) floats."""
    if blended:
        return over_black_and_white(to_rgba(colors))
    return to_depth(colors[:, :3] if colors.shape[1] > 2 else colors.repeat(3, 1), np.float32)[None]


def _ciede2000(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between CIELAB colours (3, backgrounds, n), as the mean over the backgrounds."""
    size = first.size // 3
    labs = np.zeros((6, lanes.padded(size)), np.float32)
    labs[:3, :size], labs[3:, :size] = first.reshape(3, -1), second.reshape(3, -1)
    _compare(labs)
    return labs[0, :size].reshape(first.shape[1:]).mean(0)


@kernel
def _compare(labs: np.ndarray) -> None:
    """CIEDE2000 (Sharma, Wu and Dalal, 2005) into the first row; hues are unit vectors."""
    for at in range(0, labs.shape[1], WIDTH):
        light, other_light = lanes.load(labs[0], at), lanes.load(labs[3], at)
        a, b = lanes.load(labs[1], at), lanes.load(labs[2], at)
        other_a, other_b = lanes.load(labs[4], at), lanes.load(labs[5], at)
        stretch = 1.5 - 0.5 * _vividness((_polar(a, b)[0] + _polar(other_a, other_b)[0]) * 0.5)
        chroma, x, y = _polar(a * stretch, b)
        other_chroma, other_x, other_y = _polar(other_a * stretch, other_b)
        mean_chroma = (chroma + other_chroma) * 0.5
        _, cosine, sine = _polar(x + other_x, y + other_y)

        hue_weight, turned = lanes.splat(np.float32(1)), (cosine, sine)
        for term in _HUE_TERMS:  # the cosines of one to four times the mean hue
            hue_weight += turned[0] * term[0] + turned[1] * term[1]
            turned = turned[0] * cosine - turned[1] * sine, turned[0] * sine + turned[1] * cosine
        off_middle = (light + other_light) * 0.5 - 50
        off_middle *= off_middle
        by_light = (other_light - light) / (1 + 0.015 * off_middle / lanes.sqrt(20 + off_middle))
        by_chroma = (other_chroma - chroma) / (1 + 0.045 * mean_chroma)
        by_hue = _polar(other_x - x, other_y - y)[0] * lanes.sqrt(chroma * other_chroma)
        by_hue = lanes.where(x * other_y < y * other_x, 0 - by_hue, by_hue)
        by_hue /= 1 + 0.015 * mean_chroma * hue_weight
        rotation = 2 * _vividness(mean_chroma) * _blue_rotation(cosine, sine)
        squared = (
            by_light * by_light + by_chroma * by_chroma + by_hue * (by_hue - rotation * by_chroma)
        )
        lanes.store(labs, at, lanes.sqrt(lanes.maximum(squared, 0)))


@inline
def _polar(x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    length = lanes.sqrt(x * x + y * y)
    shrink = 1 / lanes.maximum(length, 1e-12)
    return length, x * shrink, y * shrink


@inline
def _vividness(chroma: Lanes) -> Lanes:
    ratio = chroma * (1 / 25)
    cube = ratio * ratio * ratio
    return lanes.sqrt(cube * cube * ratio / (cube * cube * ratio + 1))


@inline
def _blue_rotation(cosine: Lanes, sine: Lanes) -> Lanes:
    """sin(60° · exp(-((hue - 275°) / 25°)²)), by series."""
    chord = 2 - 2 * (cosine * _BLUE[0] + sine * _BLUE[1])  # squared
    exponent = (
        chord * (1 + chord * (1 / 12 + chord * (1 / 90))) * (1 / (16 * math.radians(25) ** 2))
    )
    falloff = 1 / (1 + exponent * (1 + exponent * (1 / 2 + exponent * (1 / 6))))
    for _ in range(4):
        falloff *= falloff
    angle = falloff * math.radians(60)
    return angle * (1 - angle * angle * (1 / 6 - angle * angle * (1 / 120)))


def draw_preview(
    before: np.ndarray, after: np.ndarray, palette: Palette, error: Difference
) -> Picture:
    """Lay out two (height, width, channels) pictures, their difference and the palette."""
    from imgkmeans.io.previews import draw_sheet, fitted

    before, after = to_rgba(fitted(before)), to_rgba(fitted(after))
    heat = ciede2000(before.reshape(-1, 4), after.reshape(-1, 4)).reshape(before.shape[:2])
    stops = np.linspace(0, _BRIGHTEST_ERROR, len(_HEAT))
    panels = {
        "before": before,
        f"{len(palette)} colours, PSNR {error.psnr:.1f} dB": after,
        f"CIEDE2000, mean {error.ciede2000:.2f}; white is {_BRIGHTEST_ERROR}": np.dstack(
            [np.interp(heat, stops, channel) for channel in _HEAT.T]
        ).astype(np.uint8),
    }
    return draw_sheet(panels, palette.colors, palette.shares)
