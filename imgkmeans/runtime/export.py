"""From a kernel to object code that needs nothing of Numba's.

This is the only module that uses Numba's private parts. If anything here fails, `jit` takes over.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from imgkmeans.runtime import machine
from imgkmeans.runtime.definitions import Definition, Kind, Signature, flatten, signature_of
from imgkmeans.runtime.jit import OPTIONS, compiling_with, numba_type
from imgkmeans.runtime.object_files import missing_symbols

_RESULTS = {
    types.NoneType: ("x", types.none),
    types.Boolean: ("?", types.boolean),
    types.Integer: ("q", types.int64),
    types.Float: ("d", types.float64),
}
# Passes for what kernels lack: reference counts to release, array expressions and closures.
_NEEDLESS = (
    typed_passes.IRLegalization,
    typed_passes.NopythonRewrites,
    untyped_passes.InlineClosureLikes,
)
_WORD = ir.IntType(64)


def export(kernel: Definition, signature: Signature, name: str, portable: bool = False) -> bytes:
    """The kernel as code for `machine.load`."""
    return machine.storable(*generate(kernel, signature, name, machine.target(portable)), name)


def generate(
    kernel: Definition, signature: Signature, name: str, target: llvm.TargetMachine
) -> tuple[str, bytes]:
    """The `struct` letter of the kernel's result, and its object file for any system."""
    with compiling_with(_dispatcher):
        (compiled,) = _entry(kernel, signature).overloads.values()
    module = compiled.library._get_module_for_linking().clone()
    module.triple, module.data_layout = target.triple, str(target.target_data)
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.name == compiled.fndesc.llvm_func_name:
            symbol.name, symbol.linkage = name, llvm.Linkage.external
        elif not symbol.is_declaration:
            symbol.linkage = llvm.Linkage.internal
    if (prototype := str(module.get_function(name).global_value_type)) != machine.PROTOTYPE:
        raise RuntimeError(f"Numba's calling convention has changed to {prototype}")
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    code = target.emit_object(_without_masked_stores(module))
    if missing := missing_symbols(code):
        raise RuntimeError(f"{name} needs {', '.join(missing)}, which a later process would lack")
    return _result(compiled.signature.return_type)[0], code


def _without_masked_stores(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """Keep LLVM from turning the store of a blend into a masked one, 20 times slower on Zen 3."""
    text = str(module)
    blends = set(re.findall(r"(%\S+) = select [a-z ]*<\d+ x i1>", text))

    def pinned(store: re.Match[str]) -> str:
        return f"store volatile {store[1]}" if store[2] in blends else store[0]

    changed = re.sub(r"store (<\d+ x \w+> (%[^,]+))", pinned, text)
    return module if changed == text else llvm.parse_assembly(changed)


@functools.cache
def prove() -> None:
    """Check on a tiny kernel that arguments and results pass as `machine` assumes."""
    arguments, words, marks = (np.array([[5, 6, 7], [8, 9, 28]]), 1.5), list[int](), list[Any]()
    flatten(arguments, words, marks)
    kernel = Definition(lambda table, factor: table[1, -1] * factor)
    code = export(kernel, signature_of(marks), "proof")
    if machine.load(code, "proof")(arguments, words) != 42:
        raise RuntimeError("an exported kernel gives a wrong result")


class _Translator(Compiler):
    """Numba's pipeline, ending in LLVM IR that can be linked but not run.

    Left to itself, Numba optimises and generates code for each helper, and again inside each
    caller: most of the first run's wait, for machine code that is never run.
    """

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unoptimized(target.codegen(), "kernel"), *others)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _NEEDLESS]
        pipeline.finalize()
        return [pipeline]


class _Unoptimized(JITCodeLibrary):
    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Set the module aside for linking, and leave nothing to generate code for."""
        self._finalized = True
        self._get_module_for_linking()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = llvm.Linkage.internal
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        options = llvm.create_pipeline_tuning_options()
        passes.run(self._final_module, llvm.create_pass_builder(self._codegen._tm, options))


def _translate(*signature: Any, **options: Any) -> Any:
    private = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(*signature, pipeline_class=_Translator, **private, **OPTIONS, **options)


@functools.cache
def _dispatcher(kernel: Definition) -> Any:
    return _translate(forceinline=kernel.always_inline)(kernel.function)


def _entry(kernel: Definition, signature: Signature) -> Any:
    """Compile a function that reads the kernel's arguments from an address and calls it."""
    argument_types = tuple(map(numba_type, signature))
    body = _dispatcher(kernel)
    returned = body.get_call_template(argument_types, {})[0](body.typingctx)
    result = returned.apply(argument_types, {}).return_type

    @intrinsic
    def unpack(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            words = _words_at(builder, arguments[0])
            return _rebuild(context, builder, ("tuple", tuple, signature), words)

        return types.Tuple(argument_types)(address), emit

    return _translate(_result(result)[1](types.intp))(lambda words: body(*unpack(words)))


def _result(returned: types.Type) -> tuple[str, types.Type]:
    for kind, result in _RESULTS.items():
        if isinstance(returned, kind):
            return result
    raise TypeError(f"a kernel called from Python returns a number or nothing, not {returned}")


def _words_at(builder: Any, address: Any) -> Iterator[Any]:
    """Emit loads of the 64-bit words from an address on, as they are asked for."""
    base = builder.inttoptr(address, _WORD.as_pointer())
    return (builder.load(builder.gep(base, [_WORD(word)])) for word in itertools.count())


def _rebuild(context: Any, builder: Any, kind: Kind, words: Iterator[Any]) -> Any:
    """Emit the code that undoes `flatten` for one value."""
    value_type = numba_type(kind)
    match kind:
        case "array", dtype, dimensions:
            array = context.make_array(value_type)(context, builder)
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
            return context.cast(builder, word, stored, value_type)
        case "tuple", _, members:
            values = [_rebuild(context, builder, member, words) for member in members]
            return context.make_tuple(builder, value_type, values)
        case "fixed", value:
            return context.get_constant(types.int64, value)
        case _:
            return context.get_dummy_value()
