import csv
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from PIL import Image

from imgkmeans_cli.records import report
from imgkmeans_cli.records.table import TableFile
from imgkmeans_cli.run.resuming import journal_of

SEGMENT = "segment", "photos", "--classes", 3, "-o", "out", "--table", "areas.csv"

posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="needs symbolic links, or names that Windows forbids"
)


def rows(path="areas.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_one_table_holds_images_with_different_columns(cli, photos):
    Image.linear_gradient("L").save(photos / "0-grey.png")
    cli(*SEGMENT)
    table = rows()
    assert [row["label"] for row in table] == ["1", "2", "3"] * 4
    assert sum(int(row["area"]) for row in table if row["file"].endswith("a.png")) == 96 * 64
    assert [bool(row["color"]) for row in table[::3]] == [False, True, True, True]


@pytest.mark.parametrize("left", ["table", "journal", "nothing"])
def test_the_table_is_the_same_after_resuming(cli, photos, contents, monkeypatch, left):
    cli(*SEGMENT, "--shared")
    whole = contents(".")
    if left == "journal":
        with monkeypatch.context() as patch:
            patch.setattr(TableFile, "write", interrupt)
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


def broken_off(cli, monkeypatch, *command):
    with monkeypatch.context() as patch:
        patch.setattr(TableFile, "write", interrupt)
        assert cli(*command).exit_code == 130


@pytest.mark.parametrize("command", ["segment", "choose-k --max 3"])
def test_resuming_keeps_the_rows_of_other_images(cli, photos, contents, command):
    command = *command.split(), "-o", "out", "--skip-existing", "--table"
    for source in "photos/sub", "photos/b.jpg", "photos/a.png", "./photos/sub/":
        assert cli(*command, "areas.csv", source).exit_code == 0
    cli(*command, "whole.csv", "photos/sub", "photos/b.jpg", "photos/a.png")
    assert Path("areas.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_a_table_that_was_sorted_and_annotated_loses_nothing(cli, photos):
    cli(*SEGMENT, "--exclude", "sub")
    edited = [row | {"note": f"é; {at},\n"} for at, row in enumerate(rows())]
    edited.sort(key=lambda row: row["label"])
    edited.append(dict.fromkeys(edited[0], "") | {"area": "=SUM(C2:C7)"})
    with Path("areas.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([edited[0], *(row.values() for row in edited)])
    Path("out/a.png").unlink()
    assert cli(*SEGMENT, "--skip-existing", "--report", "report.html").exit_code == 0
    assert rows()[:7] == edited
    assert [row["file"] for row in rows()[7:]] == ["photos/sub/c.png"] * 3
    assert Path("areas.csv").read_bytes().startswith(b"\xef\xbb\xbffile,")


@pytest.mark.parametrize(
    "content",
    [
        b"file;label;area\r\na.png;1;2,5\r\n",
        b"Monday\r\nfile,label\r\na.png,1\r\n",
        b"file,label\r\n\xe9.png,1\r\n",
        b"file,label\r\na.png,1,a note\r\n",
        b'file,label\r\n"a.png,1\r\n',
        b"file,size\r\na.png,1\r\n",
    ],
)
def test_a_table_that_cannot_be_kept_whole_is_refused(cli, photos, contents, content):
    Path("areas.csv").write_bytes(content)
    before = contents(".")
    assert "Cannot add to areas.csv" in cli(*SEGMENT, "--skip-existing").stderr
    assert contents(".") == before


@pytest.mark.parametrize("classes", [2, 4])
def test_rows_that_are_measured_anew_are_kept_in_a_copy(cli, photos, classes):
    cli(*SEGMENT)
    before = rows()
    assert "areas-2.csv" in cli(*SEGMENT, "-c", classes, "-o", "new", "--skip-existing").stderr
    cli(*SEGMENT, "-c", classes, "-o", "whole", "--table", "whole.csv")
    assert (rows(), rows("areas-2.csv")) == (rows("whole.csv"), before)


def test_a_journal_serves_only_the_run_that_began_it(cli, photos, monkeypatch):
    other = *SEGMENT, "--classes", 2, "-o", "other"
    cli(*other, "--table", "whole.csv")
    broken_off(cli, monkeypatch, *SEGMENT)
    assert "another --classes" in cli(*SEGMENT, "--classes", 2, "--skip-existing").stderr
    assert cli(*other, "--skip-existing").exit_code == 0
    assert rows() == rows("whole.csv")


@pytest.mark.parametrize("name", ["areas.csv", "link.csv"])
def test_two_runs_do_not_write_one_table_at_once(cli, photos, symlink, name):
    if name == "link.csv":
        symlink(name, "areas.csv")
    command = [sys.executable, "-m", "imgkmeans_cli", *map(str, SEGMENT)]
    with journal_of(Path(name)):
        assert b"Another run" in subprocess.run(command, capture_output=True).stderr
        assert Path(".areas.csv.journal").exists()
    assert cli(*SEGMENT).exit_code == 0


@pytest.mark.parametrize(
    "options",
    [
        "photos -o out --table out/b.png",
        "photos -o out --report linked/sub/../b-overlay.png",
        "photos -o out --table link",
        "photos -o out --table OUT/B.png",
        "photos -o out --shared --table linked/shared-model.json",
        "photos/a.png --shared -o shared-model.json",
        "photos/a.png -o new.png --report new-overlay.png",
        "photos --table photos/b-labels.png",
    ],
)
def test_two_outputs_with_one_name_are_refused(cli, photos, contents, symlink, options):
    cli("segment", "photos", "-o", "out")
    if "link" in options:
        symlink("linked", "out")
        symlink("link", "out/sub/c.png")
    before = contents(".")
    result = cli("segment", *options.split(), "--overlay", "--force")
    assert (result.exit_code, "would be both" in result.stderr) == (2, True)
    assert contents(".") == before


@posix_only
def test_an_image_does_not_replace_the_output_of_another_through_a_link(cli, photos):
    cli(*SEGMENT)
    first = Path("out/a.png").read_bytes()
    Path("out/b.png").unlink()
    Path("out/b.png").symlink_to("a.png")
    assert "2 done, 1 failed" in cli(*SEGMENT, "--force").stderr
    assert Path("out/a.png").read_bytes() == first


@posix_only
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


@posix_only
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


@pytest.mark.parametrize("most", [1, 9])
def test_resuming_keeps_the_other_images_of_a_report(cli, photos, monkeypatch, most):
    monkeypatch.setattr(report, "MOST_CARDS", most)
    for source in "photos", "photos/b.jpg", "photos/sub":
        cli("palette", source, "--report", "report.html", "--skip-existing")
    page = Page("report.html")
    assert [page.text.count(name) for name in ("a.png", "b.jpg", "c.png")] == [1, 1, 1]
    assert page.tags.count("figure") == min(most, 3)


def test_images_beyond_the_cards_are_listed(cli, photos, monkeypatch):
    monkeypatch.setattr(report, "MOST_CARDS", 2)
    cli("palette", "photos", "--report", "report.html")
    page = Page("report.html")
    assert page.tags.count("figure") == 2
    assert "photos/sub/c.png" in page.text
