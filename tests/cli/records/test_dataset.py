import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from scipy import ndimage

import imgkmeans as ik
from imgkmeans_cli.records.keeping import Records

SEGMENT = "segment", "photos", "-c", 3, "--min-size", 20, "-o", "out", "--coco", "all.json"


def dataset(path="all.json"):
    return json.loads(Path(path).read_text())


def test_a_folder_is_one_data_set_with_an_annotation_per_component(cli, photos):
    assert cli(*SEGMENT).exit_code == 0
    data = dataset()
    assert [image["file_name"] for image in data["images"]] == ["a.png", "b.jpg", "sub/c.png"]
    assert [category["id"] for category in data["categories"]] == [1, 2, 3]
    assert len({each["id"] for each in data["annotations"]}) == len(data["annotations"])
    for image in data["images"]:
        labels = ik.segment(photos / image["file_name"], 3, min_size=20).labels
        expected = set()
        for label in 1, 2, 3:
            components, count = ndimage.label(labels == label)
            masks = (np.asfortranarray(components == n + 1, np.uint8) for n in range(count))
            expected |= {(label, coco_mask.encode(mask)["counts"].decode()) for mask in masks}
        own = [each for each in data["annotations"] if each["image_id"] == image["id"]]
        assert {(each["category_id"], each["segmentation"]["counts"]) for each in own} == expected


