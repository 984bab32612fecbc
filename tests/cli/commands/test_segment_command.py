import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import imgkmeans as ik


def labels_in(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_it_writes_the_librarys_labels_and_an_overlay(cli, photos):
    done = cli("segment", "photos/a.png", "-c", 3, "--spatial", 0.3, "--overlay", "--json")
    expected = ik.segment("photos/a.png", 3, spatial=0.3)
    assert np.array_equal(labels_in("photos/a-labels.png"), expected.labels)
    assert np.array_equal(labels_in("photos/a-labels-overlay.png"), expected.overlay())
    assert json.loads(done.stdout)["centers"] == expected.centers.tolist()
    assert json.loads(done.stdout)["iterations"] == expected.model.iterations > 0
    assert json.loads(done.stdout)["inertia"] == expected.model.inertia > 0


def test_a_shared_model_numbers_every_image_alike_and_is_reused(cli):
    Path("scans").mkdir()
    for name, levels in {"dark": [10, 100], "light": [100, 200]}.items():
        tifffile.imwrite(f"scans/{name}.tif", np.array([levels] * 2, "u2"))
    done = cli("segment", "scans", "--classes", 3, "--shared", "--table", "areas.csv", "-o", "out")
    assert "not comparable" not in done.stderr
    rows = csv.DictReader(Path("areas.csv").read_text("utf-8-sig").splitlines())
    assert [(Path(row["file"]).stem, row["area"]) for row in rows] == [
        *zip(["dark"] * 3 + ["light"] * 3, "220022", strict=True)
    ]
    done = cli("segment", "scans/light.tif", "--model", "out/shared-model.json", "--json")
    assert tifffile.imread("scans/light-labels.tif").tolist() == [[2, 3]] * 2
    assert json.loads(done.stdout)["thresholds"] == [55, 150]
    assert cli("segment", "scans", "--model", "out/shared-model.json", "-c", 5).exit_code == 2


def test_a_typed_default_must_be_the_models_own(cli, photos):
    ik.fit_segmenter("photos/a.png", 3, smooth=0, algorithm="lloyd").save("model.json")
    apply = "segment", "photos/a.png", "--model", "model.json"
    for option in "--classes", "--smooth", "--algorithm":
        assert "fitted with" in cli(*apply, option, "auto").stderr
    assert cli(*apply).exit_code == 0


def test_images_fitted_alone_are_said_not_to_compare(cli, photos):
    assert "not comparable" in cli("segment", photos, "-o", "out").stderr


def test_a_preview_is_written_beside_the_labels(cli, photos):
    assert cli("segment", "photos/a.png", "-k", 3, "--preview").exit_code == 0
    expected = ik.segment("photos/a.png", 3).preview()
    assert np.array_equal(labels_in("photos/a-labels-preview.png"), expected)


def test_names_in_a_table_are_never_formulas(cli):
    metadata = {"axes": "CYX", "Channel": {"Name": ["DNA", "x;=1"]}}
    tifffile.imwrite("a.ome.tif", np.arange(30, dtype="u2").reshape(2, 3, 5), metadata=metadata)
    options = "--names", "=1+1,a;@b,x-ray", "--properties", "intensity_max", "--table", "t.csv"
    assert cli("segment", "a.ome.tif", "-k", 3, *options).exit_code == 0
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["'=1+1", "a;'@b", "x-ray"]
    assert [row["intensity_max-x;'=1"] for row in rows] == ["19.0", "24.0", "29.0"]


def test_memberships_are_written_beside_the_labels(cli, photos):
    cli("segment", "photos/a.png", "-c", 3, "--algorithm", "fuzzy", "--memberships")
    expected = ik.segment("photos/a.png", 3, algorithm="fuzzy").memberships
    assert np.array_equal(tifffile.imread("photos/a-labels-memberships.tif"), expected)


@pytest.mark.parametrize(
    "options",
    [
        ["--memberships"],
        ["--smooth", "-1"],
        ["--bands", "a,b"],
        ["--spacing", "1"],
        ["--names", "a,b"],
        ["--names", "a,a", "-k", "2"],
        ["--names", "folders"],
        ["--properties", "area"],
        ["--properties", "coords", "--table", "t.csv"],
        ["--properties", "beauty", "--table", "t.csv"],
        ["--shared", "--model", "photos/a.png"],
    ],
)
def test_wrong_usage_writes_nothing(cli, photos, contents, options):
    before = contents(".")
    assert cli("segment", photos, *options).exit_code == 2
    assert contents(".") == before
