"""What a label map gives besides its table: polygons, neighbours, pictures and files."""

import io
import json
from dataclasses import replace
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import pytest
import rasterio
import rasterio.features
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask
from rasterio.transform import Affine

import imgkmeans as ik
from imgkmeans.io.labels.encoding import label_colors
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source
from imgkmeans.io.tiles import image as tiles
from imgkmeans.io.tiles.api import open_large_file
from imgkmeans.io.vectors import geojson

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(0, 4, (20, 30))
IMAGE = RANDOM.integers(0, 256, (20, 30, 3), np.uint8)
from_labels = ik.Segmentation.from_labels


def saved(result, format, **options):
    result.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_a_feature_is_a_component_with_its_area_and_mean_colour(monkeypatch):
    monkeypatch.setattr(geojson, "_BLOCK_POINTS", 100)
    covered = np.zeros_like(LABELS)
    for feature in json.loads(saved(from_labels(LABELS, IMAGE), "geojson"))["features"]:
        inside = rasterio.features.rasterize([feature["geometry"]], LABELS.shape) > 0
        properties = feature["properties"]
        assert properties["area"] == inside.sum()
        color = np.frombuffer(bytes.fromhex(properties["mean_color"][1:]), np.uint8)
        assert np.abs(color - IMAGE[inside].mean(0)).max() <= 0.5
        covered += inside * properties["label"]
    assert (covered == LABELS).all()


def test_measurements_are_given_as_means():
    result = from_labels([[1, 1, 2]], np.array([[0.25, 0.5, -3e12]]))
    features = json.loads(saved(result, "geojson"))["features"]
    assert [feature["properties"]["intensity_mean"] for feature in features] == [0.375, -3e12]


def test_a_gap_in_a_band_that_was_not_classified_spoils_no_mean():
    bands = np.array([[[1, 5], [1, np.nan], [9, np.nan]]]).repeat(3, -1)
    result = ik.segment(bands, 2, bands=[0], channel_axis=-1)
    features = json.loads(saved(result, "geojson"))["features"]
    assert [feature["properties"]["intensity_mean-5"] for feature in features] == [5, None]
    assert "intensity_mean-5" not in features[1]["properties"]["measurements"]


@pytest.mark.parametrize("image", [IMAGE, IMAGE / 255, IMAGE[..., 0]], ids=["8", "float", "gray"])
@pytest.mark.parametrize("category", [None, "cell"])
def test_geojson_has_what_qupath_reads(image, category):
    """Its reader wants no text as `color`, a name and a colour for a class, and only numbers."""
    result = from_labels(LABELS, image, category=category)
    for feature in json.loads(saved(result, "geojson"))["features"]:
        properties = feature["properties"]
        label = properties["label"]
        assert "color" not in properties
        assert properties.get("objectType") == (category and "detection")
        assert properties["classification"] == {
            "name": category or str(label),
            "color": label_colors(3)[1 if category else label].tolist(),
        }
        numbers = {
            name: value for name, value in properties.items() if name.startswith(("ar", "in"))
        }
        assert properties["measurements"] == numbers


def test_names_reach_every_file_as_text():
    result = from_labels(LABELS, IMAGE)
    result.names = names = ["water", '<b> & "c"', "forêt\\"]
    assert result.table()["name"].tolist() == names
    assert [each["name"] for each in json.loads(saved(result, "json"))["categories"]] == names
    for feature in json.loads(saved(result, "geojson"))["features"]:
        own = feature["properties"]
        assert own["name"] == own["classification"]["name"] == names[own["label"] - 1]
    layers = ElementTree.fromstring(saved(result, "svg"))
    assert [g.get("{http://www.inkscape.org/namespaces/inkscape}label") for g in layers] == names


@pytest.mark.parametrize(
    "names", ["ab", "folders", [*"ab"], [*"aba"], [*"ab\n"], [*"ab "], [1, 2, 3]]
)
def test_names_that_are_missing_repeated_or_no_words_are_refused(names):
    with pytest.raises(ik.OptionError, match="names"):
        from_labels(LABELS, IMAGE).names = names


