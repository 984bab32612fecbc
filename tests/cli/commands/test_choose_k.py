import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def bars(tmp_path):
    colors = np.array([[200, 40, 40], [40, 160, 60], [50, 70, 200]], np.uint8)
    Image.fromarray(np.repeat(colors, 20, axis=0)[None].repeat(20, 0)).save(tmp_path / "bars.png")
    return tmp_path / "bars.png"


def test_scores_are_printed_and_nothing_is_written(cli, bars):
    result = cli("choose-k", bars, "--min", "2", "--max", "4")
    lines = [line.split("\t") for line in result.stdout.splitlines()]
    assert [(line[0], line[2:]) for line in lines] == [("2", []), ("3", ["best"]), ("4", [])]
    assert list(bars.parent.iterdir()) == [bars]


def test_plot_table_and_json(cli, bars):
    table = bars.with_name("scores.csv")
    result = cli(
        "choose-k", bars, "--max", "4", "--method", "xmeans", "--plot", "--json", "--table", table
    )
    assert json.loads(result.stdout)["k"] == 3
    assert table.read_text().splitlines()[3].endswith(",1")
    with Image.open(bars.with_name("bars-scores.png")) as plot:
        assert plot.mode == "RGB"


def test_an_empty_range_is_wrong_usage(cli, bars):
    result = cli("choose-k", bars, "--min", "20")
    assert result.exit_code == 2
    assert "raise --max" in result.stderr
