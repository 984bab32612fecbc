"""Compiling, caching and running kernels. The only place that knows of Numba."""

from imgkmeans.runtime.definitions import Fixed
from imgkmeans.runtime.kernels import Kernel, bind, inline, kernel
from imgkmeans.runtime.pool import (
    Progress,
    map_blocks,
    map_tasks,
    run_inline,
    start_task,
    stream_tasks,
    thread_count,
)

__all__ = [
    "Fixed",
    "Kernel",
    "Progress",
    "bind",
    "inline",
    "kernel",
    "map_blocks",
    "map_tasks",
    "run_inline",
    "start_task",
    "stream_tasks",
    "thread_count",
]
