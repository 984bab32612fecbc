import csv
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

from imgkmeans.batch import report
from imgkmeans.batch.table import Table

SEGMENT = "segment", "photos", "--classes", 3, "-o", "out", "--table", "areas.csv"


def rows(path="areas.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_one_table_holds_images_with_different_columns(cli, photos):
    Image.linear_gradient("L").save(photos / "0-grey.png")
    cli(*SEGMENT)
    table = rows()
    assert [row["label"] for row in table] == ["1", "2", "3"] * 4
    assert sum(int(row["area"]) for row in table if row["file"] == "photos/a.png") == 96 * 64
    assert [bool(row["color"]) for row in table[::3]] == [False, True, True, True]


@pytest.mark.parametrize("left", ["table", "journal", "nothing"])
def test_the_table_is_the_same_after_resuming(cli, photos, contents, monkeypatch, left):
    cli(*SEGMENT, "--shared")
    whole = contents(".")
    if left == "journal":
        with monkeypatch.context() as patch:
            patch.setattr(Table, "write", interrupt)
            assert cli(*SEGMENT, "--shared", "--force").exit_code == 130
        journal = Path(".areas.csv.journal")
        journal.write_bytes(journal.read_bytes()[:-20])
    if left != "table":
        Path("areas.csv").unlink()
    Path("out/b.png").unlink()
    assert "1 done, 2 skipped" in cli(*SEGMENT, "--shared", "--skip-existing").stderr
    assert contents(".") == whole


def test_a_run_that_measured_nothing_leaves_no_table(cli, contents):
    assert cli("segment", "absent.png", "--table", "areas.csv").exit_code == 1
    assert not contents(".")


def interrupt(*_):
    raise KeyboardInterrupt


def test_no_name_becomes_a_formula(cli, photos):
    names = ["=1+1.png", "@SUM(1).png", '+a,"b".png', "é;=2.png"]
    for name in names:
        shutil.copy(photos / "a.png", name)
    cli("segment", *names, "--classes", 2, "-o", "out", "--table", "areas.csv")
    cells = [row["file"] for row in rows()[::2]]
    assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert [Path(cell) for cell in cells] == [Path(name) for name in names]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(cli, photos):
    name = "<script>alert(1)&amp;.png"
    shutil.copy(photos / "a.png", photos / name)
    cli("quantize", "photos", "--colors", 4, "-o", "out", "--report", "report.html")
    page = Page("report.html")
    assert "script" not in page.tags
    assert name in page.text
    assert [source[:11] for source in page.sources] == ["data:image/"] * 3 * 4


def test_failures_and_doubts_come_first_also_after_resuming(cli, photos):
    Image.new("RGB", (60, 60), "white").save(photos / "y-blank.png")
    (photos / "z-bad.png").touch()
    subject = Image.new("RGB", (60, 60), "white")
    subject.paste("red", (20, 20, 40, 40))
    subject.save(photos / "0-good.png")
    for _ in range(2):
        cli("foreground", "photos", "-o", "out", "--report", "report.html", "--skip-existing")
        text = Page("report.html").text
        assert text.index("z-bad") < text.index("y-blank") < text.index("0-good")


def test_images_beyond_the_cards_are_listed(cli, photos, monkeypatch):
    monkeypatch.setattr(report, "MOST_CARDS", 2)
    cli("palette", "photos", "--report", "report.html")
    page = Page("report.html")
    assert page.tags.count("figure") == 2
    assert "photos/sub/c.png" in page.text
