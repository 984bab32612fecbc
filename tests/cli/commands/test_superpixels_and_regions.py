import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import imgkmeans as ik


@pytest.mark.parametrize("name", ["superpixels", "regions"])
def test_labels_overlay_and_table_are_the_library_s(name, cli, photos):
    done = cli(name, photos / "a.png", "--count", 9, "--overlay", "--table", "t.csv", "--json")
    assert done.exit_code == 0
    assert json.loads(done.stdout)["count"] == 9
    expected = getattr(ik, name)(photos / "a.png", 9)
    for suffix, pixels in ("", expected.labels), ("-overlay", expected.overlay()):
        with Image.open(photos / f"a-{name}{suffix}.png") as written:
            np.testing.assert_array_equal(written, pixels)
    rows = csv.DictReader((photos.parent / "t.csv").read_text("utf-8-sig").splitlines())
    assert [int(row["area"]) for row in rows] == expected.table()["area"].tolist()


def test_a_stack_gives_a_stack_of_supervoxels(cli, photo):
    volume = photo[..., 1].reshape(10, 60, 100)
    tifffile.imwrite("stack.tif", volume, imagej=True, metadata={"axes": "ZYX"})
    options = "--count", 300, "--spacing", "3,1,1", "--compactness", 2
    assert cli("superpixels", "stack.tif", *options).exit_code == 0
    expected = ik.superpixels(volume, 300, spacing=(3, 1, 1), compactness=2, channel_axis=None)
    np.testing.assert_array_equal(tifffile.imread("stack-superpixels.tif"), expected.labels)


@pytest.mark.parametrize("name", ["superpixels", "regions"])
def test_a_bad_count_is_wrong_usage(name, cli, photos):
    assert cli(name, photos, "--count", 0).exit_code == 2
