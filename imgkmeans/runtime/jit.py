"""Kernels as ordinary Numba functions, by its public API alone.

This is the fallback where `export` fails, as it may with a Numba newer than this package. It gives
the same results, but compiles again in every process.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import lower_builtin, typeof_impl

from imgkmeans.runtime import lane_lowering  # noqa: F401 (registers the lane operations)
from imgkmeans.runtime.definitions import BOUNDS_CHECKS, Definition, Kind, Native, Signature

OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # not the flags that reorder sums or assume away infinities
    "boundscheck": BOUNDS_CHECKS,
}
# People set these for their own functions. Kernels cannot run uncompiled, and would stay slow in
# the cache if they were built for debugging.
_SETTINGS = {"DISABLE_JIT": 0, "BOUNDSCHECK": None, "DEBUGINFO_DEFAULT": 0, "JIT_COVERAGE": 0}


def compile_in_process(kernel: Definition, signature: Signature) -> Native:
    """The kernel as a Numba function for one combination of argument types."""
    with compiling_with(_dispatcher):
        argument_types = tuple(numba_type(kind, literals=False) for kind in signature)
        compiled = numba.njit(argument_types, **OPTIONS)(kernel.function)
    return lambda arguments, words: compiled(*map(_for_numba, arguments))


@contextlib.contextmanager
def compiling_with(dispatcher_of: Callable[[Definition], Any]) -> Iterator[None]:
    """Have Numba take each kernel that it meets for the function that is given for it."""
    typeof_impl.register(Definition)(lambda kernel, context: numba.typeof(dispatcher_of(kernel)))
    settings = vars(numba.config)
    before = {name: settings.get(name) for name in _SETTINGS}
    settings.update(_SETTINGS)
    try:
        yield
    finally:
        settings.update(before)


def numba_type(kind: Kind, literals: bool = True) -> types.Type:
    """Numba's type for one argument. With `literals`, a `Fixed` number's value is part of it."""
    match kind:
        case "array", dtype, dimensions:
            return types.Array(numba.from_dtype(dtype), dimensions, "C")
        case "number", name:
            return getattr(types, name)
        case "tuple", python_type, members:
            member_types = [numba_type(member, literals) for member in members]
            return types.BaseTuple.from_types(member_types, python_type)
        case "fixed", value:
            return types.IntegerLiteral(value) if literals else types.int64
        case _:
            return numba.typeof(kind[1])


def _check_flat_indices(operation: Callable[..., Any], *value: Any) -> None:
    """Add the bounds check that Numba leaves out of reading or writing ``array.flat[index]``.

    Numba makes every index ``intp`` or ``uintp``, and prefers code for those to its own, which is
    for any integer. So asking for another integer type still gives its own.
    """

    @lower_builtin(operation, types.NumpyFlatType, types.intp, *value)
    @lower_builtin(operation, types.NumpyFlatType, types.uintp, *value)
    def checked(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        flat, _, *written = call.args
        if context.enable_boundscheck:
            length = context.get_function(len, types.intp(flat))(builder, arguments[:1])
            with builder.if_then(builder.icmp_unsigned(">=", arguments[1], length), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ())
        unchecked = context.get_function(operation, call.return_type(flat, types.int32, *written))
        return unchecked(builder, arguments)


if BOUNDS_CHECKS:
    _check_flat_indices(operator.getitem)
    _check_flat_indices(operator.setitem, types.Any)


@functools.cache
def _dispatcher(kernel: Definition) -> Any:
    return numba.njit(**OPTIONS)(kernel.function)


def _for_numba(value: Any) -> Any:
    """An argument in a form that Numba takes for the type that `flatten` gave it."""
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        interface = value.__array_interface__ | {"data": (value.ctypes.data, False)}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=value))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_for_numba, value))
    if isinstance(value, Definition):
        return _dispatcher(value)
    return int(value) if isinstance(value, int | np.integer) and type(value) is not bool else value
