"""What a run stores so that a later one can resume it: its options, its images and its rows."""

import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from imgkmeans.errors import FileError
from imgkmeans.io.files import write_bytes
from imgkmeans_cli.options import RunOptions
from imgkmeans_cli.run.naming import relative_path

_FINGERPRINT_BYTES = 1 << 16  # from the start of a file; with its name and size they identify it

Columns = Mapping[str, list[Any]]


def recorded_options(call: Callable[..., Any], options: RunOptions) -> dict[str, Any]:
    """The options bound to a job or a fit, and the shared ones that change its result, as JSON."""
    bound = getattr(call, "keywords", {})
    given = {name: value for name, value in bound.items() if value is not None}
    given |= {**options.reading, "seed": options.seed}
    given.pop("max_pixels", None)
    return json.loads(json.dumps(given, default=_plain))


def differing_options(stored: dict[str, Any], options: dict[str, Any]) -> str:
    """The flags of the options that differ, such as "--colors, --seed"; empty if none does."""
    names = sorted(stored.keys() | options.keys())
    # They are compared as text, since NaN != NaN. A missing one is (), since None is a value.
    changed = (name for name in names if repr(stored.get(name, ())) != repr(options.get(name, ())))
    return ", ".join(f"--{name.replace('_', '-')}" for name in changed)


def fingerprint(image: str) -> str:
    """A short code for an image file that outlasts moving its folder."""
    path = Path(image)
    data = ascii(path.name).encode()
    with suppress(OSError):  # a bad file is reported when it is worked on
        if path.is_file():
            with path.open("rb") as file:
                data += b"%d" % path.stat().st_size + file.read(_FINGERPRINT_BYTES)
    return _digest(data)


class OutdatedOutputs:
    """Outputs of an old shared fit that ``--force`` has yet to replace, listed beside the fit.

    Each is noted with its size and time, so that it drops off the list once it is written again.
    """

    def __init__(self, fit: Path) -> None:
        self._path = fit.with_name(f".{fit.name}.outdated")
        self._stamps: dict[str, str | None] = {}
        with suppress(OSError, ValueError, TypeError):
            self._stamps = dict(json.loads(self._path.read_bytes()))

    def __contains__(self, output: object) -> bool:
        stamp = self._stamps.get(self._name(str(output))) if self._stamps else None
        return stamp is not None and stamp == _stamp(Path(str(output)))

    def add(self, outputs: Iterable[str]) -> None:
        """List those of the outputs that exist."""
        stamps = ((output, _stamp(Path(output))) for output in outputs)
        self._stamps |= {self._name(output): stamp for output, stamp in stamps if stamp}
        if self._stamps:
            write_bytes(self._path, json.dumps(self._stamps).encode(), overwrite=True)

    def close(self) -> None:
        """Remove the list once all on it are replaced."""
        left = (_stamp(self._path.parent / name) == stamp for name, stamp in self._stamps.items())
        if self._stamps and not any(left):
            self._path.unlink(missing_ok=True)

    def _name(self, output: str) -> str:
        return relative_path(os.path.realpath(output), os.path.realpath(self._path.parent))


class Journal:
    """What was measured so far, in a file that outlasts a kill.

    It has lines of JSON: one that describes the run, then one with each image's columns.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}
        self.run: dict[str, Any] = {}
        self.listed: dict[str, None] = {}  # this run's images in order, measured or not
        file.seek(offset := 0)
        with suppress(ValueError, KeyError, TypeError):  # a crash may have cut a line short
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if offset:
                    self._offsets[json.loads(line)["file"]] = offset
                else:
                    self.run = json.loads(line)["run"]
                offset += len(line)
        file.truncate(offset)

    def restart(self, run: dict[str, Any]) -> None:
        """Forget all images, and begin the journal of this run."""
        self.run, self._offsets = run, {}
        self._file.truncate(0)
        self._append({"run": run})

    def add(self, source: str, columns: Columns | None) -> None:
        """List an image next, and store its columns if this run has measured it."""
        self.listed[source] = None
        if columns is not None:
            self._offsets[source] = self._append({"file": source, "columns": columns})

    def order(self) -> list[str]:
        """The images that only an earlier run had, and then this run's."""
        return [*sorted(self._offsets.keys() - self.listed), *self.listed]

    def __len__(self) -> int:
        return len(self._offsets)

    def __contains__(self, source: str) -> bool:
        return source in self._offsets

    def __getitem__(self, source: str) -> Columns:
        self._file.seek(self._offsets[source])
        return json.loads(self._file.readline())["columns"]

    def _append(self, entry: dict[str, Any]) -> int:
        offset = self._file.seek(0, io.SEEK_END)
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()
        return offset


@contextmanager
def journal_of(record: Path) -> Iterator[Journal]:
    """Open and lock the journal of a table or data set. It is removed if it ends up empty."""
    real = Path(os.path.realpath(record))
    path = real.with_name(f".{real.name}.journal")
    with path.open("a+b") as file:
        # A run that ended between this one's opening and locking has removed the file.
        if not _lock(file) or not os.fstat(file.fileno()).st_nlink:
            raise FileError(f"Another run is writing {record}; wait for it, or name another file.")
        journal = Journal(file)
        try:
            yield journal
        finally:
            if not journal:
                if sys.platform == "win32":
                    file.close()
                path.unlink(missing_ok=True)


def _lock(file: IO[bytes]) -> bool:
    """Take a lock that ends with the process, unless another process has it."""
    file.seek(0)
    with suppress(OSError):  # some network file systems have no locks
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                os.lockf(file.fileno(), os.F_TLOCK, 0)
        except (BlockingIOError, PermissionError):
            return False
    return True


def _stamp(path: Path) -> str | None:
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns}" if path.is_file() else None
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return _digest(value.read_bytes()) if value.is_file() else value.name
    if hasattr(value, "save"):
        value.save(file := io.BytesIO())
        return _digest(file.getvalue())
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()
