"""What the inputs and ``-o`` on a command line stand for."""

import os
import sys
from functools import partial
from pathlib import Path

from imgkmeans.batch.finding import OUTPUT_MARKER, Finder, Found, is_folder, is_png
from imgkmeans.errors import InputError, OptionError
from imgkmeans.io.files import file_identity
from imgkmeans.io.formats import format_name
from imgkmeans_cli.job import Job
from imgkmeans_cli.naming import STREAM, Naming
from imgkmeans_cli.options import Settings
from imgkmeans_cli.saving import make_folder


def has_many_inputs(settings: Settings) -> bool:
    """Whether the user named a folder or several files, however few images that makes."""
    return len(settings.inputs) > 1 or is_folder(settings.inputs[0])


def choose_naming(job: Job, settings: Settings) -> Naming:
    """Take ``-o`` as a file, a folder or standard output, and settle the format."""
    output, format = settings.output, settings.format
    if settings.frame is not None and job.keeps == "animation":
        job = job._replace(keeps=None)
    volumes = settings.channel_axis == "none" or None
    stacked = False if settings.frame is not None else volumes
    naming = partial(Naming, job, settings.formats, stacked=stacked)
    if output == "":
        raise OptionError("-o is empty; name a file, a folder or -.")
    if output is None and (STREAM in settings.inputs if job.name else format):
        output = STREAM
    _check_destinations(job, settings, output)
    if output is None:
        return naming(format, in_place=settings.in_place)
    many = has_many_inputs(settings) and not job.together
    suffix = os.path.splitext(output)[1][1:].lower()
    known = format_name(suffix) in map(format_name, settings.formats)
    if output != STREAM and _means_folder(output, many and not known):
        if any(file_identity(output) == file_identity(path) for path in settings.inputs):
            raise OptionError(
                f"-o {output} is also an input; name another folder, or leave it out."
            )
        return naming(format, folder=output)
    if many:
        taker = "Standard output" if output == STREAM else output
        raise OptionError(f"{taker} takes one image; for several, name a folder with -o.")
    if known and format and format_name(format) != format_name(suffix):
        raise OptionError(f"--format {format} contradicts the suffix of {output}; leave one out.")
    if suffix and not known and not format:
        suffixes = ", ".join(f".{name}" for name in settings.formats)
        raise OptionError(f"Cannot write .{suffix} files here; use one of {suffixes}.")
    return naming(suffix if known else format, file=output)


def find_inputs(settings: Settings, naming: Naming) -> tuple[list[Found], Finder]:
    """The images to work on, and the finder with its notes."""
    finder = Finder(settings.include, settings.exclude, naming.folder, not settings.in_place)
    images = finder.gather(settings.inputs)
    if settings.in_place:
        named = set(settings.inputs)
        images = [found for found in images if found.path in named or is_png(found.path)]
    if not images and not finder.failures:
        filters = " that --include and --exclude allow" * bool(settings.include or settings.exclude)
        kind = "PNG files" if settings.in_place else "images"
        raise InputError(f"There are no {kind} in {', '.join(settings.inputs)}{filters}.")
    return images, finder


def make_output_folder(settings: Settings, folder: str) -> None:
    """Make it first, so that a failure is told once. Within an input, mark it for later runs."""
    is_new = not os.path.exists(folder)
    make_folder(Path(folder))
    roots = tuple(os.path.join(os.path.realpath(path), "") for path in settings.inputs)
    if is_new and os.path.realpath(folder).startswith(roots):
        note = "imgkmeans passes over this folder when it searches the ones above.\n"
        Path(folder, OUTPUT_MARKER).write_text(note)


def _means_folder(output: str, expected: bool) -> bool:
    if os.path.exists(output):
        return is_folder(output)
    return expected or output.endswith(("/", os.sep)) or not os.path.splitext(output)[1]


def _check_destinations(job: Job, settings: Settings, output: str | None) -> None:
    writers = {"the image": output, "--table": settings.table, "--report": settings.report}
    files = [file_identity(path) for path in writers.values() if path and path != STREAM]
    if len(set(files)) < len(files):
        raise OptionError("Two of -o, --table and --report are one file; give each its own.")
    is_image = job.name or settings.format == "png"
    streamed = [name for name, path in writers.items() if path == STREAM]
    streamed += ["--json"] * settings.json
    if len(streamed) > 1:
        raise OptionError(f"Both {' and '.join(streamed[:2])} would go to standard output; use -o.")
    if output == STREAM and is_image and sys.stdout.isatty():
        raise OptionError("An image cannot be shown on the terminal; redirect it, or use -o FILE.")
    if output == STREAM and job.extras and STREAM in settings.inputs:
        raise OptionError(f"The {job.extras[0]} needs a name to go by; use -o FILE.")