def test_a_lazy_result_keeps_its_names_when_computed():
    result = ik.segment(da.from_array(IMAGE), 2)
    result.names = "dark", "light"
    assert result.table()["name"].tolist() == list(result.compute().names) == ["dark", "light"]


@pytest.mark.parametrize(
    ("stated", "endings"),
    [
        (["DNA", "µ-tubulin"], ["DNA", "µ-tubulin"]),
        (["", "0"], ["0", "1"]),
        (["a", "a"], ["0", "1"]),
    ],
)
def test_columns_name_the_files_channels(stated, endings):
    bands, metadata = IMAGE.transpose(2, 0, 1)[:2], {"axes": "CYX", "Channel": {"Name": stated}}
    tifffile.imwrite(file := io.BytesIO(), bands, ome=True, metadata=metadata)
    result = from_labels(LABELS, file)
    table = result.table(["intensity_max", "centroid_weighted", "inertia_tensor"])
    feature = json.loads(saved(result, "geojson"))["features"][0]
    assert {"centroid-1", "inertia_tensor-0-1"} <= set(table)
    for band, ending in zip(bands, endings, strict=True):
        assert table[f"intensity_mean-{ending}"][0] == pytest.approx(band[LABELS == 1].mean())
        assert table[f"intensity_max-{ending}"][0] == band[LABELS == 1].max()
        assert f"centroid_weighted-0-{ending}" in table
        assert f"intensity_mean-{ending}" in feature["properties"]["measurements"]


@pytest.mark.parametrize("shape", [(20, 30), (3, 20, 30)])
def test_a_preview_shows_the_image_its_mean_colours_and_their_shares(shape):
    labels = np.broadcast_to(1 + (np.arange(30) >= 10), shape)
    image = np.uint8([(0, 0, 0), (200, 0, 0), (0, 0, 200)])[labels]
    sheet = from_labels(labels, image).preview()
    red, blue = ((sheet == color).all(-1) for color in [(200, 0, 0), (0, 0, 200)])
    assert (red[100].sum(), blue[100].sum()) == (2 * 107, 2 * 213)
    assert red[-20].sum() / (red | blue)[-20].sum() == pytest.approx((1 / 3 + 1 / 2) / 2, 0.01)


@pytest.mark.parametrize("format", ["geojson", "svg", "json"])
@pytest.mark.parametrize("tolerance", [0, 1])
def test_a_map_without_labels_gives_an_empty_file(format, tolerance):
    result = from_labels(0 * LABELS, IMAGE)
    assert result.polygons(tolerance) == []
    data = saved(result, format, tolerance=tolerance)
    assert data.count(b"<") == 2 if format == "svg" else [] in json.loads(data).values()


def test_coco_polygons_keep_their_holes():
    labels = RANDOM.integers(0, 6, (12, 14)).clip(0, 1).repeat(3, 0).repeat(3, 1)
    data = json.loads(saved(from_labels(labels, labels), "json", tolerance=0.1))
    (annotation,) = data["annotations"]
    mask = coco_mask.merge(coco_mask.frPyObjects(annotation["segmentation"], *labels.shape))
    assert mask["counts"] == coco_mask.encode(np.asfortranarray(labels, np.uint8))["counts"]


def test_flat_formats_refuse_a_volume_and_others_a_tolerance():
    volume = np.stack([LABELS, LABELS]).astype(np.uint8)
    result = from_labels(volume, volume, channel_axis=None)
    for call in [
        result.polygons,
        lambda: saved(result, "svg"),
        lambda: saved(result, "geojson"),
        lambda: saved(ik.quantize(volume, channel_axis=None), "svg"),
    ]:
        with pytest.raises(ik.Error, match="flat image, not 2 planes"):
            call()
    with pytest.raises(ik.Error, match="PNG has no outlines"):
        saved(result, "png", tolerance=1)
    with pytest.raises(ik.Error, match="tolerance must be"):
        saved(result, "svg", tolerance=np.nan)


