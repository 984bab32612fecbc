"""A nine-patch keeps its border in every output."""

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik


@pytest.fixture
def patch(cli, photo):
    patch = np.pad(np.dstack([photo[:64, :96], np.full((64, 96), 255, "u1")]), [(1,), (1,), (0,)])
    patch[0, 9:11] = patch[20:50, -1] = 0, 0, 0, 255
    patch[-1, 1:4] = 255, 0, 0, 255
    Image.fromarray(patch).save("a.9.png")
    return patch


@pytest.mark.parametrize(
    "options", [[], ["-Q", 60], ["-c", 6, "--dither"], ["--max-bytes", 2500], ["--max-error", 4]]
)
def test_the_border_is_exact(cli, patch, options):
    assert cli("quantize", "a.9.png", "-o", "out/", *options).exit_code == 0
    differs = (ik.read_image("out/a.9.png") != patch).any(-1)
    assert differs.sum() == differs[1:-1, 1:-1].sum() > 0


def test_a_palette_without_the_marks_is_doubted(cli, patch):
    assert "nine-patch" in cli("quantize", "a.9.png", "--palette", "tan navy").stderr
