"""Quantizing beside its peers, on any folder of images.

python benchmarks/quantization.py FOLDER [smallest] [speed] [quality] [command] [palette]
"""

import io
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import imagequant
import numpy as np
from PIL import Image
from timing import images_in, parse_arguments, print_table, race

import imgkmeans as ik
from imgkmeans.quantization.difference import ciede2000
from imgkmeans.quantization.ssimulacra import Reference

PROGRAMS = Path(sys.executable).parent
SETTINGS = (16, False), (256, False), (16, True), (256, True)
MOST_JUDGED_PIXELS = 2_000_000  # SSIMULACRA2 in Python takes minutes on larger images
geomean = statistics.geometric_mean


def pixels_of(file, mode="RGB"):
    with Image.open(file) as image:
        return np.asarray(image.convert(mode))


def as_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png", compress_level=3)
    return file.getvalue()


def run(program, *words, data=None):
    command = [PROGRAMS / program, *map(str, words)]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def label(colors, dither):
    return f"{colors}, dithered" if dither else colors


def timed_row(races):
    """Each contestant's milliseconds, then how many times ours the fastest other's is."""
    times = [1000 * geomean(result[name] for result in races) for name in races[0]]
    return [*times, min(times[1:]) / times[0]]


def smallest(paths):
    """`quality` beside pngquant followed by oxipng, at the score that ours reached.

    The peers get their best of 8 to 256 colours, dithered or not, and are timed at 256, dithered.
    Images are cropped to 1024 x 768.
    """
    import oxipng

    def peers(png, colors=256, dither=True):
        reduced = run("pngquant", "--floyd=1" if dither else "--nofs", colors, "-", data=png)
        return oxipng.optimize_from_memory(reduced, level=2)

    def one(path):
        image = pixels_of(path, "RGBA")[:768, :1024].copy()
        png, reference = as_png(image), Reference(image)

        def point(file):
            return reference.score(pixels_of(io.BytesIO(file), "RGBA")).whole, np.log(len(file))

        def ours(quality):
            return ik.quantize(io.BytesIO(png), quality=quality).to_bytes()

        curves = [[point(peers(png, 2**n, dither)) for n in range(3, 9)] for dither in (0, 1)]
        ratios = []
        for score, size in (point(ours(quality)) for quality in (70, 80)):
            reaching = [curve for curve in curves if max(curve)[0] >= score] or [
                max(curves, key=max)
            ]
            theirs = min(np.interp(score, *zip(*sorted(curve), strict=True)) for curve in reaching)
            ratios.append(np.exp(size - theirs))
        return ratios, race({"ours": partial(ours, 80), "peers": partial(peers, png)}, repeats=1)

    ratios, races = zip(*map(one, paths), strict=True)
    header = ["bytes over theirs, at 70", "at 80", "ms", "pngquant and oxipng, ms", "times"]
    print_table(header, [[*map(geomean, zip(*ratios, strict=True)), *timed_row(races)]])


def speed(paths):
    """Array in, palette and indices out."""
    images = [pixels_of(path) for path in paths]

    def one(image, colors, dither):
        picture = Image.fromarray(image)
        raw = picture.convert("RGBA").tobytes()
        peer = partial(
            imagequant.quantize_raw_rgba_bytes, raw, *picture.size, float(dither), colors
        )
        return race({"ours": partial(ik.quantize, image, colors, dither=dither), "peer": peer})

    rows = ([label(*s), *timed_row([one(image, *s) for image in images])] for s in SETTINGS)
    print_table(["colours", "ms", "libimagequant, ms", "times"], rows)


def quality(paths):
    """Saved files beside pngquant's; with alpha, CIEDE2000 is over black and over white.

    SSIMULACRA2 is of the opaque images only.
    """
    from ssimulacra2.ssimulacra2 import compute_ssimulacra2

    def one(path, colors, dither):
        image = pixels_of(path, "RGBA")
        original = as_png(image)
        theirs = run("pngquant", "--floyd=1" if dither else "--nofs", colors, "-", data=original)
        files = ik.quantize(image, colors, dither=dither).to_bytes(), theirs
        flat = [pixels_of(io.BytesIO(file), "RGBA").reshape(-1, 4)[::3] for file in files]
        errors = [ciede2000(image.reshape(-1, 4)[::3], after).mean() + 0.01 for after in flat]
        scores = [np.nan] * 2
        if image[..., 0].size <= MOST_JUDGED_PIXELS and image[..., 3].min() == 255:
            scores = [compute_ssimulacra2(io.BytesIO(original), io.BytesIO(file)) for file in files]
        return errors[0] / errors[1], len(files[0]) / len(files[1]), scores[0] - scores[1]

    def row(*setting):
        errors, sizes, gains = zip(*(one(path, *setting) for path in paths), strict=True)
        judged = [gain for gain in gains if not np.isnan(gain)]
        gain = f"{statistics.mean(judged):+.1f}" if judged else ""
        return [label(*setting), geomean(errors), geomean(sizes), gain]

    header = ["colours", "CIEDE2000 over pngquant's", "size over pngquant's", "SSIMULACRA2 above"]
    print_table(header, (row(*setting) for setting in SETTINGS))


def command(paths):
    """Whole processes, from a PNG file to a PNG file."""

    def one(path, colors):
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "in.png"), Path(folder, "out.png")
            source.write_bytes(as_png(pixels_of(path)))
            ours = partial(run, "imgkmeans", "quantize", source, "-c", colors, "-f", "-o", out)
            peer = partial(run, "pngquant", "--nofs", "-f", "-o", out, colors, source)
            return race({"ours": ours, "peer": peer})

    rows = ([colors, *timed_row([one(path, colors) for path in paths])] for colors in (16, 256))
    print_table(["colours", "ms", "pngquant, ms", "times"], rows)


def palette(paths):
    """Six dominant colours from a file."""
    from colorthief import ColorThief
    from pylette import extract_colors

    def one(path):
        return race(
            {
                "ours": lambda: ik.extract_palette(path, 6),
                "Pylette": lambda: extract_colors(str(path), 6),
                "Color Thief": lambda: ColorThief(path).get_palette(6),
            }
        )

    header = ["ms", "Pylette, ms", "Color Thief, ms", "times"]
    print_table(header, [timed_row([one(path) for path in paths])])


if __name__ == "__main__":
    tables = {table.__name__: table for table in (smallest, speed, quality, command, palette)}
    every = {"type": int, "default": 1, "help": "take one image in so many"}
    options = parse_arguments(__doc__, tables, every=every)
    for name in options.tables:
        print(tables[name].__doc__, end="\n\n")
        tables[name](images_in(options.folder)[:: options.every])
