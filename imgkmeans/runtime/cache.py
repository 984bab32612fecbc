"""Machine code on disk. A file counts as absent unless it is whole, and ours or root's alone."""

import contextlib
import functools
import logging
import os
import re
import stat
import sys
import time
from _blake2 import blake2b  # what hashlib gives, without the wait for OpenSSL
from pathlib import Path

_DIGEST_BYTES = 16
_NAME = r".+_[0-9a-f]{32}"
_KEPT_SECONDS = 60 * 24 * 3600  # after its last use
# Processes that start together store the same code, and Windows denies a file to one of them
# while another reads or renames it. The file is stored all the same, so that needs no warning.
_IN_USE = (PermissionError,) if sys.platform == "win32" else ()

_warned: set[str] = set()


def folder() -> Path:
    """Where compiled kernels are kept."""
    chosen = os.environ.get("IMGKMEANS_CACHE_DIR")
    return Path(chosen) if chosen else _default_folder()


@functools.cache
def _default_folder() -> Path:
    import platformdirs

    try:
        return platformdirs.user_cache_path("imgkmeans", appauthor=False, ensure_exists=True)
    except (OSError, RuntimeError):  # a container's user often has no home folder
        from tempfile import gettempdir

        user = "" if sys.platform == "win32" else f"-{os.geteuid()}"
        return Path(gettempdir(), f"imgkmeans{user}")


def key(recipe: str) -> str:
    """A short name for a long description."""
    return _digest(recipe.encode()).hex()


def read(name: str) -> bytes | None:
    """The code stored under a name, if it is intact and no other user could have written it."""
    try:
        with open(path := folder() / name, "rb", opener=_open_trusted) as file:
            stored = file.read()
    except (FileNotFoundError, *_IN_USE):
        return None
    except OSError as error:
        warn_once("passing over stored code (%s)", error)
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return _verified(name, stored)


def read_shipped(path: Path) -> bytes | None:
    """The code in a file of the package, which is trusted as its Python files are."""
    try:
        return _verified(path.name, path.read_bytes())
    except OSError:
        return None


def _open_trusted(path: str, flags: int) -> int:
    """Open a file unless another user may write it, or may have put a link or a pipe there."""
    if sys.platform == "win32":  # where a user's own folders are closed to others
        return os.open(path, flags)
    file = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    status = os.fstat(file)
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        os.close(file)
        raise PermissionError(f"another user could have written {path}")
    return file


def _verified(name: str, stored: bytes) -> bytes | None:
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if checksum == _digest(name.encode() + code) else None


def write(name: str, code: bytes) -> None:
    """Store code if the folder allows; a reader sees all of it or none.

    Others may read it, so that code which root compiled serves a container's user.
    """
    try:
        folder().mkdir(parents=True, exist_ok=True)
        # Not the process id, which is the same in all containers that share a folder.
        draft = folder() / f"{name}.{os.urandom(6).hex()}"
        try:
            with open(draft, "xb", opener=functools.partial(os.open, mode=0o644)) as file:
                file.write(_digest(name.encode() + code) + code)
            with contextlib.suppress(*_IN_USE):
                draft.replace(folder() / name)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        warn_once("cannot store compiled code (%s); set IMGKMEANS_CACHE_DIR", error.strerror)


def warn_once(message: str, *details: object) -> None:
    """Log why a run has to compile, the first time only."""
    if message not in _warned:
        _warned.add(message)
        logging.getLogger("imgkmeans").warning(f"imgkmeans: {message}", *details)


@functools.cache
def prune() -> None:
    """Delete the code that has long gone unused. The folder may hold other files, which stay."""
    oldest = time.time() - _KEPT_SECONDS
    with contextlib.suppress(OSError):
        for path in folder().iterdir():
            stale = re.fullmatch(_NAME, path.name) and path.stat().st_mtime < oldest
            if stale and _verified(path.name, path.read_bytes()):
                path.unlink()


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_DIGEST_BYTES).digest()
