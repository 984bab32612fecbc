"""In chunks, every result equals the one in memory."""

import pickle
from io import BytesIO

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import imgkmeans as ik
from imgkmeans.io.tiles import arrays, tiff
from imgkmeans.io.tiles import image as tiling


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    for module, name in (tiling, "SIDE"), (tiling, "VOLUME_SIDE"), (arrays, "ZARR_SIDE"):
        monkeypatch.setattr(module, name, 128)
    monkeypatch.setattr(tiff, "TIFF_SIDE", 64)


@pytest.fixture(scope="module")
def images(photo):
    holed = photo.astype(np.float32) / 255
    holed[150:, 270:] = np.nan
    fading = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    fading[:40, :256, 3] = np.arange(256)
    return {
        "rgb": photo,
        "ragged": photo[:131, :259],
        "flat": photo // 128 * 255,
        "grey": photo[..., 0] * np.uint16(16),
        "holed": holed,
        "fading": fading,
        "volume": np.stack([np.roll(photo[:40, :140, 1], shift, 1) for shift in range(150)]),
    }


def in_chunks(array):
    return da.from_array(array, chunks=(97, 83, 2)[: array.ndim])


def assert_same(lazy, eager):
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), eager, strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rgb", {}),
        ("ragged", {"spatial": 0.5, "texture": 1}),
        ("rgb", {"smooth": 0, "channel_order": "bgr"}),
        ("grey", {}),
        ("holed", {}),
        ("fading", {}),
        ("volume", {"channel_axis": None, "smooth": 1, "spatial": 0.2}),
        ("volume", {"channel_axis": None, "frame": 7}),
    ],
)
def test_segment(images, name, options):
    lazy, eager = (ik.segment(x, 4, **options) for x in (in_chunks(images[name]), images[name]))
    assert_same(lazy.labels, eager.labels)
    assert_array_equal(lazy.centers, eager.centers)
    assert_allclose(lazy.to_array().compute(), eager.to_array(), rtol=1e-6, strict=True)
    table = eager.table()
    for column, values in lazy.table().items():
        (assert_allclose if values.dtype.kind == "f" else assert_array_equal)(values, table[column])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rgb", {"colors": 16}),
        ("ragged", {"colors": 8, "dither": "bayer"}),
        ("rgb", {"palette": "black white red", "dither": "blue-noise"}),
        ("flat", {}),
        ("grey", {"colors": 5}),
        ("holed", {"colors": 8}),
        ("fading", {"colors": 8}),
        ("flat", {"colors": 3, "nodata": 255}),
    ],
)
def test_quantize(images, name, options, tmp_path):
    lazy, eager = (ik.quantize(x, **options) for x in (in_chunks(images[name]), images[name]))
    assert_same(lazy.indices, eager.indices)
    assert_same(lazy.to_array(), eager.to_array())
    assert lazy.palette == eager.palette
    assert_array_equal(lazy.palette.shares, eager.palette.shares)
    lazy.save(tmp_path / "lazy.tif")
    eager.save(tmp_path / "eager.tif")
    assert_array_equal(*(ik.read_image(tmp_path / f"{each}.tif") for each in ("lazy", "eager")))


def test_channels_first_zarr_with_a_lazy_mask(photo):
    planar, mask = np.moveaxis(photo, -1, 0), photo[..., 0] > 60
    store = zarr.array(planar, chunks=(1, 50, 70))
    lazy = ik.quantize(store, 8, channel_axis=0, mask=in_chunks(mask))
    assert_same(lazy.to_array(), ik.quantize(planar, 8, channel_axis=0, mask=mask).to_array())


def test_a_model_is_fitted_on_chunks_and_applied_at_another_depth(images):
    photo, holed = images["rgb"], images["holed"]
    model = ik.fit_segmenter([photo[:50], in_chunks(photo)], 3, spatial=0.3)
    assert_array_equal(model.centers, ik.fit_segmenter([photo[:50], photo], 3, spatial=0.3).centers)
    lazy = pickle.loads(pickle.dumps(ik.segment(in_chunks(holed), model=model)))
    assert_same(lazy.labels, ik.segment(holed, model=model).labels)


