"""How a command is declared: its module gives its own options and a job, and gets the rest."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from imgkmeans_cli.job import Job
from imgkmeans_cli.options import ANY_PATH, CommaList, RunOptions, shared_options


def image_command(
    *,
    formats: Sequence[str],
    examples: Sequence[str],
    table: bool = False,
    labels: bool = False,
    shrinks: bool = False,
    chunked: bool = False,
) -> Callable[[Callable[..., Job]], click.Command]:
    """Make a command of a function that turns its own click options into a `Job`.

    Parameters
    ----------
    formats : sequence of str
        The suffixes that the main output may have, the default first.
    examples : sequence of str
        Command lines for the help, without the program's name.
    table : bool
        Whether results have tables, for ``--table``.
    labels : bool
        Whether results are label maps, for ``--table``, ``--properties`` and ``--coco``.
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

            if sys.platform == "win32":  # its shells leave wildcards to the program
                values["inputs"] = [path for each in values["inputs"] for path in _matching(each)]
            named = [value for name in [*own, "mask"] for value in _each(values[name])]
            also_read = [str(value) for value in named if isinstance(value, str | Path)]
            guides = [value for value in named if isinstance(value, Path)]
            job = make_job(**{name: values.pop(name) for name in own})._replace(chunked=chunked)
            run(job, RunOptions(formats, shrinks, also_read, guides, **values))

        command.callback = callback
        command.params.append(click.Argument(["inputs"], nargs=-1, required=True, type=ANY_PATH))
        command.params += shared_options(formats, table or labels, labels, shrinks)
        return command

    return decorate


def task_option(task: type, names: str, help: str, **attributes: Any) -> Any:
    """An option with the type, choices and default of the same field of a task's dataclass.

    `names` are its spellings, such as ``"-c --colors"``. The dataclass also checks the value.
    """
    name = names.rpartition("--")[2].replace("-", "_")
    [field] = (field for field in fields(task) if field.name == name)
    attributes.setdefault("default", field.default)
    if "type" not in attributes:
        attributes = _parsing(field.type) | attributes
    return click.option(*names.split(), help=help, show_default=bool(field.default), **attributes)


def flag(name: str, help: str) -> Any:
    """An option of the command alone that takes no value."""
    return click.option(name, is_flag=True, help=help)


def examples_epilog(examples: Sequence[str]) -> str:
    """The end of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  imgkmeans {example}" for example in examples)


def _parsing(annotation: Any) -> dict[str, Any]:
    """How click is to read a value of this type."""
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    number = float if float in kinds else int if int in kinds else None
    if bool in kinds:
        return {"is_flag": True}
    if lists := [kind for kind in kinds if get_origin(kind) is Sequence]:
        return {"type": CommaList(*get_args(lists[0]))}
    if number is None:
        return {"type": click.Choice(words)}

    def parse(text: str) -> Any:
        return text if text in words else click.types.convert_type(number)(text)

    return {"type": parse, "metavar": "|".join(["N" if number is int else "X", *words])}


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
