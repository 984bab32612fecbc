"""imgkmeans superpixels"""

from functools import partial
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.io.formats import LABEL_FORMATS
from imgkmeans.segmentation.options import SuperpixelOptions
from imgkmeans_cli.command import Job, JobResult, image_command
from imgkmeans_cli.labels import gray_option, label_result, overlay_option, spacing_option


@image_command(
    formats=LABEL_FORMATS,
    table=True,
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
@gray_option
def command(overlay: bool, **options: Any) -> Job:
    """Cut images into small connected areas."""
    return Job(partial(cut, **options), "superpixels", ("overlay.png",) * overlay, keeps="tiff")


def cut(image: Any, gray: bool, **options: Any) -> JobResult:
    """Cut up one image."""
    result = ik.superpixels(image, **options)
    return label_result(result, f"{result.count:,} superpixel{'s' * (result.count != 1)}", gray)
