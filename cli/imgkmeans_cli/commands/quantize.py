"""imgkmeans quantize"""

import re
from functools import partial
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.errors import OptionError
from imgkmeans.io.formats import INDEXED_FORMATS
from imgkmeans.quantization.options import Depth, Dither, QuantizeOptions
from imgkmeans_cli.command import (
    FILE,
    ColorRequest,
    Job,
    JobResult,
    SharedFit,
    counted,
    image_command,
)
from imgkmeans_cli.commands.fitting_options import (
    COLORS,
    count_or_auto,
    fitting_options,
    read_colors,
)
from imgkmeans_cli.options import pixel_size

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "ki": 2**10, "mi": 2**20}
_FITTING = "colors", "keep", "space", "effort", "algorithm", "init", "depth", "matte"

_IN_PLACE_QUALITY = 80
_CHOOSE_COLORS = "quality", "colors", "palette", "max_error", "max_bytes"


def byte_count(text: str) -> int:
    """A size such as 40000, 40k, 1.5MB or 64KiB."""
    match = re.fullmatch(r"(\d+\.?\d*) *([km]i?|)b?", text.lower())
    if not match or (count := int(float(match[1]) * _UNITS[match[2]])) < 1:
        raise ValueError(f"give a size such as 40000, 40k or 1.5M, not {text!r}.")
    return count


