"""--in-place changes the pixels' colours and nothing else."""

import json
import os
import re
import struct
import sys
import zlib
from io import BytesIO
from pathlib import Path
from unittest import mock

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.io import files
from imgkmeans.io.formats.png import PIXELS, join, read_chunks
from imgkmeans.io.reading import load


@pytest.fixture
def pixels(photo):
    return np.array(photo[:64, :96])


@pytest.fixture
def shrink(cli):
    """Run twice on a file, check that the second run changes nothing, and give the first record."""

    def run(*options, name="a.png"):
        command = "quantize", name, "--in-place", "--json", *options
        record = json.loads(cli(*command).stdout)
        after = Path(name).read_bytes()
        assert cli(*command).exit_code == 0
        assert Path(name).read_bytes() == after
        return record

    return run


def write(image, before=(), after=(), name="a.png", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(stream := BytesIO(), "png", compress_level=0, **options)
    header, *rest = read_chunks(stream.getvalue())
    Path(name).write_bytes(data := join([header, *before, *rest, *after]))
    return data


def chunks(name="a.png"):
    return [(kind, bytes(body)) for kind, body in read_chunks(Path(name).read_bytes())]


def notes():
    return [each for each in chunks() if each[0] not in PIXELS]


def profile(name, **options):
    return b"iCCP", b"mine\0\0" + zlib.compress(imagecodecs.cms_profile(name, **options))


def exif(orientation):
    tags = Image.Exif()
    tags.update({274: orientation, 315: "the artist"})
    return b"eXIf", tags.tobytes()[6:]


LOOK = [(b"gAMA", struct.pack(">I", 10**5)), (b"pHYs", b"\0\0\0\2\0\0\0\1\0"), (b"npTc", bytes(32))]
WORDS = [(b"tEXt", b"Copyright\0mine"), (b"prVt", b"safe to copy"), (b"tIME", b"\7\xe0\1\1\0\0\0")]


@pytest.mark.parametrize(
    "space", [profile("adobergb"), (b"cICP", b"\x09\x10\0\1"), (b"sRGB", b"\0")]
)
def test_chunks_and_stored_numbers_stay(shrink, pixels, space):
    pixels = pixels // 64 * 85
    data = write(pixels, [space, *LOOK, exif(6)], WORDS)
    Path("a.png").write_bytes(data + b"appended")
    before = notes()
    assert shrink("-c", 256)["status"] == "done"
    assert notes() == before
    assert Path("a.png").read_bytes().endswith(b"appended")
    assert np.array_equal(imagecodecs.png_decode(Path("a.png").read_bytes()), pixels)


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_strip_keeps_only_the_look(shrink, pixels, mode):
    write(Image.fromarray(pixels // 64 * 85).convert(mode), [*LOOK, exif(6), (b"prVT", b"")], WORDS)
    shown = ik.read_image("a.png")
    assert shrink("--strip", "-c", 256)["status"] == "done"
    assert notes()[:-1] == LOOK
    assert b"artist" not in Path("a.png").read_bytes()
    assert np.array_equal(ik.read_image("a.png"), shown)


def test_background_and_significant_bits_are_restated(shrink, pixels):
    write(pixels, [(b"sBIT", b"\5\6\5"), (b"bKGD", b"\0\1\0\2\0\xfe"), (b"iDOT", bytes(28))])
    shrink("-c", 9)
    found = dict(chunks())
    assert list(found) == [b"IHDR", b"sBIT", b"PLTE", b"bKGD", b"IDAT"]
    assert (found[b"sBIT"], found[b"PLTE"][3 * found[b"bKGD"][0] :]) == (b"\5\6\5", b"\1\2\xfe")


@pytest.mark.parametrize("options", [["-c", 4], ["-c", 40, "--max-error", 3]])
def test_a_grey_profile_keeps_grey_pixels(shrink, pixels, options):
    write(pixels[..., 0], [space := profile("gray", gamma=1.8)])
    assert shrink(*options)["status"] == "done"
    assert (dict(chunks())[b"IHDR"][9], notes()) == (0, [space])


@pytest.mark.parametrize(
    ("extra", "options", "reason"),
    [
        ((b"prVT", b"unsafe"), [], "prVT"),
        (profile("adobergb"), ["--palette", "red blue"], "colour space"),
        (exif(3), ["--weights", "w.png"], "turned"),
    ],
)
def test_what_cannot_be_kept_is_left_alone(cli, pixels, extra, options, reason):
    Path("in").mkdir()
    write(pixels[..., 0], name="w.png")
    before = write(pixels, [extra], name="in/a.png")
    result = cli("quantize", "in", "--in-place", *options)
    assert (result.exit_code, Path("in/a.png").read_bytes()) == (0, before)
    assert reason in result.stderr


@pytest.mark.parametrize("kind", ["P", "L", "I;16"])
@pytest.mark.parametrize(
    "options", [[], ["-c", 8], ["-c", "auto"], ["--max-error", 3], ["--depth", 8]]
)
def test_label_maps_keep_their_numbers(shrink, pixels, kind, options):
    labels = Image.fromarray((pixels[..., 0] % 5).astype("u2" if kind == "I;16" else "u1"))
    if kind == "P":
        labels.putpalette(bytes(range(255, 0, -17)))
    before = write(labels)
    assert shrink(*options)["status"] == "kept"
    assert Path("a.png").read_bytes() == before


@pytest.mark.parametrize("options", [["-c", 300], ["--depth", 8], ["--depth", 16]])
def test_16_bits_change_only_when_asked(shrink, options):
    write(np.random.default_rng(0).integers(0, 65535, (64, 64), "u2"))
    assert "16 bits" in shrink("--max-error", 3)["reason"]
    assert shrink(*options)["status"] == "done"


@pytest.mark.parametrize("options", [["-c", 6], ["-c", 6, "--dither"], ["--palette", "red navy"]])
def test_nine_patch_marks_stay_exact(shrink, pixels, options):
    patch = np.pad(np.dstack([pixels // 2, np.full((64, 96), 255, "u1")]), [(1, 1), (1, 1), (0, 0)])
    patch[0, 9:11], patch[-1, 1] = (0, 0, 0, 255), (255, 0, 0, 255)
    write(patch, name="a.9.png")
    record = shrink(*options, name="a.9.png")
    assert np.array_equal(ik.read_image("a.9.png")[[0, -1]], patch[[0, -1]])
    assert record["status"] == "done" or options != ["-c", 6]


@pytest.mark.parametrize("poster", [False, True])
def test_animations_keep_their_timing_and_default_image(shrink, pixels, poster):
    first, *rest = (Image.fromarray(np.roll(pixels, shift, 1)) for shift in (0, 5, 9))
    write(first, save_all=True, append_images=rest, duration=40, loop=3, default_image=poster)

    def timing():
        return [body[20:24] or body for kind, body in chunks() if kind in (b"acTL", b"fcTL")]

    before = timing()
    assert shrink("-c", 16)["status"] == ("kept" if poster else "done")
    assert timing() == before


def test_metadata_counts_towards_max_bytes(shrink, pixels):
    write(pixels, [(b"tEXt", b"Comment\0" + b"x" * 2000)])
    assert shrink("--max-bytes", 3500)["bytes_out"] == Path("a.png").stat().st_size <= 3500


@pytest.mark.parametrize("option", ["--mask", "--weights", "--palette"])
def test_files_that_the_run_reads_are_not_rewritten(cli, pixels, option):
    original, aid = write(pixels), write(pixels[..., 0] // 64 * 60 + 9, name="aid.png")
    assert cli("quantize", ".", "--in-place", option, "aid.png").exit_code == 0
    assert Path("aid.png").read_bytes() == aid
    assert Path("a.png").read_bytes() != original


@pytest.mark.skipif(sys.platform != "linux", reason="sets extended attributes")
@pytest.mark.parametrize("linked", [False, True])
def test_links_owner_and_attributes_stay(cli, pixels, linked):
    before, path = write(pixels), Path("a.png")
    if linked:
        Path("b.png").hardlink_to(path)
    if os.geteuid() == 0:
        os.chown(path, 123, 456)
    path.chmod(0o664)
    try:
        os.setxattr(path, "user.tag", b"red")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    status, names = path.stat(), sorted(Path().iterdir())
    assert "1 done" in cli("quantize", ".", "--in-place").stderr
    assert len(path.read_bytes()) < len(before)
    for field in "st_uid", "st_gid", "st_mode", "st_nlink":
        assert getattr(path.stat(), field) == getattr(status, field)
    assert (os.getxattr(path, "user.tag"), sorted(Path().iterdir())) == (b"red", names)


def test_a_failed_overwrite_is_undone(tmp_path, monkeypatch):
    (path := tmp_path / "a").write_bytes(b"the old bytes")
    (tmp_path / "b").hardlink_to(path)

    def fail_once_changed(descriptor):
        if path.read_bytes() == b"new":
            raise OSError("the disk failed")

    monkeypatch.setattr(os, "fsync", fail_once_changed)
    with pytest.raises(ik.Error, match="disk failed"):
        files.rewrite(path, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"the old bytes"] * 2


def test_with_no_count_it_means_quality_80(shrink, pixels):
    write(pixels)
    assert shrink()["status"] == "done"
    assert (
        np.array(Image.open("a.png").convert("RGB")) == ik.quantize(pixels, quality=80).to_array()
    ).all()


def test_a_quality_out_of_reach_keeps_the_original(shrink, cli, pixels):
    data = write(pixels)
    assert "out of reach" in str(shrink("--quality", 99))
    assert cli("quantize", "a.png", "-Q", 99, "--skip-if-larger", "-o", "out/").exit_code == 0
    assert Path("a.png").read_bytes() == data
    assert (np.array(Image.open("out/a.png")) == pixels).all()


def test_a_quality_with_a_palette_is_applied_once(shrink, pixels):
    write(pixels)
    ik.quantize(pixels).palette.save("p.json")
    assert shrink("--quality", 60, "--palette", "p.json")["status"] == "done"


@pytest.mark.parametrize("text", ["80-65", "65-", "101", "nan"])
def test_a_quality_is_a_score_or_a_range(cli, text):
    done = cli("quantize", "a.png", "-Q", text)
    assert done.exit_code == 2
    assert "quality" in done.stderr


@pytest.mark.parametrize("options", [[], ["--strip"], ["--strip", "--quality", 99]])
def test_a_file_saved_during_the_work_stays(cli, pixels, monkeypatch, options):
    write(pixels, after=WORDS)
    quantize, saved = ik.quantize, []

    def save_meanwhile(*arguments, **options):
        saved.append(write(pixels[::-1], after=WORDS))
        return quantize(*arguments, **options)

    monkeypatch.setattr(ik, "quantize", save_meanwhile)
    result = cli("quantize", "a.png", "--in-place", "--json", *options)
    assert "saved anew" in json.loads(result.stdout)["reason"]
    assert [Path("a.png").read_bytes()] == saved


def test_a_second_run_over_a_folder_only_counts_the_files(cli, photos):
    assert "done" in cli("quantize", photos, "--in-place", "--quality", 60).stderr
    [line] = cli("quantize", photos, "--in-place", "--quality", 60).stderr.splitlines()
    assert "2 kept" in line


@pytest.mark.parametrize(
    ("mode", "options"), [("L", []), ("L", ["--colors", 256]), ("P", ["--colors", 256])]
)
def test_the_advice_for_a_reduced_photo_works(shrink, pixels, mode, options):
    write(Image.fromarray(pixels).quantize().convert(mode))
    advice = re.search(r"--colors \d+", shrink(*options)["reason"])[0]
    assert shrink(*advice.split())["status"] == "done"


def test_the_job_knows_the_colour_space_which_takes_no_bytes_twice(shrink, pixels, monkeypatch):
    write(pixels, [(b"gAMA", struct.pack(">I", 10**5))])
    profile, spy = load("a.png").metadata.profile, mock.Mock(wraps=ik.quantize)
    monkeypatch.setattr(ik, "quantize", spy)
    assert shrink("--max-bytes", 300)["bytes_out"] <= 300
    assert spy.call_args.args[0].metadata.profile == profile


def test_an_animation_of_few_colours_keeps_them_all(shrink, pixels):
    first, *rest = (Image.fromarray(np.roll(pixels // 48 * 50, shift, 1)) for shift in (0, 5, 9))
    write(first, save_all=True, append_images=rest, duration=40)
    before = ik.read_image("a.png")
    assert shrink()["status"] == "done"
    assert np.array_equal(ik.read_image("a.png"), before)
