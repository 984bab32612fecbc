"""What the commands that make label maps share."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING, Any

import click

from imgkmeans.io.formats import LABEL_FORMATS, PAINTED_FORMATS
from imgkmeans.segmentation.options import SegmentSettings
from imgkmeans_cli.command import flag, task_option
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import Job, JobResult, encode, saving

if TYPE_CHECKING:
    from imgkmeans.segmentation.result import Segmentation

OUTPUT_FORMATS = tuple(dict.fromkeys(LABEL_FORMATS + PAINTED_FORMATS))
_NEED_PAINT = dict.fromkeys(
    set(PAINTED_FORMATS) - set(LABEL_FORMATS), "labels; add --paint, or save as PNG or TIFF"
)

_option = partial(task_option, SegmentSettings)
features_option = _option(
    "--features",
    "Go by what a pretrained network sees; needs imgkmeans[semantic].",
    type=click.Choice(["semantic"]),
)
bands_option = _option("--bands", "Use these, counted from 0.", metavar="N,N,...")
spacing_option = _option("--spacing", "A pixel's size; the file's by default.", metavar="[Z,]Y,X")
overlay_option = flag("--overlay", "Also draw the result on the image.")
gray_option = flag("--gray", "Write labels as plain grey values, for OpenCV.")
paint_option = flag("--paint", "Write the picture in mean colours, not the labels.")


def name_list(text: str) -> str | list[str]:
    """Names with commas between them, or the word "folders"."""
    return text if text == "folders" else [name.strip() for name in text.split(",")]


def label_job(run: Callable[..., JobResult], name: str, paint: bool, overlay: bool) -> Job:
    """The job that writes labels under this name, or else their painted picture."""
    extras, unsuitable = ("overlay.png",) * overlay, {} if paint else _NEED_PAINT
    return Job(run, "painted" if paint else name, extras, "tiff", unsuitable)


def label_result(
    result: "Segmentation", summary: str, gray: bool, paint: bool, **facts: Any
) -> JobResult:
    """A label map as a job's result."""
    save = partial(result.save, gray=gray, paint=paint)
    return JobResult(
        summary,
        {"count": result.count, **facts},
        save,
        thumbnail=lambda: BytesIO(encode(save, "tiff")) if paint else result.overlay(fill=True),
        extras={
            "overlay.png": saving(result.overlay),
            "preview.png": saving(result.preview),
            "memberships.tif": result.save_memberships,
        },
        table=result.table,
        annotations=result.annotations,
    )


def partition(
    task: Callable, noun: str, image: Any, gray: bool, paint: bool, **options: Any
) -> JobResult:
    """Cut one image into superpixels or regions. All are annotated, however small."""
    result = task(image, **options)
    annotations = partial(result.annotations, category=noun, min_size=0)
    found = label_result(result, counted(result.count, noun), gray, paint)
    return found._replace(annotations=annotations)
