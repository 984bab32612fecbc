"""The completion command."""

import click
from click.shell_completion import shell_complete

from imgkmeans_cli.command import examples_epilog

EXAMPLES = [
    "completion bash >> ~/.bashrc",
    "completion zsh >> ~/.zshrc",
    "completion fish > ~/.config/fish/completions/imgkmeans.fish",
]


@click.command(epilog=examples_epilog(EXAMPLES))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script with which a shell completes commands and options on Tab."""
    app = click.get_current_context().find_root().command
    shell_complete(app, {}, "imgkmeans", "_IMGKMEANS_COMPLETE", f"{shell}_source")
