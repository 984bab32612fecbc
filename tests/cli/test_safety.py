import os
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

QUANTIZE = "quantize", "--colors", 8

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links and devices")


def test_an_existing_file_is_kept_unless_forced(cli, photos):
    output = photos / "a-8colors.png"
    output.write_text("mine")
    refused = cli(*QUANTIZE, "photos/a.png")
    assert (refused.exit_code, output.read_text()) == (1, "mine")
    assert "--force" in refused.stderr
    assert cli(*QUANTIZE, "photos/a.png", "--skip-existing").exit_code == 0
    assert output.read_text() == "mine"
    assert cli(*QUANTIZE, "photos/a.png", "--force").exit_code == 0
    assert output.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments",
    [
        "photos/a.png -o photos/a.png",
        "photos/a.png -o photos/sub/../a.png",
        "photos/a.png -o photos/new/../a.png",
        "photos/a.png -o photos",
        "photos/a.png -o soft.png",
        "photos/a.png -o hard.png",
        "soft.png -o photos/a.png",
        "photos/a.png -o linked/a.png",
        "photos -o linked",
        "photos/a.png -o new.png --report soft.png",
        "photos/a.png --mask mask.png -o mask.png",
        "photos/a.png --weights mask.png -o mask.png",
    ],
)
def test_no_input_is_overwritten_even_by_force(cli, photos, contents, symlink, arguments):
    if "soft" in arguments or "linked" in arguments:
        symlink("soft.png", "photos/a.png")
        symlink("linked", "photos")
    Path("hard.png").hardlink_to("photos/a.png")
    Image.new("L", (96, 64), 255).save("mask.png")
    before = contents(".")
    result = cli(*QUANTIZE, *arguments.split(), "--force")
    assert result.exit_code != 0
    assert "also an input" in result.stderr
    assert contents(".") == before


def test_one_image_does_not_overwrite_another(cli, photos):
    shutil.copy(photos / "sub/c.png", photos / "a-8colors.png")
    assert cli(*QUANTIZE, "photos/a.png", "photos/a-8colors.png", "--force").exit_code == 1
    assert (photos / "a-8colors.png").read_bytes() == (photos / "sub/c.png").read_bytes()


@pytest.mark.parametrize("option", ["--table", "--report"])
@pytest.mark.parametrize("flags", [[], ["--skip-existing"]])
def test_another_file_is_not_replaced_by_a_record(cli, photos, contents, option, flags):
    Path("mine").write_text("a,b\n1,2\n")
    before = contents(".")
    assert cli("segment", "photos", option, "mine", *flags).exit_code == 1
    assert contents(".") == before


def test_a_file_in_the_way_of_a_folder_is_one_sentence(cli, photos):
    Path("out").touch()
    result = cli(*QUANTIZE, "photos/a.png", "-o", "out/a.png")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "folder" in result.stderr


@posix_only
def test_a_device_needs_no_force(cli, photos):
    assert cli(*QUANTIZE, "photos/a.png", "-o", os.devnull).exit_code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes any bytes as a name")
def test_names_cannot_steer_the_terminal(cli, photos):
    (photos / "\x1b]0;title\x07\n.png").touch()
    shutil.copy(photos / "a.png", os.fsdecode(b"photos/\x1b[2J\xff.png"))
    for arguments in [*QUANTIZE], [*QUANTIZE, "--dry-run"], ["palette"], ["palette", "--json"]:
        output = cli(*arguments, "photos", "--force").output
        assert output.replace("\n", "").isprintable()
        assert "[2J" in output or arguments == [*QUANTIZE]
