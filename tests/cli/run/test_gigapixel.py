"""A low pixel limit sends small tiled files down the path of gigapixel ones."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

import imgkmeans as ik
from imgkmeans.io.tiles import arrays, tiff
from imgkmeans.io.tiles import image as tiling

BEYOND = "--max-pixels", 1000
PIXEL_SCALE = 33550


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    for module, name in (tiling, "SIDE"), (arrays, "ZARR_SIDE"), (tiff, "TIFF_SIDE"):
        monkeypatch.setattr(module, name, 128)


def planar(photo):
    return np.ascontiguousarray(np.moveaxis(photo, -1, 0))


KINDS = {
    "deflate": lambda photo: {"data": photo, "compression": "zlib", "predictor": True},
    "jpeg": lambda photo: {"data": photo, "compression": "jpeg"},
    "planar": lambda photo: {"data": planar(photo), "photometric": "rgb", "planarconfig": 2},
    "ome": lambda photo: {"data": planar(photo)[:2], "ome": True, "metadata": {"axes": "CYX"}},
    "stack": lambda photo: {"data": planar(photo), "photometric": "minisblack"},
    "single axes": lambda photo: {
        "data": planar(photo)[None, :, None],
        "photometric": "minisblack",
        "metadata": {"axes": "TZCYX"},
    },
    "geo": lambda photo: {
        "data": (photo[..., 0] // 8).astype(">i2"),
        "byteorder": ">",
        "extratags": [(PIXEL_SCALE, "d", 3, (30, 30, 0)), (42113, "s", 0, "3")],
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_tiled_tiff_is_segmented_as_in_memory(cli, photo, kind):
    tifffile.imwrite("in.tif", tile=(48, 80), **KINDS[kind](photo))
    assert cli("segment", "in.tif", "-o", "whole.tif", "--table", "whole.csv").exit_code == 0
    assert cli("segment", "in.tif", "--table", "tiles.csv", *BEYOND).exit_code == 0
    with tifffile.TiffFile("in-labels.tif") as file:
        assert file.pages[0].is_tiled
        assert (PIXEL_SCALE in file.pages[0].tags) == (kind == "geo")
        assert_array_equal(file.asarray(), tifffile.imread("whole.tif"))
    assert Path("tiles.csv").read_text() == Path("whole.csv").read_text()


@pytest.mark.parametrize("command", ["quantize", "segment"])
def test_a_shared_fit_takes_in_tiled_images(cli, photos, photo, contents, command):
    tifffile.imwrite(photos / "slide.tif", photo, tile=(64, 64))
    arguments = command, "photos", "--shared", "--format", "tif"
    assert cli(*arguments, "-o", "whole").exit_code == 0
    assert cli(*arguments, "-o", "tiles", "--max-pixels", 10_000).exit_code == 0
    whole, tiles = contents("whole"), contents("tiles")
    assert [name for name in whole if whole[name] != tiles[name]] == ["slide.tif"]
    assert_array_equal(ik.read_image("tiles/slide.tif"), ik.read_image("whole/slide.tif"))


def test_a_store_gives_a_store(cli, photo):
    zarr.create_array("in.zarr", data=photo, chunks=(64, 64, 3))
    assert cli("quantize", "in.zarr/", "--colors", 8, *BEYOND).exit_code == 0
    assert_array_equal(zarr.open("in-8colors.zarr")[:], ik.quantize(photo, 8).to_array())
    assert cli("quantize", "in.zarr", "--colors", 8).exit_code == 1
    assert cli("palette", "in.zarr").stdout.split() == ik.extract_palette(photo).hex


def test_ome_zarr_channels_are_bands(cli, photo):
    group = zarr.open_group("in.zarr")
    zarr.create_array("in.zarr", name="0", data=planar(photo)[None, :2, None])
    axes = [{"name": name} for name in "tczyx"]
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}]}]}
    assert cli("segment", "in.zarr", "-o", "out.tif", *BEYOND).exit_code == 0
    assert_array_equal(tifffile.imread("out.tif"), ik.segment(photo[..., :2], space="raw").labels)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("strips.tif", "limit"),
        ("cut.tif", "damaged"),
        ("tiles.tif --overlay", "overlay"),
        ("tiles.tif -o out.png", "tiff"),
        ("absent.zarr", "does not exist"),
        ("tiles.tif -o tiles.tif --force", "also an input"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(cli, photo, contents, arguments, cause):
    tifffile.imwrite("strips.tif", photo)
    tifffile.imwrite("tiles.tif", photo, tile=(64, 64), compression="zlib")
    Path("cut.tif").write_bytes(Path("tiles.tif").read_bytes()[:-9000])
    before = contents(".")
    result = cli("segment", *arguments.split(), *BEYOND)
    assert result.exit_code != 0
    assert cause in result.stderr
    assert contents(".") == before
