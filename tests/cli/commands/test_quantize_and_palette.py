import csv
import json
import sys
from typing import get_args

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.options import Dither
from imgkmeans.quantization.parameters import EFFORTS
from imgkmeans_cli.commands import palette, quantize


@pytest.mark.parametrize(
    ("words", "options", "name"),
    [
        ("--colors 16", {"colors": 16}, "a-16colors.png"),
        (
            "--linear-light --matte white --palette 000,fff",
            {"palette": "black white", "dither": True, "linear_light": True, "matte": "white"},
            "a-quantized.png",
        ),
        (
            "-c 5 --keep #F0F --keep lime,navy",
            {"colors": 5, "keep": "#f0f lime navy"},
            "a-5colors.png",
        ),
        (
            "--dither --palette 000,fff",
            {"palette": "black white", "dither": True},
            "a-quantized.png",
        ),
        (
            "-c 4 --dither-strength .5",
            {"colors": 4, "dither": True, "dither_strength": 0.5},
            "a-4colors.png",
        ),
        ("--max-error 3 --space lab", {"max_error": 3, "space": "lab"}, "a-quantized.png"),
        ("--max-bytes 3k --format gif", {"max_bytes": 3000, "format": "gif"}, "a-quantized.gif"),
    ],
)
def test_the_command_gives_what_the_library_gives(cli, photos, words, options, name):
    done = cli("quantize", photos / "a.png", *words.split())
    assert (done.exit_code, done.stdout) == (0, "")
    assert "colours" in done.stderr
    assert (photos / name).read_bytes() == ik.quantize(photos / "a.png", **options).to_bytes(
        name[-3:]
    )


def test_the_command_offers_the_librarys_choices():
    offered = {
        option.name: getattr(option.type, "choices", ()) for option in quantize.command.params
    }
    assert offered["dither_method"] == get_args(Dither)
    assert (offered["space"], offered["effort"]) == (tuple(WORKING_SPACES), tuple(EFFORTS))


@pytest.mark.parametrize(
    "words",
    [
        "-c 0",
        "-c many",
        "--keep reddish",
        "--max-bytes lots",
        "-c 4 --palette red",
        "--shared --max-error 2",
    ],
)
def test_wrong_usage_writes_nothing(cli, photos, contents, words):
    before = contents(photos)
    assert cli("quantize", photos / "a.png", *words.split()).exit_code == 2
    assert contents(photos) == before


def test_a_budget_that_cannot_be_met_says_how_near_it_came(cli, photos):
    done = cli("quantize", photos / "a.png", "--max-bytes", "50")
    assert done.exit_code == 1
    assert "the file takes" in done.stderr
    assert not list(photos.glob("a-*"))


def test_a_preview_and_a_palette_file(cli, photos, tmp_path):
    assert cli("palette", photos / "a.png", "-c", 3, "-o", "three.gpl").exit_code == 0
    assert (
        cli(
            "quantize", photos / "b.jpg", "--palette", "three.gpl", "--preview", "-o", "b.png"
        ).exit_code
        == 0
    )
    with Image.open(tmp_path / "b.png") as saved, Image.open(tmp_path / "b-preview.png") as sheet:
        assert np.array_equal(
            saved.getpalette(), ik.extract_palette(photos / "a.png", 3).colors.ravel()
        )
        assert sheet.width > 3 * saved.width


def test_palette_prints_hex_into_a_pipe(cli, photos):
    assert (
        cli("palette", photos / "a.png").stdout.split() == ik.extract_palette(photos / "a.png").hex
    )
    together = json.loads(cli("palette", photos, "--shared", "--json").stdout)
    assert sum(together["shares"]) == pytest.approx(1, abs=1e-4)


def test_palette_shows_swatches_on_a_terminal_unless_asked_not_to(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert palette.choose_display() == "swatches"
    orange = np.full((2, 2, 3), (255, 136, 0), np.uint8)
    assert palette.extract(orange, "swatches").text.startswith("\x1b[48;2;255;136;0m")
    monkeypatch.setenv("NO_COLOR", "1")
    assert palette.extract(orange, palette.choose_display()).text == "#ff8800 100.0%  vibrant"


def test_palette_takes_a_style_and_lists_roles(cli, photos):
    record = json.loads(cli("palette", photos / "a.png", "--style", "vivid", "--json").stdout)
    vivid = ik.extract_palette(photos / "a.png", style="vivid")
    assert record["colors"] == vivid.hex
    assert record["roles"] == {name: role._asdict() for name, role in vivid.roles().items()}
    assert cli("palette", photos, "--style", "vivid", "--algorithm", "gmm").exit_code == 2


def test_palettes_go_into_one_table_that_a_later_run_adds_to(cli, photos, tmp_path):
    for name in "a.png", "b.jpg":
        assert (
            cli("palette", f"photos/{name}", "--table", "t.csv", "--skip-existing").exit_code == 0
        )
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    first = ik.extract_palette(photos / "a.png")
    assert {row["file"] for row in rows} == {"photos/a.png", "photos/b.jpg"}
    assert [row["color"] for row in rows[: len(first)]] == first.hex
    assert (rows[0]["rank"], float(rows[0]["share"])) == ("1", round(first.shares[0], 6))


def test_the_json_line_has_the_librarys_palette(cli, photos):
    record = json.loads(cli("quantize", photos / "a.png", "--colors", 5, "--json").stdout)
    assert record["palette"] == ik.quantize(photos / "a.png", 5).palette.hex


def test_files_that_grew_are_counted(cli, photos):
    assert "1 file grew; --skip-if-larger" in cli("quantize", photos, "-o", "out").stderr
    assert "grew" not in cli("quantize", photos, "-o", "kept", "--skip-if-larger").stderr


def test_the_report_says_why_an_original_was_kept(cli, photos, tmp_path):
    cli("quantize", photos / "a.png", "--colors", 16, "--in-place")
    cli("quantize", photos / "a.png", "--in-place", "--report", "report.html")
    assert "because it is reduced already" in (tmp_path / "report.html").read_text()
