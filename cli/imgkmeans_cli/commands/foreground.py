"""imgkmeans foreground"""

from functools import cache, partial
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.errors import OptionError
from imgkmeans.io.formats import MASK_FORMATS
from imgkmeans.masks.options import ForegroundOptions, Polarity, Scene
from imgkmeans_cli.command import FILE, Job, JobResult, image_command
from imgkmeans_cli.labels import NumberList, overlay_option


@image_command(
    formats=(*MASK_FORMATS, "jpeg"),
    table=True,
    coco=True,
    examples=[
        "foreground shoe.jpg --cutout",
        "foreground products/ --fill white --crop --padding 40 -o shop/ --json",
        "foreground dog.jpg --box 120,40,620,580 --overlay",
        "foreground letter.tif --scene document --invert",
        "foreground plate/ --scene cells --table cells.csv -o masks/",
    ],
)
@click.option(
    "--scene",
    type=click.Choice(get_args(Scene)),
    default=ForegroundOptions.scene,
    help="What to look for; an object by default.",
)
@click.option(
    "--box", type=NumberList(click.FLOAT), metavar="LEFT,TOP,RIGHT,BOTTOM", help="Where it lies."
)
@click.option("--hints", type=FILE, help="An image: 1 foreground, 2 background, 0 unknown.")
@click.option(
    "--polarity",
    type=click.Choice(get_args(Polarity)),
    default=ForegroundOptions.polarity,
    help="Whether ink or cells are darker or lighter than their ground.",
)
@click.option("--largest", is_flag=True, help="Keep only the largest connected part.")
@click.option("--invert", is_flag=True, help="Swap foreground and background.")
@click.option("--cutout", is_flag=True, help="Write the subject on transparency, not the mask.")
@click.option("--fill", metavar="COLOR", help="Write the subject on this colour, not the mask.")
@click.option("--crop", is_flag=True, help="Cut the output to the foreground.")
@click.option("--padding", type=click.IntRange(0), help="Pixels that --crop leaves around it.")
@overlay_option
def command(cutout: bool, crop: bool, padding: int | None, overlay: bool, **options: Any) -> Job:
    """Separate subjects, ink or cells from their background."""
    if padding is not None and not crop:
        raise OptionError("--padding is the margin of --crop; give both.")
    if options["box"] and len(options["box"]) != 4:
        raise OptionError("--box takes four numbers; give LEFT,TOP,RIGHT,BOTTOM in pixels.")
    if options["polarity"] != "auto" and options["scene"] == "object":
        raise OptionError("--polarity is for documents and cells; give --scene too.")
    if options["fill"] is not None:
        from imgkmeans.masks.result import opaque_color

        options["fill"], cutout = opaque_color(options["fill"]), True
    run = partial(separate, cutout=cutout, crop=(padding or 0) if crop else None, **options)
    extras = ("overlay.png",) * overlay
    return Job(run, "cutout" if cutout else "mask", extras, keeps=None if cutout else "tiff")


def separate(
    image: Any,
    largest: bool,
    invert: bool,
    cutout: bool,
    fill: Any,
    crop: int | None,
    **options: Any,
) -> JobResult:
    """Find one image's foreground."""
    found = ik.foreground(image, **options)
    found = found.largest() if largest else found
    shown = found.inverted() if invert else found
    share = float(shown.mask.mean())
    summary, facts = f"{share:.1%} foreground", {"share": share, "box": shown.bounds()}
    if options["scene"] == "cells":
        facts["count"] = count = found.objects.count
        summary = f"{count:,} cell{'s' * (count != 1)}"

    picture = cache(partial(shown.cutout, fill, crop=crop))

    def save(file: Any, format: str, tolerance: float = 0) -> None:
        if cutout:
            picture().save(file, format)
        else:
            shown.save(file, format, crop=crop, tolerance=tolerance)

    return JobResult(
        summary,
        facts,
        save,
        found.overlay,
        table=found.table,
        annotations=lambda tolerance: found.objects._annotations(tolerance),
        thumbnail=picture if cutout else shown._filled,
        doubt=found.doubt,
    )
