"""Loading and calling a kernel's object code with llvmlite alone.

Stored code is one byte, the `struct` letter of the result, then an object file. Its function
follows Numba's internal convention, ``status = f(&result, &exception, words)``.
"""

import ctypes
import functools
import sys
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from imgkmeans.runtime.kernels import Native

_RESULT_TYPES: dict[str, Any] = {
    "x": ctypes.c_void_p,
    "?": ctypes.c_bool,
    "q": ctypes.c_int64,
    "d": ctypes.c_double,
}
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_RETURNED, _RETURNED_NONE = 0, -2


def identity() -> tuple[str, ...]:
    """What must match for stored code to run here."""
    # Kernels read NumPy's structs, past a header that free-threaded and debug builds enlarge.
    python = f"{sys.implementation.cache_tag} {object.__basicsize__}"
    return llvmlite.__version__, python, llvm.get_process_triple(), *_cpu()


def target() -> llvm.TargetMachine:
    """A code generator for this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = _cpu()
    host = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if host.name.startswith("x86") else "default"
    return host.create_target_machine(name, features, opt=3, reloc=relocation, jit=True)


def load(code: bytes, name: str) -> Native:
    """Link stored code into this process, and return a call that releases the GIL."""
    letter = chr(code[0])
    result_type = _RESULT_TYPES[letter]
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code[1:]))
    engine.finalize_object()
    function = _PROTOTYPE(engine.get_function_address(name))

    def call(words: bytes) -> Any:
        result, exception = result_type(), ctypes.c_void_p()
        status = function(ctypes.byref(result), ctypes.byref(exception), words)
        if status not in (_RETURNED, _RETURNED_NONE):
            raise IndexError(f"kernel {name} went out of bounds or raised an error")
        return None if letter == "x" else result.value

    return call


@functools.cache
def _cpu() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target())
