"""Colour quantization and image segmentation on a parallel k-means core."""

from importlib import import_module
from typing import TYPE_CHECKING

from imgkmeans import forks  # noqa: F401 (guards the imports below)
from imgkmeans.errors import Error

if TYPE_CHECKING:
    from imgkmeans import batch, features, transforms
    from imgkmeans.core.api import kmeans
    from imgkmeans.core.clustering import Clustering
    from imgkmeans.io.reading import read_image
    from imgkmeans.masks.api import foreground
    from imgkmeans.masks.result import Foreground
    from imgkmeans.quantization.api import extract_palette, fit_palette, quantize
    from imgkmeans.quantization.palette import Palette
    from imgkmeans.quantization.result import Quantized
    from imgkmeans.segmentation.api import choose_k, fit_segmenter, regions, segment, superpixels
    from imgkmeans.segmentation.result import Segmentation
    from imgkmeans.segmentation.segmenter import Segmenter

__version__ = "0.1.0"
__all__ = [
    "Clustering",
    "Error",
    "Foreground",
    "Palette",
    "Quantized",
    "Segmentation",
    "Segmenter",
    "batch",
    "choose_k",
    "extract_palette",
    "features",
    "fit_palette",
    "fit_segmenter",
    "foreground",
    "kmeans",
    "quantize",
    "read_image",
    "regions",
    "segment",
    "superpixels",
    "transforms",
]

# Imported on first use: start-up is most of the command's time on a small image.
_HOMES = {
    "Clustering": "core.clustering",
    "Foreground": "masks.result",
    "Palette": "quantization.palette",
    "Quantized": "quantization.result",
    "Segmentation": "segmentation.result",
    "Segmenter": "segmentation.segmenter",
    "choose_k": "segmentation.api",
    "extract_palette": "quantization.api",
    "fit_palette": "quantization.api",
    "fit_segmenter": "segmentation.api",
    "foreground": "masks.api",
    "kmeans": "core.api",
    "quantize": "quantization.api",
    "read_image": "io.reading",
    "regions": "segmentation.api",
    "segment": "segmentation.api",
    "superpixels": "segmentation.api",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    value = globals()[name] = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