def test_cells_are_one_category_and_a_tolerance_gives_polygons(cli, examples):
    options = "--scene", "cells", "-o", "mask.png", "--coco", "all.json", "--tolerance", 1
    assert cli("foreground", examples / "coins.png", *options).exit_code == 0
    data, found = dataset(), ik.foreground(examples / "coins.png", scene="cells")
    assert data["categories"] == [{"id": 1, "name": "cell"}]
    assert [each["area"] for each in data["annotations"]] == found.table()["area"].tolist()
    assert all(len(each["segmentation"][0]) >= 6 for each in data["annotations"])
    found.save("one.json")
    assert dataset("one.json")["categories"] == data["categories"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("tolerance", [0, 1, 3])
def test_a_data_set_is_ready_to_train_on(cli, photos, tolerance):
    random = np.random.default_rng(0)
    for path in photos.rglob("*.*"):
        Image.fromarray(random.integers(0, 256, (30, 40), np.uint8)).save(path)
    options = "-k", 3, "--names", "dark, mid,light", "--smooth", 0, "--tolerance", tolerance
    assert cli("segment", photos, *options, "-o", "out", "--coco", "all.json").exit_code == 0
    data = COCO("all.json")
    assert [each["name"] for each in data.loadCats([1, 2, 3])] == ["dark", "mid", "light"]
    for number, image in data.imgs.items():
        labels = ik.segment(photos / image["file_name"], 3, smooth=0).labels
        sizes = [np.bincount(ndimage.label(labels == n)[0].ravel())[1:] for n in (1, 2, 3)]
        sizes, own = np.sort(np.concatenate(sizes)), data.imgToAnns[number]
        assert sizes[0] < 10
        assert sorted(each["area"] for each in own) == sizes[sizes >= 10].tolist()
        for each in own:
            assert (labels[data.annToMask(each) > 0] == each["category_id"]).any()


def test_folders_name_the_categories_also_when_a_later_run_adds_some(cli):
    image = np.full((60, 80, 3), 235, np.uint8)
    image[20:40, 20:50] = 200, 30, 40
    command = "foreground", "in", "-o", "out", "--coco", "all.json", "--skip-existing"
    for names in ["shoe/a", "watch/a", "watch/b"], ["hat/a", "shoe/b"]:
        for path in (Path("in", f"{name}.png") for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        assert cli(*command, "--names", "folders", "--table", "all.csv").exit_code == 0
    data = COCO("all.json")
    assert [each["name"] for each in data.loadCats([1, 2, 3])] == ["shoe", "watch", "hat"]
    assert len(data.anns) == 5
    for each in data.anns.values():
        name = data.cats[each["category_id"]]["name"]
        assert data.imgs[each["image_id"]]["file_name"].startswith(f"{name}/")
    assert Path("all.csv").read_text().count(",watch,") == 2
    assert "Cannot add to all.json" in cli(*command).stderr


def test_classes_are_not_filed_under_an_earlier_runs_names(cli, photos):
    options = "-k", 2, "-o", "out", "--coco", "all.json", "--skip-existing", "--names"
    assert cli("segment", photos / "sub", *options, "dark,light").exit_code == 0
    assert "other names" in cli("segment", photos, *options, "water,land").stderr
    assert cli("segment", photos, *options, "dark,light").exit_code == 0


@pytest.mark.parametrize(("options", "count"), [([], 2), (["--min-size", 10], 3)])
def test_a_crumb_beside_objects_is_not_annotated(cli, options, count):
    image = np.full((200, 300, 3), 235, np.uint8)
    image[30:170, 30:150] = image[80:130, 200:250] = image[90:100, 160:170] = 200, 30, 40
    Image.fromarray(image).save("a.png")
    cli("foreground", "a.png", "--coco", "all.json", *options)
    assert len(dataset()["annotations"]) == count


def test_small_superpixels_are_no_specks(cli, photos):
    cli("superpixels", "photos/a.png", "-k", 1000, "--coco", "all.json")
    assert len(dataset()["annotations"]) == 1000


def test_a_resumed_run_ends_with_the_same_bytes(cli, photos, monkeypatch):
    cli(*SEGMENT, "--table", "all.csv")
    unbroken = Path("all.json").read_bytes()
    shutil.rmtree("out")
    for name in "all.json", "all.csv":
        Path(name).unlink()
    add = Records.add

    def add_until_interrupted(records, outcome):
        if outcome.source.endswith("c.png"):
            raise KeyboardInterrupt
        add(records, outcome)

    with monkeypatch.context() as patch:
        patch.setattr(Records, "add", add_until_interrupted)
        assert cli(*SEGMENT, "--table", "all.csv").exit_code
    assert "another --tolerance" in cli(*SEGMENT, "--skip-existing", "--tolerance", 1).stderr
    assert cli(*SEGMENT, "--table", "all.csv", "--skip-existing").exit_code == 0
    assert Path("all.json").read_bytes() == unbroken
    assert not list(Path().glob(".*.journal"))


def test_a_later_run_adds_to_a_corrected_data_set(cli, photos):
    cli(*SEGMENT)
    data = dataset()
    data["categories"][0]["name"], data["annotations"][0]["note"] = "sky", "checked"
    Path("all.json").write_text(json.dumps(data))
    Path("more").mkdir()
    shutil.copy(photos / "sub/c.png", "more/a.png")
    Path("out/a.png").unlink()
    assert cli(*SEGMENT, "--skip-existing").exit_code == 0
    assert dataset() == data
    assert cli("segment", "more", "-o", "out2", *SEGMENT[-2:], "--skip-existing").exit_code == 0
    later = dataset()
    names = [image["file_name"] for image in later["images"]]
    assert names == ["photos/a.png", "photos/b.jpg", "photos/sub/c.png", "more/a.png"]
    assert later["annotations"][: len(data["annotations"])] == data["annotations"]
    assert len({each["id"] for each in later["annotations"]}) == len(later["annotations"])
    assert later["categories"][0]["name"] == "sky"


def test_annotations_that_come_out_different_are_kept_in_a_copy(cli, photos):
    cli(*SEGMENT)
    before = Path("all.json").read_bytes()
    Image.open(photos / "b.jpg").save(photos / "a.png")
    Path("out/a.png").unlink()
    assert "all-2.json" in cli(*SEGMENT, "--skip-existing").stderr
    assert Path("all-2.json").read_bytes() == before
    areas = [[a["area"] for a in dataset()["annotations"] if a["image_id"] == n] for n in (1, 2)]
    assert areas[0] == areas[1]


@pytest.mark.parametrize("text", ["{}", "[1]", "no JSON", None])
def test_another_file_is_not_added_to(cli, photos, text):
    if text:
        Path("all.json").write_text(text)
    else:
        cli("regions", "photos/a.png", "-o", "a.png", "--coco", "all.json")
    before = Path("all.json").read_bytes()
    assert "exists" in cli(*SEGMENT).stderr
    assert "Cannot add to all.json" in cli(*SEGMENT, "--skip-existing").stderr
    assert Path("all.json").read_bytes() == before


@pytest.mark.parametrize("command", ["segment", "superpixels", "regions", "foreground", "quantize"])
def test_every_command_writes_svg_with_a_tolerance(cli, photos, command):
    for name, tolerance in ("exact.svg", 0), ("smooth.svg", 2):
        assert cli(command, "photos/a.png", "-o", name, "--tolerance", tolerance).exit_code == 0
    assert "crispEdges" in Path("exact.svg").read_text()
    assert "crispEdges" not in Path("smooth.svg").read_text()
    assert cli(command, "photos/a.png", "--tolerance", 2).exit_code == 2


def test_paint_writes_the_picture_and_a_later_run_passes_over_it(cli, photos):
    assert cli("segment", "photos/a.png", "--paint").exit_code == 0
    assert (ik.read_image("photos/a-painted.png") == ik.segment("photos/a.png").to_array()).all()
    assert "painted" not in cli("segment", "photos", "--dry-run").stdout


def test_a_logo_is_traced_with_no_option_and_its_own_colours_are_reported(cli):
    y, x = np.mgrid[:64, :64]
    Image.fromarray(np.uint8(255 * (np.hypot(x - 30.3, y - 31.6) - 20).clip(0, 1))).save("a.png")
    done = cli("quantize", "a.png", "-o", "a.svg")
    assert "2 colours" in done.output
    assert Path("a.svg").read_text().count("<path") == 2
