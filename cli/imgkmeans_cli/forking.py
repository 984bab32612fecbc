"""A command's long runs in forked processes.

Threads take turns at the Python between kernels, which is a tenth of a photo's time and most of an
icon's. Processes do not, so they go on gaining from more cores.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from imgkmeans.batch.mapping import call_inline, in_order
from imgkmeans.errors import Error
from imgkmeans.io.files import abandon_writes
from imgkmeans.runtime import thread_count

# Fewer images per core do not repay starting the processes.
IMAGES_PER_WORKER = 16
# Outcomes are small, so many can wait for a slow image before them.
AHEAD = 32

_call: Callable[[Any], Any]


def forking_pays(count: int) -> bool:
    """Whether so many images are best done in processes. Only Linux forks safely."""
    workers = thread_count()
    return sys.platform == "linux" and workers > 1 and count >= IMAGES_PER_WORKER * workers


def map_forked(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `imgkmeans.batch.map`, for items and results that can be pickled."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    items, workers = iter(items), thread_count()
    yield call(next(items))  # here, so that the workers inherit its imports and compiled kernels
    pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (call,))
    try:
        with _stops_deferred():
            pool.submit(int)  # the first task forks all the workers
        yield from in_order(lambda item: pool.submit(_work, item), items, lambda: AHEAD * workers)
    except BrokenProcessPool:
        raise Error(
            "A worker was killed, probably for lack of memory; go on with --skip-existing and "
            "fewer --threads."
        ) from None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _stops_deferred() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM, since Python ignores what is raised in its hooks on a fork.

    A signal mask would not do: another thread would take the signal, and this one run its handler.
    """
    received: list[int] = []
    handlers = {
        stop: signal.signal(stop, lambda number, _: received.append(number))
        for stop in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in received:
            signal.raise_signal(number)


def _start_worker(call: Callable[[Any], Any]) -> None:
    global _call
    _call = call
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: _leave())
    threading.Thread(target=_outlive_no_parent, daemon=True).start()


def _work(item: Any) -> Any:
    return call_inline(_call, item)


def _outlive_no_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        _leave()


def _leave() -> None:
    abandon_writes()
    os._exit(1)
