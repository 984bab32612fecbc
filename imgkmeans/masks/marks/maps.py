"""What finding ink and finding cells have in common: running a network and reading its maps.

A network looks for marks of one polarity and of moderate size. It also maps the marks that are of
the other polarity or too large, so that a wrong first guess can be corrected.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane
from imgkmeans.imaging.resizing import enlarge
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.contrast import Contrast
from imgkmeans.masks.network import LEVELS, LOGIT, load_network, predict

Maps = NDArray[np.int8]

# A network's maps. The second is solid dark areas on a page, and the depth within a cell.
MARKS, SECOND, OPPOSITE, OVERSIZE = range(4)

RETRY_POLARITY = 0.25  # with this many opposite marks for each one found, both polarities are tried
CLOSE_CALL = 0.6  # the polarity is doubtful if the losing one has this share of the winner's votes
MOST_OVERSIZE = 0.6  # with this share of the marks too large, the image is shrunk
LEAST_CONFIDENCE = 0.88  # a mask is doubtful if the network expects a lower F-measure of it
BLANK_STEPS = 2  # an image that spans no more grey levels than this is blank
SENSITIVE_GAIN = 3.0  # the highest sensitivity multiplies the marks' contrast by this
SENSITIVE_BIAS = 1.5  # and lowers the threshold by this many logits
SAMPLE = 1 << 13  # pixels that an image's statistics are taken from

_NEGLIGIBLE = -2 * LOGIT  # pixels below this are left out of the confidence: blank paper is no risk


def is_blank(plane: Plane, step: float) -> bool:
    """Whether a plane with grey levels `step` apart holds nothing but rounding."""
    return bool(np.ptp(plane) <= BLANK_STEPS * step)


def predict_maps(
    weights: str,
    padding: Literal["edge", "symmetric"],
    plane: Plane,
    step: float,
    sensitivity: float,
    light: bool,
) -> Maps:
    """Run the network in the file `weights` on a plane whose marks are `light` or dark.

    The networks were trained on whole blocks of pixels, so the plane is padded, as by `np.pad`.
    """
    network = load_network(Path(__file__).with_name(weights))
    padded = np.pad(plane, [(0, -side % (2 << LEVELS)) for side in plane.shape], padding)
    gain = SENSITIVE_GAIN ** (2 * sensitivity - 1)
    contrast = Contrast.of(padded if light else 1 - padded, step).amplified(gain)
    return predict(network, contrast)[:, : len(plane), : plane.shape[1]]


def choose_polarity(
    first: Maps, light: bool, maps_for: Callable[[bool], Maps]
) -> tuple[Maps, bool, Doubt | None]:
    """Keep the `first` maps, or those of the other polarity if more pixels vote for it."""
    found, opposite = count_pixels(first[MARKS]), count_pixels(first[OPPOSITE])
    if opposite < RETRY_POLARITY * found:
        return first, light, None
    second = maps_for(not light)
    others = count_pixels(second[MARKS])
    votes = found + count_pixels(second[OPPOSITE]), opposite + others
    doubt: Doubt | None = "unclear polarity" if min(votes) > CLOSE_CALL * max(votes) else None
    # A close call never goes to a polarity that shows nothing.
    keeps_first = found > 0 if doubt and not (found and others) else votes[0] >= votes[1]
    return (first, light, doubt) if keeps_first else (second, not light, doubt)


def enlarged(maps: Maps, factor: int, shape: tuple[int, ...], count: int = 2) -> Maps:
    """The first `count` maps of an image that was shrunk by `factor`, at the image's own size."""
    if factor == 1:
        return maps[:count]
    large = np.empty((count, *shape), np.int8)
    for logits, out in zip(maps, large, strict=False):
        np.rint(enlarge(logits.astype(np.float32), factor, shape), out=out, casting="unsafe")
    return large


def count_pixels(logits: Maps) -> int:
    """How many pixels of a map say yes."""
    return int(np.count_nonzero(logits > 0))


def threshold_for(sensitivity: float) -> int:
    """The logit above which a pixel is a mark."""
    return round(SENSITIVE_BIAS * LOGIT * (1 - 2 * sensitivity))


def confidence_of(logits: Maps) -> float:
    """The F-measure of the mask, if each pixel were a mark with the chance that its logit gives."""
    some = spread_sample(logits[logits > _NEGLIGIBLE], SAMPLE)
    chances = 1 / (1 + np.exp(some * np.float32(-1 / LOGIT)))
    chosen = chances[some > 0]
    return float(2 * chosen.sum() / (chosen.size + chances.sum() + 1e-9))


def hysteresis(mask: Mask, seeds: Mask) -> Mask:
    """Hysteresis thresholding: the components that hold a seed."""
    found = find_components(mask, diagonal=True)
    return found.paint(found.holding(seeds))


def with_doubt(mask: Mask, confidence: float, doubt: Doubt | None) -> Estimate:
    """A frame's result. An empty frame has no doubt, so that it casts none on a whole stack."""
    if not mask.any():
        return Estimate(mask)
    return Estimate(mask, doubt if confidence > LEAST_CONFIDENCE else "little contrast")
