"""The ``@kernel`` decorator: Numba functions that later runs load without importing Numba.

A kernel takes C-contiguous arrays, numbers, ``None``, `Fixed` numbers, other kernels, and plain
or named tuples of these. It returns a number or nothing, and runs without the GIL. It never
allocates: the caller passes outputs, scratch space and random numbers. It is compiled on its first
call with each combination of dtypes and dimensions.
"""

import functools
import os
import struct
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Signature = tuple[tuple[Any, ...], ...]
Native = Callable[[bytes], Any]

BOUNDS_CHECKS = os.environ.get("IMGKMEANS_BOUNDS_CHECKS") == "1"
_PLAIN = 0x101  # NumPy's flags for C-contiguous and aligned
_INTEGER = "number", "int64"
_FLOAT, _WORD = struct.Struct("d"), struct.Struct("q")


class Fixed(int):
    """A whole number that is compiled in, so that loops over it unroll: one build per value."""


class Kernel:
    """A function that runs as machine code, from Python or from another kernel."""

    def __init__(self, function: Callable[..., Any], *, always_inline: bool = False) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.always_inline = always_inline
        self._builds: dict[Signature, Native] = {}

    def __call__(self, *arguments: Any) -> Any:
        words: list[int] = []
        signature = _flatten(arguments, words)
        native = self._builds.get(signature)
        if native is None:
            from imgkmeans.runtime.builds import build

            native = self._builds[signature] = build(self, signature)
        return native(struct.pack(f"{len(words)}q", *words))

    def __reduce__(self) -> str:
        return self.function.__qualname__


def kernel(function: Function) -> Function:
    """Make a kernel of a function."""
    return cast(Function, Kernel(function))


def inline(function: Function) -> Function:
    """Make a kernel that is always merged into the kernels that call it."""
    return cast(Function, Kernel(function, always_inline=True))


def _flatten(values: tuple[Any, ...], words: list[int]) -> Signature:
    """Describe the values' types, and append their contents as 64-bit words."""
    kinds: list[tuple[Any, ...]] = []
    for value in values:
        kind = type(value)
        if kind is int:
            words.append(value)
            kinds.append(_INTEGER)
        elif isinstance(value, np.ndarray):
            if value.flags.num & _PLAIN != _PLAIN or not value.dtype.isnative:
                raise TypeError("a kernel's arrays are C-contiguous, aligned and in native order")
            words.append(id(value))  # the kernel reads data and shape from NumPy's own struct
            kinds.append(("array", value.dtype, value.ndim))
        elif kind is Fixed:
            kinds.append(("fixed", int(value)))
        elif isinstance(value, tuple):
            kinds.append(("tuple", kind, _flatten(value, words)))
        elif isinstance(value, (int, np.integer, np.bool_)):
            words.append(int(value))
            kinds.append(("number", "boolean" if isinstance(value, (bool, np.bool_)) else "int64"))
        elif isinstance(value, (float, np.floating)):
            words.extend(_WORD.unpack(_FLOAT.pack(value)))
            kinds.append(("number", "float32" if isinstance(value, np.float32) else "float64"))
        elif value is None or isinstance(value, Kernel):
            kinds.append(("constant", value))
        else:
            raise TypeError(f"a kernel cannot take a {kind.__name__}")
    return tuple(kinds)
