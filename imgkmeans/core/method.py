"""The choice of algorithm and its settings, checked before any work is done."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from imgkmeans.core.registry import ALGORITHMS, INITS, Algorithm, MetricName
from imgkmeans.errors import OptionError, check_choice, check_integer, check_number

Metric = MetricName | Callable[[np.ndarray, np.ndarray], float]


class Method(NamedTuple):
    """How to cluster. Build it with `Method.of`."""

    algorithm: str
    init: str | np.ndarray
    restarts: int
    max_iter: int
    tol: float
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        algorithm: str = "auto",
        init: str | ArrayLike = "auto",
        restarts: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        **options: Any,
    ) -> "Method":
        """Check the settings, which are those of `imgkmeans.kmeans`. None leaves an option out."""
        check_choice("algorithm", algorithm, ALGORITHMS)
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() - ALGORITHMS[algorithm].options:
            takers = " or ".join(repr(n) for n, a in ALGORITHMS.items() if name in a.options)
            raise OptionError(f"{name} is an option of algorithm {takers}, not of {algorithm!r}.")
        method = cls(
            algorithm,
            _checked_init(init),
            check_integer("restarts", restarts, 1),
            check_integer("max_iter", max_iter, 1),
            check_number("tol", tol, 0),
            options,
        )
        if method.variant.start is None and not method.starts_itself:
            raise OptionError(f"algorithm {algorithm!r} needs no start; leave init out.")
        return method

    @property
    def variant(self) -> Algorithm:
        """The registry's entry."""
        return ALGORITHMS[self.algorithm]

    @property
    def starts_itself(self) -> bool:
        """Whether the start is left to the algorithm."""
        return isinstance(self.init, str) and self.init == "auto"

    @property
    def is_default(self) -> bool:
        """Whether neither algorithm nor start was chosen, so that a task may use its own fit."""
        return self.algorithm == "auto" and self.starts_itself


def _checked_init(init: str | ArrayLike) -> str | np.ndarray:
    if isinstance(init, str) or init is None:
        check_choice("init", init, INITS)
        return init
    from imgkmeans.core.dataset import real_array

    centers = real_array("init", init).astype(float)
    if centers.ndim != 2 or centers.size == 0 or not np.isfinite(centers).all():
        raise OptionError(
            f"init must be one of {', '.join(INITS)}, or finite centres of shape (k, dimensions)."
        )
    return centers
