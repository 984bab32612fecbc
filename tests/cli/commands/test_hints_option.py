import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

RUN = "segment", "photos", "--hints", "photos/strokes", "-o", "out"


def paint(path, *colors):
    layer = Image.new("RGBA", (384, 256))
    for number, color in enumerate(colors):
        ImageDraw.Draw(layer).line([40, 40 + 80 * number, 340, 50 + 80 * number], color, 24)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    layer.reduce(4).save(path)


def labels(path):
    return np.array(Image.open(path))


@pytest.fixture(autouse=True)
def strokes(photos, cli):
    paint("photos/strokes/b.png", "red", "navy")
    paint("photos/strokes/sub/c.png", "yellow", "red")


def test_a_folder_of_strokes_teaches_a_folder(cli, contents):
    paint("photos/strokes/typo.png", "lime")
    result = cli(*RUN, "--json")
    assert result.exit_code == 0
    assert sorted(contents("out")) == ["a.png", "b.png", "shared-model.json", "sub/c.png"]
    assert "No image matches 1 file of hints" in result.stderr
    colors = json.loads(result.stdout.splitlines()[0])["stroke_colors"]
    assert colors == ["#000080", "#ff0000", "#ffff00"]
    assert labels("out/b.png")[[11, 31], 48].tolist() == [2, 1]
    assert labels("out/sub/c.png")[[11, 31], 48].tolist() == [3, 2]
    cli("segment", "photos", "--model", "out/shared-model.json", *RUN[2:4], "-o", "again")
    assert contents("again").items() < contents("out").items()


def test_only_the_same_hints_resume_a_run(cli, contents):
    cli(*RUN)
    whole = contents("out")
    Path("out/b.png").unlink()
    assert "Using the model" in cli(*RUN, "--skip-existing").stderr
    assert contents("out") == whole
    paint("photos/strokes/b.png", "navy", "red")
    assert "another --hints" in cli(*RUN, "--skip-existing").stderr
    assert cli(*RUN, "--force").exit_code == 0
    assert labels("out/b.png")[11, 48] == 1


def test_one_image_takes_a_file_of_any_name(cli):
    paint("mine.png", "red", "blue")
    assert (
        "painted #0000ff, #ff0000" in cli("segment", "photos/a.png", "--hints", "mine.png").stderr
    )
    assert labels("photos/a-labels.png")[[11, 31], 48].tolist() == [2, 1]
    assert not list(Path().rglob("*.json"))
    assert "No image matches" in cli("segment", "photos", "--hints", "mine.png").stderr


@pytest.mark.parametrize("output", ["photos/strokes", "photos/strokes/new"])
def test_hints_are_never_overwritten(cli, contents, output):
    before = contents("photos")
    assert cli(*RUN[:-1], output, "--force").exit_code == 2
    assert cli("segment", "photos/b.jpg", *RUN[2:5], "photos/strokes/b.png", "--force").exit_code
    assert contents("photos") == before


def test_unclear_or_unusable_pairs_stop_the_run(cli):
    shutil.copy("photos/a.png", "photos/b.png")
    assert "matches both" in cli(*RUN).stderr
    Path("photos/b.png").unlink()
    Path("photos/b.jpg").write_bytes(b"broken")
    assert "b.jpg" in cli(*RUN).stderr
    assert not list(Path("out").glob("*.*"))
    assert "leave classes out" in cli(*RUN, "--classes", 5).stderr
