"""imgkmeans regions"""

from functools import partial
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.segmentation.options import RegionOptions
from imgkmeans_cli.command import Job, JobResult, counted, image_command
from imgkmeans_cli.commands.fitting_options import count_or_auto
from imgkmeans_cli.commands.labels import (
    OUTPUT_FORMATS,
    features_option,
    gray_option,
    label_job,
    label_result,
    overlay_option,
    paint_option,
)


@image_command(
    formats=OUTPUT_FORMATS,
    table=True,
    coco=True,
    examples=[
        "regions photo.jpg --overlay",
        "regions photos/ --count 12 --format json --table regions.csv -o masks/",
    ],
)
@click.option(
    "--count",
    type=count_or_auto,
    default=RegionOptions.count,
    metavar="N|auto",
    help="How many; auto by default.",
)
@features_option
@overlay_option
@paint_option
@gray_option
def command(overlay: bool, **options: Any) -> Job:
    """Split images into connected, object-sized regions."""
    return label_job(partial(divide, **options), "regions", options["paint"], overlay)


def divide(image: Any, gray: bool, paint: bool, **options: Any) -> JobResult:
    """Find one image's regions."""
    result = ik.regions(image, **options)
    return label_result(result, counted(result.count, "region"), gray, paint, "region")
