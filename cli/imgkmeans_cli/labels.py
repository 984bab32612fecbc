"""What the commands that make label maps share."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from imgkmeans_cli.command import JobResult

if TYPE_CHECKING:
    from imgkmeans.segmentation.result import Segmentation


class NumberList(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        parts = value.split(",") if isinstance(value, str) else value
        return tuple(self.each.convert(part, param, ctx) for part in parts)


overlay_option = click.option(
    "--overlay", is_flag=True, help="Also draw the boundaries on the image."
)
gray_option = click.option(
    "--gray", is_flag=True, help="Write PNG labels as plain grey values, for OpenCV."
)
spacing_option = click.option(
    "--spacing",
    type=NumberList(click.FloatRange(0, min_open=True)),
    metavar="[Z,]Y,X",
    help="A pixel's size along each axis.  [default: the file's]",
)


def label_result(result: "Segmentation", summary: str, gray: bool, **facts: Any) -> JobResult:
    """A label map as a job's result."""
    return JobResult(
        summary,
        {"count": result.count, **facts},
        save=partial(result.save, gray=gray),
        picture=result.overlay,
        table=result.table,
    )
