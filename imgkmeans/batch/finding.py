"""Which files in a folder are images to work on.

Paths are plain strings here: 100,000 `Path` objects would take seconds and tens of megabytes.
"""

import os
import re
import stat
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from heapq import heappop, heappush
from pathlib import Path
from typing import NamedTuple

from imgkmeans.errors import FileError
from imgkmeans.io.files import file_identity
from imgkmeans.io.formats import IMAGE_SUFFIXES, is_gray_png

STORE_SUFFIX = ".zarr"
_SEPARATORS = f"/{os.sep}"

# Left in an output folder that is made inside an input folder, so that later runs pass it over.
OUTPUT_MARKER = ".imgkmeans-output"

# The stem of an output that a command writes beside its input.
_OUTPUT_STEM = (
    r"(?P<origin>.+)-(\d+colors|quantized|labels|painted|superpixels|regions|mask|cutout|scores)"
    r"(-(overlay|preview|memberships))?"
)


class Found(NamedTuple):
    """An image's path."""

    path: str
    root: int  # the length of its first part, which is the folder that was searched

    @property
    def relative(self) -> str:
        return self.path[self.root :]


def find(
    folder: str | os.PathLike[str], include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[Path]:
    """List the images in a folder and its subfolders, by name, as the commands do.

    Hidden files, other kinds of file and the commands' own outputs are passed over. Links are
    followed, and a folder that several lead to is searched once.

    Parameters
    ----------
    folder : path
        Where to look.
    include, exclude : sequence of str
        Patterns such as ``"*.jpg"``, matched in any letter case against each name and against
        each path within the folder. A pattern that matches a subfolder matches all inside it.
    """
    include, exclude = ([each] if isinstance(each, str) else each for each in (include, exclude))
    finder = Finder(include, exclude)
    paths = [Path(found.path) for found in finder.walk(os.fspath(folder))]
    if finder.failures:
        raise finder.failures[0][1]
    return paths


@dataclass(eq=False, repr=False)
class Finder:
    """Searches folders, and notes what it left out that the user should be told of."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    output_folder: str | None = None
    follow_links: bool = True
    earlier_outputs: int = 0
    last_output: str = ""
    broken_links: list[str] = field(default_factory=list)
    failures: list[tuple[str, FileError]] = field(default_factory=list)

    def gather(self, paths: Sequence[str]) -> list[Found]:
        """The images among these files and folders, each once."""
        gathered: dict[tuple[str, str], Found] = {}
        real = cache(os.path.realpath)
        for path in paths:
            if is_folder(path):
                images = self.walk(path)
            else:
                path = path.rstrip(_SEPARATORS) if is_store(path) else path
                name = os.path.basename(path)
                images = iter([Found(path, len(path) - len(name))] if self._wanted(name) else [])
            if len(paths) == 1:
                return list(images)
            for found in images:
                folder, name = os.path.split(found.path)
                gathered.setdefault((real(folder), name), found)
        return list(gathered.values())

    def walk(self, top: str) -> Iterator[Found]:
        """The images under a folder: its own first, then each subfolder's."""
        root = len(os.path.join(top, ""))
        listings = dict(self._listings(top, root))
        for folder in sorted(listings, key=lambda path: path[root:].split(os.sep)):
            yield from self._originals(folder, listings.pop(folder), root)

    def _listings(self, top: str, root: int) -> Iterator[tuple[str, list[str]]]:
        """Each folder with its images' names, once however many links lead to it.

        Of several paths to a folder, one that `include` matches wins, then that with fewer links.
        """
        visited = {file_identity(self.output_folder)} if self.output_folder else set()
        queue = [(False, 0, top)]
        while queue:
            _, links, folder = heappop(queue)
            if (identity := file_identity(folder)) in visited:
                continue
            visited.add(identity)
            try:
                names, subfolders = self._list(folder)
            except OSError as error:
                failure = FileError(f"Cannot list the folder {folder}: {error.strerror}.")
                self.failures.append((folder, failure))
                continue
            yield folder, names
            for entry in subfolders:
                marked = os.path.exists(os.path.join(entry.path, OUTPUT_MARKER))
                if not marked and not _matches(entry.path[root:], self.exclude):
                    unasked = not _matches(entry.path[root:], self.include)
                    heappush(queue, (unasked, links + _is_link(entry), entry.path))

    def _originals(self, folder: str, names: list[str], root: int) -> Iterator[Found]:
        """The wanted images of a folder that are not outputs of one of the others."""
        stems = {stem for name in names for stem in _stems(name)}
        for name in names:
            found = Found(os.path.join(folder, name), root)
            if not self._wanted(found.relative):
                continue
            output = re.fullmatch(_OUTPUT_STEM, os.path.splitext(name)[0])
            if output and output["origin"] in stems and not _is_artwork(found.path):
                self.earlier_outputs, self.last_output = self.earlier_outputs + 1, found.path
            else:
                yield found

    def _list(self, folder: str) -> tuple[list[str], list[os.DirEntry[str]]]:
        names: list[str] = []
        subfolders: list[os.DirEntry[str]] = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or (_is_link(entry) and not self.follow_links):
                    continue
                suffix = os.path.splitext(entry.name)[1].lower()
                if entry.is_symlink() and not os.path.exists(entry.path):
                    self.broken_links.append(entry.path)
                elif entry.is_dir() and not is_store(entry.path):
                    subfolders.append(entry)
                elif entry.is_dir() or (suffix in IMAGE_SUFFIXES and entry.is_file()):
                    names.append(entry.name)
        return sorted(names), subfolders

    def _wanted(self, relative: str) -> bool:
        included = not self.include or _matches(relative, self.include)
        return included and not _matches(relative, self.exclude)


def is_store(path: str) -> bool:
    """Whether a path names a Zarr store, a folder that is one image."""
    return path.rstrip(_SEPARATORS).lower().endswith(STORE_SUFFIX)


def is_folder(path: str) -> bool:
    """Whether a path names a folder of images."""
    return os.path.isdir(path) and not is_store(path)


def _is_link(entry: os.DirEntry[str]) -> bool:
    """Whether this is a symbolic link, or a junction, which is the usual link on Windows."""
    if sys.platform == "win32" and not entry.is_symlink():
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return entry.is_symlink()


def _is_artwork(path: str) -> bool:
    """Whether a file such as icon-mask.png is the user's own. Our masks are always plain grey."""
    return path.endswith("-mask.png") and not is_gray_png(path)


def _stems(name: str) -> tuple[str, str]:
    """What the outputs of a.jpg begin with: a, or a-jpg if there is also an a.png."""
    stem, suffix = os.path.splitext(name)
    return stem, f"{stem}-{suffix[1:]}"


def _folded(path: str) -> str:
    """A path that compares equal in any letter case, slash and Unicode normal form."""
    return unicodedata.normalize("NFC", path).casefold().replace(os.sep, "/")


def _matches(relative: str, patterns: Sequence[str]) -> bool:
    if not patterns:
        return False
    parts = _folded(relative).split("/")
    spellings = {*parts, *("/".join(parts[: end + 1]) for end in range(len(parts)))}
    return any(
        fnmatchcase(spelling, _folded(pattern).removeprefix("./").removeprefix("**/").rstrip("/"))
        for pattern in patterns
        for spelling in spellings
    )
