import doctest
import io
import re
import shutil
from contextlib import redirect_stdout
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest

import imgkmeans as ik

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = run_path(str(ROOT / "docs/reference.py"))
DOCSTRINGS = {
    f"{name}.{member}".rstrip("."): value.__doc__
    for name, owner in REFERENCE["public_objects"]()
    for member, value in [("", owner), *REFERENCE["members"](owner)]
    if ">>>" in (value.__doc__ or "")
}


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, examples, tmp_path, monkeypatch, request):
    if "semantic" in python_in(page):
        request.getfixturevalue("semantic_extra")
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(compile(python_in(page), page.name, "exec"), names)
    assert names["ik"] is ik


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
