"""The table of commands, and how errors end the process."""

import signal
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from imgkmeans import __version__
from imgkmeans.errors import Error, OptionError
from imgkmeans_cli.command import examples_epilog
from imgkmeans_cli.console import printable
from imgkmeans_cli.job import explain

COMMANDS = {
    "quantize": "Reduce images to a few colours, for smaller files.",
    "palette": "Find the dominant colours.",
    "segment": "Sort pixels into classes of similar ones.",
    "superpixels": "Cut images into small patches of similar pixels.",
    "regions": "Cut images into object-sized regions.",
    "foreground": "Separate the subject, ink or cells from the background.",
    "choose-k": "Suggest a number of colours or classes.",
    "compile": "Compile for everyday jobs now, so that no first run waits.",
    "completion": "Set up Tab completion in a shell.",
}
EXAMPLES = [
    "quantize photo.png --colors 16",
    "palette photo.jpg --colors 6",
    "segment scans/ --classes 4 --shared --table areas.csv -o labels/",
    "foreground shoe.jpg --cutout",
]


class App(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f"imgkmeans_cli.commands.{cmd_name.replace('-', '_')}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(128 + signal.SIGINT)
        except click.UsageError as error:
            _fail(ctx, error.format_message(), 2)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if sys.flags.dev_mode and not isinstance(error, Error):
                raise
            _fail(ctx, explain(error), 2 if isinstance(error, OptionError) else 1)


def _fail(ctx: click.Context, message: str, status: int) -> NoReturn:
    click.echo(f"Error: {printable(message)}", err=True)
    ctx.exit(status)


@click.group(
    cls=App,
    epilog=examples_epilog(EXAMPLES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="imgkmeans %(version)s")
def app() -> None:
    """Colour quantization and image segmentation.

    Every command takes files, folders and - for standard input. See imgkmeans COMMAND --help.
    """
