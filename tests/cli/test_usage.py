import io
import json
import shlex
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete
from PIL import Image

import imgkmeans as ik
from imgkmeans_cli.app import COMMANDS, app


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_examples_with_real_options(cli, name):
    text = cli(name, "--help").stdout
    examples = text.partition("Examples:\n")[2].strip().splitlines()
    known = {spelling for each in app.get_command(None, name).params for spelling in each.opts}
    assert examples
    for example in examples:
        words = shlex.split(example.partition(f"imgkmeans {name} ")[2].partition("|")[0])
        assert {word for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("name", ["quantize", "palette", "segment", "superpixels", "regions"])
def test_k_is_every_commands_count(cli, photos, name):
    record = json.loads(cli(name, "photos/a.png", "-k", 3, "--json").stdout)
    assert 3 in (record.get("count"), record.get("colors"), len(record.get("shares", ())))


def test_version(cli):
    assert cli("--version").stdout == f"imgkmeans {ik.__version__}\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_completion_script(cli, shell):
    assert f"_IMGKMEANS_COMPLETE={shell}_complete" in cli("completion", shell).stdout


@pytest.mark.parametrize("option", ["--palette", "--keep"])
def test_palette_files_are_completed(option):
    completer = ShellComplete(app, {}, "imgkmeans", "_IMGKMEANS_COMPLETE")
    assert completer.get_completions(["quantize", option], "bra")[0].type == "file"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("quantise photos", "No such command"),
        ("quantize", "Missing argument"),
        ("quantize photos --colours 4", "--colors"),
        ("quantize photos --threads 0", "--threads"),
        ("quantize photos --force --skip-existing", "do not go together"),
        ("quantize photos --in-place -o out", "do not go together"),
        ("quantize photos -o one.png", "name a folder"),
        ("quantize photos -o one.jpg", "name a folder"),
        ("segment photos/a.png --bands 2 1 -o a.tif", "1 does not exist"),
        ("segment photos --format webp", "add --paint"),
        ("regions photos/a.png -o a.shp", ".svg."),
        ("palette photos -o colours.xlsx", "--table colours.csv"),
        ("quantize photos -o -", "name a folder"),
        ("quantize photos/a.png -o a.doc", ".png"),
        ("quantize photos/a.png -o a.png --format gif", "contradicts"),
        ("quantize photos/a.png -o - --json", "standard output"),
        ("segment photos --table a --report ./a", "would be both"),
        ("segment photos --table a.csv --report A.CSV", "would be both"),
        ("segment photos -o out --table out", "would be both"),
        ("palette photos --shared -o a.css --report ./a.css", "would be both"),
        ("quantize photos/a.png --format zarr", "use TIFF"),
        ("palette photos --format css", "name a folder"),
        ("segment - --overlay", "-o FILE"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(cli, photos, contents, arguments, cause):
    before = contents(".")
    result = cli(*arguments.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert contents(".") == before


def test_a_folder_without_images_is_an_error(cli):
    Path("empty").mkdir()
    result = cli("quantize", "empty")
    assert (result.exit_code, result.stderr) == (1, "Error: There are no images in empty.\n")


@pytest.mark.parametrize(
    ("arguments", "path", "format"),
    [
        ("", "photos/a-quantized.png", "PNG"),
        ("--format GIF", "photos/a-quantized.gif", "GIF"),
        ("-o new/b.WEBP", "new/b.WEBP", "WEBP"),
        ("-o b.tiff", "b.tiff", "TIFF"),
        ("-o new", "new/a.png", "PNG"),
        ("-o v1.2/", "v1.2/a.png", "PNG"),
        ("-o b.data --format bmp", "b.data", "BMP"),
    ],
)
def test_name_and_format(cli, photos, arguments, path, format):
    result = cli("quantize", "photos/a.png", *arguments.split())
    assert result.stderr.startswith(f"photos/a.png -> {path}: ")
    with Image.open(path) as image:
        assert image.format == format


def test_a_command_that_only_prints_does_so_in_the_format(cli, photos):
    assert cli("palette", "photos/a.png", "--format", "css").stdout.startswith(":root")


def test_a_pipe_gives_the_same_bytes_as_files(cli, photos):
    piped = cli("quantize", "-", "--quiet", input=(photos / "b.jpg").read_bytes())
    ik.quantize(photos / "b.jpg").save(file := io.BytesIO(), "png")
    assert (piped.stdout_bytes, piped.stderr) == (file.getvalue(), "")


def test_reading_options_reach_the_library(cli, photos):
    mask = Image.new("L", (96, 64))
    mask.paste(255, (0, 0, 48, 64))
    mask.save("mask.png")
    labels = cli("segment", "photos/a.png", "--mask", "mask.png", "-o", "-").stdout_bytes
    assert Image.open(io.BytesIO(labels)).getbbox() == (0, 0, 48, 64)
    assert cli("segment", "photos/a.png", "--max-pixels", 100).exit_code == 1
