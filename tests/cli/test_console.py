import re

import pytest

from imgkmeans_cli import console


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(console, "BAR_DELAY", 0)


def test_no_bar_is_drawn_off_a_terminal(cli, photos):
    assert "\r" not in cli("quantize", "photos").stderr


def test_the_bar_counts_images_and_leaves_no_line(capsys):
    bar = console.ProgressBar(shown=True)
    bar.begin("Fitting", 4)
    bar.advance()
    assert re.match(r"\rFitting: +25%.* 1/4 ", capsys.readouterr().err)
    bar.close()
    assert re.fullmatch(r"\r +\r", capsys.readouterr().err)


def test_the_bar_starts_again_with_each_pass_over_an_image(capsys):
    bar = console.ProgressBar(shown=True)
    bar.reach(0.9)
    bar.reach(0.1)
    bar.close()
    assert re.findall(r"\d+%", capsys.readouterr().err) == ["90%", "10%"]
