"""Where a run's images are worked on: on threads, in forked processes, or on a Dask cluster.

Threads share the GIL for the Python between kernels, which is a tenth of a photo's time and most of
an icon's. A long run therefore forks processes, which go on gaining from more cores.
"""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from imgkmeans import batch
from imgkmeans.batch.mapping import call_inline, in_order
from imgkmeans.errors import Error, FileError, OptionError
from imgkmeans.io.files import abandon_writes
from imgkmeans.io.tiles import require_dask
from imgkmeans.runtime import thread_count

# Fewer images per core do not repay starting the processes.
IMAGES_PER_WORKER = 16
# Images handed out per process. Outcomes are small, so many can queue behind a slow image.
_QUEUED = 32
CONNECT_SECONDS = 10

_call: Callable[[Any], Any]  # what a forked process does to each item


def map_locally(call: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
    """Map over `count` items on threads, or in processes if they are many and this is Linux."""
    workers = thread_count()
    if sys.platform == "linux" and workers > 1 and count >= IMAGES_PER_WORKER * workers:
        return map_forked(call, items)
    # Given a list that is shorter than the cores, `batch.map` lets each image use several.
    return batch.map(call, list(items) if count <= workers else items)


def map_forked(call: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `imgkmeans.batch.map`, for items and results that can be pickled."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    items, workers = iter(items), thread_count()
    yield call(next(items))  # before forking, so that the workers inherit imports and kernels
    try:
        pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (call,))
    except (OSError, NotImplementedError):  # its locks need /dev/shm, which AWS Lambda lacks
        yield from batch.map(call, items)
        return
    try:
        # Python warns of forking beside threads, but ours are idle and no worker waits for them.
        quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
        with _signals_deferred(), quiet:
            pool.submit(int)  # the first task forks all the workers
        yield from in_order(lambda item: pool.submit(_work, item), items, lambda: _QUEUED * workers)
    except BrokenProcessPool:
        raise Error(
            "A worker was killed, probably for lack of memory; go on with --skip-existing and "
            "fewer --threads."
        ) from None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address."""
    require_dask("A cluster")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError:
        raise OptionError(f"{address} is no scheduler's address; give tcp://HOST:PORT.") from None
    except OSError:
        raise FileError(
            f"No scheduler answers at {address}; start it with dask scheduler."
        ) from None
    with client:
        yield client


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM, since Python ignores exceptions in its fork hooks.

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
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _work(item: Any) -> Any:
    return call_inline(_call, item)


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        _leave()


def _leave() -> None:
    abandon_writes()
    os._exit(1)
