"""GIFs and animations under `quality` and `max_bytes`."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageSequence

import imgkmeans as ik
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.imaging.window import Window
from imgkmeans.io.encoding import encode_indexed
from imgkmeans.io.reading import load
from imgkmeans.quantization.lossy import original, samples
from imgkmeans.quantization.lossy.changes import Changes
from imgkmeans.quantization.prepared import PreparedTile
from imgkmeans.quantization.scoring.ssimulacra import Reference

PAGE, INK = (244, 240, 230), (0, 82, 204)
formats = pytest.mark.parametrize("format", ["gif", "png"])


@pytest.fixture(scope="module")
def recording(photo):
    """Typing beside a still photo and a moving one, with a pause."""
    frames = []
    for step in 0, 1, 2, 2, 2, 3, 4:
        frame = Image.new("RGB", (240, 230), PAGE)
        frame.paste(Image.fromarray(photo[:70, :80]), (0, 160))
        frame.paste(Image.fromarray(photo[60:150, 60 + 3 * step : 180 + 3 * step]), (110, 130))
        ImageDraw.Draw(frame).text((10, 5), "Marbles"[: 3 + step], INK, ImageFont.load_default(50))
        frames.append(frame)
    return np.stack(frames)


@pytest.fixture(scope="module")
def sprite(photo):
    """A round piece of a photo, with a soft edge, that moves over a clear ground and pauses."""
    y, x = np.ogrid[-1:1:60j, -1:1:60j]
    piece = np.dstack([photo[70:130, 100:160], ((1 - np.hypot(y, x)) * 3000).clip(0, 255)])
    frames = np.zeros((5, 80, 120, 4), np.uint8)
    for frame, left in zip(frames, [0, 20, 20, 50, 45], strict=True):
        frame[10:70, left : left + 60] = piece
    return frames


def played(data, step=100):
    """What Pillow shows at each step of time."""
    frames = ImageSequence.Iterator(Image.open(BytesIO(data)))
    shown = [(np.array(f.convert("RGBA")), int(f.info["duration"]) // step) for f in frames]
    frames = np.stack([frame for frame, steps in shown for _ in range(steps)])
    return frames * (frames[..., 3:] > 0)


@formats
def test_every_frame_reaches_the_quality_and_text_stays_exact(recording, format):
    result = ik.quantize(recording, quality=75, format=format, durations=100)
    shown = played(result.to_bytes())[..., :3]
    assert np.array_equal(shown, result.to_array())
    assert result.doubt is None
    assert min(Reference(a).score(b) for a, b in zip(recording, shown, strict=True)) > 73
    for color in PAGE, INK:
        assert (shown[(recording == color).all(-1)] == color).all()
    assert (shown[:, 160:, :80] == shown[0, 160:, :80]).all()


@formats
def test_a_noisy_video_takes_far_less_than_with_nearest_entries(photo, format):
    noise = np.random.default_rng(0).normal(0, 1, (5, 230, 240, 1))
    video = (np.vstack([photo, photo])[:230, :240] + noise).clip(0, 255).astype(np.uint8)
    result = ik.quantize(video, quality=70, format=format, durations=100)
    plain = ik.quantize(video, palette=result.palette, durations=100)
    assert len(result.to_bytes()) < 0.6 * len(plain.to_bytes(format))
    assert np.array_equal(played(result.to_bytes())[..., :3], result.to_array())


def test_a_recorder_s_dithering_costs_little_and_its_text_stays_exact(recording):
    plain = recording[:, :128]
    is_page = (plain == PAGE).all(-1, keepdims=True)
    dithered = plain + is_page * (np.random.default_rng(0).random(is_page.shape) < 0.3)
    results = [ik.quantize(at, quality=70, format="gif", durations=100) for at in (plain, dithered)]
    assert len(results[1].to_bytes()) < 1.3 * len(results[0].to_bytes())
    assert (results[1].to_array()[(plain == INK).all(-1)] == INK).all()


def test_a_still_gif_is_small_only_as_the_walk_planned_it(photo):
    result = ik.quantize(np.vstack([photo, photo[:40]]), quality=70, format="gif")
    assert np.array_equal(ik.read_image(BytesIO(result.to_bytes())), result.to_array())
    greedy = encode_indexed(result.indices, result.palette.entries, "gif")
    assert len(result.to_bytes()) < 0.9 * len(greedy)


def test_a_gif_merges_the_frames_of_a_pause(recording):
    data = ik.quantize(recording, quality=75, format="gif", durations=100).to_bytes()
    frames = ImageSequence.Iterator(Image.open(BytesIO(data)))
    assert [frame.info["duration"] for frame in frames] == [100, 100, 300, 100, 100]


@pytest.mark.parametrize(("format", "matte"), [("gif", None), ("gif", "white"), ("png", None)])
def test_a_sprite_leaves_no_trail(sprite, format, matte):
    result = ik.quantize(sprite, quality=60, format=format, durations=100, matte=matte)
    data = result.to_bytes()
    shown = played(data) if format == "gif" else ik.read_image(BytesIO(data))
    assert np.array_equal(shown, result.to_array())
    extreme = sprite[..., 3] % 255 == 0
    assert (shown[extreme, 3] == sprite[extreme, 3]).all()
    assert ("soft edges" in (result.doubt or "")) == (format == "gif" and not matte)


@formats
@pytest.mark.parametrize("has_clear", [False, True])
def test_a_given_palette_of_any_kind_makes_no_holes(recording, format, has_clear):
    frames = recording[:3, 130:]
    entries = to_rgba(ik.fit_palette(frames, 256).entries)
    if has_clear:
        entries[0] = 0
    result = ik.quantize(frames, palette=entries, quality=50, format=format, durations=100)
    shown = played(result.to_bytes())
    assert np.array_equal(shown, entries[result.indices])
    assert shown[..., 3].min() == 255


@formats
def test_max_bytes_is_nearly_used_up(recording, format):
    result = ik.quantize(recording, max_bytes=30_000, format=format, durations=100)
    assert 26_000 < len(result.to_bytes()) <= 30_000


def test_frames_too_brief_for_a_gif_are_left_out(recording):
    frames = recording[[0, 1, 2, 5, 6]]
    result = ik.quantize(frames, quality=70, format="gif", durations=[40, 11, 49, 50, 50])
    assert np.array_equal(played(result.to_bytes(), 10)[-1, ..., :3], result.to_array()[-1])
    assert np.array_equal(result.indices[1], result.indices[0])


def test_a_long_animation_is_searched_on_clips_and_gives_the_same_on_any_threads(
    recording, monkeypatch
):
    monkeypatch.setattr(samples, "_CLIPPED_FROM", 0)
    monkeypatch.setattr(original, "_MOST_CACHED", 0)
    frames = np.concatenate([recording[:, 110:190, 90:190]] * 7)
    result = ik.quantize(frames, quality=60, format="gif", durations=100)
    assert result.error().ssimulacra2 >= 60
    assert np.array_equal(played(result.to_bytes())[..., :3], result.to_array())
    monkeypatch.setenv("IMGKMEANS_THREADS", "5")
    assert (
        ik.quantize(frames, quality=60, format="gif", durations=100).to_bytes() == result.to_bytes()
    )


@pytest.mark.parametrize("has_alpha", [False, True])
def test_scoring_only_what_changed_gives_the_losses_of_each_frame_alone(photo, has_alpha):
    rng, frames = np.random.default_rng(0), to_rgba(np.stack([photo[:200, :130]] * 6))
    for frame, top in enumerate([0, 95, 190, 60], 2):
        frames[frame:, top : top + 9, 20:70] = rng.integers(0, 256, 4) | [0, 0, 0, 255]
    frames[4:, 30:33, :, 3] = 100 if has_alpha else 255
    result = ik.quantize(frames, 12, durations=100)
    indices, entries = result.indices, to_rgba(result.palette.entries)
    indices[1, 127] = 0

    def losses(part):
        tile = PreparedTile(load(photo), frames[part], None, False, Window.of(frames[part].shape))
        return original.Original(tile, entries[:0]).losses(indices[part], entries)

    together, alone = losses(np.s_[:]), [losses(np.s_[at : at + 1]) for at in range(6)]
    for found, expected in zip(together, zip(*alone, strict=True), strict=True):
        assert found == pytest.approx(np.concatenate(expected), rel=2e-3)


def test_lifetimes_count_the_frames_until_a_pixel_is_drawn_again():
    frames = np.zeros((5, 9, 9, 3), np.uint8)
    frames[3:, 0, 0] = 255
    changes = Changes.of(frames, is_gif=True)
    assert changes.lifetimes[:, 0, 0].tolist() == [3, 0, 0, 2, 0]
    assert changes.lifetimes[:, 8, 8].tolist() == [5, 0, 0, 0, 0]
    assert [box is not None for box in changes.boxes] == [True, False, False, True, False]


@formats
@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 1, 70), (3, 70, 1), (4, 20, 30)])
@pytest.mark.parametrize("kind", ["opaque", "still", "blinking", "holes"])
def test_odd_animations_play_as_their_result_says(format, shape, kind):
    rng = np.random.default_rng(0)
    frames = to_rgba(rng.integers(90, 130, (*shape, 3), np.uint8))
    if kind == "still":
        frames[:] = frames[0]
    elif kind == "blinking":
        frames[::2] = 0
    elif kind == "holes":
        frames[rng.random(shape) < 0.3] = 0
    result = ik.quantize(frames, 32, quality=50, format=format, durations=100)
    assert np.array_equal(played(result.to_bytes()), result.to_array())
    assert np.array_equal(result.to_array()[..., 3], frames[..., 3])
