"""The options of the commands that fit a palette or classes."""

from functools import partial
from typing import Any

import click

from imgkmeans.core.registry import ALGORITHMS, INITS
from imgkmeans.errors import InputError
from imgkmeans.quantization.options import FitOptions
from imgkmeans_cli.command import task_option
from imgkmeans_cli.options import ANY_PATH

# Typed colours or a palette file. As a path, the file's name is completed on Tab.
COLORS = {"type": ANY_PATH, "multiple": True, "metavar": "COLORS"}

_option = partial(task_option, FitOptions)
keep_option = _option("--keep", "Colours that must be in the palette.", **COLORS)
space_option = _option("--space", "Where colours are compared.")
effort_option = _option("--effort", "How hard to search for the palette.")
algorithm_option = _option(
    "--algorithm", f"The variant of k-means: {', '.join(ALGORITHMS)}.", metavar="NAME"
)
init_option = _option("--init", f"How it starts: {', '.join(INITS)}.", metavar="NAME")


def read_colors(texts: tuple[str, ...], option: str) -> list[Any]:
    """The colours of an option that may be repeated, each time with colours or a palette file."""
    from imgkmeans.quantization.palette import listed_colors

    try:
        return [color for text in texts for color in listed_colors(text)]
    except InputError as error:
        raise click.BadParameter(str(error), param_hint=option) from error
