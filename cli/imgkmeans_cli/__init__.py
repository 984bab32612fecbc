"""The imgkmeans command."""

import gc
import os
import signal
import sys

INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    """Run the command as a process of its own."""
    # Start-up is most of the time spent on a small image. Nothing here multiplies large matrices,
    # so OpenBLAS need not start its threads; and imports make many objects but little garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    # Once it has freed a block this large, glibc reuses smaller ones instead of returning them to
    # the system, and a folder's images need not each wait for fresh pages.
    bytes(30 << 20)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = 0
    try:
        from imgkmeans_cli.app import app

        app(prog_name="imgkmeans")
    except KeyboardInterrupt:
        status = INTERRUPTED
    except SystemExit as ending:
        status = int(ending.code or 0)
    _leave(status)


def _leave(status: int) -> None:
    """Exit without waiting for images still in work, or for the interpreter's slow teardown."""
    if atomic := sys.modules.get("imgkmeans.io.atomic"):
        atomic.abandon_writes()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
