"""Colour quantization and image segmentation on a parallel k-means core."""

from importlib import import_module
from typing import TYPE_CHECKING

from imgkmeans import forks  # noqa: F401 (guards the imports below)
from imgkmeans.errors import Error

if TYPE_CHECKING:
    from imgkmeans import batch, features, transforms
    from imgkmeans.core.clustering import Clustering
    from imgkmeans.core.kmeans import kmeans
    from imgkmeans.io.reading import read_image
    from imgkmeans.output.foreground import Foreground
    from imgkmeans.output.palette import Palette
    from imgkmeans.output.quantized import Quantized
    from imgkmeans.output.segmentation import Segmentation
    from imgkmeans.tasks.choose_k import choose_k
    from imgkmeans.tasks.classes.segmenter import Segmenter
    from imgkmeans.tasks.extract_palette import extract_palette
    from imgkmeans.tasks.foreground import foreground
    from imgkmeans.tasks.quantize import quantize
    from imgkmeans.tasks.regions import regions
    from imgkmeans.tasks.segment import fit_segmenter, segment
    from imgkmeans.tasks.superpixels import superpixels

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
    "Foreground": "output.foreground",
    "Palette": "output.palette",
    "Quantized": "output.quantized",
    "Segmentation": "output.segmentation",
    "Segmenter": "tasks.classes.segmenter",
    "choose_k": "tasks.choose_k",
    "extract_palette": "tasks.extract_palette",
    "fit_segmenter": "tasks.segment",
    "foreground": "tasks.foreground",
    "kmeans": "core.kmeans",
    "quantize": "tasks.quantize",
    "read_image": "io.reading",
    "regions": "tasks.regions",
    "segment": "tasks.segment",
    "superpixels": "tasks.superpixels",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    value = globals()[name] = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
