"""Answering Ctrl-C during one long call into a codec."""

import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

# Codecs finish less data than this well within a second.
LONG_BYTES = 4 << 20


def interruptible(call: Callable[[], Result], size: int) -> Result:
    """Make a call on ``size`` bytes; if it is long, on a thread that Ctrl-C can leave behind."""
    if size < LONG_BYTES or threading.current_thread() is not threading.main_thread():
        return call()
    outcomes: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcomes.put((call(), None))
        except BaseException as failure:
            outcomes.put((None, failure))

    threading.Thread(target=run, name="imgkmeans codec", daemon=True).start()
    result, failure = outcomes.get()
    if failure:
        raise failure
    return result
