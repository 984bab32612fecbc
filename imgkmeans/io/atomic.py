"""Writing files so that a crash, a full disk or Ctrl-C leaves the old one or the whole new one."""

import os
import stat
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from imgkmeans.errors import Error, ExistingFileError, FileError

PathName: TypeAlias = str | os.PathLike[str]
Destination: TypeAlias = PathName | IO[bytes]

_WRITING = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)

_drafts: set[Path] = set()
_abandoned = threading.Event()
_adding: set[threading.Event] = set()
# Reentrant, as a signal's handler may abandon the writes of its own thread.
_overwriting = threading.RLock()
_backups: dict[Path, Path] = {}


def write_bytes(file: Destination, data: bytes, overwrite: bool = True) -> None:
    """Write to an open binary file, or to a path in one step."""
    if isinstance(file, str | os.PathLike):
        with atomic_file(file, overwrite) as stream:
            stream.write(data)
    else:
        file.write(data)


@contextmanager
def atomic_file(path: PathName, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """Give a seekable binary file that appears at the path only if the block ends well.

    A symbolic link is written through, and a replaced file keeps its permissions. A device or
    pipe, such as ``/dev/null``, is written directly.
    """
    path = Path(path)
    with _explained(path):
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
        elif not overwrite and os.path.lexists(path):
            raise FileExistsError
        else:
            yield from _write_beside(Path(os.path.realpath(path)), overwrite)


def rewrite(path: PathName, data: bytes) -> None:
    """Give a file new bytes, and keep its hard links, owner, mode and extended attributes.

    It is replaced in one step if a new file can be given all of those, and otherwise overwritten.
    """
    target = Path(os.path.realpath(path))
    with _explained(path), _draft_beside(target) as draft:
        _write_through(draft, data)
        if target.stat().st_nlink == 1 and _copy_attributes(target, draft):
            draft.replace(target)
        else:
            _write_through(draft, target.read_bytes())
            _overwrite(target, data, backup=draft)


@contextmanager
def atomic_folder(path: PathName) -> Iterator[Path]:
    """Give an empty folder that replaces whatever is at the path, if the block ends well."""
    target = Path(os.path.realpath(path))
    with _explained(path), _draft_beside(target) as draft:
        draft.mkdir()
        yield draft
        # Not a draft: until the new folder is in place, nothing may remove the old one.
        aside = draft.with_suffix(".old")
        try:
            if target.exists():
                target.rename(aside)
            draft.rename(target)
        finally:
            if aside.exists() and not target.exists():
                aside.rename(target)
        _remove(aside)


@contextmanager
def adding_to(draft: Path) -> Iterator[None]:
    """Let another thread write into an `atomic_folder`, without reviving one that is removed."""
    _adding.add(done := threading.Event())
    try:
        if not draft.is_dir():
            raise InterruptedError("the folder was given up")
        yield
    finally:
        done.set()
        _adding.discard(done)


def abandon_writes() -> None:
    """Remove everything unfinished and start no more, for a process that is about to end."""
    _abandoned.set()
    with _overwriting:
        _restore_backups()
    for draft in _drafts.copy():
        _remove(draft)


def file_identity(path: PathName) -> Hashable:
    """Return a key that is equal for all links to one file and all spellings of its path."""
    resolved = os.path.realpath(path)
    try:
        status = Path(resolved).stat()
    except OSError:
        return os.path.normcase(resolved)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(resolved)


@contextmanager
def _explained(path: PathName) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except FileExistsError:
        raise ExistingFileError(
            f"{path} exists; choose another name, or allow it to be overwritten."
        ) from None
    except FileNotFoundError:
        raise FileError(f"Cannot write {path}: its folder is missing; create it first.") from None
    except OSError as error:
        raise FileError(
            f"Cannot write {path}: {error.strerror or error}; fix that, or save somewhere else."
        ) from error


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    """Give a hidden name on the target's file system, and leave nothing under it afterwards."""
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError("it is read-only")
    draft = target.with_name(f".imgkmeans-{os.urandom(6).hex()}.tmp")
    _drafts.add(draft)
    try:
        if _abandoned.is_set():
            raise InterruptedError("the program is ending")
        yield draft
    finally:
        _remove(draft)
        _drafts.discard(draft)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            from shutil import rmtree

            doomed = path.rename(path.with_suffix(".gone"))
            for done in _adding.copy():
                done.wait()
            rmtree(doomed)
            rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _write_beside(target: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    replacing = target.exists()
    with _draft_beside(target) as draft:
        with draft.open("x+b") as stream:
            if replacing:
                with suppress(PermissionError):  # some file systems have no modes
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            if replacing:
                stream.flush()
                os.fsync(stream.fileno())
        if overwrite:
            draft.replace(target)
        else:
            _publish_new(draft, target)


def _write_through(path: Path, data: bytes) -> None:
    """Write over a file's bytes and on to the disk. A new file is private."""
    with os.fdopen(os.open(path, _WRITING, 0o600), "wb") as stream:
        stream.write(data)
        stream.truncate()
        stream.flush()
        os.fsync(stream.fileno())


def _copy_attributes(original: Path, draft: Path) -> bool:
    """Whether the draft could be given the owner, mode and extended attributes, ACLs among them."""
    if sys.platform != "linux":  # elsewhere Python cannot list them
        return False
    status = original.stat()
    try:
        os.chown(draft, status.st_uid, status.st_gid)
        names = os.listxattr(original)
        for inherited in set(os.listxattr(draft)).difference(names):
            os.removexattr(draft, inherited)
        for name in names:
            os.setxattr(draft, name, os.getxattr(original, name))
        draft.chmod(stat.S_IMODE(status.st_mode))
    except OSError:
        return False
    return True


def _overwrite(target: Path, data: bytes, backup: Path) -> None:
    """The backup outlasts only a crash, or a failure to put the old bytes back."""
    with _overwriting:
        if _abandoned.is_set():
            raise InterruptedError("the program is ending")
        _backups[target] = backup = backup.rename(backup.with_suffix(".old"))
        try:
            _write_through(target, data)
            del _backups[target]
            backup.unlink()
        finally:
            _restore_backups()


def _restore_backups() -> None:
    while _backups:
        target, backup = _backups.popitem()
        _write_through(target, backup.read_bytes())
        backup.unlink()


def _publish_new(draft: Path, target: Path) -> None:
    """Unlike renaming, linking fails if the name was taken in the meantime."""
    try:
        target.hardlink_to(draft)
    except OSError:
        # Either the name is taken, which this reports too, or the file system has no hard links.
        target.touch(exist_ok=False)
        draft.replace(target)
