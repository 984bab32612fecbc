"""Read and run the examples of a page of the manual, for its tests and its pictures."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imgkmeans_cli.app import app


def sections(page: Path) -> dict[str, str]:
    """The text under each second-level heading. What comes before the first is under ""."""
    parts = ["", *re.split(r"^## (.*)", page.read_text("utf-8"), flags=re.M)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def code_blocks(text: str) -> list[tuple[str, str]]:
    """The language and the code of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)


def commands(code: str) -> Iterator[list[str]]:
    """The arguments of each ``imgkmeans`` line, without comments and redirections."""
    for line in code.replace("\\\n", "").splitlines():
        if line.startswith("imgkmeans "):
            yield shlex.split(re.split(r" [<>|]", line)[0], comments=True)[1:]


def follow(text: str) -> dict[str, Any]:
    """Run a text's Python and commands in the current folder, and return the Python's variables."""
    variables: dict[str, Any] = {"__name__": "example"}
    for language, code in code_blocks(text):
        if language == "python":
            exec(code, variables)
        for arguments in commands(code):
            if app.main(arguments, standalone_mode=False):
                raise RuntimeError(f"imgkmeans {shlex.join(arguments)} failed.")
    return variables
