"""Folders, small inputs and gigapixel images, made from a folder of PNG photos.

python benchmarks/folders.py PHOTOS [speed] [files] [frames] [gigapixel]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from timing import images_in, parse_arguments, print_table, race, versus_fastest

import imgkmeans as ik

BIN = Path(sys.executable).parent
TILE = 512

# A child's peak memory starts at its parent's, so a small process starts the command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*arguments: object) -> None:
    subprocess.run([BIN / "imgkmeans", *map(str, arguments), "--force", "--quiet"], check=True)


def measured(*arguments: object) -> tuple[float, float]:
    """A command's seconds and peak megabytes, on Linux."""
    words = [str(word) for word in (BIN / "imgkmeans", *arguments, "--force", "--quiet")]
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", LAUNCHER, *words])
    return time.perf_counter() - start, int(kilobytes) * 1024 / 1e6


def speed(photos: list[Path], scratch: Path) -> None:
    """96 photos to 64 colours, against one pngquant process per core."""
    (folder := scratch / "photos").mkdir()
    copies = [
        shutil.copyfile(path, folder / f"{number}{path.suffix}")
        for number, path in enumerate(islice(cycle(photos), 96))
    ]

    def pngquant(path: Path) -> None:
        options = "--nofs", "--force", "-o", scratch / path.name, "64"
        subprocess.run([BIN / "pngquant", *options, path], check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        ours = partial(command, "quantize", folder, "--colors", 64, "-o", scratch / "out")
        times = race({"ours": ours, "peer": lambda: list(pool.map(pngquant, copies))})
    print_table(["96 photos, ms"], [[versus_fastest([times])]])


def files(photos: list[Path], scratch: Path) -> None:
    """Ten times the files: 32 x 32 thumbnails and a given palette, so that handling them counts."""
    thumbnails = [imagecodecs.png_encode(resized(path, 32, 32)) for path in photos]
    quantize = "quantize", "--palette", "black white"
    command(*quantize, photos[0], "-o", scratch / "warm.png")

    def row(count: int) -> tuple[object, ...]:
        (folder := scratch / f"{count}").mkdir()
        for number, data in enumerate(islice(cycle(thumbnails), count)):
            (folder / f"{number}.png").write_bytes(data)
        return f"{count:,}", *measured(*quantize, folder, "-o", f"{folder}-out")

    print_table(["files", "s", "MB"], map(row, (2_000, 20_000)))


def frames(photos: list[Path], _: Path) -> None:
    """The cost of one call in a loop."""
    small = [resized(path, 224, 224) for path in photos]
    palette, model = ik.fit_palette(small, 16), ik.fit_segmenter(small, 5)
    transforms = {
        "16 colours, fitted each time": ik.transforms.Quantize(16),
        "a fitted palette of 16": ik.transforms.Quantize(palette=palette),
        "a fitted model of 5 classes": ik.transforms.Segment(model=model),
    }
    sizes = (224, 224), (1920, 1080)
    batches = [[resized(path, *size) for path in photos] for size in sizes]

    def milliseconds(transform: object, images: list[np.ndarray]) -> float:
        def loop() -> None:
            for image in images:
                transform(image)

        return 1000 * race({"ours": loop})["ours"] / len(images)

    rows = ([name, *(milliseconds(each, b) for b in batches)] for name, each in transforms.items())
    print_table(["ms a frame", *(f"{width} x {height}" for width, height in sizes)], rows)


def gigapixel(photos: list[Path], scratch: Path) -> None:
    """Ten times the pixels: a mosaic of the photos, as a TIFF of JPEG tiles."""
    tiles = [imagecodecs.jpeg8_encode(resized(path, TILE, TILE), 85) for path in photos]
    for name in "segment", "quantize":
        command(name, photos[0], "-o", scratch / "out.tif")
    order = np.random.default_rng(0)
    rows = []
    for down, across in (20, 20), (50, 80):
        path, shape = scratch / "mosaic.tif", (down * TILE, across * TILE, 3)
        chosen = (tiles[at] for at in order.integers(len(tiles), size=down * across))
        options = {"tile": (TILE, TILE), "compression": "jpeg", "photometric": "rgb"}
        tifffile.imwrite(path, chosen, shape=shape, dtype=np.uint8, **options)
        for name in "segment", "quantize":
            cost = measured(name, path, "-o", scratch / "out.tif")
            rows.append((f"`{name}`", shape[0] * shape[1] / 1e9, *cost))
    print_table(["command", "gigapixels", "s", "MB"], sorted(rows))


def resized(path: Path, width: int, height: int) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").resize((width, height)))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (speed, files, frames, gigapixel)}
    asked = parse_arguments(__doc__, tables)
    for name in asked.tables:
        with tempfile.TemporaryDirectory() as scratch:
            tables[name](images_in(asked.folder), Path(scratch))
