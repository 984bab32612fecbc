"""GIFs beside gifsicle at equal SSIMULACRA2, and dithering to few inks beside Pillow.

python benchmarks/animations.py PHOTOS [TABLE ...]

The animations are made from the folder's last photo, which needs 640 by 400 pixels.
"""

import inspect
import statistics
import subprocess
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageSequence
from scipy.ndimage import gaussian_filter
from timing import images_in, parse_arguments, print_table

import imgkmeans as ik
from imgkmeans.quantization.scoring.difference import ciede2000
from imgkmeans.quantization.scoring.ssimulacra import Reference

QUALITY, FRAMES, MILLISECONDS = 75, 12, 80
INKS = {
    2: "000000 ffffff",
    3: "000000 ffffff ff0000",
    6: "000000 ffffff 00ff00 0000ff ff0000 ffff00",
    7: "000000 ffffff 00ff00 0000ff ff0000 ffff00 ff8000",
}


def editor(lines: list[str], scrolled: int = 0) -> Image.Image:
    """A window with numbered lines of text."""
    window, font = Image.new("RGB", (560, 360), "white"), ImageFont.load_default(14)
    draw = ImageDraw.Draw(window)
    draw.rectangle((0, 0, 36, 360), "#f0f1f3")
    for number, line in enumerate(lines):
        top = 34 + 19 * number - scrolled
        draw.text((8, top), str(number + 1), "#8a9099", font)
        draw.text((46, top), line, "#0052cc" if "def " in line else "#1f2328", font)
    draw.rectangle((0, 0, 560, 26), "#2d333b")
    draw.text((10, 5), "animations.py", "white", font)
    return window


def scenes(photo: np.ndarray) -> Iterator[tuple[str, list[Image.Image]]]:
    """Screen recordings and videos."""
    text = inspect.getsource(statistics.NormalDist).splitlines()[:50]
    steps, rng = range(FRAMES), np.random.default_rng(0)
    typed = [editor([*text[:12], text[13][: 3 * step]]) for step in steps]
    for step, frame in enumerate(typed):
        x, y = 100 + 17 * step, 300 - 9 * step
        ImageDraw.Draw(frame).polygon([(x, y), (x, y + 17), (x + 12, y + 12)], "black", "white")
    yield "typing, with a moving pointer", typed
    yield "scrolling text", [editor(text, 11 * step) for step in steps]
    windowed = [editor(text) for _ in steps]
    for step, frame in enumerate(windowed):
        frame.paste(Image.fromarray(photo[100:250, 4 * step :][:, :220]), (320, 190))
    yield "a video in a window", windowed
    pattern = np.tile([[0, 2], [3, 1]], (180, 280))[..., None]  # ordered dithering, as FFmpeg's
    dithered = [(frame - pattern).clip(0).astype(np.uint8) for frame in map(np.asarray, typed)]
    yield "typing, dithered by the recorder", list(map(Image.fromarray, dithered))
    yield "a pan", [Image.fromarray(photo[:240, 5 * step :][:, :320]) for step in steps]
    video = photo[:240, :320] + rng.normal(0, 2, (FRAMES, 240, 320, 1))
    for step, frame in enumerate(video):
        frame[90:170, 10 * step :][:, :90] = photo[300:380, 500:590]
    yield "a fixed, noisy camera", list(map(Image.fromarray, video.clip(0, 255).astype(np.uint8)))


def played(gif: bytes) -> list[np.ndarray]:
    """What is on screen in every third step of time."""
    frames = ImageSequence.Iterator(Image.open(BytesIO(gif)))
    shown = [(np.array(f.convert("RGB")), f.info["duration"] // MILLISECONDS) for f in frames]
    return [frame for frame, steps in shown for _ in range(steps)][1::3]


def gifsicle_bytes(gif: bytes, references: list[Reference], wanted: float) -> int:
    """The fewest bytes that reach a score, between gifsicle's settings; or else its best file's."""
    sizes, points = [], []
    for lossy in 0, 20, 80:
        curve = []
        for colors in 8, 16, 32, 64, 128, 256:
            command = ["gifsicle", "-O3", f"--lossy={lossy}", f"--colors={colors}"]
            file = subprocess.run(command, input=gif, capture_output=True, check=True).stdout
            curve.append((mean_score(references, file), len(file)))
        points += curve
        sizes += [size for score, size in curve if score >= wanted]
        for (low, small), (high, large) in pairwise(curve):
            if low < wanted <= high:
                sizes.append(round(small * (large / small) ** ((wanted - low) / (high - low))))
    return min(sizes, default=max(points)[1])


def mean_score(references: list[Reference], gif: bytes) -> float:
    """The mean SSIMULACRA2 of the frames that `played` picks."""
    pairs = zip(references, played(gif), strict=True)
    return statistics.mean(reference.score(frame) for reference, frame in pairs)


def gifs(photos: list[np.ndarray]) -> None:
    """Both programs start from the GIF that Pillow saves."""

    def row(name: str, frames: list[Image.Image]) -> tuple:
        first, file = frames[0], BytesIO()
        first.save(file, "gif", save_all=True, append_images=frames[1:], duration=MILLISECONDS)
        references = list(map(Reference, played(file.getvalue())))
        ours = ik.quantize(BytesIO(file.getvalue()), quality=QUALITY).to_bytes()
        score = mean_score(references, ours)
        peer = gifsicle_bytes(file.getvalue(), references, min(score, QUALITY + 2))
        return name, score, f"{len(ours):,}", f"{peer:,}", f"{len(ours) / peer:.2f}"

    header = "animation", "score", "bytes", "gifsicle's", "ratio"
    print_table(header, (row(*scene) for scene in scenes(photos[-1])))


def inks(photos: list[np.ndarray]) -> None:
    """The mean CIEDE2000 after a blur of two pixels, as from a distance, over Pillow's."""

    def blurred(image: np.ndarray) -> np.ndarray:
        return gaussian_filter(image / np.float32(255), (2, 2, 0))[::2, ::2].reshape(-1, 3)

    def ratio(photo: np.ndarray, colors: str) -> float:
        swatch = Image.new("P", (1, 1))
        swatch.putpalette(bytes.fromhex(colors))
        peer = np.array(Image.fromarray(photo).quantize(palette=swatch).convert("RGB"))
        ours, seen = ik.quantize(photo, palette=colors, dither=True).to_array(), blurred(photo)
        return float(ciede2000(seen, blurred(ours)).mean() / ciede2000(seen, blurred(peer)).mean())

    rows = (
        (count, statistics.geometric_mean(ratio(photo, colors) for photo in photos))
        for count, colors in INKS.items()
    )
    print_table(("inks", "error over Pillow's"), rows)


if __name__ == "__main__":
    TABLES = {"gifs": gifs, "inks": inks}
    asked = parse_arguments(__doc__, TABLES)
    loaded = [np.array(Image.open(path).convert("RGB")) for path in images_in(asked.folder)]
    for table in asked.tables:
        TABLES[table](loaded)
