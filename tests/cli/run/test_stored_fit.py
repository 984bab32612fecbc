import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik

IN_PLACE = "quantize", "--shared", "-c", 4, "--in-place"


def paint(channel, *paths):
    for seed, path in enumerate(paths):
        image = np.zeros((60, 60, 3), "u1")
        image[..., channel] = np.random.default_rng(seed).integers(100, 255, (60, 60))
        Path(path).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(path)


@pytest.mark.parametrize("command", ["quantize", "segment"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("photos -c 5", "another --c"),
        ("photos --seed 1 --space lab", "another --seed, --space"),
        ("photos --mask mask.png", "another --mask"),
        ("other", "other images"),
        ("photos", "no record"),
    ],
)
def test_only_the_same_run_reuses_a_fit(cli, photos, contents, command, change, cause):
    Image.new("L", (96, 64), 255).save("mask.png")
    paint(2, "other/a.png", "other/z.png")
    command = command, "--shared", "-c", 3, "-o", "out"
    cli(*command, "photos")
    Path("out/b.png").unlink()
    if cause == "no record":
        [path] = Path("out").glob("*.json")
        fields = json.loads(path.read_text())
        del fields["run"]
        path.write_text(json.dumps(fields))
    before = contents(".")
    result = cli(*command, *change.split(), "--skip-existing")
    assert (result.exit_code, cause in result.stderr) == (1, True)
    assert contents(".") == before


def test_a_run_resumes_after_its_folders_moved(cli, photos):
    command = "quantize", "--shared", "--keep", "red", "--nodata", "nan", "--skip-existing"
    cli(*command, "photos", "-o", "out")
    moved = photos.rename("pictures"), "-o", Path("out").rename("small")
    assert "Using the palette" in cli(*command, *moved).stderr


def test_force_keeps_a_fit_that_other_outputs_rest_on(cli, photos):
    command = "segment", "--shared", "-o", "out", "--force"
    cli(*command, "photos", "-c", 2)
    assert "Kept" not in cli(*command, "photos", "-c", 3).stderr
    earlier = Path("out/shared-model.json").read_bytes()
    assert "Kept the earlier model" in cli(*command, "photos/sub").stderr
    assert Path("out/shared-model-2.json").read_bytes() == earlier


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize(("blue", "inputs"), [("b", "x/b.png"), ("b", "x"), ("a", "x")])
def test_in_place_never_maps_new_images_to_an_earlier_palette(cli, blue, inputs, force):
    paint(0, "x/a.png")
    cli(*IN_PLACE, "x")
    earlier = Path("x/shared-4colors-palette.json").read_bytes()
    paint(2, f"x/{blue}.png")
    assert cli(*IN_PLACE, inputs, *force).exit_code == 0
    assert ik.read_image(f"x/{blue}.png")[..., 2].mean() > 150
    assert Path("x/shared-4colors-palette.json").read_bytes() == earlier
    assert "palette-2.json" in cli(*IN_PLACE, inputs).stderr


def test_in_place_resumes_to_the_same_bytes(cli, photos, contents):
    original = (photos / "a.png").read_bytes()
    cli(*IN_PLACE, "photos", "--dither")
    whole = contents(photos)
    (photos / "a.png").write_bytes(original)
    assert "Using the palette" in cli(*IN_PLACE, "photos", "--dither").stderr
    assert contents(photos) == whole


@pytest.mark.parametrize("command", ["quantize", "segment"])
def test_a_stopped_forced_run_resumes_with_the_outputs_of_the_old_fit(
    cli, photos, contents, monkeypatch, command
):
    def stop_after_one(worker, plans, count):
        yield worker(next(plans))
        raise KeyboardInterrupt

    command = command, "photos", "--shared"
    cli(*command, "-c", 4, "-o", "unbroken")
    cli(*command, "-c", 2, "-o", "out")
    with monkeypatch.context() as patch:
        patch.setattr("imgkmeans_cli.run.running.map_locally", stop_after_one)
        assert cli(*command, "-c", 4, "-o", "out", "--force").exit_code
    result = cli(*command, "-c", 4, "-o", "out", "--skip-existing", "--json")
    statuses = [json.loads(line)["status"] for line in result.stdout.splitlines()]
    assert statuses == ["skipped", "done", "done"]
    assert contents("out") == contents("unbroken")
