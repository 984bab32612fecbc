import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik

QUANTIZE = "quantize", "--colors", 8

posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="needs symbolic links and file modes"
)


def test_subfolders_are_mirrored_and_match_the_library(cli, photos, contents):
    (photos / "notes.txt").write_text("no image")
    result = cli(*QUANTIZE, "photos", "-o", "out")
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr.startswith("3 images: 3 done")
    assert list(contents("out")) == ["a.png", "b.png", "sub/c.png"]
    assert np.array_equal(ik.read_image("out/b.png"), ik.quantize("photos/b.jpg", 8).to_array())


def test_earlier_outputs_are_not_inputs(cli, photos, contents):
    originals = set(contents(photos))
    for destination in [], ["-o", "photos/small"], ["-o", "photos/small"], []:
        assert "3 images: 3 done" in cli(*QUANTIZE, "photos", "--force", *destination).stderr
    assert len(set(contents(photos)) - originals) == 3 + 3 + 1


@posix_only
def test_broken_links_are_told_of_and_stop_nothing(cli, photos):
    (photos / "loop").symlink_to("loop")
    (photos / "gone.png").symlink_to("absent.png")
    result = cli(*QUANTIZE, "photos", "-o", "out")
    assert result.exit_code == 0
    assert "2 broken links, such as photos/gone.png.\n3 images: 3 done" in result.stderr


def test_a_tiff_by_another_name_is_taken_as_one(cli, photo, contents):
    Path("in").mkdir()
    pages = [Image.fromarray(photo[:40, shift : shift + 40]) for shift in (0, 9)]
    pages[0].save("in/stack.btf", "tiff", save_all=True, append_images=pages[1:])
    pages[0].save("in/slide.svs", "tiff")
    assert cli("segment", "in", "-o", "out").exit_code == 0
    assert list(contents("out")) == ["slide.tif", "stack.tif"]


def test_a_dry_run_lists_and_writes_nothing(cli, photos, contents):
    before = contents(".")
    options = "-o", "photos/out", "--exclude", "sub", "--table", "t.csv", "--report", "r.html"
    result = cli("segment", "photos", "--shared", "--dry-run", *options)
    listed = result.stdout.replace(os.sep, "/")
    assert listed == "photos/a.png -> photos/out/a.png\nphotos/b.jpg -> photos/out/b.png\n"
    assert contents(".") == before
    assert not Path("photos/out").exists()


@pytest.mark.parametrize("shared", [[], ["--shared"]])
def test_bad_files_are_named_once_and_stop_nothing(cli, photos, contents, shared):
    (photos / "0-empty.png").touch()
    (photos / "cut.png").write_bytes((photos / "a.png").read_bytes()[:500])
    result = cli(*QUANTIZE, "photos", "absent.png", "-o", "out", *shared)
    assert result.exit_code == 1
    assert [result.stderr.count(name) for name in ("0-empty", "cut.png", "absent")] == [1, 1, 1]
    assert "6 images: 3 done, 3 failed" in result.stderr
    assert len(contents("out")) == 3 + len(shared)


