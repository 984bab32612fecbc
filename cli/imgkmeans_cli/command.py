"""What a command's module needs: it declares its own options and a job, and gets the rest."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from imgkmeans_cli.console import counted
from imgkmeans_cli.job import ColorRequest, Job, JobResult, SharedFit
from imgkmeans_cli.options import ANY_PATH, FILE, RunOptions, shared_options

__all__ = [
    "FILE",
    "ColorRequest",
    "Job",
    "JobResult",
    "SharedFit",
    "counted",
    "examples_epilog",
    "image_command",
]


def image_command(
    *,
    formats: Sequence[str],
    examples: Sequence[str],
    table: bool = False,
    coco: bool = False,
    shrinks: bool = False,
    chunked: bool = False,
) -> Callable[[Callable[..., Job]], click.Command]:
    """Make a command of a function that turns its own click options into a `Job`.

    Parameters
    ----------
    formats : sequence of str
        The suffixes that the main output may have, the default first.
    examples : sequence of str
        Command lines for the help, less the program's name.
    table : bool
        Whether results have tables, for ``--table``.
    coco : bool
        Whether results have annotations, for ``--coco``.
    shrinks : bool
        Whether outputs are meant to be smaller files, for ``--in-place`` and ``--skip-if-larger``.
    chunked : bool
        Whether the job takes images in chunks, and so can write a Zarr store.
    """
    formats = (*formats, "zarr") if chunked else formats

    def decorate(make_job: Callable[..., Job]) -> click.Command:
        command = click.command(cls=_Sectioned, epilog=examples_epilog(examples))(make_job)
        own = [parameter.name or "" for parameter in command.params]

        def callback(**values: Any) -> None:
            from imgkmeans_cli.run.running import run

            if sys.platform == "win32":  # whose shells leave wildcards to the program
                values["inputs"] = [path for each in values["inputs"] for path in _matching(each)]
            named = [value for name in [*own, "mask"] for value in _each(values[name])]
            also_read = [str(value) for value in named if isinstance(value, str | Path)]
            guides = [value for value in named if isinstance(value, Path)]
            job = make_job(**{name: values.pop(name) for name in own})._replace(chunked=chunked)
            run(job, RunOptions(formats, shrinks, also_read, guides, **values))

        command.callback = callback
        command.params.append(click.Argument(["inputs"], nargs=-1, required=True, type=ANY_PATH))
        command.params += shared_options(formats, table, coco, shrinks)
        return command

    return decorate


def examples_epilog(examples: Sequence[str]) -> str:
    """The end of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  imgkmeans {example}" for example in examples)


def _matching(pattern: str) -> list[str]:
    """The paths that match, or else the pattern itself. Brackets are no wildcards on Windows."""
    from glob import glob

    return sorted(glob(pattern.replace("[", "[[]"), recursive=True)) or [pattern]  # noqa: PTH207


def _each(value: object) -> tuple:
    """An option's values. A folder stands for the images in it."""
    if isinstance(value, Path) and value.is_dir():
        from imgkmeans.batch.finding import find

        return tuple(find(value))
    return value if isinstance(value, tuple) else (value,)


class _Sectioned(click.Command):
    """Lists the command's own options first, and the shared ones under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        formatter.write_text(self.epilog or "")
