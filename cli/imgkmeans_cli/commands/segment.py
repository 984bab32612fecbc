"""imgkmeans segment"""

from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.core.registry import ALGORITHMS
from imgkmeans.errors import OptionError
from imgkmeans.segmentation.options import SegmentOptions, Space
from imgkmeans_cli.command import FILE, Job, JobResult, SharedFit, counted, image_command
from imgkmeans_cli.commands.fitting_options import algorithm_option, count_or_auto, init_option
from imgkmeans_cli.commands.hints import with_hints
from imgkmeans_cli.commands.labels import (
    OUTPUT_FORMATS,
    bands_option,
    features_option,
    gray_option,
    label_job,
    label_result,
    overlay_option,
    paint_option,
    spacing_option,
)
from imgkmeans_cli.run.naming import has_many_inputs

_DEFAULT = click.core.ParameterSource.DEFAULT
_NOT_COMPARABLE = (
    "Each image was fitted alone, so class numbers are not comparable between images; "
    "--shared makes them so."
)


def strength_or_auto(text: str) -> float | str:
    """A number, or the word auto."""
    return text if text == "auto" else float(text)


@image_command(
    formats=OUTPUT_FORMATS,
    table=True,
    coco=True,
    chunked=True,
    examples=[
        "segment photo.jpg --classes 6 --spatial 0.3 --overlay",
        "segment scans/ --classes 4 --shared --table areas.csv -o labels/",
        "segment tiles/ --hints strokes/ --table areas.csv -o labels/",
        "segment new-scans/ --model labels/shared-model.json -o new-labels/",
        "segment scene.tif --classes 6 -o classes.geojson",
        "segment photo.jpg --classes 8 --min-size 200 --paint --tolerance 1 -o poster.svg",
        "segment landsat.tif --space raw --bands 2,3,4 --algorithm gmm --memberships",
    ],
)
@click.option(
    "-c",
    "--classes",
    type=count_or_auto,
    metavar="N|auto",
    help=f"How many; {SegmentOptions.classes} by default.",
)
@click.option(
    "--hints",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="Strokes or labels to learn the classes from: a file, or a folder matched by name.",
)
@features_option
@click.option(
    "--space",
    type=click.Choice(get_args(Space)),
    help="What to compare; by default perceived colour, one band's intensity, or raw bands.",
)
@click.option("--spatial", type=click.FloatRange(0), help="Weight of position; 1 equals colour.")
@click.option("--texture", type=click.FloatRange(0), help="Weight of local grain; try 1.")
@click.option(
    "--smooth",
    type=strength_or_auto,
    metavar="X|auto",
    help="How hard to clean up speckle; by default 1, but 0 for plain grey or bands.",
)
@click.option("--min-size", type=click.IntRange(0), help="Absorb components of fewer pixels.")
@bands_option
@spacing_option
@algorithm_option
@init_option
@click.option("--shared", is_flag=True, help="Fit one model to all the images, and save it.")
@click.option("--model", type=FILE, help="Apply a saved model instead of fitting.")
@overlay_option
@click.option("--memberships", is_flag=True, help="Also write a soft algorithm's shares as TIFF.")
@paint_option
@gray_option
def command(
    hints: Path | None,
    shared: bool,
    model: Path | None,
    overlay: bool,
    memberships: bool,
    gray: bool,
    paint: bool,
    **options: Any,
) -> Job:
    """Sort pixels into classes of similar ones."""
    context = click.get_current_context()
    origin, inputs = context.get_parameter_source, context.params["inputs"]
    options = {name: value for name, value in options.items() if origin(name) != _DEFAULT}
    checked, run = SegmentOptions(**options), partial(classify, gray=gray, paint=paint, **options)
    if model and shared:
        raise OptionError("--shared fits a model and --model applies one; give only one of them.")
    if model:
        fitted = ik.Segmenter.load(model)
        fitted.settings.refuse_changes(**options)
        checked, run = fitted.settings, partial(run, model=fitted)
        if checked.features == "own":
            raise OptionError(f"{model} needs features of its own kind; apply it from Python.")
    elif hints:
        checked.check_for_hints(options.get("classes"))
        shared = shared or has_many_inputs(inputs)
    if memberships and not checked.method.variant.soft:
        soft = " or ".join(name for name, variant in ALGORITHMS.items() if variant.soft)
        raise OptionError(f"--memberships needs a soft algorithm; add --algorithm {soft}.")
    sharing = SharedFit("model", partial(ik.fit_segmenter, **options), ik.Segmenter.load)
    job = label_job(run, "labels", paint, overlay)
    return job._replace(
        extras=(*job.extras, *["memberships.tif"] * memberships),
        shared=sharing if shared else None,
        note="" if shared or model else _NOT_COMPARABLE,
        for_images=partial(with_hints, hints) if hints else None,
    )


def classify(image: Any, gray: bool, paint: bool, **options: Any) -> JobResult:
    """Segment one image."""
    result = ik.segment(image, **options)
    facts: dict[str, Any] = {"centers": result.centers.tolist()}
    if result.thresholds is not None:
        facts["thresholds"] = result.thresholds.tolist()
    summary = counted(result.count, "class")
    if result._model and result._model.colors:
        facts["stroke_colors"] = colors = ["#" + bytes(rgb).hex() for rgb in result._model.colors]
        summary += f", painted {', '.join(colors)}"
    product = label_result(result, summary, gray, paint, **facts)
    return product._replace(extras={"memberships.tif": result.save_memberships})
