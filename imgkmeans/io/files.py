"""Opening the files that callers name or hand over, and writing them atomically.

A crash, a full disk or Ctrl-C leaves the old file or the whole new one. New bytes go to a hidden
draft beside the target, which then takes its name.
"""

import os
import stat
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedRandom, BytesIO, TextIOBase
from os import PathLike, fspath
from pathlib import Path
from typing import IO, Any, TypeAlias

from imgkmeans.errors import (
    Error,
    ExistingFileError,
    FileError,
    InputError,
    MissingFileError,
    OptionError,
)
from imgkmeans.io.formats import format_name

PathName: TypeAlias = str | os.PathLike[str]
Destination: TypeAlias = PathName | IO[bytes]

_OWNER_GROUP_AND_ACL = 0x7  # as Windows's SECURITY_INFORMATION
_LARGEST_DESCRIPTOR = 1 << 17  # bytes; an ACL has at most 64 kB

# What `abandon_writes` must clean up when the program is about to end.
_drafts: dict[Path, BufferedRandom | None] = {}  # each with its stream, if it is open
_backups: dict[Path, Path] = {}  # the old bytes of each file that is being overwritten
_adding: set[threading.Event] = set()  # one for each write into a draft folder, set at its end
_abandoned = threading.Event()
# Reentrant, because a signal's handler may call `abandon_writes` on the thread that holds it.
_overwriting = threading.RLock()


# --- Opening ---


def is_file(image: object) -> bool:
    """Whether this is a path or an open file."""
    return isinstance(image, str) or hasattr(image, "__fspath__") or hasattr(image, "read")


