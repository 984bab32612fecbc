import doctest
import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from unittest import mock

import click
import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans_cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = run_path(str(ROOT / "docs/reference.py"))
DOCSTRINGS = {
    f"{name}.{member}".rstrip("."): value.__doc__
    for name, owner in REFERENCE["public_objects"]()
    for member, value in [("", owner), *REFERENCE["members"](owner)]
    if ">>>" in (value.__doc__ or "")
}
MANUAL = SimpleNamespace(**run_path(str(ROOT / "examples/manual.py")))
# The texts whose commands read only the sample files. A reader may begin at any recipe.
WALKTHROUGHS = {
    "README": MANUAL.sections(ROOT / "README.md")[""],
    "tutorial": (ROOT / "docs/tutorial.md").read_text("utf-8"),
    **{title: text for title, text in MANUAL.sections(ROOT / "docs/recipes.md").items() if title},
}
TOPICS = [page for page in PAGES if page.stem not in ("README", "tutorial", "recipes")]


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    subprocess.run([sys.executable, ROOT / "examples/samples.py", folder], check=True)
    return folder


@pytest.fixture
def among_samples(samples, tmp_path, monkeypatch):
    """Work in a copy of the sample files, and undo what a command sets in the environment."""
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield


def python_in(text):
    return "\n".join(code for language, code in MANUAL.code_blocks(text) if language == "python")


def commands_in(text):
    return [words for _, code in MANUAL.code_blocks(text) for words in MANUAL.commands(code)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.usefixtures("among_samples")
@pytest.mark.parametrize("text", WALKTHROUGHS.values(), ids=WALKTHROUGHS)
def test_a_walkthrough_can_be_followed(text, request, capsys):
    if "semantic" in python_in(text):
        request.getfixturevalue("semantic_extra")
    assert python_in(text) or commands_in(text)
    MANUAL.follow(text)
    assert not re.search("^Check ", capsys.readouterr().err, re.M), "a result is doubtful"


@pytest.mark.usefixtures("among_samples")
@pytest.mark.parametrize(
    "page", [page for page in TOPICS if python_in(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, request):
    code = python_in(page.read_text("utf-8"))
    if "semantic" in code:
        request.getfixturevalue("semantic_extra")
    names = {"__name__": "example"}
    exec(compile(code, page.name, "exec"), names)
    assert names["ik"] is ik


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_parse(page, monkeypatch):
    """The files that they name need not exist."""
    monkeypatch.setattr(
        click.Path, "convert", lambda self, value, *_: self.coerce_path_result(value)
    )
    for name, *arguments in commands_in(page.read_text("utf-8")):
        command = app.get_command(None, name)
        assert command, f"imgkmeans has no command {name}"
        command.make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_reference_is_written_from_todays_docstrings():
    assert REFERENCE["PAGE"].read_text("utf-8") == REFERENCE["render"](), "run docs/reference.py"


@pytest.mark.parametrize("docstring", DOCSTRINGS.values(), ids=DOCSTRINGS)
def test_the_docstrings_examples_run(docstring, examples, tmp_path, monkeypatch, request):
    if re.search(r">>>.*semantic", docstring):
        request.getfixturevalue("semantic_extra")
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {"ik": ik, "np": np}
    for example in doctest.DocTestParser().get_examples(docstring):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(example.source, "example", "single"), names)
        assert not example.want or printed.getvalue().split() == example.want.split()
