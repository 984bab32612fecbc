"""The imgkmeans command."""

import gc
import io
import os
import signal
import sys


def main() -> None:
    """Run the command as a process of its own."""
    # Start-up is most of the time spent on a small image. OpenBLAS's threads would go unused, and
    # imports make many objects but little garbage, so collecting it often would be wasted.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _obey_ignored_stop
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from imgkmeans_cli.app import app

        # Left to read sys.argv on Windows, click would expand the wildcards of --exclude too.
        app(list(map(_with_home, sys.argv[1:])), "imgkmeans")
    except (KeyboardInterrupt, SystemExit) as ending:
        _leave(_status(ending))
    _leave(0)


def _with_home(argument: str) -> str:
    """Expand ``~/``, which the shells of Windows leave to the program."""
    is_left = sys.platform == "win32" and argument.startswith(("~/", "~\\"))
    return os.path.expanduser(argument) if is_left else argument  # noqa: PTH111


def _obey_ignored_stop(ignored: "sys.UnraisableHookArgs") -> None:
    """Stop even if the signal arrives in a finalizer, where Python ignores exceptions."""
    if isinstance(ignored.exc_value, KeyboardInterrupt | SystemExit):
        _leave(_status(ignored.exc_value))
    sys.__unraisablehook__(ignored)


def _status(ending: KeyboardInterrupt | SystemExit) -> int:
    return int(ending.code or 0) if isinstance(ending, SystemExit) else 128 + signal.SIGINT


def _leave(status: int) -> None:
    """Exit without waiting for images still in work, or for the interpreter's slow teardown."""
    if files := sys.modules.get("imgkmeans.io.files"):
        files.abandon_writes()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
