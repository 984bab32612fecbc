"""imgkmeans superpixels"""

from functools import partial
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.segmentation.options import SuperpixelOptions
from imgkmeans_cli.command import Job, JobResult, counted, image_command
from imgkmeans_cli.commands.labels import (
    OUTPUT_FORMATS,
    gray_option,
    label_job,
    label_result,
    overlay_option,
    paint_option,
    spacing_option,
)


@image_command(
    formats=OUTPUT_FORMATS,
    table=True,
    coco=True,
    examples=[
        "superpixels photo.jpg --count 1000 --overlay",
        "superpixels slides/ --compactness 5 --table areas.csv -o labels/",
        "superpixels stack.tif --count 5000 --spacing 2,0.5,0.5",
    ],
)
@click.option(
    "--count",
    type=click.IntRange(1),
    default=SuperpixelOptions.count,
    help=f"How many; {SuperpixelOptions.count} by default.",
)
@click.option(
    "--compactness",
    type=click.FloatRange(0),
    default=SuperpixelOptions.compactness,
    help="Above 1 for regular shapes, below to follow colours more closely.",
)
@spacing_option
@overlay_option
@paint_option
@gray_option
def command(overlay: bool, **options: Any) -> Job:
    """Cut images into small connected areas."""
    return label_job(partial(cut, **options), "superpixels", options["paint"], overlay)


def cut(image: Any, gray: bool, paint: bool, **options: Any) -> JobResult:
    """Cut up one image."""
    result = ik.superpixels(image, **options)
    return label_result(result, counted(result.count, "superpixel"), gray, paint, "superpixel")
