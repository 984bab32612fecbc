"""The smooth surface that a plain backdrop's colours lie on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, border_pixels, rms_difference

# Each fit leaves out what lay far from the one before. Higher degrees follow spotlights, but would
# follow subjects and shadows too if they came first.
DEGREES = (1, 2, 2, 4, 4, 6, 6)
MARGIN = 0.1  # of each side: where the fit starts and is judged, since subjects seldom lie there
STIFFNESS = 1e-6  # keeps the surface level where nothing is known


class Surface(NamedTuple):
    """A fitted backdrop."""

    planes: NDArray[np.float32]
    misfit: float  # how far the backdrop typically lies from it
    reached: Mask  # the calm areas that it was fitted to


def fit_surface(planes: NDArray[np.float32], calm: Mask) -> Surface:
    """Fit the calm area that takes most of the border, and others on the border that agree."""
    pieces = find_components(calm)
    areas, count = pieces.paint(), len(pieces.sizes)
    contact = np.bincount(border_pixels(areas), minlength=count) * pieces.values
    reached = calm & (areas == contact.argmax())
    margin = np.ones_like(calm)
    rows, columns = (1 + int(MARGIN * side) for side in calm.shape)
    margin[rows:-rows, columns:-columns] = False
    used = reached & margin
    fitted, misfit = np.zeros_like(planes), np.inf
    for degree in DEGREES:
        if not (used & margin).any():
            break
        fitted = _fit_polynomial(planes, used, degree)
        errors = rms_difference(planes, fitted)
        misfit = 1.5 * float(np.median(errors[used & margin]))
        close = errors <= max(2.5 * misfit, 1)
        agreeing = 2 * np.bincount(areas[close], minlength=count) > pieces.sizes
        reached = reached | (agreeing & (contact > 0)).take(areas)
        used = reached & close
    return Surface(fitted, misfit, reached)


def _fit_polynomial(planes: NDArray, used: Mask, degree: int) -> NDArray[np.float32]:
    """Least squares. A term is a power of y times one of x, so sums go one axis at a time."""
    down, across = np.array([(i, j) for i in range(degree + 1) for j in range(degree + 1 - i)]).T
    rows, columns = (
        np.vander(np.linspace(-1, 1, side), 2 * degree + 1, increasing=True).T.copy()
        for side in used.shape
    )
    by_row = np.einsum("cyx,jx->cjy", np.array([used, *(planes * used)], float), columns)
    moments = np.einsum("cjy,iy->cij", by_row, rows)
    normal = moments[0, down[:, None] + down, across[:, None] + across]
    normal += np.diag(STIFFNESS * used.sum() * (down + across))
    weights = np.zeros((len(planes), degree + 1, degree + 1))
    weights[:, down, across] = np.linalg.solve(normal, moments[1:, down, across].T).T
    by_row = np.einsum("cij,iy->cyj", weights, rows[: degree + 1])
    fitted = np.einsum("cyj,jx->cyx", by_row, columns[: degree + 1])
    return fitted.clip(0, 255).astype(np.float32, order="C")
