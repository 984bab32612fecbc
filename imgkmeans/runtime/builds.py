"""Finding a kernel's machine code: in the cache if it is there, else from the compiler."""

import contextlib
import functools
import gc
import logging
import types
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from imgkmeans.forks import compiling
from imgkmeans.runtime import cache, machine
from imgkmeans.runtime.definitions import BOUNDS_CHECKS, Definition, Native, Signature

_CODE_GENERATORS = "definitions", "export", "jit", "lane_lowering", "lanes", "machine"

_log = logging.getLogger("imgkmeans")


def build(kernel: Definition, signature: Signature) -> Native:
    """Return the kernel's machine code for one combination of argument types."""
    with compiling:
        recipe = "\n".join([_toolchain(), *_describe((kernel, signature), {})])
        return _build(kernel, signature, cache.key(recipe))


@functools.cache
def _build(kernel: Definition, signature: Signature, key: str) -> Native:
    name = f"{kernel.function.__name__}_{key}"
    try:
        return machine.load(cache.read(name) or _export(kernel, signature, name), name)
    except Exception:
        _log.debug("could not export %s", name, exc_info=True)
        return _fall_back(kernel, signature)


def _fall_back(kernel: Definition, signature: Signature) -> Native:
    _announce("cannot keep compiled code with this Numba, so every run compiles; upgrade imgkmeans")
    from imgkmeans.runtime.jit import compile_in_process

    with _collector_paused():
        return compile_in_process(kernel, signature)


def _export(kernel: Definition, signature: Signature, name: str) -> bytes:
    _announce("compiling for this machine, which takes a few seconds, once")
    with _collector_paused():
        from imgkmeans.runtime import export  # Numba takes half a second to load

        export.prove()
        code = export.export(kernel, signature, name, machine.target())
    cache.write(name, code)
    cache.prune()
    return code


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


@functools.cache
def _announce(message: str) -> None:
    _log.warning("imgkmeans: %s", message)


@functools.cache
def _toolchain() -> str:
    """All that shapes machine code besides the kernel itself."""
    # Numba's files stand for its version, which takes 20 ms to look up and 500 to import.
    numba: Any = find_spec("numba")
    sources = [Path(numba.origin), *Path(numba.origin).parent.glob("_version.py")]
    sources += [Path(__file__).with_name(f"{name}.py") for name in _CODE_GENERATORS]
    parts = [cache.key(path.read_text("utf-8")) for path in sources]
    return repr([parts, machine.identity(), BOUNDS_CHECKS])


def _describe(value: object, seen: dict[Definition, int]) -> Iterator[str]:
    """Spell out a value, following kernels into every helper and constant that they name."""
    if isinstance(value, Definition):
        is_new = value not in seen
        yield f"kernel {seen.setdefault(value, len(seen))} {value.always_inline}"
        if is_new:
            yield from _describe(_ingredients(value.function), seen)
    elif isinstance(value, types.CodeType):
        parts = value.co_code, value.co_names, value.co_consts, value.co_argcount
        yield from _describe(parts, seen)
    elif isinstance(value, tuple):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, (type, types.FunctionType, types.ModuleType)):
        yield f"{value.__name__} {getattr(value, '_fields', '') if isinstance(value, type) else ''}"
    else:
        yield repr(value)


def _ingredients(function: object) -> tuple[object, ...]:
    """A function's code, and the globals, module attributes and free variables that it reads."""
    assert isinstance(function, types.FunctionType)
    names = list(_names(function.__code__))
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [item for item in found if isinstance(item, types.ModuleType)]:
        if module.__name__.startswith("imgkmeans"):
            found += [vars(module)[name] for name in names if name in vars(module)]
    found += [cell.cell_contents for cell in function.__closure__ or ()]
    return (function.__code__, function.__defaults__, *found)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
