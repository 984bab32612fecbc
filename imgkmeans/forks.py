"""Making it safe to fork while another thread is inside the package.

A child inherits every lock as it stood, but not the thread that would release it. So a fork waits
until no other thread is compiling, or importing something on our behalf.
"""

import _imp
import contextlib
import functools
import logging  # noqa: F401 (hooks run last first, and imports need the lock that logging's takes)
import os
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

Value = TypeVar("Value")

# An import that takes longer is probably waiting for the thread that forks.
_PATIENCE_SECONDS = 10
_OURS = "imgkmeans", "lazy_loader"

compiling = threading.RLock()


class cached_property(functools.cached_property[Value]):
    """Without Python 3.11's lock, which all instances share and a fork could inherit."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = contextlib.nullcontext()


def _before_fork() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    compiling.acquire()
    _imp.acquire_lock()  # keeps further imports from starting
    while _another_thread_imports() and time.monotonic() < deadline:
        _imp.release_lock()
        time.sleep(0.002)
        _imp.acquire_lock()


def _after_fork() -> None:
    _imp.release_lock()
    compiling.release()


def _another_thread_imports() -> bool:
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(map(_imports_for_us, frames.values()))


def _imports_for_us(frame: FrameType | None) -> bool:
    """Whether a stack, read from its top, is in an import that this package's code led to."""
    importing = False
    while frame is not None:
        code = frame.f_code
        importing |= code.co_name == "<module>" or "importlib._bootstrap" in code.co_filename
        if importing and frame.f_globals.get("__name__", "").partition(".")[0] in _OURS:
            return True
        frame = frame.f_back
    return False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
