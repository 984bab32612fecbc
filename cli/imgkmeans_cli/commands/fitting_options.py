"""The options of the commands that fit a palette or classes."""

from collections.abc import Callable
from typing import Any, get_args

import click

from imgkmeans.core.registry import ALGORITHMS, INITS
from imgkmeans.errors import InputError
from imgkmeans.io.formats import MOST_COLORS
from imgkmeans.quantization.options import Effort, FitOptions, Space


class _Colors(click.ParamType):
    """Typed colours, or a palette file, whose name Tab completes."""

    name = "colors"

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> Any:
        return click.Path().shell_complete(ctx, param, incomplete)


COLORS = _Colors()

algorithm_option = click.option(
    "--algorithm",
    type=click.Choice(list(ALGORITHMS)),
    default="auto",
    metavar="NAME",
    help=f"The variant of k-means: {', '.join(ALGORITHMS)}.",
)
init_option = click.option(
    "--init",
    type=click.Choice(list(INITS)),
    default="auto",
    metavar="NAME",
    help=f"How it starts: {', '.join(INITS)}.",
)


def count_or_auto(text: str) -> int | str:
    """A number of colours, or "auto"."""
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= MOST_COLORS):
        raise ValueError(f"give a number from 1 to {MOST_COLORS}, or auto, not {text!r}.")
    return text if text == "auto" else int(text)


def read_colors(texts: tuple[str, ...], option: str) -> list[Any]:
    """The colours of an option that may be repeated, each time with colours or a palette file."""
    from imgkmeans.quantization.palette import listed_colors

    try:
        return [color for text in texts for color in listed_colors(text)]
    except InputError as error:
        raise click.BadParameter(str(error), param_hint=option) from error


def fitting_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that say how a palette is fitted."""
    options = [
        click.option(
            "--keep", type=COLORS, multiple=True, help="Colours that must be in the palette."
        ),
        click.option(
            "--space",
            type=click.Choice(get_args(Space)),
            default=FitOptions.space,
            help=f"Where colours are compared; {FitOptions.space} by default.",
        ),
        click.option(
            "--effort",
            type=click.Choice(get_args(Effort)),
            default=FitOptions.effort,
            help="How hard to search for the palette.",
        ),
        algorithm_option,
        init_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command
