"""How many clusters suit an image or a set of points."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from imgkmeans.core.choosing import (
    USUAL_CANDIDATES,
    choose_for_image,
    choose_for_points,
    sample_size,
)
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.registry import CRITERIA
from imgkmeans.core.stream import checked, real_array
from imgkmeans.errors import InputError, OptionError, check_choice, check_integer
from imgkmeans.io.opening import is_file, is_pillow_image
from imgkmeans.io.reading import ImageLike, ReadOptions, load
from imgkmeans.io.source import Source
from imgkmeans.output.choice import KChoice
from imgkmeans.runtime import Progress

MOST_CLUSTERS = 1024  # the sample grows with the candidates, and the time with its square


def choose_k(
    data: ImageLike,
    candidates: Iterable[int] = USUAL_CANDIDATES,
    *,
    method: str = "silhouette",
    space: str = "auto",
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> KChoice:
    """Score several numbers of clusters, and choose one.

    Parameters
    ----------
    data : array of shape (n, dimensions), or an image
        A 2-D array is points; pass ``channel_axis=None`` if it is a grey image. In an image of flat
        colours, the blends along soft edges are left out.
    candidates : iterable of int
        The numbers to try; by default 1 to 16.
    method : {"silhouette", "xmeans", "xmeans-aic", "gmeans", "elbow"}
        ``"silhouette"`` wants tight clusters far apart; for an image, also that they explain much
        of its variance. ``"xmeans"`` takes the best BIC of round Gaussians, and ``"xmeans-aic"``
        the best AIC. ``"gmeans"`` takes the fewest clusters that all pass for Gaussian.
        ``"elbow"`` takes the sharpest bend in the mean squared error.
    space : str
        What is compared in an image, as for `segment`.
    seed : int
        Decides the sample, and the starts.
    progress : callable, optional
        Called with the fraction done.
    **reading
        The options of `read_image`.

    Returns
    -------
    KChoice
        With ``k``, ``scores`` (a dict by candidate) and ``plot()``.

    Examples
    --------
    >>> choose_k([[0], [1], [10], [11], [20], [21]], range(2, 5)).k
    3
    """
    check_choice("method", method, CRITERIA)
    counts, seed = _checked_counts(candidates), check_integer("seed", seed, 0)
    if _is_points(data) and not reading:
        if space != "auto":
            raise OptionError(
                "space is for images, and a 2-D array is points; pass channel_axis=None if it is "
                "a grey image."
            )
        points = _sampled_rows(data, sample_size(counts), seed)
        possible = [count for count in counts if count <= points.size]
        if not possible:
            raise InputError(
                f"{counts[0]:,} clusters cannot be made of {points.size:,} points; try fewer."
            )
        choice = choose_for_points(points, possible, method, seed, progress)
    else:
        points = _pixel_points(load(data, **reading), space, seed)
        choice = choose_for_image(points, counts, method, seed, progress)
    if progress:
        progress(1.0)
    return KChoice(*choice, method)


def _checked_counts(candidates: Any) -> list[int]:
    numbers = candidates if isinstance(candidates, Iterable) else ()
    counts = sorted({check_integer("Each candidate", k, 1, MOST_CLUSTERS) for k in numbers})
    if not counts:
        raise OptionError(f"candidates must be numbers such as range(2, 16), not {candidates!r}.")
    return counts


def _is_points(data: Any) -> bool:
    if isinstance(data, Source) or is_file(data) or is_pillow_image(data):
        return False
    return real_array("data", np.ma.getdata(data) if np.ma.isMaskedArray(data) else data).ndim <= 2


def _sampled_rows(data: Any, size: int, seed: int) -> Points:
    stream = checked(data)
    if stream.size <= size:
        return stream.whole()
    return stream.take(
        np.sort(np.random.default_rng(seed).choice(stream.size, size, replace=False))
    )


def _pixel_points(source: Source, space: str, seed: int) -> Points:
    """The points that `segment` would cluster."""
    from imgkmeans.tasks.classes.scaling import scaled_features
    from imgkmeans.tasks.classes.settings import Settings
    from imgkmeans.tasks.classes.summary import summarize

    settings = Settings("auto", space=space, seed=seed)
    summary = summarize(source, settings)
    if not len(summary.sample.values):
        raise InputError("Every pixel is masked out, transparent or nodata; give some to look at.")
    columns = scaled_features(summary, settings, False)[1]
    return from_columns(columns, None if summary.levels is None else summary.levels.counts)
