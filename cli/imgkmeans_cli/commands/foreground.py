"""imgkmeans foreground"""

from functools import cache, partial
from importlib.util import find_spec
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.errors import OptionError, Size, check_size
from imgkmeans.io.formats import MASK_FORMATS
from imgkmeans.masks.options import Features, ForegroundOptions, Polarity, Scene
from imgkmeans_cli.command import FILE, Job, JobResult, counted, image_command
from imgkmeans_cli.commands.labels import (
    NumberList,
    bands_option,
    gray_option,
    overlay_option,
    spacing_option,
)
from imgkmeans_cli.options import pixel_size

_FINDING = ForegroundOptions.__annotations__
_NEED_FILL = dict.fromkeys(("jpeg", "bmp"), "transparency; add --fill white, or save as PNG")


@image_command(
    formats=(*MASK_FORMATS, "jpeg"),
    table=True,
    coco=True,
    examples=[
        "foreground shoe.jpg --cutout",
        "foreground products/ --fill white --size 1600x1600 --padding 80 --shadow -o shop/",
        "foreground cars/ --features semantic --cutout -o out/",
        "foreground dog.jpg --box 120,40,620,580 --overlay",
        "foreground letter.tif --scene document --invert",
        "foreground plate/ --scene cells --bands 0 --labels --table cells.csv -o masks/",
    ],
)
@click.option(
    "--scene",
    type=click.Choice(get_args(Scene)),
    default=ForegroundOptions.scene,
    help="What to look for; an object by default.",
)
@click.option(
    "--features",
    type=click.Choice(get_args(Features)),
    help="Find an object with a pretrained network; needs imgkmeans[semantic].",
)
@click.option(
    "--box", type=NumberList(click.FLOAT), metavar="LEFT,TOP,RIGHT,BOTTOM", help="Where it lies."
)
@click.option(
    "--hints", type=FILE, help="An image or trimap: 1 foreground, 2 background, 0 unknown."
)
@click.option(
    "--polarity",
    type=click.Choice(get_args(Polarity)),
    default=ForegroundOptions.polarity,
    help="Whether ink or cells are darker or lighter than their ground.",
)
@bands_option
@click.option(
    "--sensitivity",
    type=click.FloatRange(0, 1),
    default=ForegroundOptions.sensitivity,
    help="More finds fainter ink or cells.",
)
@click.option(
    "--min-size",
    type=click.IntRange(0),
    default=ForegroundOptions.min_size,
    help="Leave out objects of fewer pixels.",
)
@click.option("--clear-border", is_flag=True, help="Leave out objects that touch the border.")
@spacing_option
@click.option("--largest", is_flag=True, help="Keep only the largest connected part.")
@click.option("--invert", is_flag=True, help="Swap foreground and background.")
@click.option("--labels", is_flag=True, help="Write the objects' numbers, not the mask.")
@gray_option
@click.option("--cutout", is_flag=True, help="Write the subject on transparency, not the mask.")
@click.option("--fill", metavar="COLOR", help="Write the subject on this colour, not the mask.")
@click.option("--crop", is_flag=True, help="Cut the output to the foreground.")
@click.option(
    "--size",
    type=pixel_size,
    metavar="SIDE|WxH",
    help="Shrink the output to this longer side, or centre the subject on exactly this size.",
)
@click.option("--padding", type=click.IntRange(0), help="Its margin, for --crop or an exact size.")
@click.option("--shadow", is_flag=True, help="Keep its shadow on a plain backdrop in the cut-out.")
@overlay_option
def command(cutout: bool, crop: bool, padding: int | None, overlay: bool, **options: Any) -> Job:
    """Separate subjects, ink or cells from their background."""
    ForegroundOptions(**{name: options[name] for name in options.keys() & _FINDING})
    size = None if options["size"] is None else check_size(options["size"])
    if isinstance(size, tuple):
        from imgkmeans.imaging.framing import check_margin

        check_margin(size, padding or 0)
        crop = True
    if padding is not None and not crop:
        raise OptionError("--padding is the margin of --crop, or of a --size such as 800x800.")
    cutout |= options["shadow"]
    if options["labels"] and (
        cutout or crop or size or options["invert"] or options["fill"] is not None
    ):
        raise OptionError(
            "--labels numbers the objects of the whole image; leave out --cutout, --fill, --crop, "
            "--size, --shadow and --invert."
        )
    if options["gray"] and not options["labels"]:
        raise OptionError("--gray is a form of --labels; give both.")
    unsuitable = _NEED_FILL if cutout and options["fill"] is None else {}
    if options["fill"] is not None:
        from imgkmeans.masks.result import opaque_color

        options["fill"], cutout = opaque_color(options["fill"]), True
    run = partial(separate, cutout=cutout, crop=(padding or 0) if crop else None, **options)
    extras = ("overlay.png",) * overlay
    name = "cutout" if cutout else "labels" if options["labels"] else "mask"
    return Job(run, name, extras, keeps=None if cutout else "tiff", unsuitable=unsuitable)


def separate(
    image: Any,
    largest: bool,
    invert: bool,
    labels: bool,
    gray: bool,
    cutout: bool,
    fill: Any,
    crop: int | None,
    size: Size | None,
    shadow: bool,
    **options: Any,
) -> JobResult:
    """Find one image's foreground."""
    found = ik.foreground(image, **options)
    found = found.largest() if largest else found
    shown = found.inverted() if invert else found
    share = float(shown.mask.mean())
    summary, facts = f"{share:.1%} foreground", {"share": share, "box": shown.bounds()}
    if options["scene"] == "cells" or labels:
        facts["count"] = count = found.objects.count
        summary = counted(count, "cell" if options["scene"] == "cells" else "object")

    picture = cache(partial(shown.cutout, fill, crop=crop, size=size, shadow=shadow))

    def save(file: Any, format: str, tolerance: float = 0) -> None:
        if labels:
            found.objects.save(file, format, gray=gray, tolerance=tolerance)
        elif cutout:
            picture().save(file, format)
        else:
            shown.save(file, format, crop=crop, size=size, tolerance=tolerance)

    return JobResult(
        summary,
        facts,
        save,
        found.overlay,
        table=found.table,
        annotations=lambda tolerance: found.objects.annotations(tolerance),
        thumbnail=picture if cutout else partial(shown.overlay, fill=True),
        doubt=found.doubt,
        advice=_advice(options, found._source.kind == "rgb") if found.doubt else "",
    )


def _advice(options: dict[str, Any], is_color: bool) -> str:
    """What may mend a doubtful mask."""
    if options["scene"] != "object":
        return ""
    if not is_color:
        return "for a micrograph or a page, try --scene cells or --scene document"
    if options["features"]:
        return "try --box or --hints"
    from imgkmeans.features.networks import INSTALL

    return "try --features semantic" + ("" if find_spec("onnxruntime") else f" after {INSTALL}")
