"""imgkmeans superpixels"""

from functools import partial
from typing import Any

import imgkmeans as ik
from imgkmeans.segmentation.options import SuperpixelOptions
from imgkmeans_cli.command import image_command, task_option
from imgkmeans_cli.commands import labels
from imgkmeans_cli.job import Job

option = partial(task_option, SuperpixelOptions)


@image_command(
    formats=labels.OUTPUT_FORMATS,
    labels=True,
    examples=[
        "superpixels photo.jpg --count 1000 --overlay",
        "superpixels slides/ --compactness 5 --table areas.csv -o labels/",
        "superpixels stack.tif --count 5000 --spacing 2,0.5,0.5",
    ],
)
@option("-k --count", "How many.")
@option("--compactness", "Above 1 for regular shapes, below to follow colours more closely.")
@labels.spacing_option
@labels.overlay_option
@labels.paint_option
@labels.gray_option
def command(overlay: bool, paint: bool, gray: bool, **options: Any) -> Job:
    """Cut images into small connected areas."""
    SuperpixelOptions(**options)  # refuses bad ones before any file is read
    run = partial(labels.partition, ik.superpixels, "superpixel", paint=paint, gray=gray, **options)
    return labels.label_job(run, "superpixels", paint, overlay)
