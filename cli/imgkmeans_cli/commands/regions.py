"""imgkmeans regions"""

from functools import partial
from typing import Any

import imgkmeans as ik
from imgkmeans.segmentation.options import RegionOptions
from imgkmeans_cli.command import image_command, task_option
from imgkmeans_cli.commands import labels
from imgkmeans_cli.job import Job


@image_command(
    formats=labels.OUTPUT_FORMATS,
    labels=True,
    examples=[
        "regions photo.jpg --overlay",
        "regions photos/ --count 12 --format json --table regions.csv -o masks/",
    ],
)
@task_option(RegionOptions, "-k --count", "How many.")
@labels.features_option
@labels.overlay_option
@labels.paint_option
@labels.gray_option
def command(overlay: bool, paint: bool, gray: bool, **options: Any) -> Job:
    """Split images into connected, object-sized regions."""
    RegionOptions(**options)  # refuses bad ones before any file is read
    run = partial(labels.partition, ik.regions, "region", paint=paint, gray=gray, **options)
    return labels.label_job(run, "regions", paint, overlay)
