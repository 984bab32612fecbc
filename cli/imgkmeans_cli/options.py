"""The options that every command has."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import click

from imgkmeans.errors import OptionError, Size
from imgkmeans.io.formats import format_name

STREAM = "-"  # in place of a path: standard input or output
FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
ANY_PATH = click.Path(readable=False)  # not checked, so that a missing file stops no other
_TABLE_SUFFIXES = ".csv", ".tsv", ".xls", ".xlsx", ".ods"


class RunOptions(NamedTuple):
    """The values of the options that every command has, after four facts about the command."""

    formats: Sequence[str]  # that its main output may have
    shrinks: bool  # whether it is meant to make files smaller
    also_read: Sequence[str]  # every option's value that may be a path, and must not be overwritten
    guides: Sequence[Path]  # files such as a mask or weights, which are not taken as inputs
    inputs: Sequence[str]
    output: str | None
    format: str | None
    force: bool
    skip_existing: bool
    include: Sequence[str]
    exclude: Sequence[str]
    dry_run: bool
    json: bool
    report: str | None
    quiet: bool
    frame: int | None
    max_pixels: int | None
    mask: Path | None
    nodata: float | None
    channel_axis: str | None
    seed: int
    threads: int | None
    scheduler: str | None
    table: str | None = None
    properties: Sequence[str] | None = None
    coco: str | None = None
    tolerance: float | None = None
    in_place: bool = False
    skip_if_larger: bool = False
    strip: bool = False

    @property
    def existing(self) -> Literal["refuse", "replace", "skip"]:
        """What to do about an output that is already there."""
        if self.force:
            return "replace"
        return "skip" if self.skip_existing or self.in_place else "refuse"

    @property
    def records(self) -> dict[str, str]:
        """The files that cover the whole run, by their options."""
        paths = {"--table": self.table, "--coco": self.coco, "--report": self.report}
        return {option: path for option, path in paths.items() if path}

    @property
    def only_smaller(self) -> bool:
        """Whether an original that would not shrink is kept."""
        return self.skip_if_larger or self.in_place

    @property
    def reading(self) -> dict[str, Any]:
        """The reading options that were given, as the library takes them."""
        names = "frame", "max_pixels", "mask", "nodata"
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        if self.channel_axis is not None:
            given["channel_axis"] = None if self.channel_axis == "none" else int(self.channel_axis)
        return given

    def check(self) -> None:
        """Refuse options that do not go together."""
        clashes = {
            "--force and --skip-existing": self.force and self.skip_existing,
            "--in-place and -o": self.in_place and self.output is not None,
            "--in-place and --format": self.in_place and self.format not in (None, "png"),
            "--in-place and --frame": self.in_place and self.frame is not None,
            "--in-place and standard input": self.in_place and STREAM in self.inputs,
            "--coco and standard input": self.coco and STREAM in self.inputs,
            "Standard input and other inputs": STREAM in self.inputs and len(self.inputs) > 1,
        }
        for pair, clash in clashes.items():
            if clash:
                raise OptionError(f"{pair} do not go together; leave one out.")
        if self.properties and not self.table:
            raise OptionError("--properties adds columns to a table; give --table FILE too.")


class SharedOption(click.Option):
    """An option that the help lists under a heading."""

    def __init__(self, section: str, names: str, help: str, **attributes: Any) -> None:
        super().__init__(names.split(), help=help, is_flag=not attributes or None, **attributes)
        self.section = section


class _Format(click.Choice):
    """Takes any spelling of a format, such as jpg or jpeg, and keeps it as the outputs' suffix."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        spellings = {format_name(choice): choice for choice in self.choices}
        super().convert(spellings.get(format_name(value), value), param, ctx)
        return value.lower().removeprefix(".")


class CommaList(click.ParamType):
    """Values of one type with commas between them."""

    name = "list"

    def __init__(self, each: type) -> None:
        self.each = click.types.convert_type(each)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self.each.convert(part.strip(), param, ctx) for part in value.split(",")]


def pixel_size(text: str) -> Size:
    """A longer side such as 800, or a width and a height such as 800x480."""
    if not (match := re.fullmatch(r"(\d+)(?: *[x\u00d7] *(\d+))?", text.strip().lower())):
        raise ValueError(
            f"give a longer side such as 800, or a size such as 800x480, not {text!r}."
        )
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _no_table(context: click.Context, _: click.Parameter, output: str | None) -> str | None:
    """Refuse an ``-o`` that was meant for ``--table``, and would become a folder."""
    if output and output.lower().endswith(_TABLE_SUFFIXES) and not Path(output).is_dir():
        raise OptionError(f"-o writes no table; give --table {Path(output).with_suffix('.csv')}.")
    return output


def shared_options(
    formats: Sequence[str], table: bool, labels: bool, shrinks: bool
) -> list[SharedOption]:
    """The options behind `RunOptions`."""
    output, reading, running = (
        partial(SharedOption, section) for section in ("Output", "Input", "Running")
    )
    axis = click.Choice(["none", *map(str, range(-1, 4))])
    new_file = click.Path(dir_okay=False, readable=False)
    destination = {"type": ANY_PATH, "callback": _no_table if table else None}
    from_0, from_1 = click.IntRange(0), click.IntRange(1)
    for_shrinking = [
        output("--skip-if-larger", "Keep an original that would not shrink, or if in doubt."),
        output("--in-place", "Replace each PNG or animated GIF that gets smaller."),
        output("--strip", "Drop metadata with --in-place too."),
    ]
    for_labels = [
        output(
            "--properties",
            "Further columns of --table from scikit-image, such as intensity_max,eccentricity.",
            type=CommaList(str),
        ),
        output("--coco", "Annotate every image, in one COCO data set.", type=new_file),
    ]
    tolerance = output(
        "--tolerance",
        "Let outlines move so far, for smoother and smaller vector files; 0 follows the pixels.",
        type=click.FloatRange(0),
        metavar="PIXELS",
    )
    return [
        output("-o --output", "A file, a folder, or - for standard output.", **destination),
        output("--format", "By default, what -o's suffix says.", type=_Format(formats)),
        *[tolerance] * ("svg" in formats),
        output("-f --force", "Replace outputs that exist."),
        output("--skip-existing", "Keep outputs that exist, to resume a run."),
        *for_shrinking * shrinks,
        *[output("--table", "Write one CSV for all the images.", type=new_file)] * table,
        *for_labels * labels,
        output("--report", "Write an HTML contact sheet.", type=new_file),
        output("--json", "Print a line of JSON per image."),
        output("-q --quiet", "Print no summary and no progress."),
        reading("--include", "Take only files or folders like it.", multiple=True, metavar="GLOB"),
        reading("--exclude", "Leave out files or folders like it.", multiple=True, metavar="GLOB"),
        reading("--frame", "One frame or page, from 0.", type=from_0, metavar="N"),
        reading(
            "--max-pixels", "The most to read; 500 million by default.", type=from_1, metavar="N"
        ),
        reading("--mask", "An image that is black where pixels are left out.", type=FILE),
        reading("--nodata", "The value of missing pixels.", type=float, metavar="VALUE"),
        reading("--channel-axis", "Of an array; none for a volume.", type=axis, metavar="AXIS"),
        running("-n --dry-run", "List what would be written, and stop."),
        running("--seed", "The random seed.", type=from_0, default=0, metavar="N"),
        running("--threads", "One per core by default.", type=from_1, metavar="N"),
        running("--scheduler", "Run on this Dask cluster.", metavar="ADDRESS"),
    ]
