"""Quantizing beside its peers, on any folder of images.

python benchmarks/quantization.py FOLDER [smallest] [quality] [speed] [--large PHOTO]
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
import oxipng
from PIL import Image
from pylette import extract_colors
from timing import images_in, parse_arguments, print_table, race, versus_fastest

import imgkmeans as ik
from imgkmeans.quantization.scoring.difference import ciede2000
from imgkmeans.quantization.scoring.ssimulacra import Reference

PROGRAMS = Path(sys.executable).parent
SETTINGS = (16, False), (256, False), (16, True), (256, True)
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


def pngquant(png, colors, dither):
    return run("pngquant", "--floyd=1" if dither else "--nofs", colors, "-", data=png)


def pngquant_and_oxipng(png, colors=256, dither=True):
    return oxipng.optimize_from_memory(pngquant(png, colors, dither), level=2)


def label(colors, dither):
    return f"{colors}, dithered" if dither else colors


def smallest(paths):
    """`quality` beside pngquant followed by oxipng, at the score that ours reached.

    The peers get their best of 8 to 256 colours, dithered or not. Images are cropped to 1024 x 768.
    """

    def one(path):
        image = pixels_of(path, "RGBA")[:768, :1024].copy()
        png, reference = as_png(image), Reference(image)

        def point(file):
            return reference.score(pixels_of(io.BytesIO(file), "RGBA")), np.log(len(file))

        def ratio(quality):
            score, size = point(ik.quantize(io.BytesIO(png), quality=quality).to_bytes())
            reaching = [curve for curve in curves if max(curve)[0] >= score]
            theirs = min(
                np.interp(score, *zip(*sorted(curve), strict=True))
                for curve in reaching or [max(curves, key=max)]
            )
            return np.exp(size - theirs)

        curves = [
            [point(pngquant_and_oxipng(png, 2**n, dither)) for n in range(3, 9)]
            for dither in (False, True)
        ]
        return ratio(70), ratio(80)

    def spread(ratios):
        return f"{geomean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    by_quality = zip(*map(one, paths), strict=True)
    print_table(["bytes over theirs, at 70", "at 80"], [map(spread, by_quality)])


def quality(paths):
    """Saved files beside pngquant's. With alpha, they are judged over black and over white."""

    def one(path, colors, dither):
        image = pixels_of(path, "RGBA")
        original = as_png(image)
        theirs = pngquant(original, colors, dither)
        files = ik.quantize(image, colors, dither=dither).to_bytes(), theirs
        results, reference = [pixels_of(io.BytesIO(f), "RGBA") for f in files], Reference(image)
        before, *afters = (pixels.reshape(-1, 4)[::3] for pixels in (image, *results))
        errors = [ciede2000(before, after).mean() + 0.01 for after in afters]
        scores = [reference.score(result) for result in results]
        return errors[0] / errors[1], len(files[0]) / len(files[1]), scores[0] - scores[1]

    def row(*setting):
        errors, sizes, gains = zip(*(one(path, *setting) for path in paths), strict=True)
        gain = f"{statistics.mean(gains):+.1f}"
        return [label(*setting), f"{geomean(errors):.2f}", f"{geomean(sizes):.2f}", gain]

    header = ["colours", "CIEDE2000 over pngquant's", "size over pngquant's", "SSIMULACRA2 above"]
    print_table(header, (row(*setting) for setting in SETTINGS))


def race_library(path, colors, dither):
    """Array in, palette and indices out."""
    picture = Image.fromarray(image := pixels_of(path))
    raw = picture.convert("RGBA").tobytes()
    peer = partial(imagequant.quantize_raw_rgba_bytes, raw, *picture.size, float(dither), colors)
    return race({"ours": partial(ik.quantize, image, colors, dither=dither), "peer": peer})


def race_command(path, options, peer):
    """Whole processes, from a PNG to a PNG."""
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "in.png"), Path(folder, "out.png")
        source.write_bytes(png := as_png(pixels_of(path)))
        ours = partial(run, "imgkmeans", "quantize", source, *options.split(), "-f", "-o", out)
        return race({"ours": ours, "peer": partial(peer, png)})


def race_palette(path):
    """Six dominant colours from the file as it is."""
    ours, peer = partial(ik.extract_palette, path, 6), partial(extract_colors, str(path), 6)
    return race({"ours": ours, "peer": peer})


def speed(paths, large=None):
    """Milliseconds, and in brackets the peer's time over ours."""
    jobs = {
        (f"{colors} colours{', dithered' * dither}", "libimagequant"): partial(
            race_library, colors=colors, dither=dither
        )
        for colors, dither in SETTINGS
    }
    for count in 16, 256:
        peer = partial(pngquant, colors=count, dither=False)
        job = partial(race_command, options=f"--colors {count}", peer=peer)
        jobs[f"the command, `--colors {count}`", "pngquant"] = job
    jobs["six dominant colours of a file", "Pylette"] = race_palette

    def megapixels(group):
        return f"{geomean(pixels_of(path).size / 3e6 for path in group):.2g} MP"

    groups = [paths, [large]] if large else [paths]
    rows = (
        [*names, *(versus_fastest(list(map(job, group))) for group in groups)]
        for names, job in jobs.items()
    )
    print_table(["job", "peer", *map(megapixels, groups)], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (smallest, quality, speed)}
    every = {"type": int, "default": 1, "help": "take one image in so many"}
    large = {"type": Path, "help": "a camera photo, for one more column of times"}
    asked = parse_arguments(__doc__, tables, every=every, large=large)
    for name in asked.tables:
        print(tables[name].__doc__, end="\n\n")
        table = partial(speed, large=asked.large) if name == "speed" else tables[name]
        table(images_in(asked.folder)[:: asked.every])
