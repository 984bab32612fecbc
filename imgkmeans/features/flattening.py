"""Smoothing away texture and noise while edges stay, before an image is quantized or segmented."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import check_integer, check_number
from imgkmeans.imaging.depth import cast
from imgkmeans.io.ranges import HEADROOM, OUTLIERS, value_range
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.runtime import Fixed, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_MOST_RADIUS, _MOST_STEPS = 256, 100
_FARTHEST = 1e9  # values are clipped to so many tolerances, so that their squares stay finite
_NEIGHBORS = 256  # read per pixel in all passes together: more leave less grain, and take longer
_LEAST_NEIGHBORS = 32  # in a pass
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
_ABSENT = 1e12  # stands for a missing pixel: it is so far from any value that its weight is 0
_BLOCK_PIXELS = 1 << 14


@with_read_options
def flatten(
    image: ImageLike,
    radius: int = 8,
    *,
    tolerance: float = 0.1,
    steps: int = 4,
    **reading: Any,
) -> NDArray:
    """Smooth away texture and noise, and keep edges.

    Each step gives a pixel the mean of the like pixels around it. One step is the bilateral
    filter [1]_, and several are a mean-shift filter [2]_, which leaves flat patches as in a poster.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        Each frame or plane of a stack is filtered by itself.
    radius : int
        How far a step looks, up to 256 pixels. A wide disc is sampled, so it takes no longer.
    tolerance : float
        The root mean square difference of the channels beyond which pixels do not mix, as a share
        of black to white. For measurements, it is a share of each band's range.
    steps : int
        More give flatter patches.

    Returns
    -------
    ndarray
        Of the image's shape and dtype. Alpha is unchanged, and so are pixels that are clear, masked
        or missing, which do not affect the others.

    Raises
    ------
    OptionError
        If an option is out of range.

    References
    ----------
    .. [1] C. Tomasi and R. Manduchi, "Bilateral filtering for gray and color images", ICCV, 1998.
    .. [2] D. Barash and D. Comaniciu, "A common framework for nonlinear diffusion, adaptive
       smoothing, bilateral filtering and mean shift", Image and Vision Computing 22, 2004.

    Examples
    --------
    >>> ik.quantize(ik.features.flatten("coffee.png"), 12).save("poster.png")
    """
    radius = check_integer("radius", radius, 1, _MOST_RADIUS)
    steps = check_integer("steps", steps, 1, _MOST_STEPS)
    tolerance = check_number("tolerance", tolerance, 0.001, 1)
    source = load(image, **reading).require_pixels().in_srgb()
    low, high = (ends[:, None, None] for ends in _band_ranges(source))
    precise = np.promote_types(source.pixels.dtype, np.float32)
    unit = (np.where(high > low, high - low, 1) * tolerance * np.sqrt(len(low))).astype(precise)
    low, result = low.astype(precise), source.pixels.copy()
    for depth, frame in enumerate(result):
        planes = np.moveaxis(frame, -1, 0)[: source.band_count]
        visible = None if source.visible is None else source.visible[depth]
        with np.errstate(over="ignore", invalid="ignore"):  # in fill values and hidden pixels
            scaled = (np.subtract(planes, low, order="C") / unit).clip(-_FARTHEST, _FARTHEST)
            scaled = scaled.astype(np.float32, copy=False)
            # Adding the change keeps a value exact that is far outside the range.
            change = (_bilateral(scaled, visible, radius, steps) - scaled) * unit
            flat = cast(planes + change, result.dtype)
        for plane, values in zip(planes, flat, strict=True):
            np.copyto(plane, values, where=True if visible is None else visible)
    return source.layout.restore_values(result)


def _band_ranges(source: Source) -> tuple[NDArray, NDArray]:
    """Black and white for each band of a picture, and the range of each band of measurements."""
    low, high = value_range(source, OUTLIERS)
    if not _is_picture(source, low, high):
        low, high = _without_fills(source, low, high)
    if _is_picture(source, low, high):
        return np.zeros_like(low), np.full_like(low, source.apparent_white)
    return low, high


def _is_picture(source: Source, low: NDArray, high: NDArray) -> bool:
    fits = low.min() >= -OVERSHOOT * source.white and high.max() <= (1 + OVERSHOOT) * source.white
    is_deep_gray = source.kind == "gray" and source.white > 255  # seldom uses its whole scale
    return fits and source.kind != "bands" and not is_deep_gray


def _without_fills(source: Source, low: NDArray, high: NDArray) -> tuple[NDArray, NDArray]:
    """Narrow the ranges to leave out fill values, such as -9999, that lie far from all others."""
    is_inner = ((source.bands > low) & (source.bands < high)) | (low == high)
    inner_low, inner_high = value_range(source.within(is_inner.all(-1)), OUTLIERS)
    reach = np.where(inner_high > inner_low, HEADROOM * (inner_high - inner_low), np.inf)
    return (
        np.where(inner_low - low > reach, inner_low, low),
        np.where(high - inner_high > reach, inner_high, high),
    )


def _bilateral(
    planes: NDArray, visible: NDArray[np.bool_] | None, radius: int, passes: int
) -> NDArray[np.float32]:
    """Filter planes (channels, height, width). Pixels whose values are 1 or more apart do not mix.

    Pixels that are not `visible` take no part, and come back as any number.
    """
    channels, height, width = planes.shape
    shape = channels, height + 2 * radius, lanes.padded(width) + 2 * radius
    inside = np.s_[:, radius : radius + height, radius : radius + width]
    before, after = (np.full(shape, _ABSENT, np.float32) for _ in range(2))
    np.copyto(before[inside], planes, where=True if visible is None else visible)
    count = Fixed(channels) if channels in (1, 3) else channels

    def filter_rows(rows: slice) -> None:
        weights = lanes.aligned((len(offsets), WIDTH), np.float32)
        _filter_rows(before, count, radius, rows.start, rows.stop, offsets, weights, after)

    for turn in range(passes):
        offsets = _disc(radius, max(_NEIGHBORS // passes, _LEAST_NEIGHBORS), turn) @ (shape[2], 1)
        map_blocks(filter_rows, height, 1 + _BLOCK_PIXELS // shape[2])
        before, after = after, before
    return before[inside]


def _disc(radius: int, most: int, turn: int) -> NDArray[np.int64]:
    """The offsets (n, 2) of a disc's pixels or, if those are too many, of an even scatter over it.

    Each `turn` has another scatter. All are symmetric, so that no edge drifts.
    """
    square = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
    whole = square[np.square(square).sum(1) <= radius**2]
    if len(whole) <= most:
        return whole
    places = np.arange(most // 2) + 0.5
    angles = _GOLDEN_ANGLE / 2 * places + turn
    spiral = radius * np.sqrt(places / len(places)) * np.exp(1j * angles)
    half = np.rint([spiral.imag, spiral.real]).astype(np.int64).T
    return np.unique(np.vstack([half, -half, [[0, 0]]]), axis=0)


@kernel
def _filter_rows(
    planes: np.ndarray,
    channels: int,
    margin: int,
    first: int,
    end: int,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    width, plane = planes.shape[2], planes.shape[1] * planes.shape[2]
    zero = lanes.splat(np.float32(0))
    for row in range(first + margin, end + margin):
        for at in range(row * width + margin, (row + 1) * width - margin, WIDTH):
            total = zero
            for neighbor in range(len(offsets)):
                weight = zero + 1
                for channel in range(channels):
                    own = at + channel * plane
                    step = lanes.load(planes, own + offsets[neighbor]) - lanes.load(planes, own)
                    weight -= step * step
                weight = lanes.maximum(weight, zero)
                lanes.store(weights, neighbor * WIDTH, weight)
                total += weight
            for channel in range(channels):
                own = at + channel * plane
                value, shift = lanes.load(planes, own), zero
                for neighbor in range(len(offsets)):
                    step = lanes.load(planes, own + offsets[neighbor]) - value
                    shift += step * lanes.load(weights, neighbor * WIDTH)
                lanes.store(out, own, value + shift / total)
