"""imgkmeans foreground"""

from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.errors import OptionError, Size, check_size
from imgkmeans.io.formats import MASK_FORMATS
from imgkmeans.masks.options import ForegroundOptions
from imgkmeans_cli.command import flag, image_command, task_option
from imgkmeans_cli.commands import labels
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import Job, JobResult, saving
from imgkmeans_cli.options import FILE, pixel_size

option = partial(task_option, ForegroundOptions)

_SPECK = 0.02  # of the largest object's area: a smaller piece is not annotated as an object
_NEED_FILL = dict.fromkeys(("jpeg", "bmp"), "transparency; add --fill white, or save as PNG")


@image_command(
    formats=(*MASK_FORMATS, "jpeg"),
    labels=True,
    examples=[
        "foreground shoe.jpg --cutout",
        "foreground products/ --fill white --size 1600x1600 --padding 80 --shadow -o shop/",
        "foreground cars/ --features semantic --cutout -o out/",
        "foreground dog.jpg --box 120,40,620,580 --overlay",
        "foreground letter.tif --scene document --invert",
        "foreground plate/ --scene cells --bands 0 --labels --table cells.csv -o masks/",
        "foreground slide.tif --scene cells --grow 5 --properties intensity_max --table cells.csv",
        "foreground sorted/ --names folders --coco objects.json -o masks/",
    ],
)
@option("--scene", "What to look for.")
@labels.features_option
@option("--box", "Where it lies.", metavar="LEFT,TOP,RIGHT,BOTTOM")
@option(
    "--hints",
    "Strokes, green or white on the foreground and red or black on the background; or numbers: "
    "1 foreground, 2 background, 0 unknown.",
    type=FILE,
)
@option("--polarity", "Whether ink or cells are darker or lighter than their ground.")
@labels.bands_option
@option("--sensitivity", "From 0 to 1; more finds fainter ink or cells.")
@option("--diameter", "A cell's usual width in pixels; by default it is found.")
@option("--grow", "Extend each nucleus by so many pixels, up to its neighbours.")
@option("--min-size", "Leave out objects of fewer pixels.")
@option("--clear-border", "Leave out objects that touch the border.")
@labels.spacing_option
@option(
    "--names",
    "What the objects are called; folders names them after each image's folder.",
    type=labels.name_list,
    metavar="NAME|folders",
)
@flag("--largest", "Keep only the largest connected part.")
@flag("--invert", "Swap foreground and background.")
@flag("--labels", "Write the objects' numbers, not the mask.")
@labels.gray_option
@flag("--cutout", "Write the subject on transparency, not the mask.")
@click.option("--fill", metavar="COLOR", help="Write the subject on this colour, not the mask.")
@flag("--crop", "Cut the output to the foreground.")
@click.option(
    "--size",
    type=pixel_size,
    metavar="SIDE|WxH",
    help="Shrink the output to this longer side, or centre the subject on exactly this size.",
)
@click.option("--padding", type=click.IntRange(0), help="Its margin, for --crop or an exact size.")
@flag("--shadow", "Keep its shadow on a plain backdrop in the cut-out.")
@labels.overlay_option
def command(cutout: bool, crop: bool, padding: int | None, overlay: bool, **options: Any) -> Job:
    """Separate subjects, ink or cells from their background."""
    ForegroundOptions(
        **{name: options[name] for name in options if hasattr(ForegroundOptions, name)}
    )
    if isinstance(options["names"], list) and len(options["names"]) > 1:
        raise OptionError("The objects are of one class; give --names one name, or folders.")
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

    def annotations(tolerance: float) -> dict[str, list]:
        part = found.objects.annotations(tolerance)
        if options["scene"] == "object" and not options["min_size"]:
            least = _SPECK * max((each["area"] for each in part["annotations"]), default=0)
            part["annotations"] = [each for each in part["annotations"] if each["area"] >= least]
        return part

    return JobResult(
        summary,
        facts,
        save,
        thumbnail=picture if cutout else partial(shown.overlay, fill=True),
        extras={"overlay.png": saving(found.overlay)},
        table=found.table,
        annotations=annotations,
        doubt=found.doubt,
        advice=_advice(options, is_color="color" in found.table()) if found.doubt else "",
    )


def _advice(options: dict[str, Any], is_color: bool) -> str:
    """What to try if a mask is doubtful."""
    if options["scene"] != "object":
        return ""
    if not is_color:
        return "for a micrograph or a page, try --scene cells or --scene document"
    if options["features"]:
        return "try --box or --hints"
    from imgkmeans.features.networks import INSTALL

    return "try --features semantic" + ("" if find_spec("onnxruntime") else f" after {INSTALL}")
