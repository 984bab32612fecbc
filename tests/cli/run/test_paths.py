"""Paths and names, which differ between systems, in what a run is given and what it stores."""

import codecs
import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


def files_in(table):
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        return [row["file"] for row in csv.DictReader(file)]


def planned(*arguments):
    """The inputs that a process of its own would take, as only that sees the raw arguments."""
    command = [sys.executable, "-m", "imgkmeans_cli", "quantize", *arguments, "-n", "--json"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return [json.loads(line)["file"] for line in lines]


def test_a_pattern_to_exclude_is_not_expanded(cli, photos):
    for name in "a.png", "a-src.png", "b-src.png", "photos/c-src.png":
        shutil.copy(photos / "a.png", name)
    taken = planned(".", "--in-place", "--exclude", "*-src.png")
    assert taken == ["./a.png", "./photos/a.png", "./photos/sub/c.png"]


@windows
def test_wildcards_in_inputs_and_the_home_folder_are_expanded(cli, photos, monkeypatch):
    shutil.copy(photos / "a.png", photos / "[a].png")
    assert planned("photos/**/?.png") == ["photos/a.png", "photos/sub/c.png"]
    assert planned("photos/[a].*") == ["photos/[a].png"]
    monkeypatch.setenv("USERPROFILE", str(photos))
    assert planned("~\\b.jpg") == [(photos / "b.jpg").as_posix()]


def test_a_pattern_matches_either_spelling_of_an_accent_and_a_separator(cli, photos):
    (photos / "sub").rename(photos / "cafe\u0301")
    pattern = f"caf\u00e9{os.sep}*"
    assert "c.png" in cli("quantize", "photos", "--include", pattern, "-n").stdout


def test_stored_paths_have_slashes(cli, photos):
    records = "--table", "t.csv", "--coco", "c.json", "--report", "r.html", "--json"
    result = cli("segment", "photos", "--classes", 2, "-o", "out", *records)
    last = json.loads(result.stdout.splitlines()[-1])
    assert (last["file"], last["outputs"]) == ("photos/sub/c.png", ["out/sub/c.png"])
    assert files_in("t.csv")[-1] == "photos/sub/c.png"
    assert json.loads(Path("c.json").read_bytes())["images"][-1]["file_name"] == "sub/c.png"
    assert b"<b>photos/sub/c.png</b>" in Path("r.html").read_bytes()


@windows
def test_inputs_may_lie_on_two_drives(cli, photos, examples):
    if examples.drive == photos.drive:
        pytest.skip("needs the source and temporary files on two drives")
    here, there = Path(shutil.copy(photos / "a.png", photos / "coins.png")), examples / "coins.png"
    command = (
        "segment",
        here,
        there,
        "--classes",
        2,
        "-o",
        "out",
        "--coco",
        "c.json",
        "--skip-existing",
    )
    assert [cli(*command).exit_code for _ in range(2)] == [0, 0]
    assert {path.parts[1] for path in Path("out").rglob("coins.png")} == {
        here.drive[0],
        there.drive[0],
    }
    dataset = json.loads(Path("c.json").read_bytes())
    folder = Path(dataset["info"]["image_folder"])
    assert [(folder / image["file_name"]).absolute() for image in dataset["images"]] == [
        here,
        there,
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such names")
def test_names_that_could_be_spelled_alike_keep_their_own_rows(cli, photos):
    Path("in").mkdir()
    command = "segment", "in", "--classes", 2, "-o", "out", "--skip-existing"
    for name in "a\nb.png", "a\\nb.png":
        shutil.copy(photos / "a.png", Path("in", name))
        assert cli(*command, "--table", "t.csv", "--report", "r.html").exit_code == 0
    assert files_in("t.csv") == ["in/a\\nb.png"] * 2 + ["in/a\\\\nb.png"] * 2


def test_a_table_is_marked_for_excel_once_it_has_text_beyond_ascii(cli, photos, photo):
    command = "segment", "photos", "--classes", 2, "-o", "out", "--skip-existing", "--table"
    cli(*command, "t.csv")
    assert Path("t.csv").read_bytes().startswith(b"file,")
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("photos/d.ome.tif", photo[:64, :64, 0], metadata=size)
    cli(*command, "t.csv")
    assert Path("t.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"file,")
    assert "µm²".encode() in Path("t.csv").read_bytes()
    assert cli(*command, "-").stdout_bytes.startswith(b"file,")
