"""What is decided before any work: which images are taken, and which files each may write."""

import os
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from imgkmeans.batch.finding import OUTPUT_MARKER, Finder, Found, is_folder
from imgkmeans.errors import (
    Error,
    ExistingFileError,
    FileError,
    InputError,
    MissingFileError,
    OptionError,
)
from imgkmeans.forks import cached_property
from imgkmeans.io.files import file_identity, lies_within, write_bytes
from imgkmeans.io.formats import format_name, has_frames
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import KeepOriginal
from imgkmeans_cli.options import STREAM, RunOptions
from imgkmeans_cli.run.naming import Naming, has_many_inputs


class Inputs(NamedTuple):
    """The images to work on, the folders that could not be listed, and what was passed over."""

    images: list[Found]
    failures: list[tuple[str, FileError]]
    notes: list[str]


def find_inputs(options: RunOptions, output_folder: str | None) -> Inputs:
    """Search the files and folders on the command line."""
    finder = Finder(options.include, options.exclude, output_folder, not options.in_place)
    images, notes = finder.gather(options.inputs), []
    if options.in_place:
        named = set(options.inputs)
        images = [found for found in images if found.path in named or _is_replaceable(found.path)]
    if finder.earlier_outputs:
        files = counted(finder.earlier_outputs, "earlier output")
        notes.append(f"Passed over {files}, such as {finder.last_output}; name one to take it.")
    if links := finder.broken_links:
        notes.append(f"Passed over {counted(len(links), 'broken link')}, such as {min(links)}.")
    if options.guides and has_many_inputs(options.inputs):
        guides = set(map(file_identity, options.guides))
        passed = {found.path for found in images if file_identity(found.path) in guides}
        images = [found for found in images if found.path not in passed]
        if len(passed) > 2:
            notes.append(
                f"Passed over {len(passed):,} files that options name, such as {min(passed)}."
            )
        else:
            notes += [f"Passed over {path}, which an option names." for path in sorted(passed)]
    if not images and not finder.failures:
        filters = " that --include and --exclude allow" * bool(options.include or options.exclude)
        kind = "PNG files or animated GIFs" if options.in_place else "images"
        raise InputError(f"There are no {kind} in {', '.join(options.inputs)}{filters}.")
    return Inputs(images, finder.failures, notes)


class Plan(NamedTuple):
    """One image's work."""

    source: str  # the input's path
    format: str  # of the main output
    outputs: Sequence[str]  # the main output's path, then the extras'
    finished: frozenset[str] = frozenset()  # the outputs that an earlier run wrote
    fallback: str | None = None  # where the original is copied if it would not shrink
    is_outdated: bool = False  # whether an interrupted --force run left old outputs to replace

    @property
    def is_in_place(self) -> bool:
        return self.source != STREAM and self.source in self.outputs

    @property
    def is_finished(self) -> bool:
        return bool(self.outputs) and self.finished.issuperset(self.outputs)


