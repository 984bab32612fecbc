"""Loading and calling a kernel's object code with llvmlite alone.

Stored code is one byte, the `struct` letter of the result, then an object file. Its function
follows Numba's internal convention, ``status = f(&result, &exception, words)``.
"""

import ctypes
import functools
import re
import struct
import sys
from collections.abc import Iterator
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from imgkmeans.runtime.definitions import Native

_RESULT_TYPES: dict[str, Any] = {
    "x": ctypes.c_void_p,
    "?": ctypes.c_bool,
    "q": ctypes.c_int64,
    "d": ctypes.c_double,
}
PROTOTYPE = "i32 (ptr, ptr, i64)"
_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_RETURNED, _RETURNED_NONE = 0, -2
_PORTABLE_CPU = "x86-64-v3"
_PORTABLE_FEATURES = {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe"}
# What every process has, from the C library and, for a large stack frame, from Windows itself.
_ALWAYS_PRESENT = re.compile(
    r"mem(set|cpy|move|cmp|set_pattern16)|bzero|__chkstk"
    r"|(a?(sin|cos|tan)h?|atan2|cbrt|sqrt|hypot|pow|exp2?|expm1|log(2|10|1p)?|erfc?|fmod"
    r"|floor|ceil|trunc|round|rint)f?"
)


def identity(portable: bool = False) -> tuple[object, ...]:
    """What must match for stored code to run here."""
    # Kernels read NumPy's structs, past a header that free-threaded and debug builds enlarge.
    header = object.__basicsize__
    if portable:
        return header, sys.platform, _PORTABLE_CPU
    tools = llvmlite.__version__, sys.implementation.cache_tag
    return header, *tools, llvm.get_process_triple(), *_cpu()


def runs_portable_code() -> bool:
    """Whether this is an x86-64 processor with AVX2, and all that came with it."""
    return set(_cpu()[1].split(",")) >= _PORTABLE_FEATURES


def target(portable: bool = False) -> llvm.TargetMachine:
    """A code generator for this processor, or for any that `runs_portable_code`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = (_PORTABLE_CPU, "") if portable else _cpu()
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
    function = _FUNCTION(engine.get_function_address(name))

    def call(arguments: tuple[Any, ...], words: list[int]) -> Any:
        result, exception = result_type(), ctypes.c_void_p()
        packed = struct.pack(f"{len(words)}q", *words)
        status = function(ctypes.byref(result), ctypes.byref(exception), packed)
        if status not in (_RETURNED, _RETURNED_NONE):
            raise IndexError(f"kernel {name} went out of bounds or raised an error")
        return None if letter == "x" else result.value

    return call


def missing_symbols(code: bytes) -> list[str]:
    """What an object file calls that a process may lack. It would load, and crash on the call.

    Generating code adds calls that the IR does not show, so the object itself is read. It is ELF,
    also on Windows, or else Mach-O.
    """
    needed = _undefined_in_elf(code) if code.startswith(b"\x7fELF") else _undefined_in_mach_o(code)
    names = (code[start : code.index(0, start)].decode() for start in needed)
    return [name for name in names if not _ALWAYS_PRESENT.fullmatch(name)]


def _undefined_in_elf(code: bytes) -> Iterator[int]:
    """Where the names of the undefined symbols start."""
    table, size, count = struct.unpack_from("<Q10xHH", code, 0x28)
    sections = [struct.unpack_from("<4xI16xQQI", code, table + n * size) for n in range(count)]
    ((_, start, length, names),) = (section for section in sections if section[0] == 2)  # SYMTAB
    for name, section in struct.iter_unpack("<I2xH16x", code[start : start + length]):
        if name and not section:
            yield sections[names][1] + name


def _undefined_in_mach_o(code: bytes) -> Iterator[int]:
    """Where the names of the undefined symbols start, past the underscore that each is given."""
    command = 32
    while (header := struct.unpack_from("<5I", code, command))[0] != 2:  # LC_SYMTAB
        command += header[1]
    start, count, names = header[2:]
    for name, section in struct.iter_unpack("<IxB10x", code[start : start + 16 * count]):
        if not section:
            yield names + name + 1


@functools.cache
def _cpu() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target())