@pytest.mark.parametrize("label", [-1, 4])
def test_labels_that_were_edited_out_of_range_are_refused(label):
    result = from_labels(LABELS, IMAGE)
    result.labels[0, 0] = label
    for call in result.polygons, result.adjacency:
        with pytest.raises(ik.Error, match="from 0 to 3"):
            call()


@pytest.mark.parametrize("shape", [(1, 1), (9, 11), (4, 5, 6)])
def test_adjacency_counts_shared_sides(shape, monkeypatch):
    monkeypatch.setattr("imgkmeans.segmentation.partitions.adjacency._BLOCK_PIXELS", 20)
    labels = RANDOM.integers(0, 5, shape)
    expected = np.zeros((labels.max() + 1,) * 2, int)
    for axis in range(labels.ndim):
        lines = np.moveaxis(labels, axis, 0)
        np.add.at(expected, (lines[1:], lines[:-1]), lines[1:] != lines[:-1])
    found = from_labels(labels, labels, channel_axis=None).adjacency()
    assert np.array_equal(found.toarray(), (expected + expected.T)[1:, 1:])


@pytest.mark.parametrize("format", ["png", "tif", "npy"])
def test_saved_labels_come_back(format):
    file = io.BytesIO(saved(from_labels(LABELS, IMAGE), format))
    assert (from_labels(file, IMAGE).labels == LABELS).all()


def test_from_labels_copies_them_and_leaves_out_what_the_image_does():
    labels = LABELS.astype(np.int32)
    assert (from_labels(labels, IMAGE, mask=LABELS != 2).labels == LABELS * (LABELS != 2)).all()
    assert (labels == LABELS).all()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (-LABELS, "from 0"),
        (LABELS / 2, "whole"),
        (LABELS << 40, "gaps"),
        (LABELS.T, "shape"),
        (Image.fromarray(IMAGE), "colours"),
    ],
)
def test_from_labels_refuses_what_are_no_labels(labels, message):
    with pytest.raises(ik.Error, match=message):
        from_labels(labels, IMAGE)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_label_tiff_has_colours_for_gdal_and_numbers_for_everyone():
    data = saved(from_labels(LABELS, IMAGE), "tif")
    with rasterio.open(io.BytesIO(data)) as file:
        assert [list(file.colormap(1)[n][:3]) for n in range(4)] == label_colors(3).tolist()
    for read in ik.read_image, Image.open, tifffile.imread:
        assert np.array_equal(read(io.BytesIO(data)), LABELS)
    plain = saved(from_labels(LABELS, IMAGE), "tif", gray=True)
    assert tifffile.TiffFile(io.BytesIO(plain)).pages[0].colormap is None