class Planner:
    """Gives each output a file of its own, and holds the rules on overwriting."""

    def __init__(self, options: RunOptions, naming: Naming, images: Sequence[Found]) -> None:
        self.options, self.naming, self.images = options, naming, images
        self.outdated: Container[str] = ()
        self._owners: dict[str, str] = {}
        self._first_names: dict[Hashable, str] = {}
        if naming.folder:
            self.reserve(os.path.realpath(naming.folder), "the output folder")
        for option, path in options.records.items():
            self.reserve(path, f"the {option}")

    def plan(self, source: str, stem: str) -> Plan:
        """Plan one image, or raise if that would overwrite what must be kept."""
        if self.naming.in_place:
            self._check_replaceable(source)
        format, outputs = self.naming.outputs(source, stem)
        fallback = self._fallback(source, stem, format)
        if fallback and self.is_finished(fallback):
            outputs[0] = fallback
        checked = outputs[1:] if self.naming.in_place else outputs
        finished = frozenset(filter(self.is_finished, checked))
        self._reserve_outputs(source, outputs, fallback)
        is_outdated = any(path in self.outdated for path in [*checked, fallback] if path)
        return Plan(source, format_name(format), outputs, finished, fallback, is_outdated)

    def all_outputs(self) -> Iterator[str]:
        """Every file that the images may write."""
        for found, stem in zip(self.images, self.naming.stems(self.images), strict=True):
            with suppress(Error):  # a bad file is reported when it is worked on
                format, outputs = self.naming.outputs(found.path, stem)
                yield from filter(None, [*outputs, self._fallback(found.path, stem, format)])

    def is_finished(self, path: str) -> bool:
        """Whether an earlier run's file is to be left as it is; raise if it cannot be written."""
        if path == STREAM or not _is_taken(path):
            return False
        if file_identity(path) in self._inputs:
            raise ExistingFileError(f"The output {path} is also an input; choose another with -o.")
        if self.options.existing == "refuse":
            raise ExistingFileError(
                f"{path} exists; pass --force to replace it, or --skip-existing to keep it."
            )
        return self.options.existing == "skip" and path not in self.outdated

    def reserve(self, path: str, owner: str) -> None:
        """Claim a file for an `owner`, which is a phrase for messages; raise if it is taken."""
        if path == STREAM:
            return
        first = self._owners.setdefault(self._key(path), owner)
        if first != owner and not Path(path).is_char_device():
            raise OptionError(f"{path} would be both {first} and {owner}; give each its own file.")

    def check_reserved(self, stems: Iterable[tuple[str, str]]) -> None:
        """Given each image's path and stem, raise if one's output is a file reserved so far."""
        names = "/".join(map(os.path.basename, self._owners))
        for source, stem in stems if names else ():
            # Naming the outputs may open the image, so it is done only where a clash is likely.
            base = os.path.basename(self.naming.file_key(self.naming.base(stem)))
            if self.naming.file or base in names:
                self._reserve_outputs(source, self.naming.outputs(source, stem)[1])

    def keep_copy(self, path: Path) -> Path:
        """Copy a file that is about to be replaced to the first free name beside it."""
        copy = self.free_name(path)
        write_bytes(copy, path.read_bytes(), overwrite=False)
        return copy

    def free_name(self, path: Path) -> Path:
        """The first of the numbered names that neither a file nor an output has."""
        names = (name for name in numbered(path) if not os.path.lexists(name))
        return next(name for name in names if self._key(str(name)) not in self._owners)

    def _reserve_outputs(
        self, source: str, outputs: Sequence[str], fallback: str | None = None
    ) -> None:
        for path in filter(None, [*outputs[:1], fallback]):
            if path != source:
                self.reserve(path, f"the output of {source}")
        for number, path in enumerate(outputs[1:], 2):
            self.reserve(path, f"output {number} of {source}")

    def _key(self, path: str) -> str:
        """An output is written through a symbolic link, so it is known by the link's target."""
        return self.naming.file_key(os.path.realpath(path) if os.path.islink(path) else path)

    def _check_replaceable(self, source: str) -> None:
        if not os.path.exists(source):
            raise MissingFileError(f"{source} does not exist; check the path.")
        if not _is_replaceable(source):
            raise KeepOriginal("it is neither a PNG nor an animated GIF")
        identity = file_identity(source)
        if identity in self._also_read:
            raise KeepOriginal("this run reads it as a mask, weights or a palette")
        if (first := self._first_names.setdefault(identity, source)) != source:
            raise KeepOriginal(f"it is another name of {first}")

    def _fallback(self, source: str, stem: str, format: str) -> str | None:
        if not self.options.only_smaller:
            return None
        file, suffix = self.naming.file, os.path.splitext(source)[1]
        if self.naming.folder:
            return self.naming.base(stem) + suffix
        return file if file == STREAM or format_name(suffix) == format_name(format) else None

    @cached_property
    def _also_read(self) -> set[Hashable]:
        return set(map(file_identity, self.options.also_read))

    @cached_property
    def _inputs(self) -> set[Hashable]:
        if STREAM in self.options.inputs:  # which may be redirected from a file
            status = os.fstat(0)
            return self._also_read | {(status.st_dev, status.st_ino)}
        return self._also_read.union(file_identity(found.path) for found in self.images)


def make_output_folder(options: RunOptions, folder: str) -> None:
    """Make it before any work, so that it fails only once. Inside an input folder, mark it."""
    is_new = not os.path.exists(folder)
    make_folder(Path(folder))
    if is_new and any(lies_within(folder, path) for path in filter(is_folder, options.inputs)):
        note = "imgkmeans passes over this folder when it searches the ones above.\n"
        Path(folder, OUTPUT_MARKER).write_text(note)


def make_folder(path: Path) -> None:
    """Make a folder and those above it, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(
            f"Cannot make the folder {path} ({error.strerror}); choose another place with -o."
        ) from error


def numbered(path: Path) -> Iterator[Path]:
    """The path itself, then a-2.json, a-3.json and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def _is_taken(path: str) -> bool:
    """Whether something is there that could be lost, unlike /dev/null or a pipe."""
    if os.pardir in path:
        path = os.path.realpath(path)  # new/../a.png exists as soon as new/ is made
    if os.path.exists(path):
        return os.path.isfile(path) or os.path.isdir(path)
    return os.path.lexists(path)


def _is_replaceable(path: str) -> bool:
    """Whether a path is named as a PNG, or is an animated GIF."""
    name = path.lower()
    return name.endswith((".png", ".apng")) or (name.endswith(".gif") and has_frames(path, "gif"))
