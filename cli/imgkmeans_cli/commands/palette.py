"""imgkmeans palette"""

import os
import sys
from functools import partial
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.io.formats import PALETTE_FORMATS
from imgkmeans.quantization.options import ExtractOptions
from imgkmeans_cli.command import Job, JobResult, image_command
from imgkmeans_cli.fitting_options import COLORS, count_or_auto, fitting_options, read_colors


@image_command(
    formats=PALETTE_FORMATS,
    examples=[
        "palette photo.jpg --colors 6",
        "palette logo.png --ignore white -o brand.gpl",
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
@click.option("--ignore", type=COLORS, multiple=True, help="Colours to leave out, such as white.")
@click.option("--shared", is_flag=True, help="Give one palette for all the images together.")
@fitting_options
def command(shared: bool, **options: Any) -> Job:
    """List the dominant colours of images, most common first."""
    for name in "keep", "ignore":
        options[name] = read_colors(options[name], f"--{name}")
    return Job(
        partial(extract, style=output_style(), **options),
        name=None,
        together=shared,
        needs_color=True,
    )


def output_style() -> str:
    """Bare hex lines for a program to read; for a person, shares too, and swatches if welcome."""
    if not sys.stdout.isatty():
        return "bare"
    return "plain" if os.environ.get("NO_COLOR") else "swatches"


def extract(images: Any, style: str, **options: Any) -> JobResult:
    """Find the palette of one image, or of several together."""
    palette = ik.extract_palette(images, **options)
    lines = palette.hex
    if style != "bare":
        lines = [f"{code} {share:6.1%}" for code, share in zip(lines, palette.shares, strict=True)]
    if style == "swatches":
        swatches = (click.style(" " * 8, bg=tuple(color[:3])) for color in palette.colors.tolist())
        lines = [f"{swatch} {line}" for swatch, line in zip(swatches, lines, strict=True)]
    return JobResult(
        f"{len(palette)} colour{'s' * (len(palette) != 1)}",
        {"colors": palette.hex, "shares": palette.shares.round(6).tolist()},
        save=palette.save,
        colors=palette.hex,
        text="\n".join(lines),
    )
