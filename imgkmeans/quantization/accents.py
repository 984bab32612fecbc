"""Small things of a distinct colour, which weigh too little to earn an entry from k-means."""

import numpy as np

from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import Points
from imgkmeans.core.splitting import split

_LEAST_ERROR = 0.14  # of the way from black to white: nearer than this, the thing still shows
_EXACT = 0.002
_LEAST_PIXELS = 6  # fewer are specks
_FAINT_PIXELS = 100  # are needed of a colour that only just stands out
_COLORS_PER_ACCENT = 5


def find_accents(
    points: Points, centers: np.ndarray, errors: np.ndarray, ratio: float
) -> np.ndarray:
    """The coordinates of distinct colours that the centres miss, most missed first.

    `errors` are the points' squared distances from the centres, and weights count pixels. A point
    is missed if it is `ratio` times as far as is typical.
    """
    weights = points.weights[: points.size]
    inexact = weights[errors > _EXACT**2].sum()  # a white page must not make all else stand out
    typical = max(float((errors * weights).sum() / max(inexact, weights.sum() / 20)), 1e-12) ** 0.5
    threshold = max(_LEAST_ERROR, ratio * typical) ** 2
    accents = centers[:0]
    for _ in range((len(centers) + 2) // _COLORS_PER_ACCENT):
        missed = np.flatnonzero(errors > threshold)
        glare = weights[missed] * np.square(errors[missed] / threshold)
        if weights[missed].sum() < _LEAST_PIXELS or glare.sum() < _FAINT_PIXELS:
            break
        points, errors, weights = points.take(missed), errors[missed], weights[missed]
        groups = split(points, 4)[0]
        labels, spreads = nearest(points, groups)
        gains = np.bincount(labels, (errors - spreads) * weights, len(groups))
        accents = np.vstack([accents, groups[gains.argmax()]])
        errors = np.minimum(errors, nearest(points, accents[-1:])[1])
    return accents