def is_pillow_image(image: object) -> bool:
    """Whether this is a Pillow image, found out without importing Pillow."""
    return isinstance(image, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def file_name(file: Any) -> str:
    """Return what messages call a path or an open file."""
    name = file if isinstance(file, str | PathLike) else getattr(file, "name", None)
    return fspath(name) if isinstance(name, str | PathLike) else "the file"


@contextmanager
def opened(file: Any) -> Iterator[IO[bytes]]:
    """Give a path or an open file as a seekable binary stream. An open file stays open."""
    if not isinstance(file, str | PathLike):
        yield _seekable(file)
        return
    try:
        stream = Path(file).open("rb")  # noqa: SIM115
    except FileNotFoundError:
        raise MissingFileError(f"{file_name(file)} does not exist; check the path.") from None
    except (OSError, ValueError) as error:
        cause = "it is a folder" if Path(file).is_dir() else getattr(error, "strerror", error)
        raise FileError(f"Cannot read {file_name(file)}: {cause}; give a readable file.") from None
    with stream:
        yield _seekable(stream)


def _seekable(stream: Any) -> IO[bytes]:
    if getattr(stream, "closed", False) or not isinstance(stream.read(0), bytes):
        raise InputError(f"{file_name(stream)} is not open for reading bytes; open it with 'rb'.")
    if hasattr(stream, "seekable") and stream.seekable():
        stream.seek(0)
        return stream
    return BytesIO(stream.read())


# --- Saving ---


def save(
    file: Destination,
    encode: Callable[[str], bytes | Iterator[bytes]],
    format: str | None = None,
    overwrite: bool = True,
    default: str = "png",
) -> None:
    """Write ``encode(format)``, whole or in parts, to a path, atomically, or to an open file."""
    if not isinstance(file, str | PathLike) and not hasattr(file, "write"):
        raise OptionError(f"Cannot save to {type(file).__name__}; give a path or a binary file.")
    if isinstance(file, TextIOBase):
        raise OptionError(f"{file_name(file)} is open for text; open it with 'wb'.")
    write_bytes(file, encode(choose_format(file, format, default)), overwrite)


def choose_format(file: Destination, format: str | None, default: str = "png") -> str:
    """Return the stated format, or else the one that the file's suffix names, or the default."""
    name = file if isinstance(file, str | PathLike) else str(getattr(file, "name", ""))
    return format_name(format or Path(name).suffix or default)


def write_bytes(file: Destination, data: bytes | Iterator[bytes], overwrite: bool = True) -> None:
    """Write bytes, or their parts, to an open binary file, or to a path in one step."""
    with atomic_file(file, overwrite) as stream:
        for part in data if isinstance(data, Iterator) else [data]:
            stream.write(part)


@contextmanager
def atomic_file(file: Destination, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """Give a seekable binary file that appears at the path only if the block ends well.

    A symbolic link is written through, and a replaced file keeps its permissions. A device or
    pipe, such as ``/dev/null``, is written directly, and so is a file that is open already.
    """
    if not isinstance(file, str | PathLike):
        yield file
        return
    with _as_file_errors(path := Path(file)):
        if path.is_dir():  # Windows would report this as a lack of permission
            raise IsADirectoryError("it is a directory")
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
    with _as_file_errors(path), _draft_beside(target) as draft:
        draft.touch(0o600, exist_ok=False)
        if target.stat().st_nlink > 1 or not _replace_alike(target, draft, data):
            _write_and_sync(draft, data)  # so that a full disk is met before the file is touched
            _write_and_sync(draft, target.read_bytes())
            _overwrite(target, data, backup=draft)


@contextmanager
def atomic_folder(path: PathName) -> Iterator[Path]:
    """Give an empty folder that replaces whatever is at the path, if the block ends well."""
    target = Path(os.path.realpath(path))
    with _as_file_errors(path), _draft_beside(target) as draft:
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
    """Guard another thread's write into an `atomic_folder`, which may be removed at any time."""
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
    for draft, stream in _drafts.copy().items():
        if stream and sys.platform == "win32":  # Windows cannot delete an open file
            stream.raw.close()
        _remove(draft)


def file_identity(path: PathName) -> Hashable:
    """Return a key that is equal for all links to one file and all spellings of its path."""
    resolved = os.path.realpath(path)
    try:
        status = Path(resolved).stat()
    except OSError:
        return os.path.normcase(resolved)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(resolved)


def lies_within(path: PathName, folder: PathName) -> bool:
    """Whether a path is a folder or is inside it, through any link and in any letter case."""
    real = Path(os.path.realpath(path))
    return file_identity(folder) in map(file_identity, [real, *real.parents])


@contextmanager
def _as_file_errors(path: PathName) -> Iterator[None]:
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
    _drafts[draft] = None
    try:
        if _abandoned.is_set():
            raise InterruptedError("the program is ending")
        yield draft
    finally:
        _remove(draft)
        del _drafts[draft]


def _remove(path: Path) -> None:
    """Delete a file or folder. A folder is renamed first, which stops further `adding_to` it."""
    with suppress(OSError):
        if path.is_dir():
            from shutil import rmtree

            doomed = path.rename(path.with_suffix(".gone"))
            for done in _adding.copy():
                done.wait()
            rmtree(doomed)
            rmtree(path, ignore_errors=True)  # a write under way may have made it again
        else:
            path.unlink()


def _write_beside(target: Path, overwrite: bool) -> Iterator[IO[bytes]]:
    replacing = target.exists()
    with _draft_beside(target) as draft:
        with draft.open("x+b") as stream:
            _drafts[draft] = stream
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


def _write_and_sync(path: Path, data: bytes) -> None:
    """Write over a file's bytes and on to the disk."""
    with path.open("r+b") as stream:
        stream.write(data)
        stream.truncate()
        stream.flush()
        os.fsync(stream.fileno())


def _replace_alike(target: Path, draft: Path, data: bytes) -> bool:
    """Replace a file in one step, and return whether that was possible."""
    try:
        _copy_attributes(target, draft)
    except OSError:
        return False
    _write_and_sync(draft, data)
    try:
        draft.replace(target)
    except OSError:  # it is mounted into a container, or open in another program on Windows
        return False
    return True


def _copy_attributes(original: Path, draft: Path) -> None:
    """Copy the owner, permissions and extended attributes, or raise `OSError`."""
    if sys.platform == "win32":
        import ctypes

        security, kernel = ctypes.windll.advapi32, ctypes.windll.kernel32
        descriptor, size = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR), ctypes.c_ulong()
        parts = _OWNER_GROUP_AND_ACL, descriptor
        if not (
            security.GetFileSecurityW(str(original), *parts, len(descriptor), ctypes.byref(size))
            and security.SetFileSecurityW(str(draft), *parts)
            # Only a copy of the whole file takes its alternate data streams along.
            and kernel.CopyFileW(str(original), str(draft), False)
        ):
            raise ctypes.WinError()
    elif sys.platform == "linux":
        status = original.stat()
        os.chown(draft, status.st_uid, status.st_gid)
        names = os.listxattr(original)  # ACLs are among them
        for inherited in set(os.listxattr(draft)).difference(names):
            os.removexattr(draft, inherited)
        for name in names:
            os.setxattr(draft, name, os.getxattr(original, name))
        draft.chmod(stat.S_IMODE(status.st_mode))
    else:
        raise OSError("Python cannot list a file's attributes on this system")


def _overwrite(target: Path, data: bytes, backup: Path) -> None:
    """Write in place. The backup is left behind only by a crash, or if restoring it fails."""
    with _overwriting:
        if _abandoned.is_set():
            raise InterruptedError("the program is ending")
        _backups[target] = backup = backup.rename(backup.with_suffix(".old"))
        try:
            _write_and_sync(target, data)
            del _backups[target]
            backup.unlink()
        finally:
            _restore_backups()


def _restore_backups() -> None:
    while _backups:
        target, backup = _backups.popitem()
        _write_and_sync(target, backup.read_bytes())
        backup.unlink()


def _publish_new(draft: Path, target: Path) -> None:
    """Give a draft a name that must be free. Linking fails if it is not; renaming would not."""
    try:
        target.hardlink_to(draft)
    except OSError:
        # Either the name is taken, which this reports too, or the file system has no hard links.
        target.touch(exist_ok=False)
        draft.replace(target)
