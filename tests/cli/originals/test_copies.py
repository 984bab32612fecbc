"""Under --skip-if-larger every asset gets an output, without a position, under its own name."""

import sys
from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import imgkmeans as ik
from imgkmeans.io.reading import load

PLACE = b"Rue-du-Secret"
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">' + PLACE + b"</x:xmpmeta>"
TRAILER = (8 + len(PLACE)).to_bytes(4) + b"mpvd" + PLACE
IMPOSSIBLE = "--skip-if-larger", "--max-bytes", 20

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


def located(image, suffix, **options):
    """A turned, wide-gamut file that names the place wherever its format can."""
    exif = Image.Exif()
    # Pillow crashes on writing a turned AVIF sequence.
    exif.update({274: 1 if suffix == "avif" and options else 6, 270: PLACE.decode()})
    exif.get_ifd(0x8825).update({1: "N", 2: (1.0, 2.0, 3.0), 18: PLACE.decode()})
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    options |= {"exif": exif.tobytes(), "xmp": XMP, "comment": PLACE, "pnginfo": text}
    options["icc_profile"] = imagecodecs.cms_profile("adobergb")
    stream = BytesIO()
    if suffix == "heic":
        pillow_heif.from_pillow(image).save(stream, **options)
    else:
        image.save(stream, suffix, **options)
    return stream.getvalue() + TRAILER


@pytest.mark.parametrize(
    ("suffix", "options", "copy"),
    [
        *[
            (suffix, {}, suffix)
            for suffix in ("jpeg", "png", "webp", "tiff", "gif", "avif", "heic")
        ],
        ("jpeg", {"progressive": True, "restart_marker_blocks": 2}, "jpeg"),
        *[(suffix, {"save_all": True}, suffix) for suffix in ("mpo", "png", "webp", "gif", "tiff")],
        ("avif", {"save_all": True}, "png"),
    ],
)
def test_a_copy_looks_the_same_and_has_no_position(cli, photo, contents, suffix, options, copy):
    first, second = (Image.fromarray(photo[:48, shift : shift + 64]) for shift in (0, 30))
    Path("in").mkdir()
    frames = {"append_images": [second], "duration": 50} if "save_all" in options else {}
    data = located(first, suffix, **frames, **options)
    Path(f"in/a.{suffix}").write_bytes(data)
    result = cli("quantize", "in", "-o", "out", *IMPOSSIBLE)
    assert (result.exit_code, list(contents("out"))) == (1, [f"a.{copy}"])
    assert "copied to" in result.stderr
    assert PLACE not in Path(f"out/a.{copy}").read_bytes()
    assert np.array_equal(ik.read_image(f"out/a.{copy}"), ik.read_image(f"in/a.{suffix}"))
    if suffix != "heic":
        assert not Image.open(BytesIO(contents("out")[f"a.{copy}"])).getexif().get_ifd(0x8825)


def test_a_named_file_gets_a_copy_only_in_its_own_format(cli, photos):
    for name in "a.png", "b.jpg":
        cli("quantize", photos / name, "-o", f"{name[0]}.png", *IMPOSSIBLE)
    assert np.array_equal(ik.read_image("a.png"), ik.read_image(photos / "a.png"))
    assert not Path("b.png").exists()


def test_a_piped_original_keeps_what_only_exif_says_of_its_look(cli, photo):
    exif = Image.Exif()
    exif.update({274: 8, 282: 300, 283: 150, 270: PLACE.decode()})
    exif.get_ifd(34665)[40965] = {1: "R03"}
    Image.fromarray(photo).save("a.jpg", quality=5, exif=exif)
    copy = cli("quantize", "-", "--skip-if-larger", input=Path("a.jpg").read_bytes()).stdout_bytes
    assert PLACE not in copy
    assert np.array_equal(ik.read_image(BytesIO(copy)), ik.read_image("a.jpg"))
    tags = Image.open(BytesIO(copy)).getexif()
    assert (tags[282], tags[283], tags.get_ifd(40965)) == (300, 150, {1: "R03"})


