"""What `choose_k` scores, and its result with the plot."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.choosing import (
    sample_size,
)
from imgkmeans.core.dataset import checked, real_array
from imgkmeans.core.points import Points
from imgkmeans.core.registry import CRITERIA
from imgkmeans.errors import InputError, OptionError, TooLargeError, check_integer
from imgkmeans.io.codec import MAX_PIXELS
from imgkmeans.io.files import is_file, is_pillow_image
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.picture import Picture, ShownAsPicture
from imgkmeans.io.source import Source
from imgkmeans.io.tiles import is_chunked
from imgkmeans.io.tiles.image import InMemoryImage
from imgkmeans.segmentation.fitting import countable_points, scaled_features
from imgkmeans.segmentation.options import MOST_CANDIDATE, SegmentOptions
from imgkmeans.segmentation.summary import summarize_image

_WIDTH, _HEIGHT = 720, 440
_LEFT, _TOP, _RIGHT, _BOTTOM = 84, 64, _WIDTH - 32, _HEIGHT - 64  # of the curve
_ZOOM = 3  # drawn larger and then reduced, since Pillow's lines are jagged
_MOST_TICKS = 16, 6  # across and up
_INK, _GRID, _CURVE, _CHOSEN = "#222222", "#e4e4e4", "#2b6cb0", "#d9480f"

_LEAST_IMAGE_SIDE = 16  # a 2-D array with a shorter side is points, whatever it holds
_SMOOTH = 1.5  # variances between neighbours; a photo has under 0.5
_PROBE_SIDE = 256  # rows and columns that are enough to tell whether an array is smooth


@dataclass(frozen=True)
class KChoice(ShownAsPicture):
    """The result of `choose_k`: a number of clusters, and the scores that it was chosen by.

    Attributes
    ----------
    k : int
        The chosen number.
    scores : dict of int to float
        Each candidate's score, in ascending order of the candidates.
    method : str
        The criterion.
    """

    k: int
    scores: dict[int, float]
    method: str

    def plot(self) -> Picture:
        """Draw the scores, as an RGB array that has ``save(path)`` and shows in a notebook."""
        from PIL import Image, ImageDraw, ImageFont

        scores = {k: score for k, score in self.scores.items() if np.isfinite(score)}
        counts = _ticks(min(self.scores), max(self.scores), _MOST_TICKS[0], least_step=1)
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

        write(_LEFT, _TOP / 2, f"{self.method} chooses {self.k}: {CRITERIA[self.method]}", "lm")
        write((_LEFT + _RIGHT) / 2, _BOTTOM + 44, "clusters", "mm")
        for level in levels:
            join([(_LEFT, up(level)), (_RIGHT, up(level))], _GRID, 1)
            write(_LEFT - 12, up(level), f"{level:.6g}", "rm")
        for count in counts:
            write(across(count), _BOTTOM + 18, f"{count:.0f}", "mm")
        join([(across(self.k), _TOP), (across(self.k), _BOTTOM)], _CHOSEN, 1)
        join([(across(k), up(score)) for k, score in scores.items()], _CURVE, 2)
        for k, score in scores.items():
            radius, color = (6, _CHOSEN) if k == self.k else (3, _CURVE)
            draw.circle((_ZOOM * across(k), _ZOOM * up(score)), _ZOOM * radius, color)
        return Picture.of(np.array(image.reduce(_ZOOM)), NO_METADATA)

    def _picture(self) -> NDArray:
        return np.asarray(self.plot())


def _ticks(low: float, high: float, most: int, least_step: float = 0.0) -> NDArray:
    """Round numbers that span a range."""
    if low == high:
        margin = max(1, abs(low) / 1000)
        low, high = low - margin, high + margin
    rough = max((high - low) / most, least_step)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = steps[np.argmax(steps >= rough)]
    return np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step + 0.0  # no "-0"


def is_points(data: Any) -> bool:
    """Whether this is an array of at most two axes."""
    if isinstance(data, Source) or is_file(data) or is_pillow_image(data):
        return False
    if is_chunked(data):
        return getattr(data, "ndim", 3) <= 2
    return real_array("data", np.ma.getdata(data) if np.ma.isMaskedArray(data) else data).ndim <= 2


def sample_rows(data: Any, counts: list[int], seed: int, surely_points: bool) -> Points:
    """Enough of an array's rows to score the counts, unless it may be a grey image."""
    if is_chunked(data) and data.size > MAX_PIXELS:
        raise TooLargeError(
            f"This array has more than {MAX_PIXELS:,} values, which would all be loaded; "
            "pass a sample of it."
        )
    if not surely_points and _looks_like_image(np.asarray(data)):
        raise InputError(
            "This 2-D array could be a grey image or a point in each row; pass "
            "channel_axis=None for an image, or points=True."
        )
    dataset, size = checked(data), sample_size(counts)
    if dataset.size <= size:
        return dataset.whole()
    rows = np.random.default_rng(seed).choice(dataset.size, size, replace=False)
    return dataset.take(np.sort(rows))


def sample_pixels(source: Source, options: SegmentOptions) -> Points:
    """The points that `segment` would cluster."""
    summary = summarize_image(InMemoryImage(source), options)
    if not len(summary.sample.values):
        raise InputError("Every pixel is masked out, transparent or nodata; give some to look at.")
    return countable_points(scaled_features(summary, options, False), summary)


def checked_counts(candidates: Any) -> list[int]:
    """The distinct candidates, in ascending order."""
    numbers = candidates if isinstance(candidates, Iterable) else ()
    counts = sorted({check_integer("Each candidate", k, 1, MOST_CANDIDATE) for k in numbers})
    if not counts:
        raise OptionError(f"candidates must be numbers such as range(2, 16), not {candidates!r}.")
    return counts


def _looks_like_image(array: np.ndarray) -> bool:
    """Whether it has an image's sides, and a picture's type or values like those around them."""
    if array.ndim != 2 or min(array.shape) < _LEAST_IMAGE_SIDE:
        return False
    if array.dtype.kind in "biu" and array.itemsize <= 2:
        return True
    rows, columns = (np.linspace(0, side - 2, _PROBE_SIDE, dtype=int) for side in array.shape)
    with np.errstate(all="ignore"):
        here, below, beside = (
            array[np.ix_(rows + down, columns + across)].astype(float)
            for down, across in ((0, 0), (1, 0), (0, 1))
        )
        # Unrelated values would differ by twice the variance.
        return max(np.var(below - here), np.var(beside - here)) < _SMOOTH * np.var(here)
