import re
import shutil
from pathlib import Path

import pytest

import imgkmeans as ik

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    public = [*ik.__all__, *ik.features.__all__, *ik.batch.__all__, *ik.transforms.__all__]
    assert [name for name in public if not re.search(rf"`(\w+\.)*{name}\b", reference)] == []
