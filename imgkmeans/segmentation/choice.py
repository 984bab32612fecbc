"""Choosing the number of clusters for points or for an image."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.choosing import (
    USUAL_CANDIDATES,
    choose_for_image,
    choose_for_points,
    sample_size,
)
from imgkmeans.core.dataset import checked, real_array
from imgkmeans.core.points import Points
from imgkmeans.core.registry import CRITERIA, CriterionName
from imgkmeans.errors import InputError, OptionError, TooLargeError, check_choice, check_integer
from imgkmeans.imaging.sampling import spread_positions
from imgkmeans.io.codec import MAX_PIXELS
from imgkmeans.io.files import is_file, is_pillow_image
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.picture import Picture, ShownAsPicture
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.source import Source, no_pixels
from imgkmeans.io.tiles import is_chunked
from imgkmeans.io.tiles.image import TiledImage
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.clustering.fitting import countable_points
from imgkmeans.segmentation.clustering.scaling import scaled_features
from imgkmeans.segmentation.clustering.summary import summarize_image
from imgkmeans.segmentation.options import MOST_CANDIDATE, SegmentSettings, Space

_LEAST_IMAGE_SIDE = 16  # a 2-D array with a shorter side is points, whatever it holds
# An array looks like an image if the steps between neighbours have less than this many times its
# variance. A photo's have under 0.5 times, and unrelated values 2.
_SMOOTH = 1.5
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
        from imgkmeans.segmentation.reporting.plotting import plot_scores

        title = f"{self.method} chooses {self.k}: {CRITERIA[self.method]}"
        return Picture.of(plot_scores(self.scores, self.k, title), NO_METADATA)

    def _picture(self) -> NDArray:
        return np.asarray(self.plot())


@with_read_options
def choose_k(
    data: ImageLike,
    candidates: Iterable[int] = USUAL_CANDIDATES,
    *,
    method: CriterionName = "silhouette",
    space: Space = "auto",
    points: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Any,
) -> KChoice:
    """Score several numbers of clusters, and choose one.

    Parameters
    ----------
    data : array of shape (n, dimensions), or an image
        A 2-D array is points, or a grey image with ``channel_axis=None``. One that looks like an
        image is refused until that or `points` says which it is. In an image of flat colours, the
        blends along soft edges are left out.
    candidates : iterable of int
        The numbers to try; by default 1 to 16.
    method : {"silhouette", "xmeans", "xmeans-aic", "gmeans", "elbow"}
        ``"silhouette"`` wants tight clusters far apart; for an image, also that they explain much
        of its variance. ``"xmeans"`` takes the best BIC of round Gaussians, and ``"xmeans-aic"``
        the best AIC. ``"gmeans"`` takes the fewest clusters that all pass for Gaussian.
        ``"elbow"`` takes the sharpest bend in the mean squared error.
    space : str
        What is compared in an image, as for `segment`.
    points : bool
        Take the rows of a 2-D array for points even if it looks like a grey image.
    seed : int
        Decides the sample, and the starts.
    progress : callable, optional
        Called with the fraction done.

    Returns
    -------
    KChoice
        With ``k``, ``scores`` (a dict by candidate) and ``plot()``.

    Raises
    ------
    OptionError
        If an option is out of range, or does not suit this kind of data.
    InputError
        If it is unclear whether the data are an image, or there are too few points.

    References
    ----------
    .. [1] P. Rousseeuw, "Silhouettes", Journal of Computational and Applied Mathematics 20, 1987.
    .. [2] D. Pelleg and A. Moore, "X-means", ICML 2000.
    .. [3] G. Hamerly and C. Elkan, "Learning the k in k-means", NIPS 2003.

    Examples
    --------
    >>> ik.choose_k([[0], [1], [10], [11], [20], [21]], range(2, 5)).k
    3
    """
    check_choice("method", method, CriterionName)
    counts, seed = _checked_counts(candidates), check_integer("seed", seed, 0)
    if _is_points(data) and not reading:
        if space != "auto":
            raise OptionError(
                "space is for images, and a 2-D array is points; pass channel_axis=None if it is "
                "a grey image."
            )
        sample = _sample_rows(data, counts, seed, points)
        possible = [count for count in counts if count <= sample.size]
        if not possible:
            raise InputError(
                f"{counts[0]:,} clusters cannot be made of {sample.size:,} points; try fewer."
            )
        choice = choose_for_points(sample, possible, method, seed, progress)
    elif points:
        raise OptionError("points=True is for a 2-D array, and takes none of an image's options.")
    else:
        sample = _sample_pixels(load(data, **reading), SegmentSettings("auto", space, seed=seed))
        choice = choose_for_image(sample, counts, method, seed, progress)
    if progress:
        progress(1.0)
    return KChoice(*choice, method)


def _is_points(data: Any) -> bool:
    """Whether this is an array of at most two axes."""
    if isinstance(data, Source) or is_file(data) or is_pillow_image(data):
        return False
    if is_chunked(data):
        return getattr(data, "ndim", 3) <= 2
    return real_array("data", np.ma.getdata(data) if np.ma.isMaskedArray(data) else data).ndim <= 2


def _sample_rows(data: Any, counts: list[int], seed: int, surely_points: bool) -> Points:
    """Enough of an array's rows to score the counts. One that may be a grey image is refused."""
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


def _sample_pixels(source: Source, settings: SegmentSettings) -> Points:
    """The points that `segment` would cluster."""
    summary = summarize_image(TiledImage(source), settings)
    if summary.is_empty:
        raise no_pixels(summary.name)
    return countable_points(scaled_features(summary, settings, False), summary)


def _checked_counts(candidates: Any) -> list[int]:
    """The distinct candidates, in ascending order."""
    numbers = candidates if isinstance(candidates, Iterable) else ()
    counts = sorted({check_integer("Each candidate", k, 1, MOST_CANDIDATE) for k in numbers})
    if not counts:
        raise OptionError(f"candidates must be numbers such as range(2, 16), not {candidates!r}.")
    return counts


def _looks_like_image(array: np.ndarray) -> bool:
    """Whether a 2-D array is wide and high enough, and has 8 or 16 bits or smooth values."""
    if array.ndim != 2 or min(array.shape) < _LEAST_IMAGE_SIDE:
        return False
    if array.dtype.kind in "biu" and array.itemsize <= 2:
        return True
    rows, columns = (spread_positions(side - 1, _PROBE_SIDE) for side in array.shape)
    with np.errstate(all="ignore"):
        here, below, beside = (
            array[np.ix_(rows + down, columns + across)].astype(float)
            for down, across in ((0, 0), (1, 0), (0, 1))
        )
        return max(np.var(below - here), np.var(beside - here)) < _SMOOTH * np.var(here)
