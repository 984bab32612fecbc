"""imgkmeans choose-k"""

from functools import partial
from typing import Any, get_args

import click

import imgkmeans as ik
from imgkmeans.core.registry import CriterionName
from imgkmeans.errors import OptionError
from imgkmeans.segmentation.options import MOST_CANDIDATE, SegmentSettings
from imgkmeans_cli.command import flag, image_command, task_option
from imgkmeans_cli.job import Job, JobResult, saving

option = partial(click.option, show_default=True)
COUNT = click.IntRange(1, MOST_CANDIDATE)


@image_command(
    formats=("png", "webp", "tiff", "bmp"),
    table=True,
    examples=[
        "choose-k photo.jpg",
        "choose-k logo.png --min 2 --max 10 --method elbow --plot",
        "choose-k scan.tif -o scores.png",
    ],
)
@option("--min", "least", type=COUNT, default=1, help="The fewest to try.")
@option("--max", "most", type=COUNT, default=16, help="The most to try.")
@option(
    "--method", type=click.Choice(get_args(CriterionName)), default="silhouette", help="The score."
)
@task_option(SegmentSettings, "--space", "What to compare, as for segment.")
@flag("--plot", "Draw the scores, as photo-scores.png; -o also does.")
def command(least: int, most: int, plot: bool, **options: Any) -> Job:
    """Score numbers of colours or classes, and mark the best."""
    if least > most:
        raise OptionError(f"--min {least} is above --max {most}; raise --max.")
    run = partial(choose, candidates=range(least, most + 1), **options)
    return Job(run, name="scores" if plot else None)


def choose(image: Any, **options: Any) -> JobResult:
    """Score one image."""
    choice = ik.choose_k(image, **options)
    scores = choice.scores
    best = [int(k == choice.k) for k in scores]
    lines = [f"{k}\t{score:.6g}" + "\tbest" * (k == choice.k) for k, score in scores.items()]
    return JobResult(
        f"{choice.k} by {choice.method}",
        {"k": choice.k, "scores": dict(scores)},
        save=saving(choice.plot),
        thumbnail=choice.plot,
        table=lambda: {"k": list(scores), "score": list(scores.values()), "best": best},
        text="\n".join(lines),
    )
