"""Machine code on disk. Any file that is not whole and ours counts as absent."""

import contextlib
import hashlib
import os
from pathlib import Path

_DIGEST_BYTES = 16


def folder() -> Path:
    """Where compiled kernels are kept."""
    if chosen := os.environ.get("IMGKMEANS_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("imgkmeans", appauthor=False)


def key(recipe: str) -> str:
    """A short name for a long description."""
    return _digest(recipe.encode()).hex()


def read(name: str) -> bytes | None:
    """The code stored under a name, if it is intact."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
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


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()
