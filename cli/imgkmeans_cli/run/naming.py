"""What ``-o`` and ``--format`` mean, and the names of each image's outputs."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count

from imgkmeans.batch.finding import Found, is_folder
from imgkmeans.errors import OptionError
from imgkmeans.forks import cached_property
from imgkmeans.io.files import file_identity
from imgkmeans.io.formats import IMAGE_SUFFIXES, TIFF_SUFFIXES, format_name, has_frames
from imgkmeans_cli.console import with_slashes
from imgkmeans_cli.job import Job
from imgkmeans_cli.options import STREAM, RunOptions


@dataclass(frozen=True, eq=False, repr=False)
class Naming:
    """Names outputs after the given `file`, within the given `folder`, or beside their inputs."""

    job: Job
    formats: Sequence[str]
    format: str | None = None
    file: str | None = None
    folder: str | None = None
    in_place: bool = False
    stacked: bool | None = None  # whether the inputs have several planes; None asks each TIFF

    def stems(self, images: Sequence[Found]) -> list[str]:
        """For each image a path without suffix, distinct even where letter case is ignored.

        Images of one name are told apart by their folders, then their formats, then by number. All
        of them are renamed, so that one added later never takes another's output for its own.
        """
        stems = [
            os.path.splitext(found.relative if self.folder else found.path)[0] for found in images
        ]
        for group in self._namesakes(stems) if self.folder else ():
            paths = [os.path.abspath(images[at].path) for at in group]
            if len(folders := {os.path.dirname(path) for path in paths}) > 1:
                common = common_folder(folders)
                for at, path in zip(group, paths, strict=True):
                    stems[at] = os.path.splitext(_within(path, common))[0]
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

    def file_key(self, path: str) -> str:
        """The same for every spelling of a path, in any letter case and through linked folders.

        Case is ignored on every system, so that the outputs can be copied to any other.
        """
        folder, name = os.path.split(path)
        real = os.path.join(self._real_folder(folder), name)
        return unicodedata.normalize("NFC", real).casefold()

    def _namesakes(self, stems: list[str]) -> list[list[int]]:
        groups = defaultdict(list)
        for at, stem in enumerate(stems):
            groups[self.file_key(os.path.join(self.folder or "", stem))].append(at)
        return [group for group in groups.values() if len(group) > 1]

    @cached_property
    def _real_folder(self) -> Callable[[str], str]:
        return cache(os.path.realpath)

    def _numbered(self, stems: list[str]) -> Iterator[str]:
        endings = ["", *(f"-{os.path.splitext(extra)[0]}" for extra in self.job.extras)]
        taken: set[str] = set()
        for stem in stems:
            for number in count(1):
                choice = stem if number == 1 else f"{stem}-{number}"
                keys = [self.file_key(self.base(choice) + ending) for ending in endings]
                if taken.isdisjoint(keys):
                    break
            taken.update(keys)
            yield choice

    def _own_format(self, source: str) -> str | None:
        suffix = os.path.splitext(source)[1][1:].lower()
        if suffix == "zarr" and suffix in self.formats:
            return suffix
        may_animate = self.job.keeps == "animation" and suffix in ("gif", "webp")
        if may_animate and has_frames(source, "gif", "webp"):
            return suffix
        is_tiff = f".{suffix}" in TIFF_SUFFIXES
        stays_tiff = is_tiff and (
            self.job.keeps == "tiff" or (self.job.chunked and _is_gigapixel(source))
        )
        if stays_tiff or ("tiff" in map(format_name, self.formats) and self._is_stack(source)):
            return "tiff" if suffix == "tiff" else "tif"
        return None

    def _is_stack(self, source: str) -> bool:
        if self.stacked is not None:
            return self.stacked
        return source.lower().endswith(TIFF_SUFFIXES) and has_frames(source, "tiff")


def choose_naming(job: Job, options: RunOptions) -> Naming:
    """Take ``-o`` as a file, a folder or standard output, and settle the format."""
    output, format = options.output, options.format
    if options.frame is not None and job.keeps == "animation":
        job = job._replace(keeps=None)
    volumes = options.channel_axis == "none" or None
    stacked = False if options.frame is not None else volumes
    naming = partial(Naming, job, options.formats, stacked=stacked)
    if output == "":
        raise OptionError("-o is empty; name a file, a folder or -.")
    if output is None and (STREAM in options.inputs if job.name else format):
        output = STREAM
    _check_standard_output(job, options, output)
    if output is None:
        return naming(format, in_place=options.in_place)
    many = has_many_inputs(options.inputs) and not job.together
    suffix = os.path.splitext(output)[1][1:].lower()
    known = format_name(suffix) in map(format_name, options.formats)
    is_file_name = known or f".{suffix}" in IMAGE_SUFFIXES
    if output != STREAM and _means_folder(output, many and not is_file_name):
        if any(file_identity(output) == file_identity(path) for path in options.inputs):
            raise OptionError(
                f"-o {output} is also an input; name another folder, or leave it out."
            )
        return naming(format, folder=output)
    if many:
        # A missing input is probably an option's second value, or half of a name with a space.
        if missing := [path for path in options.inputs if not os.path.exists(path)]:
            raise OptionError(
                f"{missing[0]} does not exist; put quotes around a name with spaces, and commas "
                "between an option's numbers."
            )
        taker = "Standard output" if output == STREAM else output
        frames = ", or make them its frames with --durations" * (job.keeps == "animation")
        raise OptionError(f"{taker} takes one image; for several, name a folder with -o{frames}.")
    if known and format and format_name(format) != format_name(suffix):
        raise OptionError(f"--format {format} contradicts the suffix of {output}; leave one out.")
    if suffix and not known and not format:
        suffixes = ", ".join(f".{name}" for name in options.formats if name not in job.unsuitable)
        raise OptionError(f"Cannot write .{suffix} files here; use one of {suffixes}.")
    return naming(suffix if known else format, file=output)


def has_many_inputs(inputs: Sequence[str]) -> bool:
    """Whether the user named a folder or several files, however few images that makes."""
    return len(inputs) > 1 or is_folder(inputs[0])


def names_one_file(output: str | None) -> bool:
    """Whether ``-o`` is standard output or an image's name, even if there are many inputs."""
    if output is None or output == STREAM:
        return output == STREAM
    return not _means_folder(output, os.path.splitext(output)[1].lower() not in IMAGE_SUFFIXES)


