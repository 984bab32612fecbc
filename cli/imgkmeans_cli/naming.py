"""Where each image's outputs go, so that no two share a name."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

from imgkmeans.batch.finding import Found
from imgkmeans.batch.headers import has_planes, is_animated, is_gigapixel
from imgkmeans.forks import cached_property
from imgkmeans.io.chunks import CHUNKED_SUFFIXES
from imgkmeans.io.formats import TIFF_SUFFIXES, format_name
from imgkmeans_cli.job import Job

STREAM = "-"


@dataclass(frozen=True)
class Naming:
    """The user's wishes for outputs. Without a file or folder they go beside their inputs.

    Whether the inputs are `stacked` is, unless the options tell, asked of each TIFF.
    """

    job: Job
    formats: Sequence[str]
    format: str | None = None
    file: str | None = None
    folder: str | None = None
    in_place: bool = False
    stacked: bool | None = None

    def stems(self, images: Sequence[Found]) -> list[str]:
        """For each image a path without suffix, distinct even where letter case is ignored.

        Namesakes are told apart by their folders, then their formats, then by number. All of them
        are renamed, so that one added later never takes another's output for its own.
        """
        stems = [
            os.path.splitext(found.relative if self.folder else found.path)[0] for found in images
        ]
        for group in self._namesakes(stems) if self.folder else ():
            paths = [os.path.abspath(images[at].path) for at in group]
            if len(folders := {os.path.dirname(path) for path in paths}) > 1:
                for at, path in zip(group, paths, strict=True):
                    relative = os.path.relpath(path, os.path.commonpath(list(folders)))
                    stems[at] = os.path.splitext(relative)[0]
        for group in self._namesakes(stems):
            for at in group:
                stems[at] += os.path.splitext(images[at].path)[1].replace(".", "-")
        return list(self._numbered(stems))

    def outputs(self, source: str, stem: str) -> tuple[str, list[str]]:
        """An image's format, and the paths of its main output and extras; none if not asked for."""
        format = self.format or self._own_format(source) or self.formats[0]
        if self.file is None and self.folder is None and self.job.name is None:
            return format, []
        base = self.base(stem)
        main = source if self.in_place else self.file or f"{base}.{format}"
        extras = self.job.extras
        if "overlay.png" in extras and self._is_stack(source):
            extras = [extra.replace("overlay.png", "overlay.tif") for extra in extras]
        return format, [main, *(f"{base}-{extra}" for extra in extras)]

    def base(self, stem: str) -> str:
        """What the paths of an image's outputs begin with."""
        if self.file not in (None, STREAM):
            return os.path.splitext(self.file)[0]
        return os.path.join(self.folder, stem) if self.folder else f"{stem}-{self.job.name}"

    def _namesakes(self, stems: list[str]) -> list[list[int]]:
        groups = defaultdict(list)
        for at, stem in enumerate(stems):
            groups[self._key(os.path.join(self.folder or "", stem))].append(at)
        return [group for group in groups.values() if len(group) > 1]

    def _key(self, path: str) -> str:
        """The same for every spelling of a path, and through any link to its folder."""
        folder, name = os.path.split(path)
        return _folded(os.path.join(self._real_folder(folder), name))

    @cached_property
    def _real_folder(self) -> Callable[[str], str]:
        return cache(os.path.realpath)

    def _numbered(self, stems: list[str]) -> Iterator[str]:
        endings = ["", *(f"-{os.path.splitext(extra)[0]}" for extra in self.job.extras)]
        taken: set[str] = set()
        for stem in stems:
            for number in count(1):
                choice = stem if number == 1 else f"{stem}-{number}"
                claims = [self._key(self.base(choice) + ending) for ending in endings]
                if taken.isdisjoint(claims):
                    break
            taken.update(claims)
            yield choice

    def _own_format(self, source: str) -> str | None:
        suffix = os.path.splitext(source)[1][1:].lower()
        if suffix == "zarr" and suffix in self.formats:
            return suffix
        if self.job.keeps == "tiff" and f".{suffix}" in TIFF_SUFFIXES:
            return "tiff" if suffix == "tiff" else "tif"
        if self.job.chunked and f".{suffix}" in CHUNKED_SUFFIXES and is_gigapixel(source):
            return "tiff" if suffix == "tiff" else "tif"
        if self.job.keeps == "animation" and suffix in ("gif", "webp") and is_animated(source):
            return suffix
        if "tiff" in map(format_name, self.formats) and self._is_stack(source):
            return "tiff" if suffix == "tiff" else "tif"
        return None

    def _is_stack(self, source: str) -> bool:
        if self.stacked is not None:
            return self.stacked
        return source.lower().endswith(TIFF_SUFFIXES) and has_planes(source)


def _folded(path: str) -> str:
    """A path as the least discerning file systems see it."""
    return unicodedata.normalize("NFC", path).casefold()
