"""Colour quantization and image segmentation on a parallel k-means core."""

import lazy_loader

from imgkmeans import forks  # noqa: F401 (guards the lazy imports)

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use: start-up is most of a small job's time.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
