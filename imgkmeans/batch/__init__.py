"""Any task over many images."""

from imgkmeans.batch.finding import find
from imgkmeans.batch.mapping import map

__all__ = ["find", "map"]
