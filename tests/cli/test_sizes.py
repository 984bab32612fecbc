"""``--size``, frames that become one animation, and a site's mixed files in place."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageSequence

import imgkmeans as ik


@pytest.fixture
def frames(tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(11):
        Image.new("RGB", (30, 20), (20 * number,) * 3).save(tmp_path / f"frames/shot{number}.png")
    return sorted((tmp_path / "frames").iterdir())


@pytest.fixture
def clip(tmp_path, photo):
    first, *others = (Image.fromarray(photo[:90, at : at + 120]) for at in (0, 5, 10))
    options = {"duration": [40, 60, 500], "loop": 3, "comment": "mine"}
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, **options)
    return tmp_path / "a.gif"


def played(path):
    with Image.open(path) as image:
        return [(np.array(f.convert("RGB")), dict(f.info)) for f in ImageSequence.Iterator(image)]


@pytest.mark.parametrize(("text", "size"), [("48", (48, 32)), ("40x50", (40, 50))])
def test_both_commands_take_a_size(cli, photos, text, size):
    assert cli("quantize", "photos/a.png", "--size", text, "-o", "a.png").exit_code == 0
    assert (
        cli("foreground", "photos/a.png", "--size", text, "--shadow", "-o", "b.png").exit_code == 0
    )
    for name in "a.png", "b.png":
        with Image.open(name) as image:
            assert image.size == size


@pytest.mark.parametrize(
    "words",
    [
        "quantize --size 50 --in-place",
        "quantize --size 50 --skip-if-larger",
        "quantize --durations 50 -o a.gif --skip-if-larger",
        "quantize --size 50x",
        "quantize --size 0",
        "foreground --size 50 --labels",
        "foreground --size 50x50 --padding 25",
        "foreground --size 50 --padding 5",
    ],
)
def test_a_senseless_size_is_refused_before_any_work(cli, photos, contents, words):
    before = contents(".")
    assert cli(*words.split(), "photos").exit_code == 2
    assert contents(".") == before


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
@pytest.mark.parametrize("budget", [(), ("--quality", 70), ("--max-bytes", "5k")])
def test_frames_become_one_animation_in_natural_order(cli, frames, suffix, budget):
    inputs = frames if budget else ["frames"]
    done = cli("quantize", *inputs, "--durations", 50, "--size", 15, *budget, "-o", f"a.{suffix}")
    assert done.exit_code == 0
    shown = played(f"a.{suffix}")
    assert [pixels[0, 0, 0] for pixels, _ in shown] == list(range(0, 220, 20))
    assert (shown[0][0].shape, shown[1][1]["duration"]) == ((10, 15, 3), 50)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_the_first_bad_frame_is_named_and_nothing_is_written(cli, frames, is_damaged):
    for name in "shot4.png", "shot10.png":
        Image.new("RGB", (31, 20)).save(path := Path("frames", name))
        path.write_bytes(path.read_bytes()[: 45 if is_damaged else None])
    done = cli("quantize", "frames", "--durations", 50, "-o", "a.gif")
    assert done.exit_code == 1
    assert "shot4.png" in done.stderr
    assert not Path("a.gif").exists()


def test_without_durations_the_error_names_them(cli, frames):
    assert "--durations" in cli("quantize", "frames", "-o", "a.gif").stderr


def test_an_animated_gif_shrinks_once_and_keeps_all_else(cli, clip):
    size = clip.stat().st_size
    assert cli("quantize", ".", "--in-place", "--quality", 60).exit_code == 0
    reduced, shown = clip.read_bytes(), played(clip)
    assert len(reduced) < 0.7 * size
    assert [info["duration"] for _, info in shown] == [40, 60, 500]
    assert (shown[0][1]["loop"], shown[0][1]["comment"]) == (3, b"mine")
    assert "reduced already" in cli("quantize", clip, "--in-place", "--quality", 40).stderr
    assert clip.read_bytes() == reduced
    cli("quantize", clip, "--in-place", "--strip")
    assert b"mine" not in clip.read_bytes()
    assert "reduced already" in cli("quantize", clip, "--in-place").stderr


def test_a_gif_in_place_keeps_its_pixel_shape_and_ending_despite_a_stray_byte(cli, clip):
    data = clip.read_bytes()
    clip.write_bytes(data[:12] + b"\x71" + data[13:-1] + b"\0;more")
    assert cli("quantize", clip, "--in-place", "--quality", 60).exit_code == 0
    reduced = clip.read_bytes()
    assert (len(reduced) < len(data), reduced[12], reduced[-5:]) == (True, 0x71, b";more")


def test_a_gif_that_turns_clear_after_an_opaque_frame_stays_so(cli, photo):
    frames = np.dstack([photo[:60, :80], np.full((60, 80), 255, np.uint8)])[None].repeat(3, 0)
    frames[1, :, 40:] = frames[2, 30:] = 0
    first, *others = map(Image.fromarray, frames)
    first.save("a.gif", save_all=True, append_images=others, duration=50, disposal=2)
    size = Path("a.gif").stat().st_size
    assert (ik.read_image("a.gif")[..., 3] == frames[..., 3]).all()
    cli("quantize", "a.gif", "--in-place", "--quality", 50)
    assert Path("a.gif").stat().st_size < size
    assert (ik.read_image("a.gif")[..., 3] == frames[..., 3]).all()


def test_a_nine_patch_is_not_resized(cli, photo):
    Image.fromarray(photo).save("a.9.png")
    assert "nine-patch" in cli("quantize", "a.9.png", "--size", 50).stderr


def test_a_gif_in_place_counts_its_comments_against_max_bytes(cli, clip):
    assert cli("quantize", clip, "--in-place", "--max-bytes", 9000).exit_code == 0
    assert 7000 < clip.stat().st_size <= 9000


def test_the_hook_passes_over_other_files_but_not_a_missing_one(cli, photos, photo, contents):
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    command = [*shlex.split(hook["entry"])[1:], *hook["args"]]
    Image.fromarray(photo).save("photos/still.gif")
    Path("photos/site.css").write_text("p {}")
    before = contents("photos")
    assert cli(*command, *(photos / name for name in before)).exit_code == 0
    after = contents("photos")
    assert [name for name in before if before[name] != after[name]] == ["a.png", "sub/c.png"]
    assert cli(*command, "photos/gone.jpg").exit_code == 1
