"""One task over many images, side by side."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import suppress
from functools import lru_cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from imgkmeans.batch.finding import find
from imgkmeans.errors import Error, SetupError, check_choice

if TYPE_CHECKING:
    from concurrent.futures import Future

    from distributed import Client

Result = TypeVar("Result")

# Images handed out per worker. More keeps workers busy behind a slow image, but takes more memory.
QUEUED_PER_WORKER = 3
RECOUNT_SECONDS = 2  # how often a cluster is asked for its size, so that new workers get images


def map(
    task: Callable[..., Result],
    images: Iterable[Any] | str | PathLike[str],
    *,
    errors: Literal["raise", "return"] = "raise",
    client: "Client | None" = None,
    **options: Any,
) -> Generator[Result | Error, None, None]:
    """Run a task on each image, on all cores, and yield the results in order.

    Images are taken as results are asked for, a few per worker ahead, so the iterable may be
    endless or larger than memory. It may reuse one array, Pillow image or open file, since each
    is copied as it is taken.

    Parameters
    ----------
    task : callable
        Called as ``task(image, **options)``: `imgkmeans.quantize`, say, or your own function.
    images : iterable or path
        Whatever the task takes, or a folder to `find` images in.
    errors : {"raise", "return"}
        With ``"return"``, a bad image yields its `imgkmeans.Error` and the rest go on. An
        `imgkmeans.SetupError`, which no image would escape, is still raised.
    client : distributed.Client, optional
        Run on this Dask cluster. Its workers must see the same files under the same paths.
    **options
        Passed to the task.

    Examples
    --------
    >>> for palette in ik.batch.map(ik.extract_palette, ".", colors=5):
    ...     print(palette.hex)
    """
    check_choice("errors", errors, ("raise", "return"))
    if isinstance(images, str | PathLike):
        images = find(images)
    call = partial(_attempt, partial(task, **options), (Error,) if errors == "return" else ())
    return _on_threads(call, images) if client is None else _on_cluster(call, images, client)


def _copies(images: Iterable) -> Generator:
    """Yield each image, as a copy if the iterable may reuse it. A bad one yields its error."""
    from imgkmeans.io.sequences import detached, frames_apart, is_stored

    for image in frames_apart(images):
        try:
            yield image if is_stored(images) else detached(image)
        except Error as error:
            yield error


def _attempt(task: Callable, returned: tuple[type[Error], ...], image: Any) -> Any:
    try:
        if isinstance(image, Error):
            raise image
        return task(image)
    except SetupError:
        raise
    except returned as error:
        # A traceback would keep the image's pixels for as long as the error is kept.
        return error.with_traceback(None)


def call_inline(call: Callable, image: Any) -> Any:
    """Work on an image with one thread, since other images keep the other cores busy."""
    from imgkmeans.runtime import run_inline

    with run_inline():
        return call(image)


def _on_threads(call: Callable, images: Iterable) -> Generator:
    from concurrent.futures import ThreadPoolExecutor

    from imgkmeans.runtime import thread_count

    workers = thread_count()
    leaves_cores_idle = isinstance(images, Sized) and len(images) < workers
    pool = ThreadPoolExecutor(workers, "imgkmeans-batch")
    try:
        submit = partial(pool.submit, call if leaves_cores_idle else partial(call_inline, call))
        yield from in_order(submit, _copies(images), lambda: QUEUED_PER_WORKER * workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _on_cluster(call: Callable, images: Iterable, client: "Client") -> Generator:
    # As a task of its own, a function that holds a palette or mask is sent only once, and is made
    # again if its worker dies. Values go inside a `partial`, since Dask would search arguments for
    # tasks and rebuild their tuples.
    remote_call = client.submit(partial(partial, call_inline, call), pure=False)

    def submit(image: Any) -> Any:
        return client.submit(partial(_apply, image), remote_call, pure=False)

    @lru_cache(1)
    def window(_period: float) -> int:
        return QUEUED_PER_WORKER * max(1, sum(client.nthreads().values()))

    yield from in_order(
        submit, _copies(images), lambda: window(time.monotonic() // RECOUNT_SECONDS)
    )


def in_order(
    submit: Callable[[Any], "Future"], images: Iterable, window: Callable[[], int]
) -> Generator:
    """Submit images, with at most ``window()`` pending, and yield their results in order."""
    pending: deque[Future] = deque()
    for image in images:
        pending.append(submit(image))
        while pending and (len(pending) >= window() or pending[0].done()):
            yield _result(pending.popleft())
    while pending:
        yield _result(pending.popleft())


def _result(future: "Future") -> Any:
    while not future.done():  # Windows answers Ctrl-C only between waits
        with suppress(TimeoutError):
            future.exception(timeout=0.2)
    return future.result()


def _apply(image: Any, call: Callable[[Any], Any]) -> Any:
    return call(image)
