"""imgkmeans palette"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.io.formats import PALETTE_FORMATS
from imgkmeans.quantization.options import ExtractOptions, Style
from imgkmeans_cli.command import Job, JobResult, counted, image_command
from imgkmeans_cli.commands.fitting_options import (
    COLORS,
    count_or_auto,
    fitting_options,
    read_colors,
)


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
@click.option(
    "-c",
    "--colors",
    type=count_or_auto,
    default=str(ExtractOptions.colors),
    metavar="N|auto",
    help=f"At most so many; {ExtractOptions.colors} by default.",
)
@click.option(
    "--style",
    type=click.Choice(get_args(Style)),
    default=ExtractOptions.style,
    help="The colours that fill the picture (the default), or those that catch the eye.",
)
@click.option("--ignore", type=COLORS, multiple=True, help="Colours to leave out, such as white.")
@click.option("--shared", is_flag=True, help="Give one palette for all the images together.")
@fitting_options
def command(shared: bool, **options: Any) -> Job:
    """List the dominant colours of images, most common first."""
    for name in "keep", "ignore":
        options[name] = read_colors(options[name], f"--{name}")
    ExtractOptions(**{name: options[name] for name in ("style", "algorithm", "init")})
    return Job(
        partial(extract, display=choose_display(), **options),
        name=None,
        together=shared,
        needs_color=True,
    )


def choose_display() -> str:
    """Bare hex lines for a program to read; for a person, shares, roles and swatches if welcome."""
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
    for color, code, share in zip(
        palette.colors.tolist(), palette.hex, palette.shares, strict=True
    ):
        swatch = click.style(" " * 8, bg=tuple(color[:3])) + " " if display == "swatches" else ""
        yield f"{swatch}{code} {share:6.1%}  {names.get(code, '')}".rstrip()