@pytest.mark.parametrize("name", ["ragged", "volume"])
def test_labels_are_saved_tile_by_tile_beyond_the_pixel_limit(images, name, tmp_path):
    options = {"channel_axis": None} if name == "volume" else {}
    lazy = ik.segment(in_chunks(images[name]), 3, max_pixels=100, **options)
    for file in "a.tif", "a.zarr", "a.zarr":
        lazy.save(tmp_path / file)
    labels = ik.segment(images[name], 3, **options).labels
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), labels)
    assert_array_equal(zarr.open(tmp_path / "a.zarr")[:], labels)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "a.zarr"]


def test_a_store_never_replaces_another_folder(photo, tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(FileExistsError):
        ik.segment(in_chunks(photo)).save(tmp_path, "zarr")
    assert (tmp_path / "mine.txt").exists()


def test_memberships(photo, tmp_path):
    lazy, eager = (ik.segment(x, 3, algorithm="fuzzy") for x in (in_chunks(photo), photo))
    assert_same(lazy.memberships, eager.memberships)
    lazy.save_memberships(tmp_path / "shares.tif")
    assert_array_equal(tifffile.imread(tmp_path / "shares.tif"), eager.memberships)


@pytest.mark.parametrize(
    "work",
    [
        lambda image, **limit: ik.segment(image, min_size=9, **limit).labels,
        lambda image, **limit: ik.segment(image, **limit).overlay(),
        lambda image, **limit: ik.quantize(image, 4, dither=True, **limit).indices,
        lambda image, **limit: ik.quantize(image, 4, **limit).to_bytes("png"),
    ],
)
def test_what_needs_all_pixels_is_done_in_memory_or_refused(photo, work):
    assert_array_equal(work(in_chunks(photo)), work(photo))
    with pytest.raises(ik.Error, match="needs all 60,000 pixels"):
        work(in_chunks(photo), max_pixels=100)


def test_a_lazy_mask_leaves_out_nan(photo):
    mask = np.where(photo[..., 0] > 99, 1, np.nan)
    labels = ik.segment(in_chunks(photo), 2, mask=in_chunks(mask)).labels
    assert_array_equal(labels > 0, mask == 1)


def test_quantize_keeps_its_format(photo):
    lazy = ik.quantize(in_chunks(photo), 8, format="gif")
    lazy.save(file := BytesIO())
    expected = ik.quantize(photo, 8, format="gif").to_bytes()
    assert lazy.to_bytes() == lazy.compute().to_bytes() == file.getvalue() == expected


def test_a_volume_taught_by_hints_overlaps_little_in_depth(monkeypatch):
    monkeypatch.setattr(tiling, "SIDE", 16)
    random = np.random.default_rng(0)
    truth = (
        1 + (np.arange(60)[:, None, None] // 7 + np.arange(32) // 16) % 2 + np.zeros((32, 1), int)
    )
    volume = random.normal(truth, 1).astype(np.float32)
    hints = truth * (random.random(truth.shape) < 0.01)
    model = ik.fit_segmenter([volume], hints=[hints], channel_axis=None, smooth=1)
    lazy = ik.segment(da.from_array(volume), model=model, channel_axis=None).labels
    assert max(lazy.chunks[0]) < 20
    assert_array_equal(lazy, ik.segment(volume, model=model, channel_axis=None).labels)


@pytest.mark.parametrize(
    ("task", "further_pass"),
    [(ik.quantize, lambda result: result.palette.shares), (ik.segment, ik.Segmentation.table)],
    ids=["quantize", "segment"],
)
def test_progress_runs_to_one_on_each_pass(photo, task, further_pass):
    reports = []
    result = task(in_chunks(photo), 4, progress=reports.append)
    assert reports[-1] == 1
    reports.clear()
    further_pass(result)
    assert reports == sorted(reports)
    assert reports[-1] == 1
