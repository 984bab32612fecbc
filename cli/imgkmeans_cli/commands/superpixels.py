"""imgkmeans superpixels"""

from functools import partial
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.segmentation.options import SuperpixelOptions
from imgkmeans_cli.command import Job, JobResult, image_command
from imgkmeans_cli.labels import (
    OUTPUT_FORMATS,
    gray_option,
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
    name = "painted" if options["paint"] else "superpixels"
    return Job(partial(cut, **options), name, ("overlay.png",) * overlay, keeps="tiff")


def cut(image: Any, gray: bool, paint: bool, **options: Any) -> JobResult:
    """Cut up one image."""
    result = ik.superpixels(image, **options)
    summary = f"{result.count:,} superpixel{'s' * (result.count != 1)}"
    return label_result(result, summary, gray, paint, "superpixel")
