import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


def save_guide(path):
    values = np.full((64, 96), 2, np.uint8)
    values[16:48, 24:72] = 1
    values[:4] = 0
    Image.fromarray(values if "hints" in path else values * 127).save(path)


@pytest.mark.parametrize("inputs", ["photos", "photos/a.png photos/b.jpg photos/mask.png"])
@pytest.mark.parametrize("command", ["quantize -c 4", "segment -c 3"])
def test_a_mask_among_the_inputs_is_no_part_of_a_shared_fit(cli, photos, contents, command, inputs):
    save_guide("mask.png")
    others = inputs.removesuffix("photos/mask.png").split()
    cli(*command.split(), *others, "--shared", "--mask", "mask.png", "-o", "expected")
    Path("mask.png").rename("photos/mask.png")
    result = cli(*f"{command} {inputs} --shared --mask photos/mask.png -o out".split())
    assert (result.exit_code, "Passed over photos" in result.stderr) == (0, True)
    assert contents("out") == contents("expected")


@pytest.mark.parametrize(
    "command", ["quantize --weights", "foreground --hints", "palette --mask", "regions --mask"]
)
def test_a_guide_in_the_folder_is_no_input(cli, photos, command):
    save_guide("photos/hints.png")
    result = cli(*command.split(), "photos/hints.png", "photos", "--dry-run", "--json")
    names = [Path(json.loads(line)["file"]).name for line in result.stdout.splitlines()]
    assert names == ["a.png", "b.jpg", "c.png"]


def test_an_image_may_be_its_own_mask(cli, photos):
    save_guide("mask.png")
    assert cli("segment", "mask.png", "--mask", "mask.png", "-c", 2).exit_code == 0
