"""Choosing the indices of an APNG, each of whose frames is a patch over the one before.

Squares in which the frame before looks nearly right become transparent *gaps*, and the rest is
parsed as a still is.
"""

import numpy as np

from imgkmeans.imaging.filters import box_mean
from imgkmeans.io.formats.plans import STORED, UNCHANGED
from imgkmeans.quantization.lossy.coding import CoderInput, CoderOutput, Patch, draw_frames
from imgkmeans.quantization.lossy.deflate_coder import parser
from imgkmeans.quantization.lossy.distortion import EXACT, OPAQUE_COORDINATE, Strip, coordinates
from imgkmeans.quantization.scoring.ssimulacra import MACROBLOCK, Y

_PATCH_PIXELS = 1 << 18  # for a thread at a time
_SQUARE = 8  # pixels: the side of a gap, since a shorter one costs more to store than it saves
_WORTH = 8.0  # bits: the rate plus weighted distortion that drawing a pixel typically takes
_GAP_SYMBOLS = 0.05  # the share of all symbols that are assumed to start a gap
_NEIGHBORS = 2  # squares each way, whose gaps make a gap here cheaper
_TINT = 8.0  # a square's mean error shows so many times more than its scattered errors


def choose_for_apng(given: CoderInput) -> CoderOutput:
    """Choose the indices of frames that are compressed with deflate, and may have clear gaps."""
    count, channels = len(given.entries), given.original.channels
    holed = given
    if given.entries[:, 3].all() and count < 256:
        entries = np.vstack([given.entries, np.zeros_like(given.entries[:1])])
        symbols = np.insert(given.symbols, count, _GAP_SYMBOLS * given.symbols.sum())
        holed = given._replace(entries=entries, symbols=symbols)
    clear, palette = int(holed.entries[:, 3].argmin()), coordinates(holed.entries, 4)
    parse, parse_holed = parser(given, channels), parser(holed, 4)

    def draw(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
        strip, is_left = patch.strip, np.zeros(patch.shown.shape, bool)
        if patch.frame and not patch.is_wiped and holed.entries[clear, 3] == 0:
            is_left = _near_enough(strip, patch.shown, palette[:channels])
            is_left |= given.entries[strip.nearest, 3] < given.entries[:, 3].max()
        if has_gaps := is_left.any():
            strip = _with_gaps(strip, is_left, clear)
        indices, error_sums, symbols = (parse_holed if has_gaps else parse)(strip)
        np.copyto(patch.shown, indices, where=~is_left)
        patch.plan[:] = STORED | UNCHANGED * is_left
        return error_sums[:count], np.append(symbols[:count], symbols[-1])

    rows = max(_PATCH_PIXELS // given.nearest.shape[2], 128)
    indices, plan, results = draw_frames(given, rows, draw)
    error_sums, symbols = (np.sum(each, axis=0) for each in zip(*results, strict=True))
    return CoderOutput(indices, error_sums, symbols, plan)


def _near_enough(strip: Strip, before: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The squares in which the entries shown before cost less than drawing would."""
    height, width = before.shape
    tops, lefts = np.arange(0, height, _SQUARE), np.arange(0, width, _SQUARE)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(values, lefts, axis=-1), tops, axis=-2)

    is_free = strip.weights[Y] < EXACT / 2
    weights = strip.weights[Y] * strip.multipliers[(strip.top + np.arange(height)) // MACROBLOCK]
    errors = (palette[:, before] - strip.colors) * np.sqrt(weights * is_free)
    free = sums(is_free.astype(np.float32))
    costs = sums(np.square(errors).sum(axis=0))
    costs += _TINT * np.square(sums(errors)).sum(axis=0) / np.maximum(free, 1)
    is_wrong = sums(~is_free & (strip.nearest != before))
    # A gap among other gaps saves the most. A lone one only breaks up copies.
    gap_share = box_mean((costs <= _WORTH * free).astype(np.float32), _NEIGHBORS)
    is_near = (costs <= _WORTH * free * gap_share**3) & (is_wrong == 0)
    return is_near.repeat(_SQUARE, axis=0).repeat(_SQUARE, axis=1)[:height, :width]


def _with_gaps(strip: Strip, is_left: np.ndarray, clear: int) -> Strip:
    """The strip with an alpha channel, and clear where pixels are left."""
    colors = strip.colors
    if len(colors) == 3:
        colors = np.concatenate([colors, np.full_like(colors[:1], OPAQUE_COORDINATE)])
    weights = np.where(is_left, np.float32(EXACT), strip.weights)
    nearest = np.where(is_left, np.uint8(clear), strip.nearest)
    return strip._replace(colors=colors, weights=weights, nearest=nearest)
