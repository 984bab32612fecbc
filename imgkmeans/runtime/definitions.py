"""What a kernel is before it is compiled: a function, and the types of its arguments."""

import os
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

Kind = tuple[Any, ...]
Signature = tuple[Kind, ...]
# Takes the arguments both as they are and as the words that `flatten` gives.
Native = Callable[[tuple[Any, ...], list[int]], Any]

BOUNDS_CHECKS = os.environ.get("IMGKMEANS_BOUNDS_CHECKS") == "1"
_PLAIN = 0x101  # NumPy's flags for C-contiguous and aligned
_INTEGER = "number", "int64"
_FLOAT, _WORD = struct.Struct("d"), struct.Struct("q")


class Fixed(int):
    """A whole number that is compiled in, so that loops over it unroll: one build per value."""


class Definition:
    """A Python function to be compiled, which other such functions may call."""

    def __init__(self, function: Callable[..., Any], *, always_inline: bool = False) -> None:
        self.__name__, self.__module__ = function.__name__, function.__module__
        self.function = function
        self.always_inline = always_inline

    def __reduce__(self) -> str:
        return self.function.__qualname__


def flatten(values: tuple[Any, ...], words: list[int]) -> Signature:
    """Describe the values' types, and append their contents as 64-bit words."""
    kinds: list[Kind] = []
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
            kinds.append(("tuple", kind, flatten(value, words)))
        elif isinstance(value, (int, np.integer, np.bool_)):
            words.append(int(value))
            kinds.append(("number", "boolean" if isinstance(value, (bool, np.bool_)) else "int64"))
        elif isinstance(value, (float, np.floating)):
            words.extend(_WORD.unpack(_FLOAT.pack(value)))
            kinds.append(("number", "float32" if isinstance(value, np.float32) else "float64"))
        elif value is None or isinstance(value, Definition):
            kinds.append(("constant", value))
        else:
            raise TypeError(f"a kernel cannot take a {kind.__name__}")
    return tuple(kinds)