@pytest.mark.parametrize(
    ("axes", "sizes", "unit", "area"),
    [("YX", {}, "µm²", 0.125), ("ZYX", {"PhysicalSizeZ": 4}, "µm³", 0.5)],
)
def test_a_calibrated_file_adds_physical_columns(axes, sizes, unit, area):
    labels = np.broadcast_to(LABELS, (5, 20, 30)[-len(axes) :]).astype(np.uint8)
    metadata = {"axes": axes, "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, **sizes}
    tifffile.imwrite(file := io.BytesIO(), labels, ome=True, metadata=metadata)
    result = from_labels(labels, file)
    table, plain = result.table(), from_labels(labels, labels, channel_axis=None).table()
    assert all(np.array_equal(table[name], column) for name, column in plain.items())
    assert np.array_equal(table["physical_area"], area * table["area"])
    assert set(table["area_unit"]) == {unit}
    last = len(axes) - 1
    assert np.array_equal(table[f"physical_centroid-{last}"], table[f"centroid-{last}"] / 4)
    again = from_labels(labels, io.BytesIO(saved(result, "tif"))).table()
    assert again["physical_area"] == pytest.approx(table["physical_area"])


def test_tiles_give_the_same_areas_and_painting(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "SIDE", 512)
    monkeypatch.setattr("imgkmeans.io.tiles.api.WORTH_TILING", 0)
    pixels, path = LABELS.repeat(30, 0).repeat(20, 1).astype(np.uint8) * 60, tmp_path / "a.tif"
    grid = Affine(0.08, 0.06, 10, 0.06, -0.08, 20)
    with rasterio.open(path, "w", "GTiff", 600, 600, 1, 4326, grid, "uint8", tiled=True) as file:
        file.write(pixels, 1)
    whole, tiled = ik.segment(path, 3), ik.segment(open_large_file(path, "synchronous"), 3)
    assert isinstance(tiled.labels, da.Array)
    for name in "physical_area", "map_x", "map_y":
        assert tiled.table()[name] == pytest.approx(whole.table()[name])
    assert (tifffile.imread(io.BytesIO(saved(tiled, "tif", paint=True))) == whole.to_array()).all()
    assert tifffile.TiffFile(io.BytesIO(saved(tiled, "tif"))).pages[0].colormap is not None


@pytest.mark.parametrize("format", ["png", "tif", "npy", "webp"])
def test_paint_writes_the_mean_colours(format):
    result = from_labels(LABELS, IMAGE)
    assert (ik.read_image(io.BytesIO(saved(result, format, paint=True))) == result.to_array()).all()


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1 / 255)])
def test_paint_keeps_alpha_and_hides_what_is_transparent(scale):
    alpha = np.uint8([0, 128, 255, 255])[LABELS]
    result = from_labels(LABELS, np.dstack([IMAGE, alpha]) * scale)
    painted = ik.read_image(io.BytesIO(saved(result, "png", paint=True)))
    assert (painted[..., 3] == alpha).all()
    assert not painted[alpha == 0].any()


def test_bands_are_painted_whole_in_a_tiff_and_as_a_picture_in_a_png():
    result = from_labels(LABELS + 1, RANDOM.normal(500, 90, (20, 30, 6)), channel_axis=-1)
    assert (
        tifffile.imread(io.BytesIO(saved(result, "tif", paint=True))) == result.to_array()
    ).all()
    assert len(Image.open(io.BytesIO(saved(result, "png", paint=True))).getcolors()) == 4


def test_fine_grained_classes_are_a_fill_and_small_superpixels_lines(photo):
    labels, gray = RANDOM.integers(0, 4, (90, 90)), np.full((90, 90), 100, np.uint8)
    result = from_labels(labels, gray)
    expected = np.where(labels[..., None], 50 + label_colors(3)[labels] // 2, 100)
    assert (result.overlay() == expected).all()
    for lines in (
        result.overlay(fill=False),
        result.overlay(width=1),
        ik.superpixels(photo, 5000).overlay(),
    ):
        assert (lines == (255, 255, 0)).all(-1).mean() > 0.15


def test_stains_are_measured_beside_the_images_own_bands():
    amounts = np.random.default_rng(1).random((20, 30, 2), np.float32)
    stains = Source.from_array(amounts, metadata=Metadata(channel_names=("hematoxylin", "dab")))
    stains = replace(stains, color_channels=0, has_alpha=False)
    labels = np.int32(np.arange(30) // 10 + 1) * np.ones((1, 20, 1), np.int32)
    result = ik.Segmentation(labels, 3, Source.from_array(IMAGE), stains=lambda _: stains)
    table, dab = result.table(["intensity_max", "perimeter"]), amounts[:, :10, 1]
    assert table["intensity_max-1"][0] == IMAGE[:, :10, 1].max()
    assert table["intensity_max-dab"][0] == dab.max()
    assert table["intensity_mean-dab"][0] == pytest.approx(dab.mean())
    measured = json.loads(saved(result, "geojson"))["features"][0]["properties"]["measurements"]
    assert measured["intensity_mean-dab"] == pytest.approx(dab.mean())
