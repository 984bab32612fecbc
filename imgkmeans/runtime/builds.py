"""Finding a kernel's machine code: in the cache, else in the wheel, else from the compiler."""

import contextlib
import functools
import gc
import logging
import os
import types
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from imgkmeans import __version__
from imgkmeans.errors import SetupError, brief, check_choice
from imgkmeans.forks import compiling
from imgkmeans.runtime import cache, machine
from imgkmeans.runtime.cache import warn_once
from imgkmeans.runtime.definitions import BOUNDS_CHECKS, Definition, Native, Signature

# What each value of IMGKMEANS_CODE looks for. Native code uses all that this processor has.
_SOUGHT = {
    "any": ["native", "portable"],
    "native": ["native"],
    "portable": ["portable"],
    "both": ["native"],  # after making sure that portable code is stored too
}

PREBUILT = Path(__file__).with_name("prebuilt")  # only a wheel from `make wheel` has it
_CODE_GENERATORS = (
    "definitions",
    "export",
    "jit",
    "lane_lowering",
    "lanes",
    "machine",
    "object_files",
)

_log = logging.getLogger("imgkmeans")


def build(kernel: Definition, signature: Signature) -> Native:
    """Return the kernel's machine code for one combination of argument types."""
    with compiling:
        return _build(kernel, signature)


@functools.cache
def _build(kernel: Definition, signature: Signature) -> Native:
    chosen = os.environ.get("IMGKMEANS_CODE") or "any"
    check_choice("IMGKMEANS_CODE", chosen, _SOUGHT)
    try:
        if chosen == "both":
            _machine_code(kernel, signature, "portable")
        return machine.load(*_machine_code(kernel, signature, chosen))
    except SetupError:
        raise
    except Exception as error:  # a new Numba's private parts can fail in any way
        _log.debug("could not export %s", kernel.__name__, exc_info=True)
        return _fall_back(kernel, signature, error)


def _machine_code(kernel: Definition, signature: Signature, chosen: str) -> tuple[bytes, str]:
    """The code and its name. If none of the chosen kinds is stored, the first is compiled."""
    kinds = _SOUGHT[chosen if machine.portable_cpu() else "native"]
    for kind in kinds:
        name = _name(kernel, signature, portable=kind == "portable")
        if code := cache.read(name) or cache.read_shipped(PREBUILT / name):
            return code, name
    name = _name(kernel, signature, portable := kinds[0] == "portable")
    return _export(kernel, signature, name, portable), name


def _export(kernel: Definition, signature: Signature, name: str, portable: bool) -> bytes:
    machine.check_executable_memory()
    warn_once("compiling for this kind of job; `imgkmeans compile` does all kinds at once")
    with _collector_paused():
        from imgkmeans.runtime import export  # Numba takes half a second to load

        export.prove()
        code = export.export(kernel, signature, name, portable)
    cache.write(name, code)
    cache.prune()
    return code


def _fall_back(kernel: Definition, signature: Signature, cause: Exception) -> Native:
    """Compile by Numba's public API. If that fails too, its private parts were not at fault."""
    try:
        with _collector_paused():
            from imgkmeans.runtime.jit import compile_in_process

            native = compile_in_process(kernel, signature)
    except Exception as error:
        raise SetupError(
            f"Cannot compile {kernel.__name__} ({type(error).__name__}: {brief(error)}); "
            "install imgkmeans again, in a new environment."
        ) from error
    warn_once(
        "cannot keep compiled code (%s), so every run compiles; upgrade imgkmeans", brief(cause)
    )
    return native


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes millions of objects and keeps most, so searching them for garbage is wasted."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _name(kernel: Definition, signature: Signature, portable: bool) -> str:
    """A file name that changes with all that shapes the code.

    Portable code must match under any Python and Numba, so its source stands for it. Other code
    goes by the bytecode that is running, since the source on disk may have been edited since.
    """
    named: list[Definition] = []
    parts = [_toolchain(portable), _describe((kernel, signature), portable, named)]
    numbers: dict[Definition, int] = {}
    for helper in named:  # which grows by the kernels that each names in turn
        if helper not in numbers:
            numbers[helper] = len(numbers)
            key, others = _kernel_key(helper, portable)
            parts.append(key)
            named += others
    key = cache.key(repr([parts, [numbers[each] for each in named]]))
    return f"{kernel.__name__.strip('<>')}_{key}"  # Windows allows no file named <lambda>


@functools.cache
def _toolchain(portable: bool) -> str:
    """All that shapes machine code besides the kernel itself."""
    sources = [Path(__file__).with_name(f"{name}.py") for name in _CODE_GENERATORS]
    if not portable:
        # Numba's files stand for its version, which takes 20 ms to look up and 500 to import.
        numba: Any = find_spec("numba")
        sources += [Path(numba.origin), *Path(numba.origin).parent.glob("_version.py")]
    keys = [_file_key(source) or __version__ for source in sources]
    return repr([*keys, machine.identity(portable), BOUNDS_CHECKS])


@functools.cache
def _file_key(path: Path) -> str | None:
    """A key for a source file. A frozen app has none."""
    return cache.key(path.read_text("latin-1")) if path.is_file() else None


@functools.cache
def _kernel_key(kernel: Definition, portable: bool) -> tuple[str, list[Definition]]:
    """A key for one function and its constants, and the kernels that it names."""
    named: list[Definition] = []
    recipe = _describe((kernel.always_inline, _ingredients(kernel.function)), portable, named)
    return cache.key(recipe), named


def _describe(value: Any, portable: bool, named: list[Definition]) -> str:
    """Spell out a value, but for the kernels in it, which are added to `named`."""
    if isinstance(value, tuple):
        items = " ".join([_describe(item, portable, named) for item in value])
        return f"{getattr(value, '_fields', '')}({items})"
    if isinstance(value, (int, float, str)):
        return repr(value)
    if isinstance(value, Definition):
        named.append(value)
        return "kernel"
    if isinstance(value, types.CodeType):
        if portable and (source := _file_key(Path(value.co_filename))):
            return f"{source} {value.co_qualname} {value.co_firstlineno}"
        constants = _describe(value.co_consts, portable, named)
        return f"{value.co_code.hex()} {value.co_names} {constants} {value.co_argcount}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype.str} {value.shape} {value.tobytes().hex()}"
    if isinstance(value, np.dtype):
        return value.str
    if isinstance(value, type):
        return f"{value.__name__} {getattr(value, '_fields', '')}"
    if isinstance(value, (types.FunctionType, types.ModuleType)):
        return value.__name__
    return repr(value)


def _ingredients(function: object) -> tuple[object, ...]:
    """A function's code, and the globals, module attributes and free variables that it reads."""
    assert isinstance(function, types.FunctionType)
    names = sorted(set(_names(function.__code__)))
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [item for item in found if isinstance(item, types.ModuleType)]:
        if module.__name__.startswith("imgkmeans"):
            found += [vars(module)[name] for name in names if name in vars(module)]
    found += [cell.cell_contents for cell in function.__closure__ or ()]
    return (_without_docstring(function), function.__defaults__, *found)


def _without_docstring(function: types.FunctionType) -> types.CodeType:
    """A function's code, such that rewording its docstring does not make it compile again."""
    code = function.__code__
    return code.replace(co_consts=("", *code.co_consts[1:])) if function.__doc__ else code


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
