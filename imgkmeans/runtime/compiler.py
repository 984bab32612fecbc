"""From a kernel to object code that needs nothing of Numba's. Imported only on a cache miss."""

import functools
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
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # not the flags that reorder sums or assume away infinities
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts, and allocation fails to compile
}


def compile_entry(kernel: Kernel, signature: Signature) -> CPUDispatcher:
    """Compile a function that reads the kernel's arguments from an address and calls it."""
    argument_types = tuple(map(_numba_type, signature))
    body = _dispatcher(kernel)
    returned = body.get_call_template(argument_types, {})[0](body.typingctx)
    result = returned.apply(argument_types, {}).return_type

    @intrinsic
    def unpack(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            base = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
            words = (builder.load(builder.gep(base, [ir.IntType(32)(i)])) for i in range(1 << 16))
            return _rebuild(context, builder, ("tuple", tuple, signature), words)

        return types.Tuple(argument_types)(address), emit

    return numba.njit(_result(result)[1](types.intp), **_OPTIONS)(
        lambda words: body(*unpack(words))
    )


def export(entry: CPUDispatcher, name: str) -> bytes | None:
    """The entry as code for `machine.load`, or None if it cannot stand alone."""
    (compiled,) = entry.overloads.values()
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.name == compiled.fndesc.llvm_func_name:
            symbol.name = name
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


def call_through_numba(entry: CPUDispatcher) -> Native:
    """The entry as an ordinary Numba call, for this process only."""
    return lambda words: entry(np.frombuffer(words, np.uint8).ctypes.data)


@functools.cache
def exports_work() -> bool:
    """Prove on a tiny kernel that Numba's internal calling convention is the one assumed."""
    entry = compile_entry(Kernel(lambda x: 3 * x), (("number", "int64"),))
    code = export(entry, "proof")
    return code is not None and machine.load(code, "proof")(struct.pack("q", 14)) == 42


@functools.cache
def _dispatcher(kernel: Kernel) -> CPUDispatcher:
    return numba.njit(
        forceinline=kernel.always_inline,
        boundscheck=BOUNDS_CHECKS,
        no_cpython_wrapper=True,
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


def _rebuild(context: Any, builder: Any, kind: tuple[Any, ...], words: Iterator[Any]) -> Any:
    """Emit the code that undoes `kernels._flatten` for one value."""
    numba_type = _numba_type(kind)
    match kind:
        case "array", dtype, dimensions:
            array = context.make_array(numba_type)(context, builder)
            data = builder.inttoptr(next(words), array.data.type)
            shape = [next(words) for _ in range(dimensions)]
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
