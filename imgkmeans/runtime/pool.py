"""The package's own threads.

Numba's ``parallel=True`` is no option for a library: its threading layers abort when two threads
call in at once, or hang in a forked child. Here the caller takes part in its own job, so a busy or
missing pool only makes the job slower.
"""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from imgkmeans.errors import OptionError
from imgkmeans.runtime.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[float], None]

_here = threading.local()


def thread_count() -> int:
    """How many threads a job started from this thread may use."""
    if getattr(_here, "inline", False):
        return 1
    if asked := os.environ.get("IMGKMEANS_THREADS"):
        if not asked.isdecimal() or int(asked) < 1:
            raise OptionError(f"IMGKMEANS_THREADS must be a whole number from 1, not {asked!r}.")
        return int(asked)
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if worker_info and worker_info():
        return 1
    cores = usable_cores()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


@contextlib.contextmanager
def run_inline() -> Iterator[None]:
    """Keep this thread's jobs on this thread, for callers that already fill the cores."""
    before = getattr(_here, "inline", False)
    _here.inline = True
    try:
        yield
    finally:
        _here.inline = before


def map_tasks(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Call a function on each item, side by side, and return the results in order."""
    items = list(items)
    helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if helpers == 0:
        return [function(item) for item in items]
    job = _Job(function, items)
    _pool.invite(job, helpers)
    return job.finish()


def map_blocks(function: Callable[[slice], Result], size: int, block: int) -> list[Result]:
    """Like `map_tasks`, over the slices that cut ``range(size)`` into blocks.

    Blocks do not depend on the thread count, so neither do results that are merged in order. A
    block should be worth at least 100 µs, and at most half a second so that Ctrl-C is answered.
    """
    if 0 < size <= block:
        return [function(slice(0, size))]
    return map_tasks(function, [slice(at, min(at + block, size)) for at in range(0, size, block)])


def stream_tasks(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map_tasks`, a few items at a time, for results that are too large to hold together."""
    items = iter(items)
    while batch := list(islice(items, 2 * thread_count())):
        yield from map_tasks(function, batch)


def start_task(function: Callable[[], Result]) -> Callable[[], Result]:
    """Let a spare thread begin on a function, and return a call that gives its result, once."""
    job = _Job(lambda _: function(), [None])
    _pool.invite(job, min(thread_count() - 1, 1))
    return lambda: job.finish()[0]


class _Job(Generic[Item, Result]):
    """Items that any thread may claim, one at a time."""

    def __init__(self, function: Callable[[Item], Result], items: list[Item]) -> None:
        self.function = function
        self.waiting = list(enumerate(items))[::-1]
        self.results: dict[int, Result] = {}
        self.failures: list[BaseException] = []
        self.busy: list[threading.Lock] = []

    def work(self) -> None:
        while not self.failures:
            try:
                position, item = self.waiting.pop()
            except IndexError:
                return
            try:
                self.results[position] = self.function(item)
            except BaseException as failure:
                self.failures.append(failure)

    def help(self) -> None:
        with (working := threading.Lock()):
            self.busy.append(working)
            self.work()

    def finish(self) -> list[Result]:
        try:
            with run_inline():
                self.work()
        finally:
            self.waiting.clear()
        for working in self.busy:
            working.acquire()
        del self.function  # an invitation still in the queue must not keep the caller's arrays
        if self.failures:
            raise self.failures[0]
        return [self.results.pop(position) for position in range(len(self.results))]


class _Pool:
    """Threads that are started on demand and then wait for jobs."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.invitations: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.size = 0

    def invite(self, job: _Job, helpers: int) -> None:
        while self.size < helpers:
            self.size += 1
            threading.Thread(target=self._serve, name="imgkmeans", daemon=True).start()
        for _ in range(helpers):
            self.invitations.put(job)

    def _serve(self) -> None:
        with run_inline():
            while True:
                self.invitations.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
