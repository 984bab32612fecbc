"""Finding the image in a Zarr store, and holding lazy arrays to the size limit."""

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import imgkmeans as ik


def converted(images):
    """A store as bioformats2raw lays it out."""
    root = zarr.create_group({}, zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for number, (name, rgb) in enumerate(images.items()):
        scales = [{"name": name, "datasets": [{"path": "0"}], "axes": list("tczyx")}]
        group = root.create_group(str(number), attributes={"multiscales": scales})
        group.create_array("0", data=np.moveaxis(rgb, -1, 0)[None, :, None])
    return root


def test_bioformats2raw(rgb):
    assert_array_equal(ik.read_image(converted({"": rgb, "macro image": rgb[:2]})), rgb)
    several = converted({"first": rgb, "second": rgb[:2]})
    with pytest.raises(ik.Error, match=r"2 images.*--frame"):
        ik.read_image(several)
    assert_array_equal(ik.read_image(several, frame=1), rgb[:2])


@pytest.mark.parametrize("names", [["band", "y", "x"], ["lat", "lon", "band"]])
def test_xarray(rng, names):
    bands = rng.random((8, 9, 6))
    group = zarr.create_group({}, zarr_format=2)
    stored = np.moveaxis(bands, -1, names.index("band"))
    array = group.create_array("data", data=stored, attributes={"_ARRAY_DIMENSIONS": names})
    group.create_array("band", data=np.arange(6), attributes={"_ARRAY_DIMENSIONS": ["band"]})
    for store in array, group:
        assert_array_equal(ik.read_image(store), bands)


def never_computed(*shape, chunks=1000):
    def fail(block):
        raise AssertionError("computed")

    return da.zeros(shape, chunks=chunks).map_blocks(fail, meta=np.empty((0,) * len(shape), "u1"))


@pytest.mark.parametrize(
    "task",
    [ik.read_image, ik.superpixels, ik.regions, ik.foreground, ik.extract_palette, ik.choose_k],
)
def test_a_task_that_needs_all_pixels_keeps_the_limit(task):
    with pytest.raises(ik.Error, match="max_pixels"):
        task(never_computed(40, 50, 3), max_pixels=1999)


def test_a_huge_lazy_table_of_points_is_not_loaded():
    with pytest.raises(ik.Error, match="sample"):
        ik.choose_k(never_computed(30000, 30000))


@pytest.mark.parametrize(
    "array", [never_computed(30000, 30000, 1, chunks=-1), never_computed(2048, 2048, 3000)]
)
def test_a_tile_must_fit(array):
    with pytest.raises(ik.Error, match="One tile"):
        ik.segment(array, channel_axis=-1)
