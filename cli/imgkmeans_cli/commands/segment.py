"""imgkmeans segment"""

from functools import partial
from pathlib import Path
from typing import Any

import click

import imgkmeans as ik
from imgkmeans.core.registry import ALGORITHMS
from imgkmeans.errors import OptionError
from imgkmeans.segmentation.options import SegmentOptions, SegmentSettings
from imgkmeans_cli.command import flag, image_command, task_option
from imgkmeans_cli.commands import labels
from imgkmeans_cli.commands.fitting_options import algorithm_option, init_option
from imgkmeans_cli.commands.hints import with_hints
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import Job, JobResult, SharedFit
from imgkmeans_cli.options import FILE
from imgkmeans_cli.run.naming import has_many_inputs

option = partial(task_option, SegmentSettings)

_DEFAULT = click.core.ParameterSource.DEFAULT
_NOT_COMPARABLE = (
    "Each image was fitted alone, so class numbers are not comparable between images; "
    "--shared makes them so."
)


@image_command(
    formats=labels.OUTPUT_FORMATS,
    labels=True,
    chunked=True,
    examples=[
        "segment photo.jpg --classes 6 --spatial 0.3 --overlay",
        "segment scans/ --classes 4 --shared --table areas.csv -o labels/",
        "segment tiles/ --hints strokes/ --table areas.csv -o labels/",
        "segment new-scans/ --model labels/shared-model.json -o new-labels/",
        "segment scene.tif --classes 2 --names water,land -o classes.geojson",
        "segment photo.jpg --classes 8 --min-size 200 --paint --tolerance 1 -o poster.svg",
        "segment landsat.tif --space raw --bands 2,3,4 --algorithm gmm --memberships",
    ],
)
@option("-c -k --classes", "How many.")
@click.option(
    "--names", type=labels.name_list, metavar="A,B,...", help="The classes' names, dark to light."
)
@click.option(
    "--hints",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="Strokes or labels to learn the classes from: a file, or a folder matched by name.",
)
@labels.features_option
@option("--space", "What to compare; auto is perceived colour, one band's intensity, or raw bands.")
@option("--spatial", "Weight of position; 1 equals colour.")
@option("--texture", "Weight of local grain; try 1.")
@option("--smooth", "How hard to clean up speckle; auto is 1, but 0 for plain grey or bands.")
@option("--min-size", "Absorb components of fewer pixels.")
@labels.bands_option
@labels.spacing_option
@algorithm_option
@init_option
@flag("--shared", "Fit one model to all the images, and save it.")
@click.option("--model", type=FILE, help="Apply a saved model instead of fitting.")
@labels.overlay_option
@flag("--preview", "Also write a sheet of the image, its classes and their shares.")
@flag("--memberships", "Also write a soft algorithm's shares as TIFF.")
@labels.paint_option
@labels.gray_option
def command(
    names: str | list[str] | None,
    hints: Path | None,
    shared: bool,
    model: Path | None,
    overlay: bool,
    preview: bool,
    memberships: bool,
    gray: bool,
    paint: bool,
    **options: Any,
) -> Job:
    """Sort pixels into classes of similar ones."""
    context = click.get_current_context()
    origin, inputs = context.get_parameter_source, context.params["inputs"]
    options = {name: value for name, value in options.items() if origin(name) != _DEFAULT}
    if model and shared:
        raise OptionError("--shared fits a model and --model applies one; give only one of them.")
    checked = SegmentOptions(**options, model=model, hints=hints)
    settings = checked.settings
    if hints and not model and has_many_inputs(inputs):
        shared = True
    if settings.features == "own":
        raise OptionError(f"{model} needs features of its own kind; apply it from Python.")
    if names == "folders":
        raise OptionError("--names folders is for foreground; give a name for each class.")
    if names and not (hints or model) and settings.classes not in ("auto", len(names)):
        raise OptionError(f"Give --classes {len(names)}, or {settings.classes} names.")
    if memberships and not settings.method.variant.soft:
        soft = " or ".join(name for name, variant in ALGORITHMS.items() if variant.soft)
        raise OptionError(f"--memberships needs a soft algorithm; add --algorithm {soft}.")
    sharing = SharedFit("model", partial(ik.fit_segmenter, **options), ik.Segmenter.load)
    run = partial(classify, model=checked.model, names=names, gray=gray, paint=paint, **options)
    job = labels.label_job(run, "labels", paint, overlay)
    return job._replace(
        extras=(*job.extras, *["preview.png"] * preview, *["memberships.tif"] * memberships),
        shared=sharing if shared else None,
        note="" if shared or model else _NOT_COMPARABLE,
        for_images=partial(with_hints, hints) if hints else None,
    )


def classify(image: Any, gray: bool, paint: bool, **options: Any) -> JobResult:
    """Segment one image."""
    result = ik.segment(image, **options)
    model, summary = result.model, counted(result.count, "class")
    assert model
    facts = {name: getattr(result, name) for name in ("names", "centers", "thresholds")}
    facts |= {"iterations": model.iterations, "inertia": model.inertia}
    if model.colors:
        facts["stroke_colors"] = colors = ["#" + bytes(rgb).hex() for rgb in model.colors]
        summary += f", painted {', '.join(colors)}"
    known = {name: value for name, value in facts.items() if value is not None}
    return labels.label_result(result, summary, gray, paint, **known)