def test_json_has_a_line_per_image_in_order(cli, photos):
    (photos / "bad.png").write_text("no image")
    result = cli(*QUANTIZE, "photos", "-o", "out", "--json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["status"] for line in lines] == ["done", "done", "failed", "done"]
    assert lines[0]["file"] == "photos/a.png"
    assert lines[0]["outputs"] == ["out/a.png"]
    assert lines[0]["bytes_out"] == Path("out/a.png").stat().st_size


def test_a_shared_palette_is_saved_and_a_resumed_run_uses_it(cli, photos, contents):
    assert cli(*QUANTIZE, "photos", "-o", "out", "--shared").exit_code == 0
    whole = contents("out")
    assert len({tuple(palette_of(f"out/{name}")) for name in whole if ".png" in name}) == 1
    Path("out/b.png").unlink()
    Image.new("RGB", (50, 50), "lime").save("photos/new.png")
    assert cli(*QUANTIZE, "photos", "-o", "out", "--shared", "--skip-existing").exit_code == 0
    assert whole.items() < contents("out").items()
    reused = cli("quantize", "photos/b.jpg", "--palette", "out/shared-palette.json", "-o", "b.png")
    assert reused.exit_code == 0
    assert Path("b.png").read_bytes() == whole["b.png"]


def palette_of(path):
    with Image.open(path) as image:
        return image.getpalette()


def test_only_separate_fits_are_said_to_be_incomparable(cli, photos):
    assert "comparable" in cli("segment", "photos", "-o", "alone").stderr
    assert "comparable" not in cli("segment", "photos", "-o", "same", "--shared").stderr


def test_resuming_writes_only_the_missing_extra(cli, photos, contents):
    command = "segment", "photos", "-o", "out", "--overlay", "--skip-existing"
    cli(*command)
    whole, inode = contents("out"), Path("out/a.png").stat().st_ino
    Path("out/a-overlay.png").unlink()
    assert "1 done, 2 skipped" in cli(*command).stderr
    assert (contents("out"), Path("out/a.png").stat().st_ino) == (whole, inode)


def test_an_original_that_would_not_shrink_is_copied(cli, photos, photo, contents):
    Image.fromarray(photo).save(photos / "tight.jpg", quality=5)
    command = "quantize", "photos", "--include", "tight*", "--skip-if-larger"
    assert cli(*command).exit_code == 0
    assert len(contents(photos)) == 4
    assert "1 kept" in cli(*command, "-o", "out").stderr
    assert contents("out") == {"tight.jpg": (photos / "tight.jpg").read_bytes()}
    assert "1 skipped" in cli(*command, "-o", "out", "--skip-existing").stderr


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--colors", 16, "--dither"],
        ["--max-error", 3],
        ["--max-bytes", "2k"],
        ["--colors", "auto"],
        ["--colors", 8, "--shared"],
    ],
)
def test_in_place_shrinks_pngs_once(cli, photos, contents, options):
    shutil.copy(photos / "a.png", "outside.png")
    if sys.platform != "win32":
        (photos / "link.png").symlink_to("../outside.png")
    (photos / "a.png").chmod(0o640)
    mode = (photos / "a.png").stat().st_mode
    before = contents(photos)
    assert cli("quantize", "photos", "--in-place", *options).exit_code == 0
    after = contents(photos)
    changed = [name for name in before if after[name] != before[name]]
    assert changed == ["a.png", "sub/c.png"]
    assert all(len(after[name]) < len(before[name]) for name in changed)
    assert (photos / "a.png").stat().st_mode == mode
    assert cli("quantize", "photos", "--in-place", *options).exit_code == 0
    assert contents(photos) == after


def test_animations_and_tiffs_keep_their_format(cli, photo, contents):
    Path("in").mkdir()
    frames = [Image.fromarray(photo[:40, shift : shift + 40]) for shift in (0, 9)]
    frames[0].save("in/moving.gif", save_all=True, append_images=frames[1:])
    frames[0].save("in/still.gif")
    frames[0].save("in/scan.tif")
    cli(*QUANTIZE, "in", "-o", "small")
    assert list(contents("small")) == ["moving.gif", "scan.png", "still.png"]
    cli(*QUANTIZE, "in/moving.gif", "--frame", 1)
    assert Path("in/moving-8colors.png").exists()
    cli("segment", "in/scan.tif")
    assert Path("in/scan-labels.tif").exists()


@pytest.mark.parametrize("command", ["quantize", "segment --overlay", "foreground --overlay"])
def test_a_stack_gives_tiffs(cli, photo, contents, command):
    pages = [Image.fromarray(photo[:40, shift : shift + 40]) for shift in (0, 9)]
    pages[0].save("stack.tif", save_all=True, append_images=pages[1:])
    assert cli(*command.split(), "stack.tif", "-o", "out").exit_code == 0
    shapes = {
        (Path(name).suffix, ik.read_image(f"out/{name}").shape[:3]) for name in contents("out")
    }
    assert shapes == {(".tif", (2, 40, 40))}


@pytest.mark.parametrize("command", ["quantize", "palette"])
def test_measurements_are_left_out_of_a_shared_palette(cli, photos, contents, command):
    np.save(photos / "heights.npy", np.full((9, 9), -500.0))
    result = cli(command, "photos", "--shared", "--colors", 4, "-o", "out")
    assert (result.exit_code, result.stderr.count("heights")) == (1, 1)
    assert contents("out")
