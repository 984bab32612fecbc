"""imgkmeans palette"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.io.formats import PALETTE_FORMATS
from imgkmeans.quantization.options import ExtractOptions
from imgkmeans_cli.command import flag, image_command, task_option
from imgkmeans_cli.commands import fitting_options
from imgkmeans_cli.commands.fitting_options import read_colors
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import Job, JobResult

option = partial(task_option, ExtractOptions)


@image_command(
    formats=PALETTE_FORMATS,
    table=True,
    examples=[
        "palette photo.jpg --colors 6",
        "palette cover.jpg --style vivid -o theme.css",
        "palette logo.png --ignore white -o brand.gpl",
        "palette products/ --table colours.csv",
        "palette holiday/ --shared --colors 8 -o holiday.css",
    ],
)
@option("-c -k --colors", "At most so many.")
@option("--style", "The colours that fill the picture, or those that catch the eye.")
@option("--ignore", "Colours to leave out, such as white.", **fitting_options.COLORS)
@flag("--shared", "Give one palette for all the images together.")
@fitting_options.keep_option
@fitting_options.space_option
@fitting_options.effort_option
@fitting_options.algorithm_option
@fitting_options.init_option
def command(shared: bool, **options: Any) -> Job:
    """List the dominant colours of images, most common first."""
    for name in "keep", "ignore":
        options[name] = read_colors(options[name], f"--{name}")
    ExtractOptions(**options)  # refuses bad ones before any file is read
    run = partial(extract, display=choose_display(), **options)
    return Job(run, name=None, together=shared, needs_color=True)


def choose_display() -> str:
    """A program gets bare hex codes. A person also gets shares, roles and coloured swatches."""
    if not sys.stdout.isatty():
        return "bare"
    return "plain" if os.environ.get("NO_COLOR") else "swatches"


def extract(images: Any, display: str, **options: Any) -> JobResult:
    """Find the palette of one image, or of several together."""
    palette = ik.extract_palette(images, **options)
    roles = {name: role._asdict() for name, role in palette.roles().items()}
    shares = palette.shares.round(6).tolist()
    return JobResult(
        counted(len(palette), "colour"),
        {"colors": palette.hex, "shares": shares, "roles": roles},
        save=palette.save,
        table=lambda: {"rank": range(1, len(palette) + 1), "color": palette.hex, "share": shares},
        colors=palette.hex,
        text="\n".join(palette.hex if display == "bare" else describe(palette, display)),
    )


def describe(palette: "ik.Palette", display: str) -> Iterator[str]:
    """A line for each colour, with its share and its role."""
    names = {role.color: name for name, role in palette.roles().items()}
    colors = palette.colors.tolist()
    for color, code, share in zip(colors, palette.hex, palette.shares, strict=True):
        swatch = click.style(" " * 8, bg=tuple(color[:3])) + " " if display == "swatches" else ""
        yield f"{swatch}{code} {share:6.1%}  {names.get(code, '')}".rstrip()
