"""Pixels to weighted points, and the public builders of feature maps."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from imgkmeans.features.builders import bands, colors, intensity, positions, stack, texture
    from imgkmeans.features.codebook import Codebook, fit_codebook

__all__ = [
    "Codebook",
    "bands",
    "colors",
    "fit_codebook",
    "intensity",
    "positions",
    "stack",
    "texture",
]

# Imported on first use, since every task passes through this package.
_HOMES = dict.fromkeys(__all__, "builders") | {"Codebook": "codebook", "fit_codebook": "codebook"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
