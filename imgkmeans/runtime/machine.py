"""Loading and calling a kernel's machine code without Numba.

Stored code is one byte, the `struct` letter of the result, then an object file for LLVM to link.
Loading LLVM takes longer than quantizing a small photo, so on x86-64 Linux the code is stored
already linked. Its function follows Numba's convention, ``status = f(&result, &exception, words)``.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import llvmlite

from imgkmeans.errors import SetupError
from imgkmeans.runtime.definitions import Native

if TYPE_CHECKING:
    from llvmlite.binding import ExecutionEngine, TargetMachine

PROTOTYPE = "i32 (ptr, ptr, i64)"
_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_char_p)
_RETURNED, _RETURNED_NONE = 0, -2
_Word = ctypes.c_char * 8

_STORES_LINKED = sys.platform == "linux" and os.uname().machine == "x86_64"
_X86_64_V3 = {"avx2", "bmi2", "f16c", "fma", "movbe"}
# How the names of instruction sets begin. Linux's other flags change with its own version.
_INSTRUCTIONS = "abm", "amx", "apx", "avx", "bmi", "f16c", "fma", "gfni", "movbe", "sse", "xop"
_images: list[mmap.mmap] = []  # kept for as long as the process runs
_NO_EXECUTABLE_MEMORY = (
    "This system forbids executable memory, which compiled code needs; allow it, as with "
    "SELinux's execmem, systemd's MemoryDenyWriteExecute=no or macOS's "
    "allow-unsigned-executable-memory."
)


def identity(portable: bool = False) -> tuple[object, ...]:
    """What must match for stored code to run here."""
    # Kernels read NumPy's structs, past a header that free-threaded and debug builds enlarge.
    system = object.__basicsize__, sys.platform, _STORES_LINKED
    if portable:
        return *system, portable_cpu()
    return *system, llvmlite.__version__, sys.implementation.cache_tag, *_cpu()


def portable_cpu() -> str | None:
    """LLVM's name for this processor's family: all of 64-bit Arm, or x86-64 with AVX2."""
    if any(name.startswith(("aarch64", "arm64")) for name in _cpu()):
        return "generic"
    return "x86-64-v3" if _X86_64_V3.issubset(_cpu()) else None


def target(portable: bool = False) -> "TargetMachine":
    """A code generator for this processor, or for any of its family."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    native = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    cpu = (portable_cpu(), "") if portable else native
    host = llvm.Target.from_triple(llvm.get_process_triple())
    if _STORES_LINKED:
        return host.create_target_machine(*cpu, opt=3, reloc="pic", codemodel="small")
    if host.name.startswith("x86"):
        return host.create_target_machine(*cpu, opt=3, reloc="static", jit=True)
    # At level 3, LLVM for Arm fuses other multiplications and additions than for x86, and so
    # rounds differently.
    return host.create_target_machine(*cpu, opt=2, jit=True)


def storable(letter: str, object_file: bytes, name: str) -> bytes:
    """An object file for this system's `target`, in the form that `load` takes."""
    if not _STORES_LINKED:
        return letter.encode() + object_file
    from imgkmeans.runtime.object_files import link

    image, entry, words = link(object_file, name)
    header = " ".join([str(entry), *(f"{place}:{function}" for place, function in words)])
    return f"{letter}{header}\n".encode() + image


def load(code: bytes, name: str) -> Native:
    """Bring stored code into this process, and return a call that releases the GIL."""
    function = _FUNCTION(_map(code[1:]) if _STORES_LINKED else _link_with_llvm(code[1:], name))
    read_result = struct.Struct(chr(code[0])).unpack_from

    def call(arguments: tuple[Any, ...], words: list[int]) -> Any:
        result = _Word()
        status = function(result, _Word(), struct.pack(f"{len(words)}q", *words))
        if status not in (_RETURNED, _RETURNED_NONE):
            raise IndexError(f"kernel {name} went out of bounds or raised an error")
        return next(iter(read_result(result)), None)

    return call


def check_executable_memory() -> None:
    """Raise if LLVM's code could not run here. Left to itself, it would crash on the first call."""
    import llvmlite.binding as llvm

    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise SetupError(_NO_EXECUTABLE_MEMORY) from error


def _map(stored: bytes) -> int:
    """Put a linked image in executable memory, and return its function's address."""
    header, _, image = stored.partition(b"\n")
    entry, *words = header.decode().split()
    _images.append(memory := mmap.mmap(-1, len(image), mmap.MAP_PRIVATE))
    memory.write(image)
    start, process = ctypes.addressof(ctypes.c_char.from_buffer(memory)), _process()
    for place, _, function in (word.partition(":") for word in words):
        address = ctypes.c_uint64.from_buffer(process[function]).value if function else start
        ctypes.c_uint64.from_buffer(memory, int(place)).value += address
    span = ctypes.c_void_p(start), ctypes.c_size_t(len(image))
    if process.mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC):
        raise SetupError(_NO_EXECUTABLE_MEMORY)
    return start + int(entry)


def _link_with_llvm(object_file: bytes, name: str) -> int:
    import llvmlite.binding as llvm

    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine.get_function_address(name)


@functools.cache
def _process() -> Any:
    return ctypes.CDLL(None)


@functools.cache
def _engine() -> "ExecutionEngine":
    import llvmlite.binding as llvm

    check_executable_memory()
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target())


@functools.cache
def _cpu() -> list[str]:
    """The processor's instruction sets, as Linux lists them for x86, or else as LLVM does."""
    if _STORES_LINKED:  # an emulated Arm process would read the list of its x86 host
        with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
            for line in lines:
                if line.startswith("flags"):
                    return sorted(flag for flag in line.split() if flag.startswith(_INSTRUCTIONS))
    import llvmlite.binding as llvm

    features = [name for name, present in llvm.get_host_cpu_features().items() if present]
    return [llvm.get_process_triple(), llvm.get_host_cpu_name(), *sorted(features)]
