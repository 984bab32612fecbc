"""What the commands that make label maps share."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from imgkmeans.io.formats import LABEL_FORMATS, PAINTED_FORMATS
from imgkmeans_cli.command import Job, JobResult

if TYPE_CHECKING:
    from imgkmeans.segmentation.result import Segmentation

OUTPUT_FORMATS = tuple(dict.fromkeys(LABEL_FORMATS + PAINTED_FORMATS))
_NEED_PAINT = {
    format: "labels; add --paint, or save as PNG or TIFF"
    for format in PAINTED_FORMATS
    if format not in LABEL_FORMATS
}


class NumberList(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        parts = value.split(",") if isinstance(value, str) else value
        return tuple(self.each.convert(part, param, ctx) for part in parts)


features_option = click.option(
    "--features",
    type=click.Choice(["semantic"]),
    help="Go by what a pretrained network sees; needs imgkmeans[semantic].",
)
overlay_option = click.option("--overlay", is_flag=True, help="Also draw the result on the image.")
gray_option = click.option(
    "--gray", is_flag=True, help="Write labels as plain grey values, for OpenCV."
)
paint_option = click.option(
    "--paint", is_flag=True, help="Write the picture in mean colours, not the labels."
)
bands_option = click.option(
    "--bands", type=NumberList(click.IntRange(0)), metavar="N,N,...", help="Use these, from 0."
)
spacing_option = click.option(
    "--spacing",
    type=NumberList(click.FloatRange(0, min_open=True)),
    metavar="[Z,]Y,X",
    help="A pixel's size along each axis.  [default: the file's]",
)


def label_job(run: Callable[..., JobResult], name: str, paint: bool, overlay: bool) -> Job:
    """The job that writes labels under this name, or else their painted picture."""
    extras, unsuitable = ("overlay.png",) * overlay, None if paint else _NEED_PAINT
    return Job(run, "painted" if paint else name, extras, "tiff", unsuitable)


def label_result(
    result: "Segmentation",
    summary: str,
    gray: bool,
    paint: bool,
    category: str | None = None,
    **facts: Any,
) -> JobResult:
    """A label map as a job's result. Its labels are classes, or things of one `category`."""
    return JobResult(
        summary,
        {"count": result.count, **facts},
        save=partial(result.save, gray=gray, paint=paint),
        picture=result.overlay,
        table=result.table,
        annotations=partial(result.annotations, category=category),
        thumbnail=result._painted if paint else partial(result.overlay, fill=True),
    )
