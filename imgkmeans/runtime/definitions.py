"""What a kernel is before it is compiled: a function, and the types of its arguments."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

Kind = tuple[Any, ...]
Signature = tuple[Kind, ...]
# Takes the arguments both as they are and as the words that `flatten` gives.
Native = Callable[[tuple[Any, ...], list[int]], Any]

BOUNDS_CHECKS = os.environ.get("IMGKMEANS_BOUNDS_CHECKS") == "1"
_PLAIN = 0x101  # NumPy's flags for C-contiguous and aligned
_ARRAY, _FLOATS, _INTEGERS = np.ndarray, (float, np.floating), (int, np.integer, np.bool_)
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


def flatten(values: tuple[Any, ...], words: list[int], marks: list[Any]) -> None:
    """Append the values' contents as 64-bit words, and marks that tell their types.

    This runs on every call of a kernel, so all checks are left to `signature_of`.
    """
    for value in values:
        kind = type(value)
        if kind is int:
            words.append(value)
            marks.append(kind)
        elif isinstance(value, _ARRAY):
            words.append(id(value))  # the kernel reads data and shape from NumPy's own struct
            marks += _ARRAY, value.dtype, value.ndim, value.flags.num & _PLAIN
        elif kind is Fixed:
            marks += kind, value
        elif isinstance(value, tuple):
            marks += kind, len(value)
            flatten(value, words, marks)
        elif isinstance(value, _FLOATS):
            words += _WORD.unpack(_FLOAT.pack(value))
            marks.append(kind)
        elif value is None or isinstance(value, Definition):
            marks += Definition, value
        elif isinstance(value, _INTEGERS):
            words.append(int(value))
            marks.append(kind)
        else:
            raise TypeError(f"a kernel cannot take a {kind.__name__}")


def signature_of(marks: Iterable[Any]) -> Signature:
    """The types of the values that `flatten` gave these marks."""
    rest = iter(marks)
    return tuple(_kind(first, rest) for first in rest)


def _kind(first: type, rest: Iterator[Any]) -> Kind:
    if first is _ARRAY:
        dtype, dimensions, flags = islice(rest, 3)
        if flags != _PLAIN or not dtype.isnative:
            raise TypeError("a kernel's arrays are C-contiguous, aligned and in native order")
        return "array", dtype, dimensions
    if first is Fixed:
        return "fixed", int(next(rest))
    if first is Definition:
        return "constant", next(rest)
    if issubclass(first, tuple):
        return "tuple", first, tuple([_kind(next(rest), rest) for _ in range(next(rest))])
    if issubclass(first, _FLOATS):
        return "number", "float32" if first is np.float32 else "float64"
    return "number", "boolean" if first in (bool, np.bool_) else "int64"
