"""What GDAL writes is read as GDAL reads it, whole and tile by tile."""

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from imgkmeans.io.reading import load, request_for
from imgkmeans.io.tiles.tiff import TiffReader

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

HEIGHT, WIDTH = 70, 90
LOWEST = float(np.finfo(np.float32).min)
BLOCKS = {
    "strips": {"blockysize": 16},
    "tiles": {"tiled": True, "blockxsize": 32, "blockysize": 32},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def ramps(count, dtype):
    y, x = np.indices((HEIGHT, WIDTH))
    return np.stack([(x + y * band) / 3 + 20 * band + 10 for band in range(count)]).astype(dtype)


def write(path, bands, **options):
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **options) as f:
        f.write(bands)


def readings(path):
    yield load(path)
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
    if page.is_tiled:
        yield TiffReader(path, request_for()).read((slice(0, 1), slice(0, HEIGHT), slice(0, WIDTH)))


def assert_as_gdal(path, tolerance=0):
    with rasterio.open(path) as file:
        pixels, masks = np.moveaxis(file.read(), 0, -1), file.read_masks()
    visible = masks.all(axis=0) & np.isfinite(pixels).all(axis=-1)
    for source in readings(path):
        assert_allclose(source.pixels[0], pixels, atol=tolerance)
        assert_array_equal(True if source.visible is None else source.visible[0], visible)


@pytest.fixture(params=[(b, i) for b in BLOCKS for i in ("pixel", "band")], ids="-".join)
def layout(request):
    return BLOCKS[request.param[0]] | {"interleave": request.param[1]}


@pytest.mark.parametrize(
    ("count", "photometric"), [*((n, "minisblack") for n in (1, 2, 3, 4)), (3, "rgb"), (4, "rgb")]
)
def test_jpeg(path, layout, count, photometric):
    write(path, ramps(count, "u1"), compress="jpeg", photometric=photometric, **layout)
    assert_as_gdal(path, 2)


@pytest.mark.parametrize("compress", ["lerc", "lerc_deflate", "lerc_zstd"])
@pytest.mark.parametrize("count", [1, 3])
def test_lerc_keeps_nan(path, layout, compress, count):
    bands = ramps(count, "f4")
    bands[:, :35] = bands[0, 50, :5] = np.nan
    write(path, bands, compress=compress, **layout)
    assert_as_gdal(path)


@pytest.mark.parametrize("count", [2, 4])
def test_lerc_keeps_alpha(path, layout, count):
    bands = ramps(count, "u1")
    bands[-1], bands[:, :20] = 255, 0
    write(path, bands, compress="lerc", alpha="yes", **layout)
    assert_as_gdal(path)


@pytest.mark.parametrize("compress", ["none", "deflate", "lerc"])
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("f4", LOWEST), ("f4", np.nan), ("i2", -9999), ("i1", 5), ("u1", None)]
)
def test_sparse_blocks(path, layout, compress, dtype, nodata):
    bands = ramps(2, dtype)
    bands[:, :32] = nodata or 0
    write(path, bands, nodata=nodata, sparse_ok=True, compress=compress, **layout)
    assert_as_gdal(path)


def test_a_lone_strip_that_was_never_written(path):
    write(path, np.full((1, 8, 8), 7, "i2"), nodata=7, sparse_ok=True)
    assert_as_gdal(path)


@pytest.mark.parametrize("options", [{}, {"compress": "deflate", "predictor": 3}])
def test_half_floats(path, layout, options):
    write(path, ramps(2, "f4"), nbits=16, **options, **layout)
    assert_as_gdal(path)


@pytest.mark.parametrize("stored", [-9992, -10000])
def test_half_floats_round_their_nodata(tiff, stored):
    file = tiff(np.float16([[stored, -9984, 2]]), extratags=[(42113, "s", 0, "-9999")])
    assert load(file).valid.ravel().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("tag", "stored"),
    [
        ("-3.402823e+38", np.float32(LOWEST)),
        ("-3.40282e+038", np.float32(LOWEST)),
        ("3.4028235e+38", np.float32(-LOWEST)),
        ("-1.79769e+308", np.finfo(float).min),
        ("-9999.9", np.float32(-9999.9)),
        ("-9999.9", np.float64(np.float32(-9999.9))),
        ("9.96921e+36", np.float32(9.969209968386869e36)),
        ("-9999,5", np.float32(-9999.5)),
        ("-9999.0", np.int16(-9999)),
        *((tag, np.float32("nan")) for tag in ("-nan", "1.#QNAN", "-1.#IND", "-nan(ind)")),
        ("-1.#INF", np.float32("-inf")),
    ],
)
def test_nodata_as_programs_spell_it(path, tag, stored):
    band = ramps(1, stored.dtype)[0]
    band[:10] = stored
    tifffile.imwrite(path, band, tile=(32, 32), extratags=[(42113, "s", 0, tag)])
    assert_as_gdal(path)
    assert load(path).valid.sum() == (HEIGHT - 10) * WIDTH


def test_a_mask_page(path, layout):
    write(path, ramps(3, "u1"), **layout)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as file:
        file.write_mask(ramps(1, "u1")[0] > 20)
        file.build_overviews([2])
    assert_as_gdal(path)
