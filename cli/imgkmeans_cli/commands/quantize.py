"""imgkmeans quantize"""

import re
from functools import partial
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.errors import OptionError
from imgkmeans.io.formats import INDEXED_FORMATS
from imgkmeans.quantization.options import Dither, QuantizeOptions
from imgkmeans_cli.command import flag, image_command, task_option
from imgkmeans_cli.commands import fitting_options
from imgkmeans_cli.commands.fitting_options import read_colors
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import Job, JobResult, SharedFit, saving
from imgkmeans_cli.options import ANY_PATH, FILE, CommaList, pixel_size

option = partial(task_option, QuantizeOptions)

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
        "quantize frames/ --durations 40 --size 480 --quality 70 -o clip.gif",
        "quantize photo.jpg --max-bytes 40k -o small.png",
        "quantize photo.jpg --palette 'black white' --dither-method atkinson",
    ],
)
@option(
    "-Q --quality",
    "Make the smallest file that looks this good: 70 is high, 80 very high, 90 visually "
    "lossless. With a range such as 65-80, accept less where 80 is out of reach. "
    f"{_IN_PLACE_QUALITY} for --in-place with no count, palette or budget.",
    type=score,
    metavar="[LEAST-]SCORE",
)
@option(
    "--size",
    "First shrink to this longer side, or crop the middle to exactly this size.",
    type=pixel_size,
    metavar="SIDE|WxH",
)
@option("-c -k --colors", "How many; 256 by default.")
@option("--dither", "Trade banding for fine noise.")
@click.option(
    "--dither-method",
    type=click.Choice(get_args(Dither)),
    help="Dither by this method; --dither alone is adaptive.",
)
@option("--dither-strength", "Dither only so much, from 0 to 1.", default=None)
@option("--linear-light", "Dither by the light that inks give, as on e-paper.")
@option("--palette", "Map to these instead of fitting any.", type=ANY_PATH, metavar="FILE|COLORS")
@flag("--shared", "Fit one palette to all the images.")
@option("--max-error", "Use the fewest colours with at most this mean CIEDE2000; try 2 or 3.")
@option("--max-bytes", "Make the best file that fits.", type=byte_count, metavar="SIZE")
@option("--weights", "An image that is brighter where colour matters more.", type=FILE)
@option("--matte", "Lay soft edges on this colour, as a GIF needs.", type=str, metavar="COLOR")
@option(
    "--durations",
    "Show each frame for so long. With one output, several inputs are its frames.",
    type=CommaList(float),
    metavar="MS[,MS...]",
)
@fitting_options.keep_option
@fitting_options.space_option
@fitting_options.effort_option
@fitting_options.algorithm_option
@fitting_options.init_option
@option("--keep-profile", "Stay in the file's own gamut, and embed its profile.")
@option("--depth", "Bits per channel; the input's by default.")
@flag("--preview", "Also write a sheet of before, after, error and palette.")
def command(dither_method: str | None, shared: bool, preview: bool, **options: Any) -> Job:
    """Make images smaller, or reduce them to a palette."""
    from imgkmeans.quantization.pipeline import Pipeline
    from imgkmeans_cli.run.naming import has_many_inputs, names_one_file

    has_choice = shared or any(options[name] is not None for name in _CHOOSE_COLORS)
    run = click.get_current_context().params
    is_one_output = has_many_inputs(run["inputs"]) and names_one_file(run["output"])
    has_frames = options["durations"] is not None and is_one_output
    if (run["in_place"] or run["skip_if_larger"]) and (has_frames or options["size"] is not None):
        raise OptionError(
            "--in-place and --skip-if-larger may keep an original, and so take no --size or "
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
    checked = QuantizeOptions(**options)
    Pipeline.of(checked)  # refuses bad colours before any image is read
    name = f"{options['colors']}colors" if isinstance(options["colors"], int) else "quantized"
    options["tolerance"] = run["tolerance"]
    extras = ("preview.png",) * preview
    job = Job(partial(quantize_image, **options), name, extras, keeps="animation", request=checked)
    if has_frames:  # they share a palette in any case
        return job._replace(together=True, has_frames=True)
    if not shared:
        return job
    for clash in "palette", "max_error", "weights", "keep_profile":
        if options[clash] not in (None, False):
            raise OptionError(f"--shared does not go with --{clash.replace('_', '-')}.")
    mapping: dict[str, Any] = options | {"colors": None, "keep": ()}
    sharing = SharedFit("palette", partial(ik.fit_palette, **fitting), ik.Palette.load)
    return job._replace(run=partial(quantize_image, **mapping), shared=sharing, needs_color=True)


def quantize_image(image: Any, tolerance: float | None, **options: Any) -> JobResult:
    """Quantize one image."""
    from imgkmeans_cli.commands.nine_patch import is_nine_patch, quantize_nine_patch

    if is_nine_patch(image):
        result, doubt = quantize_nine_patch(image, **options)
    else:
        result, doubt = ik.quantize(image, **options), None
    palette = result.traced_palette(tolerance) if options["format"] == "svg" else result.palette
    colors = palette.hex

    def middle_frame() -> Any:
        frames = result.indices.reshape(-1, *result.indices.shape[-2:])
        return result.palette.colors.take(frames[len(frames) // 2], axis=0)

    return JobResult(
        counted(len(colors), "colour"),
        {"colors": len(colors), "palette": colors},
        save=result.save,
        thumbnail=middle_frame,
        extras={"preview.png": saving(result.preview)},
        colors=colors,
        doubt=doubt or result.doubt,
    )
