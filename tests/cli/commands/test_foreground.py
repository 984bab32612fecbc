import csv
import json
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import imgkmeans as ik
from imgkmeans import read_image


@pytest.fixture
def shoe(tmp_path):
    image = np.full((120, 160, 3), 235, np.uint8)
    image[30:90, 20:70], image[10:30, 120:140] = (200, 30, 40), (20, 120, 60)
    Image.fromarray(image).save(tmp_path / "shoe.png")
    return tmp_path / "shoe.png"


def test_mask_and_overlay_go_beside_the_photo(cli, shoe):
    assert cli("foreground", shoe, "--overlay", "--invert").exit_code == 0
    assert (read_image(shoe.with_name("shoe-mask.png")) == 0).sum() == 3400
    assert read_image(shoe.with_name("shoe-mask-overlay.png")).shape == (120, 160, 3)


def test_cutout_of_the_largest_piece_with_padding(cli, shoe):
    assert cli("foreground", shoe, "--cutout", "--largest", "--crop", "--padding", 5).exit_code == 0
    cutout = read_image(shoe.with_name("shoe-cutout.png"))
    assert cutout.shape == (70, 60, 4)
    assert cutout[[0, 30], [0, 30]].tolist() == [[0, 0, 0, 0], [200, 30, 40, 255]]


def test_cutout_of_a_stack_is_a_tiff(cli, shoe):
    with Image.open(shoe) as page:
        page.save("pages.tif", save_all=True, append_images=[page.copy()])
    assert cli("foreground", "pages.tif", "--cutout").exit_code == 0
    assert read_image("pages-cutout.tif").shape == (2, 120, 160, 4)


def test_fill_can_be_saved_as_jpeg(cli, shoe, tmp_path):
    assert cli("foreground", shoe, "--fill", "black", "-o", tmp_path / "shop.jpg").exit_code == 0
    assert read_image(tmp_path / "shop.jpg")[100:].max() < 5


def test_box_and_hints(cli, shoe, tmp_path):
    hints = np.zeros((120, 160), np.uint8)
    hints[15:17, 125:127] = 2
    Image.fromarray(hints).save(tmp_path / "hints.png")
    hinted = cli("foreground", shoe, "--hints", tmp_path / "hints.png", "--json")
    assert json.loads(hinted.stdout)["box"] == [20, 30, 70, 90]
    boxed = cli("foreground", shoe, "--box", "110,0,150,40", "--json", "--force")
    assert json.loads(boxed.stdout)["box"] == [120, 10, 140, 30]


def test_json_flags_the_doubtful_photo_of_a_folder(cli, shoe, tmp_path):
    Image.new("RGB", (80, 60), "white").save(tmp_path / "blank.png")
    result = cli("foreground", tmp_path, "-o", tmp_path / "masks", "--json")
    records = sorted(map(json.loads, result.stdout.splitlines()), key=lambda line: line["share"])
    assert [record.get("doubt") for record in records] == ["empty", None]


def test_a_doubtful_mask_names_the_missing_extra(cli, examples, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    said = cli("foreground", examples / "chelsea.png", "-o", "cat.png").stderr
    assert "no clear subject; try --features semantic after pip install" in said


def test_a_doubtful_grey_image_names_the_other_scenes(cli, tmp_path):
    Image.new("L", (80, 60)).save(tmp_path / "well.png")
    assert "--scene cells" in cli("foreground", "well.png").stderr


def test_semantic_features_cut_out_a_subject(semantic_extra, cli, shoe):
    result = cli("foreground", shoe, "--features", "semantic", "--largest", "--json")
    assert json.loads(result.stdout)["box"] == [20, 30, 70, 90]


def test_cells_are_counted_and_measured(cli, scenes, tmp_path):
    image, _, count = scenes.micrograph()
    Image.fromarray(image).save(tmp_path / "well.tif")
    result = cli("foreground", "well.tif", "--scene", "cells", "--table", "cells.csv", "--json")
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text().splitlines()))
    assert json.loads(result.stdout)["count"] == len(rows) == count
    assert sum(float(row["area"]) for row in rows) == (read_image("well-mask.tif") == 255).sum()


@pytest.mark.parametrize(
    "options", [["--padding", 3], ["--box", "1,2,3"], ["--fill", "sky"], ["--polarity", "dark"]]
)
def test_wrong_usage_writes_nothing(cli, shoe, options):
    assert cli("foreground", shoe, *options).exit_code == 2
    assert list(shoe.parent.iterdir()) == [shoe]


def test_grown_cells_are_measured_in_every_named_channel(cli, scenes, tmp_path):
    nuclei = scenes.micrograph(side=150)[0]
    metadata = {"axes": "CYX", "Channel": {"Name": ["DNA", "PH3"]}}
    tifffile.imwrite("a.ome.tif", np.stack([nuclei, nuclei[::-1]]), metadata=metadata)
    options = "--scene", "cells", "--bands", 0, "--grow", 3, "--diameter", 16, "--labels"
    measuring = "--properties", "intensity_max,eccentricity", "--table", "t.csv"
    assert cli("foreground", "a.ome.tif", *options, *measuring, "-o", "a.npy").exit_code == 0
    labels, plain = np.load("a.npy"), ik.foreground(nuclei, scene="cells", diameter=16)
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    for row, area in zip(rows, plain.table()["area"], strict=True):
        inside = labels == int(row["label"])
        assert int(row["area"]) == inside.sum() > area
        assert float(row["intensity_max-PH3"]) == nuclei[::-1][inside].max()
        assert 0 <= float(row["eccentricity"]) < 1


def test_labels_of_one_band_match_the_table_of_all(cli, scenes, tmp_path):
    nuclei, _, count = scenes.micrograph(side=150)
    np.save(tmp_path / "well.npy", np.dstack([nuclei[::-1], nuclei]))
    asked = "foreground", tmp_path / "well.npy", "--scene", "cells", "--labels", "--json"
    assert "bands" in cli(*asked).output
    done = cli(*asked, "--bands", 1, "--gray", "--spacing", "2,2", "--table", tmp_path / "t.csv")
    assert json.loads(done.stdout.splitlines()[0])["count"] == count
    labels = read_image(tmp_path / "well-labels.png")
    for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines()):
        inside = labels == int(row["label"])
        assert float(row["area"]) == 4 * inside.sum()
        assert float(row["intensity_mean-0"]) == pytest.approx(nuclei[::-1][inside].mean(), 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--labels", "--crop"], "leave out"),
        (["--gray"], "give both"),
        (["--names", "a,b"], "one name"),
        (["--grow", 3], "is for cells"),
        (["--sensitivity", 0.8], "is for documents and cells"),
        (["--cutout", "--format", "jpg"], "add --fill white"),
    ],
)
def test_options_that_do_not_go_together_are_explained(cli, shoe, options, message):
    assert message in cli("foreground", shoe, *options).output
