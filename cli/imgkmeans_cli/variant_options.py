"""The options that choose a variant of k-means."""

import click

from imgkmeans.core.registry import ALGORITHMS, INITS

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