@pytest.mark.parametrize("options", [{"bigtiff": True, "tile": (16, 16)}, {"imagej": True}])
def test_a_stack_that_is_not_colour_is_copied(cli, options):
    stack = np.random.default_rng(0).normal(0, 99, (5, 32, 32)).astype("f4")
    tags = [(700, "B", len(XMP), XMP, False)]
    tifffile.imwrite(
        "a.tif", stack, extratags=tags, metadata={"axes": "ZYX", "place": PLACE.decode()}, **options
    )
    cli("quantize", "a.tif", "-o", "out/", "--skip-if-larger")
    assert PLACE not in Path("out/a.tif").read_bytes()
    assert np.array_equal(tifffile.imread("out/a.tif"), stack)


def test_a_copy_of_a_tiff_has_the_originals_compressed_pixels(cli, photo):
    tifffile.imwrite("a.tif", photo, compression="jpeg", description="secret")
    cli("quantize", "a.tif", "-o", "out/", "--skip-if-larger")
    original, copy = Path("a.tif").read_bytes(), Path("out/a.tif").read_bytes()
    assert len(copy) <= len(original)
    assert b"secret" not in copy
    assert np.array_equal(load("out/a.tif").pixels, load("a.tif").pixels)


def test_a_copy_of_a_raster_keeps_its_bands_and_nodata(cli):
    bands = np.random.default_rng(0).normal(0, 99, (32, 32, 4)).astype("f4")
    tags = [(42113, "s", 0, "-9999", True)]
    tifffile.imwrite("a.tif", bands, photometric=1, planarconfig="contig", extratags=tags)
    cli("quantize", "a.tif", "-o", "out/", "--skip-if-larger")
    copy = load("out/a.tif")
    assert (copy.kind, copy.has_alpha, copy.nodata) == ("bands", False, -9999)
    assert np.array_equal(copy.pixels[0], bands)


@posix_only
@pytest.mark.parametrize("spelling", ["{here}/photos", "link", "photos/sub/.."])
def test_namesakes_are_told_apart_however_their_folder_is_spelled(cli, photos, spelling):
    Path("link").symlink_to("photos")
    (photos / "b.jpg").rename(photos / "A.jpg")
    other = f"{spelling.format(here=Path.cwd())}/A.jpg"
    assert cli("quantize", "photos/a.png", other, "-c", 4, "--force").exit_code == 0
    assert {path.name for path in photos.glob("*4*")} == {"a-png-4colors.png", "A-jpg-4colors.png"}


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("png", {}), ("tiff", {}), ("webp", {"lossless": True}), ("webp", {"quality": 90})],
)
def test_a_copy_has_no_erased_pixels(cli, photo, suffix, options):
    image = Image.fromarray(photo[:96, :128]).convert("RGBA")
    image.putalpha(Image.fromarray(np.pad(np.zeros((72, 104), "u1"), 12, constant_values=200)))
    Path(f"a.{suffix}").write_bytes(located(image, suffix, exact=True, **options))
    cli("quantize", f"a.{suffix}", "-o", "out/", *IMPOSSIBLE)
    before, after = (load(name) for name in (f"a.{suffix}", f"out/a.{suffix}"))
    assert np.array_equal(after.pixels, before.pixels * before.visible[..., None])
    assert after.metadata.profile == before.metadata.profile
    assert PLACE not in Path(f"out/a.{suffix}").read_bytes()


@pytest.mark.parametrize("suffix", ["png", "webp", "avif"])
def test_a_cut_out_with_nothing_erased_is_copied_as_it_is(cli, photo, suffix):
    image = np.full((128, 128, 4), (255, 255, 255, 0), "u1")
    image[30:90, 30:90] = np.dstack([photo[:60, :60], np.full((60, 60), 255)])
    Image.fromarray(image).save(f"a.{suffix}")
    cli("quantize", f"a.{suffix}", "-o", "out/", *IMPOSSIBLE)
    assert np.array_equal(ik.read_image(f"out/a.{suffix}"), ik.read_image(f"a.{suffix}"))
