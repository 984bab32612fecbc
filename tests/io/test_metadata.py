"""Pixel sizes, voxel sizes and channel names, from each kind of file to each kind of output."""

from io import BytesIO

import numpy as np
import pytest
import tifffile
import zarr

import imgkmeans as ik
from imgkmeans.io.formats.tiff import encode
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import load
from imgkmeans.io.tiles.api import open_large_file


@pytest.fixture
def volume(rng):
    return rng.integers(0, 256, (5, 32, 48), np.uint8)


def sizes(image, **reading):
    metadata = load(image, **reading).metadata
    return metadata.plane_step, metadata.pixel_size, metadata.unit


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"unit": "micron"}, (1, (0.5, 0.25), "µm")),
        ({"unit": "\\u00B5m", "spacing": -3}, (3, (0.5, 0.25), "µm")),
        ({"unit": "um", "zunit": "nm", "spacing": 300}, (0.3, (0.5, 0.25), "µm")),
        ({"unit": "um", "yunit": "mm"}, (1, (500, 0.25), "µm")),
        ({"unit": "um", "zunit": "sec"}, (None, (0.5, 0.25), "µm")),
        ({"unit": "um", "axes": "TYX"}, (None, (0.5, 0.25), "µm")),
        ({}, (None, None, "pixel")),
    ],
)
def test_imagej(tiff, volume, stated, expected):
    file = tiff(volume, imagej=True, resolution=(4, 2), metadata={"axes": "ZYX", **stated})
    assert sizes(file) == expected
    assert sizes(file, frame=1) == (None, *expected[1:])


def test_mixed_ome_units_in_memory_and_in_tiles(volume, tmp_path):
    stated = {"PhysicalSizeZ": 0.002, "PhysicalSizeZUnit": "mm", "PhysicalSizeX": 0.25}
    stated |= {"PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm", "axes": "ZYX"}
    tifffile.imwrite(path := tmp_path / "a.tif", volume, ome=True, tile=(16, 16), metadata=stated)
    for image in path, open_large_file(path, None, max_pixels=9):
        ik.segment(image, 2).save(tmp_path / "labels.tif")
        assert sizes(tmp_path / "labels.tif") == (2, (0.5, 0.25), "µm")


@pytest.mark.parametrize(("pages", "step"), [(1, None), (2, None), (2, 3.0)])
@pytest.mark.parametrize(
    ("channels", "dtype", "meaning"),
    [
        (1, "u1", {"rgb": np.uint8([[1, 2, 3]])}),
        (1, "u2", {"nodata": 0}),
        (1, "u4", {}),
        (3, "u1", {}),
        (3, "u2", {}),
        (4, "u1", {}),
        (2, "u1", {}),
        (5, "f4", {"color": False}),
    ],
)
def test_every_kind_of_tiff_keeps_the_size(pages, step, channels, dtype, meaning):
    metadata = Metadata(pixel_size=(0.5, 0.25), plane_step=step, unit="Å")
    pixels = np.zeros((pages, 6, 7, channels), dtype)
    file = BytesIO(encode(pixels, metadata, **meaning))
    assert sizes(file) == (step, (0.5, 0.25), "Å")
    plain = BytesIO(encode(pixels, Metadata(), **meaning))
    assert np.array_equal(ik.read_image(file), ik.read_image(plain))


@pytest.mark.parametrize(
    "save",
    [
        lambda image, path: ik.segment(image, 2).save(path),
        lambda image, path: ik.superpixels(image, 9).save(path),
        lambda image, path: ik.quantize(image, 4).save(path),
        lambda image, path: ik.foreground(image).save(path),
    ],
)
def test_a_pixel_size_reaches_the_outputs(tiff, photo, tmp_path, save):
    file = tiff(photo[:40, :40], imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    save(file, tmp_path / "out.tif")
    assert sizes(tmp_path / "out.tif") == (None, (0.25, 0.25), "µm")


def test_a_turned_image_turns_its_pixels(tiff, volume):
    options = {"resolution": (4, 2), "metadata": {"unit": "um"}, "extratags": [(274, "H", 1, 6)]}
    assert sizes(tiff(volume[0], imagej=True, **options))[1] == (0.25, 0.5)


def scale(*factors, **ends):
    return {"type": "scale", "scale": factors, **ends}


AXES = [
    {"name": "z", "type": "space", "unit": "nanometer"},
    *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx"),
]
MULTISCALES = {
    "0.5": {
        "axes": AXES,
        "datasets": [{"path": "0", "coordinateTransformations": [scale(1000, 1, 0.5)]}],
        "coordinateTransformations": [scale(2, 0.5, 0.5)],
    },
    "0.6": {
        "coordinateSystems": [{"name": "other", "axes": []}, {"name": "physical", "axes": AXES}],
        "datasets": [
            {
                "path": "0",
                "coordinateTransformations": [
                    {
                        "type": "sequence",
                        "transformations": [scale(2000, 0.5, 0.25), {"type": "translation"}],
                        "input": {"path": "0"},
                        "output": {"name": "physical"},
                    }
                ],
            }
        ],
    },
}


@pytest.mark.parametrize("version", MULTISCALES)
def test_ome_zarr(volume, tmp_path, version):
    group = zarr.create_group({}, attributes={"ome": {"multiscales": [MULTISCALES[version]]}})
    group.create_array("0", data=volume)
    result = ik.segment(group, 2)
    result.save(tmp_path / "labels.tif")
    result.save(tmp_path / "labels.zarr")
    for image in group, tmp_path / "labels.tif", zarr.open(tmp_path / "labels.zarr"):
        assert load(image).layout.shape == volume.shape
        assert sizes(image) == (2, (0.5, 0.25), "µm")
    assert sizes(group, frame=1) == (None, (0.5, 0.25), "µm")


def names(image, **reading):
    return load(image, **reading).metadata.channel_names


def test_ome_channel_names(tiff, volume):
    stated = {"axes": "CYX", "Channel": {"Name": ["DNA", "PH3", "GFP"]}}
    file = tiff(volume[:3], ome=True, photometric="minisblack", metadata=stated)
    assert names(file) == names(file, channel_axis=0) == ("DNA", "PH3", "GFP")
    assert names(file, channel_axis=0, channel_order="bgr") == ("GFP", "PH3", "DNA")
    assert names(file, channel_axis=None) is None
    assert names(tiff(volume, ome=True, metadata={"axes": "CYX"})) is None


@pytest.mark.parametrize(("labels", "expected"), [("abab", ("a", "b")), ("abcd", None)])
def test_imagej_labels_name_channels_if_they_repeat(tiff, volume, labels, expected):
    stack = volume[:4].reshape(2, 2, 32, 48)
    file = tiff(stack, imagej=True, metadata={"axes": "ZCYX", "Labels": list(labels)})
    assert names(file) == expected


def test_gdal_band_descriptions(tiff, volume):
    item = '<Item name="DESCRIPTION" sample="1" role="description">red &amp;amp; edge</Item>'
    for text, expected in (f"<a>{item}</a>", ("", "red & edge", "", "", "")), (item[:9], None):
        tags = [(42112, "s", 0, text, True)]
        file = tiff(volume, photometric="minisblack", planarconfig="separate", extratags=tags)
        assert names(file) == expected


def test_ome_zarr_channel_names(volume):
    stated = {
        "multiscales": [{"datasets": [{"path": "0"}], "axes": list("cyx")}],
        "omero": {"channels": [{"label": "DNA"}, {"label": "PH3"}]},
    }
    group = zarr.create_group({}, attributes={"ome": stated})
    group.create_array("0", data=volume[:2])
    assert names(group) == ("DNA", "PH3")