def milliseconds(text: str) -> list[float]:
    """Durations such as 100, or 100,100,500."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"give milliseconds such as 100 or 80,80,500, not {text!r}.") from None


def score(text: str) -> float | tuple[float, float]:
    """A score such as 80, or a range such as 65-80."""
    if not (match := re.fullmatch(r"(\d+\.?\d*)(?:-(\d+\.?\d*))?", text)):
        raise ValueError(f"give a score such as 80, or a range such as 65-80, not {text!r}.")
    return (float(match[1]), float(match[2])) if match[2] else float(match[1])


@image_command(
    formats=(*INDEXED_FORMATS, "svg"),
    shrinks=True,
    chunked=True,
    examples=[
        "quantize photo.png --quality 80",
        "quantize assets/ --quality 80 --in-place",
        "quantize photo.png --colors 16",
        "quantize logo.png -o logo.svg",
        "quantize frames/ --durations 40 --size 480 --quality 70 -o film.gif",
        "quantize photo.jpg --max-bytes 40k -o small.png",
        "quantize photo.jpg --palette 'black white' --dither-method atkinson",
    ],
)
@click.option(
    "-Q",
    "--quality",
    type=score,
    metavar="[LEAST-]SCORE",
    help="Make the smallest file that looks this good: 70 is high, 80 very high, 90 visually "
    "lossless. With a range such as 65-80, accept less where 80 is out of reach. "
    f"{_IN_PLACE_QUALITY} for --in-place with no count, palette or budget.",
)
@click.option(
    "--size",
    type=pixel_size,
    metavar="SIDE|WxH",
    help="First shrink to this longer side, or crop the middle to exactly this size.",
)
@click.option(
    "-c", "--colors", type=count_or_auto, metavar="N|auto", help="How many; 256 by default."
)
@click.option("--dither", is_flag=True, help="Trade banding for fine noise.")
@click.option(
    "--dither-method",
    type=click.Choice(get_args(Dither)),
    help="Dither by this method; --dither alone is adaptive.",
)
@click.option("--dither-strength", type=click.FloatRange(0, 1), help="Dither only so much.")
@click.option(
    "--linear-light", is_flag=True, help="Dither by the light that inks give, as on e-paper."
)
@click.option(
    "--palette",
    type=COLORS,
    metavar="FILE|COLORS",
    help="Map to these colours instead of fitting any.",
)
@click.option("--shared", is_flag=True, help="Fit one palette to all the images.")
@click.option(
    "--max-error",
    type=click.FloatRange(0),
    help="Use the fewest colours with at most this mean CIEDE2000; try 2 or 3.",
)
@click.option("--max-bytes", type=byte_count, metavar="SIZE", help="Make the best file that fits.")
@click.option("--weights", type=FILE, help="An image that is brighter where colour matters more.")
@click.option("--matte", metavar="COLOR", help="Lay soft edges on this colour, as a GIF needs.")
@click.option(
    "--durations",
    type=milliseconds,
    metavar="MS[,MS...]",
    help="Show each frame for so long. With one output, several inputs are its frames.",
)
@fitting_options
@click.option(
    "--keep-profile", is_flag=True, help="Stay in the file's own gamut, and embed its profile."
)
@click.option(
    "--depth", type=click.Choice(get_args(Depth)), help="Bits per channel; the input's by default."
)
@click.option(
    "--preview", is_flag=True, help="Also write a sheet of before, after, error and palette."
)
def command(dither_method: str | None, shared: bool, preview: bool, **options: Any) -> Job:
    """Make images smaller, or reduce them to a palette."""
    from imgkmeans.quantization.pipeline import Pipeline
    from imgkmeans.quantization.prepared import Preparation
    from imgkmeans_cli.run.naming import has_many_inputs, names_one_file

    has_choice = shared or any(options[name] is not None for name in _CHOOSE_COLORS)
    run = click.get_current_context().params
    is_one_output = has_many_inputs(run["inputs"]) and names_one_file(run["output"])
    has_frames = options["durations"] is not None and is_one_output
    if (run["in_place"] or run["skip_if_larger"]) and (has_frames or options["size"] is not None):
        raise OptionError(
            "--in-place and --skip-if-larger let an original stand, and so take no --size or "
            "frames; write with -o alone."
        )
    if run["in_place"] and not has_choice:
        options["quality"] = _IN_PLACE_QUALITY
    strength = options.pop("dither_strength")
    options["dither"] = (
        dither_method or options["dither"] or options["linear_light"] or strength is not None
    )
    options["dither_strength"] = QuantizeOptions.dither_strength if strength is None else strength
    options["keep"] = read_colors(options["keep"], "--keep")
    if options["palette"] is not None:
        options["palette"] = ik.Palette(read_colors((options["palette"],), "--palette"))
    fitting = {name: options[name] for name in _FITTING}
    # Bad options are refused before any file is read.
    checked = QuantizeOptions(**options)
    Preparation.of(checked, Pipeline.of(checked).palette)
    name = f"{options['colors']}colors" if isinstance(options["colors"], int) else "quantized"
    options["tolerance"] = run["tolerance"]
    job = Job(partial(reduce, **options), name, ("preview.png",) * preview, keeps="animation")
    job = job._replace(reduction=_reduction(options, shared), takes_format=True)
    if has_frames:
        return job._replace(together=True, has_frames=True)  # which share a palette in any case
    if not shared:
        return job
    for clash in "palette", "max_error", "weights", "keep_profile":
        if options[clash] not in (None, False):
            raise OptionError(f"--shared does not go with --{clash.replace('_', '-')}.")
    mapping = options | {"colors": None, "keep": ()}
    sharing = SharedFit("palette", partial(ik.fit_palette, **fitting), ik.Palette.load)
    return job._replace(run=partial(reduce, **mapping), shared=sharing, needs_color=True)


def _reduction(options: dict[str, Any], shared: bool) -> ColorRequest:
    has_palette = options["palette"] is not None
    names_colors = has_palette or shared or len(options["keep"]) > 0
    return ColorRequest(
        colors=options["colors"] if isinstance(options["colors"], int) else None,
        depth=options["depth"],
        max_bytes=options["max_bytes"],
        has_palette=has_palette,
        has_quality=options["quality"] is not None,
        has_weights=options["weights"] is not None,
        names_colors=names_colors,
        names_srgb=names_colors and not options["keep_profile"],
    )


def reduce(image: Any, **options: Any) -> JobResult:
    """Quantize one image."""
    from imgkmeans.io.palettes.notation import to_hex
    from imgkmeans_cli.commands.nine_patch import is_nine_patch, quantize_nine_patch

    tolerance = options.pop("tolerance")
    if is_nine_patch(image):
        result, doubt = quantize_nine_patch(image, **options)
    else:
        result, doubt = ik.quantize(image, **options), None
    entries = result._entries  # its palette would also count every pixel
    colors = to_hex(
        result._shapes(tolerance)[0].shown() if options.get("format") == "svg" else entries
    )
    return JobResult(
        counted(len(colors), "colour"),
        {"colors": len(colors), "palette": colors},
        save=result.save,
        picture=result._picture,
        extras={"preview.png": lambda file, format: result.preview().save(file, format)},
        colors=colors,
        doubt=doubt or result.doubt,
    )