def natural_order(path: str) -> list[str | int]:
    """A key that sorts frame2.png before frame10.png."""
    parts = re.split(r"([0-9]+)", path.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def common_folder(folders: Iterable[str]) -> str | None:
    """The deepest folder that holds all these absolute ones, or None if they are on two drives."""
    try:
        return os.path.commonpath(list(folders))
    except ValueError:
        return None


def relative_path(path: str, folder: str) -> str:
    """A path relative to a folder, with slashes. On another drive it stays absolute."""
    return with_slashes(os.path.relpath(path, folder) if common_folder([path, folder]) else path)


def _within(path: str, folder: str | None) -> str:
    """A path relative to a folder. Without one, its drive or server is turned into a folder."""
    return os.path.relpath(path, folder) if folder else re.sub("[:?]", "", path).lstrip("\\.")


def _means_folder(output: str, expected: bool) -> bool:
    if os.path.exists(output):
        return is_folder(output)
    return expected or output.endswith(("/", os.sep)) or not os.path.splitext(output)[1]


def _check_standard_output(job: Job, options: RunOptions, output: str | None) -> None:
    writers = {"the image": output, **options.records}
    is_image = job.name or options.format == "png"
    streamed = [name for name, path in writers.items() if path == STREAM]
    streamed += ["--json"] * options.json
    if len(streamed) > 1:
        raise OptionError(f"Both {' and '.join(streamed[:2])} would go to standard output; use -o.")
    if output == STREAM and is_image and sys.stdout.isatty():
        raise OptionError("An image cannot be shown on the terminal; redirect it, or use -o FILE.")
    if output == STREAM and job.extras and STREAM in options.inputs:
        raise OptionError(f"The {job.extras[0]} needs a name to go by; use -o FILE.")


def _is_gigapixel(path: str) -> bool:
    """Whether a TIFF is tiled, and too large to be read whole."""
    from imgkmeans.io.codec import MAX_PIXELS
    from imgkmeans.io.tiles.tiff import tiled_size

    return tiled_size(path, None)[0] > MAX_PIXELS
