"""From a kernel to object code that needs nothing of Numba's. Imported only on a cache miss."""

import functools
import itertools
import re
import struct
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, typeof_impl
from numba.np.arrayobj import populate_array

from imgkmeans.runtime import lane_lowering, machine  # noqa: F401 (registers the lane operations)
from imgkmeans.runtime.deferred import Translator, translation
from imgkmeans.runtime.kernels import BOUNDS_CHECKS, Kernel, Native, Signature

# What every process has. Code that needs more would load, then crash on reaching the call.
_ALWAYS_PRESENT = re.compile(
    r"llvm\..*|mem(set|cpy|move|cmp)"
    r"|(a?(sin|cos|tan)h?|atan2|cbrt|sqrt|hypot|pow|exp2?|expm1|log(2|10|1p)?|erfc?|fmod"
    r"|floor|ceil|trunc|round|rint)f?"
)
_RESULTS = {
    types.NoneType: ("x", types.none),
    types.Boolean: ("?", types.boolean),
    types.Integer: ("q", types.int64),
    types.Float: ("d", types.float64),
}
_ONLY_TRANSLATE = {"pipeline_class": Translator, "no_cpython_wrapper": True}
_WORD = ir.IntType(64)
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # not the flags that reorder sums or assume away infinities
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts, and allocation fails to compile
}


def export(kernel: Kernel, signature: Signature, name: str) -> bytes | None:
    """The kernel as code for `machine.load`, or None if it cannot stand alone."""
    (compiled,) = _entry(kernel, signature, **_ONLY_TRANSLATE).overloads.values()
    module = translation(compiled)
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.name == compiled.fndesc.llvm_func_name:
            symbol.name, symbol.linkage = name, llvm.Linkage.external
        elif not symbol.is_declaration:
            symbol.linkage = llvm.Linkage.internal
    target = machine.target()
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    needed = [s.name for s in [*module.functions, *module.global_variables] if s.is_declaration]
    if missing := [symbol for symbol in needed if not _ALWAYS_PRESENT.fullmatch(symbol)]:
        assert not BOUNDS_CHECKS, f"{name} cannot be cached, since it needs {missing}"
        return None
    return _result(compiled.signature.return_type)[0].encode() + target.emit_object(module)


def call_through_numba(kernel: Kernel, signature: Signature) -> Native:
    """The kernel as an ordinary Numba call, for this process only."""
    entry = _entry(kernel, signature)
    return lambda words: entry(np.frombuffer(words, np.uint8).ctypes.data)


@functools.cache
def exports_work() -> bool:
    """Prove on a tiny kernel that Numba's internal calling convention is the one assumed."""
    values = np.array([5, 14])
    code = export(Kernel(lambda x: 3 * x[-1]), (("array", values.dtype, 1),), "proof")
    return code is not None and machine.load(code, "proof")(struct.pack("q", id(values))) == 42


def _entry(kernel: Kernel, signature: Signature, **options: Any) -> CPUDispatcher:
    """Compile a function that reads the kernel's arguments from an address and calls it."""
    argument_types = tuple(map(_numba_type, signature))
    body = _dispatcher(kernel)
    returned = body.get_call_template(argument_types, {})[0](body.typingctx)
    result = returned.apply(argument_types, {}).return_type

    @intrinsic
    def unpack(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            words = _words_at(builder, arguments[0])
            return _rebuild(context, builder, ("tuple", tuple, signature), words)

        return types.Tuple(argument_types)(address), emit

    return numba.njit(_result(result)[1](types.intp), **_OPTIONS, **options)(
        lambda words: body(*unpack(words))
    )


@functools.cache
def _dispatcher(kernel: Kernel) -> CPUDispatcher:
    return numba.njit(
        forceinline=kernel.always_inline,
        boundscheck=BOUNDS_CHECKS,
        **_ONLY_TRANSLATE,
        **_OPTIONS,
    )(kernel.function)


@typeof_impl.register(Kernel)
def _type_of_kernel(kernel: Kernel, context: Any) -> types.Type:
    return types.Dispatcher(_dispatcher(kernel))


def _result(returned: types.Type) -> tuple[str, types.Type]:
    for kind, result in _RESULTS.items():
        if isinstance(returned, kind):
            return result
    raise TypeError(f"a kernel called from Python returns a number or nothing, not {returned}")


def _numba_type(kind: tuple[Any, ...]) -> types.Type:
    match kind:
        case "array", dtype, dimensions:
            return types.Array(numba.from_dtype(dtype), dimensions, "C")
        case "number", name:
            return getattr(types, name)
        case "tuple", python_type, members:
            return types.BaseTuple.from_types(list(map(_numba_type, members)), python_type)
        case "fixed", value:
            return types.IntegerLiteral(value)
        case _:
            return numba.typeof(kind[1])


def _words_at(builder: Any, address: Any) -> Iterator[Any]:
    """Emit loads of the 64-bit words from an address on, as they are asked for."""
    base = builder.inttoptr(address, _WORD.as_pointer())
    return (builder.load(builder.gep(base, [_WORD(word)])) for word in itertools.count())


def _rebuild(context: Any, builder: Any, kind: tuple[Any, ...], words: Iterator[Any]) -> Any:
    """Emit the code that undoes `kernels._flatten` for one value."""
    numba_type = _numba_type(kind)
    match kind:
        case "array", dtype, dimensions:
            array = context.make_array(numba_type)(context, builder)
            fields = _words_at(builder, builder.add(next(words), _WORD(object.__basicsize__)))
            address, _, lengths = itertools.islice(fields, 3)  # as in PyArrayObject
            data = builder.inttoptr(address, array.data.type)
            shape = list(itertools.islice(_words_at(builder, lengths), dimensions))
            strides = [context.get_constant(types.intp, dtype.itemsize)]
            for length in reversed(shape):
                strides.insert(0, builder.mul(strides[0], length))
            populate_array(array, data, shape, strides[1:], strides[-1], meminfo=None)
            return array._getvalue()
        case "number", name:
            word, stored = next(words), types.int64
            if name.startswith("float"):
                word, stored = builder.bitcast(word, ir.DoubleType()), types.float64
            return context.cast(builder, word, stored, numba_type)
        case "tuple", _, members:
            values = [_rebuild(context, builder, member, words) for member in members]
            return context.make_tuple(builder, numba_type, values)
        case "fixed", value:
            return context.get_constant(types.int64, value)
        case _:
            return context.get_dummy_value()
