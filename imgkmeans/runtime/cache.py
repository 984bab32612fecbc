"""Machine code on disk. Any file that is not whole and ours counts as absent."""

import contextlib
import functools
import os
import re
import time
from _blake2 import blake2b  # what hashlib gives, without the wait for OpenSSL
from pathlib import Path

_DIGEST_BYTES = 16
_NAME = r".+_[0-9a-f]{32}"
_KEPT_SECONDS = 60 * 24 * 3600  # after its last use


def folder() -> Path:
    """Where compiled kernels are kept."""
    if chosen := os.environ.get("IMGKMEANS_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("imgkmeans", appauthor=False)


def key(recipe: str) -> str:
    """A short name for a long description."""
    return _digest(recipe.encode()).hex()


def read(name: str, shipped: Path | None = None) -> bytes | None:
    """The code stored under a name, in the cache or a `shipped` folder, if it is intact."""
    try:
        stored = (path := (shipped or folder()) / name).read_bytes()
    except OSError:
        return None
    if not shipped:
        with contextlib.suppress(OSError):
            os.utime(path)
    return _verified(name, stored)


def _verified(name: str, stored: bytes) -> bytes | None:
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if checksum == _digest(name.encode() + code) else None


def write(name: str, code: bytes) -> None:
    """Store code if the folder allows; a reader sees all of it or none."""
    path = folder() / name
    draft = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(_digest(name.encode() + code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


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
